"""-hf against a mock hub. `hearth show` resolves a model as every command does, and prints its path."""

import hashlib
import json
import os
import re
import shutil
import subprocess
import time
from pathlib import Path

import gguf
import huggingface_hub
import pytest

from e2e.mock_hub import REPO, MockHub
from harness import HEARTH, hearth, refusal, run

TAGGED = REPO + ":Q8_0"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "tiny.gguf"
    hearth("quantize", "random:tiny-llama:F32", path, "Q8_0")
    return path


@pytest.fixture
def hub(model, tmp_path, monkeypatch):
    for name in list(os.environ):
        if re.match(r"HF_|HUGGING|O?LLAMA_|TRANSFORMERS_|MODEL_ENDPOINT|.*_proxy$", name, re.IGNORECASE):
            monkeypatch.delenv(name)
    mock = MockHub()
    mock.files = {"README.md": b"hello", "tiny-Q8_0.gguf": model.read_bytes()}
    monkeypatch.setenv("HF_HOME", str(tmp_path))
    monkeypatch.setenv("OLLAMA_MODELS", str(tmp_path / "ollama"))
    monkeypatch.setenv("HF_ENDPOINT", mock.url())
    yield mock
    mock.stop()


def resolved(*arguments):
    return Path(re.search(r"^ +path +(.*)$", hearth("show", "-hf", *arguments), re.MULTILINE)[1])


def cached_files(tmp_path):
    return {path: path.lstat().st_ino for path in (tmp_path / "hub").rglob("*")}


