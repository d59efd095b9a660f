"""Calls, thoughts and formats in each protocol, from a model that follows a script."""

import copy
import json
import random

import pytest
from calling import (
    CHAT,
    CHAT_TOOLS,
    HELLO,
    MESSAGE_TOOLS,
    RESPONSE_TOOLS,
    anthropic_of,
    error_of,
    json_events,
    openai_of,
    post,
    served,
    user,
)
from openai.types.responses import Response, ResponseStreamEvent
from pydantic import TypeAdapter
from scripted_model import END, RESULT, SCRIPTS, TEMPLATE, write_scripted_model
from tool_loops import LOOPS

from harness import ROOT

MESSAGES, RESPONSES = "/v1/messages", "/v1/responses"
TEMPLATES = ROOT.parent / "shared" / "data" / "chat-templates"
HUE = {
    "type": "object",
    "properties": {"hue": {"enum": ["teal", "rust"]}},
    "required": ["hue"],
    "additionalProperties": False,
}


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("loop", LOOPS)
def test_each_library_completes_a_tool_loop(scripted, loop, stream):
    assert loop(scripted, stream, "(peek)", RESULT) == ([("peek", {"path": "a.txt"})], "It says so.")
    both = [("peek", {"path": "b"}), ("put", {"path": "c", "text": "d"})]
    assert loop(scripted, stream, "(both)", RESULT) == (both, "It says so.")


def test_a_chat_stream_names_a_call_once_and_then_sends_its_arguments(scripted):
    asked = {"messages": user("(peek)"), "tools": CHAT_TOOLS}
    deltas = [chunk["choices"][0]["delta"] for chunk in json_events(scripted, CHAT, **asked)]
    assert "".join(delta.get("reasoning_content", "") for delta in deltas) == "Need the file."
    opening, *rest = (call for delta in deltas for call in delta.get("tool_calls", []))
    assert opening == {
        "index": 0,
        "id": opening["id"],
        "type": "function",
        "function": {"name": "peek", "arguments": ""},
    }
    assert len(rest) >= 3 and all(set(call) == {"index", "function"} for call in rest)
    whole = post(scripted, CHAT, **asked)
    message = whole["choices"][0]["message"]
    assert (message["reasoning_content"], message["content"]) == ("Need the file.", "Opening it.")
    assert message["tool_calls"][0]["function"]["arguments"] == "".join(call["function"]["arguments"] for call in rest)
    assert whole["usage"]["completion_tokens_details"]["reasoning_tokens"] >= 2


def test_a_message_stream_closes_each_block_before_the_next(scripted):
    response = scripted.post(
        MESSAGES + "?beta=true", json={"messages": user("(peek)"), "tools": MESSAGE_TOOLS, "stream": True}
    )
    pairs = [event.split("\n") for event in response.text.strip().split("\n\n")]
    events = [json.loads(data.removeprefix("data: ")) for _, data in pairs]
    assert [name for name, _ in pairs] == [f"event: {event['type']}" for event in events]
    steps = [(event.get("index"), event.get("delta", event).get("type", "end")) for event in events]
    assert list(dict.fromkeys(steps)) == [
        (None, "message_start"),
        *[(0, "content_block_start"), (0, "thinking_delta"), (0, "signature_delta"), (0, "content_block_stop")],
        *[(1, "content_block_start"), (1, "text_delta"), (1, "content_block_stop")],
        *[(2, "content_block_start"), (2, "input_json_delta"), (2, "content_block_stop")],
        *[(None, "end"), (None, "message_stop")],
    ]
    usage = events[0]["message"]["usage"]
    counted = anthropic_of(scripted).messages.count_tokens(model="m", messages=user("(peek)"), tools=MESSAGE_TOOLS)
    assert usage["input_tokens"] + usage["cache_read_input_tokens"] == counted.input_tokens


