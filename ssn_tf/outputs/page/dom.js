// Makes the page's elements. Text is only ever set as text.

/** @param {Child[]} children @returns {(Node | string)[]} */
const flat = (children) =>
  children.flatMap((child) => (Array.isArray(child) ? flat(child) : child || []));

/**
 * @template {Element} E
 * @param {E} node @param {Attributes} attributes @param {Child[]} children
 */
function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function")
      node.addEventListener(name.slice(2), /** @type {EventListener} */ (value));
    else if (value !== false) node.setAttribute(name, value === true ? "" : String(value));
  }
  node.append(...flat(children));
  return node;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {Attributes} attributes @param {Child[]} children
 */
export const element = (tag, attributes = {}, ...children) =>
  filled(document.createElement(tag), attributes, children);

/** @param {string} tag @param {Attributes} attributes @param {Child[]} children */
export const shape = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** @param {Element} node @param {Child[]} children */
export const fill = (node, ...children) => node.replaceChildren(...flat(children));

/** @param {Child} content @param {() => void} press @param {Attributes} attributes */
export const button = (content, press, attributes = {}) =>
  element("button", { type: "button", onclick: () => press(), ...attributes }, content);

/** A double click presses it once, since its second click would meet the next thing to decide. @type {typeof button} */
export const decider = (content, press, attributes = {}) =>
  button(content, press, {
    ...attributes,
    onclick: (/** @type {MouseEvent} */ { detail }) => detail > 1 || press(),
  });

/** @param {string} colour */
export const swatch = (colour) => element("i", { class: "swatch", style: `background: ${colour}` });

/** In a picture of that size. @param {Box} box @param {Pair} size @param {Attributes} attributes */
export const outline = ([left, top, right, bottom], [width, height], attributes) =>
  shape("rect", {
    x: left * width,
    y: top * height,
    width: (right - left) * width,
    height: (bottom - top) * height,
    ...attributes,
  });

/** @param {string} title @param {Child} control */
export const field = (title, control) =>
  element("label", {}, element("small", {}, title), " ", control);

/** @param {HTMLSelectElement} select @param {[value: string, text: string][]} options @param {string} chosen */
export function offer(select, options, chosen) {
  if (select.options.length !== options.length)
    fill(select, ...options.map(([value, text]) => element("option", { value }, text)));
  select.value = chosen;
}

/** On a narrow screen, a `stacked` one shows each row as a card. @param {Child[]} titles @param {Child[][]} rows @param {string} kind */
export function table(titles, rows, kind) {
  const cell = (/** @type {Child} */ content, /** @type {number} */ n) =>
    element(n ? "td" : "th", { "data-title": typeof titles[n] === "string" && titles[n] }, content);
  const head = element(
    "tr",
    {},
    titles.map((title) => element("th", {}, title)),
  );
  const body = rows.map((row) => element("tr", {}, row.map(cell)));
  const parts = [element("thead", {}, head), element("tbody", {}, body)];
  return element("div", { class: "scroller" }, element("table", { class: kind }, parts));
}

/**
 * Resolves to the chosen answer, or to "" if there was none.
 * @param {Child} question @param {string[]} answers @returns {Promise<string>}
 */
export function ask(question, answers) {
  const buttons = answers.map((answer) => decider(answer, () => dialog.close(answer)));
  /** @type {HTMLDialogElement} */
  const dialog = element("dialog", {}, question, element("div", { class: "row" }, buttons));
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(dialog.returnValue);
    };
  });
}
