import { branchOf, childrenOf } from "./conversation.js";
import { button, copyButton, keepingFocus, make, part } from "./dom.js";
import { MarkdownView } from "./markdown.js";

/**
 * @typedef {import("./conversation.js").Conversation} Conversation
 * @typedef {import("./conversation.js").Message} Message
 *
 * Each takes the index of a message.
 * @typedef {object} Actions
 * @property {(index: number, content: string) => void} edit
 * @property {(index: number) => void} regenerate
 * @property {(index: number) => void} turnTo
 */

const scroller = part("scroller", HTMLElement);
const transcript = part("transcript", HTMLElement);

// The end stays in view until the user scrolls up.
let followsEnd = true;
let lastTop = 0;
scroller.onscroll = () => {
  const isAtEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 8;
  if (isAtEnd || scroller.scrollTop < lastTop) followsEnd = isAtEnd;
  lastTop = scroller.scrollTop;
};
const follower = new ResizeObserver(() => {
  if (followsEnd) scroller.scrollTop = scroller.scrollHeight;
});
follower.observe(transcript);
follower.observe(scroller);

/** @param {Message} message */
function describe({ model, timings: { predicted_n = 0, predicted_per_second = 0, draft_n, draft_n_accepted } = {} }) {
  const parts = [model];
  if (predicted_n > 1) parts.push(`${predicted_n} tokens`, `${predicted_per_second.toFixed(1)} tokens/s`);
  if (draft_n) parts.push(`${Math.round((100 * draft_n_accepted) / draft_n)}% of drafts kept`);
  return parts.filter(Boolean).join(" · ");
}

class MessageView {
  #markdown = new MarkdownView();
  #thought = new Text();
  #summary = make("summary");
  #reasoning = make("details", { hidden: true }, this.#summary, make("div", { className: "plain" }, this.#thought));
  #ending = make("p", { className: "error" });
  #facts = make("span", { className: "quiet" });
  #controls = make("div", { className: "row controls" });

  /** @param {Message} message */
  constructor(message) {
    this.message = message;
    this.element = make("article", { className: message.role, ariaLabel: message.role === "user" ? "You" : "Model" });
    this.#fill();
  }

  #fill() {
    const { role, content, attachments = [] } = this.message;
    const files = attachments.map(({ name, text }) =>
      make("details", {}, make("summary", {}, name), make("pre", {}, text)),
    );
    const body =
      role === "user"
        ? [make("div", { className: "bubble" }, ...files, make("div", { className: "plain" }, content))]
        : [this.#reasoning, this.#markdown.element, this.#ending];
    this.element.replaceChildren(...body, this.#controls);
  }

  /** @param {string | null} activity What an answer in the making waits for, if anything; null once it has ended. */
  update(activity) {
    const { role, content, reasoning = "", ending = "" } = this.message;
    if (role === "user") return;
    const isRunning = activity !== null;
    this.element.ariaBusy = String(isRunning);
    this.#reasoning.hidden = !reasoning.trim();
    this.#thought.appendData(reasoning.slice(this.#thought.length));
    this.#summary.textContent = isRunning && !content ? "Thinking…" : "Reasoning";
    this.#markdown.show(content, !isRunning);
    this.#ending.textContent = isRunning ? "" : ending;
    this.#facts.textContent = activity || describe(this.message);
  }

  /**
   * @param {number} index
   * @param {number[]} versions It and its siblings.
   * @param {Actions} actions
   * @param {boolean} disabled
   */
  offer(index, versions, actions, disabled) {
    /** @type {Node[]} */
    const controls = [copyButton(() => this.message.content)];
    if (this.message.role === "user") {
      controls.push(button("Edit", () => this.#edit((content) => actions.edit(index, content)), { disabled }));
    } else {
      controls.push(button("Regenerate", () => actions.regenerate(index), { disabled }));
    }
    if (versions.length > 1) {
      const place = versions.indexOf(index);
      const turn = (/** @type {string} */ text, /** @type {string} */ ariaLabel, /** @type {number} */ step) =>
        button(text, () => actions.turnTo(versions[(place + step + versions.length) % versions.length]), {
          ariaLabel,
          disabled,
          name: `${ariaLabel} ${this.message.parent}`,
        });
      const count = make("span", { className: "quiet" }, `${place + 1}/${versions.length}`);
      controls.push(turn("‹", "Previous version", -1), count, turn("›", "Next version", 1));
    }
    this.#controls.replaceChildren(...controls, this.#facts);
  }

  /** @param {(content: string) => void} send */
  #edit(send) {
    const text = make("textarea", { value: this.message.content, ariaLabel: "Edited message", rows: 3 });
    const close = () => {
      this.#fill();
      this.#controls.querySelector("button")?.focus();
    };
    const finish = () => {
      if (text.value.trim() || this.message.attachments?.length) send(text.value);
    };
    text.onkeydown = (event) => {
      if (event.key === "Escape") close();
      if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) finish();
    };
    const choices = [button("Cancel", close), button("Send again", finish, { className: "primary" })];
    this.element.replaceChildren(text, make("div", { className: "row controls" }, ...choices));
    text.focus();
  }
}

/** @type {Map<Message, MessageView>} */
let views = new Map();

/**
 * @param {Conversation} conversation
 * @param {Actions} actions
 * @param {{ message: Message, activity: string } | null} run The answer in the making, in any conversation.
 */
export function showTranscript(conversation, actions, run) {
  keepingFocus(() => {
    const known = views;
    views = new Map();
    for (const index of branchOf(conversation)) {
      const message = conversation.messages[index];
      const view = known.get(message) ?? new MessageView(message);
      views.set(message, view);
      view.update(message === run?.message ? run.activity : null);
      view.offer(index, childrenOf(conversation, message.parent), actions, run !== null);
    }
    // Two branches share only their start. It is left in place, with its selection and scrolling.
    for (const [message, { element }] of known) if (!views.has(message)) element.remove();
    for (const [message, { element }] of views) if (!known.has(message)) transcript.append(element);
  });
}

/** @param {{ message: Message, activity: string }} run */
export function showProgress({ message, activity }) {
  views.get(message)?.update(activity);
}

export function scrollToEnd() {
  followsEnd = true;
  scroller.scrollTop = scroller.scrollHeight;
}