def test_a_dropped_transfer_resumes_and_the_next_run_needs_no_network(hub, model, tmp_path):
    hub.faults = ["drop"]
    path = resolved(TAGGED)
    content = model.read_bytes()
    assert hub.transfers == [("tiny-Q8_0.gguf", 0), ("tiny-Q8_0.gguf", len(content) // 2)]
    assert path.read_bytes() == content
    assert os.readlink(path) == "../../blobs/" + hashlib.sha256(content).hexdigest()
    assert huggingface_hub.try_to_load_from_cache(REPO, path.name, cache_dir=tmp_path / "hub") == str(path)

    before = cached_files(tmp_path)
    assert resolved(TAGGED) == path and len(hub.transfers) == 2
    hub.stop()
    assert resolved(TAGGED) == path
    assert cached_files(tmp_path) == before
    assert "cannot get demo/tiny from" in refusal("show", "-hf", REPO + ":Q4_0")


@pytest.mark.parametrize("trouble", [None, "no range", "damaged on disk"])
def test_a_later_run_goes_on_from_the_partial_file(hub, model, tmp_path, trouble):
    hub.faults = ["drop", "down", trouble]
    refusal("show", "-hf", TAGGED)
    [partial] = tmp_path.rglob("*.incomplete")
    half = partial.stat().st_size
    if trouble == "damaged on disk":
        partial.write_bytes(bytes(half))
    assert resolved(TAGGED).read_bytes() == model.read_bytes()
    starts = {None: [0, half], "no range": [0, 0], "damaged on disk": [0, half, 0]}[trouble]
    assert [first for _, first in hub.transfers] == starts and not partial.exists()


@pytest.mark.parametrize(("fault", "cause"), [("corrupt", "its hash is not"), ("too long", "sent more")])
def test_wrong_content_never_enters_the_cache(hub, tmp_path, fault, cause):
    hub.faults = [fault]
    assert cause in refusal("show", "-hf", TAGGED)
    assert [path.name for path in cached_files(tmp_path) if path.is_file() and path.stat().st_size] == ["CACHEDIR.TAG"]


def test_offline_asks_nothing_and_searches_older_snapshots(hub, model, monkeypatch):
    assert "downloads are off" in refusal("show", "-hf", TAGGED, "--offline")
    assert not hub.tokens["hub"]
    old = resolved(TAGGED)
    hub.commit = "b" * 40
    hub.files = {"tiny-Q4_K_M.gguf": model.read_bytes()}
    assert resolved(REPO).parent.name == hub.commit and len(hub.transfers) == 1  # the same blob

    hub.tokens["hub"].clear()
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert resolved(TAGGED) == old and resolved(REPO).name == "tiny-Q4_K_M.gguf"
    assert not hub.tokens["hub"]


def test_the_token_goes_only_to_the_hub(hub, tmp_path):
    (tmp_path / "token").write_bytes(b"\xef\xbb\xbfhf_saved\r\n")
    resolved(TAGGED)
    resolved(TAGGED, "-hft", "hf_given")
    assert hub.tokens == {"hub": {"Bearer hf_saved", "Bearer hf_given"}, "storage": {None}}


def test_split_files_side_files_and_drafters(hub, model, tmp_path):
    run("llama-gguf-split", "--split-max-tensors", len(gguf.GGUFReader(model).tensors) // 2 + 1, model, tmp_path / "t")
    parts = {f"Q6 K/tiny-Q6_K{part.name[1:]}": part.read_bytes() for part in sorted(tmp_path.glob("t-*.gguf"))}
    drafter = model.read_bytes().replace(b"blk.0.", b"blk.9.")
    hub.files |= parts | {"mmproj-Q6_K.gguf": b"never fetched", "d-Q6_K.gguf": drafter}
    assert resolved(REPO + ":q6_k").name == "tiny-Q6_K-00001-of-00002.gguf"
    assert [path for path, _ in hub.transfers] == ["d-Q6_K.gguf", *parts]
    assert resolved(REPO, "-hff", "tiny-Q8_0.gguf").name == "tiny-Q8_0.gguf"
    assert "tiny-Q8_0.gguf" in refusal("show", "-hf", REPO + ":Q8")


def test_a_repository_without_gguf_gives_its_safetensors(hub):
    index = json.dumps({"weight_map": {"a": "one.safetensors", "b": "two.safetensors"}}).encode()
    wanted = {"config.json": b"{}", "tokenizer.json": b"[]", "model.safetensors.index.json": index}
    wanted |= {"one.safetensors": b"1", "two.safetensors": b"2"}
    hub.files = wanted | {"consolidated.safetensors": b"3", "onnx/model.onnx": b"4"}
    assert "only safetensors" in refusal("show", "-hf", TAGGED)
    online = refusal("show", "-hf", REPO)  # from the loader: these files are no model
    assert sorted(path for path, _ in hub.transfers) == sorted(wanted)
    assert refusal("show", "-hf", REPO, "--offline") == online


def test_two_processes_download_once(hub):
    hub.faults = ["drop"]
    processes = [subprocess.Popen([HEARTH, "show", "-hf", TAGGED], stdout=subprocess.DEVNULL) for _ in range(2)]
    assert [process.wait() for process in processes] == [0, 0]
    assert len(hub.transfers) == 2


def test_a_busy_hub_is_asked_again_when_it_says(hub):
    hub.statuses, hub.status_headers = [408, 429], {"RateLimit": '"api";r=0;t=1'}
    start = time.monotonic()
    assert resolved(TAGGED).exists() and time.monotonic() - start > 2


def test_the_variables_of_hugging_faces_client_are_obeyed(hub, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("HF_HUB_CACHE", "$HOME/other")
    monkeypatch.setenv("HUGGING_FACE_HUB_TOKEN", "former")
    monkeypatch.setenv("HF_HUB_DISABLE_SYMLINKS", "1")
    path = resolved(TAGGED)
    assert path.is_relative_to(tmp_path / "other") and not path.is_symlink() and hub.tokens["hub"] == {"Bearer former"}
    assert (tmp_path / "other/CACHEDIR.TAG").read_text().startswith("Signature: 8a477f597d28d172789f06886806bc55")
    monkeypatch.setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "yes")
    assert resolved(TAGGED) == path and None in hub.tokens["hub"]
    monkeypatch.setenv("TRANSFORMERS_OFFLINE", "ON")
    assert "downloads are off" in refusal("show", "-hf", REPO + ":Q4_0")


def test_rm_frees_a_blob_that_repositories_share_with_the_last_of_them(hub, tmp_path):
    store = pytest.importorskip("huggingface_hub.utils._shared_blobs")
    path, cache = resolved(TAGGED), tmp_path / "hub"
    shutil.copytree(path.parents[2], cache / "models--demo--twin", symlinks=True)
    for blob in list(cache.glob("models--*/blobs/*")):
        size = blob.stat().st_size
        assert store.publish_blob_to_shared_store(
            blob_path=str(blob), xet_hash="c" * 64, cache_dir=cache, expected_size=size
        )
    assert resolved(TAGGED) == path and len(hub.transfers) == 1
    hearth("rm", TAGGED)
    assert resolved("demo/twin", "--offline").resolve() == store.shared_blob_path(cache, "c" * 64)
    hearth("rm", "demo/twin:Q8_0")
    assert not store.shared_store_blob_paths(cache)


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("demo/absent", {}, "does not exist, or is private"),
        ("tiny", {}, "OWNER/REPO"),
        ("demo/..", {}, "OWNER/REPO"),
        (TAGGED, {"path": "../../escape-Q8_0.gguf"}, "leaves the repository"),
        (TAGGED, {"lfs": {"oid": "../escape", "size": 1}}, "not a hash"),
        (TAGGED, {"lfs": {"oid": "*" * 64, "size": 1}}, "is gated"),
        (TAGGED, {"lfs": {"oid": "0" * 64, "size": 1 << 60}}, "free"),
        (TAGGED, {"lfs": {"oid": 5}}, "does not describe"),
    ],
)
def test_refusals_name_the_cause(hub, name, change, cause):
    hub.listing["tiny-Q8_0.gguf"] = change
    assert cause in refusal("show", "-hf", name)
    assert not hub.transfers
