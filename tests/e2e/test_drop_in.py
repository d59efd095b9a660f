"""Command lines that people run with llama.cpp, under its programs' names, on tiny models from a mock hub.

Only the repository, the address and, for llama-bench, the sizes are changed.
"""

import contextlib
import json
import os
import re
import shlex
import subprocess
import time
import urllib.error
import urllib.request

import pytest
from mock_hub import REPO, MockHub

from harness import BIN, hearth, is_healthy, run

PROGRAMS = ["llama-server", "llama-cli", "llama-completion", "llama-bench", "llama-perplexity", "llama-quantize"]
SPEED = r"\[ Prompt: [\d.]+ t/s \| Generation: [\d.]+ t/s \]"


def words(line):
    program, *arguments = shlex.split(re.sub(r"unsloth/[\w.-]+", REPO, line))
    return [str(BIN / program), *arguments]


def tiny_file(path, shape, *flags):
    hearth("quantize", "-t", 1, *flags, f"random:{shape}:F16", path, "Q8_0")
    return path


@pytest.fixture(scope="module")
def gemma(tmp_path_factory):
    path = tmp_path_factory.mktemp("gemma") / "gemma.gguf"
    return tiny_file(path, "tiny-gemma4", "--override-kv", "gemma4.context_length=int:262144")


