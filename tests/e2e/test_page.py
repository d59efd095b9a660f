"""The web page. What needs a browser is slow, and drives the `chromium` on the PATH."""

import contextlib
import json
import re
import shutil

import pytest
from calling import TINY, post, served, started
from scripted_model import END, SCRIPTS, write_scripted_model

from e2e.mock_hub import REPO, MockHub
from e2e.routers import routing
from harness import HEARTH

AS_BROWSER = {"Accept": "text/html,*/*;q=0.8"}
HOSTILE = [
    "<script>window.ran = 1</script>\n\n",
    'An <img src=x onerror="window.ran = 1"> tag, ',
    "[a link](javascript:window.ran=1) and ![a picture](http://127.0.0.1:1/x.png)\n\n",
    '```html"><b>\n</code><script>window.ran = 1</script>\n```',
]
TIDES = [
    *["<think>", "The rule of twelfths fits here.", "</think>"],
    "The **rule of twelfths** says how far the tide has risen after each hour:\n\n",
    "| Hour | 1 | 2 | 3 | 4 | 5 | 6 |\n|---|---|---|---|---|---|---|\n| Twelfths | 1 | 2 | 3 | 3 | 2 | 1 |\n\n",
    '```python\ndef height(low: float, high: float, hours: int) -> float:\n    """Metres above the datum."""\n',
    "    twelfths = [1, 2, 3, 3, 2, 1]\n    return low + (high - low) * sum(twelfths[:hours]) / 12\n```\n\n",
    "So `height(1.0, 7.0, 3)` is 4 metres.",
]
SECTION = [
    "## Part\n\n",
    "Some *prose*",
    " that goes on.\n\n",
    "1. one\n",
    "2. two\n\n",
    "```js\n",
    "let a = 1;\n",
    "```\n\n",
]
PAGE_SCRIPTS = {
    **{cue: SCRIPTS[cue] for cue in ("(greet)", "(ponder)", "(muse)")},
    "(attack)": [*HOSTILE, END],
    " the tide?": [*TIDES, END],
    "(report)": [*SECTION, SECTION[0]],
}


def markdown(web, text):
    return post(web, "/page/markdown", text=text)


def test_only_a_browser_gets_the_page(tiny):
    page = tiny.get("/", headers=AS_BROWSER)
    assert "<title>Hearth</title>" in page.text and "default-src 'none'" in page.headers["content-security-policy"]
    assert tiny.get("/").text == "Ollama is running"
    for link in re.findall(r'(?:src|href)="([^"]+)"', page.text):
        assert link.startswith("page/") and tiny.get(link).status_code == 200
    assert tiny.get("/page/missing.js").status_code == 404


def test_html_from_a_model_stays_text(tiny):
    rendered = markdown(tiny, "".join(HOSTILE))
    html = rendered["settled"] + rendered["open"]
    assert set(re.findall(r"<(\w+)", html)) == {"pre", "code", "p", "a"}
    assert html.count("&lt;script&gt;") == 2 and "&lt;img src=x" in html and "javascript" not in html


def test_settled_blocks_never_change(tiny):
    text = "Title\n===\n\n1. a\n\n2. b\n   more\n\nLine\n| x |\n|---|\n| y |\n\n```\n\n# no\n```\n# yes\n> q\n\nEnd\n"
    whole = markdown(tiny, text)
    settled, start = "", 0
    for end in range(1, len(text) + 1):
        part = markdown(tiny, text[start:end])
        settled += part["settled"]
        start += sum(len(line) + 1 for line in text[start:end].split("\n")[: part["settled_lines"]])
    assert (settled, part["open"]) == (whole["settled"], "<p>End</p>\n") and "<table>" in settled


def test_markdown_has_limits(tiny):
    assert tiny.post("/page/markdown", json={"text": "a" * 300_000}).status_code == 400
    assert len(markdown(tiny, "a|" * 20_000 + "\n" + "-|" * 20_000 + "\n" + "a\n" * 20_000)["open"]) < 1e6


def test_flags(tmp_path):
    with served("--models-dir", tmp_path, "--no-ui") as web:
        assert web.get("/", headers=AS_BROWSER).text == "Ollama is running"
        assert web.get("/page/main.js").status_code == 404

    (tmp_path / "own").mkdir()
    for name in ("own/index.html", "own/.env", "above.txt"):
        (tmp_path / name).write_text(name)
    with served("-m", TINY, "--path", tmp_path / "own", "--top-k", 7) as web:
        assert web.get("/", headers=AS_BROWSER).text == "own/index.html"
        assert {web.get(path).status_code for path in ("/.env", "/%2e%2e/above.txt", "/page/main.js")} == {404}
        sources = web.get("/props").json()["sampling_sources"]
        assert (sources["top_k"], sources["min_p"]) == ("flag", "built_in")


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=120_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium") or pytest.fail("install chromium"))


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_scripted_model(tmp_path_factory.mktemp("page") / "scripted.gguf", PAGE_SCRIPTS)


