"""The router and sleep, with tiny random models."""

import concurrent.futures
import hashlib
import json
import os
import re
import signal
import socket
import stat
from pathlib import Path

import openai
import pytest

from e2e.mock_hub import REPO
from e2e.routers import routing, status_of, until
from harness import BIN, HEARTH, refusal

pytestmark = pytest.mark.usefixtures("registry")

ENDLESS = {"model": "a", "prompt": "a", "ignore_eos": True, "n": 128}  # far more work than any test waits for


@pytest.fixture
def folder(tiny_gguf, tmp_path):
    (tmp_path / "models").mkdir()
    for name in "abc":
        (tmp_path / "models" / f"{name}.gguf").symlink_to(tiny_gguf)
    return tmp_path / "models"


def serve(folder, *flags):
    return routing(HEARTH, "serve", "--models-dir", folder, *flags)


def arguments_of(pid):
    return Path(f"/proc/{pid}/cmdline").read_text().split("\0")


def megabytes(router):
    return int(status_of(router.server.process.pid, "VmRSS")) / 1000


def begin(router, path, body):
    """A request whose answer the test need not wait for."""
    connection = socket.create_connection((router.base_url.host, router.base_url.port), timeout=120)
    text = json.dumps(body)
    connection.sendall(f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(text)}\r\n\r\n{text}".encode())
    return connection


def read_until(connection, wanted):
    received = b""
    while wanted not in received:
        piece = connection.recv(1 << 16)
        assert piece, received[-500:]
        received += piece
    return received


def is_busy(router):
    return any(slot["is_processing"] for slot in router.get("/slots?model=a").json())


def test_a_snapshot_with_a_tag_in_its_path_loads_on_demand_and_sleeps(tiny_gguf, tmp_path):
    snapshot = tmp_path / "models--unsloth--gemma-GGUF/snapshots/10a5"
    snapshot.mkdir(parents=True)
    for name in ["gemma-UD-IQ2_M", "gemma-Q4_0", "mmproj-F16"]:
        (snapshot / f"{name}.gguf").symlink_to(tiny_gguf)
    flags = "--models-autoload --sleep-idle-seconds 1 --direct-io --gpu-layers all --flash-attn on -ctk q8_0 -ctv q8_0"
    flags += " --temp 0.0 --top-k 64 --top-p 0.95 --no-mmproj -c 16000"
    name, tagged = "gemma-UD-IQ2_M", str(snapshot).replace("-GGUF", "-GGUF:UD-IQ2_M")
    with routing(BIN / "llama-server", "--models-dir", tagged, *flags.split()) as router:
        assert router.statuses() == {name: "unloaded"} and not router.children() and megabytes(router) < 64
        first = router.chat(name, padding=["word" * 100] * 20_000).json()["choices"]
        until(lambda: router.statuses() == {name: "sleeping"} and not router.children())
        properties = router.get("/props", params={"model": name}).json()
        assert properties["is_sleeping"] and properties["default_generation_settings"]["params"]["top_k"] == 64
        assert megabytes(router) < 64 and "libcuda" not in Path(f"/proc/{router.server.process.pid}/maps").read_text()
        assert router.chat(name).json()["choices"] == first
        assert router.loads() == [name, name]


def test_three_models_share_one_place_and_polling_keeps_none_awake(folder):
    with serve(folder, "--models-max", 1, "--sleep-idle-seconds", 1, "--metrics") as router:
        with concurrent.futures.ThreadPoolExecutor() as pool:
            assert [answer.json()["model"] for answer in pool.map(router.chat, "abc")] == list("abc")
        last = re.findall(r"^\[(.)\] the server is ready", router.server.log(), re.MULTILINE)[-1]
        until(lambda: "llamacpp:" in router.get("/metrics", params={"model": last}).text and not router.children())
        assert router.get("/metrics", params={"model": last}).is_success and router.statuses()[last] == "sleeping"

        for context in [2048, 512, 2048]:
            assert router.chat("a", "/api/chat", options={"num_ctx": context}, keep_alive=-1).is_success
        assert router.loads()[3:] == ["a"]
        assert router.chat("a", "/api/chat", options={"num_ctx": 1 << 20}, keep_alive=-1).is_success
        assert router.get("/api/ps").json()["models"][0]["context_length"] == 4096  # the trained length
        assert router.chat("a").is_success and router.loads()[3:] == ["a", "a"]


