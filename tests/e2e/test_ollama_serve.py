"""`ollama serve`, through the real `ollama` client and Ollama's commands."""

import contextlib
import json
import re
import subprocess

import ollama
import pexpect
import pytest

from e2e.routers import OLLAMA, routing, until
from harness import GRANITE, hearth, refusal, run

HI = [{"role": "user", "content": "Hi"}]
BRIEF = {"num_predict": 8, "temperature": 0}


@pytest.fixture
def serve(registry, tiny_gguf, monkeypatch):
    """Starts the server with these variables, and gives its client. The commands then find it."""
    registry.publish("tiny:latest", model=tiny_gguf.read_bytes(), system=b"Be brief.", params=BRIEF)
    with contextlib.ExitStack() as stack:

        def start(*flags, **variables):
            for name, value in variables.items():
                monkeypatch.setenv(name, value)
            router = stack.enter_context(routing(OLLAMA, "serve", *flags))
            monkeypatch.setenv("OLLAMA_HOST", router.server.url)
            return router, ollama.Client(router.server.url)

        yield start


def test_the_client_pulls_lists_shows_and_removes(serve, tiny_gguf):
    router, client = serve()
    assert router.get("/").text == "Ollama is running" and router.head("/").is_success
    assert run(OLLAMA, "--version").stdout == f"ollama version is {router.get('/api/version').json()['version']}\n"
    progress = list(client.pull("tiny", stream=True))
    assert [line.status for line in progress[:1] + progress[-3:]] == [
        "pulling manifest",
        "verifying sha256 digest",
        "writing manifest",
        "success",
    ]
    assert any(line.completed == line.total == tiny_gguf.stat().st_size for line in progress)
    assert client.pull("tiny").status == "success"
    (listed,) = client.list().models
    assert (listed.model, listed.details.family, listed.details.quantization_level) == ("tiny:latest", "llama", "Q8_0")
    shown = client.show("tiny")
    assert shown.modelinfo["llama.context_length"] == 4096 and "completion" in shown.capabilities

    client.create("made", files={"a.gguf": client.create_blob(tiny_gguf)}, system="Rhyme.", parameters={"top_k": 3})
    assert client.copy("made", "copy").status == client.delete("made").status == "success"
    assert "SYSTEM Rhyme.\nPARAMETER top_k 3" in client.show("copy").modelfile
    for status, call in [
        (404, lambda: client.show("made")),
        (404, lambda: client.chat("made", HI)),
        (400, lambda: client.pull("none")),
        (400, lambda: client.create("x", from_="copy", parameters={"top_p": 7})),
        (400, lambda: client.create("x", files={"../a.gguf": client.create_blob(tiny_gguf)})),
    ]:
        with pytest.raises(ollama.ResponseError) as caught:
            call()
        assert caught.value.status_code == status


def test_the_client_chats_generates_and_embeds(serve):
    _, client = serve()
    client.pull("tiny")
    whole = client.chat("tiny", HI)
    assert whole.eval_count == 8 and whole.total_duration > whole.load_duration > 0
    assert "".join(line.message.content for line in client.chat("tiny", HI, stream=True)) == whole.message.content
    assert client.generate("tiny", "Hi", system="Be brief.").response == whole.message.content
    schema = {"type": "object", "properties": {"hue": {"enum": ["teal", "rust"]}}, "required": ["hue"]}
    answer = client.chat("tiny", HI, format=schema | {"additionalProperties": False}, options={"num_predict": 200})
    assert json.loads(answer.message.content)["hue"] in ["teal", "rust"]

    vectors = client.embed("tiny", ["a", "b"]).embeddings
    assert len(vectors) == 2 and sum(x * x for x in vectors[0]) == pytest.approx(1, abs=1e-4)


def test_thoughts_and_tool_calls_reach_the_client_and_the_terminal(serve, registry, scripted_file):
    def peek(path: str) -> str:
        """Read a file."""
        return path

    registry.publish("scripted:latest", model=scripted_file.read_bytes(), params={"temperature": 0, "num_ctx": 4096})
    _, client = serve()
    assert (
        run(OLLAMA, "run", "scripted", "(ponder)").stdout
        == "Thinking...\nLet me see.\n...done thinking.\n\nFour it is.\n\n"
    )
    assert run(OLLAMA, "run", "--hidethinking", "scripted", "(ponder)").stdout == "Four it is.\n\n"
    assert client.show("scripted").capabilities == ["completion", "tools", "thinking"]
    message = client.chat("scripted", [{"role": "user", "content": "(peek)"}], tools=[peek], think=True).message
    assert message.thinking == "Need the file."
    assert [(call.function.name, call.function.arguments) for call in message.tool_calls] == [
        ("peek", {"path": "a.txt"})
    ]


@pytest.fixture(scope="module")
def granite():
    return hearth("download", "-hf", GRANITE).strip()


