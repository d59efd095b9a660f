"""Weight formats and GGUF files, against the `gguf` package and llama.cpp's programs."""

import re
import signal
import struct
import subprocess
import time

import gguf
import numpy as np
import pytest

from harness import GRANITE, HEARTH, SMOLLM, hearth, refusal, run

FORMATS = (
    "F16 BF16 Q4_0 Q4_1 Q5_0 Q5_1 Q8_0 Q2_K Q3_K Q4_K Q5_K Q6_K "
    "IQ4_NL IQ4_XS IQ3_S IQ3_XXS IQ2_S IQ2_XS IQ2_XXS IQ1_S IQ1_M MXFP4"
)
MIXES = ["Q8_0", "Q4_0", "Q4_K_M", "Q5_K_M", "Q6_K"]


def weights_of(path):
    return {t.name: (t.tensor_type, gguf.dequantize(t.data, t.tensor_type)) for t in gguf.GGUFReader(path).tensors}


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    path = tmp_path_factory.mktemp("source") / "tiny.gguf"
    hearth("quantize", "random:tiny-llama:F32", path, "F16")
    return path


def random_blocks(kind, random):
    """Rows of random bytes that decode to finite weights: enough to meet every point of every grid."""
    size, block_bytes = gguf.GGML_QUANT_SIZES[kind]
    rows = random.integers(0, 256, (1200, 256 // size * block_bytes), dtype=np.uint8).reshape(-1, block_bytes)
    with np.errstate(all="ignore"):
        finite = rows[np.isfinite(gguf.dequantize(rows, kind)).all(axis=1)]
    return finite[: 1024 * 256 // size].reshape(1024, -1)


def test_every_format_decodes_exactly_as_the_gguf_package(tmp_path):
    random = np.random.default_rng(1)
    writer = gguf.GGUFWriter(tmp_path / "in.gguf", "llama")
    writer.add_custom_alignment(64)
    for name in FORMATS.split():
        if name == "MXFP4" and not hasattr(gguf.GGMLQuantizationType, name):
            continue  # conda-forge's package predates it; the next test covers it
        kind = gguf.GGMLQuantizationType[name]
        writer.add_tensor(name + ".weight", random_blocks(kind, random), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()

    hearth("quantize", "--allow-requantize", "--pure", tmp_path / "in.gguf", tmp_path / "out.gguf", "F32")
    expected, found = weights_of(tmp_path / "in.gguf"), weights_of(tmp_path / "out.gguf")
    assert found.keys() == expected.keys()
    for name, (kind, weights) in found.items():
        assert kind.name == "F32"
        np.testing.assert_array_equal(weights, expected[name][1], err_msg=name)


def test_mxfp4_is_kept_and_decodes_exactly_as_in_llama_cpp(tmp_path):
    packed = tmp_path / "packed.gguf"
    hearth("quantize", "random:tiny-llama:MXFP4", packed, "F32")
    assert "MXFP4" in hearth("show", packed)
    hearth("quantize", "--allow-requantize", "--pure", packed, tmp_path / "ours.gguf", "F32")
    run("llama-quantize", "--allow-requantize", packed, tmp_path / "theirs.gguf", "F32", 1)
    np.testing.assert_equal(weights_of(tmp_path / "ours.gguf"), weights_of(tmp_path / "theirs.gguf"))


@pytest.mark.parametrize("mix", [*MIXES, "Q4_1", "Q5_0", "Q5_1"])
def test_a_mix_has_the_formats_of_llama_cpp_and_no_more_error(source, tmp_path, mix):
    hearth("quantize", source, tmp_path / "ours.gguf", mix)
    run("llama-quantize", source, tmp_path / "theirs.gguf", mix, 1)
    exact, ours, theirs = map(weights_of, [source, tmp_path / "ours.gguf", tmp_path / "theirs.gguf"])
    assert {name: kind for name, (kind, _) in ours.items()} == {name: kind for name, (kind, _) in theirs.items()}
    for name, (_, weights) in exact.items():
        assert np.linalg.norm(ours[name][1] - weights) <= np.linalg.norm(theirs[name][1] - weights), name
    run("llama-bench", "-m", tmp_path / "ours.gguf", "-p", 4, "-n", 0, "-r", 1, "-t", 1)


@pytest.mark.parametrize(
    "mix",
    ["IQ4_XS", "IQ3_S"]
    + [
        pytest.param(mix, marks=pytest.mark.slow)
        for mix in [
            "IQ1_S",
            "IQ1_M",
            "IQ2_XXS",
            "IQ2_XS",
            "IQ2_S",
            "IQ2_M",
            "IQ3_XXS",
            "IQ3_XS",
            "IQ3_M",
            "IQ4_NL",
            "Q2_K_S",
        ]
    ],
)
def test_a_mix_of_tables_or_grids_has_about_the_size_and_error_of_llama_cpps(source, tmp_path, mix):
    exact, ours, theirs = weights_of(source), tmp_path / "ours.gguf", tmp_path / "theirs.gguf"
    entries = [(name, weights.shape[1]) for name, (_, weights) in exact.items() if weights.ndim == 2]
    with (tmp_path / "even.dat").open("wb") as matrix:
        matrix.write(struct.pack("<i", len(entries)))
        for name, columns in entries:
            matrix.write(
                struct.pack(f"<i{len(name)}sii{columns}f", len(name), name.encode(), 1, columns, *[1] * columns)
            )
    hearth("quantize", "--imatrix", tmp_path / "even.dat", source, ours, mix, 1)
    run("llama-quantize", "--imatrix", tmp_path / "even.dat", source, theirs, mix, 1)

    def error(path):
        return sum(
            np.linalg.norm(weights - exact[name][1]) / np.linalg.norm(exact[name][1])
            for name, (_, weights) in weights_of(path).items()
        )

    assert ours.stat().st_size == pytest.approx(theirs.stat().st_size, rel=0.05)
    assert error(ours) <= error(theirs) * 1.03
    run("llama-bench", "-m", ours, "-p", 4, "-n", 0, "-r", 1, "-t", 1)


def test_parts_that_llama_cpp_split_give_the_same_model(source, tmp_path):
    run("llama-gguf-split", "--split-max-tensors", len(weights_of(source)) // 3 + 1, source, tmp_path / "t")
    first, second, _ = sorted(tmp_path.glob("t-*.gguf"))
    hearth("quantize", first, tmp_path / "joined.gguf", "F16")
    assert (tmp_path / "joined.gguf").read_bytes() == source.read_bytes()
    flags = ["-st", "-p", "hello", "-n", 16, "--seed", 1]
    assert hearth("run", "-m", first, *flags) == hearth("run", "-m", source, *flags)

    second.unlink()
    assert f"missing: {second}" in refusal("run", "-m", first, *flags)
    first.write_text("version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n")
    assert "Git LFS pointer" in refusal("run", "-m", first, *flags)


def test_quantize_protects_its_input(source, tmp_path):
    assert "is the input" in refusal("quantize", source, source, "Q8_0")
    assert "Q4_K_M" in refusal("quantize", source, "Q9")
    hearth("quantize", source, tmp_path / "q8.gguf", "q8_0", 1)
    assert "--allow-requantize" in refusal("quantize", tmp_path / "q8.gguf", "Q4_0")
    hearth("quantize", "--allow-requantize", "--dry-run", tmp_path / "q8.gguf", "Q5_0")
    hearth("quantize", "--allow-requantize", tmp_path / "q8.gguf", "Q4_0")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["ggml-model-Q4_0.gguf", "q8.gguf"]


def test_an_interrupted_quantize_leaves_nothing(tmp_path):
    with subprocess.Popen([HEARTH, "quantize", "random:Llama-3.2-1B:F16", tmp_path / "out.gguf", "Q6_K"]) as process:
        while process.poll() is None and not any(tmp_path.iterdir()):
            time.sleep(0.01)
        process.send_signal(signal.SIGINT)
    assert process.returncode == 1 and not any(tmp_path.iterdir())


def test_show_counts_as_the_gguf_package_does(source, tmp_path):
    hearth("quantize", source, tmp_path / "q.gguf", "Q4_K_M")
    tensors = gguf.GGUFReader(tmp_path / "q.gguf").tensors
    shown = hearth("show", tmp_path / "q.gguf")

    def bits(some):
        return f"{8 * sum(t.n_bytes for t in some) / sum(t.n_elements for t in some):.2f}"

    assert re.search(r"architecture +llama\n", shown) and f"{bits(tensors)} bits per weight" in shown
    assert re.search(rf"ffn_down .* {bits([t for t in tensors if 'ffn_down' in t.name])} ", shown)


@pytest.mark.slow
@pytest.mark.parametrize("repo", [SMOLLM, GRANITE])
def test_real_weights_diverge_no_more_than_under_llama_cpp(repo, tmp_path):
    from pydoc_data.topics import topics

    text, exact, base, quantised = (tmp_path / name for name in ["text", "exact.gguf", "base", "quantised.gguf"])
    text.write_text(re.sub(" +", " ", "\n".join(topics[name] for name in ["objects", "execmodel", "types"])))
    hearth("quantize", "-hf", repo, exact, "BF16")
    hearth("perplexity", "-m", exact, "-f", text, "-c", 128, "--chunks", 16, "--kl-divergence-base", base)

    def divergence(*program):
        run(*program, exact, quantised, mix)
        report = hearth("perplexity", "-m", quantised, "--kl-divergence", "--kl-divergence-base", base)
        return float(re.search(r"Mean +KLD: +(\S+)", report)[1])

    ratios = {}
    for mix in MIXES:
        ours, theirs = divergence(HEARTH, "quantize"), divergence("llama-quantize")
        print(f"{repo} {mix}: {ours:.5f}, llama.cpp {theirs:.5f}")
        ratios[mix] = ours / theirs
    assert max(ratios.values()) <= 1.05, ratios
