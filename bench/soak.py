#!/usr/bin/env python3
"""Keep two servers under mixed load, and fail if a request is lost or memory grows.

One is a router with four tiny random models, room for two and a second of patience, so it swaps and sleeps all the
time. The other keeps one model throughout. Clients put new prompts to every API, streamed and whole, and the two texts
must be the same. Some hang up first: in the middle of the request, while they wait, or in the middle of the answer.
"""

import argparse
import collections
import contextlib
import http.client
import json
import os
import random
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from typing import Any

Json = dict[str, Any]

MODELS = ["tiny-qwen35", "tiny-llama", "tiny-gemma4", "tiny-lfm2"]  # recurrent, plain, windowed and convolving
WORDS = ["ash", "birch", "cedar", "elm", "fir", "larch", "oak", "pine", "yew", "é", "木"]
CLIENTS = 4
JOBS_IN_A_ROUND = 12
MOST_GROWTH_MB = 2


@dataclass
class Api:
    path: str
    limit: str  # the field that bounds an answer
    last: bytes  # what only a whole stream holds
    whole: Callable[[Json], str]
    piece: Callable[[Json], str | None]


APIS = [
    Api(
        "/v1/chat/completions",
        "max_tokens",
        b"data: [DONE]",
        lambda reply: reply["choices"][0]["message"]["content"] or "",
        lambda event: event["choices"][0]["delta"].get("content"),
    ),
    Api(
        "/v1/responses",
        "max_output_tokens",
        b'"output_tokens"',
        lambda reply: "".join(item["content"][0]["text"] for item in reply["output"] if item["type"] == "message"),
        lambda event: event["delta"] if event["type"] == "response.output_text.delta" else None,
    ),
    Api(
        "/v1/messages",
        "max_tokens",
        b"event: message_stop",
        lambda reply: "".join(block.get("text", "") for block in reply["content"]),
        lambda event: event.get("delta", {}).get("text"),
    ),
    Api("/completion", "n_predict", b'"stop":true', lambda reply: reply["content"], lambda event: event["content"]),
    Api(
        "/api/chat",
        "num_predict",
        b'"done":true',
        lambda reply: reply["message"]["content"],
        lambda event: event["message"]["content"],
    ),
    Api("/api/generate", "num_predict", b'"done":true', lambda reply: reply["response"], lambda e: e["response"]),
]


class LostError(Exception):
    pass


