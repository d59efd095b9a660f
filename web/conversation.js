/**
 * @typedef {{ name: string, text: string }} Attachment
 *
 * @typedef {object} Message
 * @property {number} parent The index of the message before it, or -1.
 * @property {"user" | "assistant"} role
 * @property {string} content
 * @property {Attachment[]} [attachments]
 * @property {string} [reasoning]
 * @property {string} [model]
 * @property {string} [ending] Why an answer is not whole.
 * @property {Record<string, number>} [timings] As the server reports them.
 *
 * Its messages form a tree, so that editing and regenerating lose nothing.
 * @typedef {object} Conversation
 * @property {string} id
 * @property {number} updated Milliseconds since 1970.
 * @property {Message[]} messages
 * @property {number} leaf The index of the last message shown, or -1.
 */

const FORMAT = "hearth-conversations";
const VERSION = 1;

export function newId() {
  return [...crypto.getRandomValues(new Uint32Array(3))].map((word) => word.toString(36)).join("");
}

/** @returns {Conversation} */
export function newConversation() {
  return { id: newId(), updated: Date.now(), messages: [], leaf: -1 };
}

/** @param {Conversation} conversation */
export function titleOf({ messages: [first] }) {
  return first?.content.trim().slice(0, 80) || first?.attachments?.[0]?.name || "Untitled";
}

/**
 * The indices of the messages shown, in order.
 * @param {Conversation} conversation
 */
export function branchOf({ messages, leaf }) {
  const branch = [];
  for (let index = leaf; index >= 0; index = messages[index].parent) branch.push(index);
  return branch.reverse();
}

/**
 * @param {Conversation} conversation
 * @param {number} parent
 */
export function childrenOf({ messages }, parent) {
  return [...messages.keys()].filter((index) => messages[index].parent === parent);
}

/**
 * Shows the newest branch through a message.
 * @param {Conversation} conversation
 * @param {number} index
 */
export function turnTo(conversation, index) {
  const below = new Set([index]);
  conversation.leaf = index;
  conversation.messages.forEach(({ parent }, later) => {
    if (below.has(parent)) below.add((conversation.leaf = later));
  });
}

/**
 * @param {Conversation} conversation
 * @param {Message} message
 */
export function append(conversation, message) {
  conversation.leaf = conversation.messages.push(message) - 1;
  conversation.updated = Date.now();
}

/** @param {Attachment} attachment */
function fenced({ name, text }) {
  const longest = (text.match(/`{3,}/g) ?? []).reduce((most, run) => Math.max(most, run.length), 2);
  const fence = "`".repeat(longest + 1);
  return `File ${JSON.stringify(name)}:\n${fence}\n${text.replace(/\n$/, "")}\n${fence}`;
}

/**
 * The messages shown, as the API takes them.
 * @param {Conversation} conversation
 */
export function historyOf(conversation) {
  return branchOf(conversation).map((index) => {
    const { role, content, reasoning, attachments = [] } = conversation.messages[index];
    const parts = [...attachments.map(fenced), content].filter(Boolean);
    return { role, content: parts.join("\n\n"), reasoning_content: reasoning || undefined };
  });
}

/** @param {Conversation[]} conversations */
export function toFile(conversations) {
  return JSON.stringify({ format: FORMAT, version: VERSION, conversations }, null, 1);
}

/**
 * @param {any} message
 * @param {number} index
 */
function isMessage(message, index) {
  const { parent, role, content, reasoning = "", model = "", ending = "", timings = {}, attachments = [] } = message;
  const texts = [content, reasoning, model, ending];
  for (const { name, text } of attachments) texts.push(name, text);
  const follows = Number.isInteger(parent) && parent >= -1 && parent < index;
  const isKnown = (role === "user" || role === "assistant") && Array.isArray(attachments);
  const isTyped = texts.every((text) => typeof text === "string") && Object.values(timings).every(Number.isFinite);
  return follows && isKnown && isTyped;
}

/** @param {any} conversation */
function isConversation(conversation) {
  try {
    const { id, updated, messages, leaf } = conversation;
    const hasLeaf = Number.isInteger(leaf) && leaf in messages;
    return id.match(/^\w+$/) !== null && Number.isFinite(updated) && hasLeaf && messages.every(isMessage);
  } catch {
    return false; // something is no object or no list
  }
}

/**
 * @param {string} text
 * @returns {Conversation[]}
 */
export function fromFile(text) {
  const file = JSON.parse(text);
  if (file?.format !== FORMAT || !Array.isArray(file.conversations)) throw new Error("this page did not export it");
  if (file.version !== VERSION) throw new Error(`it has version ${file.version}, and this page reads ${VERSION}`);
  const damaged = file.conversations.findIndex((/** @type {unknown} */ one) => !isConversation(one));
  if (damaged >= 0) throw new Error(`conversation ${damaged + 1} is damaged`);
  return file.conversations;
}