def test_a_single_model_sleeps_and_wakes(tiny_gguf):
    with routing(HEARTH, "serve", "-m", tiny_gguf, "-a", "one,two", "--sleep-idle-seconds", 1) as router:
        until(lambda: router.get("/props").json()["is_sleeping"] and not router.children())
        assert router.get("/health").is_success and router.get("/v1/models").json()["data"][0]["id"] == "one"
        assert not router.children()
        assert router.chat("any name").json()["model"] == "one"
        assert router.post("/api/pull", json={"model": "x"}).status_code == 501
    assert "not a GGUF" in refusal("serve", "-m", __file__, "--sleep-idle-seconds", 1, "--port", 0)


def test_every_api_passes_through(folder):
    with serve(folder) as router:
        client = openai.OpenAI(base_url=router.server.url + "/v1", api_key="none", http_client=router)
        options = {"model": "a", "messages": [{"role": "user", "content": "Hi"}], "max_tokens": 8, "seed": 1}
        pieces = [
            chunk.choices[0].delta.content or "" for chunk in client.chat.completions.create(**options, stream=True)
        ]
        assert "".join(pieces) == client.chat.completions.create(**options).choices[0].message.content
        assert client.responses.create(model="a", input="Hi", max_output_tokens=4).usage.input_tokens > 0
        assert "event: message_stop" in router.chat("a", "/v1/messages?beta=true", stream=True).text
        assert router.post("/tokenize", json={"model": "a", "content": "Hi"}).json()["tokens"]
        overflow = router.chat("a", messages=[{"role": "user", "content": "pear " * 5000}], stream=True)
        assert (overflow.status_code, overflow.json()["error"]["code"]) == (400, "context_length_exceeded")
        assert len(client.embeddings.create(model="a", input="Hi").data[0].embedding) == 256
        assert client.models.retrieve("a").meta["n_ctx"] == 4096
        assert router.loads() == ["a", "a"]  # once for text, and once for embeddings

        assert [router.chat(name).status_code for name in [None, "none"]] == [400, 400]
        assert router.chat("none", "/api/chat").json() == {"error": "model 'none' not found"}
        assert router.chat("b", "/no/such/route").status_code == 404 and router.statuses()["b"] == "unloaded"


def test_models_load_and_unload_on_request(folder, tiny_gguf):
    with serve(folder, "--no-models-autoload", "--models-max", 2) as router, router.stream("GET", "/models/sse") as sse:
        assert router.get("/props").json().items() >= {"role": "router", "max_instances": 2}.items()
        assert router.chat("a").status_code == 400
        assert router.post("/models/load", json={"model": "a"}).json() == {"success": True}
        assert router.chat("a").is_success and router.chat("b", "/chat/completions?autoload=true").is_success
        router.post("/models/unload", json={"model": "a"})
        events = (json.loads(line[6:]) for line in sse.iter_lines() if '"model":"a"' in line)
        assert [next(events)["data"]["status"] for _ in range(3)] == ["loading", "loaded", "unloaded"]
        (folder / "b.gguf").rename(folder / "d.gguf")
        router.get("/models?reload=1")
        until(lambda: not router.children())
        assert router.statuses() == dict.fromkeys("acd", "unloaded")


def test_the_hubs_models_are_downloaded_served_and_deleted(registry, folder, tiny_gguf):
    registry.files["tiny-UD-Q8_K_XL.gguf"] = tiny_gguf.read_bytes()
    with serve(folder) as router, router.stream("GET", "/models/sse") as sse:
        assert router.post("/models", json={"model": REPO}).is_success
        assert "download_finished" in next(line for line in sse.iter_lines() if "download_f" in line)
        assert router.chat(REPO + ":UD-Q8_K_XL").json()["model"] == REPO + ":Q8_K_XL"
        assert [router.delete("/models", params={"model": name}).status_code for name in ["a", REPO]] == [400, 400]
        assert router.delete("/models", params={"model": REPO + ":Q8_K_XL"}).is_success
        assert list(router.statuses()) == list("abc") and not list(folder.parent.glob("hub/*/blobs/*"))


