// The conversations of this browser, in IndexedDB, kept in step between its tabs.
import { newId } from "./conversation.js";

/** @typedef {import("./conversation.js").Conversation} Conversation */

const STORE = "conversations";
const otherTabs = new BroadcastChannel("hearth");

/**
 * @template Result
 * @param {IDBRequest<Result>} request
 * @returns {Promise<Result>}
 */
function resultOf(request) {
  return new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });
}

const opening = indexedDB.open("hearth", 1);
opening.onupgradeneeded = () => opening.result.createObjectStore(STORE, { keyPath: "id" });
const database = await resultOf(opening);
const read = () => database.transaction(STORE).objectStore(STORE);

/** @type {Map<string, Conversation>} */
export const conversations = new Map((await resultOf(read().getAll())).map((one) => [one.id, one]));

/**
 * @param {string} id
 * @param {(store: IDBObjectStore) => unknown} change
 */
async function write(id, change) {
  const transaction = database.transaction(STORE, "readwrite");
  change(transaction.objectStore(STORE));
  transaction.commit(); // at once, as the page may be closing
  await new Promise((resolve, reject) => {
    transaction.oncomplete = resolve;
    transaction.onabort = () => reject(new Error(`The browser could not store this: ${transaction.error?.message}`));
  });
  otherTabs.postMessage(id);
}

/** @param {Conversation} conversation */
export function save(conversation) {
  conversations.set(conversation.id, conversation);
  return write(conversation.id, (store) => store.put(conversation));
}

/** @param {string} id */
export function remove(id) {
  conversations.delete(id);
  return write(id, (store) => store.delete(id));
}

/**
 * Adds what is not here yet. One that differs from its namesake becomes a copy.
 * @param {Conversation[]} imported
 */
export async function merge(imported) {
  const known = new Set([...conversations.values()].map(({ messages }) => JSON.stringify(messages)));
  for (const one of imported) {
    if (!known.has(JSON.stringify(one.messages))) await save(conversations.has(one.id) ? { ...one, id: newId() } : one);
  }
}

/** @param {(id: string) => void} changed Is called once another tab's change is in `conversations`. */
export function watchOtherTabs(changed) {
  otherTabs.onmessage = async ({ data: id }) => {
    const stored = await resultOf(read().get(id));
    if (stored) conversations.set(id, stored);
    else conversations.delete(id);
    changed(id);
  };
}
