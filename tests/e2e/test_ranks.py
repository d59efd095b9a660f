"""One model across processes that MPI starts, on this host and in two network namespaces."""

import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
import time
import urllib.error
import urllib.request
from pathlib import Path

import pytest

from harness import BIN, HEARTH, ROOT, hearth, is_healthy, run, serving

MPIRUN = shutil.which("mpirun", path=f"{ROOT / '.env/bin'}:{os.environ['PATH']}")
pytestmark = pytest.mark.skipif(not (BIN.parent / "lib/libhearth_mpi.so").exists(), reason="built without MPI")

FAMILIES = [
    "llama",
    "granite",
    "qwen2",
    "qwen3",
    "qwen3moe",
    "qwen35-MTP",
    "qwen35moe",
    "lfm2",
    "mistral3",
    "gpt-oss",
    "gemma4",
    "gemma4-moe",
]
QUICK = {"qwen35-MTP", "gemma4-moe"}
OVER_TCP = {"MPIR_CVAR_NOLOCAL": "1", "UCX_TLS": "tcp,self", "UCX_NET_DEVICES": "wire", "FI_PROVIDER": "tcp"}


def complete(url, **more):
    body = {"prompt": list(range(300, 500)), "n_predict": 12, "n_probs": 3, "seed": 1, "ignore_eos": True} | more
    request = urllib.request.Request(url + "/completion", json.dumps(body).encode())
    with urllib.request.urlopen(request, timeout=120) as reply:
        return json.load(reply)


def answers(url):
    """The second comes from the cache, which a request between has pushed into host memory."""
    prompts = [list(range(300, 580)), list(range(590, 290, -1)), list(range(300, 585))]
    replies = [complete(url, prompt=prompt) for prompt in prompts]
    assert replies[2]["timings"]["cache_n"] >= 256
    return [reply["completion_probabilities"] for reply in replies]


@contextlib.contextmanager
def ranks(tmp_path, flags, prefixes=((), ()), variables=None):
    """The URL of rank 0, and the launcher's process."""
    command = [MPIRUN]
    for prefix in prefixes:
        command += ["-n", "1", *prefix, HEARTH, "serve", *map(str, flags), "-t", "1", "--port", "0", ":"]
    log = tmp_path / "ranks.log"
    with log.open("w") as out:
        process = subprocess.Popen(
            command[:-1], stdin=subprocess.DEVNULL, stdout=out, stderr=out, env=os.environ | (variables or {})
        )
    try:
        while not ((address := re.search(r"http://127\.0\.0\.1:\d+", log.read_text())) and is_healthy(address[0])):
            assert process.poll() is None, log.read_text()
            time.sleep(0.05)
        yield address[0], process
    finally:
        process.terminate()
        process.wait(60)


def flags_for(family, mode):
    return ["-m", f"random:tiny-{family}:Q8_0", "-c", 384, "-sm", mode]


def in_one_process(family, mode):
    with serving(
        *flags_for(family, mode), "-t", 1, *(["-dev", "CPU,CPU", "-ts", "1,1"] if mode == "tensor" else [])
    ) as url:
        return answers(url)


@pytest.mark.parametrize("mode", ["layer", "tensor"])
@pytest.mark.parametrize(
    "family", [pytest.param(name, marks=[] if name in QUICK else [pytest.mark.slow]) for name in FAMILIES]
)
def test_two_ranks_answer_as_one_process_does(tmp_path, family, mode):
    with ranks(tmp_path, flags_for(family, mode)) as (url, launcher):
        assert answers(url) == in_one_process(family, mode)
    assert "CPU of rank 1" in (tmp_path / "ranks.log").read_text()
    assert launcher.returncode == 0


def test_ranks_with_different_files_refuse_to_start(tmp_path):
    hearth("quantize", "random:tiny-llama:F32", tmp_path / "a.gguf", "Q8_0")
    data = (tmp_path / "a.gguf").read_bytes()
    (tmp_path / "b.gguf").write_bytes(data[:-50_000] + bytes(50_000))
    each = [
        ["-n", "1", HEARTH, "run", "-m", tmp_path / name, "-st", "-p", "Hello", "-n", "1"]
        for name in ("a.gguf", "b.gguf")
    ]
    result = run(MPIRUN, *each[0], ":", *each[1], check=False)
    assert result.returncode != 0
    assert "rank 1 has a different model file" in result.stderr


def worker_of_rank_1(tmp_path):
    for entry in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            variables = set((entry / "environ").read_bytes().split(b"\0"))
            if {b"PMI_RANK=1", f"TEST_FOLDER={tmp_path}".encode()} <= variables and "hearth_mpi" in (
                entry / "maps"
            ).read_text():
                return int(entry.name)
    raise AssertionError("there is no rank 1")


def expect_a_clear_end(url):
    with pytest.raises(urllib.error.HTTPError) as refused:
        complete(url)
    assert "rank 1 has stopped or cannot be reached" in refused.value.read().decode()


@pytest.mark.parametrize("mode", ["layer", pytest.param("tensor", marks=pytest.mark.slow)])
def test_a_killed_rank_ends_requests_with_its_name(tmp_path, mode):
    with ranks(tmp_path, flags_for("llama", mode), variables={"TEST_FOLDER": str(tmp_path)}) as (url, launcher):
        complete(url)
        os.kill(worker_of_rank_1(tmp_path), signal.SIGKILL)
        expect_a_clear_end(url)
        assert launcher.wait(60) != 0


@pytest.fixture
def two_hosts():
    """Moves the test into one network namespace, and gives the commands that run a program there and in another."""
    here, there = (f"hearth-{os.getpid()}-{side}" for side in "ab")
    if not shutil.which("ip") or run("ip", "netns", "add", here, check=False).returncode != 0:
        pytest.skip("needs iproute2 and the right to make network namespaces")
    with contextlib.ExitStack() as stack:
        stack.callback(run, "ip", "netns", "delete", here)
        run("ip", "netns", "add", there)
        stack.callback(run, "ip", "netns", "delete", there)
        run("ip", "-n", here, "link", "add", "wire", "type", "veth", "peer", "wire", "netns", there)
        for number, name in enumerate((here, there), 1):
            run("ip", "-n", name, "address", "add", f"192.0.2.{number}/24", "dev", "wire")
            for link in ("wire", "lo"):
                run("ip", "-n", name, "link", "set", link, "up")
        while any("state UP" not in run("ip", "-n", name, "link", "show", "wire").stdout for name in (here, there)):
            time.sleep(0.05)
        stack.callback(os.setns, stack.enter_context(open("/proc/self/ns/net")))
        os.setns(stack.enter_context(open(f"/run/netns/{here}")))
        yield [["ip", "netns", "exec", name] for name in (here, there)]


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["layer", "tensor"])
@pytest.mark.parametrize("family", FAMILIES)
def test_two_hosts_answer_as_one_process_does(tmp_path, two_hosts, family, mode):
    with ranks(tmp_path, flags_for(family, mode), two_hosts, OVER_TCP) as (url, _):
        assert answers(url) == in_one_process(family, mode)


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["layer", "tensor"])
def test_a_cut_link_ends_requests_with_the_rank_s_name(tmp_path, two_hosts, mode):
    with ranks(tmp_path, flags_for("llama", mode), two_hosts, OVER_TCP) as (url, launcher):
        complete(url)
        run("ip", "link", "set", "wire", "down")
        expect_a_clear_end(url)
        assert launcher.wait(60) != 0
