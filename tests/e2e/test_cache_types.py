"""With a compressed cache too, a request's results do not depend on the cache, on other requests or on drafting."""

import json
import random
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import serving


def complete(url, prompt, cached):
    body = {"prompt": prompt, "n_predict": 40, "temperature": 0, "ignore_eos": True}
    body |= {"return_tokens": True, "cache_prompt": cached}
    request = urllib.request.Request(
        url + "/completion", json.dumps(body).encode(), {"Content-Type": "application/json"}
    )
    with urllib.request.urlopen(request) as response:
        return json.load(response)


@pytest.mark.parametrize(
    "name, keys, values", [("tiny-qwen2", "q8_0", "turbo4"), ("tiny-gemma4-moe", "turbo3", "q4_1")]
)
def test_cached_batched_and_drafted_answers_equal_plain_ones(name, keys, values):
    chance = random.Random(1)
    model = ["-m", f"random:{name}", "-c", 1024, "-t", 1, "-ctk", keys, "-ctv", values]
    with serving(*model, "-ub", 50, "-np", 3) as busy, serving(*model, "-np", 1, "--spec-type", "none") as plain:
        # Few different tokens, so that the prompt offers guesses.
        start = chance.choices(range(4), k=100)
        history = start + complete(busy, start, cached=True)["tokens"]
        prompts = [history[:kept] + chance.choices(range(4), k=30) for kept in [140, 117, 100]]
        with ThreadPoolExecutor(len(prompts)) as pool:
            replies = list(pool.map(lambda prompt: complete(busy, prompt, cached=True), prompts))
        assert any(reply["timings"]["cache_n"] >= 64 for reply in replies)
        assert [reply["tokens"] for reply in replies] == [
            complete(plain, prompt, False)["tokens"] for prompt in prompts
        ]
