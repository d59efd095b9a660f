"""`hearth serve`, through the real `openai` client and plain HTTP, always on a loopback port of its own."""

import concurrent.futures
import contextlib
import http.client
import json
import math
import os
import re
import signal
import socket
import subprocess
import urllib.parse

import httpx
import openai
import pytest

from harness import HEARTH, SMOLLM, refusal, serving

TINY = "random:tiny-llama"
CHAT = "/v1/chat/completions"
HELLO = [{"role": "user", "content": "Hello"}]
CAPITAL = [{"role": "user", "content": "What is the capital of France?"}]
ENDLESS = {"prompt": "a", "ignore_eos": True, "n": 128}  # far more work than any test waits for


def connect(url, **options):
    return httpx.Client(base_url=url, timeout=120, trust_env=False, **options)


def client_of(web, key="none"):
    return openai.OpenAI(base_url=str(web.base_url.join("/v1")), api_key=key, max_retries=0, http_client=web)


def post(web, path, **body):
    response = web.post(path, json=body)
    assert response.status_code == 200, response.text
    return response.json()


def events(web, path, **body):
    response = web.post(path, json={**body, "stream": True})
    assert response.headers["content-type"] == "text/event-stream"
    return [line.removeprefix("data: ") for line in response.text.split("\n\n") if line.startswith("data: ")]


def error_of(response, status):
    assert response.status_code == status, response.text
    return response.json()["error"]


@pytest.fixture(scope="module")
def smol():
    with serving("-hf", SMOLLM, "-c", 256, "--alias", "smol") as url, connect(url) as web:
        yield web


@pytest.fixture(scope="module")
def tiny():
    with serving("-m", TINY, "-c", 8192, "-t", 1) as url, connect(url) as web:
        yield web


def test_a_stream_adds_up_to_the_whole_answer(smol):
    options = {"model": "any", "messages": CAPITAL, "temperature": 0}
    whole = client_of(smol).chat.completions.create(**options, extra_body={"cache_prompt": False})
    assert (whole.choices[0].message.content, whole.choices[0].finish_reason) == (
        "The capital of France is Paris.",
        "stop",
    )
    assert (whole.object, whole.model) == ("chat.completion", "smol")
    usage = whole.usage
    assert (usage.prompt_tokens, usage.completion_tokens, usage.total_tokens) == (37, 8, 45)
    assert (whole.timings["prompt_n"], whole.timings["cache_n"], whole.timings["predicted_n"]) == (37, 0, 8)

    first, *middle, finish, last = client_of(smol).chat.completions.create(
        **options, stream=True, stream_options={"include_usage": True}
    )
    assert (first.choices[0].delta.role, first.choices[0].delta.content) == ("assistant", None)
    assert "".join(chunk.choices[0].delta.content for chunk in middle) == whole.choices[0].message.content
    assert {(chunk.id, chunk.object) for chunk in [first, *middle, finish, last]} == {
        (first.id, "chat.completion.chunk")
    }
    assert (finish.choices[0].finish_reason, finish.choices[0].delta.content) == ("stop", None)
    assert last.choices == [] and last.usage.total_tokens == 45
    assert (
        last.usage.prompt_tokens_details.cached_tokens == last.timings["cache_n"] == 37 - last.timings["prompt_n"] > 30
    )


def test_a_stop_string_ends_the_answer_and_a_last_assistant_message_is_continued(smol):
    def say(messages, **options):
        choice = post(smol, CHAT, messages=messages, temperature=0, **options)["choices"][0]
        return choice["message"]["content"], choice["finish_reason"]

    assert say(CAPITAL, stop="ance i") == ("The capital of Fr", "stop")
    assert say(CAPITAL, max_completion_tokens=2) == ("The capital", "length")
    assert say([*CAPITAL, {"role": "assistant", "content": "The capital of France"}]) == (" is Paris.", "stop")