def test_a_response_stream_fits_the_types_of_openai_s_library(scripted):
    asked = {"input": "(peek)", "tools": [tool | {"strict": False} for tool in RESPONSE_TOOLS]}
    events = json_events(scripted, RESPONSES, **asked)
    for event in events:
        TypeAdapter(ResponseStreamEvent).validate_python(event)
    assert [event["sequence_number"] for event in events] == list(range(len(events)))
    assert events[0]["response"]["output"] == [] and events[-1]["type"] == "response.completed"
    output = events[-1]["response"]["output"]
    assert [event["item"] for event in events if event["type"] == "response.output_item.done"] == output
    assert all(event["item_id"] == output[event["output_index"]]["id"] for event in events if "item_id" in event)
    whole = Response.model_validate(post(scripted, RESPONSES, **asked))
    assert [item.type for item in whole.output] == ["reasoning", "message", "function_call"]
    assert whole.usage.input_tokens == post(scripted, RESPONSES + "/input_tokens", **asked)["input_tokens"]


def test_codex_s_kinds_of_tool(scripted):
    find = {"type": "function", "name": "find", "parameters": {"type": "object", "properties": {}}}
    tools = [{"type": "web_search"}, {"type": "custom", "name": "patch"}]
    tools.append({"type": "namespace", "name": "notes", "description": "Notes.", "tools": [find]})
    (patch,) = post(scripted, RESPONSES, input="(patch)", tools=tools)["output"]
    assert (patch["type"], patch["name"], patch["input"]) == ("custom_tool_call", "patch", "+a\n-b")
    assert json_events(scripted, RESPONSES, input="(patch)", tools=tools)[-2]["item"]["input"] == "+a\n-b"
    (found,) = post(scripted, RESPONSES, input="(find)", tools=tools)["output"]
    assert (found["type"], found["namespace"], found["name"]) == ("function_call", "notes", "find")
    result = {"type": "custom_tool_call_output", "call_id": patch["call_id"], "output": RESULT}
    answer = openai_of(scripted).responses.create(model="m", input=[*user("(patch)"), patch, result], tools=tools)
    assert answer.output_text == "It says so."
    assert (
        "stores no"
        in error_of(scripted.post(RESPONSES, json={"input": "a", "previous_response_id": "r"}), 400)["message"]
    )


def test_a_call_that_is_cut_off_streams_and_is_never_reported_as_whole(scripted):
    asked = {"messages": user("(rows)"), "input": "(rows)", "max_tokens": 50}
    *chunks, last = (chunk["choices"][0] for chunk in json_events(scripted, CHAT, **asked, tools=CHAT_TOOLS))
    pieces = [call["function"]["arguments"] for chunk in chunks for call in chunk["delta"].get("tool_calls", [])]
    assert last["finish_reason"] == "length" and len(pieces) > 45 and "".join(pieces).endswith("row row ")
    message = post(scripted, MESSAGES, **asked, tools=MESSAGE_TOOLS)
    assert (message["stop_reason"], message["content"][0]["input"]) == ("max_tokens", {})
    end = json_events(scripted, RESPONSES, **asked, tools=RESPONSE_TOOLS)[-1]
    assert (end["type"], end["response"]["output"][0]["status"]) == ("response.incomplete", "incomplete")
    line = post(scripted, "/api/chat", **asked, tools=CHAT_TOOLS, options={"num_predict": 50}, stream=False)
    assert line["done_reason"] == "length" and "tool_calls" not in line["message"]


def test_a_stop_sequence_is_named(scripted):
    message = post(scripted, MESSAGES, messages=user("(red)"), stop_sequences=["@@END"])
    assert (message["content"], message["stop_reason"]) == ([{"type": "text", "text": "red "}], "stop_sequence")
    assert message["stop_sequence"] == "@@END"


def test_a_named_tool_is_called_and_none_calls_nothing(scripted):
    asked = {"messages": user("(both)"), "input": "(both)", "parallel_tool_calls": False}  # left alone, it peeks first
    chat = post(
        scripted, CHAT, **asked, tools=CHAT_TOOLS, tool_choice={"type": "function", "function": {"name": "put"}}
    )
    message = post(scripted, MESSAGES, **asked, tools=MESSAGE_TOOLS, tool_choice={"type": "tool", "name": "put"})
    response = post(scripted, RESPONSES, **asked, tools=RESPONSE_TOOLS, tool_choice={"type": "function", "name": "put"})
    (call,), (block,), (item,) = chat["choices"][0]["message"]["tool_calls"], message["content"], response["output"]
    assert call["function"]["name"] == block["name"] == item["name"] == "put"

    both = {"messages": user("(both)"), "max_tokens": 20, "tools": CHAT_TOOLS}
    assert "tool_calls" not in post(scripted, CHAT, **both, tool_choice="none")["choices"][0]["message"]
    assert len(post(scripted, CHAT, **both, parallel_tool_calls=False)["choices"][0]["message"]["tool_calls"]) == 1


