"""The --rope-* flags beside llama.cpp, and retrieval from a compressed cache on real weights."""

import json
import urllib.request
from pydoc_data.topics import topics

import pytest
from check_model import HEARTH_PERPLEXITY, LLAMA_PERPLEXITY, compare, figure, score, write_sample_text

from harness import SMOLLM, hearth, serving


@pytest.mark.parametrize(
    "flags",
    [
        "--rope-scaling yarn --rope-scale 8 --yarn-orig-ctx 32 --yarn-beta-fast 2",
        "--rope-freq-base 300 --rope-freq-scale 0.25",
    ],
)
def test_rope_flags_mean_what_they_mean_in_llama_cpp(flags, tmp_path):
    model, base = tmp_path / "model.gguf", tmp_path / "base"
    hearth("quantize", "random:tiny-qwen3:F32", model, "F32")
    window = ["-f", write_sample_text(tmp_path), "-c", 128, "--chunks", 1]
    score(LLAMA_PERPLEXITY, model, *window, "--kl-divergence-base", base, "-t", 1, *flags.split())
    with_flags = figure(compare(HEARTH_PERPLEXITY, model, base, "-t", 1, *flags.split()), "Mean    KLD:")
    without = figure(compare(HEARTH_PERPLEXITY, model, base, "-t", 1), "Mean    KLD:")
    assert with_flags < 1e-4 < without / 10


CODES = {"harbour": 4817, "orchard": 9352, "glacier": 2069, "meadow": 7141, "furnace": 5693, "lantern": 3278}


def post(url, route, **body):
    request = urllib.request.Request(url + route, json.dumps(body).encode(), {"Content-Type": "application/json"})
    with urllib.request.urlopen(request) as response:
        return json.load(response)


def retrieved(cache, context=8192):
    """The codes that the model finds, of those spread evenly over its whole context."""
    with serving("-hf", SMOLLM, "-c", context, "-t", 1, "-ctk", cache, "-ctv", cache) as url:
        text = " ".join("".join(topics[name] for name in ["objects", "execmodel", "compound"]).split())
        filler = post(url, "/tokenize", content=text)["tokens"]
        gap = (context - 40) // len(CODES)
        haystack = []
        for index, (place, code) in enumerate(CODES.items()):
            needle = post(url, "/tokenize", content=f"\n\nThe secret code of the {place} is {code}.\n\n")["tokens"]
            stretch = filler[index * gap :][: gap - len(needle)]
            haystack += stretch[: gap // 2] + needle + stretch[gap // 2 :]
        assert len(haystack) > context - 64

        def finds(place):
            question = post(url, "/tokenize", content=f"\n\nThe secret code of the {place} is")["tokens"]
            reply = post(url, "/completion", prompt=haystack + question, n_predict=6, temperature=0)
            return str(CODES[place]) in reply["content"]

        return set(filter(finds, CODES))


@pytest.mark.slow
def test_a_compressed_cache_finds_what_an_f16_one_finds_at_full_length():
    found = {cache: retrieved(cache) for cache in ["f16", "q8_0", "turbo4"]}
    print(found)
    assert found["f16"] and found["f16"] <= found["q8_0"] & found["turbo4"]
