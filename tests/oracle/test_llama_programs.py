"""Hearth beside llama.cpp's own programs: their flags, their formats, and `hearth compare` on both servers."""

import json
import re
import shutil
import socket
import sqlite3
import subprocess
import time

import gguf
import numpy as np
import pytest

from harness import BIN, HEARTH, hearth, is_healthy, refusal, run, serving


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    path = tmp_path_factory.mktemp("source") / "tiny.gguf"
    hearth("quantize", "random:tiny-llama:F32", path, "F16")
    return path


@pytest.mark.parametrize("name", ["server", "cli", "completion", "bench", "perplexity", "quantize"])
def test_every_flag_in_a_programs_help_is_known(name):
    """Hearth takes it, notes it or refuses it by name."""
    text = run(f"llama-{name}", "--help", check=False).stdout
    heads = re.findall(r"^ {0,2}((?:-{1,2}[a-zA-Z][\w.-]*,? *)+)", text, re.MULTILINE)
    flags = {flag for head in heads for flag in re.split("[, ]+", head) if flag}
    assert len(flags) > 10
    unknown = []
    while (
        result := run(BIN / f"llama-{name}", "--help", *(word for flag in flags for word in [flag, "1"]), check=False)
    ).stderr.startswith("error: invalid argument"):
        unknown.append(result.stderr.split()[3])
        flags.remove(unknown[-1])
    assert not unknown


def test_bench_rows_go_into_one_database_with_llama_benchs(source):
    flags = ["-m", source, "-p", 4, "-n", 2, "-r", 1, "-t", 1, "-o", "sql"]
    ours, theirs = sqlite3.connect(":memory:"), sqlite3.connect(":memory:")
    ours.executescript(hearth("bench", *flags, "--no-ceilings"))
    theirs.executescript(run("llama-bench", *flags).stdout)
    query = "SELECT model_filename, model_size, model_n_params, n_threads, type_k, n_prompt, n_gen, typeof(avg_ts)"
    assert (
        ours.execute(query + " FROM llama_bench").fetchall() == theirs.execute(query + " FROM llama_bench").fetchall()
    )


def tensors_of(path):
    return {t.name: (t.tensor_type.name, gguf.dequantize(t.data, t.tensor_type)) for t in gguf.GGUFReader(path).tensors}


def quantize_with_both(source, folder, *flags, mix):
    run(BIN / "llama-quantize", *flags, source, folder / "ours.gguf", mix, 1)
    run("llama-quantize", *flags, source, folder / "theirs.gguf", mix, 1)
    return tensors_of(folder / "ours.gguf"), tensors_of(folder / "theirs.gguf")


@pytest.mark.parametrize(
    ("flags", "mix"),
    [
        ("--pure", "Q2_K"),
        ("--pure", "Q3_K_S"),
        ("", "Q3_K_L"),
        ("", "16"),
        ("", "COPY"),
        (r"--tensor-type attn_q=q8_0 --tensor-type blk\.1\.ffn_(up|gate)=q6_k --leave-output-tensor", "Q4_0"),
    ],
)
def test_quantize_options_give_llama_quantizes_formats_and_no_more_error(source, tmp_path, flags, mix):
    ours, theirs = quantize_with_both(source, tmp_path, *flags.split(), mix=mix)
    for name, (_, weights) in tensors_of(source).items():
        assert ours[name][0] == theirs[name][0], name
        assert np.linalg.norm(ours[name][1] - weights) <= np.linalg.norm(theirs[name][1] - weights), name


