"""A question, the calls that it brings, their results and the answer, through each API's own library.

Each loop returns the calls as (name, arguments), and the last text.
"""

import json

from calling import CHAT_TOOLS, MESSAGE_TOOLS, RESPONSE_TOOLS, anthropic_of, ollama_of, openai_of, user


def chat_loop(web, stream, question, result):
    def ask():
        completions, request = (
            openai_of(web).chat.completions,
            {"model": "m", "messages": messages, "tools": CHAT_TOOLS},
        )
        if not stream:
            return completions.create(**request).choices[0]
        with completions.stream(**request) as events:
            return events.get_final_completion().choices[0]

    messages = user(question)
    first = ask()
    assert first.finish_reason == "tool_calls"
    calls = first.message.tool_calls
    messages += [first.message, *({"role": "tool", "tool_call_id": call.id, "content": result} for call in calls)]
    last = ask()
    assert last.finish_reason == "stop" and len({call.id for call in calls}) == len(calls)
    return [(call.function.name, json.loads(call.function.arguments)) for call in calls], last.message.content


def responses_loop(web, stream, question, result):
    def ask():
        responses, request = openai_of(web).responses, {"model": "m", "input": items, "tools": RESPONSE_TOOLS}
        if not stream:
            return responses.create(**request)
        with responses.stream(**request) as events:
            return events.get_final_response()

    items = user(question)
    first = ask()
    calls = [item for item in first.output if item.type == "function_call"]
    items += first.output
    items += [{"type": "function_call_output", "call_id": call.call_id, "output": result} for call in calls]
    last = ask()
    assert first.status == last.status == "completed"
    return [(call.name, json.loads(call.arguments)) for call in calls], last.output_text


def messages_loop(web, stream, question, result):
    def ask():
        api, request = anthropic_of(web).messages, {"model": "m", "max_tokens": 200, "tools": MESSAGE_TOOLS}
        if not stream:
            return api.create(**request, messages=messages)
        with api.stream(**request, messages=messages) as events:
            return events.get_final_message()

    messages = user(question)
    first = ask()
    calls = [block for block in first.content if block.type == "tool_use"]
    messages += [{"role": "assistant", "content": first.content}]
    messages += user([{"type": "tool_result", "tool_use_id": call.id, "content": result} for call in calls])
    last = ask()
    assert (first.stop_reason, last.stop_reason) == ("tool_use", "end_turn")
    assert last.usage.cache_read_input_tokens >= first.usage.input_tokens + first.usage.cache_read_input_tokens - 8
    return [(call.name, call.input) for call in calls], last.content[-1].text


def ollama_loop(web, stream, question, result):
    def ask():
        answer = ollama_of(web).chat("m", messages, tools=CHAT_TOOLS, stream=stream)
        lines = list(answer) if stream else [answer]
        assert [line.done for line in lines] == [False] * (len(lines) - 1) + [True] and lines[-1].done_reason == "stop"
        calls = [call for line in lines for call in line.message.tool_calls or []]
        return {"role": "assistant", "content": "".join(line.message.content for line in lines), "tool_calls": calls}

    messages = user(question)
    first = ask()
    functions = [call.function for call in first["tool_calls"]]
    messages += [first, *({"role": "tool", "tool_name": function.name, "content": result} for function in functions)]
    return [(function.name, function.arguments) for function in functions], ask()["content"]


LOOPS = [chat_loop, responses_loop, messages_loop, ollama_loop]
