#!/usr/bin/env python3
"""Time the router: waking a model beside llama-server, Ollama's API beside OpenAI's, and the idle router's memory.

Rounds are interleaved, and medians are printed. The file stays in the page cache throughout.
"""

import argparse
import contextlib
import http.client
import json
import os
import re
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

BIN = Path(__file__).resolve().parent.parent / "build" / "bin"
MESSAGES = [{"role": "user", "content": "Write a long story about a lighthouse."}]


@dataclass
class Server:
    process: subprocess.Popen[bytes]
    port: int

    def call(self, path: str, body: dict[str, Any] | None = None) -> bytes:
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port)) as connection:
            connection.request("POST" if body else "GET", path, json.dumps(body) if body else None)
            response = connection.getresponse()
            answer = response.read()
        if response.status != 200:
            raise ConnectionError(f"{path}: {answer!r}")
        return answer

    def seconds(self, path: str, **body: object) -> float:
        start = time.perf_counter()
        self.call(path, {"model": "model", "messages": MESSAGES} | body)
        return time.perf_counter() - start

    def megabytes(self) -> float:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.findall(r"VmRSS:\s*(\d+)", status)[0]) * 1024 / 1e6

    def wait_until_asleep(self) -> None:
        while json.loads(self.call("/models"))["data"][0]["status"]["value"] != "sleeping":
            time.sleep(0.1)
        time.sleep(0.2)  # for its memory to be freed


@contextlib.contextmanager
def serving(program: Path, model: Path, *flags: object) -> Iterator[Server]:
    """A router that knows only this model."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "model.gguf").symlink_to(model.resolve())
        command = [str(word) for word in [program, "--models-dir", folder, "--port", port, "-c", 4096, *flags]]
        empty = {"LLAMA_CACHE": f"{folder}/.none", "OLLAMA_MODELS": f"{folder}/.none"}
        with subprocess.Popen(
            command, env=os.environ | empty, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        ) as process:
            server = Server(process, port)
            try:
                while process.poll() is None:
                    with contextlib.suppress(ConnectionError):
                        server.call("/health")
                        break
                    time.sleep(0.02)
                yield server
            finally:
                process.terminate()


def time_waking(programs: dict[str, Path], model: Path, rounds: int, threads: int) -> None:
    """From a request to a sleeping model until its first token."""
    times: dict[str, list[float]] = {name: [] for name in programs}
    with contextlib.ExitStack() as stack:
        flags = ["-t", threads, "--sleep-idle-seconds", 1]
        servers = {name: stack.enter_context(serving(program, model, *flags)) for name, program in programs.items()}
        before = servers["Hearth"].megabytes()
        for _ in range(rounds + 1):
            for name, server in servers.items():
                times[name].append(server.seconds("/v1/chat/completions", max_tokens=1))
            for server in servers.values():
                server.wait_until_asleep()
        print(f"The idle router holds {before:.0f} MB at first, and {servers['Hearth'].megabytes():.0f} MB after sleep")
    for name, seconds in times.items():
        print(f"{name} wakes and gives a token in {median(seconds[1:]) * 1000:.0f} ms")


def time_apis(program: Path, model: Path, rounds: int, threads: int, tokens: int) -> None:
    """Whole streamed answers of the same text, by the client's clock."""
    with serving(program, model, "-t", threads, "--ignore-eos", "--temp", 0) as server:
        calls = {
            "OpenAI": lambda: server.seconds("/v1/chat/completions", max_tokens=tokens, stream=True),
            "Ollama": lambda: server.seconds("/api/chat", options={"num_predict": tokens}),
        }
        calls["OpenAI"]()
        times: dict[str, list[float]] = {name: [] for name in calls}
        for turn in range(rounds):
            for name in sorted(calls, reverse=turn % 2 == 1):
                times[name].append(calls[name]())
    for name, seconds in times.items():
        print(f"{name}'s API gives {tokens / median(seconds):.1f} tokens a second")
    ratios = [ollama / openai for ollama, openai in zip(times["Ollama"], times["OpenAI"], strict=True)]
    print(f"Ollama's takes {median(ratios):.3f} of OpenAI's time")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("test", choices=["wake", "api"])
    parser.add_argument("model", type=Path, help="a GGUF file")
    parser.add_argument("--hearth", type=Path, default=BIN / "llama-server", help="Hearth, by that name")
    parser.add_argument("--llama-server", type=Path, help="a native build of llama.cpp's")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--threads", type=int, default=-1)
    parser.add_argument("--tokens", type=int, default=64)
    options = parser.parse_args()
    if options.test == "api":
        time_apis(options.hearth, options.model, options.rounds, options.threads, options.tokens)
    else:
        peer = {"llama-server": options.llama_server} if options.llama_server else {}
        time_waking({"Hearth": options.hearth} | peer, options.model, options.rounds, options.threads)


if __name__ == "__main__":
    main()