@pytest.mark.parametrize("form", ["gguf", pytest.param("dat", marks=pytest.mark.slow)])
def test_an_importance_matrix_lowers_the_error_that_it_weighs(source, tmp_path, form):
    text, matrix = tmp_path / "text.txt", tmp_path / f"importance.{form}"
    text.write_text("aaa bbb " * 40)
    run("llama-imatrix", "-m", source, "-f", text, "-c", 64, "--chunks", 1, "-t", 1, "-o", tmp_path / "importance.gguf")
    run("llama-imatrix", "--in-file", tmp_path / "importance.gguf", "-m", source, "--output-format", form, "-o", matrix)
    squares = {t.name.removesuffix(".in_sum2"): t.data for t in gguf.GGUFReader(tmp_path / "importance.gguf").tensors}
    exact = tensors_of(source)

    def error(found):
        return sum(
            ((found[name][1] - exact[name][1]) ** 2 * squares[name] / squares[name].mean()).sum()
            for name in exact
            if name in squares
        )

    ours, theirs = quantize_with_both(source, tmp_path, "--imatrix", matrix, mix="Q4_K_M")
    hearth("quantize", "--imatrix", matrix, "--exclude-weights", "blk", source, tmp_path / "plain.gguf", "Q4_K_M")
    assert error(ours) <= error(theirs) < error(tensors_of(tmp_path / "plain.gguf"))
    assert "another model" in refusal("quantize", "--imatrix", matrix, "random:tiny-qwen3:F16", tmp_path / "x", "Q4_0")
    assert "importance matrix" in refusal("quantize", "--imatrix", text, source, tmp_path / "x", "Q4_0")


def test_a_kept_split_loads_in_llama_cpp(source, tmp_path):
    run("llama-gguf-split", "--split-max-tensors", 12, source, tmp_path / "in")
    first = tmp_path / "in-00001-of-00002.gguf"
    assert "is the input" in refusal("quantize", "--keep-split", first, tmp_path / "in.gguf", "Q8_0")
    hearth(
        "quantize", "--keep-split", "--override-kv", "general.name=str:one, two", first, tmp_path / "out.gguf", "Q8_0"
    )
    run("llama-bench", "-m", tmp_path / "out-00001-of-00002.gguf", "-p", 4, "-n", 0, "-r", 1, "-t", 1)
    assert "one, two" in hearth("show", tmp_path / "out-00002-of-00002.gguf")


@pytest.fixture
def talker(source, tmp_path):
    """A model that never picks a byte beyond ASCII, since llama-server fails on text that is no UTF-8."""
    path = shutil.copy(source, tmp_path / "talker.gguf")
    for tensor in gguf.GGUFReader(path, "r+").tensors:
        if tensor.name in ("token_embd.weight", "output.weight"):
            tensor.data[128:256] = 0
    return path


@pytest.fixture
def llama_server(talker, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        url = f"http://127.0.0.1:{free.getsockname()[1]}"
    command = ["llama-server", "-m", talker, "-t", "1", "-c", "1024", "--temp", "0.3", "--port", url.split(":")[-1]]
    with (tmp_path / "log").open("w") as log, subprocess.Popen(command, stdout=log, stderr=log) as server:
        try:
            while not is_healthy(url):
                assert server.poll() is None, (tmp_path / "log").read_text()
                time.sleep(0.05)
            yield url
        finally:
            server.terminate()


def test_compare_exposes_planted_differences_in_sampling_and_drafting(talker, llama_server):
    with serving("-m", talker, "-t", 1, "-c", 1024, "--spec-type", "ngram-simple") as url:
        flags = ["-r", 2, "-np", "1,2", "-p", 8, "-n", 64, "--temp", 0, "-s", 1, "-o", "json"]
        result = json.loads(run(HEARTH, "compare", url, llama_server, *flags).stdout)
    differences = {name: each["values"] for name, each in result["differences"].items()}
    assert differences["temperature"] == ["0.8", "0.3"] and differences["drafts"] == ["yes", "no"]
    assert not differences.keys() & {"top_k", "top_p", "min_p", "context", "tokens in an answer", "prompts cached"}
    assert all(each["tokens_per_second"] > 0 and each["server_tokens_per_second"] > 0 for each in result["results"])
