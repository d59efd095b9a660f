"""Flags that act on the process and its log, and what is written from the table of flags."""

import glob
import os
import re
import shutil
import subprocess

import pexpect
import pytest

from harness import HEARTH, ROOT, hearth, launched, refusal, run

TINY = "random:tiny-llama"
ANSWER = ["run", TINY, "-p", "Hi", "-n", 2, "-t", 1]


def test_the_reference_page_is_current():
    assert (ROOT / "docs/flags.md").read_text() == hearth("help", "flags"), "run `make docs`"


COMPLETERS = {
    "bash": "source <({0} completions bash); COMP_WORDS=({1}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1)); _hearth; "
    "echo ${{COMPREPLY[@]}}",
    "fish": "{0} completions fish | source; function hearth; end; function llama-server; end; "
    "complete -C '{1}' | cut -f1",
}


@pytest.mark.parametrize("shell", COMPLETERS)
@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("hearth perp", ["perplexity"]),
        ("hearth run --ctx-s", ["--ctx-size"]),
        ("hearth bench -o j", ["json", "jsonl"]),
        ("llama-server --hos", ["--host"]),
    ],
)
def test_shells_complete_commands_flags_and_values(shell, typed, offered):
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    assert run(shell, "-c", COMPLETERS[shell].format(HEARTH, typed)).stdout.split() == offered


@pytest.mark.skipif(not shutil.which("zsh"), reason="zsh is not installed")
def test_zsh_completes_a_flag(tmp_path):
    shell = pexpect.spawn("zsh", ["-f"], env={**os.environ, "HOME": str(tmp_path), "TERM": "xterm"}, timeout=120)
    shell.sendline(f"autoload -U compinit; compinit -u; source <({HEARTH} completions zsh); echo $((6*7))ready")
    shell.expect("42ready")
    shell.send("hearth bench --no-ceil\t")
    shell.expect("ings")
    shell.send("--output cs\t")
    shell.expect("csv")
    shell.close(force=True)


def test_the_log_is_copied_to_a_file_and_filtered(tmp_path):
    log = tmp_path / "log"
    log.write_text("earlier\n")
    result = run(HEARTH, *ANSWER, "--log-file", log, "--log-timestamps", "--no-show-timings")
    assert log.read_text() == "earlier\n" + result.stderr and re.match(r"0\.\d\d\.\d{3}\.\d{3} \w", result.stderr)
    assert run(HEARTH, *ANSWER, "-lv", 1).stderr == ""
    failure = run(HEARTH, "run", "-m", "missing.gguf", "--log-colors", "--log-file", log, check=False)
    assert failure.stderr.startswith("\x1b[31merror: ") and log.read_text().splitlines()[-1].startswith("error: ")
    assert "cannot write to" in refusal(*ANSWER, "--log-file", tmp_path / "no" / "log")


def test_an_instruction_set_is_named_in_any_case_and_also_for_bench(monkeypatch):
    monkeypatch.setenv("HEARTH_INSTRUCTION_SET", "mmx")
    assert "no instruction set 'MMX'" in refusal("bench", "-m", TINY, "-p", 1, "-n", 0, "--no-ceilings")


def test_metadata_can_be_overridden():
    assert "context 128 " in run(HEARTH, *ANSWER, "--override-kv", "llama.context_length=int:128").stderr
    assert "is a number" in refusal(*ANSWER, "--override-kv", "llama.context_length=str:long")
    assert "KEY=TYPE:VALUE" in refusal(*ANSWER, "--override-kv", "llama.context_length=128")


def test_a_weight_that_is_not_finite_is_found(tmp_path):
    path = tmp_path / "model.gguf"
    hearth("quantize", TINY + ":F16", path, "F16")
    assert hearth("run", path, "-p", "Hi", "-n", 1, "--check-tensors")
    path.write_bytes(path.read_bytes()[:-2] + b"\x00\x7e")
    assert "token_embd.weight has a weight that is not finite" in refusal("run", path, "-p", "Hi", "--check-tensors")


