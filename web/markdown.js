import { ask } from "./api.js";
import { copyButton, make } from "./dom.js";

const LEAST_PAUSE = 50; // milliseconds between two renderings
const MOST_HIGHLIGHTED = { growing: 4000, whole: 200_000 }; // characters of one block

/**
 * The server has turned the text's own HTML into text, and the page's policy runs no inline script besides.
 * @param {string} html
 * @param {number} mostHighlighted
 */
function nodesOf(html, mostHighlighted) {
  const { content } = make("template", { innerHTML: html });
  for (const link of content.querySelectorAll("a")) Object.assign(link, { target: "_blank", rel: "noreferrer" });
  for (const block of content.querySelectorAll("pre")) {
    const code = /** @type {HTMLElement} */ (block.firstElementChild);
    const language = code.className.replace(/^language-/, "");
    const text = code.textContent ?? "";
    if (text.length <= mostHighlighted && hljs.getLanguage(language)) {
      code.innerHTML = hljs.highlight(language, text, true).value;
    }
    const caption = make("figcaption", { className: "row" }, make("span", {}, language), copyButton(() => text));
    const figure = make("figure", {}, caption);
    block.replaceWith(figure);
    figure.append(Object.assign(block, { tabIndex: 0 }));
  }
  return [...content.childNodes];
}

/** Shows a growing text. Only its last block is rendered again, until the text is whole. */
export class MarkdownView {
  element = make("div", { className: "markdown" });
  #text = "";
  #isWhole = false;
  #settled = 0; // characters whose nodes stay
  /** @type {ChildNode[]} */
  #open = [];
  #isBusy = false;
  #isStale = false;

  /**
   * @param {string} text Begins with the text before.
   * @param {boolean} isWhole
   */
  async show(text, isWhole) {
    if (text === this.#text && isWhole === this.#isWhole) return;
    [this.#text, this.#isWhole, this.#isStale] = [text, isWhole, true];
    if (this.#isBusy) return;
    for (this.#isBusy = true; this.#isStale; ) {
      this.#isStale = false;
      const began = performance.now();
      await this.#render(this.#text.replace(/\r\n?/g, "\n"), this.#isWhole);
      // A long last block is rendered less often, so that the page stays free for the user.
      await new Promise((resolve) => setTimeout(resolve, Math.max(LEAST_PAUSE, 3 * (performance.now() - began))));
    }
    this.#isBusy = false;
  }

  /**
   * @param {string} text
   * @param {boolean} isWhole A link may be defined after its use, so then all of it is rendered once more.
   */
  async #render(text, isWhole) {
    const rest = isWhole ? text : text.slice(this.#settled);
    const rendered = rest.trim() ? await ask("page/markdown", { text: rest }).catch(() => null) : null;
    const before = rendered ? nodesOf(rendered.settled, MOST_HIGHLIGHTED.whole) : [];
    for (const node of isWhole ? [...this.element.childNodes] : this.#open) node.remove();
    this.#open = rendered
      ? nodesOf(rendered.open, isWhole ? MOST_HIGHLIGHTED.whole : MOST_HIGHLIGHTED.growing)
      : [make("div", { className: "plain" }, rest)];
    for (const node of [...before, ...this.#open]) this.element.append(node);
    for (let lines = rendered?.settled_lines; lines > 0; lines--) this.#settled = text.indexOf("\n", this.#settled) + 1;
  }
}
