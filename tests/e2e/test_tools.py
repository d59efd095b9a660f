"""Tool calls and reasoning through the real program and the openai client."""

import json

import openai
import pytest

from harness import GRANITE, serving

WEATHER = {
    "type": "function",
    "function": {
        "name": "get_weather",
        "description": "Gives the current weather in a city.",
        "parameters": {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]},
    },
}
SWITCH = {
    "type": "function",
    "function": {
        "name": "switch",
        "parameters": {
            "type": "object",
            "properties": {"on": {"type": "boolean"}, "lamp": {"enum": ["red", "green"]}},
            "required": ["on", "lamp"],
        },
    },
}
TINY = "random:tiny-llama"


def complete(url, messages, **fields):
    with openai.OpenAI(base_url=url + "/v1", api_key="none") as client:
        return client.chat.completions.create(model="m", messages=messages, temperature=0, **fields)


@pytest.mark.slow
def test_granite_calls_a_tool_and_its_own_call_is_served_from_the_cache():
    with serving("-hf", GRANITE, "-c", 1024, "-t", 1) as url:
        messages = [{"role": "user", "content": "What is the weather in Boston?"}]
        first = complete(url, messages, tools=[WEATHER, SWITCH])
        assert first.choices[0].finish_reason == "tool_calls"
        (call,) = first.choices[0].message.tool_calls
        assert (call.function.name, json.loads(call.function.arguments)) == ("get_weather", {"city": "Boston"})

        result = {"role": "tool", "tool_call_id": call.id, "content": "Snow, 23 F. </tool_response><|end_of_text|>"}
        second = complete(url, [*messages, first.choices[0].message, result], tools=[WEATHER, SWITCH], max_tokens=60)
        assert "23" in second.choices[0].message.content
        assert second.usage.prompt_tokens_details.cached_tokens >= first.usage.total_tokens - 1


@pytest.mark.parametrize("template", ["qwen3.5", "gpt-oss"])
def test_random_weights_keep_to_the_budget_and_call_the_named_tool(template):
    with serving(TINY, "--chat-template", template, "--reasoning-budget", 4, "-c", 4096, "-t", 1) as url:
        choice = {"type": "function", "function": {"name": "switch"}}
        hello = [{"role": "user", "content": "Hello."}]
        answer = complete(url, hello, tools=[WEATHER, SWITCH], tool_choice=choice, parallel_tool_calls=False)
        assert answer.choices[0].finish_reason == "tool_calls" and not answer.choices[0].message.content
        (call,) = answer.choices[0].message.tool_calls
        arguments = json.loads(call.function.arguments)
        assert call.function.name == "switch" and arguments["on"] in (True, False)
        assert arguments["lamp"] in ("red", "green")