@dataclass
class Server:
    name: str
    process: subprocess.Popen[bytes]
    port: int
    log: Path
    megabytes: list[float] = field(default_factory=list)  # these after each round
    descriptors: list[int] = field(default_factory=list)

    def connect(self) -> contextlib.closing[http.client.HTTPConnection]:
        return contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=300))

    def call(self, path: str, body: Json | None = None) -> bytes:
        with self.connect() as connection:
            connection.request("POST" if body else "GET", path, json.dumps(body) if body else None)
            response = connection.getresponse()
            answer = response.read()
        if response.status != 200:
            raise LostError(f"{path} of the {self.name} gave {response.status}: {answer[:300]!r}")
        return answer

    def hang_up(self, path: str, body: Json, chance: random.Random) -> None:
        text = json.dumps(body).encode()
        moment = chance.choice(["request", "wait", "answer"])
        with self.connect() as connection:
            sent = text[: len(text) // 2] if moment == "request" else text
            connection.request("POST", path, sent, {"Content-Length": str(len(text))})
            if moment == "answer" and body["stream"]:
                with connection.getresponse() as response:
                    response.read(1)
            else:
                time.sleep(chance.uniform(0, 0.05))

    def is_asleep(self) -> bool:
        return all(
            row["status"]["value"] in ("sleeping", "unloaded") for row in json.loads(self.call("/models"))["data"]
        )

    def measure(self) -> None:
        """Pages of the program's own file are left out: they come in as code first runs."""
        process = Path(f"/proc/{self.process.pid}")
        self.megabytes.append(int(re.findall(r"RssAnon:\s*(\d+)", (process / "status").read_text())[0]) * 1024 / 1e6)
        self.descriptors.append(len(os.listdir(process / "fd")))


@contextlib.contextmanager
def serving(name: str, program: Path, folder: Path, *flags: object) -> Iterator[Server]:
    words = [program, "serve", "--port", 0, "-t", 1, "-c", 2048, "--cache-ram", 4, "--metrics", *flags]
    own = {"LLAMA_CACHE": f"{folder}/.none", "OLLAMA_MODELS": f"{folder}/.none", "TMPDIR": str(folder)}
    log = folder / f"{name}.log"
    with log.open("w") as sink, subprocess.Popen(list(map(str, words)), env=os.environ | own, stderr=sink) as process:
        try:
            while not (
                found := re.search(r"listening on \S+:(\d+)\n.*the server is ready", log.read_text(), re.DOTALL)
            ):
                if process.poll() is not None:
                    sys.exit(log.read_text())
                time.sleep(0.02)
            yield Server(name, process, int(found[1]), log)
        finally:
            process.terminate()


def body_for(api: Api, model: str, prompt: str, seed: int, tokens: int, stream: bool) -> Json:
    settings = {"seed": seed, api.limit: tokens}
    body: Json = {"model": model, "stream": stream} | ({"options": settings} if "/api/" in api.path else settings)
    if api.path in ("/completion", "/api/generate", "/v1/responses"):
        return body | {"input" if api.path == "/v1/responses" else "prompt": prompt}
    return body | {"messages": [{"role": "user", "content": prompt}]}


def text_of_stream(api: Api, stream: bytes) -> str:
    events = [json.loads(line) for line in re.findall(rb"^(?:data: )?(\{.*)$", stream, re.MULTILINE)]
    if api.last not in stream or any(event.get("error") for event in events):
        raise LostError(f"a stream of {api.path} ended with {stream[-300:]!r}")
    return "".join(api.piece(event) or "" for event in events)


def run_job(router: Server, single: Server, models: list[str], seed: int) -> list[str]:
    """Gives a word for each thing that happened."""
    chance = random.Random(seed)
    api, model = chance.choice(APIS), chance.choice(models)
    prompt = " ".join(chance.choices(WORDS, k=chance.choice([1, 3, 10, 40])))
    here, there = chance.sample([router, single if model == MODELS[0] else router], 2)
    done = []
    try:
        if chance.random() < 0.3:
            here.hang_up(api.path, body_for(api, model, prompt, seed, 200, chance.random() < 0.7), chance)
            done.append("hang-ups")
        streamed = text_of_stream(api, here.call(api.path, body_for(api, model, prompt, seed, 8, True)))
        whole = api.whole(json.loads(there.call(api.path, body_for(api, model, prompt, seed, 8, False))))
        if streamed != whole:
            raise LostError(f"{api.path} of {model} gave {streamed!r} and then {whole!r}")
        here.call(chance.choice(["/v1/models", "/api/tags", "/api/ps", f"/metrics?model={model}"]))
        done += ["requests"] * 3
        if chance.random() < 0.1:
            router.call(chance.choice(["/v1/embeddings", "/api/embed"]), {"model": model, "input": prompt})
            done.append("requests")
        if chance.random() < 0.1:
            router.call("/api/generate", {"model": chance.choice(models), "keep_alive": 0})
            done.append("requests")
    except (LostError, OSError, http.client.HTTPException, ValueError, LookupError) as error:
        print(f"job {seed}: {error!r}", flush=True)
        done.append("lost")
    return done


def run_round(router: Server, single: Server, number: int) -> list[str]:
    """Two bursts. The second meets the models just as they fall asleep."""
    chance = random.Random(number)
    models = [MODELS[0], *chance.sample(MODELS, 2)]
    seeds = range(number * JOBS_IN_A_ROUND, (number + 1) * JOBS_IN_A_ROUND)
    done = []
    for burst in (seeds[::2], seeds[1::2]):
        with ThreadPoolExecutor(CLIENTS) as pool:
            done += [
                word for words in pool.map(lambda seed: run_job(router, single, models, seed), burst) for word in words
            ]
        time.sleep(chance.uniform(0.9, 1.1))
    deadline = time.monotonic() + 60
    while not router.is_asleep():
        if time.monotonic() > deadline:
            sys.exit(f"a model stays awake after round {number}")
        time.sleep(0.1)
    return done


def holds_steady(server: Server) -> bool:
    """Caches fill in the first half, so the third quarter is set against the last."""
    half, quarter = len(server.megabytes) // 2, max(len(server.megabytes) // 4, 1)
    before, after = median(server.megabytes[half:][:quarter]), median(server.megabytes[-quarter:])
    files = min(server.descriptors[:quarter]), min(server.descriptors[-quarter:])
    course = " ".join(
        f"{median(server.megabytes[at:][:quarter]):.1f}" for at in range(0, 4 * quarter, quarter)[: 2 * half]
    )
    print(f"The {server.name}, by quarters: {course} MB; {files[0]} descriptors at first and {files[1]} at last")
    return after - before <= MOST_GROWTH_MB and files[1] <= files[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--pause", type=float, default=1, help="seconds between rounds")
    parser.add_argument("--hearth", type=Path, default=Path(__file__).resolve().parents[1] / "build/bin/hearth")
    options = parser.parse_args()
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        for model in MODELS:
            command = [options.hearth, "quantize", "-t", "1", f"random:{model}:F16", folder / f"{model}.gguf", "Q8_0"]
            subprocess.run(command, check=True, capture_output=True)
        routing = ["--models-dir", folder, "--models-max", 2, "--sleep-idle-seconds", 1]
        router = stack.enter_context(serving("router", options.hearth, folder, *routing))
        single = stack.enter_context(serving("single server", options.hearth, folder, folder / f"{MODELS[0]}.gguf"))
        counts: collections.Counter[str] = collections.Counter()
        end = time.monotonic() + 60 * options.minutes
        while counts["rounds"] < 2 or time.monotonic() < end:
            counts.update(["rounds", *run_round(router, single, counts["rounds"])])
            time.sleep(options.pause)
            router.measure()
            single.measure()
        for event, words in {"loads": "\nloading ", "swaps": "needs its place", "sleeps": "it is idle"}.items():
            counts[event] = router.log.read_text().count(words)
        counts["crashes"] = len(re.findall("crashed|failed to load", router.log.read_text()))
        counts["sockets left"] = len(list(folder.glob("hearth-*")))
        faults = ["lost", "crashes", "sockets left"]
        print(", ".join(f"{counts[name]} {name}" for name in dict.fromkeys([*counts, *faults])))
        is_steady = [holds_steady(router), holds_steady(single)]
    sys.exit(0 if all(is_steady) and not any(counts[name] for name in faults) else 1)


if __name__ == "__main__":
    main()