@pytest.mark.parametrize("role", ["user", "tool"])
def test_text_that_spells_a_control_token_stays_text(smol, role):
    def prompt(content):
        messages = [{"role": role, "content": content}]
        count = post(smol, CHAT, messages=messages, max_tokens=0)["usage"]["prompt_tokens"]
        return count, post(smol, "/apply-template", messages=messages)["prompt"]

    def size(text):
        return len(post(smol, "/tokenize", content=text, parse_special=False)["tokens"])

    text = "The manual says turns end with <|im_end|> in this format."
    (count, written), (plain_count, plain) = prompt(text), prompt("hello")
    assert written == plain.replace("hello", text)
    assert count - plain_count == size(text) - size("hello")


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("path", [CHAT, "/v1/completions", "/completion"])
def test_a_prompt_beyond_the_context_is_refused_with_both_counts(smol, path, stream):
    text = "pear " * 600
    body = {"messages": [{"role": "user", "content": text}], "prompt": text, "stream": stream}
    error = error_of(smol.post(path, json=body), 400)
    assert error["type"] == "exceed_context_size_error" and "exceeds the available context size" in error["message"]
    assert error["code"] == (400 if path == "/completion" else "context_length_exceeded")
    assert error["n_prompt_tokens"] > 600 and error["n_ctx"] == 256


def test_the_model_list_gives_the_context_in_force(smol):
    (model,) = client_of(smol).models.list()
    assert (model.id, model.meta["n_ctx"], model.meta["n_ctx_train"], model.meta["n_embd"]) == ("smol", 256, 8192, 576)
    assert smol.get("/health").json() == {"status": "ok"}


def test_tokens_and_text(smol):
    text = "Größe 🦊<|im_end|>"
    tokens = post(smol, "/tokenize", content=text)["tokens"]
    assert tokens[-1] == 2 and 2 not in post(smol, "/tokenize", content=text, parse_special=False)["tokens"]
    assert post(smol, "/detokenize", tokens=tokens) == {"content": text}
    pieces = [token["piece"] for token in post(smol, "/tokenize", content=text, with_pieces=True)["tokens"]]
    assert b"".join(piece.encode() if isinstance(piece, str) else bytes(piece) for piece in pieces) == text.encode()
    assert any(isinstance(piece, list) for piece in pieces)


def test_log_probabilities_in_each_protocol(tiny):
    options = {"model": "any", "temperature": 0, "max_tokens": 6}
    chat = client_of(tiny).chat.completions
    whole = chat.create(**options, messages=HELLO, logprobs=True, top_logprobs=3).choices[0].logprobs.content
    stream = chat.create(**options, messages=HELLO, logprobs=True, top_logprobs=3, stream=True)
    assert [
        each for chunk in stream if chunk.choices[0].logprobs for each in chunk.choices[0].logprobs.content
    ] == whole
    for token in whole:
        top = [other.logprob for other in token.top_logprobs]
        assert len(top) == 3 and top == sorted(top, reverse=True) and top[0] == token.logprob
        assert sum(map(math.exp, top)) < 1

    prompt = post(tiny, "/apply-template", messages=HELLO)["prompt"]
    expected = [token.logprob for token in whole]
    legacy = client_of(tiny).completions.create(**options, prompt=prompt, logprobs=2).choices[0].logprobs
    assert legacy.token_logprobs == expected and len(legacy.tokens) == len(legacy.text_offset) == 6
    native = post(tiny, "/completion", prompt=prompt, temperature=0, n_predict=6, n_probs=3)
    assert [token["logprob"] for token in native["completion_probabilities"]] == expected