def test_one_of_two_hundred_awkward_tools_is_called(tmp_path):
    properties = {"body": {"type": "string", "maxLength": 90000}, "code": {"type": "string", "pattern": "\\d-\\w"}}
    tools = [
        {"function": {"name": f"t{i}", "parameters": {"type": "object", "properties": properties}}} for i in range(200)
    ]
    call = ["<tool_call>", '\n{"name": "t137", "arguments": {"code": "x7-ay"}}\n', "</tool_call>", END]
    model = write_scripted_model(tmp_path / "model.gguf", {"(code)": call, "(greet)": SCRIPTS["(greet)"]})
    brief = TEMPLATE.replace("tool | tojson", "tool.function.name ~ tool.function.description")  # or 38,000 tokens
    with served("-m", model, "-c", 4096, "--temp", 0, "-n", 20, "--chat-template", brief) as web:
        called, prose = (
            post(web, CHAT, messages=user(cue), tools=tools)["choices"][0] for cue in ["(code)", "(greet)"]
        )
    assert called["message"]["tool_calls"][0]["function"] == {"name": "t137", "arguments": '{"code":"x7-ay"}'}
    assert (called["finish_reason"], prose["message"]["content"]) == ("tool_calls", "Good day €")


def test_a_schema_is_enforced_in_every_protocol(tiny):
    asked = {"messages": user("Tell a story."), "input": "Tell a story.", "max_tokens": 500, "seed": 1}
    formats = [{"type": "json_schema", "json_schema": {"schema": HUE}}, {"type": "json_object", "schema": HUE}]
    flat = {"format": {"type": "json_schema", "schema": HUE}}
    texts = [
        *(post(tiny, CHAT, **asked, response_format=each)["choices"][0]["message"]["content"] for each in formats),
        post(tiny, RESPONSES, **asked, text=flat)["output"][0]["content"][0]["text"],
        post(tiny, MESSAGES, **asked, output_config=flat)["content"][0]["text"],
        post(tiny, "/completion", prompt="a", json_schema=HUE, seed=1)["content"],
        post(tiny, "/api/chat", **asked, format=HUE, options={"seed": 1}, stream=False)["message"]["content"],
    ]
    assert all(json.loads(text) in [{"hue": "teal"}, {"hue": "rust"}] for text in texts)


@pytest.mark.parametrize("think", [False, True])
def test_ollama_s_format_holds_whether_or_not_the_model_thinks(scripted, think):
    asked = {"messages": user("(ponder)"), "format": HUE, "stream": False, "options": {"num_predict": 500}}
    message = post(scripted, "/api/chat", **asked, think=think)["message"]
    assert json.loads(message["content"])["hue"] in ["teal", "rust"] and ("thinking" in message) == think


@pytest.mark.parametrize("template", ["qwen3.5", TEMPLATES / "Qwen3.5-4B.jinja"], ids=["built in", "published"])
def test_the_budget_closes_qwen_s_thought_and_its_own_closing_never_shows(tmp_path, template):
    if template != "qwen3.5" and not template.exists():
        pytest.skip(f"{template} is absent")
    items = [f"item{number} " for number in range(20)]  # cut off, the model begins them again
    model = write_scripted_model(tmp_path / "model.gguf", {"(picnic)": [*items, "</think>", "Done.", END]})
    source = template if template == "qwen3.5" else template.read_text()
    with served("-m", model, "-c", 512, "--temp", 0, "--chat-template", source) as web:
        thinking = {"type": "enabled", "budget_tokens": 16}
        thought, text = post(web, MESSAGES, messages=user("(picnic)"), max_tokens=64, thinking=thinking)["content"]
    assert thought["thinking"] == "".join(items[:16])
    assert text == {"type": "text", "text": "".join(items) + "Done."}


