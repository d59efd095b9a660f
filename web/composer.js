import { button, chooseFiles, make, messageOf, notify, part, size } from "./dom.js";

/** @typedef {import("./conversation.js").Attachment} Attachment */

const MOST_BYTES = 2 * 2 ** 20; // of one file
const DRAFT = "hearth-draft";

const form = part("composer", HTMLFormElement);
const draft = part("draft", HTMLTextAreaElement);

/** @type {Attachment[]} */
let attachments = [];

/** @param {File} file */
async function textOf(file) {
  if (file.size > MOST_BYTES) throw new Error(`it is larger than ${size(MOST_BYTES)}`);
  const bytes = new Uint8Array(await file.arrayBuffer());
  const encoding = { "255,254": "utf-16le", "254,255": "utf-16be" }[bytes.subarray(0, 2).join()] ?? "utf-8";
  try {
    const text = new TextDecoder(encoding, { fatal: true }).decode(bytes);
    if (!text.includes("\0")) return text.replaceAll("\r\n", "\n");
  } catch {
    // Refused below.
  }
  throw new Error("it is not text in UTF-8 or UTF-16");
}

/** @param {Attachment[]} list */
function setAttachments(list) {
  attachments = list;
  const chips = list.map((attachment) => {
    const drop = () => {
      setAttachments(attachments.filter((other) => other !== attachment));
      draft.focus();
    };
    const cross = button("×", drop, { ariaLabel: `Remove ${attachment.name}` });
    return make("span", { className: "chip" }, attachment.name, cross);
  });
  part("attachments", HTMLElement).replaceChildren(...chips);
}

/** @param {File[]} files */
async function attach(files) {
  const refusals = [];
  for (const file of files) {
    try {
      const text = await textOf(file);
      setAttachments([...attachments, { name: file.name, text }]);
    } catch (error) {
      refusals.push(`Cannot attach ${file.name}: ${messageOf(error)}.`);
    }
  }
  notify(refusals.join(" "));
}

/** @param {string} text */
function setDraft(text) {
  if (draft.value !== text) draft.value = text;
  draft.style.height = "auto";
  draft.style.height = `${draft.scrollHeight}px`;
  sessionStorage.setItem(DRAFT, text);
}

/** @param {boolean} isRunning */
export function showRunning(isRunning) {
  const [send, stop] = [part("send", HTMLElement), part("stop", HTMLElement)];
  if (document.activeElement === (isRunning ? send : stop)) draft.focus();
  [send.hidden, stop.hidden] = [isRunning, !isRunning];
}

/** @param {(content: string, attachments: Attachment[]) => boolean} send Says whether it took them. */
export function startComposer(send) {
  setDraft(sessionStorage.getItem(DRAFT) ?? "");
  draft.oninput = () => setDraft(draft.value);
  draft.onkeydown = (event) => {
    const hasOnlyTouch = matchMedia("(hover: none)").matches; // and so no Shift+Enter
    if (event.key !== "Enter" || event.shiftKey || event.isComposing || hasOnlyTouch) return;
    event.preventDefault();
    form.requestSubmit();
  };
  form.onsubmit = (event) => {
    event.preventDefault();
    if ((!draft.value.trim() && !attachments.length) || !send(draft.value, attachments)) return;
    setDraft("");
    setAttachments([]);
  };
  chooseFiles("attach", attach);
  document.ondragover = (event) => {
    if (event.dataTransfer?.types.includes("Files")) event.preventDefault();
  };
  document.ondrop = (event) => {
    if (!event.dataTransfer?.files.length) return;
    event.preventDefault();
    attach([...event.dataTransfer.files]);
  };
}
