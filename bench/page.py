#!/usr/bin/env python3
"""Time the web page's frames in headless Chromium while an answer of 10,000 tokens streams.

The page and its Markdown come from `hearth serve`. Only the answer is made up, in the browser, so that its text and
pace can be chosen and no model competes for the cores.
"""

import argparse
import re
import shutil
from statistics import median

from playwright.sync_api import sync_playwright

from serving import HEARTH, serving

TOKENS = 10_000
PROSE = "The tide turns at the **harbour** mouth, and the pilot checks `depth` against the chart once more. "
CODE = "    total = height(low, high, hours) * 12 + 7  # metres\n"
ANSWERS = {  # how each begins, and what it then repeats
    "Sections": ("", f"## Part\n\n{PROSE * 4}\n\n1. one thing\n2. another\n\n```python\n{CODE * 8}```\n\n"),
    "One code block": ("```python\n", CODE),
    "One list": ("", f"- {PROSE}\n"),
    "One table": ("| Port | Depth | Note |\n|---|--:|---|\n", "| North quay | 12 | dries at **low** water |\n"),
    "Open reasoning": ("", f"{PROSE * 3}\n\n"),
}

# Gives the gaps between frames, in milliseconds, from the first token until just after the last.
STREAM = """({tokens, field, rate}) => {
  const real = fetch, gaps = [];
  const event = (choice) => new TextEncoder().encode(`data: ${JSON.stringify({choices: [choice]})}\\n\\n`);
  const pause = (time) => new Promise((resolve) => setTimeout(resolve, time));
  window.measured = new Promise((resolve) => {
    async function start(stream) {
      const began = performance.now();
      let last = began;
      requestAnimationFrame(function frame() {
        gaps.push(performance.now() - last);
        last = performance.now();
        requestAnimationFrame(frame);
      });
      for (let sent = 0; sent < tokens.length; await pause(4)) {
        const due = Math.min(tokens.length, (performance.now() - began) * rate / 1000);
        for (; sent < due; sent++) stream.enqueue(event({delta: {[field]: tokens[sent]}}));
        document.querySelector("details:not([open])")?.setAttribute("open", "");
      }
      stream.enqueue(event({finish_reason: "stop"}));
      stream.close();
      await pause(1000);
      resolve(gaps);
    }
    window.fetch = async (url, init) =>
      String(url).endsWith("completions") ? new Response(new ReadableStream({start})) : real(url, init);
  });
}"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--hearth", default=HEARTH)
    parser.add_argument("--rate", type=int, default=1000, help="tokens a second")
    parser.add_argument("answers", nargs="*", default=list(ANSWERS), metavar="ANSWER", help=", ".join(ANSWERS))
    options = parser.parse_args()
    print("| Between frames, ms | Median | 99th percentile | Longest |\n|---|--:|--:|--:|")
    with serving(options.hearth, "serve", "-m", "random:tiny-llama", "-t", 1) as server, sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        for name in options.answers:
            opening, unit = ANSWERS[name]
            tokens = re.findall(r" ?\w+|\s+|[^\w\s]+", opening + unit * TOKENS)[:TOKENS]
            field = "reasoning_content" if "reasoning" in name else "content"
            with browser.new_page() as page:
                page.goto(server.url)
                page.locator("#open-models .state.loaded").wait_for()
                page.evaluate(STREAM, {"tokens": tokens, "field": field, "rate": options.rate})
                page.get_by_label("Message", exact=True).fill("Go on.")
                page.keyboard.press("Enter")
                gaps = sorted(page.evaluate("window.measured"))
            print(f"| {name} | {median(gaps):.0f} | {gaps[len(gaps) * 99 // 100]:.0f} | {gaps[-1]:.0f} |", flush=True)


if __name__ == "__main__":
    main()
