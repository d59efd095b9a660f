"""`hearth perplexity` beside llama-perplexity, and with it the accuracy of quantised models."""

import pytest
from check_model import (
    HEARTH_PERPLEXITY,
    LLAMA_PERPLEXITY,
    check_model,
    compare,
    figure,
    save_logits,
    write_sample_text,
)
from huggingface_hub import snapshot_download

from harness import GRANITE, SMOLLM, hearth, refusal, run

TINY = "random:tiny-llama:F32"


def as_gguf(model, path):
    hearth("quantize", model, path, "F32")
    return path


@pytest.fixture
def text(tmp_path):
    return write_sample_text(tmp_path)


@pytest.mark.parametrize("name", ["tiny-llama", "tiny-qwen35"])
def test_check_model_finds_the_tokens_and_logits_of_llama_cpp(name, tmp_path):
    assert check_model(as_gguf(f"random:{name}:F32", tmp_path / "model.gguf"))


def test_each_program_reads_the_others_logits_and_gives_the_same_figures(text, tmp_path):
    model = as_gguf(TINY, tmp_path / "model.gguf")
    coarse = tmp_path / "coarse.gguf"
    # Rounded weights in a float file: a real divergence, which both programs compute in floats.
    run("llama-quantize", model, tmp_path / "q4.gguf", "Q4_0")
    run("llama-quantize", "--allow-requantize", tmp_path / "q4.gguf", coarse, "F32")
    our_estimate = save_logits(HEARTH_PERPLEXITY, model, text, tmp_path / "ours", 128, 3)
    their_estimate = save_logits(LLAMA_PERPLEXITY, model, text, tmp_path / "theirs", 128, 3)
    for label in ["Final estimate: PPL =", "+/-"]:
        assert figure(our_estimate, label) == pytest.approx(figure(their_estimate, label), rel=2e-3)

    ours = compare(HEARTH_PERPLEXITY, coarse, tmp_path / "theirs", "-ub", 50)
    theirs = compare(LLAMA_PERPLEXITY, coarse, tmp_path / "ours", "-c", 128)
    assert figure(theirs, "Mean    KLD:") > 1e-3
    for label in ["Mean    KLD:", "Maximum KLD:", "Same top p:"]:
        assert figure(ours, label) == pytest.approx(figure(theirs, label), rel=0.02)


def test_bad_input_is_refused(text, tmp_path):
    base = tmp_path / "base"
    against_base = ["perplexity", "-m", TINY, "--kl-divergence", "--kl-divergence-base"]
    save_logits(HEARTH_PERPLEXITY, TINY, text, base, 16, 2)
    assert "this one has 49152" in refusal(*against_base, base, "-hf", SMOLLM)
    base.write_bytes(base.read_bytes()[:-1])
    assert "cut short" in refusal(*against_base, base)
    assert "not a file of logits" in refusal(*against_base, text)
    text.write_text("Too short.")
    assert "two windows of 512" in refusal("perplexity", TINY, "-f", text)


@pytest.mark.slow
@pytest.mark.parametrize("repository", [SMOLLM, GRANITE])
def test_quantised_models_diverge_no_more_than_in_llama_cpp(repository, text, tmp_path):
    folder = snapshot_download(repository, allow_patterns=["*.json", "*.jinja", "model.safetensors"])
    source, base = as_gguf(folder, tmp_path / "float.gguf"), tmp_path / "base"
    save_logits(HEARTH_PERPLEXITY, source, text, base, 512, 8)
    for mix in ["Q8_0", "Q4_K_M", "Q5_K_M", "IQ4_XS", "IQ4_NL"]:
        model = tmp_path / f"{mix}.gguf"
        run("llama-quantize", source, model, mix)
        ours = figure(compare(HEARTH_PERPLEXITY, model, base), "Mean    KLD:")
        # From 32 tokens on, a build with BLAS multiplies in floats, which llama.cpp's own kernels do not.
        theirs = figure(compare(LLAMA_PERPLEXITY, model, base, "-ub", 16), "Mean    KLD:")
        print(f"{repository} {mix}: Hearth {ours:.6f}, llama.cpp {theirs:.6f}")
        assert ours <= 1.1 * theirs
