"""The program's front door: help, flags as llama.cpp's users write them, and files that are no model."""

import re

import openai
import pytest

from harness import hearth, refusal, serving

TINY = "random:tiny-llama"


def test_the_bare_program_gives_examples_and_each_command_has_help():
    overview = hearth()
    assert "hearth run -hf" in overview
    commands = re.findall(r"^  (\w+)  +[A-Z]", overview, re.MULTILINE)
    assert {"run", "serve", "bench", "perplexity"} <= set(commands)
    for command in commands:
        assert hearth(command, "--help").startswith(f"Usage: hearth {command}")
    assert re.fullmatch(r"hearth \d+\.\d+\.\d+ \(build \d+, commit \w+\)\n", hearth("--version"))


def test_devices_are_listed_without_a_model(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert hearth("serve", "--list-devices") == "Available devices:\n  (none)\n"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["chat"], "'chat' is not a command"),
        (["-m", "a.gguf"], "as in: hearth run -m"),
        (["run", "gemma4:31b"], "-hf OWNER/REPO"),
        (["run"], "name a model"),
        (["run", TINY, "--bogus"], "invalid argument: --bogus"),
        (["run", TINY, "hello"], "unexpected argument 'hello'"),
        (["run", "-m", "missing.gguf"], "missing.gguf"),
        (["run", "random:nothing"], "nothing"),
        (["serve", TINY, "--lora", "a.gguf"], "--lora is not supported"),
        (
            ["serve", TINY, "--port", 0, "--chat-template-kwargs", "{a:1}"],
            "--chat-template-kwargs: the JSON is malformed",
        ),
    ],
)
def test_a_bad_command_line_gives_one_line(arguments, words):
    assert words in refusal(*arguments)


def chat_completion(url, **fields):
    client = openai.OpenAI(base_url=url + "/v1", api_key="none")
    messages = [{"role": "user", "content": "Hi"}]
    return client.chat.completions.create(model="any", messages=messages, extra_body=fields).model_dump()


def test_a_server_starts_with_llama_servers_flags():
    flags = "--no-mmap -ngl all -fit off -c 32768 --jinja --flash-attn on --direct-io --no-mmproj --alias tiny -n 3"
    with serving("-m", TINY, *flags.split()) as url:
        reply = chat_completion(url, ignore_eos=True)
    assert reply["model"] == "tiny"
    assert reply["usage"]["completion_tokens"] == 3


def test_template_variables_from_flags_are_defaults_that_a_request_overrides():
    template = "{{ 'x' * (20 if enable_thinking else 10) }}{{ 'y' * extra }}"
    flags = ["--chat-template", template, "--reasoning", "off", "--chat-template-kwargs", '{"extra": 3}', "-n", 1]
    with serving(TINY, *flags) as url:
        usual = chat_completion(url)["usage"]["prompt_tokens"]
        thinking = chat_completion(url, chat_template_kwargs={"enable_thinking": True})["usage"]["prompt_tokens"]
        shorter = chat_completion(url, chat_template_kwargs={"extra": 0})["usage"]["prompt_tokens"]
    assert (thinking - usual, shorter - usual) == (10, -3)


@pytest.fixture(scope="module")
def good_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "tiny.gguf"
    hearth("quantize", TINY + ":F16", path, "Q8_0")
    assert hearth("run", path, "-p", "Hi", "-n", 1)
    return path.read_bytes()


LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 1000000\n"


@pytest.mark.parametrize("command", [["run", "-p", "Hi"], ["serve", "--port", 0], ["bench"], ["perplexity"]])
@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda good: b"", "empty"),
        (lambda good: good[:200], "cut short"),
        (lambda good: good[:-100], "cut short"),
        (lambda good: LFS_POINTER, "LFS pointer"),
        (lambda good: b"<!DOCTYPE html>\n<html><body>Sign in</body></html>", "web page"),
        (lambda good: good.replace(b"llama", b"okapi"), "okapi"),
    ],
)
def test_a_file_that_is_no_model_gives_one_line_naming_the_cause(tmp_path, good_file, command, spoil, words):
    path = tmp_path / "model.gguf"
    path.write_bytes(spoil(good_file))
    assert words in refusal(*command, "-m", path).replace(str(tmp_path), "")
