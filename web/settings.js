import { keepingFocus, make, part } from "./dom.js";
import { refreshModels, server } from "./models.js";
import { prefer, preferences } from "./preferences.js";

const COMMON = ["temperature", "top_k", "top_p", "min_p", "repeat_penalty", "presence_penalty", "seed", "max_tokens"];

/** @type {Record<string, string>} */
const SOURCES = {
  flag: "the command line",
  ollama: "Ollama's parameters",
  model: "the model's file",
  built_in: "Hearth's default",
};

const dialog = part("settings", HTMLDialogElement);
const rarer = make("details");

const choices = /** @type {const} */ ([
  ["theme", part("theme", HTMLSelectElement)],
  ["thinking", part("thinking", HTMLSelectElement)],
  ["key", part("key", HTMLInputElement)],
  ["system", part("system", HTMLTextAreaElement)],
]);

/**
 * @param {string} text
 * @param {boolean} isList
 * @returns {number | string[] | null} Null if it is not of that kind.
 */
function valueOf(text, isList) {
  if (!isList) return Number.isFinite(Number(text.replace(",", "."))) ? Number(text.replace(",", ".")) : null;
  try {
    const list = JSON.parse(text);
    return Array.isArray(list) && list.every((item) => typeof item === "string") ? list : null;
  } catch {
    return null;
  }
}

/**
 * @param {string} name
 * @param {unknown} fallback Undefined while the model is not loaded.
 * @param {string | undefined} source
 */
function fieldOf(name, fallback, source) {
  const own = preferences.sampling[name];
  const isList = Array.isArray(fallback ?? own);
  const input = make("input", { name, value: JSON.stringify(own) ?? "", placeholder: JSON.stringify(fallback) ?? "" });
  const hint = make("small", { className: "quiet" });
  const explain = () => {
    const origin = source ? `${input.placeholder} from ${SOURCES[source]}` : "";
    hint.textContent = name in preferences.sampling ? `Yours${origin && `, in place of ${origin}`}` : origin;
    input.ariaInvalid = "false";
  };
  input.oninput = () => {
    const sampling = { ...preferences.sampling };
    const value = input.value.trim() ? valueOf(input.value, isList) : undefined;
    if (value === undefined || value === null) delete sampling[name];
    else sampling[name] = value;
    prefer({ sampling });
    explain();
    if (value !== null) return;
    input.ariaInvalid = "true";
    hint.textContent = `Not used: it must be ${isList ? 'a list such as ["a","b"]' : "a number"}`;
  };
  explain();
  return make("label", {}, name, input, hint);
}

function showSettings() {
  const { default_generation_settings: defaults, sampling_sources: sources = {} } = server.properties ?? {};
  const fields = (/** @type {string[]} */ names) =>
    make("div", { className: "fields" }, ...names.map((name) => fieldOf(name, defaults?.params[name], sources[name])));
  const others = Object.keys({ ...sources, ...preferences.sampling }).filter((name) => !COMMON.includes(name));
  const note = defaults ? "An empty field takes the server's value." : "Defaults appear once the model is loaded.";
  keepingFocus(() => {
    rarer.hidden = !others.length;
    rarer.replaceChildren(make("summary", {}, "More"), fields(others));
    part("sampling", HTMLElement).replaceChildren(make("p", { className: "quiet" }, note), fields(COMMON), rarer);
  });
}

for (const [name, control] of choices) control.oninput = () => prefer({ [name]: control.value });

part("key", HTMLElement).onchange = () => refreshModels().then(showSettings);

part("reset", HTMLElement).onclick = () => {
  prefer({ sampling: {} });
  showSettings();
};

part("open-settings", HTMLElement).onclick = () => {
  for (const [name, control] of choices) control.value = preferences[name];
  showSettings();
  dialog.showModal();
};
