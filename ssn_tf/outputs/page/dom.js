"use strict";
// Text goes into the page only as text nodes and attribute values, never as markup.

const data = JSON.parse(document.getElementById("data").textContent);
const colours = new Map(data.colours);
const thresholds = new Map(data.thresholds);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else node.setAttribute(name, value);
  }
  node.append(...children.flat().filter((child) => child !== null));
  return node;
}

const element = (tag, attributes = {}, ...children) =>
  fill(document.createElement(tag), attributes, children);
const shape = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const swatch = (label) => element("span", { class: "swatch", style: `background:${colours.get(label)}` });
const fixed = (value, digits, unit = "") => (value === null ? "–" : value.toFixed(digits) + unit);
const percent = (share) => fixed(share === null ? null : 100 * share, 1, "%");
const plural = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

function clock(seconds) {
  const tenths = Math.round(Math.max(seconds, 0) * 10);
  return `${Math.floor(tenths / 600)}:${((tenths % 600) / 10).toFixed(1).padStart(4, "0")}`;
}

function table(titles, rows, attributes = {}) {
  const line = (tag, cells) => element("tr", {}, cells.map((cell) => element(tag, {}, cell)));
  return element("table", attributes, line("th", titles), rows.map((cells) => line("td", cells)));
}
