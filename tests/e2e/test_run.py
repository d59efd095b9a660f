"""`hearth run`, with arguments, pipes and a terminal."""

import os
import re

import openai
import pexpect
import pytest

from harness import BIN, HEARTH, SMOLLM, hearth, refusal, run, serving

TINY = "random:tiny-llama"
QUESTION = "What is the capital of France?"
SPEED = r"\[ Prompt: [\d.]+ t/s \| Generation: [\d.]+ t/s \]"


def answer(*arguments, stdin=""):
    return hearth("run", TINY, "--seed", 1, "-n", 24, "--ignore-eos", *arguments, stdin=stdin)


def test_a_real_model_answers_and_the_openai_client_gets_the_same_answer():
    result = run(HEARTH, "run", "-hf", SMOLLM, "-st", "-p", QUESTION, "--seed", 7, "-n", 40)
    assert "Paris" in result.stdout
    assert re.search(SPEED, result.stderr)
    with serving("-hf", SMOLLM) as url:
        reply = openai.OpenAI(base_url=url + "/v1", api_key="none").chat.completions.create(
            model=SMOLLM, messages=[{"role": "user", "content": QUESTION}], seed=7, max_tokens=40
        )
    assert reply.choices[0].message.content + "\n" == result.stdout


def test_a_seed_gives_one_text_at_any_thread_count_and_step_size():
    text = answer("-p", QUESTION)
    assert answer("-p", QUESTION, "-t", 1, "-ub", 3) == text
    assert answer("-p", QUESTION, "-t", 3, "--direct-io", "--no-mmap") == text
    assert answer("-p", QUESTION, "--seed", 2) != text


def test_a_prompt_may_come_from_a_flag_a_file_or_a_pipe(tmp_path):
    text = answer("-st", "-p", r"one\n\ntwo")
    saved = tmp_path / "prompt.txt"
    saved.write_bytes(b"\xef\xbb\xbfone\r\n\r\ntwo\r\n")
    assert answer("-f", saved) == text
    assert answer(stdin="one\n\ntwo\n") == text
    assert answer("-p", "two", stdin="one\n") == text
    assert answer("-st", "-p", r"one\n\ntwo", stdin="left for the calling script") == text
    assert "no prompt" in refusal("run", TINY)


def test_plain_text_is_continued_without_the_template():
    arguments = ["run", "-hf", SMOLLM, "-no-cnv", "-p", "1, 2, 3, 4,", "--temp", 0, "-n", 12]
    assert hearth(*arguments).startswith("1, 2, 3, 4, 5, 6, 7")
    assert hearth(*arguments, "--no-display-prompt", "-r", ", 7") == " 5, 6\n"


def test_a_prompt_beyond_the_context_is_refused_and_an_answer_beyond_it_is_marked():
    assert "context size (256 tokens)" in refusal("run", TINY, "-c", 256, stdin="pear " * 600)
    assert "cut short" in run(HEARTH, "run", TINY, "-c", 256, "-p", "Hi", "--ignore-eos").stderr


def test_thoughts_are_kept_apart_from_the_answer():
    template = "{{ messages[-1].content }}{% if add_generation_prompt %}<think>{% endif %}{# </think> #}"
    flags = [
        "-m",
        TINY,
        "-p",
        "Hi",
        "--chat-template",
        template,
        "--reasoning-budget",
        3,
        "-n",
        20,
        "-l",
        f"{ord('q')}+20",
    ]
    thought = "[Start thinking]\nqqq\n[End thinking]\n\n"
    result = run(HEARTH, "run", *flags)
    assert re.fullmatch("q+\n", result.stdout) and thought in result.stderr
    assert run(BIN / "llama-cli", *flags).stdout.startswith(thought + result.stdout)
    assert "\x1b[2m[Start thinking]\n\x1b[0m" in run(HEARTH, "run", *flags, "--color").stderr


def test_piped_lines_take_quotes_globs_and_escapes_as_asked(tmp_path):
    def prompts(*flags, stdin):
        template = ["--chat-template", "{{ messages[-1].content }}", "--verbose-prompt"]
        return re.findall(
            'prompt: "(.*)"', run(HEARTH, "run", TINY, "-i", "-n", 1, *template, *flags, stdin=stdin).stderr
        )

    (tmp_path / "a.h").write_text("one")
    typed = f'"""a\r\n\r\n/b"""\r\n/glob {tmp_path}/*.h\nc'
    assert prompts(stdin=typed) == [r"a\n\n/b", rf"{tmp_path}/a.h:\none\n\nc"]
    assert prompts("-p", r"a\n", "--no-escape", "-mli", stdin="b\nc\\\n") == [r"a\\n", r"b\nc"]


