"""Each drafter behind the real server: it drafts, and no token or log-probability changes."""

import httpx
import pytest

from harness import HEARTH, refusal, run, serving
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
