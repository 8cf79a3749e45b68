// The keyboard, and its help.

import {
  beginAction,
  correct,
  decide,
  endHere,
  finishAction,
  goToNext,
  markReviewed,
  startHere,
  stepThroughHistory,
} from "./commands.js";
import { ask, element, table } from "./dom.js";
import { replay } from "./editor.js";
import { now, seek, toggle } from "./player.js";
import { save } from "./saving.js";
import { changeSpeed, stepFrames } from "./stage.js";
import { change, state } from "./state.js";
import { zoom } from "./view.js";
import { namedClasses } from "./work.js";

/** @type {[does: string, keys: Record<string, () => unknown>][]} */
const KEYS = [
  ["play or pause; replay the selected", { Space: toggle, R: replay }],
  ["a frame back or on", { Left: () => stepFrames(-1), Right: () => stepFrames(1) }],
  [
    "a second back or on",
    { "Shift+Left": () => seek(now() - 1), "Shift+Right": () => seek(now() + 1) },
  ],
  ["slower; faster", { ",": () => changeSpeed(-1), ".": () => changeSpeed(1) }],
  ["next or previous in the list", { N: () => goToNext(1), P: () => goToNext(-1) }],
  ["confirm or keep; reject an event", { C: () => decide("confirm"), X: () => decide("reject") }],
  ["delete a label", { Delete: () => decide("delete"), Backspace: () => decide("delete") }],
  ["move the selected's start or end here", { S: startHere, E: endHere }],
  ["begin or finish a new action here", { I: beginAction, O: finishAction }],
  ["all reviewed; reviewed to here", { A: () => markReviewed(true), H: () => markReviewed(false) }],
  ["zoom in or out; show all", { "+": () => zoom(2), "-": () => zoom(1 / 2), F: () => zoom(1e-9) }],
  ["select nothing", { Escape: () => change({ selected: null, opened: null, message: "" }) }],
  [
    "undo; redo",
    {
      "Ctrl+Z": () => stepThroughHistory("undo"),
      "Ctrl+Shift+Z": () => stepThroughHistory("redo"),
    },
  ],
  ["save the labels", { "Ctrl+S": save }],
  ["this help", { "?": showKeys }],
];
const REPEATING = /Left|Right|Z$|^[NP+-]$/; // The others act once, however long they are held.
const IN_ANY_VIEW = /^Ctrl|\?/;
const commands = new Map(KEYS.flatMap(([, keys]) => Object.entries(keys)));

export function showKeys() {
  const rows = [
    ...KEYS.map(([does, keys]) => [Object.keys(keys).map((key) => element("kbd", {}, key)), does]),
    [element("kbd", {}, "1 to 9"), "the class to draw; with Shift, relabel the selected"],
    [element("kbd", {}, "Ctrl+wheel"), "zoom at the pointer"],
  ];
  ask(table(["key", "does"], rows, "keys"), ["Close"]);
}

/** A sign is named by itself, since keyboards differ in which need Shift. @param {KeyboardEvent} event */
function nameOf({ key, ctrlKey, metaKey, shiftKey }) {
  const name =
    key === " " ? "Space" : key.length === 1 ? key.toUpperCase() : key.replace("Arrow", "");
  return `${ctrlKey || metaKey ? "Ctrl+" : ""}${shiftKey && /^[A-Z]/.test(name) ? "Shift+" : ""}${name}`;
}

/** @param {KeyboardEvent} event */
function commandFor(event) {
  const name = nameOf(event);
  const label = namedClasses()[Number(event.code.match(/^Digit(\d)/)?.[1]) - 1];
  if (commands.has(name) || !label || name.startsWith("Ctrl")) return commands.get(name);
  return event.shiftKey ? () => correct({ label }) : () => change({ label });
}

/** Whether the focused control has a use of its own for the key. @param {KeyboardEvent} event */
function isTaken(event) {
  const { target, key } = event;
  if (nameOf(event) === "Ctrl+S") return Boolean(document.querySelector("dialog"));
  if (!(target instanceof Element)) return false;
  if (target.closest("dialog, input:not([type=radio], [type=range])")) return true;
  if (target.matches(".filter select")) return !nameOf(event).startsWith("Ctrl");
  if (target.matches("[type=range]")) return key.startsWith("Arrow");
  return key === " " && target.matches("button, summary, select");
}

addEventListener("keydown", (event) => {
  const command = event.altKey || isTaken(event) ? undefined : commandFor(event);
  if (!command) return;
  const name = nameOf(event);
  if (state.view !== "Review" && !IN_ANY_VIEW.test(name)) return;
  event.preventDefault();
  if (name === "Ctrl+S" && event.target instanceof HTMLElement) event.target.blur();
  if (!event.repeat || REPEATING.test(name)) command();
});

// After a click, Space should play, and not press that button again.
addEventListener("click", ({ target, detail }) => {
  if (detail && target instanceof Element) target.closest("button")?.blur();
});
