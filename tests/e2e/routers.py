"""A router as its tests see it, from outside and through /proc."""

import contextlib
import re
import time
from pathlib import Path

import httpx

from harness import BIN, launched

OLLAMA = BIN / "ollama"


def until(condition):
    deadline = time.monotonic() + 120
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return result


def status_of(pid, field):
    """Empty once the process has gone."""
    with contextlib.suppress(OSError):
        return re.search(rf"^{field}:\s*(\S+)", Path(f"/proc/{pid}/status").read_text(), re.MULTILINE)[1]
    return ""


class Router(httpx.Client):
    def __init__(self, server):
        super().__init__(base_url=server.url, timeout=120, trust_env=False)
        self.server = server

    def children(self):
        pids = [int(path.name) for path in Path("/proc").glob("[0-9]*")]
        return [pid for pid in pids if status_of(pid, "PPid") == str(self.server.process.pid)]

    def statuses(self):
        return {row["id"]: row["status"]["value"] for row in self.get("/models").json()["data"]}

    def loads(self):
        return re.findall(r"^loading (\S+)", self.server.log(), re.MULTILINE)

    def chat(self, model, path="/v1/chat/completions", **fields):
        body = {"model": model, "messages": [{"role": "user", "content": "Hi"}], "max_tokens": 4, "stream": False}
        return self.post(path, json=body | fields | {"options": {"num_predict": 4, **fields.get("options", {})}})


@contextlib.contextmanager
def routing(*command):
    with launched(*command) as server, Router(server) as router:
        yield router
