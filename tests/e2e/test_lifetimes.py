"""Requests that wait, hang up or come in crowds, and a server that starts and stops."""

import concurrent.futures
import contextlib
import json
import random
import re
import socket
from pathlib import Path

import pytest
from calling import (
    CHAT,
    ENDLESS,
    HELLO,
    TINY,
    connect,
    error_of,
    metrics_of,
    post,
    send,
    served,
    started,
    user,
    wait_until,
)

PINGS = {
    CHAT: ":",
    "/v1/messages": 'data: {"type":"ping"}',
    "/v1/responses": 'data: {"type":"keepalive","sequence_number":2}',
}


def requests_of(web):
    now = metrics_of(web)
    return now["requests_processing"], now["requests_deferred"]


@pytest.fixture(scope="module")
def one_slot():
    with served("-m", TINY, "-c", 8192, "-np", 1, "-ub", 64, "--metrics", "--sse-ping-interval", 1) as web:
        yield web


@contextlib.contextmanager
def occupied(web):
    with contextlib.closing(send(web.base_url, "/v1/completions", **ENDLESS)):
        wait_until(lambda: sum(requests_of(web)) > 100)
        yield
    wait_until(lambda: requests_of(web) == (0, 0))


def test_a_stream_that_waits_gets_its_headers_and_then_pings(one_slot):
    body = {"messages": HELLO, "input": "Hello", "stream": True}
    with occupied(one_slot), contextlib.ExitStack() as stack:

        def begin(path, **more):
            return stack.enter_context(contextlib.closing(send(one_slot.base_url, path, **body, **more))).getresponse()

        unpinged = begin("/completion", prompt="a", sse_ping_interval=-1)
        streams, lines = {path: begin(path) for path in PINGS}, begin("/api/chat")
        for path, stream in streams.items():
            assert any(line.decode().strip() == PINGS[path] for line in stream)
        assert lines.read(1) == b" "
        with (
            socket.fromfd(unpinged.fileno(), socket.AF_INET, socket.SOCK_STREAM) as raw,
            pytest.raises(BlockingIOError),
        ):
            raw.recv(1, socket.MSG_DONTWAIT)


@pytest.mark.parametrize("stream", [False, True])
def test_hanging_up_cancels_in_the_queue_and_in_generation(one_slot, stream):
    ahead = send(one_slot.base_url, "/v1/completions", **ENDLESS, stream=stream)
    wait_until(lambda: sum(requests_of(one_slot)) > 100)
    behind = send(one_slot.base_url, "/v1/completions", **ENDLESS, stream=stream)
    wait_until(lambda: sum(requests_of(one_slot)) > 200)
    behind.close()
    wait_until(lambda: 0 < sum(requests_of(one_slot)) <= 128)
    ahead.close()
    wait_until(lambda: requests_of(one_slot) == (0, 0))


@pytest.mark.parametrize("stream", [False, True])
def test_a_retry_goes_on_from_the_part_of_the_prompt_that_was_processed(one_slot, stream):
    prompt = random.Random(stream).choices(range(256), k=2000)
    before = metrics_of(one_slot)["prompt_tokens_total"]
    with contextlib.closing(send(one_slot.base_url, "/completion", prompt=prompt, ignore_eos=True, stream=stream)):
        wait_until(lambda: metrics_of(one_slot)["prompt_tokens_total"] >= before + 128)
    wait_until(lambda: requests_of(one_slot) == (0, 0))
    processed = metrics_of(one_slot)["prompt_tokens_total"] - before
    assert post(one_slot, "/completion", prompt=prompt, n_predict=1)["timings"]["cache_n"] >= processed - 1


def test_a_full_queue_is_a_503_and_health_still_answers(one_slot):
    with occupied(one_slot), contextlib.ExitStack() as stack:
        for _ in range(3):
            more = send(one_slot.base_url, "/v1/completions", **ENDLESS, stream=True)
            assert stack.enter_context(contextlib.closing(more)).getresponse().status == 200
        assert error_of(one_slot.post("/v1/completions", json=ENDLESS), 503)["type"] == "unavailable_error"
        assert error_of(one_slot.get("/slots?fail_on_no_slot=1"), 503)
        assert one_slot.get("/health").status_code == 200


def resident_bytes(process):
    return int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) << 10


def has_thread_sanitizer(process):
    """Its records of threads and locks are resident too, so the size then says nothing about the server's own."""
    return b"__tsan_init" in Path(f"/proc/{process.pid}/exe").read_bytes()


def make_job(chance):
    """A request to any protocol, and the keys under which its stream has the text."""
    text = chance.choice(["", "apple " * 30, "brick " * 50]) + str(chance.random())
    limit, seed = chance.randint(1, 24), chance.randrange(1000)
    body = {"messages": user(text), "input": text, "prompt": text, "max_tokens": limit, "seed": seed, "stream": True}
    body["options"] = {"num_predict": limit, "seed": seed}
    return chance.choice([CHAT, "/v1/messages", "/v1/responses", "/api/chat", "/completion"]), body


