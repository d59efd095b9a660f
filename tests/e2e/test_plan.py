"""`hearth plan`, for a file and for a repository."""

import json
import re
import shlex
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from mock_hub import REPO, MockHub

from harness import HEARTH, hearth, launched, refusal, run, serving

GIB = 1 << 30


@pytest.fixture(autouse=True, scope="module")
def own_cache_folder(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


def plan(*arguments):
    return json.loads(hearth("plan", *arguments, "-t", 1, "-o", "json"))


def test_it_is_the_plan_that_loading_follows():
    flags = ["-m", "random:tiny-qwen35-MTP", "-c", 2048, "-ctk", "q8_0", "-np", 2]
    planned = plan(*flags)
    assert planned["fits"] and planned["gpu_layers"] == 0 and planned["devices"] == []
    assert planned["host"]["drafter_bytes"] > 0
    assert planned["speed_is_measured"]
    assert planned["decode_tokens_per_second"] > planned["decode_tokens_per_second_when_full"] > 0
    with serving(*flags, "-t", 1) as url, urllib.request.urlopen(url + "/props") as reply:
        loaded = json.load(reply)["memory"][0]
    parts = ["weights_bytes", "cache_bytes", "scratch_bytes"]
    assert sum(loaded[part] for part in parts) == sum(planned["host"][part] for part in [*parts, "drafter_bytes"])
    assert "timing this CPU" not in run(HEARTH, "plan", *flags, "-t", 1).stderr


def test_a_card_that_is_only_described_says_that_its_speed_is_not_measured():
    planned = plan("-m", "random:granite-4.1-8b", "--gpu", "geforce rtx 5060ti", "-c", 32768)
    assert planned["fits"] and planned["gpu_layers"] == 41
    assert 9 * GIB < planned["devices"][0]["total_bytes"] < 12 * GIB
    assert 40 < planned["decode_tokens_per_second"] < 448e9 / planned["devices"][0]["weights_bytes"] * 1.1
    assert 32768 < planned["largest_context"] < 131072
    assert not planned["speed_is_measured"] and "not measured" in planned["speed_basis"]
    assert plan("-m", "random:Qwen3-0.6B", "--gpu", "H100")["speed_is_measured"]


@pytest.mark.parametrize("mode", ["layer", "tensor"])
def test_gemma_4_31b_at_90000_tokens_fits_two_16_gb_cards(mode):
    cards = ["--gpu", "RTX 5060 Ti", "--gpu-memory", "15700M,15700M", "-sm", mode, "-ngl", "all"]
    planned = plan("-m", "random:gemma-4-31B:Q4_1", "-c", 90000, "-ctk", "q8_0", "-ctv", "q8_0", *cards)
    assert planned["fits"] and planned["split_mode"] == mode and planned["gpu_layers"] == 61
    assert [device["total_bytes"] <= 15700 << 20 for device in planned["devices"]] == [True, True]


def test_what_does_not_fit_is_told_with_what_would():
    flags = ["-m", "random:granite-4.1-8b", "--gpu-memory", "8G", "-ngl", "all"]
    planned = plan(*flags, "-c", 100000)
    assert not planned["fits"] and not planned["starts"]
    assert planned["devices"][0]["total_bytes"] > 8 * GIB
    assert plan(*flags, "-c", planned["largest_context"])["fits"]
    assert "It does not fit: the model needs" in hearth("plan", *flags, "-c", 100000)

    short = plan("-m", "random:gemma-4-31B", "--host-memory", "12G", "-dev", "none")
    assert short["starts"] and not short["fits"] and "read from the file" in short["problem"]


def test_bad_flags_are_named():
    assert "RTX 3090" in refusal("plan", "-m", "random:tiny-llama", "--gpu", "Voodoo 2")
    assert "such as 16G" in refusal("plan", "-m", "random:tiny-llama", "--gpu-memory", "16")


def test_a_repository_is_planned_from_its_headers_alone(tmp_path, monkeypatch):
    hub = MockHub()
    monkeypatch.setenv("HF_ENDPOINT", hub.url())
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
    shape = "random:tiny-llama:{}:feed_forward_length=8192"
    for label in ("Q8_0", "Q4_0"):
        hearth("quantize", shape.format("F32"), tmp_path / "m.gguf", label)
        content = (tmp_path / "m.gguf").read_bytes()
        hub.files |= {f"{folder}/m-{label}.gguf": content for folder in "abcdefghi"}
    hub.files |= {"m-Q5_K_M.gguf": b"<html>", "m-Q6_K.gguf": content}
    try:
        survey = plan("-hf", REPO, "-c", 512)
        text = hearth("plan", "-hf", REPO, "-t", 1)
        one = plan("-hf", REPO + ":Q6_K", "-c", 512)
    finally:
        hub.stop()
    assert len(survey["files"]) == 20
    assert max(hub.sent) <= 1 << 20 < len(content) and all(first == 0 for _, first in hub.transfers)
    assert not list((tmp_path / "hub").glob("**/blobs/*"))
    assert survey["recommended"]["label"] == "Q8_0" and survey["recommended"]["bits_per_weight"] > 8
    assert shlex.split(survey["recommended"]["command"])[:4] == ["hearth", "serve", "-hf", REPO]
    assert "web page" in survey["files"][-1]["problem"]
    assert "Cache turbo4" in text and "m-Q5_K_M.gguf is left out" in text
    assert one["host"] | {"free_bytes": 0} == plan("-m", tmp_path / "m.gguf", "-c", 512)["host"] | {"free_bytes": 0}


# A slice of every family, with each kind of its layers.
SHAPES = [
    "Qwen3-0.6B:Q4_K_M:block_count=2",
    "Llama-3.2-1B:Q4_K_M:block_count=2",
    "Ministral-3-3B:Q4_K_M:block_count=1",
    "granite-4.1-8b:Q4_K_M:block_count=1",
    "Qwen2.5-0.5B:Q4_K_M:block_count=4",
    "Qwen3-30B-A3B:Q4_K_M:block_count=1",
    "Qwen3.5-0.8B:Q4_K_M:block_count=8",
    "Qwen3.6-35B-A3B-MTP:Q4_K_M:block_count=4",
    "LFM2.5-1.2B:Q4_K_M:block_count=6",
    "gemma-4-E4B:Q4_K_M:block_count=8:attention.shared_kv_layers=2",
    "gemma-4-26B-A4B:Q4_K_M:block_count=6",
    "gpt-oss-20b:Q4_K_M:block_count=2",
]


@pytest.mark.parametrize("shape", [SHAPES[0], *(pytest.param(shape, marks=pytest.mark.slow) for shape in SHAPES[1:])])
def test_peak_memory_at_full_context_is_just_within_the_plan(shape):
    """For a lone client whose prompts overflow the cache, and then with every slot, long guesses and their logits."""
    flags = ["-m", "random:" + shape, "-c", 576, "--cache-ram", 8, "-t", 1]
    planned = plan(*flags)
    with launched(HEARTH, "serve", *flags) as server:

        def complete(first, length, **more):
            body = {"prompt": [first + i % 9 for i in range(length)], "n_predict": 15, "ignore_eos": True, **more}
            urllib.request.urlopen(server.url + "/completion", json.dumps(body).encode()).close()

        def peak():
            status = Path(f"/proc/{server.process.pid}/status").read_text()
            return 1024 * int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / planned["host_bytes"]

        for first in (300, 400, 500):
            complete(first, 560)
        alone = peak()
        repeating = {"n_predict": 40, "n_probs": 1, "temperature": 0, "logit_bias": [[700, 1000]]}
        with ThreadPoolExecutor(planned["parallel"]) as pool:
            list(pool.map(lambda first: complete(first, 3, **repeating), range(600, 600 + planned["parallel"])))
        complete(700, 1, **repeating | {"n_predict": 200})
        print(f"{shape}: {alone:.0%} alone, {peak():.0%} in a crowd")
        assert 0.85 <= alone <= peak() <= 1
