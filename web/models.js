// The server's models: which one answers, and what it says of itself.
import { ask, events, ServerError } from "./api.js";
import { button, keepingFocus, make, messageOf, part, size } from "./dom.js";
import { pictureOf } from "./memory.js";
import { prefer, preferences } from "./preferences.js";

/**
 * @typedef {{ id: string, status?: { value: string, failed?: boolean } }} Model Only a router gives a status.
 *
 * @typedef {object} Properties Of GET /props.
 * @property {{ n_ctx: number, params: Record<string, any> }} default_generation_settings
 * @property {Record<string, string>} sampling_sources
 * @property {import("./memory.js").DeviceMemory[]} memory
 */

const RETRY = 1500; // milliseconds, while the server is loading or gone

const dialog = part("models", HTMLDialogElement);
const notice = part("models-notice", HTMLElement);

/** @type {Model[]} */
let models = [];
let isRouter = false;
let trouble = "Connecting…";
let refreshes = 0;
let retry = 0;
/** @type {Map<string, Record<string, { done: number, total: number }>>} */
const downloads = new Map(); // the files of each

export const server = {
  model: "",
  /** @type {Properties | null} Null until the model is loaded. */
  properties: null,
  changed: () => {},
};

const stateOf = (/** @type {Model} */ { status }) => (status?.failed ? "failed" : (status?.value ?? "loaded"));
const isInMemory = (/** @type {Model} */ model) => ["loaded", "sleeping"].includes(stateOf(model));

export const isLoaded = () => models.some((model) => model.id === server.model && stateOf(model) === "loaded");

async function survey() {
  const [general, list] = await Promise.all([ask("props"), ask("v1/models")]);
  /** @type {Model[]} */
  const listed = list.data;
  const usable = listed.filter((model) => stateOf(model) !== "downloading");
  const chosen = usable.find(({ id }) => id === preferences.model) ?? usable.find(isInMemory) ?? usable[0];
  if (general.role !== "router") return { listed, chosen, properties: general, routes: false };
  const query = new URLSearchParams({ model: chosen?.id, autoload: "false" });
  const properties = chosen && isInMemory(chosen) ? await ask(`props?${query}`).catch(() => null) : null;
  return { listed, chosen, properties, routes: true };
}

export async function refreshModels() {
  clearTimeout(retry);
  const turn = ++refreshes;
  const found = await survey().catch((error) => new ServerError(messageOf(error), error.status));
  if (turn !== refreshes) return;
  if (found instanceof ServerError) {
    trouble = found.message;
    if (found.status !== 401) retry = setTimeout(refreshModels, RETRY);
  } else {
    [models, isRouter, trouble] = [found.listed, found.routes, ""];
    Object.assign(server, { model: found.chosen?.id ?? "", properties: found.properties });
    if (models.some((model) => stateOf(model) === "loading")) retry = setTimeout(refreshModels, RETRY);
  }
  show();
  server.changed();
}

/**
 * @param {string} path
 * @param {string} model
 */
async function order(path, model) {
  notice.textContent = "";
  await ask(path, { model }).catch((error) => (notice.textContent = messageOf(error)));
  await refreshModels();
}

/** @param {string} id */
function progressOf(id) {
  const files = Object.values(downloads.get(id) ?? {});
  const value = files.reduce((sum, { done }) => sum + done, 0);
  const max = files.reduce((sum, { total }) => sum + total, 0);
  const bar = make("progress", { ariaLabel: `Download of ${id}`, ...(max > 0 ? { max, value } : {}) });
  return make("span", { className: "row quiet download" }, bar, max > 0 ? `${size(value)} of ${size(max)}` : "");
}

/** @param {Model} model */
function rowOf(model) {
  const [id, state] = [model.id, stateOf(model)];
  const choose = () => {
    prefer({ model: id });
    refreshModels();
  };
  const properties = { ariaPressed: String(id === server.model), disabled: state === "downloading" };
  const title = button(id, choose, { className: "title", name: `choose ${id}`, ...properties });
  const row = make("li", { className: "row" }, title);
  row.dataset.model = id;
  row.append(make("span", { className: `state ${state}` }, state));
  if (!isRouter) return row;
  const isOff = state === "unloaded" || state === "failed";
  const verb = isOff ? "Load" : state === "downloading" ? "Cancel" : "Unload";
  const change = () => order(isOff ? "models/load" : "models/unload", id);
  row.append(button(verb, change, { className: "outlined", name: `change ${id}`, ariaLabel: `${verb} ${id}` }));
  if (state === "downloading") row.append(progressOf(id));
  return row;
}

function show() {
  const chosen = models.find(({ id }) => id === server.model);
  const state = chosen && !trouble ? stateOf(chosen) : "";
  const title = make("span", { className: "title" }, trouble || server.model || "No models yet");
  part("open-models", HTMLElement).replaceChildren(title, make("span", { className: `state ${state}` }, state));
  keepingFocus(() => part("model-list", HTMLElement).replaceChildren(...models.map(rowOf)));
  part("download", HTMLElement).hidden = !isRouter;
  const pictures = server.properties?.memory.map(pictureOf) ?? [];
  const heading = make("h3", {}, `Memory plan of ${server.model}`);
  part("memory", HTMLElement).replaceChildren(...(pictures.length ? [heading, ...pictures] : []));
}

// Only while the list is open: a browser has six connections to a server for all of its tabs.
async function follow() {
  const controller = new AbortController();
  dialog.addEventListener("close", () => controller.abort(), { once: true });
  for await (const { model, event, data } of events("models/sse", undefined, controller.signal)) {
    if (event === "download_progress") {
      downloads.set(model, { ...downloads.get(model), ...data });
      dialog.querySelector(`[data-model="${CSS.escape(model)}"] .download`)?.replaceWith(progressOf(model));
      continue;
    }
    downloads.delete(model);
    if (event === "download_failed") notice.textContent = data.error;
    refreshModels();
  }
}

part("open-models", HTMLElement).onclick = async () => {
  notice.textContent = "";
  dialog.showModal();
  await refreshModels();
  if (isRouter && dialog.open) await follow().catch(refreshModels);
};

part("download", HTMLFormElement).onsubmit = (event) => {
  event.preventDefault();
  order("models", part("repository", HTMLInputElement).value.trim());
};
