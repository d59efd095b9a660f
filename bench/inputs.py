#!/usr/bin/env python3
"""Time what surrounds the kernels, through each API and the terminal, beside llama-server. Prints Markdown tables.

prompts   16 streamed tokens after a new prompt of 1, 7, 33 and 5,000 tokens
requests  200 tools, a long history and a large schema: a conversation's next turn, with the rest in the cache
counts    the same and a message of 1 MB, each new to the server, up to the count of their tokens
terminal  from the start of the program to the end of 16 tokens; the peer is started and then asked

The model gives only its vocabulary and chat template. Its place is taken by one layer of width 64, so that the time is
that of HTTP, JSON, templates, tokenizing, the cache, grammars and sampling. Needs the package `gguf`.
"""

import argparse
import contextlib
import functools
import json
import random
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import gguf
import numpy as np

from serving import HEARTH, WORDS, Json, Server, medians, serving, user

CHAT, RESPONSES, MESSAGES, OLLAMA = "/v1/chat/completions", "/v1/responses", "/v1/messages", "/api/chat"
COUNTERS = {CHAT: "/input_tokens", RESPONSES: "/input_tokens", MESSAGES: "/count_tokens"}
PROMPT_SIZES = [1, 7, 33, 5000]
FLAGS = ["-c", "32768", "--seed", "1"]
WIDTH = 64