def test_prompts_get_threads_of_their_own():
    def threads(*flags):
        with launched(HEARTH, "serve", TINY, "-c", 256, "-t", 1, *flags) as server:
            return len(os.listdir(f"/proc/{server.process.pid}/task"))

    assert threads("-tb", 33) > threads() + 16  # a connection's thread may come and go
    assert hearth(*ANSWER, "-s", 1, "-tb", 2) == hearth(*ANSWER, "-s", 1)


def test_the_process_is_pinned_and_locked():
    cpu = max(os.sched_getaffinity(0))
    command = [HEARTH, "run", TINY, "-c", "256", "-i", "-p", "Hi", "-n", "1", "-C", hex(1 << cpu), "--mlock"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as chat:
        chat.stdout.readline()
        assert os.sched_getaffinity(chat.pid) == {cpu}
        with open(f"/proc/{chat.pid}/status") as status:
            locked = int(re.search(r"VmLck:\s+(\d+)", status.read())[1])
        assert locked > 0 or b"ulimit -l" in chat.communicate()[1]
    assert "may be used here" in refusal(*ANSWER, "-Cr", "1023-")


@pytest.mark.skipif(not os.path.exists("/proc/self/numa_maps"), reason="this kernel has no NUMA")
@pytest.mark.parametrize("mode", ["distribute", "isolate"])
def test_memory_is_spread_over_numa_nodes_or_threads_kept_to_one(mode):
    command = [HEARTH, "run", TINY, "-c", "256", "-i", "-p", "Hi", "-n", "1", "-t", "1", "--numa", mode]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as chat:
        chat.stdout.readline()
        if mode == "isolate":
            nodes = [glob.glob(f"/sys/devices/system/cpu/cpu{cpu}/node*") for cpu in os.sched_getaffinity(chat.pid)]
            assert len({os.path.basename(node) for (node,) in nodes}) == 1
        else:
            with open(f"/proc/{chat.pid}/numa_maps") as maps:
                assert " interleave:" in maps.read() or b"cannot spread memory" in chat.communicate()[1]


@pytest.mark.parametrize(
    ("flags", "on_the_host"),
    [
        (r"-ot blk\.\d{1,2}\.ffn_down=CPU,attn_q=CUDA0", r"[1-9]\d* weights, 0 cache"),
        ("-nkvo", r"0 weights, [1-9]\d* cache"),
    ],
)
def test_operations_and_the_cache_can_be_kept_on_the_host(flags, on_the_host):
    """Two parts of the CPU stand in for GPUs."""
    command = [HEARTH, "run", "random:tiny-qwen35", "-p", "Hi", "-n", 6, "-s", 1, "-c", 256, "-t", 1]
    command += ["-dev", "CPU,CPU", "-sm", "layer", "-ngl", "all"]
    plain, pinned = run(*command), run(*command, *flags.split())
    assert pinned.stdout == plain.stdout and "0 of 4 layers" not in plain.stderr
    assert re.search("0 of 4 layers.*" + on_the_host, pinned.stderr)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("-ot exps", "not a rule such as exps=CPU"),
        ("-ot exps=disk", "neither CPU nor a GPU"),
        ("-ot (exps=CPU", "not a regular expression"),
        ("-C 0xZZ", "not a mask"),
        ("--port 1", "belongs to another command"),
    ],
)
def test_a_bad_value_is_explained(flags, words):
    assert words in refusal(*ANSWER, *flags.split())


def test_variables_work_under_their_former_names_and_yield_to_an_argument(monkeypatch):
    monkeypatch.setenv("LLAMA_ARG_MODEL", "missing.gguf")
    monkeypatch.setenv("LLAMA_LOG_VERBOSITY", "1")
    assert run(HEARTH, *ANSWER).stderr == ""
    monkeypatch.setenv("LLAMA_ARG_LOG_VERBOSITY", "3")
    assert run(HEARTH, *ANSWER).stderr != ""
