#!/usr/bin/env python3
"""Time `hearth serve` beside llama-server through HTTP, and print Markdown tables.

streams  8 requests at once against 1; that one against `hearth bench`; a grammar's cost; pauses beside a long prompt
replay   an agent's 20 turns on an 8,000-token system prompt, with a title request after each
stop     from SIGTERM to the exit: when idle, beside 8 streams, in a long prompt, and with a client that has stalled
drafts   rewriting a file with a small change, and text that cannot be predicted; needs real weights

Servers run with their default flags, apart from the context and what a row names. Rounds are interleaved.
"""

import argparse
import contextlib
import json
import random
import re
import socket
import subprocess
import time
import urllib.error
import urllib.request
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from http.client import HTTPResponse
from pathlib import Path
from statistics import median
from typing import Any

HEARTH = Path(__file__).resolve().parent.parent / "build" / "bin" / "hearth"
WORDS = re.findall(r"\w+", "tide harbour ferry chart rope anchor north signal cargo pilot wind deck lamp berth keel")
PLAIN = {"ignore_eos": True, "temperature": 1, "seed": 1}
# Random weights say bytes that are no UTF-8, which llama-server answers with an error.
ASCII = PLAIN | {"logit_bias": [[token, False] for token in range(128, 256)]}
NO_THINKING = {"chat_template_kwargs": {"enable_thinking": False}}

Json = dict[str, Any]