def test_a_damaged_or_crashed_model_takes_no_other_down(folder):
    (folder / "bad.gguf").write_text("no model")
    with serve(folder, "--models-max", 2) as router:
        assert router.chat("b").is_success
        (bystander,) = router.children()
        with begin(router, "/v1/completions", ENDLESS | {"stream": True}) as stream:
            read_until(stream, b"data: ")
            failure = router.chat("bad")
            assert failure.status_code == 500 and "is not a GGUF file" in failure.json()["error"]["message"]
            os.kill(next(pid for pid in router.children() if "a" in arguments_of(pid)), signal.SIGKILL)
            read_until(stream, b'data: {"error"')
        until(lambda: router.get("/v1/models/a").json()["status"].get("exit_code") == -signal.SIGKILL)
        assert router.chat("a").is_success and router.chat("b").is_success and bystander in router.children()


@pytest.mark.parametrize("stream", [False, True])
def test_a_hang_up_stops_the_work(folder, stream):
    with serve(folder, "-np", 1) as router:
        with begin(router, "/v1/completions", ENDLESS | {"stream": stream}):
            until(lambda: is_busy(router))
        assert router.chat("a").is_success and not is_busy(router)


def test_a_stream_that_waits_for_a_busy_models_place_is_pinged(folder):
    with serve(folder, "--models-max", 1, "--sse-ping-interval", 1) as router:
        busy = begin(router, "/v1/completions", ENDLESS)
        until(lambda: is_busy(router))
        body = {"model": "b", "prompt": "Hi", "max_tokens": 2, "stream": True}
        too_long = body | {"prompt": "pear " * 5000}
        with begin(router, "/v1/completions", body) as good, begin(router, "/v1/completions", too_long) as bad:
            for waiting in [good, bad]:
                assert read_until(waiting, b":\n\n").startswith(b"HTTP/1.1 200")
            assert router.statuses()["a"] == "loaded"
            busy.close()
            read_until(good, b"data: [DONE]")
            read_until(bad, b"exceeds the available context size")


def test_the_plan_unloads_a_model_only_when_the_next_lacks_room(folder, tmp_path):
    # A cache takes RAM only as it fills, so one of most of the machine's costs this test nothing.
    with serve(folder, "-c", 1 << 16) as router:
        router.chat("a")
        per_token = router.get("/api/ps").json()["models"][0]["size"] / (1 << 16)
        free = int(re.search(r"MiB of (\d+) free", router.server.log())[1]) << 20
    large = int(0.7 * free / per_token)
    if large > 1 << 24:
        pytest.skip("no context fills this machine")
    (tmp_path / "p.ini").write_text(f"[a]\nc = {large}\n[b]\nc = {large}\n")
    with serve(folder, "--models-preset", tmp_path / "p.ini") as router:
        assert router.chat("a").is_success and router.chat("c").is_success and router.chat("b").is_success
        assert router.statuses() == {"a": "unloaded", "b": "loaded", "c": "loaded"}


def test_keys_and_origins_guard_every_route_and_no_child_can_be_reached_around_them(folder):
    with serve(folder, "--api-key", "secret", "-hft", "hf_secret") as router:
        for path in ["/v1/chat/completions", "/api/chat", "/api/pull", "/api/show", "/api/blobs/x", "/models/load"]:
            assert router.chat("a", path).status_code == 401
        router.headers["Authorization"] = "Bearer secret"
        foreign = router.post("/api/chat", json={"model": "a"}, headers={"Origin": "https://site.example"})
        assert foreign.status_code == 403 and "access-control-allow-origin" not in foreign.headers
        assert not router.children() and router.chat("a").is_success
        arguments = arguments_of(*router.children())
        assert "secret" not in str(arguments) + router.get("/models").text
        private = Path(arguments[arguments.index("--host") + 1])
        assert private.is_socket() and stat.S_IMODE(private.parent.stat().st_mode) == 0o700


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_children_end_with_the_router(folder, ending):
    with serve(folder) as router, begin(router, "/v1/completions", ENDLESS):
        until(lambda: is_busy(router))
        (child,) = router.children()
        private = Path(arguments_of(child)[3]).parent
        router.server.process.send_signal(ending)
        until(lambda: status_of(child, "State") in ("", "Z") and not private.exists())