def test_thoughts_follow_the_budget_and_the_format(scripted):
    budget = {"type": "enabled", "budget_tokens": 16}
    asked = {"messages": user("(muse)"), "max_tokens": 64, "grammar": 'root ::= "Done."'}
    thought, text = post(scripted, MESSAGES, **asked, thinking=budget)["content"]
    assert (thought["thinking"].count("hm"), text) == (16, {"type": "text", "text": "Done."})

    def message(**options):
        return post(scripted, CHAT, messages=user("(ponder)"), **options)["choices"][0]["message"]

    assert (message()["reasoning_content"], message()["content"]) == ("Let me see.", "Four it is.")
    assert message(reasoning_format="none") == {
        "role": "assistant",
        "content": "<think>\nLet me see.\n</think>\n\nFour it is.",
    }


def assert_same_prompt(web, chat, path, **body):
    """Only a prompt that is the same up to its last token comes from the cache up to there."""
    size = post(web, CHAT, **chat, max_tokens=1)["usage"]["prompt_tokens"]
    usage = post(web, path, **body, max_tokens=1)["usage"]
    if path == MESSAGES:
        assert (usage["input_tokens"], usage["cache_read_input_tokens"]) == (1, size - 1)
    else:
        assert (usage["input_tokens"], usage["input_tokens_details"]["cached_tokens"]) == (size, size - 1)
    return post(web, "/apply-template", **chat)["prompt"]


@pytest.fixture(scope="module", params=["own", "Qwen3.5-4B", "ibm-granite-granite-4.1"])
def templated(request, scripted, scripted_file):
    template = TEMPLATES / f"{request.param}.jinja"
    if request.param == "own":
        yield scripted
    elif not template.exists():
        pytest.skip(f"{template} is absent")
    else:
        with served("-m", scripted_file, "-c", 4096, "--chat-template-file", template) as web:
            yield web


def test_codex_s_developer_messages_open_the_prompt_in_order(templated):
    rules = [{"role": "developer", "content": "Use tabs."}, {"role": "developer", "content": "No emoji."}]
    chat = {"messages": [{"role": "system", "content": "Be brief."}, *rules, *user("Hi.")]}
    prompt = assert_same_prompt(templated, chat, RESPONSES, instructions="Be brief.", input=[*rules, *user("Hi.")])
    assert prompt.count("system") == 1
    assert prompt.index("Be brief.") < prompt.index("Use tabs.") < prompt.index("No emoji.") < prompt.index("Hi.")


def test_one_history_gives_one_prompt_in_each_protocol_whatever_claude_code_s_checksum(templated):
    call = {"name": "peek", "arguments": '{"path":"a.txt"}'}
    history = [{"role": "system", "content": "Be brief."}, *user("Open a.txt.")]
    history += [
        {"role": "assistant", "reasoning_content": "Need the file.", "tool_calls": [{"id": "c1", "function": call}]}
    ]
    history += [
        {"role": "tool", "tool_call_id": "c1", "content": [{"type": "text", "text": "beta"}, {"type": "image_url"}]}
    ]
    chat = {"messages": history, "tools": CHAT_TOOLS}

    used = [{"type": "thinking", "thinking": "Need the file.", "signature": ""}]
    used += [{"type": "tool_use", "id": "c1", "name": "peek", "input": {"path": "a.txt"}}]
    result = {
        "type": "tool_result",
        "tool_use_id": "c1",
        "content": [{"type": "text", "text": "beta"}, {"type": "image"}],
    }
    messages = [*user("Open a.txt."), {"role": "assistant", "content": used}, *user([result])]
    for checksum in ["00001", "00002"]:
        texts = [f"x-anthropic-billing-header: cc_version=2.1.{checksum}; cch={checksum};", "Be brief."]
        system = [{"type": "text", "text": text, "cache_control": {"type": "ephemeral"}} for text in texts]
        prompt = assert_same_prompt(templated, chat, MESSAGES, system=system, messages=messages, tools=MESSAGE_TOOLS)
    assert "beta" in prompt and "image" in prompt and ("Need the file." in prompt or "start_of_role" in prompt)

    items = [
        *user("Open a.txt."),
        {"type": "reasoning", "content": [{"type": "reasoning_text", "text": "Need the file."}]},
    ]
    output = [{"type": "input_text", "text": "beta"}, {"type": "input_image"}]
    items += [{"type": "function_call", "call_id": "c1", **call}]
    items += [{"type": "function_call_output", "call_id": "c1", "output": output}]
    assert_same_prompt(templated, chat, RESPONSES, instructions="Be brief.", input=items, tools=RESPONSE_TOOLS)


