const NAME = "hearth-preferences";

/** What this browser remembers beside its conversations. An empty text leaves the choice to the system or server. */
export const preferences = {
  version: 1,
  key: "",
  model: "",
  theme: "",
  thinking: "",
  system: "",
  /** @type {Record<string, number | string[]>} */
  sampling: {},
};

function load() {
  Object.assign(preferences, JSON.parse(localStorage.getItem(NAME) ?? "{}"));
  document.documentElement.style.colorScheme = preferences.theme;
}

/** @param {Partial<typeof preferences>} changes */
export function prefer(changes) {
  localStorage.setItem(NAME, JSON.stringify({ ...preferences, ...changes }));
  load();
}

load();
addEventListener("storage", load);