@pytest.fixture(scope="module")
def server(model):
    with served("-m", model, "-c", 131072, "--temp", 0, "--alias", "scripted") as web:
        yield str(web.base_url)


class Visit:
    def __init__(self, page):
        from playwright.sync_api import expect

        self.page, self.expect = page, expect
        self.answer = page.locator("article.assistant").last

    def click(self, name):
        self.page.get_by_role("button", name=name, exact=True).last.click()

    def start(self, text):
        self.expect(self.page.locator("#open-models .state")).to_contain_text("loaded")
        self.page.get_by_label("Message", exact=True).fill(text)
        self.page.keyboard.press("Enter")

    def finish(self):
        self.expect(self.answer).to_have_attribute("aria-busy", "false")

    def say(self, text):
        self.start(text)
        self.finish()

    def sees(self, selector, text):
        self.expect(self.page.locator(selector).last).to_contain_text(text)

    def choose_files(self, button, **files):
        with self.page.expect_file_chooser() as chooser:
            self.click(button)
        chooser.value.set_files([{"name": name, "mimeType": "", "buffer": data} for name, data in files.items()])

    def set(self, label, value):
        self.click("Settings")
        self.page.get_by_label(label).first.fill(value)
        self.click("Close")


@contextlib.contextmanager
def visiting(browser, url, **options):
    """A fresh profile. The page must raise nothing, and ask only its own server."""
    with browser.new_context(**options) as context:
        page, faults = context.new_page(), []
        page.set_default_timeout(120_000)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        page.on("request", lambda request: url in request.url or faults.append(request.url))
        page.goto(url)
        yield Visit(page)
        assert not faults


@pytest.fixture
def visit(browser, server):
    with visiting(browser, server) as visit:
        yield visit


@pytest.mark.slow
def test_an_answer_is_shown_and_survives_a_reload(visit):
    visit.say("How fast is the tide?")
    for _ in range(2):
        visit.sees(".markdown", "is 4 metres")
        visit.sees("pre .hljs-keyword", "return")
        visit.sees(".controls", "tokens/s")
        visit.sees("#context", "of 131,072 tokens")
        visit.expect(visit.answer.locator("td")).to_have_count(7)
        visit.expect(visit.page.get_by_text("fits here")).to_be_hidden()
        visit.page.reload()
    visit.page.get_by_text("Reasoning").press("Enter")
    visit.expect(visit.page.get_by_text("fits here")).to_be_visible()


@pytest.mark.slow
def test_markup_stays_text(visit):
    visit.say('<img src=x onerror="window.ran = 1"> (attack)')
    visit.sees(".markdown", "</code><script>window.ran = 1</script>")
    visit.sees("#conversations", "<img src=x")
    assert visit.page.locator("#transcript :is(script, img, b, [href^=javascript]), #conversations img").count() == 0
    assert visit.page.evaluate("window.ran") is None


@pytest.mark.slow
def test_stopping_editing_and_regenerating_lose_nothing(visit):
    visit.start("(muse)")
    visit.sees("details", "hm hm")
    visit.page.keyboard.press("Escape")
    visit.sees("article .error", "Stopped")
    visit.click("Edit")
    visit.page.get_by_label("Edited message").fill("(greet)")
    visit.page.keyboard.press("Control+Enter")
    visit.sees(".markdown", "Good day €")
    visit.click("Regenerate")
    visit.sees(".assistant .controls", "2/2")
    visit.finish()
    visit.page.get_by_label("Previous version").first.click()
    visit.sees("details", "hm hm")

    visit.click("Regenerate")
    visit.sees("summary", "Thinking")
    visit.sees("details", "hm hm")
    visit.page.reload()
    visit.sees("article .error", "interrupted")
    visit.sees(".assistant .controls", "2/2")


@pytest.mark.slow
def test_attachments_and_settings_reach_the_request(visit):
    visit.choose_files("Attach", notes="a\r\n```é".encode("utf-16"), picture=b"\x89PNG\0")
    visit.sees("#notice", "Cannot attach picture")
    visit.set("top_k", "3")
    visit.set("System prompt", "Be brief.")
    visit.sees("label:has([name=temperature])", "0 from the command line")
    visit.sees("label:has([name=top_k])", "Yours, in place of 40 from Hearth's default")
    with visit.page.expect_request("**/chat/completions") as request:
        visit.say("(greet)")
    body = request.value.post_data_json
    assert body["top_k"] == 3 and "temperature" not in body
    assert [each["content"] for each in body["messages"]] == [
        "Be brief.",
        'File "notes":\n````\na\n```é\n````\n\n(greet)',
    ]