def said(response):
    """Every piece of text in a stream, and its reason for ending."""
    assert response.status_code == 200 and '"error":{' not in response.text, response.text
    keys = "content|text|delta|finish_reason|stop_reason|status|done_reason|stop_type"
    return re.findall(rf'"(?:{keys})":"((?:[^"\\]|\\.)*)"', response.text)


@pytest.mark.parametrize("count", [160, pytest.param(2000, marks=pytest.mark.slow)])
def test_sixteen_clients_of_which_a_fifth_hang_up_get_what_each_gets_alone(count):
    chance = random.Random(count)
    jobs = [make_job(chance) for _ in range(count // 5)]
    flags = ["-m", TINY, "-c", 2048, "--cache-ram", 4, "--metrics"]
    with started(*flags) as (server, url), connect(url) as web, concurrent.futures.ThreadPoolExecutor(17) as pool:
        pool.submit(server.stderr.read)
        alone = [said(web.post(path, json=body)) for path, body in jobs]

        def ask(number):
            path, body = jobs[number % len(jobs)]
            if random.Random(number).random() >= 0.2:
                return said(web.post(path, json=body)) == alone[number % len(jobs)]
            endless = body | {"max_tokens": 1000, "ignore_eos": True, "stream": number % 3 != 0}
            with contextlib.closing(send(url, path, **endless)) as connection:
                return number % 3 != 1 or len(connection.getresponse().read(1)) == 1

        try:
            sizes = []
            for half in (range(count // 2), range(count // 2, count)):
                assert all(pool.map(ask, half))
                wait_until(lambda: requests_of(web) == (0, 0))
                sizes.append(resident_bytes(server))
            assert sizes[1] - sizes[0] < 8 << 20 or has_thread_sanitizer(server)
        finally:
            server.terminate()
        assert server.wait(60) == 0


def test_routes_answer_503_while_the_model_loads_and_sigterm_is_no_failure(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent_hub:
        hub = {"MODEL_ENDPOINT": f"http://127.0.0.1:{silent_hub.getsockname()[1]}", "HF_HOME": str(tmp_path)}
        with started("-hf", "demo/tiny", until="listening on", **hub) as (server, url), connect(url) as web:
            for response in [web.get("/health"), web.get("/v1/models"), web.post(CHAT, json={"messages": HELLO})]:
                assert error_of(response, 503) == {"code": 503, "message": "Loading model", "type": "unavailable_error"}
            server.terminate()
            assert server.wait(60) == 0


def test_sigterm_ends_each_answer_with_an_error_and_the_server_with_success():
    with started("-m", TINY, "-c", 8192, "-np", 1, "--metrics") as (server, url), connect(url) as web:
        whole = send(url, "/v1/completions", **ENDLESS)
        wait_until(lambda: sum(requests_of(web)) > 100)
        body = {"messages": HELLO, "input": "Hello", "stream": True}
        streams = {path: send(url, path, **body).getresponse() for path in [*PINGS, "/api/chat"]}
        server.terminate()
        assert whole.getresponse().status == 503
        for path, stream in streams.items():
            text = stream.read().decode()
            assert "shutting down" in str(json.loads(text.strip().split("data: ")[-1])["error"]), path
            assert not re.search(r'\[DONE\]|message_stop|response\.completed|"done":true', text)
        assert server.wait(60) == 0


def test_sigterm_does_not_wait_for_a_long_prompt():
    with started("-m", TINY, "-c", 200_000, "-ub", 64, "--metrics") as (server, url), connect(url) as web:
        stream = send(url, CHAT, messages=user("a" * 199_000), stream=True).getresponse()  # minutes of work
        wait_until(lambda: metrics_of(web)["prompt_tokens_total"] > 0)
        server.terminate()
        *_, last = stream.read().decode().split("data: ")
        assert "shutting down" in json.loads(last)["error"]["message"] and server.wait(60) == 0


@pytest.mark.slow
def test_a_client_that_has_stalled_does_not_keep_the_server_from_stopping():
    with started("-m", TINY) as (server, url), contextlib.closing(send(url, "/tokenize")) as connection:
        connection.getresponse().read()
        connection.sock.sendall(b"POST /tokenize HTTP/1.1\r\nContent-Length: 9\r\nExpect: 100-continue\r\n\r\n")
        assert b"100" in connection.sock.recv(100)
        server.terminate()
        assert server.wait(60) == 0


def test_a_client_that_has_stalled_is_dropped_after_the_timeout():
    with served("-m", TINY, "--timeout", 1) as web, socket.create_connection(("127.0.0.1", web.base_url.port)) as raw:
        raw.sendall(b"POST /tokenize HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n{")
        assert raw.recv(1000).startswith(b"HTTP/1.1 400")
