"""Hearth as it is installed. `make check-package` makes the package that the slow tests take."""

import json
import os
import re
import shutil
import urllib.request
from pathlib import Path

import pexpect
import pytest

from harness import BIN, ROOT, hearth, launched, run

ASKING = ["random:tiny-llama", "-t", 1, "-c", 512, "-n", 8, "--temp", 0]


def configured(name):
    return re.search(rf"^{name}:\w+=(.*)", (BIN.parent / "CMakeCache.txt").read_text(), re.MULTILINE)[1]


def example_answer(prefix, folder, compiler):
    cmake = [configured("CMAKE_COMMAND")]
    tools = [f"-DCMAKE_CXX_COMPILER={compiler}", f"-DCMAKE_MAKE_PROGRAM={configured('CMAKE_MAKE_PROGRAM')}"]
    found = [f"-DCMAKE_PREFIX_PATH={prefix}", "-DCMAKE_REQUIRE_FIND_PACKAGE_hearth=ON"]
    run(*cmake, "-S", ROOT / "examples/chat", "-B", folder, "-G", configured("CMAKE_GENERATOR"), *tools, *found)
    run(*cmake, "--build", folder)
    return run("env", "-i", folder / "chat", *ASKING, stdin="Hello\n").stdout


@pytest.fixture(scope="module")
def answer():
    text = hearth("run", *ASKING, "-st", "-p", "Hello")
    assert text.strip()
    return text


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    if "HEARTH_PACKAGE" not in os.environ:
        pytest.skip("`make check-package` runs this")
    folder = tmp_path_factory.mktemp("somewhere else")
    run("tar", "-xf", os.environ["HEARTH_PACKAGE"], "-C", folder, "--strip-components=1")
    return folder


def binaries(package):
    files = [path for path in package.rglob("*") if path.is_file() and not path.is_symlink()]
    return [path for path in files if path.read_bytes().startswith(b"\x7fELF")]


def test_the_example_builds_against_an_install_and_answers_as_the_program_does(tmp_path, answer):
    if configured("HEARTH_LIBRARY") != "ON":
        pytest.skip("the library is not built")
    run(configured("CMAKE_COMMAND"), "--install", BIN.parent, "--prefix", tmp_path / "prefix")
    assert example_answer(tmp_path / "prefix", tmp_path / "chat", configured("CMAKE_CXX_COMPILER")) == answer


@pytest.mark.slow
def test_the_package_needs_only_glibc_2_28_and_nothing_of_the_checkout(package):
    (glibc,) = (ROOT / ".env").glob("*-conda-linux-gnu/sysroot/lib64")
    (loader,) = glibc.glob("ld-2.28.so")
    for binary in binaries(package):
        listing = run("env", "-i", "LD_TRACE_LOADED_OBJECTS=1", loader, "--library-path", glibc, binary)
        assert "not found" not in listing.stdout + listing.stderr, binary
        for library in re.findall(r"=> (.*) \(0x", listing.stdout):
            assert Path(library).is_relative_to(package) or Path(library).is_relative_to(glibc), binary
        assert not re.search(rb"/\.env/(lib|share|ssl|etc)", binary.read_bytes()), binary


@pytest.mark.slow
def test_the_package_answers_in_an_empty_environment(package, answer):
    asking = ["run", *ASKING, "-st", "-p", "Hello"]
    assert run("env", "-i", package / "bin/hearth", *asking).stdout == answer
    launcher = [package / "lib/hearth/mpi/mpirun", "-n", 2]
    assert run("env", "-i", *launcher, package / "bin/hearth", *asking, "-sm", "layer").stdout == answer
    with launched("env", "-i", package / "libexec/hearth/llama-server", "-m", *ASKING) as server:
        assert json.load(urllib.request.urlopen(server.url + "/v1/models"))["data"][0]["id"] == ASKING[0]


@pytest.mark.slow
def test_the_package_knows_the_terminal(package):
    chat = pexpect.spawn(str(package / "bin/hearth"), ["run", *map(str, ASKING)], env={"TERM": "xterm"}, timeout=120)
    chat.expect("> ")
    assert b"dumb terminal" not in chat.before
    chat.close()


@pytest.mark.slow
def test_the_package_has_a_licence_for_each_part(package):
    licences = package / "share/licenses/hearth"
    names = [line.split("\t")[0] for line in (licences / "packages.tsv").read_text().splitlines()]
    assert {"openssl", "libcurl", "libstdcxx", "mpich", "cpp-httplib", "nlohmann_json"} <= set(names)
    assert all(any((licences / name).iterdir()) for name in [*names, "highlight.js"])


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("g++", path=os.defpath), reason="the system has no compiler")
def test_the_systems_compiler_can_use_the_package(package, tmp_path, answer):
    assert example_answer(package, tmp_path, shutil.which("g++", path=os.defpath)) == answer