def write_hollow_model(source: str, template: Path | None, path: Path) -> None:
    """It says words at random and never ends: llama-server refuses an answer that is no UTF-8."""
    fields = gguf.GGUFReader(source).fields
    writer = gguf.GGUFWriter(path, "llama")
    for name, each in fields.items():
        if name.startswith("tokenizer.") and not (template and name == "tokenizer.chat_template"):
            writer.add_key_value(name, each.contents(), each.types[0], each.types[-1])
    if template:
        writer.add_chat_template(template.read_text())
    sizes = {"context_length": 32768, "embedding_length": WIDTH, "feed_forward_length": WIDTH, "block_count": 1}
    for name, size in (sizes | {"attention.head_count": 1}).items():
        writer.add_uint32(f"llama.{name}", size)
    writer.add_layer_norm_rms_eps(1e-6)

    pieces = fields["tokenizer.ggml.tokens"].contents()
    chance = np.random.default_rng(1)
    embedding, head = chance.normal(0, 0.2, (2, len(pieces), WIDTH))
    embedding[:, 0] = 2
    head[:, 0] = [2 if piece.isascii() and piece.isalpha() else 0 for piece in pieces]
    matrices = {"token_embd": embedding, "output": head}
    for name in ["attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"]:
        matrices[f"blk.0.{name}"] = chance.normal(0, 0.02, (WIDTH, WIDTH))
    kind = gguf.GGMLQuantizationType.Q8_0
    for name, values in matrices.items():
        writer.add_tensor(f"{name}.weight", gguf.quantize(values.astype(np.float32), kind), raw_dtype=kind)
    for name in ["output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"]:
        writer.add_tensor(f"{name}.weight", np.ones(WIDTH, np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@dataclass
class Task:
    """A request, whatever the API."""

    messages: list[Json]
    tools: list[Json] = field(default_factory=list)
    schema: Json | None = None

    def body(self, path: str) -> Json:
        """For 16 tokens. Each API reads its own fields of these, and passes over the others."""
        body: Json = {"model": "any", "max_tokens": 16, "max_output_tokens": 16, "options": {"num_predict": 16}}
        if path in ("/completion", "/v1/completions", "/api/generate"):
            return body | {"prompt": self.messages[0]["content"]}
        flat = [{"type": "function", **tool} for tool in self.tools]
        form = {"type": "json_schema", "name": "form", "schema": self.schema}
        if path == RESPONSES:
            items = [{"type": "message", **message} for message in self.messages]
            return body | {"input": items, "tools": flat} | ({"text": {"format": form}} if self.schema else {})
        body["messages"] = self.messages
        if path == MESSAGES:
            tools = [{"input_schema": tool["parameters"], **tool, "parameters": None} for tool in self.tools]
            return body | {"tools": tools} | ({"output_config": {"format": form}} if self.schema else {})
        body["tools"] = [{"type": "function", "function": tool} for tool in self.tools]
        if self.schema:
            body |= {"format": self.schema, "response_format": {"type": "json_schema", "json_schema": form}}
        return body


def words(count: int, chance: random.Random) -> str:
    return " ".join(chance.choices(WORDS, k=count))


def many_tools(chance: random.Random) -> Task:
    def tool(number: int) -> Json:
        properties = {
            "path": {"type": "string", "description": words(4, chance)},
            "mode": {"type": "string", "enum": chance.sample(WORDS, 2)},
        }
        parameters = {"type": "object", "properties": properties, "required": ["path"]}
        return {"name": f"{chance.choice(WORDS)}_{number}", "description": words(8, chance), "parameters": parameters}

    return Task([user("Go on.")], tools=[tool(number) for number in range(200)])


def long_history(chance: random.Random) -> Task:
    return Task([{"role": ["user", "assistant"][at % 2], "content": words(4, chance)} for at in range(1501)])


def large_schema(chance: random.Random) -> Task:
    kinds = [{"type": "boolean"}, {"type": "integer", "minimum": 3, "maximum": 977}, {"enum": WORDS}]
    properties = {f"{chance.choice(WORDS)}_{number}": chance.choice(kinds) for number in range(500)}
    schema = {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}
    return Task([user("Fill in the form.")], schema=schema)


def large_union(chance: random.Random) -> Task:
    def branch(number: int) -> Json:
        properties = {"kind": {"const": f"{chance.choice(WORDS)}_{number}"}, "count": {"type": "integer"}}
        return {"type": "object", "properties": properties, "required": list(properties)}

    return Task([user("Fill in the form.")], schema={"oneOf": [branch(number) for number in range(400)]})


def large_message(chance: random.Random) -> Task:
    """This repository's C++, in a new order."""
    files = [path.read_text() for path in sorted(HEARTH.parents[2].glob("src/**/*.cpp"))]
    return Task([user("".join(chance.sample(files, len(files)))[:1_000_000])])


CONVERSATIONS = {"200 tools": many_tools, "1,500 messages": long_history}


def new_task(make: Callable[[random.Random], Task], path: str, number: int) -> Task:
    return make(random.Random(f"{path}{number}"))


def milliseconds(server: Server, path: str, body: Json) -> float:
    data = json.dumps(body).encode()
    start = time.perf_counter()
    with server.open(path, data) as reply:
        answer = reply.read()
    taken = time.perf_counter() - start
    if b'"error":{' in answer:
        raise RuntimeError(f"{server.url}{path}: {answer[-300:]!r}")
    return 1e3 * taken


def print_head(title: str, has_peer: bool) -> None:
    print(f"\n| {title} | Route | Hearth, ms |" + " llama-server, ms | Ratio |" * has_peer)
    print("|---|---|--:|" + "--:|--:|" * has_peer)


def print_row(title: str, route: str, times: list[float]) -> None:
    ratios = [f"{peer / times[0]:.1f}" for peer in times[1:]]
    print("|", " | ".join([title, f"`{route}`", *(f"{each:.1f}" for each in times), *ratios]), "|", flush=True)


@dataclass
class Race:
    hearth: str
    llama: str | None
    model: Path
    rounds: int
    stack: contextlib.ExitStack

    @functools.cached_property
    def servers(self) -> list[Server]:
        commands = [[self.hearth, "serve"], *([[self.llama]] if self.llama else [])]
        return [self.stack.enter_context(serving(*command, "-m", self.model, *FLAGS)) for command in commands]

    def run(self, title: str, path: str, task_of: Callable[[int], Task], suffix: str = "") -> None:
        """After a round that is not counted. Where the peer lacks a route or a field, it gets a chat completion."""
        tasks = [task_of(number) for number in range(self.rounds + 1)]
        lacks = path.startswith("/api/") or tasks[0].schema

        def trial(server: Server, path: str, number: int) -> float:
            return milliseconds(server, path + suffix, tasks[number].body(path) | {"stream": not suffix})

        trials = {
            server.url: functools.partial(trial, server, route)
            for server, route in zip(self.servers, [path, CHAT if lacks else path], strict=False)
        }
        for each in trials.values():
            each(self.rounds)
        print_row(title, path, list(medians(self.rounds, dict(trials)).values()))

    def prompt(self, tokens: int, salt: str, number: int) -> Task:
        return Task([user(self.servers[0].text_of(tokens, f"{salt}{number}") if tokens > 1 else "rope")])

    def prompts(self) -> None:
        print_head("Tokens of text", len(self.servers) > 1)
        for size in PROMPT_SIZES:
            for path in [CHAT, RESPONSES, MESSAGES, OLLAMA, "/v1/completions", "/completion", "/api/generate"]:
                self.run(f"{size:,}", path, functools.partial(self.prompt, size, path))

    def requests(self) -> None:
        def next_turn(task: Task, path: str, number: int) -> Task:
            more = [{"role": "assistant", "content": "Done."}, user(f"Step {number} of {path}.")]
            return Task(task.messages + more, task.tools, task.schema)

        print_head("The next turn", len(self.servers) > 1)
        for title, make in (CONVERSATIONS | {"500 properties": large_schema}).items():
            for path in [CHAT, RESPONSES, MESSAGES, OLLAMA]:
                self.run(title, path, functools.partial(next_turn, make(random.Random(1)), path))
        for title, make in {"500 new properties": large_schema, "A new `oneOf` of 400": large_union}.items():
            self.run(title, CHAT, functools.partial(new_task, make, CHAT))

    def counts(self) -> None:
        print_head("Counting tokens", len(self.servers) > 1)
        for title, make in (CONVERSATIONS | {"1 MB": large_message}).items():
            for path, suffix in COUNTERS.items():
                self.run(title, path, functools.partial(new_task, make, path), suffix)

    def terminal(self) -> None:
        def hearth(text: str, _: int) -> float:
            start = time.perf_counter()
            command = [self.hearth, "run", str(self.model), *FLAGS, "-n", "16"]
            subprocess.run(command, input=text.encode(), capture_output=True, check=True)
            return 1e3 * (time.perf_counter() - start)

        def peer(text: str, _: int) -> float:
            start = time.perf_counter()
            with serving(self.llama, "-m", self.model, *FLAGS) as server:
                server.chat([user(text)], 16)
                return 1e3 * (time.perf_counter() - start)

        print_head("Tokens of text", self.llama is not None)
        for size in PROMPT_SIZES:
            text = self.prompt(size, "", 0).messages[0]["content"]
            trials = {each.__name__: functools.partial(each, text) for each in [hearth, peer][: len(self.servers)]}
            print_row(f"{size:,}", "hearth run", list(medians(self.rounds, dict(trials)).values()))


PARTS = {"prompts": Race.prompts, "requests": Race.requests, "counts": Race.counts, "terminal": Race.terminal}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", metavar="FILE.gguf", help="one with a real vocabulary")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--template", type=Path, metavar="FILE.jinja", help="in place of the model's")
    parser.add_argument("--hearth", metavar="PATH", default=str(HEARTH))
    parser.add_argument("--llama", metavar="PATH", help="a native build of llama-server")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        model = Path(folder) / "hollow.gguf"
        write_hollow_model(options.model, options.template, model)
        race = Race(options.hearth, options.llama, model, options.rounds, stack)
        for part in options.parts:
            PARTS[part](race)


if __name__ == "__main__":
    main()
