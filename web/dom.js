/**
 * A new element. Strings among the children become text, never markup.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {NoInfer<Partial<HTMLElementTagNameMap[Tag]>>} properties
 * @param {(Node | string)[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

/**
 * @param {string} text
 * @param {() => unknown} action
 * @param {Partial<HTMLButtonElement>} properties
 */
export function button(text, action, properties = {}) {
  return make("button", { type: "button", onclick: action, ...properties }, text);
}

/**
 * The element of index.html with that id.
 * @template {HTMLElement} Kind
 * @param {string} id
 * @param {new () => Kind} kind
 * @returns {Kind}
 */
export function part(id, kind) {
  const element = document.getElementById(id);
  if (!(element instanceof kind)) throw new TypeError(`the page has no ${kind.name} #${id}`);
  return element;
}

/**
 * If `rebuild` replaces the focused element, the focus goes to the new one of the same `name`.
 * @param {() => void} rebuild
 */
export function keepingFocus(rebuild) {
  const focused = document.activeElement;
  rebuild();
  const name = focused?.getAttribute("name");
  if (name && !focused?.isConnected) document.getElementsByName(name)[0]?.focus();
}

/**
 * Makes a button open the file chooser of a hidden input.
 * @param {string} id Of the button; the input's ends in "-files".
 * @param {(files: File[]) => unknown} take
 */
export function chooseFiles(id, take) {
  const input = part(`${id}-files`, HTMLInputElement);
  part(id, HTMLButtonElement).onclick = () => input.click();
  input.onchange = () => {
    take([...(input.files ?? [])]);
    input.value = "";
  };
}

/** @param {() => string} text */
export function copyButton(text) {
  const control = button("Copy", () => {
    // navigator.clipboard is missing over plain HTTP from another machine, such as a phone.
    const fill = (/** @type {ClipboardEvent} */ event) => {
      event.clipboardData?.setData("text/plain", text());
      event.preventDefault();
    };
    document.addEventListener("copy", fill);
    control.textContent = document.execCommand("copy") ? "Copied" : "Cannot copy";
    document.removeEventListener("copy", fill);
    setTimeout(() => (control.textContent = "Copy"), 1500);
  });
  return control;
}

/** @param {unknown} error */
export function messageOf(error) {
  return error instanceof Error ? error.message : String(error);
}

/** @param {string} text Shown above the message box; empty clears it. */
export function notify(text) {
  part("notice", HTMLElement).textContent = text;
}

/** @param {number} bytes */
export function size(bytes) {
  const [unit, shift] = bytes >= 2 ** 30 ? ["GiB", 30] : bytes >= 2 ** 20 ? ["MiB", 20] : ["KiB", 10];
  return `${(bytes / 2 ** shift).toFixed(1)} ${unit}`;
}
