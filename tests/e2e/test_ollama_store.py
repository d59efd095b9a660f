"""Ollama's commands without a server: pulls from a mock registry, and what they leave in the store."""

import hashlib
import json
import re
import resource
import shutil
import subprocess

import gguf
import pytest

from e2e.mock_hub import REPO
from e2e.routers import OLLAMA, until
from harness import HEARTH, SMOLLM, hearth, refusal, run

NAME = "gemma4:31b"


@pytest.fixture
def published(registry, tiny_gguf):
    return registry.publish(
        NAME,
        config={"model_type": "31.3B", "requires": "0.20.0"},
        model=tiny_gguf.read_bytes(),
        system=b"Answer in rhyme.",
        license=b"Apache License\n\n  Version 2.0\nJanuary 2004\n",
        params={"temperature": 0, "top_k": 64, "top_p": 0.95, "num_predict": 6, "num_ctx": 768, "stop": ["a b"]},
    )


def ollama(*arguments, stdin=""):
    return run(OLLAMA, *arguments, stdin=stdin).stdout


def names():
    return [line.split()[0] for line in ollama("list").splitlines()[1:]]


def blobs(tmp_path):
    """Those that have their names, each of which must be true."""
    paths = [path for path in tmp_path.glob("ollama/blobs/*") if re.fullmatch("sha256-[0-9a-f]{64}", path.name)]
    assert [path.name[7:] for path in paths] == [hashlib.sha256(path.read_bytes()).hexdigest() for path in paths]
    return set(paths)


def test_run_pulls_what_is_absent_and_prints_ollamas_timings(published):
    result = run(OLLAMA, "run", "--verbose", NAME, "write simple", "C++ webserver")
    duration, rate = r"(\d+m)?\d+(\.\d+)?(s|ms|µs)", r"\d+\.\d\d tokens/s"
    expected = {"total duration": duration, "load duration": duration}
    for stage, count in [("prompt eval", r"\d+"), ("eval", "6")]:
        expected |= {f"{stage} count": count + r" token\(s\)", f"{stage} duration": duration, f"{stage} rate": rate}
    lines = result.stderr.splitlines()
    assert (lines[0], lines[-9]) == ("pulling manifest", "success")
    for line, (label, value) in zip(lines[-8:], expected.items(), strict=True):
        assert re.fullmatch(f"{label + ':':<22}{value}", line)

    own = run(HEARTH, "run", NAME, "-p", "write simple C++ webserver", "--verbose-prompt")
    assert "Answer in rhyme." in own.stderr and "context 768 " in own.stderr
    assert (
        own.stdout.strip() == result.stdout.strip() == ollama("run", NAME, stdin="write simple C++ webserver\n").strip()
    )


def test_show_and_list_print_ollamas_tables(published):
    hearth("pull", NAME)
    assert ollama("show", NAME) == (
        "  Model\n"
        "    architecture        llama\n"
        "    parameters          31.3B\n"
        "    context length      4096\n"
        "    embedding length    256\n"
        "    quantization        Q8_0\n"
        "    requires            0.20.0\n\n"
        "  Capabilities\n    completion\n\n"
        "  Parameters\n"
        "    num_ctx        768\n"
        "    num_predict    6\n"
        '    stop           "a b"\n'
        "    temperature    0\n"
        "    top_k          64\n"
        "    top_p          0.95\n\n"
        "  System\n    Answer in rhyme.\n\n"
        "  License\n    Apache License\n    Version 2.0\n    ...\n\n"
    )
    assert ollama("show", "--system", NAME) == "Answer in rhyme.\n"
    table = rf"NAME          ID              SIZE      MODIFIED\n{NAME}    {published[:12]}    1\.\d MB    .* ago\n"
    assert re.fullmatch(table, hearth("list"))
    assert "could not connect" in refusal("ps")


def test_rm_keeps_the_blobs_that_another_model_uses(published, tmp_path):
    ollama("pull", NAME)
    before = blobs(tmp_path)
    assert ollama("cp", NAME, "me/copy") == f"copied '{NAME}' to 'me/copy'\n"
    assert ollama("rm", NAME) == f"deleted '{NAME}'\n"
    assert blobs(tmp_path) == before and published[:12] in ollama("list", "me/")
    assert "not found" in refusal("rm", NAME)
    hearth("rm", "ME/Copy:latest")
    assert not blobs(tmp_path) and not list(tmp_path.glob("ollama/manifests/*"))