@dataclass
class Server:
    url: str
    process: subprocess.Popen[bytes]

    def open(self, path: str, body: Json | bytes) -> HTTPResponse:
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        return urllib.request.urlopen(
            urllib.request.Request(self.url + path, data, {"Content-Type": "application/json"})
        )

    def post(self, path: str, body: Json) -> Json:
        with self.open(path, body) as reply:
            answer: Json = json.load(reply)
        return answer

    def chat(self, messages: list[Json], tokens: int, **more: object) -> Json:
        return self.post("/v1/chat/completions", {"messages": messages, "max_tokens": tokens, **NO_THINKING, **more})

    def text_of(self, tokens: int, seed: int | str) -> str:
        """Random words that this model reads as about so many tokens."""
        words = random.Random(seed).choices(WORDS, k=tokens)
        counted = len(self.post("/tokenize", {"content": " ".join(words)})["tokens"])
        return " ".join(words[: tokens * tokens // counted])


@contextlib.contextmanager
def serving(*command: object) -> Iterator[Server]:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    words = [*map(str, command), "--port", str(port)]
    with subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            while True:
                if process.poll() is not None:
                    raise RuntimeError(f"{' '.join(words)} ended with status {process.returncode}")
                with contextlib.suppress(urllib.error.URLError):
                    urllib.request.urlopen(f"http://127.0.0.1:{port}/health").close()
                    break
                time.sleep(0.005)
            yield Server(f"http://127.0.0.1:{port}", process)
        finally:
            process.terminate()


def user(text: str) -> Json:
    return {"role": "user", "content": text}


def medians(rounds: int, trials: dict[str, Callable[[int], float]]) -> dict[str, float]:
    figures = [{name: trial(round_) for name, trial in trials.items()} for round_ in range(rounds)]
    return {name: median(each[name] for each in figures) for name in trials}


def total_rate(server: Server, streams: int, seed: int, **more: object) -> float:
    """Generated tokens a second over all streams, by the client's clock. The prompts are a few tokens long."""

    def generate(index: int) -> int:
        body = {"prompt": [300 + seed, 400 + index], "n_predict": 48, **ASCII, "seed": index, **more}
        return int(server.post("/completion", body)["tokens_predicted"])

    start = time.perf_counter()
    with ThreadPoolExecutor(streams) as pool:
        return sum(pool.map(generate, range(streams))) / (time.perf_counter() - start)


def longest_pause(server: Server) -> float:
    """In a stream, while another request's prompt of 2,000 tokens is processed."""
    prompt = server.text_of(2000, 7)
    body = {"prompt": [300], "n_predict": 4000, "stream": True, **ASCII}
    with server.open("/completion", body) as stream, ThreadPoolExecutor(1) as pool:
        stream.readline()
        other = pool.submit(server.chat, [user(prompt)], 1)
        times = [time.perf_counter()]
        while not other.done() and stream.readline():
            times.append(time.perf_counter())
    return max(later - earlier for earlier, later in zip(times, times[1:], strict=False))


def bench_rate(model: str) -> float:
    command = [str(HEARTH), "bench", "-m", model, "-p", "0", "-n", "48", "-r", "1", "--no-ceilings", "-o", "json"]
    return float(json.loads(subprocess.run(command, capture_output=True, check=True).stdout)[0]["avg_ts"])


def ik_rate(program: str, model: str) -> float:
    command = [program, "-m", model, "-c", "1024", "-npp", "2", "-ntg", "48", "-npl", "8", "-rtr", "-t", "2"]
    table = subprocess.run(command, capture_output=True, text=True, check=True)
    return float(
        [line for line in (table.stdout + table.stderr).splitlines() if line.startswith("|")][-1].split("|")[-2]
    )


def streams(model: str, options: argparse.Namespace) -> None:
    with contextlib.ExitStack() as stack:
        hearth = stack.enter_context(serving(HEARTH, "serve", "-m", model, "-c", 8192))
        grammar = {"grammar": "root ::= [a-z ]+"}
        trials: dict[str, Callable[[int], float]] = {
            "`hearth bench`": lambda _: bench_rate(model),
            "Hearth, 1 stream": lambda seed: total_rate(hearth, 1, seed),
            "Hearth, 1 stream under a grammar": lambda seed: total_rate(hearth, 1, seed, **grammar),
            "Hearth, 8 streams": lambda seed: total_rate(hearth, 8, seed),
        }
        if options.llama:
            llama = stack.enter_context(serving(options.llama, "-m", model, "-c", 8192, "-np", 8))
            trials["llama-server, 8 streams"] = lambda seed: total_rate(llama, 8, seed)
        if options.ik:
            trials["ik_llama.cpp, 8 sequences without HTTP"] = lambda _: ik_rate(options.ik, model)
        print(f"\n| {Path(model).stem} | Tokens a second |\n|---|--:|")
        for name, rate in medians(options.rounds, trials).items():
            print(f"| {name} | {rate:.1f} |", flush=True)
        print(f"\nThe longest pause in a stream beside a long prompt: {longest_pause(hearth):.2f} s")


def replay_seconds(command: list[object]) -> tuple[float, int]:
    """And the number of prompt tokens that were processed."""
    with serving(*command, "-c", 16384) as server:
        texts = [server.text_of(tokens, seed) for seed, tokens in enumerate([8000] + [100] * 20)]
        messages: list[Json] = [{"role": "system", "content": texts[0]}]
        replies = []
        start = time.perf_counter()
        for turn, text in enumerate(texts[1:]):
            messages.append(user(text))
            replies.append(server.chat(messages, 24, **ASCII))
            # Random weights say what no template could hold.
            messages.append({"role": "assistant", "content": f"Step {turn} is done."})
            replies.append(server.chat([user("Give this a title: " + text)], 8, **ASCII))
        return time.perf_counter() - start, sum(reply["timings"]["prompt_n"] for reply in replies)


def replay(model: str, options: argparse.Namespace) -> None:
    commands: dict[str, list[object]] = {"Hearth": [HEARTH, "serve", "-m", model]}
    if options.llama:
        commands["llama-server"] = [options.llama, "-m", model]
    runs = [{name: replay_seconds(command) for name, command in commands.items()} for _ in range(options.rounds)]
    print(f"\n| {Path(model).stem} | Seconds | Prompt tokens processed |\n|---|--:|--:|")
    for name in commands:
        print(f"| {name} | {median(run[name][0] for run in runs):.1f} | {runs[0][name][1]} |", flush=True)


def stop(model: str, _: argparse.Namespace) -> None:
    def idle(server: Server) -> contextlib.AbstractContextManager[object]:
        return server.open("/tokenize", {"content": "a"})

    def generating(server: Server) -> contextlib.AbstractContextManager[object]:
        return server.open("/completion", {"prompt": [300], "n": 8, "stream": True, **ASCII})

    def in_a_prompt(server: Server) -> contextlib.AbstractContextManager[object]:
        return server.open("/completion", {"prompt": [300] * 8000, "stream": True})

    def stalled(server: Server) -> contextlib.AbstractContextManager[object]:
        client = socket.create_connection(("127.0.0.1", int(server.url.rpartition(":")[2])))
        client.sendall(b"POST /tokenize HTTP/1.1\r\nContent-Length: 9\r\n\r\n{")
        return client

    states = {"Idle": idle, "8 streams": generating, "A long prompt": in_a_prompt, "Stalled": stalled}
    print(f"\n| {Path(model).stem} | Seconds | Status |\n|---|--:|--:|")
    for name, begin in states.items():
        with serving(HEARTH, "serve", "-m", model, "-c", 8192) as server, begin(server):
            time.sleep(0.5)
            start = time.perf_counter()
            server.process.terminate()
            status = server.process.wait()
            print(f"| {name} | {time.perf_counter() - start:.2f} | {status} |", flush=True)


def source_file() -> str:
    """100 lines of Python, none of them like another."""
    pick = random.Random(3)
    lines = []
    for index in range(25):
        name, first, second = pick.sample(WORDS, 3)
        lines += [
            f"def {name}_{index}({first}, {second}):",
            f"    total = {first} * {pick.randrange(2, 99)} + {second}",
            f"    return total - {pick.randrange(999)}",
            "",
        ]
    return "LIMIT = 10\n" + "\n".join(lines[:-1])


def drafts(model: str, options: argparse.Namespace) -> None:
    rewrite = f"Change LIMIT to 20 in this file, and print the whole file again.\n\n```python\n{source_file()}\n```"
    tasks: dict[str, Json] = {
        "Rewriting a file": {"messages": [user(rewrite)], "tokens": options.tokens, "temperature": 0},
        "A story": {"messages": [user("Tell a long story.")], "tokens": 100, **PLAIN},
    }
    commands: dict[str, list[object]] = {
        "Hearth": [HEARTH, "serve"],
        "Hearth, not drafting": [HEARTH, "serve", "--spec-type", "none"],
    }
    if options.llama:
        commands["llama-server, ngram-simple"] = [options.llama, "--spec-type", "ngram-simple"]
    with contextlib.ExitStack() as stack:
        servers = {
            name: stack.enter_context(serving(*command, "-m", model, "-c", 4096)) for name, command in commands.items()
        }
        for title, task in tasks.items():
            runs = [
                {name: server.chat(**task)["timings"] for name, server in servers.items()}
                for _ in range(options.rounds)
            ]
            print(f"\n| {title}, {Path(model).stem} | Tokens | Tokens a second | Guesses kept |\n|---|--:|--:|--:|")
            for name in servers:
                last, rate = runs[-1][name], median(run[name]["predicted_per_second"] for run in runs)
                kept = f"{last.get('draft_n_accepted', 0)} of {last.get('draft_n', 0)}"
                print(f"| {name} | {last['predicted_n']} | {rate:.1f} | {kept} |", flush=True)


def main() -> None:
    parts = {"streams": streams, "replay": replay, "stop": stop, "drafts": drafts}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=parts)
    parser.add_argument("models", nargs="+", metavar="FILE.gguf")
    parser.add_argument("--llama", metavar="PATH", help="a native build of llama-server")
    parser.add_argument("--ik", metavar="PATH", help="ik_llama.cpp's llama-batched-bench, for streams")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--tokens", type=int, default=1200, help="at most, of the rewritten file")
    options = parser.parse_args()
    for model in options.models:
        parts[options.part](model, options)


if __name__ == "__main__":
    main()