class Terminal:
    def __init__(self, *arguments):
        environment = {**os.environ, "TERM": "xterm", "LC_ALL": "C"}
        self.child = pexpect.spawn(
            HEARTH, ["run", *map(str, arguments)], env=environment, encoding="utf-8", timeout=120
        )
        self.child.expect("Type a message")
        self.wait_for_prompt()

    def wait_for_prompt(self):
        self.child.expect_exact("\n> ")
        self.child.waitnoecho()
        return self.child.before

    def say(self, keys):
        """The answer to a line, and the warnings before it."""
        self.child.send(keys + "\r")
        self.child.expect(SPEED)
        text = self.child.before.split("\r\n", keys.count("\r") + 1)[-1]
        self.wait_for_prompt()
        return text

    def command(self, line):
        self.child.send(line + "\r")
        return self.wait_for_prompt()

    def leave(self, keys):
        self.child.send(keys)
        self.child.expect(pexpect.EOF)
        return self.child.wait()


@pytest.fixture
def terminal():
    opened = []

    def start(*arguments):
        opened.append(Terminal(*arguments))
        return opened[-1]

    yield start
    for each in opened:
        each.child.close(force=True)


def test_a_chat_remembers_until_it_is_cleared(terminal):
    chat = terminal("-hf", SMOLLM, "--temp", 0, "-n", 24)
    chat.say("My dog is called Biscuit.")
    remembered = chat.say("What is my dog called?")
    assert "Biscuit" in remembered
    assert chat.say("/regen") == remembered
    chat.command("/clear")
    assert "Biscuit" not in chat.say("What is my dog called?")
    assert chat.leave("/exit\r") == 0


def test_lines_can_be_edited_recalled_continued_and_read_from_a_file(terminal, tmp_path):
    chat = terminal(TINY, "--seed", 1, "-n", 16, "--ignore-eos")

    def afresh(keys):
        chat.command("/clear")
        return chat.say(keys)

    text = afresh("crème")
    assert afresh("\x1b[A\x1b[A") == text
    assert afresh("rèmex\x7f\x01c") == text
    assert afresh("crme") != text

    text = afresh("a\\\r\\\rb")
    (tmp_path / "a.txt").write_text("a")
    chat.command("/clear")
    chat.command(f"/read {tmp_path}/a.txt")
    assert chat.say("b") == text
    assert "error: " in chat.command(f"/read {tmp_path}/missing.txt")
    assert chat.leave("\x04") == 0


def test_ctrl_c_stops_an_answer_and_not_the_chat(terminal):
    chat = terminal("-hf", SMOLLM, "--temp", 0, "--ignore-eos", "-c", 8192)
    chat.child.send(QUESTION + "\r")
    chat.child.expect("Paris")
    chat.child.sendintr()
    chat.child.expect(SPEED)
    assert "cut short" not in chat.child.before
    chat.wait_for_prompt()
    chat.child.send("half a line")
    chat.child.expect("half a line")
    chat.child.sendintr()
    assert "Ctrl-D" in chat.wait_for_prompt()
    assert chat.leave("\x04") == 0


def test_a_full_context_drops_the_oldest_turns_and_says_so(terminal):
    chat = terminal(TINY, "-c", 256, "-n", 8, "--ignore-eos")
    said = [chat.say(f"message {number}") for number in range(10)]
    assert "dropped" not in said[1]
    assert any("context of 256 tokens is full" in text and "dropped" in text for text in said)
    assert "exceeds the available context" in chat.command("x" * 300)
    assert "error" not in chat.say("still there?")


def test_a_model_cannot_send_escape_sequences_to_the_terminal(terminal):
    only_escapes = [TINY, "-l", f"{0x1B}+100", "-n", 4]
    assert hearth("run", *only_escapes, "-p", "Hi") == "\x1b" * 4 + "\n"
    assert terminal(*only_escapes).say("Hi").strip() == ""