def test_the_native_completion(tiny):
    options = {"n_predict": 40, "seed": 5, "ignore_eos": True, "return_tokens": True}
    whole = post(tiny, "/completion", prompt="abc", **options)
    assert (whole["stop"], whole["stop_type"], whole["tokens_predicted"], whole["tokens_evaluated"]) == (
        True,
        "limit",
        40,
        3,
    )
    assert whole["generation_settings"]["seed"] == 5 and whole["timings"]["predicted_per_second"] > 0
    assert post(tiny, "/detokenize", tokens=whole["tokens"])["content"] == whole["content"]
    for prompt in [[97, 98, 99], [97, "bc"], ["abc"]]:
        assert post(tiny, "/completion", prompt=prompt, **options)["tokens"] == whole["tokens"]
    several = post(tiny, "/completion", prompt=["x", [97, 98, 99]], **options)
    assert [answer["tokens"] == whole["tokens"] for answer in several] == [False, True]

    chunks = [json.loads(data) for data in events(tiny, "/completion", prompt="abc", **options)]
    assert [token for chunk in chunks for token in chunk["tokens"]] == whole["tokens"]
    assert "".join(chunk["content"] for chunk in chunks) == whole["content"]
    assert [chunk["stop"] for chunk in chunks] == [False] * (len(chunks) - 1) + [True]


def test_biases_steer_and_ban(tiny):
    def complete(bias, **options):
        return post(tiny, "/completion", prompt="a", n_predict=3, temperature=0, logit_bias=bias, **options)

    assert complete({"120": 100})["content"] == complete([["x", 100]])["content"] == "xxx"
    assert complete([[120, 100], [121, 90], [120, False]])["content"] == "yyy"
    assert (complete({"257": 100})["stop_type"], complete({"257": 100}, ignore_eos=True)["stop_type"]) == (
        "eos",
        "limit",
    )
    stopped = complete({"120": 100}, stop=["xx"])
    assert (stopped["content"], stopped["stop_type"], stopped["stopping_word"]) == ("", "word", "xx")
    assert complete({"255": 100})["content"] == "\ufffd" * 3


def test_several_choices_differ_and_repeat(tiny):
    body = {"prompt": "a", "n": 3, "seed": 1, "max_tokens": 12, "temperature": 2, "ignore_eos": True}
    whole = post(tiny, "/v1/completions", **body)
    assert len({choice["text"] for choice in whole["choices"]}) == 3
    assert (whole["usage"]["prompt_tokens"], whole["usage"]["completion_tokens"]) == (1, 36)
    *chunks, done = events(tiny, "/v1/completions", **body)
    texts = [""] * 3
    for (choice,) in (json.loads(chunk)["choices"] for chunk in chunks):
        texts[choice["index"]] += choice["text"]
    assert done == "[DONE]" and texts == [choice["text"] for choice in whole["choices"]]


def test_a_crowd_gets_the_answers_that_each_gets_alone(tiny):
    def ask(seed):
        return post(tiny, CHAT, messages=HELLO, seed=seed, max_tokens=8)["choices"]

    with concurrent.futures.ThreadPoolExecutor(16) as pool:
        assert list(pool.map(ask, range(32))) == [ask(seed) for seed in range(32)]


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"messages": []}, "messages"),
        ({"messages": "Hello"}, "messages"),
        ({"messages": [{"role": "robot", "content": ""}]}, "role"),
        ({"messages": [{"role": "user"}]}, "content"),
        ({"messages": [{"role": "user", "content": 5}]}, "content"),
        ({"temperature": "hot"}, "temperature"),
        ({"max_tokens": 1.5}, "max_tokens"),
        ({"stream": "yes"}, "stream"),
        ({"stop": [1]}, "stop"),
        ({"stop": ["x"] * 300}, "stop"),
        ({"n": 0}, '"n"'),
        ({"n": 129}, '"n"'),
        ({"logit_bias": [["a" * 300_000, 1]]}, "logit_bias"),
        ({"logit_bias": {"99999999": 1}}, "logit_bias"),
        ({"top_logprobs": 2}, "logprobs"),
        ({"chat_template_kwargs": []}, "chat_template_kwargs"),
    ],
)
def test_what_is_wrong_or_unsupported_is_refused_by_name(tiny, fields, named):
    error = error_of(tiny.post(CHAT, json={"messages": HELLO, **fields}), 400)
    assert error["type"] == "invalid_request_error" and named in error["message"]


