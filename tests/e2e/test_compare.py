"""`hearth compare`, against servers that answer as they are told. Only the speeds that they report are checked."""

import csv
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from harness import hearth, refusal

QUICK = ["-r", 3, "-np", 1, "-n", 4, "-p", 12]


class Server:
    """Speaks llama-server's API, or Ollama's, and notes each request in a log that it shares."""

    def __init__(self, log, name, rates=(100,), ollama=False, strict=False, drafts=False, params=None, ending=True):
        self.__dict__.update(locals())
        self.loaded = True
        self.keys = set()
        self.answers = 0
        outer = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self, body=None):
                outer.keys.add(self.headers["Authorization"])
                status, text = outer.reply(self.path.split("?")[0], body)
                self.send_response(status)
                self.end_headers()
                self.wfile.write((text if isinstance(text, str) else json.dumps(text)).encode())

            def do_POST(self):
                self.do_GET(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))

            def log_message(self, *_):
                pass

        self.http = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"127.0.0.1:{self.http.server_port}"
        threading.Thread(target=self.http.serve_forever, args=[0.01], daemon=True).start()

    def reply(self, path, body):
        if path == ("/api/chat" if self.ollama else "/v1/chat/completions"):
            if self.strict and "top_k" in body:
                return 400, {"error": {"message": "unknown field"}}
            if body["model"] != self.name:
                return 404, {"error": "no such model"}
            return 200, self.answer(body)
        if path == "/api/generate" and self.ollama:
            self.loaded = False
            self.log.append((self.name, "unload"))
        entry = {"name": self.name, "id": self.name, "context_length": 4096}
        routes = {
            "/api/version": {"version": "0.30.0"},
            "/api/tags": {"models": [entry]},
            "/api/ps": {"models": [entry] if self.loaded else []},
            "/api/show": {"parameters": "top_k      64\nstop  x"},
            "/api/generate": {},
        }
        if not self.ollama:
            defaults = {"n_ctx": 4096, "params": {"top_k": 40, "temperature": 0.800000011920929} | (self.params or {})}
            routes = {"/props": {"default_generation_settings": defaults}, "/v1/models": {"data": [entry]}}
        return (200, routes[path]) if path in routes else (404, "")

    def answer(self, body):
        self.log.append((self.name, body))
        self.loaded = True
        rate = self.rates[self.answers % len(self.rates)]
        self.answers += 1
        if self.ollama:
            last = {"done": True, "eval_count": 4, "eval_duration": round(4e9 / rate), "prompt_eval_count": 20}
            return "\n".join(map(json.dumps, [{"message": {"thinking": "a"}}, {"message": {"content": ""}, **last}]))
        timings = {"predicted_per_second": rate} | ({"draft_n": 4, "draft_n_accepted": 3} if self.drafts else {})
        chunks = [
            {"choices": [{"delta": {"content": "a"}}]},
            {"choices": [{"delta": {}, "finish_reason": "length"}]},
            {"choices": [], "usage": {"prompt_tokens": 20, "completion_tokens": 4}, "timings": timings},
        ]
        return "".join(f"data: {json.dumps(chunk)}\r\n\r\n" for chunk in chunks[: 3 if self.ending else 1])


@pytest.fixture
def log():
    return []


@pytest.fixture
def server(log):
    started = []

    def start(name, **behaviour):
        started.append(Server(log, name, **behaviour))
        return started[-1]

    yield start
    for each in started:
        each.http.shutdown()
        each.http.server_close()


def compare(*arguments):
    return json.loads(hearth("compare", *arguments, "-o", "json"))


def prompts_of(log, name):
    return [body["messages"][0]["content"] for who, body in log if who == name and body != "unload"]


def test_servers_get_the_same_fresh_prompts_and_settings_in_turns(server, log):
    compare(server("a").url, server("b", ollama=True).url, *QUICK, "--temp", 0.3)
    assert "".join(name for name, _ in log) == "aabb" + "ba" + "ab"  # the first round has the warm-ups
    prompts = prompts_of(log, "a")
    assert prompts == prompts_of(log, "b") and len({prompt[:8] for prompt in prompts}) == 4
    (_, openai), (_, ollama) = log[-2:]
    assert ollama["options"].pop("num_predict") == openai["max_tokens"] == 4
    assert ollama["options"].items() <= openai.items() and openai["temperature"] == 0.3 and "seed" in ollama["options"]
    assert "ignore_eos" not in openai
    compare(server("c").url, *QUICK, "-np", 3)
    assert not set(prompts_of(log, "c")) & set(prompts) and len(set(prompts_of(log, "c"))) == 1 + 3 + 3 * (1 + 3)


