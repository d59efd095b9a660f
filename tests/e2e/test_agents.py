"""Real agents against the server, each with an empty environment and home, where there is no network but loopback.

HEARTH_AGENTS names a Python environment that has `openai-agents`, `openai-codex` and `claude-agent-sdk`.
"""

import contextlib
import json
import os
import re
import subprocess
from pathlib import Path

import pytest
from calling import WITHOUT_NETWORK, served, started
from scripted_model import END, RESULT, SCRIPTS, write_scripted_model
from tool_loops import LOOPS

from harness import GRANITE

pytestmark = pytest.mark.slow

REAL_MODEL = ["-hf", GRANITE, "--offline", "--temp", 0, "-n", 200]

EDITING_AGENT = '''
import pathlib, sys
from agents import Agent, Runner, function_tool, set_default_openai_api, set_tracing_disabled

@function_tool
def replace_in_file(path: str, old: str, new: str) -> str:
    """Replace the text `old` by `new` in a file."""
    file = pathlib.Path(pathlib.Path(path).name)
    file.write_text(file.read_text().replace(old, new))
    return "The file has been changed."

set_tracing_disabled(True)
set_default_openai_api(sys.argv[1])
agent = Agent(name="editor", model="hearth", tools=[replace_in_file])
print(Runner.run_sync(agent, 'In the file note.txt, replace "Monday" by "Friday".').final_output)
'''


def installed(pattern):
    found = list(Path(os.environ["HEARTH_AGENTS"]).glob(pattern)) if "HEARTH_AGENTS" in os.environ else []
    return found[0] if found else pytest.skip(f"HEARTH_AGENTS has no {pattern}")


class Island:
    """A server in a network namespace of its own, and a folder to work in."""

    def __init__(self, server, url, folder):
        self.server, self.url, self.home, self.work = server, url, folder / "home", folder / "work"
        self.home.mkdir()
        self.work.mkdir()

    def run(self, *command, **environment):
        beside = ["nsenter", "--target", self.server.pid, "--user", "--net", "--preserve-credentials"]
        variables = [
            f"{name}={value}" for name, value in {"HOME": self.home, "PATH": os.defpath, **environment}.items()
        ]
        words = [str(word) for word in [*beside, "env", "-i", *variables, *command]]
        result = subprocess.run(words, cwd=self.work, input="", capture_output=True, text=True, timeout=3000)
        assert result.returncode == 0, result
        return result.stdout

    def assert_last_request_went_on_from_the_one_before(self):
        self.server.terminate()
        pattern = r"prompt eval time =[^/]*/ *(\d+) tokens.*?after (\d+) from the cache"
        requests = [tuple(map(int, pair)) for pair in re.findall(pattern, self.server.stderr.read(), re.DOTALL)]
        print("tokens processed and cached:", requests)
        assert len(requests) >= 2 and requests[-1][1] >= 0.98 * sum(requests[-2])


@contextlib.contextmanager
def island(folder, *flags):
    with started(*flags, "-c", 131072 if "-m" in flags else 32768, launcher=WITHOUT_NETWORK) as (server, url):
        yield Island(server, url, folder)


def codex(place, *arguments):
    provider = f'{{name="Hearth", base_url="{place.url}/v1", env_key="HEARTH_KEY", wire_api="responses"}}'
    settings = ["-c", "model_provider=hearth", "-c", f"model_providers.hearth={provider}", "-m", "hearth"]
    program = installed("lib/*/site-packages/codex_cli_bin/bin/codex")
    return place.run(program, "exec", *settings, "--skip-git-repo-check", *arguments, HEARTH_KEY="none")


def claude(place, *arguments):
    program = installed("lib/*/site-packages/claude_agent_sdk/_bundled/claude")
    variables = {"ANTHROPIC_BASE_URL": place.url, "ANTHROPIC_AUTH_TOKEN": "none", "ANTHROPIC_MODEL": "hearth"}
    variables |= {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": 1, "CLAUDE_CODE_MAX_OUTPUT_TOKENS": 200}
    return place.run(program, "-p", *arguments, **variables)


def calling_once(folder, name, arguments):
    """The flags for a model that makes this call, and answers once the result has reached it."""
    call = f"\n{json.dumps({'name': name, 'arguments': arguments})}\n"
    scripts = {"(look)": ["<think>", "First, read.", "</think>", "<tool_call>", call, "</tool_call>", END]}
    return [
        "-m",
        write_scripted_model(folder / "model.gguf", scripts | {RESULT: SCRIPTS[RESULT]}),
        "--top-k",
        1,
        "-n",
        20,
    ]


@pytest.mark.parametrize("api", ["chat_completions", "responses"])
def test_an_agent_edits_a_file(tmp_path, api):
    python = installed("lib/*/site-packages/agents").parents[3] / "bin" / "python"
    with island(tmp_path, *REAL_MODEL) as place:
        (place.work / "note.txt").write_text("We meet on Monday.\n")
        place.run(python, "-c", EDITING_AGENT, api, OPENAI_BASE_URL=place.url + "/v1", OPENAI_API_KEY="none")
        assert (place.work / "note.txt").read_text() == "We meet on Friday.\n"


@pytest.mark.parametrize(
    ("agent", "tool", "arguments"),
    [(codex, "exec_command", {"cmd": "cat note.txt"}), (claude, "Read", {"file_path": "note.txt"})],
)
def test_a_coding_agent_runs_the_call_that_it_is_given(tmp_path, agent, tool, arguments):
    with island(tmp_path, *calling_once(tmp_path, tool, arguments)) as place:
        (place.work / "note.txt").write_text(RESULT)
        assert agent(place, "(look)").strip() == "It says so."
        place.assert_last_request_went_on_from_the_one_before()


@pytest.mark.parametrize(
    ("agent", "first", "again"), [(codex, [], ["resume", "--last"]), (claude, ["--tools=Read"], ["--tools=Read", "-c"])]
)
def test_a_coding_agent_s_second_turn_comes_from_the_cache(tmp_path, agent, first, again):
    with island(tmp_path, *REAL_MODEL) as place:
        assert agent(place, *first, "What is the capital of France? Use no tool.").strip()
        assert agent(place, *again, "And of Italy?").strip()
        place.assert_last_request_went_on_from_the_one_before()


@pytest.fixture(scope="module")
def granite():
    with served("-hf", GRANITE, "--temp", 0, "-c", 2048) as web:
        yield web


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("loop", LOOPS)
def test_each_library_completes_a_tool_loop_with_a_real_model(granite, loop, stream):
    ((name, arguments),), text = loop(granite, stream, "What does the file a.txt say?", "The tide is at noon.")
    assert (name, arguments["path"]) == ("peek", "a.txt") and "noon" in text
