"""Completions and the routes beside them, through the real `openai` client and plain HTTP."""

import json
import math
import random

import pytest
from calling import CHAT, CHAT_TOOLS, HELLO, TINY, error_of, events, json_events, openai_of, post, served, user

from harness import SMOLLM

CAPITAL = user("What is the capital of France?")


@pytest.fixture(scope="module")
def smol():
    with served("-hf", SMOLLM, "-c", 256, "--alias", "smol") as web:
        yield web


def test_a_stream_adds_up_to_the_whole_answer(smol):
    options = {"model": "any", "messages": CAPITAL, "temperature": 0}
    whole = openai_of(smol).chat.completions.create(**options, extra_body={"cache_prompt": False})
    assert (whole.choices[0].message.content, whole.choices[0].finish_reason) == (
        "The capital of France is Paris.",
        "stop",
    )
    assert (whole.object, whole.model) == ("chat.completion", "smol")
    usage = whole.usage
    assert (usage.prompt_tokens, usage.completion_tokens, usage.total_tokens) == (37, 8, 45)
    assert (whole.timings["prompt_n"], whole.timings["cache_n"], whole.timings["predicted_n"]) == (37, 0, 8)

    first, *middle, finish, last = openai_of(smol).chat.completions.create(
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
@pytest.mark.parametrize("path", [CHAT, "/v1/completions", "/v1/responses", "/completion"])
def test_a_prompt_beyond_the_context_is_refused_with_both_counts(smol, path, stream):
    text = "pear " * 600
    body = {"messages": [{"role": "user", "content": text}], "prompt": text, "input": text, "stream": stream}
    error = error_of(smol.post(path, json=body), 400)
    assert error["type"] == "exceed_context_size_error" and "exceeds the available context size" in error["message"]
    assert error["code"] == (400 if path == "/completion" else "context_length_exceeded")
    assert error["n_prompt_tokens"] > 600 and error["n_ctx"] == 256


@pytest.mark.parametrize("stream", [False, True])
def test_anthropic_and_ollama_refuse_such_a_prompt_in_their_own_words(smol, stream):
    body = {"messages": user("pear " * 600), "stream": stream}
    tokens = post(smol, "/v1/messages/count_tokens", **body)["input_tokens"]
    assert error_of(smol.post("/v1/messages", json=body), 400) == {
        "type": "invalid_request_error",
        "message": f"prompt is too long: {tokens} tokens > 255 maximum",
    }
    message = error_of(smol.post("/api/chat", json=body), 400)
    assert str(tokens) in message and "256" in message


def test_the_model_list_gives_the_context_in_force(smol):
    (model,) = openai_of(smol).models.list()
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
    chat = openai_of(tiny).chat.completions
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
    legacy = openai_of(tiny).completions.create(**options, prompt=prompt, logprobs=2).choices[0].logprobs
    assert legacy.token_logprobs == expected and len(legacy.tokens) == len(legacy.text_offset) == 6
    native = post(tiny, "/completion", prompt=prompt, temperature=0, n_predict=6, n_probs=3)
    assert [token["logprob"] for token in native["completion_probabilities"]] == expected


def test_probabilities_after_sampling_are_those_of_the_draw(tiny):
    asked = {"prompt": "abc", "n_predict": 5, "n_probs": 9, "seed": 2, "top_k": 3, "top_p": 1, "min_p": 0}
    before, after = (
        post(tiny, "/completion", **asked, temperature=0.5, post_sampling_probs=each)["completion_probabilities"]
        for each in (False, True)
    )
    for own, drawn in zip(before, after, strict=True):
        weights = {other["id"]: math.exp(other["logprob"] / 0.5) for other in own["top_logprobs"][:3]}
        shares = {token: weight / sum(weights.values()) for token, weight in weights.items()}
        assert {other["id"]: other["prob"] for other in drawn["top_probs"]} == pytest.approx(shares, abs=1e-4)
        assert drawn["id"] == own["id"] and drawn["prob"] == pytest.approx(shares[own["id"]], abs=1e-4)


@pytest.mark.parametrize("ban", [{"ignore_eos": True}, {"logit_bias": [[257, False]]}])
def test_a_grammar_that_is_complete_ends_the_answer_though_the_end_is_banned(tiny, ban):
    for text in ["", "yes"]:
        answer = post(tiny, "/completion", prompt="a", n_predict=9, grammar=f'root ::= "{text}"', **ban)
        assert (answer["content"], answer["stop_type"]) == (text, "eos")
    asked = {"messages": HELLO, "json_schema": {"const": 7}, "max_tokens": 9, **ban}
    assert post(tiny, CHAT, **asked)["choices"][0]["message"]["content"] == "7"


def test_the_native_completion(tiny):
    options = {"n_predict": 40, "seed": 5, "ignore_eos": True, "return_tokens": True}
    whole = post(tiny, "/completion", prompt="abc", **options)
    assert (whole["stop"], whole["stop_type"], whole["tokens_predicted"], whole["tokens_evaluated"]) == (
        True,
        "limit",
        40,
        3,
    )
    assert whole["prompt"] == "abc"
    assert whole["generation_settings"]["seed"] == 5 and whole["timings"]["predicted_per_second"] > 0
    assert post(tiny, "/detokenize", tokens=whole["tokens"])["content"] == whole["content"]
    for prompt in [[97, 98, 99], [97, "bc"], ["abc"], {"prompt_string": "abc"}]:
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
    assert stopped["generation_settings"]["logit_bias"] == [{"token": 120, "bias": 100}]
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


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"functions": [{"name": "peek"}]}, "functions"),
        ({"tools": [{"type": "function", "function": {}}]}, "name"),
        ({"tools": CHAT_TOOLS, "tool_choice": {"type": "function", "function": {"name": "pour"}}}, "pour"),
        ({"tool_choice": "sometimes"}, "tool_choice"),
        ({"response_format": {"type": "yaml"}}, "response_format"),
        ({"response_format": {"type": "json_schema", "json_schema": {"name": "a"}}}, "schema"),
        ({"json_schema": {"properties": {"hue": {"type": "string", "pattern": "(["}}}}, "hue"),
        ({"json_schema": {}, "grammar": 'root ::= "a"'}, "only one"),
        ({"grammar": "root ::= missing"}, "missing"),
        ({"messages": user([{"type": "image_url", "image_url": {"url": "data:,"}}])}, "image"),
        ({"messages": user([{"type": "hologram"}])}, "hologram"),
        ({"continue_final_message": True, "add_generation_prompt": True}, "both"),
        ({"id_slot": 99}, "slot"),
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