@pytest.fixture
def hub(tmp_path, monkeypatch):
    mock = MockHub()
    monkeypatch.setenv("MODEL_ENDPOINT", mock.url())
    monkeypatch.setenv("LLAMA_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
    yield mock
    mock.stop()


@contextlib.contextmanager
def llama_server(line, tmp_path):
    log = tmp_path / "server.log"
    command = [*words(line), "--host", "127.0.0.1", "--port", "0", "-t", "1"]
    with log.open("w") as sink, subprocess.Popen(command, stderr=sink) as server:
        try:
            while not ((found := re.search(r"listening on (\S+)", log.read_text())) and is_healthy(found[1])):
                assert server.poll() is None, log.read_text()
                time.sleep(0.02)
            yield found[1]
        finally:
            server.terminate()


def call(url, body=None):
    headers = {"Content-Type": "application/json", "Authorization": "Bearer "}
    with urllib.request.urlopen(urllib.request.Request(url, body and json.dumps(body).encode(), headers)) as reply:
        return json.load(reply)


def chat(url, text="Hi", **fields):
    return call(url + "/v1/chat/completions", {"messages": [{"role": "user", "content": text}], **fields})


def test_a_server_on_a_snapshot_path_with_a_tag(gemma, tmp_path):
    snapshot = tmp_path / "models--owner--gemma-GGUF" / "snapshots" / "0ad8071a"
    snapshot.mkdir(parents=True)
    (snapshot / "gemma-4-31B-it-Q4_1.gguf").symlink_to(gemma)
    (snapshot / "mmproj-F16.gguf").write_text("not a model")
    line = (
        f"llama-server -m {snapshot}/gemma-4-31B-it-GGUF:Q4_1 -c 90000 --jinja --port 8080 --gpu-layers all "
        "--direct-io --flash-attn on -ctk q8_0 -ctv q8_0 --temp 1.0 --top-k 64 --top-p 0.95 --host 0.0.0.0 --no-mmproj"
    )
    with llama_server(line, tmp_path) as url:
        defaults = call(url + "/props")["default_generation_settings"]
        assert defaults["n_ctx"] == 90112
        assert [defaults["params"][key] for key in ["temperature", "top_k", "top_p"]] == pytest.approx([1, 64, 0.95])
        tools = [{"type": "function", "function": {"name": "stop", "parameters": {"type": "object", "properties": {}}}}]
        assert (
            chat(url, tools=tools, max_tokens=4)["usage"]["prompt_tokens"]
            > chat(url, max_tokens=1)["usage"]["total_tokens"]
        )
    assert (
        "Q4_1.gguf"
        in run(
            *words(line.replace(":Q4_1", ":Q5_0").replace("0.0.0.0", "127.0.0.1").replace("8080", "0")), check=False
        ).stderr
    )


@pytest.mark.parametrize(
    ("flags", "context"),
    [("-c 1024 -np 4", 256), ("-c 1024 -np 4 -kvu", 1024), ("-c 8192", 4096), ("-c 8192 --rope-scale 2", 8192)],
)
def test_a_slot_has_its_share_of_the_context_and_no_more_than_was_trained(tmp_path, flags, context):
    with llama_server(f"llama-server -m random:tiny-llama {flags}", tmp_path) as url:
        assert call(url + "/props")["default_generation_settings"]["n_ctx"] == context
        with pytest.raises(urllib.error.HTTPError) as refused:
            call(url + "/completion", {"prompt": [5] * context, "n_predict": 1})
        assert json.load(refused.value)["error"]["n_ctx"] == context


def test_devices_are_listed(hub):
    assert run(*words("llama-server --list-devices")).stdout == "Available devices:\n  (none)\n"


def test_llama_cli_answers_and_then_waits_for_more(hub, gemma):
    hub.files = {"gemma-4-31B-it-Q4_0.gguf": gemma.read_bytes()}
    line = words(
        "llama-cli -hf unsloth/gemma-4-31B-it-GGUF:Q4_0 --reasoning off --temp 1.0 --top-k 64 --top-p 0.9 -c 2048 "
        '-p "write simple c++ hello world" -n 8 -t 1 --verbose-prompt'
    )
    line += ["--chat-template", "{{ messages[-1].content }} think={{ enable_thinking }}"]
    result = run(*line, stdin="and in C?\n/exit\nnever sent\n")
    assert len(re.findall(SPEED, result.stdout)) == 2
    assert re.findall(r'prompt: "(.*)"', result.stderr) == [
        "write simple c++ hello world think=False",
        "and in C? think=False",
    ]
    assert len(re.findall(SPEED, run(*line, "-st", stdin="unread\n").stdout)) == 1
    assert len(hub.transfers) == 1
    assert run(*words("llama-cli --cache-list")).stdout == f"number of models in cache: 1\n   1. {REPO}:Q4_0\n"
    assert run(*words(f"llama download -hf {REPO}:Q4_0")).stdout.endswith("/gemma-4-31B-it-Q4_0.gguf\n")


BENCHMARKS = [
    ("UD-IQ2_XXS UD-IQ2_M Q3_K_M", "-n 512 -d 8192,32768,65536,131072,190000", 30),
    ("UD-IQ2_M UD-IQ2_XXS", "-n 512 -d 230000", 4),
    ("UD-IQ2_XXS", "-n 512 -d 262144", 2),
    ("UD-IQ2_XXS", "--split-mode none --main-gpu 1 -n 512 -d 8192,32768,65536", 6),
    ("UD-IQ2_XXS", "--split-mode tensor --main-gpu 1 -n 512 -d 8192,32768,65536", 6),
    ("IQ4_XS Q4_0 Q4_1", "-n 512 -d 8192,32768,65536,131072", 24),
    ("IQ4_XS", "-n 512 -d 163840", 2),
    ("Q5_K_M Q5_K_S", "-n 256,512 -d 8192,32768,65536,95000", 24),
]


@pytest.mark.parametrize(("tags", "flags", "count"), BENCHMARKS)
def test_llama_bench_prints_every_row(hub, tmp_path, tags, flags, count):
    """Lengths are divided by 256, the trained context too, which the deepest test passes."""
    model = tiny_file(tmp_path / "m.gguf", "tiny-llama", "--override-kv", "llama.context_length=int:1024")
    hub.files = {f"gemma-4-31B-it-{tag}.gguf": model.read_bytes() for tag in tags.split()}
    models = " ".join(f"-hf unsloth/gemma-4-31B-it-GGUF:{tag}" for tag in tags.split())
    flags = re.sub(r"\d{3,}", lambda number: str(int(number[0]) // 256), flags)
    table = run(*words(f"llama-bench {models} {flags} -r 1 -t 1 --no-warmup --no-ceilings")).stdout
    tests = re.findall(r"\| +((?:pp|tg)\d+ @ d\d+) \| +[\d.]+ ± [\d.]+ \|", table)
    assert len(tests) == count and len(table.splitlines()) == count + 4
    assert tests[0].startswith("pp512 @ d") and re.search(r"\n\nbuild: \w+ \(\d+\)\n$", table)


@pytest.mark.parametrize(
    ("shape", "tag"),
    [(shape, "Q4_K_M") for shape in ["lfm2", "mistral3", "qwen35", "gemma4", "gpt-oss"]]
    + [(shape, "UD-Q4_K_M") for shape in ["gemma4-moe", "qwen35moe"]],
)
def test_a_throughput_benchmarks_server_and_client(hub, tmp_path, shape, tag):
    model = tiny_file(tmp_path / "m.gguf", "tiny-" + shape)
    hub.files = {f"model-{tag}.gguf": model.read_bytes(), "mmproj-F16.gguf": b"not wanted"}
    line = f"llama-server --host 0.0.0.0 --port 8000 --no-mmap -ngl all -fit off -c 32768 -hf unsloth/any:{tag} -n 5"
    with llama_server(line + " --ignore-eos", tmp_path) as url:
        reply = chat(url, "Provide a comprehensive, highly verbose technical guide on LLMs", model=f"{REPO}:{tag}")
    assert "error" not in reply and reply["model"] == f"{REPO}:{tag}"
    assert reply["usage"]["prompt_tokens"] > 10 and reply["usage"]["completion_tokens"] == 5
    assert [path for path, _ in hub.transfers] == [f"model-{tag}.gguf"]


def test_what_does_not_fit_fails_at_the_start():
    line = "llama-server -m random:Ministral-3-3B --no-mmap -ngl all -fit off -c 16000000 --port 0"
    result = run(*words(line), check=False)
    assert result.returncode == 1 and "is the most that fits" in result.stderr


@pytest.mark.parametrize("layers", [0, 5, 999])
def test_a_containers_arguments(gemma, tmp_path, layers):
    line = (
        f"llama-server --model {gemma} --host 0.0.0.0 --port 8000 --ctx-size 4096 --threads 2 --n-gpu-layers {layers}"
    )
    with llama_server(line, tmp_path) as url:
        assert chat(url, max_tokens=2, ignore_eos=True)["usage"]["completion_tokens"] == 2


def test_drafting_with_the_models_own_layers_repeats_its_text(tmp_path):
    request = {"seed": 42, "max_tokens": 48, "temperature": 0, "ignore_eos": True}
    with llama_server(
        "llama-server -m random:tiny-qwen35-MTP --spec-type draft-mtp --spec-draft-n-max 2", tmp_path
    ) as url:
        first, second = chat(url, **request), chat(url, **request)
    assert first["choices"] == second["choices"]
    assert first["timings"]["draft_n_accepted"] <= first["timings"]["draft_n"] > 0
    assert first["timings"]["predicted_per_second"] > 0
    assert "draft acceptance =" in (tmp_path / "server.log").read_text()


def test_the_turbo_cache_in_server_cli_and_bench(gemma, tmp_path):
    flags = f"-m {gemma} --n-gpu-layers 99 --no-mmap --flash-attn on --cache-type-k turbo3 --cache-type-v turbo3 -t 1"
    with llama_server(f"llama-server {flags} -c 4096", tmp_path) as url:
        assert chat(url, max_tokens=2, ignore_eos=True)["usage"]["completion_tokens"] == 2
    assert re.search(SPEED, run(*words(f"llama-cli {flags} -c 4096 -st -p Hi -n 2")).stdout)
    (row,) = json.loads(run(*words(f"llama-bench {flags} -p 0 -n 2 -r 1 --no-ceilings -o json")).stdout)
    assert (row["type_k"], row["type_v"]) == ("turbo3", "turbo3")


@pytest.mark.parametrize("program", [*PROGRAMS, "llama serve", "llama cli", "llama bench"])
def test_each_name_has_help_and_a_version(program):
    assert run(*words(program), "--help").stdout.startswith(f"Usage: {program} ")
    assert re.match(r"version: \d+ \(\w+\)\n", run(*words(program), "--version").stderr)


def test_llama_completion_continues_text_where_there_is_no_template(gemma):
    arguments = ["-m", gemma, "-p", "Once", "-n", 6, "-s", 1, "-c", 256, "-t", 1]
    plain = hearth("run", *arguments, "-no-cnv")
    assert plain.startswith("Once") and run(BIN / "llama-completion", *arguments, "-no-cnv").stdout == plain


def test_an_install_shadows_nothing(tmp_path):
    cmake = re.search(r"CMAKE_COMMAND:INTERNAL=(.*)", (BIN.parent / "CMakeCache.txt").read_text())[1]
    run(cmake, "--install", BIN.parent, "--prefix", tmp_path)
    assert os.listdir(tmp_path / "bin") == ["hearth"]
    assert sorted(os.listdir(tmp_path / "libexec/hearth")) == sorted([*PROGRAMS, "llama", "ollama"])
    assert run(tmp_path / "libexec/hearth/llama-server", "--help").stdout.startswith("Usage: llama-server")
