"""Ollama's chat and generate, through its own client."""

import datetime
import json

import ollama
import pytest
from calling import HELLO, TINY, error_of, ollama_of, post, served, user


def test_a_chat_streams_unless_told_not_to(scripted):
    response = scripted.post("/api/chat", content=json.dumps({"model": "mine:1b", "messages": user("(greet)")}))
    *lines, last = map(json.loads, response.text.splitlines())
    assert response.headers["content-type"] == "application/x-ndjson"
    assert [line["message"]["content"] for line in lines] == ["Good", " day", " €"]
    assert (last["model"], last["done"], last["done_reason"], last["eval_count"]) == ("mine:1b", True, "stop", 4)
    assert last["total_duration"] >= last["prompt_eval_duration"] + last["eval_duration"] > 0
    age = datetime.datetime.now(datetime.UTC) - datetime.datetime.fromisoformat(last["created_at"])
    assert abs(age) < datetime.timedelta(minutes=30)

    whole = ollama_of(scripted).chat("m", user("(greet)"), logprobs=True, top_logprobs=2, options={"unheard_of": 1})
    assert (whole.message.content, whole.prompt_eval_count) == ("Good day €", last["prompt_eval_count"])
    assert [(each.token, len(each.top_logprobs)) for each in whole.logprobs[:2]] == [("Good", 2), (" day", 2)]


def test_thinking(scripted, tiny):
    client = ollama_of(scripted)
    for think in [None, True, "high"]:
        message = client.chat("m", user("(ponder)"), think=think).message
        assert (message.thinking, message.content) == ("Let me see.", "Four it is.")
    answer = client.generate("m", "(ponder)")
    assert (answer.thinking, answer.response) == ("Let me see.", "Four it is.")
    on, off = (client.chat("m", user("(greet)"), think=think).prompt_eval_count for think in [True, False])
    assert off > on
    with pytest.raises(ollama.ResponseError, match="does not support thinking"):
        ollama_of(tiny).chat("m", HELLO, think=True)


@pytest.mark.parametrize("think", [True, False])
def test_a_format_holds_with_and_without_thoughts(scripted, think):
    schema = {"type": "object", "properties": {"hue": {"enum": ["teal", "rust"]}}, "required": ["hue"]}
    asked = {"think": think, "format": schema | {"additionalProperties": False}, "options": {"num_predict": 500}}
    message = ollama_of(scripted).chat("m", user("(ponder)"), **asked).message
    assert json.loads(message.content)["hue"] in ["teal", "rust"] and bool(message.thinking) == think


def test_generate_raw_templated_and_from_a_context(tiny):
    client, options = ollama_of(tiny), {"seed": 1, "num_predict": 8}
    first = client.generate("m", "Hello", system="Be brief.", options=options)
    prompt = post(tiny, "/apply-template", messages=[{"role": "system", "content": "Be brief."}, *HELLO])["prompt"]
    raw = client.generate("m", prompt, raw=True, options=options)
    assert (raw.response, raw.context, first.done_reason) == (first.response, None, "length")
    assert post(tiny, "/detokenize", tokens=first.context)["content"] == prompt + first.response
    *_, second = client.generate("m", "More", context=first.context, options=options, stream=True)
    assert second.context[: len(first.context)] == first.context and len(second.context) == second.prompt_eval_count + 8


def test_the_defaults_are_ollama_s(tiny):
    def native(**settings):
        return post(tiny, "/completion", prompt="abc", seed=1, n_predict=60, **settings)["content"]

    text = ollama_of(tiny).generate("m", "abc", raw=True, options={"seed": 1, "num_predict": 60}).response
    assert text == native(top_p=0.9, min_p=0) != native()


def test_old_messages_are_dropped_only_on_request():
    history = [*user("pear " * 40), {"role": "assistant", "content": "Yes."}] * 3 + HELLO
    with served("-m", TINY, "-c", 512) as web:
        asked = {"messages": history, "options": {"num_predict": 1}, "stream": False}
        assert "exceeds the available context size" in error_of(web.post("/api/chat", json=asked), 400)
        assert post(web, "/api/chat", **asked, truncate=True)["prompt_eval_count"] < 512


def test_an_empty_request_loads_and_a_bad_one_is_explained(tiny):
    client = ollama_of(tiny)
    assert client.chat("m").done_reason == client.generate("m").done_reason == "load"
    assert tiny.get("/").text == "Ollama is running" and tiny.head("/").status_code == 200
    for path, body, named in [
        ("/api/chat", {"messages": [{"role": "user", "images": ["AAAA"]}]}, "image"),
        ("/api/chat", {"messages": HELLO, "format": "yaml"}, "format"),
        ("/api/chat", {"messages": HELLO, "options": {"temperature": "hot"}}, "temperature"),
        ("/api/generate", {"prompt": "a", "template": "{{ .System }}"}, "template"),
        ("/api/generate", {"prompt": "a", "images": ["AAAA"]}, "image"),
    ]:
        assert named in error_of(tiny.post(path, json=body), 400)