def test_one_catalogue_holds_the_hubs_downloads_too(registry, tiny_gguf, tmp_path):
    registry.files["tiny-Q8_0.gguf"] = tiny_gguf.read_bytes()
    registry.files["mtp-tiny-Q8_0.gguf"] = b"a drafter"
    hearth("pull", REPO)
    assert len(list(tmp_path.glob("hub/*/snapshots/*/*.gguf"))) == 2
    assert hearth("serve", "--cache-list") == f"number of models in cache: 1\n   1. {REPO}:Q8_0\n"
    assert names() == [REPO + ":Q8_0"]
    assert "llama" in ollama("show", f"hf.co/{REPO}:Q8_0")
    ollama("cp", REPO, "short")
    assert max(blobs(tmp_path), key=lambda path: path.stat().st_size).samefile(
        *tmp_path.glob("hub/*/snapshots/*/tiny*")
    )


def test_a_killed_pull_resumes(registry, published, tiny_gguf, tmp_path):
    registry.faults = ["drop"]
    registry.is_open.clear()
    half = tiny_gguf.stat().st_size // 2
    with subprocess.Popen([OLLAMA, "pull", NAME], stderr=subprocess.DEVNULL) as pull:
        until(lambda: [path.stat().st_size for path in tmp_path.glob("ollama/blobs/*")] == [half])
        pull.kill()
    assert not names() and not blobs(tmp_path)
    registry.is_open.set()
    ollama("pull", NAME)
    weights = registry.transfers[0][0]
    assert [first for path, first in registry.transfers if path == weights][-1] == half
    assert names() == [NAME] and len(blobs(tmp_path)) == 5


def test_two_pulls_at_once_fetch_each_blob_once(registry, published, tmp_path):
    registry.is_open.clear()
    logs = [tmp_path / "first", tmp_path / "second"]
    pulls = [subprocess.Popen([OLLAMA, "pull", NAME], stderr=log.open("w")) for log in logs]
    until(lambda: any("waiting for" in log.read_text() for log in logs))
    registry.is_open.set()
    assert [pull.wait() for pull in pulls] == [0, 0]
    assert len(registry.transfers) == len(blobs(tmp_path)) == 5


def test_a_failed_update_leaves_the_old_model_and_a_good_one_prunes_it(registry, published, tiny_gguf, tmp_path):
    ollama("pull", NAME)
    before = blobs(tmp_path)
    updated = registry.publish(NAME, model=tiny_gguf.read_bytes() + b"\0" * 32)
    registry.faults = ["corrupt"]
    assert "arrived damaged" in refusal("pull", NAME)
    full_disk = subprocess.run(
        [OLLAMA, "pull", NAME],
        capture_output=True,
        restore_signals=False,  # so that a write past the limit fails, as on a full disk
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 16, 1 << 16)),
    )
    assert full_disk.returncode == 1 and b"cannot write" in full_disk.stderr
    assert blobs(tmp_path) == before and published[:12] in ollama("list")
    ollama("pull", NAME)
    assert updated[:12] in ollama("list") and len(blobs(tmp_path)) == 2


def test_what_cannot_be_pulled_is_named(registry, tiny_gguf, tmp_path):
    registry.publish("cloud:latest")
    registry.publish("tuned:latest", model=tiny_gguf.read_bytes(), adapter=b"lora")
    path = "/v2/library/{}/manifests/latest".format
    manifest = json.loads(registry.manifests[path("tuned")])
    for name, change in {"huge": {"size": 1 << 60}, "odd": {"digest": "sha256:../../x"}}.items():
        layers = [manifest["layers"][0] | change]
        registry.manifests[path(name)] = json.dumps(manifest | {"layers": layers}).encode()
    causes = {
        "none": "does not exist",
        "cloud": "no GGUF",
        "huge": " free",
        "odd": "no SHA-256",
        "a b": "invalid model",
    }
    for name, cause in causes.items():
        assert cause in refusal("pull", name)
    registry.statuses = [401]
    assert "unauthorized" in refusal("pull", "tuned")
    assert not blobs(tmp_path)
    ollama("pull", "tuned")
    assert "LoRA" in refusal("run", "tuned", "-p", "Hi")


MODELFILE = '''# A poet
FROM ./weights.gguf

PARAMETER temperature 0.5
PARAMETER stop "the end"
SYSTEM """Rhyme.
Always."""
MESSAGE user Hello
MESSAGE assistant Yellow
'''


