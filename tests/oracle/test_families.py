"""Each family's logits against transformers and llama.cpp."""

import sys

import pytest
import torch
import transformers
from huggingface_hub import snapshot_download

from harness import GRANITE, ROOT, SMOLLM, run
from oracle.checkpoints import CONFIGS, TOKENS, make_model, save, transformers_logits, yarn
from oracle.logits import TOLERANCE, distances, hearth_logits, llama_logits, write_as_gguf

GENERATOR = ROOT.parent / "shared" / "tools" / "random_model.py"
TINY = "llama mistral3 granite qwen2 qwen3 qwen3moe lfm2 qwen35 qwen35moe gemma4 gemma4-moe gpt-oss"
DENSE = """Llama-3.2-1B-Instruct Ministral-3-3B-Instruct-2512 granite-4.1-8b Qwen2.5-0.5B-Instruct Qwen3-0.6B
    LFM2.5-1.2B-Instruct Qwen3.5-4B gemma-4-E4B-it"""
MIXTURES = "Qwen3-30B-A3B Qwen3.6-35B-A3B-MTP gemma-4-26B-A4B-it gpt-oss-20b"


@pytest.mark.parametrize("name", CONFIGS)
def test_checkpoint_gives_the_logits_of_transformers(name, tmp_path):
    model = make_model(name)
    expected = transformers_logits(model, TOKENS)
    save(model, tmp_path)
    for device in ("reference", "cpu"):
        assert distances(hearth_logits(tmp_path, TOKENS, device), expected).max() < TOLERANCE, device


@pytest.mark.parametrize("name", CONFIGS)
def test_llama_cpp_reads_a_converted_checkpoint_as_transformers_does(name, tmp_path):
    # llama.cpp always rounds the ends of YaRN's ramp.
    model = make_model(name, **(yarn(32.0, 64, truncate=True) if name == "gpt-oss" else {}))
    tokens, logits = llama_logits(write_as_gguf(save(model, tmp_path), tmp_path / "model.gguf"))
    assert tokens == TOKENS
    assert distances(logits, transformers_logits(model, TOKENS)).max() < TOLERANCE


@pytest.mark.parametrize("name", TINY.split())
def test_tiny_model_gives_the_logits_of_llama_cpp(name, tmp_path):
    path = write_as_gguf(f"random:tiny-{name}:F32:vocab_size=600", tmp_path / "model.gguf")
    tokens, expected = llama_logits(path)
    assert distances(hearth_logits(path, tokens), expected).max() < TOLERANCE


@pytest.mark.slow
@pytest.mark.skipif(not GENERATOR.exists(), reason=f"needs {GENERATOR}")
@pytest.mark.parametrize("name", DENSE.split() + MIXTURES.split())
def test_published_shape_gives_the_logits_of_llama_cpp(name, tmp_path):
    path = tmp_path / "model.gguf"
    run(sys.executable, GENERATOR, name, path, "--small", "--type", "F32")
    tokens, expected = llama_logits(path)
    found = distances(hearth_logits(path, tokens, "cpu"), expected)
    path.unlink()
    # A near tie between two experts goes either way with the rounding of the cache, in llama.cpp itself too. That
    # moves single tokens, where a mistake in the routing would move all.
    assert (found >= TOLERANCE).sum() <= (len(tokens) // 20 if name in MIXTURES.split() else 0)


@pytest.mark.parametrize("repository", [SMOLLM, GRANITE])
def test_real_weights_give_the_logits_of_transformers(repository):
    folder = snapshot_download(repository, allow_patterns=["*.json", "*.jinja", "model.safetensors"])
    question = [{"role": "user", "content": "Why is the sky blue? Answer in French, then count to 12 in Python."}]
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    tokens = tokenizer.apply_chat_template(question, add_generation_prompt=True)["input_ids"]
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    expected = model(torch.tensor([tokens])).logits[0].numpy(force=True)
    found = hearth_logits(folder, tokens, "cpu")
    cost_of_f16_cache = distances(transformers_logits(model, tokens), expected).max()
    assert distances(found, expected).max() < 2 * cost_of_f16_cache
    assert (found.argmax(1) == expected.argmax(1)).all()
