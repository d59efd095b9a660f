"""The built program, as tests start it."""

import contextlib
import os
import re
import subprocess
import tempfile
import time
import urllib.error
import urllib.request
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BIN = Path(os.environ.get("HEARTH_BUILD", ROOT / "build")) / "bin"
HEARTH = str(BIN / "hearth")

SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
GRANITE = "ibm-granite/granite-4.0-350m"


def run(*command: object, stdin: str = "", check: bool = True) -> subprocess.CompletedProcess[str]:
    result = subprocess.run(
        [str(word) for word in command], input=stdin, capture_output=True, encoding="utf-8", errors="replace"
    )
    if check and result.returncode != 0:
        raise RuntimeError(f"{command[0]} ended with status {result.returncode}:\n{result.stderr[-2000:]}")
    return result


def hearth(*arguments: object, stdin: str = "") -> str:
    """Standard output of a command that must succeed."""
    return run(HEARTH, *arguments, stdin=stdin).stdout


def refusal(*arguments: object, stdin: str = "") -> str:
    """The one line of error from a command that must fail."""
    result = run(HEARTH, *arguments, stdin=stdin, check=False)
    errors = [line for line in result.stderr.splitlines() if line.startswith("error: ")]
    assert result.returncode == 1 and len(errors) == 1 and result.stderr.endswith(errors[0] + "\n"), result
    return errors[0]


def is_healthy(url: str) -> bool:
    try:
        urllib.request.urlopen(url + "/health").close()
    except urllib.error.URLError:
        return False
    return True


@dataclass
class Server:
    url: str
    process: subprocess.Popen[bytes]
    log_path: Path

    def log(self) -> str:
        return self.log_path.read_text(errors="replace")


@contextlib.contextmanager
def launched(*words: object) -> Iterator[Server]:
    """A server on a free loopback port, once it is ready."""
    command = [*map(str, words), "--host", "127.0.0.1", "--port", "0"]
    with tempfile.NamedTemporaryFile() as log, subprocess.Popen(command, stderr=log) as server:
        try:
            deadline = time.monotonic() + 600
            while True:
                text = Path(log.name).read_text()
                address = re.search(r"http://127\.0\.0\.1:\d+", text)
                if address and is_healthy(address[0]):
                    break
                assert server.poll() is None and time.monotonic() < deadline, text
                time.sleep(0.02)
            yield Server(address[0], server, Path(log.name))
        finally:
            server.terminate()


@contextlib.contextmanager
def serving(*arguments: object) -> Iterator[str]:
    """The URL of `hearth serve`, once its model is loaded."""
    with launched(HEARTH, "serve", *arguments) as server:
        yield server.url
