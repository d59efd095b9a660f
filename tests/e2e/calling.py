"""Calling a server that the test has started on a loopback port of its own."""

import contextlib
import http.client
import json
import os
import re
import subprocess
import time
import urllib.parse

import anthropic
import httpx
import ollama
import openai

from harness import HEARTH, serving

TINY = "random:tiny-llama"
CHAT = "/v1/chat/completions"
HELLO = [{"role": "user", "content": "Hello"}]
ENDLESS = {"prompt": "a", "ignore_eos": True, "n": 128}  # far more work than any test waits for
WITHOUT_NETWORK = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


def schema(required, **types):
    return {
        "type": "object",
        "properties": {name: {"type": kind} for name, kind in types.items()},
        "required": required,
    }


FUNCTIONS = [
    {"name": "peek", "description": "Read a file.", "parameters": schema(["path"], path="string", lines="integer")},
    {
        "name": "put",
        "description": "Write a file.",
        "parameters": schema(["path", "text"], path="string", text="string", append="boolean"),
    },
]
CHAT_TOOLS = [{"type": "function", "function": function} for function in FUNCTIONS]
RESPONSE_TOOLS = [{"type": "function", **function} for function in FUNCTIONS]
MESSAGE_TOOLS = [
    {"name": each["name"], "description": each["description"], "input_schema": each["parameters"]} for each in FUNCTIONS
]


def user(text):
    return [{"role": "user", "content": text}]


def connect(url, verify=False, **options):
    return httpx.Client(base_url=url, timeout=120, trust_env=False, verify=verify, **options)


@contextlib.contextmanager
def served(*arguments):
    with serving("-t", 1, *arguments) as url, connect(url) as web:
        yield web


def openai_of(web, key="none"):
    return openai.OpenAI(base_url=str(web.base_url.join("/v1")), api_key=key, max_retries=0, http_client=web)


def anthropic_of(web, key="none"):
    return anthropic.Anthropic(base_url=str(web.base_url), api_key=key, max_retries=0, timeout=120)


def ollama_of(web):
    return ollama.Client(str(web.base_url), trust_env=False, verify=False)


def post(web, path, **body):
    response = web.post(path, json=body)
    assert response.status_code == 200, response.text
    return response.json()


def events(web, path, **body):
    """The data of each server-sent event, as text."""
    response = web.post(path, json={**body, "stream": True})
    assert response.headers["content-type"] == "text/event-stream", response.text
    return [line.removeprefix("data: ") for line in response.text.split("\n") if line.startswith("data: ")]


def json_events(web, path, **body):
    return [json.loads(data) for data in events(web, path, **body) if data != "[DONE]"]


def error_of(response, status):
    assert response.status_code == status, response.text
    return response.json()["error"]


def metrics_of(web):
    lines = re.findall(r"^llamacpp:(\w+) (\S+)$", web.get("/metrics").text, re.MULTILINE)
    return {name: float(value) for name, value in lines}


def wait_until(holds):
    deadline = time.monotonic() + 120
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def send(url, path, **body):
    """A connection whose answer has not been read. Closing it hangs up."""
    connection = http.client.HTTPConnection(urllib.parse.urlsplit(str(url)).netloc, timeout=120)
    connection.request("POST", path, json.dumps(body))
    return connection


@contextlib.contextmanager
def started(*arguments, until="is ready", launcher=(), **environment):
    """The server's process and URL, once its log says `until`. The rest of the log is in `process.stderr`."""
    command = [*launcher, HEARTH, "serve", "-t", "1", "--port", "0", *map(str, arguments)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=os.environ | environment) as server:
        try:
            log = ""
            while until not in log:
                line = server.stderr.readline()
                assert line, log
                log += line
            yield server, re.search(r"listening on (\S+)", log)[1]
        finally:
            server.kill()