def test_gemma_s_template_takes_thousands_of_messages(scripted_file):
    if not TEMPLATES.exists():
        pytest.skip(f"{TEMPLATES} is absent")
    call = {"role": "assistant", "tool_calls": [{"id": "c", "function": {"name": "peek", "arguments": "{}"}}]}
    turn = [*user("Look."), call, {"role": "tool", "content": "alpha"}, {"role": "assistant", "content": "So."}]
    template = TEMPLATES / "google-gemma-4-31B-it.jinja"
    with served("-m", scripted_file, "-c", 512, "--chat-template-file", template) as web:
        assert post(web, "/apply-template", messages=turn * 1000, tools=CHAT_TOOLS)["prompt"].count("alpha") == 1000


def test_a_tool_s_schema_reaches_the_prompt_in_the_order_written(scripted):
    parameters = {"type": "object", "properties": {"zebra": {"maximum": 1.5}, "ant": {"enum": [None, "é\n"]}}}
    tools = [{"type": "function", "function": {"name": "a", "parameters": parameters}}]
    assert (
        json.dumps(parameters, ensure_ascii=False)
        in post(scripted, "/apply-template", messages=HELLO, tools=tools)["prompt"]
    )


def places(value):
    """Each container within `value` with each of its keys."""
    for key in list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else []:
        yield value, key
        yield from places(value[key])


def test_a_request_with_any_value_replaced_is_answered_or_refused_in_json(scripted):
    call = {"id": "c", "type": "function", "function": {"name": "peek", "arguments": "{}"}}
    history = [*user([{"type": "text", "text": "(greet)"}]), {"role": "assistant", "tool_calls": [call]}]
    history += [{"role": "tool", "tool_call_id": "c", "content": "a"}]
    blocks = [{"role": "assistant", "content": [{"type": "tool_use", "id": "c", "name": "peek", "input": {}}]}]
    blocks += user([{"type": "tool_result", "tool_use_id": "c", "content": [{"type": "text", "text": "(greet)"}]}])
    items = [*user("(greet)"), {"type": "function_call", "call_id": "c", "name": "peek", "arguments": "{}"}]
    common = {"stop": ["x"], "seed": 1, "top_k": 3, "stream": False, "tool_choice": {"type": "auto"}}
    bodies = {
        CHAT: {
            "messages": history,
            "tools": CHAT_TOOLS[:1],
            "logit_bias": [[1, 1]],
            "response_format": {"type": "text"},
        },
        MESSAGES: {"messages": blocks, "system": "a", "tools": MESSAGE_TOOLS[:1], "thinking": {"type": "adaptive"}},
        RESPONSES: {"input": items, "tools": RESPONSE_TOOLS[:1], "reasoning": {"effort": "low"}},
        "/api/chat": {"messages": history, "think": True, "format": "", "options": {"seed": 1, "stop": ["x"]}},
        "/api/generate": {"prompt": "(greet)", "system": "a", "context": [1, 2], "options": {"seed": 1}},
        "/completion": {"prompt": [1, "(greet)"], "n_probs": 1, "samplers": ["top_k"], "response_fields": ["content"]},
    }
    chance = random.Random(1)
    strays = [None, True, -1, 0, 2**63, -1e308, 1e-320, "", "\0", "text", [], [[]], [None], {}, {"type": []}]
    for path, good in bodies.items():
        for _ in range(60):
            body = copy.deepcopy(good | common)
            holder, key = chance.choice(list(places(body)))
            holder[key] = chance.choice(strays)
            body["max_tokens"] = 2
            if isinstance(body.get("options"), dict):
                body["options"]["num_predict"] = 2
            response = scripted.post(path, json=body)
            assert response.status_code == 200 or error_of(response, 400), (path, body)
        assert post(scripted, path, **good | common, max_tokens=2)