def test_the_template_gets_variables_from_flags_and_from_the_request():
    template = "{{ raise_exception('no greetings') if rude }}{{ a }} {{ enable_thinking }} {{ reasoning_effort }}"
    flags = ["--chat-template", template, "--chat-template-kwargs", '{"a": 1}', "--reasoning", "on"]
    with served("-m", TINY, *flags) as web:

        def prompt(**fields):
            return post(web, "/apply-template", messages=HELLO, **fields)["prompt"]

        assert prompt() == "1 True "
        assert prompt(chat_template_kwargs={"a": [2]}, reasoning_effort="low") == "[2] True low"
        assert prompt(reasoning_effort="none") == "1 False "
        refused = web.post(CHAT, json={"messages": HELLO, "chat_template_kwargs": {"rude": True}})
        assert "no greetings" in error_of(refused, 400)["message"]


def test_half_a_surrogate_pair_is_read_as_a_replacement_character(tiny):
    body = rb'{"content": "\ud83d\ude00 \uD83D \ude00 \\ud83d \ud83d\ud83d\ude00"}'
    tokens = tiny.post("/tokenize", content=body).json()["tokens"]
    assert post(tiny, "/detokenize", tokens=tokens)["content"] == "😀 \ufffd \ufffd \\ud83d \ufffd😀"


def test_any_bytes_come_back_as_python_would_decode_them(tiny):
    chance = random.Random(1)
    pieces = [bytes([byte]) for byte in range(256)] + [text.encode() for text in "é€😀\x85\u2028"] * 20
    data = b"".join(chance.choices(pieces, k=5000))
    response = tiny.post("/detokenize", json={"tokens": list(data)})
    assert response.json()["content"] == data.decode(errors="replace") and len(response.text.splitlines()) == 1


def test_progress_and_timings_ride_on_a_stream(tiny):
    asked = {"max_tokens": 3, "return_progress": True, "timings_per_token": True, "logit_bias": [["x", 100]]}
    chunks = json_events(tiny, CHAT, messages=user("b" * 1500), **asked)
    progress = [chunk["prompt_progress"] for chunk in chunks if "prompt_progress" in chunk]
    done = [each["processed"] for each in progress]
    assert done[0] == progress[0]["cache"]
    assert done == sorted(set(done)) and done[-1] == progress[-1]["total"] > 1500
    assert [chunk["timings"]["predicted_n"] for chunk in chunks if "timings" in chunk] == [1, 2, 3, 3]


def test_response_fields_pick_from_the_native_answer(tiny):
    fields = ["tokens_predicted", "generation_settings/mirostat", "absent"]
    answer = post(tiny, "/completion", prompt="a", n_predict=2, ignore_eos=True, mirostat=2, response_fields=fields)
    assert answer == {"tokens_predicted": 2, "generation_settings/mirostat": 2}


def test_a_gap_is_asked_for_in_the_same_way_on_three_routes(scripted, tiny):
    gap = {"input_prefix": "def f(", "input_suffix": "):<|im_end|>", "n_predict": 1}
    written = ["<|fim_prefix|>def f(<|fim_suffix|>):", *b"<|im_end|>", "<|fim_middle|>"]
    size = post(scripted, "/infill", **gap)["tokens_evaluated"]
    assert post(scripted, "/completion", prompt=written, n_predict=1)["timings"]["cache_n"] == size - 1
    ends = {"prompt": gap["input_prefix"], "suffix": gap["input_suffix"], "stream": False}
    assert post(scripted, "/v1/completions", **ends, max_tokens=1)["timings"]["cache_n"] == size - 1
    assert post(scripted, "/api/generate", **ends, options={"num_predict": 1})["prompt_eval_cached_count"] == size - 1
    more = post(scripted, "/infill", **gap, input_extra=[{"filename": "a.py", "text": "abc\n"}], prompt="x")
    assert more["tokens_evaluated"] == size + 5
    assert error_of(tiny.post("/infill", json=gap), 501)["type"] == "not_supported_error"


def test_flags_are_the_defaults_of_a_request():
    with served("-m", TINY, "--grammar", 'root ::= "ab"+', "-l", "97+100", "-n", 4, "--ignore-eos") as web:
        assert post(web, "/completion", prompt="x")["content"] == "abab"
        assert post(web, "/completion", prompt="x", n_predict=6, grammar="root ::= [a-z]+")["content"] == "aaaaaa"
