"""A machine of the test's own: empty stores, mocks for the hub and the registry, and no server until it starts one."""

import os
import re
import socket

import pytest
from calling import TINY, served
from scripted_model import write_scripted_model

from e2e.mock_registry import MockRegistry
from harness import hearth


@pytest.fixture(scope="session")
def tiny_gguf(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "tiny.gguf"
    hearth("quantize", "random:tiny-llama:F32", path, "Q8_0")
    return path


@pytest.fixture
def registry(tmp_path, monkeypatch):
    for name in list(os.environ):
        if re.match(r"HF_|HUGGING|TRANSFORMERS_|O?LLAMA_|MODEL_ENDPOINT|.*_proxy$", name, re.IGNORECASE):
            monkeypatch.delenv(name)
    mock = MockRegistry()
    with socket.socket() as deaf:  # a port that is the test's, and on which nothing listens
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv("OLLAMA_HOST", f"127.0.0.1:{deaf.getsockname()[1]}")
        monkeypatch.setenv("OLLAMA_MODELS", str(tmp_path / "ollama"))
        monkeypatch.setenv("HOME", str(tmp_path))
        monkeypatch.setenv("HF_HOME", str(tmp_path))
        monkeypatch.setenv("HF_ENDPOINT", mock.url())
        monkeypatch.setenv("HEARTH_OLLAMA_REGISTRY", mock.url())
        monkeypatch.setenv("LLAMA_ARG_THREADS", "1")
        yield mock
    mock.stop()


@pytest.fixture(scope="session")
def scripted_file(tmp_path_factory):
    return write_scripted_model(tmp_path_factory.mktemp("scripted") / "scripted.gguf")


@pytest.fixture(scope="session")
def scripted(scripted_file):
    with served("-m", scripted_file, "-c", 4096, "--temp", 0, "-n", 100, "--alias", "scripted") as web:
        yield web


@pytest.fixture(scope="session")
def tiny():
    with served("-m", TINY, "-c", 8192, "--metrics") as web:
        yield web