def test_one_server_under_two_urls_is_not_served_from_its_cache(server, log):
    only = server("a")
    compare(only.url, only.url + "/v1", *QUICK)
    prompts = prompts_of(log, "a")
    assert len(set(prompts)) == 8 and len({prompt[1:] for prompt in prompts}) == 4


def test_a_gap_is_told_from_noise(server):
    rates = {"a": (100, 104, 96), "b": (150, 155, 146), "c": (90, 130, 100)}
    results = compare(*(server(name, rates=each).url for name, each in rates.items()), *QUICK)["results"]
    key = "server_tokens_per_second"
    assert [result[key + "_within_noise"] for result in results] == [None, False, True]
    assert (results[0][key], results[0][key + "_deviation"]) == pytest.approx((100, 4))
    assert results[1][key + "_ratio"] == pytest.approx(1.5, abs=0.01)


def test_settings_that_differ_are_listed(server):
    urls = [server("a", drafts=True).url, server("b", params={"dry_multiplier": 0.8}).url, server("c", ollama=True).url]
    result = compare(*urls, *QUICK)
    differences = result["differences"]
    assert differences.keys() == {"API", "drafts", "thinks", "top_k", "dry_multiplier"}
    assert differences["top_k"] == {"values": ["40", "40", "64"], "overridden": True}
    assert differences["drafts"]["values"] == ["yes", "no", ""]
    assert [each["draft_acceptance"] for each in result["results"]] == [0.75, None, None]
    table = hearth("compare", *urls, *QUICK)
    assert "top_k (by default; all were sent 40)" in table and "75%" in table and "within noise: 1.00" in table
    assert not compare(*urls, *QUICK, "--own-sampling")["differences"]["top_k"]["overridden"]


def test_a_server_that_refuses_llama_servers_fields_is_asked_without(server):
    differences = compare(server("a").url, server("b", strict=True).url, *QUICK)["differences"]
    assert differences["takes top_k, min_p and ignore_eos"]["values"] == ["yes", "no"]


def test_only_one_model_is_loaded_at_a_time(server, log):
    compare(server("a", ollama=True).url, server("b", ollama=True).url, *QUICK, "-r", 2, "--unload")
    assert "".join(name.upper() if body == "unload" else name for name, body in log) == "AB" + "aaAbbB" + "bbBaaA"
    assert "--save" in refusal("compare", server("c").url, "--unload")


def test_a_saved_run_is_repeated_later(server, log, tmp_path):
    saved, text = tmp_path / "a.json", tmp_path / "text.txt"
    text.write_text("def one():\n    return 'crème'\n")
    compare(server("a").url, *QUICK, "-f", text, "--save", saved)
    results = compare(saved, server("b", rates=[200]).url)["results"]
    assert prompts_of(log, "a") == prompts_of(log, "b") and "def one():\n    return 'crème'" in prompts_of(log, "b")[0]
    assert results[1]["server_tokens_per_second_ratio"] == pytest.approx(2)
    assert "-n cannot be given" in refusal("compare", saved, "-n", 9)
    whole = json.loads(saved.read_text())
    for change, words in [({"version": 2}, "later release"), ({"servers": []}, "damaged"), ({"trial": 1}, "damaged")]:
        saved.write_text(json.dumps(whole | change))
        assert words in refusal("compare", saved)


def test_names_stay_text_and_keys_stay_with_their_servers(server):
    first, second = server("=SUM(A1)"), server('b"|<i>\x1b')
    table = hearth("compare", first.url, second.url, *QUICK, "--api-key", "secret,-")
    assert r'b"\|\<i>' in table and "\x1b" not in table
    assert (first.keys, second.keys) == ({"Bearer secret"}, {None})
    assert "each of the 2 URLs" in refusal("compare", first.url, second.url, "--api-key", "secret")
    text = hearth("compare", f"http://me:hidden@{first.url}", second.url, *QUICK, "-o", "csv")
    assert [row["model"] for row in csv.DictReader(text.splitlines())] == ["'=SUM(A1)", second.name]
    assert "hidden" not in text


def test_a_failure_names_the_server_and_the_cause(server):
    assert 'status 404: "no such model"' in refusal("compare", server("a").url, "-m", "other")
    assert "broke off" in refusal("compare", server("a", ending=False).url)
    assert "name the servers" in refusal("compare")
