"""Who may call the server, where it listens, and what it logs."""

import contextlib
import http.client
import json
import re
import ssl
import stat

import anthropic
import httpx
import openai
import pytest
from calling import (
    CHAT,
    ENDLESS,
    HELLO,
    TINY,
    WITHOUT_NETWORK,
    anthropic_of,
    connect,
    error_of,
    metrics_of,
    openai_of,
    post,
    served,
    started,
    user,
    wait_until,
)

from harness import ROOT, refusal, run


def allowed(web, **headers):
    response = web.post("/tokenize", json={"content": "a"}, headers=headers)
    echoed = response.headers.get("access-control-allow-origin")
    assert (response.status_code, echoed) in [(200, headers.get("origin")), (403, None)]
    return response.status_code == 200


def test_only_local_and_listed_origins_may_call(tiny):
    local = ["http://localhost:3000", "https://127.0.0.1", "http://[::1]:80", "vscode-webview://abc"]
    assert all(allowed(tiny, origin=origin) for origin in local)
    foreign = ["https://site.example", "http://localhost.site.example", "http://127.0.0.1.site.example", "null"]
    assert not any(allowed(tiny, origin=origin) for origin in foreign)
    assert isinstance(error_of(tiny.post("/api/chat", json={}, headers={"origin": foreign[0]}), 403), str)
    with served("-m", TINY, "--cors-origins", "https://a.example,https://B.example/,chrome-extension://*") as web:
        assert allowed(web, origin="https://b.example") and allowed(web, origin="chrome-extension://abc")
        assert not allowed(web, origin="https://site.example")
        assert allowed(web, host="a.example") and not allowed(web, host="site.example")
        asked = {"origin": "https://a.example", "access-control-request-headers": "authorization"}
        preflight = web.options(CHAT, headers=asked)
        assert (preflight.status_code, preflight.headers["access-control-allow-headers"]) == (200, "authorization")


def test_a_name_that_was_pointed_at_loopback_is_refused(tiny):
    assert all(allowed(tiny, host=host) for host in ["LocalHost:1", "[::1]:1", "host.docker.internal:1"])
    assert not allowed(tiny, host="site.example:8080")
    assert not allowed(tiny, host="site.example:8080", origin="http://site.example:8080")
    assert tiny.get("/v1/models", headers={"host": "localhost.site.example"}).status_code == 403
    assert allowed(tiny, host="box.internal:1", origin="http://box.internal:1")  # the server's own page
    assert not allowed(tiny, host="box.internal:1", origin="http://box.internal:2")


def test_a_key_guards_every_route_but_health_and_the_model_lists():
    routes = re.findall(r'\{"(GET|POST)", "(/[^"]*)"', (ROOT / "src/server/api/service.cpp").read_text())
    assert len(routes) > 30
    with served("-m", TINY, "--api-key", "sesame,100%41", "-n", 2) as web:
        unguarded = {path for method, path in routes if web.request(method, path).status_code != 401}
        assert unguarded == {"/health", "/v1/health", "/models", "/v1/models"}
        for wrong in ["sesam", "sesamesesame"]:
            with pytest.raises(openai.AuthenticationError):
                openai_of(web, wrong).completions.create(model="any", prompt="a")
        with pytest.raises(anthropic.AuthenticationError):
            anthropic_of(web, "sesam").messages.count_tokens(model="any", messages=HELLO)
        assert openai_of(web, "sesame").completions.create(model="any", prompt="a").usage.completion_tokens <= 2
        assert anthropic_of(web, "sesame").messages.count_tokens(model="any", messages=HELLO).input_tokens > 5
        assert allowed(web, authorization="Bearer 100%41")


def test_without_a_key_any_token_passes(tiny):
    assert allowed(tiny, authorization="Bearer") and allowed(tiny, authorization="Bearer anything")


