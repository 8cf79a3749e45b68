// A list of any length, with one stop for the Tab key. Only the rows in sight are in the page.

import { element, fill } from "./dom.js";

const [ROW, SPARE_ROWS] = [46, 6];

/**
 * @template T
 * @param {string} name @param {(item: T) => Child} describe @param {(item: T) => void} choose
 */
export function listbox(name, describe, choose) {
  /** @type {T[]} */
  let items = [];
  let [chosen, emptyText] = [-1, ""];
  const [rows, note] = [element("div"), element("p", { class: "note" })];
  const node = element(
    "div",
    { class: "list", role: "listbox", tabindex: 0, "aria-label": name, onscroll: draw, onkeydown },
    rows,
    note,
  );

  function draw() {
    const first = Math.max(0, Math.floor(node.scrollTop / ROW) - 3);
    const seen = items.slice(first, first + SPARE_ROWS + Math.ceil(innerHeight / ROW));
    // Rows are used again, since a click is lost if its row is replaced while the button is down.
    while (rows.children.length > seen.length) rows.lastChild?.remove();
    seen.forEach((item, n) => {
      const place = first + n;
      const row = /** @type {HTMLElement} */ (
        rows.children[n] ?? rows.appendChild(element("div", { role: "option" }))
      );
      Object.assign(row, {
        id: `${name}-${place}`,
        style: `top: ${place * ROW}px; height: ${ROW}px`,
        ariaSelected: String(place === chosen),
        ariaPosInSet: place + 1,
        ariaSetSize: items.length,
        onclick: () => choose(item),
      });
      fill(row, describe(item));
    });
    note.textContent = items.length ? "" : emptyText;
    node.setAttribute("aria-activedescendant", chosen < 0 ? "" : `${name}-${chosen}`);
  }

  /** @param {KeyboardEvent} event */
  function onkeydown(event) {
    /** @type {Record<string, number>} */
    const places = { ArrowDown: chosen + 1, ArrowUp: chosen - 1, Home: 0, End: items.length - 1 };
    if (!(event.key in places)) return;
    event.preventDefault();
    if (places[event.key] in items) choose(items[places[event.key]]);
  }

  /** @param {T[]} all @param {number} place Of the chosen one, or -1. @param {string} ifEmpty */
  function show(all, place, ifEmpty) {
    const hasMoved = place >= 0 && place !== chosen;
    [items, chosen, emptyText] = [all, place, ifEmpty];
    rows.style.height = all.length ? `${all.length * ROW}px` : "";
    if (hasMoved)
      node.scrollTop = Math.min(
        place * ROW,
        Math.max(node.scrollTop, (place + 1) * ROW - node.clientHeight),
      );
    draw();
  }

  return { node, show };
}