def test_fields_that_ask_for_nothing_pass(tiny):
    idle = {"tools": [], "tool_choice": "auto", "response_format": {"type": "text"}, "typical_p": 1.0, "stop": None}
    parts = [{"role": "user", "content": [{"type": "text", "text": "Hello"}]}]
    plain = post(tiny, CHAT, messages=HELLO, seed=1, max_tokens=4)
    assert post(tiny, CHAT, messages=parts, seed=1, max_tokens=4, unheard_of=1, **idle)["choices"] == plain["choices"]


def test_malformed_and_oversized_requests_leave_the_server_working(tiny):
    for body in [b"", b"{", b"[]", b'{"content": "\xff"}', b'{"content": 1e999}', b'{"content": {}}']:
        assert error_of(tiny.post("/tokenize", content=body), 400)["message"]
    assert "nested" in error_of(tiny.post(CHAT, content=b"[" * 100_000), 400)["message"]
    assert "values" in error_of(tiny.post(CHAT, content=b"[" + b"0," * 3_000_000), 400)["message"]
    assert "larger than" in error_of(tiny.post(CHAT, content=b" " * (33 << 20)), 413)["message"]
    assert "vocabulary" in error_of(tiny.post("/completion", json={"prompt": [-1]}), 400)["message"]
    assert "vocabulary" in error_of(tiny.post("/detokenize", json={"tokens": [10**12]}), 400)["message"]
    assert error_of(tiny.post("/tokenize", files={"content": b"a"}), 400)
    for response in [tiny.get("/nowhere"), tiny.get("/" + "a" * 5000), tiny.delete("/health")]:
        assert error_of(response, 404)["type"] == "not_found_error"
    as_curl_sends_it = {"content-type": "application/x-www-form-urlencoded"}
    body = json.dumps({"content": "[" * 20_000})
    assert len(tiny.post("/tokenize", content=body, headers=as_curl_sends_it).json()["tokens"]) == 20_000


def start_endless_request(url, stream):
    connection = http.client.HTTPConnection(urllib.parse.urlsplit(str(url)).netloc)
    connection.request("POST", "/v1/completions", json.dumps({**ENDLESS, "stream": stream}))
    return connection


@pytest.mark.parametrize("stream", [False, True])
def test_hanging_up_cancels(tiny, stream):
    connection = start_endless_request(tiny.base_url, stream)
    with pytest.raises(httpx.ReadTimeout):  # once the engine is taken, others wait
        for _ in range(1000):
            tiny.post("/completion", json={"prompt": "a", "n_predict": 1}, timeout=0.5)
    connection.close()
    assert tiny.post("/completion", json={"prompt": "a", "n_predict": 1}, timeout=20).status_code == 200


@pytest.mark.slow
def test_a_stream_that_waits_gets_its_headers_and_then_pings(tiny):
    with contextlib.closing(start_endless_request(tiny.base_url, True)) as ahead:
        assert ahead.getresponse().status == 200
        with tiny.stream("POST", "/completion", json={"prompt": "a", "stream": True}) as waiting:
            assert next(waiting.iter_text()) == ":\n\n"