PRESETS = """version = 1

; for all
[*]
ctx-size = 512
top-k = 7
metrics = true
temp = 0.1

[a]
LLAMA_ARG_CTX_SIZE = 768  # its own
metrics = false
alias = first
load-on-startup = true

[extra]
model = {}
no-slots = true
"""


@pytest.mark.parametrize(
    "saved",
    [
        str.encode,
        lambda text: b"\xef\xbb\xbf" + text.replace("\n", "\r\n\r\n").encode(),
        lambda text: re.sub(r"(?m)^[\w-]+ =", lambda key: "\t" + key[0].swapcase(), text).encode("utf-16"),
    ],
    ids=["clean", "windows", "shouted"],
)
def test_the_command_line_beats_a_section_which_beats_the_rest(folder, tiny_gguf, tmp_path, saved):
    (tmp_path / "p.ini").write_bytes(saved(PRESETS.format(tiny_gguf)))
    with serve(folder, "--models-preset", tmp_path / "p.ini", "--temp", 0.5) as router:
        until(lambda: router.statuses()["a"] == "loaded")
        found = {}
        for name in ["first", "extra"]:
            props = router.get("/props", params={"model": name}).json()
            settings = props["default_generation_settings"]
            assert (settings["params"]["top_k"], settings["params"]["temperature"]) == (7, 0.5)
            found[props["model_alias"]] = (settings["n_ctx"], props["endpoint_metrics"], props["endpoint_slots"])
        assert found == {"a": (768, False, True), "extra": (512, True, False)}


@pytest.mark.parametrize("line", ["ctx-sise = 1", "c = many", "metrics = perhaps", "flash-attn = a.gguf", "lora = x"])
def test_a_wrong_preset_is_refused_by_its_line(tmp_path, line):
    (tmp_path / "p.ini").write_text(f"[a]\n\n{line}\n")
    assert f"p.ini, line 3: {line.split()[0]}: " in refusal("serve", "--models-preset", tmp_path / "p.ini", "--port", 0)


def test_a_repositorys_presets_make_a_router(registry, tiny_gguf):
    presets = f"[*]\nmmap = 1\nspec-default = 1\n[small]\nhf = {REPO}\nctx-size = 512\ntemp = 1.0\n"
    registry.files = {"preset.ini": presets.encode(), "tiny-Q8_0.gguf": tiny_gguf.read_bytes()}
    for flags in [[], ["--offline"]]:
        with routing(BIN / "llama-server", "-hf", REPO, "--temp", 0.5, *flags) as router:
            assert router.chat("small").json()["model"] == "small"
            settings = router.get("/props?model=small").json()["default_generation_settings"]
            assert (settings["n_ctx"], settings["params"]["temperature"]) == (512, 0.5)
    with routing(BIN / "llama-server", "-hf", REPO + ":Q8_0") as single:
        assert "role" not in single.get("/props").json()
    assert "holds presets" in refusal("run", "-hf", REPO + ":small")
    for line in [f"chat-template-file = {__file__}", f"model = {tiny_gguf}", "slot-save-path = ."]:
        registry.commit = hashlib.sha1(line.encode()).hexdigest()
        registry.files["preset.ini"] = f"[small]\n{line}\n".encode()
        assert "no file of this machine" in refusal("serve", "-hf", REPO, "--port", 0)


def test_a_load_that_stalls_is_given_up_and_tried_afresh(registry, folder, tiny_gguf, tmp_path):
    registry.files["tiny-Q8_0.gguf"] = tiny_gguf.read_bytes()
    registry.is_open.clear()
    (tmp_path / "p.ini").write_text(f"[stuck]\nhf = {REPO}\n")
    with serve(folder, "--models-preset", tmp_path / "p.ini", "--models-stall-seconds", 1) as router:
        answer = router.chat("stuck")
        assert answer.status_code == 500 and "timed out" in answer.text
        until(lambda: not router.children())
        registry.is_open.set()
        until(lambda: router.chat("stuck").is_success)  # on a crowded machine, a sound load may stall too
