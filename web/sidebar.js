import { fromFile, titleOf, toFile } from "./conversation.js";
import { button, chooseFiles, keepingFocus, make, messageOf, notify, part } from "./dom.js";
import { conversations, merge } from "./library.js";

const menu = part("menu", HTMLElement);
const sidebar = part("sidebar", HTMLElement);

const newestFirst = () => [...conversations.values()].sort((a, b) => b.updated - a.updated);

/**
 * @param {string} shown The id of the open conversation.
 * @param {(id: string) => void} discard
 */
export function showSidebar(shown, discard) {
  const rows = newestFirst().map((conversation) => {
    const [id, title] = [conversation.id, titleOf(conversation)];
    const link = make("a", { href: `#${id}`, className: "title", ariaCurrent: id === shown ? "page" : null }, title);
    link.setAttribute("name", `open ${id}`);
    const remove = () => confirm(`Delete “${title}”?`) && discard(id);
    return make("li", { className: "row" }, link, button("×", remove, { ariaLabel: `Delete ${title}` }));
  });
  keepingFocus(() => part("conversations", HTMLElement).replaceChildren(...rows));
}

/** @param {boolean} isOpen On a narrow screen; a wide one always shows it. */
function slide(isOpen) {
  menu.ariaExpanded = String(isOpen);
  sidebar.classList.toggle("open", isOpen);
  if (isOpen) part("new", HTMLElement).focus();
}

/** @param {() => void} imported */
export function startSidebar(imported) {
  document.addEventListener("click", ({ target }) => {
    if (target === menu) slide(!sidebar.classList.contains("open"));
    else if (target instanceof Element && (!target.closest("#sidebar") || target.matches("a, #new"))) slide(false);
  });
  sidebar.onkeydown = (event) => {
    if (event.key !== "Escape") return;
    slide(false);
    menu.focus();
  };
  part("export", HTMLElement).onclick = () => {
    const href = URL.createObjectURL(new Blob([toFile(newestFirst())], { type: "application/json" }));
    make("a", { href, download: `hearth-${new Date().toISOString().slice(0, 10)}.json` }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  };
  chooseFiles("import", async ([file]) => {
    try {
      await merge(fromFile(await file.text()));
      notify("");
    } catch (error) {
      notify(`Cannot import ${file.name}: ${error instanceof SyntaxError ? "it is not JSON" : messageOf(error)}.`);
      slide(false);
    }
    imported();
  });
}
