"""Each drafter behind the real server: it drafts, and no token or log-probability changes."""

import hashlib
import re

import httpx
import pytest

from e2e.mock_hub import REPO
from harness import HEARTH, hearth, launched, refusal, run, serving
from oracle.logits import write_as_gguf

COMMON = dict(prompt="one two three, one two three, one two", n_predict=70, seed=3, n_probs=2, return_tokens=True)
REQUESTS = [
    dict(temperature=0, ignore_eos=True),
    dict(temperature=0.3, top_k=3, repeat_penalty=1.2, repeat_last_n=6, frequency_penalty=0.3, ignore_eos=True),
    dict(temperature=0.7, grammar='root ::= ("one" | "two" | "three" | " " | ", "){60}', stop=["threethree"]),
]
DRAFTERS = {
    "tiny-qwen35-MTP": ["--spec-type", "draft-mtp", "--spec-draft-n-max", 2],
    "tiny-qwen35moe-MTP": ["--spec-type", "draft-mtp,ngram-simple", "--spec-draft-vocab", 256],
    "tiny-gemma4": ["-md", "random:tiny-gemma4-assistant", "--spec-draft-n-max", 3],
    "tiny-lfm2": ["-md", "random:tiny-lfm2:Q8_0", "--spec-draft-n-max", 4],
    "tiny-gpt-oss": ["-md", "random:tiny-gpt-oss", "--spec-type", "draft-simple", "--spec-draft-n-max", 4],
}


def answers(model, *flags):
    with serving("-m", f"random:{model}", "-c", 512, "-t", 1, *flags) as url:
        return [
            httpx.post(url + "/completion", json=COMMON | body, trust_env=False, timeout=120).json()
            for body in REQUESTS
        ]


@pytest.mark.parametrize("model", DRAFTERS)
def test_a_drafter_changes_no_token(model):
    for plain, drafted in zip(answers(model, "--spec-type", "none"), answers(model, *DRAFTERS[model]), strict=True):
        assert drafted["timings"]["draft_n"] > 0 == plain["timings"].get("draft_n", 0)
        for field in ("content", "tokens", "completion_probabilities"):
            assert drafted[field] == plain[field]


def test_a_file_beside_the_model_drafts_unless_it_is_for_another(tmp_path):
    model = write_as_gguf("random:tiny-gemma4", tmp_path / "tiny-Q4_K_M.gguf")
    side = tmp_path / "mtp-tiny-Q8_0.gguf"
    arguments = ["run", "-m", model, "-t", 1, "-n", 4, "-p", "Hello"]
    write_as_gguf("random:tiny-gemma4-assistant", side)
    assert f"drafting with {side}" in run(HEARTH, *arguments, "-v").stderr
    write_as_gguf("random:tiny-gemma4-assistant:embedding_length=512", side)
    assert "the drafter is left out" in run(HEARTH, *arguments).stderr
    assert "width 512, not 256" in refusal(*arguments, "-md", side)
    assert "no MTP block" in refusal("run", "-m", "random:tiny-qwen35", "--spec-type", "draft-mtp", "-p", "Hello")


def drafts_and_log(*flags):
    with launched(HEARTH, "serve", "-c", 256, "-t", 1, *flags) as server:
        body = COMMON | REQUESTS[0] | {"n_predict": 8}
        reply = httpx.post(server.url + "/completion", json=body, trust_env=False, timeout=120).json()
        return reply["timings"].get("draft_n", 0), server.log()


def test_drafters_come_from_the_hub_and_from_ollamas_registry(registry, tmp_path):
    model = write_as_gguf("random:tiny-gemma4", tmp_path / "model.gguf")
    assistant = write_as_gguf("random:tiny-gemma4-assistant", tmp_path / "assistant.gguf").read_bytes()
    named = ["--spec-type", "draft-mtp"]  # so that it drafts whatever that costs

    registry.files = {"small-Q8_0.gguf": model.read_bytes()}
    guesses, log = drafts_and_log("-m", model, "-hfd", f"{REPO}:Q8_0", "--spec-type", "draft-simple")
    assert guesses > 0 and re.search(r"drafting with .*small-Q8_0.gguf", log)

    registry.commit = "b" * 40
    registry.files = {"tiny-Q4_K_M.gguf": model.read_bytes(), "mtp-tiny-Q8_0.gguf": assistant}
    assert re.search(r"drafting with .*mtp-tiny-Q8_0.gguf", drafts_and_log("-hf", REPO)[1])
    assert drafts_and_log("-hf", REPO, *named)[0] > 0

    registry.publish("tiny:latest", model=model.read_bytes(), draft=assistant)
    hearth("pull", "tiny")
    assert re.search(f"drafting with .*{hashlib.sha256(assistant).hexdigest()}", drafts_and_log("-m", "tiny")[1])
    assert drafts_and_log("-m", "tiny", *named)[0] > 0
