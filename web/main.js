// Ties the parts together: which conversation is open, and the one answer in the making.
import { answer } from "./answer.js";
import { showRunning, startComposer } from "./composer.js";
import { append, branchOf, historyOf, newConversation, titleOf, turnTo } from "./conversation.js";
import { make, messageOf, notify, part } from "./dom.js";
import { conversations, remove, save, watchOtherTabs } from "./library.js";
import { isLoaded, refreshModels, server } from "./models.js";
import "./settings.js";
import { showSidebar, startSidebar } from "./sidebar.js";
import { scrollToEnd, showProgress, showTranscript } from "./transcript.js";

/** @typedef {import("./conversation.js").Conversation} Conversation */

const SAVE_EVERY = 500; // milliseconds, while an answer grows

let shown = newConversation();
/** @type {(import("./answer.js").Run & { conversation: Conversation }) | null} */
let run = null;

function showContext() {
  const limit = server.properties?.default_generation_settings.n_ctx;
  const timings = branchOf(shown).map((index) => shown.messages[index].timings);
  const { cache_n = 0, prompt_n = 0, predicted_n = 0 } = timings.findLast(Boolean) ?? {};
  const used = cache_n + prompt_n + predicted_n;
  const meter = make("meter", { max: limit ?? 1, value: used, ariaLabel: "Context used" });
  const text = `${used.toLocaleString()} of ${limit?.toLocaleString()} tokens`;
  part("context", HTMLElement).replaceChildren(...(limit ? [meter, text] : []));
}

function show() {
  document.title = shown.messages.length ? `${titleOf(shown)} · Hearth` : "Hearth";
  showSidebar(shown.id, discard);
  showTranscript(shown, actions, run);
  showRunning(run !== null);
  showContext();
}

function openFromAddress() {
  const id = location.hash.slice(1);
  shown = id === run?.conversation.id ? run.conversation : (conversations.get(id) ?? newConversation());
  show();
}

/** @param {string} id */
function discard(id) {
  if (id === run?.conversation.id) run.controller.abort();
  remove(id);
  openFromAddress();
  part("new", HTMLElement).focus();
}

// Unless it has been deleted meanwhile.
function saveRun() {
  if (run && conversations.has(run.conversation.id)) save(run.conversation);
}

/** Answers the last message shown. */
async function reply() {
  const history = historyOf(shown);
  /** @type {import("./conversation.js").Message} */
  const message = { parent: shown.leaf, role: "assistant", content: "", model: server.model };
  const activity = isLoaded() ? "Waiting…" : "Loading the model…";
  append(shown, message);
  const own = (run = { conversation: shown, message, activity, controller: new AbortController() });

  let frame = 0;
  let needsNews = !isLoaded(); // of the model that this request loads
  const finished = answer(own, history, () => {
    frame ||= requestAnimationFrame(() => {
      frame = 0;
      showProgress(own);
      showContext();
    });
    if (!needsNews || own.activity) return;
    needsNews = false;
    refreshModels();
  });
  save(shown);
  const saving = setInterval(saveRun, SAVE_EVERY);
  location.hash = shown.id;
  part("announcer", HTMLElement).textContent = "";
  notify("");
  show();
  scrollToEnd();

  await finished;
  cancelAnimationFrame(frame);
  clearInterval(saving);
  saveRun();
  run = null;
  part("announcer", HTMLElement).textContent = message.ending || "The answer is complete.";
  show();
  refreshModels();
}

function canReply() {
  if (run) notify("An answer is still being written. Escape stops it.");
  else if (!server.model) notify("There is no model to answer. The button at the top says why.");
  return !run && server.model !== "";
}

/**
 * @param {number} parent
 * @param {string} content
 * @param {import("./conversation.js").Attachment[] | undefined} attachments
 */
function say(parent, content, attachments) {
  if (!canReply()) return false;
  append(shown, { parent, role: "user", content, attachments });
  reply();
  return true;
}

/** @type {import("./transcript.js").Actions} */
const actions = {
  edit(index, content) {
    const { parent, attachments } = shown.messages[index];
    if (say(parent, content, attachments)) part("draft", HTMLElement).focus();
  },
  regenerate(index) {
    if (!canReply()) return;
    shown.leaf = shown.messages[index].parent;
    reply();
    part("stop", HTMLElement).focus();
  },
  turnTo(index) {
    turnTo(shown, index);
    save(shown);
    show();
  },
};

addEventListener("unhandledrejection", ({ reason }) => notify(messageOf(reason)));
addEventListener("pagehide", saveRun);
addEventListener("focus", refreshModels);
addEventListener("hashchange", () => {
  openFromAddress();
  scrollToEnd();
});
addEventListener("keydown", ({ key }) => {
  if (key === "Escape" && !document.querySelector("dialog[open]")) run?.controller.abort();
});
for (const dialog of document.querySelectorAll("dialog")) {
  dialog.querySelector(".close")?.addEventListener("click", () => dialog.close());
}
part("stop", HTMLElement).onclick = () => run?.controller.abort();
part("new", HTMLElement).onclick = () => {
  location.hash = "";
  part("draft", HTMLElement).focus();
};

server.changed = showContext;
watchOtherTabs((id) => (id === shown.id ? openFromAddress() : showSidebar(shown.id, discard)));
startSidebar(show);
startComposer((content, attachments) => say(shown.leaf, content, attachments));
openFromAddress();
refreshModels();
