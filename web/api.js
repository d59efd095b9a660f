import { preferences } from "./preferences.js";

const ROOT = new URL("..", import.meta.url); // so that --api-prefix and proxies work

export class ServerError extends Error {
  /**
   * @param {string} message
   * @param {number} status 0 if the server did not answer.
   */
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

/**
 * A POST if there is a body.
 * @param {string} path
 * @param {object} [body]
 * @param {AbortSignal} [signal]
 */
async function request(path, body, signal) {
  const headers = new Headers({ "Content-Type": "application/json" });
  if (preferences.key.trim()) headers.set("Authorization", `Bearer ${preferences.key.trim()}`);
  const init = { method: body ? "POST" : "GET", headers, body: JSON.stringify(body), signal };
  const response = await fetch(new URL(path, ROOT), init).catch(() => {
    throw new ServerError("The server does not answer.", 0);
  });
  if (response.ok) return response;
  if (response.status === 401) throw new ServerError("This server needs its API key. Enter it under Settings.", 401);
  const refusal = await response.json().catch(() => null);
  throw new ServerError(refusal?.error?.message ?? `The server answered ${response.status}.`, response.status);
}

/**
 * @param {string} path
 * @param {object} [body]
 * @returns {Promise<any>}
 */
export async function ask(path, body) {
  return (await request(path, body)).json();
}

/**
 * The JSON of each server-sent event. EventSource can neither POST nor send a key.
 * @param {string} path
 * @param {object | undefined} body
 * @param {AbortSignal} signal
 * @returns {AsyncGenerator<any>}
 */
export async function* events(path, body, signal) {
  const stream = (await request(path, body, signal)).body;
  if (!stream) return;
  const reader = stream.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (let piece = await reader.read(); !piece.done; piece = await reader.read()) {
    const lines = (unfinished + piece.value).split("\n");
    unfinished = lines.pop() ?? "";
    for (const line of lines) {
      if (!line.startsWith("data: {")) continue;
      const event = JSON.parse(line.slice("data: ".length));
      if (event.error) throw new ServerError(event.error.message, event.error.code);
      yield event;
    }
  }
}