def test_the_log_has_the_lines_that_scripts_read_and_no_text_of_a_request():
    with started("-m", TINY, "-v") as (server, url), connect(url) as web:
        assert url.startswith("http://127.0.0.1:")
        post(web, CHAT, messages=user("confidential"), max_tokens=3, ignore_eos=True, logit_bias=[["Q", 100]])
        post(web, "/v1/responses", input="confidential", tools=[{"type": "web_search"}], max_output_tokens=1)
        assert web.post(CHAT, content='{"messages": "confidential').status_code == 400
        server.terminate()
        log = server.stderr.read()
    assert "confidential" not in log and "QQQ" not in log and '"web_search" is skipped' in log
    rate = r" +[\d.]+ ms / +(\d+) tokens \( *[\d.]+ ms per token, +[\d.]+ tokens per second\)"
    assert re.search(f"prompt eval time ={rate}\n +eval time ={rate}", log)[2] == "3"


@pytest.mark.slow  # needs user namespaces, so that nothing can reach the port
@pytest.mark.parametrize("key", [[], ["--api-key", "sesame"]])
def test_listening_beyond_loopback_without_a_key_brings_a_warning(key):
    with started("-m", TINY, "--host", "0.0.0.0", *key, until="listening on", launcher=WITHOUT_NETWORK) as (server, _):
        verdict = next(line for line in server.stderr if "--api-key" in line or "is ready" in line)
        assert verdict.startswith("warning: ") == (not key)


def test_a_port_in_use_is_an_error(tiny):
    assert "cannot listen" in refusal("serve", "-m", TINY, "--port", tiny.base_url.port)


def test_every_route_moves_under_a_prefix():
    with started("-m", TINY, "--api-prefix", "llm/") as (_, url), connect(url) as web:
        assert web.get("/llm/health").status_code == web.get("/llm").status_code == 200
        assert web.get("/health").status_code == web.get("/llmhealth").status_code == 404
        assert isinstance(error_of(web.post("/llm/api/chat", content="{"), 400), str)


def test_a_unix_socket_is_taken_over_only_from_a_dead_server(tmp_path_factory):
    path = tmp_path_factory.mktemp("s") / "h.sock"
    with started("-m", TINY, "--host", path):
        assert "in use" in refusal("serve", "-m", TINY, "--host", path)
    assert stat.S_ISSOCK(path.stat().st_mode)
    with started("-m", TINY, "--host", path) as (server, _):
        with connect("http://localhost", transport=httpx.HTTPTransport(uds=str(path), verify=False)) as web:
            assert post(web, "/tokenize", content="a") == {"tokens": [97]}
        server.terminate()
        assert server.wait(60) == 0 and not path.exists()
    path.write_text("a file")
    assert "cannot listen" in refusal("serve", "-m", TINY, "--host", path) and path.read_text() == "a file"


def test_tls(tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    run(*request.split(), "-keyout", key, "-out", certificate)
    trusting = ssl.create_default_context(cafile=certificate)
    with (
        started("-m", TINY, "--ssl-key-file", key, "--ssl-cert-file", certificate, "--metrics") as (_, url),
        connect(url, verify=trusting) as web,
    ):
        chunks = openai_of(web).completions.create(model="any", prompt="a", max_tokens=2, stream=True)
        assert url.startswith("https://") and list(chunks)[-1].choices[0].finish_reason

        connection = http.client.HTTPSConnection("127.0.0.1", web.base_url.port, context=trusting)
        connection.request("POST", "/v1/completions", json.dumps(ENDLESS))
        wait_until(lambda: metrics_of(web)["requests_deferred"] > 0)
        connection.sock.setblocking(False)
        with contextlib.suppress(ssl.SSLWantReadError):
            connection.sock.unwrap()  # says goodbye, as curl does
        connection.close()
        wait_until(lambda: metrics_of(web)["requests_deferred"] == 0)
        assert metrics_of(web)["tokens_predicted_total"] < 64 * web.get("/v1/models").json()["data"][0]["meta"]["n_ctx"]
    assert "both" in refusal("serve", "-m", TINY, "--ssl-key-file", key)
    assert "PEM" in refusal("serve", "-m", TINY, "--ssl-key-file", certificate, "--ssl-cert-file", key)
