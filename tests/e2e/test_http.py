"""HTTP itself, as clients other than the usual libraries speak it."""

import json
import resource
import socket
import ssl

import pytest
from calling import TINY, started

STREAM = json.dumps({"prompt": "a", "max_tokens": 2, "stream": True})


def exchange(web, request):
    """The head and the body of all that the server sends until it closes the connection."""
    with socket.create_connection(("127.0.0.1", web.base_url.port), timeout=60) as raw:
        raw.sendall(request.encode())
        head, _, body = raw.makefile("rb").read().decode().partition("\r\n\r\n")
    return head, body


@pytest.mark.parametrize(
    "text",
    [
        "Hello\r\n\r\n",
        "GET /health HTTP/1.1\n\n",
        "BREW /health HTTP/1.1\r\nHost: localhost\r\n\r\n",
        "GET /health HTTP/1.1\r\nno colon\r\nHost: localhost\r\n\r\n",
        "GET /health HTTP/1.1\r\n" + "A: b\r\n" * 101 + "\r\n",
    ],
    ids=range(5),
)
def test_what_is_no_http_gets_one_error_in_json_and_the_connection_ends(tiny, text):
    head, body = exchange(tiny, text)
    assert head.startswith("HTTP/1.1 400") and "valid HTTP" in json.loads(body)["error"]["message"]
    assert tiny.get("/health").status_code == 200


def test_a_client_that_expects_tls_is_not_left_waiting(tiny):
    with (
        socket.create_connection(("127.0.0.1", tiny.base_url.port), timeout=60) as raw,
        pytest.raises((ssl.SSLError, ConnectionResetError)),
    ):
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).wrap_socket(raw, server_hostname="localhost")


@pytest.mark.parametrize("connection", ["close", "Keep-Alive"])
def test_a_stream_in_http_1_0_has_no_chunks(tiny, connection):
    lines = ["POST /v1/completions HTTP/1.0", f"Connection: {connection}", f"Content-Length: {len(STREAM)}", "", STREAM]
    head, body = exchange(tiny, "\r\n".join(lines))
    assert "chunked" not in head and body.startswith("data: {") and body.endswith("data: [DONE]\n\n")


@pytest.mark.parametrize(
    "headers",
    [
        {"cookie": "a=" + "b" * 20_000},
        {"range": "bytes=0-"},
        {"accept": "text/html, image/gif, image/jpeg, *; q=.2, */*; q=.2"},  # Java's
        {"accept-encoding": "gzip, br, zstd"},
    ],
    ids=lambda headers: next(iter(headers)),
)
def test_headers_that_clients_add_change_nothing(tiny, headers):
    assert tiny.post("/v1/completions", content=STREAM, headers=headers).text.endswith("data: [DONE]\n\n")


def test_a_body_may_come_in_chunks(tiny):
    assert tiny.post("/tokenize", content=iter([b'{"content"', b': "a"}'])).json() == {"tokens": [97]}


def test_the_usual_limit_of_open_files_does_not_hold_connections_back():
    with started("-m", TINY, launcher=["sh", "-c", 'ulimit -Sn 64 && exec "$@"', "sh"]) as (server, _):
        soft, hard = resource.prlimit(server.pid, resource.RLIMIT_NOFILE)
        assert soft == hard > 64
