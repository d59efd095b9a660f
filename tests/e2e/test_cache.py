"""The engine's cache over real kernels: a prompt that goes on from an earlier one gives a cold run's results."""

import json
import random
import urllib.request

import pytest

from harness import serving


def complete(url, prompt, cached):
    body = {"prompt": prompt, "n_predict": 70, "seed": 3, "repeat_penalty": 1.2, "ignore_eos": True, "n_probs": 2}
    body |= {"return_tokens": True, "cache_prompt": cached}
    request = urllib.request.Request(
        url + "/completion", json.dumps(body).encode(), {"Content-Type": "application/json"}
    )
    with urllib.request.urlopen(request) as response:
        return json.load(response)


@pytest.mark.parametrize("name", ["tiny-llama", "tiny-qwen35", "tiny-lfm2", "tiny-gemma4", "tiny-gpt-oss"])
def test_later_turns_reuse_the_cache_and_equal_cold_runs(name):
    chance = random.Random(1)
    model = ["-m", f"random:{name}", "-c", 2048, "-t", 1]
    with serving(*model, "-ub", 64) as warm, serving(*model) as cold:
        history, reusable = [], 0
        for turn in range(6):
            prompt = history + chance.choices(range(256), k=150)
            reply, expected = complete(warm, prompt, cached=True), complete(cold, prompt, cached=False)
            assert reply["completion_probabilities"] == expected["completion_probabilities"]
            assert reply["timings"]["cache_n"] >= reusable
            assert expected["timings"]["cache_n"] == 0
            # The next turn keeps the answer, or loses it with the prompt's last tokens, or edits an early message.
            history = [prompt + reply["tokens"], prompt[:-4], prompt[:100]][turn % 3]
            reusable = 0 if turn % 3 == 2 else (len(prompt) - 8) // 64 * 64