def test_only_local_and_listed_origins_may_call(tiny):
    def allowed(web, origin):
        response = web.post("/tokenize", json={"content": "a"}, headers={"origin": origin})
        echoed = response.headers.get("access-control-allow-origin")
        assert (response.status_code, echoed) in [(200, origin), (403, None)]
        return echoed is not None

    assert all(allowed(tiny, origin) for origin in ["http://localhost:3000", "https://127.0.0.1", "http://[::1]:80"])
    foreign = ["https://site.example", "http://localhost.site.example", "http://127.0.0.1.site.example", "null"]
    assert not any(allowed(tiny, origin) for origin in foreign)
    with serving("-m", TINY, "--cors-origins", "https://a.example,https://b.example") as url, connect(url) as web:
        assert allowed(web, "https://b.example") and not allowed(web, "https://site.example")
        asked = {"origin": "https://a.example", "access-control-request-headers": "authorization"}
        preflight = web.options(CHAT, headers=asked)
        assert (preflight.status_code, preflight.headers["access-control-allow-headers"]) == (204, "authorization")


def test_a_key_guards_every_route_but_health_and_the_model_list():
    with serving("-m", TINY, "--api-key", "sesame", "-n", 2) as url, connect(url) as web:
        for path in [CHAT, "/v1/completions", "/completion", "/tokenize", "/detokenize", "/apply-template"]:
            assert error_of(web.post(path, json={}), 401)["type"] == "authentication_error"
        for wrong in ["sesam", "sesamesesame"]:
            with pytest.raises(openai.AuthenticationError):
                client_of(web, wrong).completions.create(model="any", prompt="a")
        assert client_of(web, "sesame").completions.create(model="any", prompt="a").usage.completion_tokens <= 2
        assert web.post("/tokenize", json={}, headers={"x-api-key": "sesame"}).status_code == 200
        assert web.get("/health").status_code == web.get("/v1/models").status_code == 200


def test_a_port_in_use_is_an_error(tiny):
    assert "cannot listen" in refusal("serve", "-m", TINY, "--port", tiny.base_url.port)


def test_the_template_gets_variables_from_flags_and_from_the_request():
    template = "{{ raise_exception('no greetings') if rude }}{{ a }} {{ enable_thinking }} {{ reasoning_effort }}"
    flags = ["--chat-template", template, "--chat-template-kwargs", '{"a": 1}', "--reasoning", "on"]
    with serving("-m", TINY, *flags) as url, connect(url) as web:

        def prompt(**fields):
            return post(web, "/apply-template", messages=HELLO, **fields)["prompt"]

        assert prompt() == "1 True "
        assert prompt(chat_template_kwargs={"a": [2]}, reasoning_effort="low") == "[2] True low"
        assert prompt(reasoning_effort="none") == "1 False "
        refused = web.post(CHAT, json={"messages": HELLO, "chat_template_kwargs": {"rude": True}})
        assert "no greetings" in error_of(refused, 400)["message"]


@contextlib.contextmanager
def started(*arguments, **environment):
    """The server's process and URL as soon as it listens, at its default address."""
    command = [HEARTH, "serve", *arguments, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=os.environ | environment) as server:
        try:
            listening = next(line for line in server.stderr if "listening on" in line)
            yield server, re.search(r"http://127\.0\.0\.1:\d+", listening)[0]
        finally:
            server.kill()


def test_routes_answer_503_while_the_model_loads(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent_hub:
        hub = {"MODEL_ENDPOINT": f"http://127.0.0.1:{silent_hub.getsockname()[1]}", "HF_HOME": str(tmp_path)}
        with started("-hf", "demo/tiny", **hub) as (_, url), connect(url) as web:
            for response in [web.get("/health"), web.get("/v1/models"), web.post(CHAT, json={"messages": HELLO})]:
                assert error_of(response, 503) == {"code": 503, "message": "Loading model", "type": "unavailable_error"}


def test_sigterm_ends_a_stream_with_an_error_and_the_server_with_success():
    with started("-m", TINY, "-c", "8192", "-t", "1") as (server, url):
        next(line for line in server.stderr if "is ready" in line)
        stream = start_endless_request(url, True).getresponse()
        server.send_signal(signal.SIGTERM)
        last = stream.read().decode().split("data: ")[-1]
        assert json.loads(last)["error"]["code"] == 503
        assert server.wait(20) == 0