@pytest.mark.slow
def test_export_import_and_other_tabs(visit, browser, server):
    other_tab = Visit(visit.page.context.new_page())
    other_tab.page.goto(server)
    visit.say("(greet)")
    other_tab.sees("#conversations", "(greet)")
    with visit.page.expect_download() as download:
        visit.click("Export all")
    exported = download.value.path().read_bytes()
    damaged = json.loads(exported)
    damaged["conversations"][0]["messages"][0]["parent"] = 1

    with visiting(browser, server) as fresh:
        for data, cause in ((b"{", "not JSON"), (b"[]", "did not export"), (json.dumps(damaged).encode(), "damaged")):
            fresh.choose_files("Import", file=data)
            fresh.sees("#notice", cause)
        for data in (exported, b"\xef\xbb\xbf" + exported.replace(b"\n", b"\r\n")):
            fresh.choose_files("Import", file=data)
        fresh.page.get_by_role("link", name="(greet)").click()
        fresh.sees(".markdown", "Good day")
        fresh.expect(fresh.page.locator("#conversations li")).to_have_count(1)
        fresh.page.on("dialog", lambda dialog: dialog.accept())
        fresh.click("Delete (greet)")
        fresh.expect(fresh.page.locator("#conversations li, article")).to_have_count(0)


@pytest.mark.slow
def test_a_long_answer_is_rendered_about_once(visit):
    visit.set("max_tokens", "10000")
    sent = []
    visit.page.on("request", lambda request: request.url.endswith("markdown") and sent.append(request.post_data_json))
    visit.say("(report)")
    visit.sees("article .error", "Cut off")
    visit.expect(visit.answer.locator("figure")).to_have_count(10_000 // len(SECTION))
    lengths = [len(body["text"]) for body in sent]
    assert sum(lengths) < 3 * len("".join(SECTION)) * 10_000 / len(SECTION)


@pytest.mark.slow
def test_a_router_with_a_key(browser, model, registry, monkeypatch):
    hub = MockHub()
    hub.files = {"tiny-Q8_0.gguf": model.read_bytes()}
    monkeypatch.setenv("HF_ENDPOINT", hub.url())
    arguments = ["--models-dir", model.parent, "--api-key", "sesame", "--temp", 0, "-c", 512]
    with routing(HEARTH, "serve", *arguments) as router, visiting(browser, router.server.url) as visit:
        visit.sees("#open-models", "needs its API key")
        visit.set("API key", "sesame")
        visit.say("(greet)")
        visit.sees(".markdown", "Good day")
        visit.page.locator("#open-models").click()
        visit.sees("#memory", "weights")
        visit.click("Unload scripted")
        visit.sees("#model-list .state", "unloaded")
        visit.page.get_by_label("Hugging Face repository").fill(f"{REPO}:Q8_0")
        visit.click("Download")
        visit.click(f"Load {REPO}:Q8_0")
        visit.expect(visit.page.locator("#model-list .state.loaded")).to_have_count(1)
        visit.page.get_by_label("Hugging Face repository").fill("demo/missing")
        visit.click("Download")
        visit.sees("#models-notice", "demo/missing")
    hub.stop()


@pytest.mark.slow
def test_under_a_prefix(browser, model):
    with (
        started("-m", model, "--temp", 0, "-c", 512, "--api-prefix", "/llm") as (_, url),
        visiting(browser, url.removesuffix("/llm") + "/llm") as visit,
    ):
        visit.say("(greet)")
        visit.sees(".markdown p", "Good day")


@pytest.mark.slow
@pytest.mark.parametrize("scheme", ["light", "dark"])
@pytest.mark.parametrize("width", [1100, 375])
def test_nothing_is_wider_than_the_screen(browser, server, scheme, width, tmp_path):
    """Leaves screenshots under pytest's --basetemp."""
    with visiting(browser, server, color_scheme=scheme, viewport={"width": width, "height": 700}) as visit:
        visit.say("How fast is the tide?")
        visit.sees(".markdown", "metres")
        for name in ["transcript", "open-models", "open-settings", *(["menu"] if width < 700 else [])]:
            visit.page.locator(f"#{name}").click(position={"x": 5, "y": 5})
            visit.page.screenshot(path=tmp_path / f"{name}.png")
            parts = visit.page.locator("html, #scroller, dialog[open]")
            assert parts.evaluate_all("parts => parts.every((part) => part.scrollWidth <= part.clientWidth)")
            visit.page.keyboard.press("Escape")