@pytest.mark.parametrize("redirects", [True, False])
def test_a_model_is_pushed_and_pulled_back_with_the_users_key(registry, published, tmp_path, redirects):
    ollama("pull", NAME)
    ollama("cp", NAME, "me/own")
    held = blobs(tmp_path)
    registry.files, registry.account, registry.redirects_uploads = {}, "ssh-ed25519 another", redirects
    refused = refusal("push", "me/own")
    registry.account = (tmp_path / ".ollama/id_ed25519.pub").read_text().strip()
    assert registry.account in refused and not registry.files
    assert (tmp_path / ".ollama/id_ed25519").stat().st_mode & 0o777 == 0o600

    assert ollama("push", "me/own") == "pushed 'me/own'\n"
    registry.parts = None
    ollama("push", "me/own")
    assert registry.parts is None  # no blob went twice
    ollama("rm", NAME, "me/own")
    ollama("pull", "me/own")
    assert blobs(tmp_path) == held and published[:12] in ollama("list")
    assert registry.tokens["storage"] == {None}

    registry.realm = registry.url("storage") + "/v2/token"
    assert "another host" in refusal("pull", "me/own") and "not found" in refusal("push", "me/none")


@pytest.mark.skipif(not shutil.which("ssh-keygen"), reason="OpenSSH is not installed")
def test_keys_pass_to_and_from_openssh(registry, published, tmp_path):
    key, public = tmp_path / ".ollama/id_ed25519", tmp_path / ".ollama/id_ed25519.pub"
    registry.account = "ssh-ed25519 another"
    refusal("pull", NAME)
    assert run("ssh-keygen", "-y", "-f", key).stdout == public.read_text()
    run("ssh-keygen", "-t", "ed25519", "-N", "", "-C", "a comment", "-f", key, stdin="y\n")
    registry.account = public.read_text()
    ollama("pull", NAME)
    run("ssh-keygen", "-p", "-N", "a passphrase", "-a", 1, "-f", key)
    assert "without a passphrase" in refusal("pull", NAME)


def test_show_describes_a_separate_projector(registry, tiny_gguf, tmp_path):
    writer = gguf.GGUFWriter(tmp_path / "projector.gguf", "clip")
    writer.add_uint32("clip.vision.embedding_length", 1152)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    registry.publish(NAME, model=tiny_gguf.read_bytes(), projector=(tmp_path / "projector.gguf").read_bytes())
    ollama("pull", NAME)
    assert re.search(r"\n  Projector\n    architecture +clip\n.*\n    embedding length +1152\n", ollama("show", NAME))


def test_a_modelfile_gives_the_same_model_however_it_was_saved(registry, tiny_gguf, tmp_path):
    (tmp_path / "weights.gguf").write_bytes(tiny_gguf.read_bytes())
    untidy = re.sub(r"(?m)^[A-Z]+ ", lambda word: f"\n  # next\n\t{word[0].lower()} ", MODELFILE)
    forms = {
        "clean": MODELFILE.encode(),
        "windows": b"\xef\xbb\xbf" + MODELFILE.replace("\n", "\r\n").encode(),
        "powershell": MODELFILE.replace("\n", "\r\n").encode("utf-16"),
        "old-mac": MODELFILE.replace("\n", "\r").encode(),
        "untidy": untidy.strip().encode(),
    }
    for name, content in forms.items():
        (tmp_path / "Modelfile").write_bytes(content)
        ollama("create", name, "-f", tmp_path / "Modelfile")
    (tmp_path / "weights.gguf").unlink()
    (tmp_path / "Modelfile").write_text(ollama("show", "--modelfile", "clean"))
    ollama("create", "again", "-f", tmp_path / "Modelfile")
    ids = [line.split()[1] for line in ollama("list").splitlines()[1:]]
    assert ids == ids[:1] * (len(forms) + 1)
    assert "Yellow" in run(HEARTH, "run", "clean", "-p", "Hi", "-n", 1, "--verbose-prompt").stderr

    (tmp_path / "Modelfile").write_text("FROM clean\nPARAMETER top_k 3\nPARAMETER temperature 1")
    hearth("create", "child", "-f", tmp_path / "Modelfile")
    assert ollama("show", "--parameters", "child").split() == ["stop", '"the', 'end"', "temperature", "1", "top_k", "3"]
    assert ollama("show", "--system", "child") == "Rhyme.\nAlways.\n"
    (tmp_path / "Modelfile").write_text(MODELFILE)
    assert "there is no GGUF file" in refusal("create", "x", "-f", tmp_path / "Modelfile")


@pytest.fixture(scope="module")
def smol():
    return hearth("download", "-hf", SMOLLM).strip()


@pytest.mark.slow
def test_create_converts_and_quantises_safetensors(smol, registry, tmp_path):
    (tmp_path / "Modelfile").write_text(f"FROM {smol}\nPARAMETER temperature 0")
    ollama("create", "smol", "-q", "q8_0", "-f", tmp_path / "Modelfile")
    assert "Paris" in ollama("run", "smol", "What is the capital of France?")
    weights, *small = sorted(blobs(tmp_path), key=lambda path: -path.stat().st_size)
    assert gguf.GGUFReader(weights).fields["general.file_type"].contents() == 7 and len(small) == 2