@pytest.mark.slow
def test_the_client_gets_a_real_models_tool_call(granite, serve, tmp_path):
    def get_weather(city: str) -> str:
        """Get the weather in a city."""
        return city

    (tmp_path / "models").mkdir()
    (tmp_path / "models" / "granite").symlink_to(granite)
    _, client = serve("--models-dir", tmp_path / "models")
    question = [{"role": "user", "content": "What is the weather in Boston?"}]
    answer = client.chat("granite", question, tools=[get_weather], options={"temperature": 0, "num_ctx": 512})
    (call,) = answer.message.tool_calls
    assert (call.function.name, call.function.arguments) == ("get_weather", {"city": "Boston"})


def test_ps_and_stop_follow_keep_alive_and_the_variables(serve):
    router, client = serve(OLLAMA_KEEP_ALIVE="4h", OLLAMA_CONTEXT_LENGTH='"1024"', OLLAMA_MAX_LOADED_MODELS="1")
    run(OLLAMA, "run", "tiny", "Hi")
    heading, row = (re.split(" {4,}", line) for line in run(OLLAMA, "ps").stdout.splitlines())
    assert heading == ["NAME", "ID", "SIZE", "PROCESSOR", "CONTEXT", "UNTIL"]
    assert row[:2] == ["tiny:latest", client.list().models[0].digest[:12]] and re.fullmatch(r"[\d.]+ MB", row[2])
    assert row[3:] == ["100% CPU", "1024", "4 hours from now"]

    client.copy("tiny", "other")
    assert client.generate("other", keep_alive=-1).done_reason == "load"
    assert [model.model for model in client.ps().models] == ["other:latest"] and "Forever" in hearth("ps")
    hearth("stop", "other")
    assert not client.ps().models
    assert client.chat("tiny", HI, keep_alive=0).done and not client.ps().models
    client.chat("tiny", HI, keep_alive="10ms")
    until(lambda: not router.children())
    assert router.chat("tiny", "/api/chat", keep_alive="soon").status_code == 400

    client.chat("tiny", HI)
    client.create("tiny", from_="tiny", parameters={"num_predict": 2})
    assert client.chat("tiny", HI).eval_count == 2
    client.delete("tiny")
    until(lambda: not router.children())


def test_only_a_local_client_or_one_with_a_key_changes_the_store(serve):
    router, _ = serve()
    router.headers["X-Forwarded-For"] = "192.0.2.1"  # as a proxy on this machine marks a client from elsewhere
    for path in ["/api/pull", "/api/push", "/api/create", "/api/copy", "/api/blobs/x", "/models"]:
        assert router.post(path, json={"model": "tiny"}).status_code == 403
    for path in ["/api/delete", "/models"]:
        assert router.request("DELETE", path, json={"model": "tiny"}).status_code == 403
    assert router.get("/api/tags").json() == {"models": []}

    router, _ = serve(LLAMA_API_KEY="secret")
    headers = {"X-Forwarded-For": "192.0.2.1", "Authorization": "Bearer secret"}
    assert router.post("/api/pull", json={"model": "tiny", "stream": False}, headers=headers).is_success
    assert "Invalid API Key" in refusal("rm", "tiny", "--api-key", "wrong")
    hearth("rm", "tiny")


def test_a_server_of_one_model_describes_it_to_the_client(registry, tiny_gguf):
    with routing(OLLAMA.with_name("llama-server"), "-m", tiny_gguf, "-a", "one", "-c", 512) as router:
        client = ollama.Client(router.server.url)
        assert [model.model for model in client.list().models] == ["one"]
        assert client.ps().models[0].context_length == 512 and client.show("one").details.family == "llama"
        assert not router.children()


@pytest.mark.parametrize("name", ["OLLAMA_KEEP_ALIVE", "OLLAMA_LOAD_TIMEOUT"])
def test_a_wrong_variable_is_named(registry, monkeypatch, name):
    monkeypatch.setenv(name, "long")
    result = subprocess.run([OLLAMA, "serve"], capture_output=True, text=True)
    assert result.returncode == 1 and f"{name}: 'long' is not a duration" in result.stderr


def test_a_chat_in_the_terminal_takes_ollamas_commands(serve):
    serve()
    with pexpect.spawn(str(OLLAMA), ["run", "tiny"], encoding="utf-8", codec_errors="replace", timeout=120) as chat:
        for line, reply in [
            ("/set verbose", "Set 'verbose'"),
            ("/set parameter num_predict 3", "Set 'parameter'"),
            ("Hi", r"\neval count: +3 token"),
            ("/show system", "Be brief"),
            ("/set parameter heat 1", "unknown parameter"),
            ("/bye", pexpect.EOF),
        ]:
            chat.expect("> ")
            chat.sendline(line)
            chat.expect(reply)
