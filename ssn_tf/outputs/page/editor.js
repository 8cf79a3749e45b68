// The controls for the selected finding, for drawing, and for the video as a whole.

import {
  beginAction,
  correct,
  decide,
  endHere,
  finishAction,
  goToNext,
  markReviewed,
  nameClass,
  startHere,
  startOver,
} from "./commands.js";
import { isDetected, report } from "./data.js";
import { button, decider, element, field, fill, offer } from "./dom.js";
import { selection } from "./findings.js";
import { clock, fixed, standing } from "./format.js";
import { play } from "./player.js";
import { iou, lengthOf } from "./spans.js";
import { cached, change, onChange, state } from "./state.js";
import { allWork, className, edit, namedClasses, workOf } from "./work.js";

/** @param {Child[]} children */
const row = (...children) => element("div", { class: "row" }, children);

export function replay() {
  const finding = selection();
  if (finding) play(finding);
}

const details = element("p", { class: "details" });
/** @type {HTMLSelectElement} */
const relabel = element("select", {
  "aria-label": "Class of the selected",
  onchange: () => correct({ label: relabel.value }),
});
const confirmButton = decider("", () => decide("confirm"), { class: "good" });
const rejectButton = decider("Reject", () => decide("reject"), { class: "bad" });
const deleteButton = decider("Delete label", () => decide("delete"), { class: "bad" });
const steppers = [button("Previous", () => goToNext(-1)), button("Next", () => goToNext(1))];
const correctors = [
  relabel,
  button("Start here", startHere),
  button("End here", endHere),
  button("Replay", replay),
];

/** @param {Finding} finding */
function describe(finding) {
  const { detection, action, start, end } = finding;
  const times = `${clock(start)} to ${clock(end)} (${fixed(lengthOf(finding), 3, " s")})`;
  const nearest =
    detection &&
    action &&
    `Label: ${action.label}, ${clock(action.start)} to ${clock(action.end)}, overlap ${fixed(iou(action, finding), 2)}`;
  return [
    element("b", {}, className(finding.label)),
    element("span", {}, times),
    detection && element("span", {}, `score ${fixed(detection.score, 3)}`),
    element("span", { class: "chip" }, standing(finding)),
    nearest && element("small", {}, nearest),
  ];
}

const palette = element("div", {
  class: "row palette",
  role: "radiogroup",
  "aria-label": "Class to draw",
});
const newClass = element("input", {
  id: "new-class",
  "aria-label": "New class",
  placeholder: "New class",
  size: 10,
});
const naming = element("form", { class: "row" }, newClass, element("button", {}, "Add"));
naming.onsubmit = (/** @type {Event} */ event) => {
  event.preventDefault();
  nameClass(newClass.value);
  newClass.value = "";
  newClass.blur(); // So that the keys work again.
};
const finishButton = button("Finish action", finishAction);

const fillPalette = cached((/** @type {string} */ _names) => {
  const choices = namedClasses().map((label, n) => {
    const onchange = () => change({ label });
    const radio = element("input", { type: "radio", name: "class", value: label, onchange });
    return element("label", {}, radio, className(label), n < 9 && element("kbd", {}, `${n + 1}`));
  });
  fill(palette, choices);
});

/** @param {"group" | "subset"} name */
function fact(name) {
  const known = element("datalist", { id: `${name}s` });
  /** @type {HTMLInputElement} */
  const input = element("input", {
    id: name,
    list: known.id,
    size: 9,
    onchange() {
      const value = input.value.trim();
      const isBlank = name === "group" && report.noGroup.includes(value.toLowerCase());
      input.blur(); // So that the keys work again.
      edit(state.video, { [name]: isBlank ? "" : value });
    },
    onfocus() {
      const usual = name === "subset" ? ["training", "validation", "test"] : [];
      const values = new Set([...usual, ...[...allWork(), ...report.others].map((of) => of[name])]);
      fill(
        known,
        [...values].filter(Boolean).map((value) => element("option", { value })),
      );
    },
  });
  onChange(() => {
    const { canGrow, columns } = report.labels.tables[state.video.home.table];
    input.disabled = !(canGrow || name in columns);
    if (document.activeElement !== input) input.value = workOf(state.video)[name];
  });
  return [field(name === "group" ? report.groupTitle : name, input), known];
}

export const editor = element(
  "div",
  { class: "editor" },
  element(
    "section",
    { "aria-label": "Selected" },
    details,
    row(confirmButton, rejectButton, steppers, correctors, deleteButton),
  ),
  element(
    "section",
    { "aria-label": "Draw" },
    row(palette, naming, button("Begin action", beginAction), finishButton),
  ),
  element(
    "section",
    { "aria-label": "This video" },
    row(
      button("All reviewed", () => markReviewed(true)),
      button("Reviewed to here", () => markReviewed(false)),
      fact("group"),
      fact("subset"),
      button("Start over", startOver),
    ),
  ),
);

const HINT = isDetected
  ? "Choose an event from a list or the timeline, or press Next."
  : "Name a class, and draw each of its actions. When a video has them all, press All reviewed.";

onChange(() => {
  const finding = selection();
  fill(details, finding ? describe(finding) : element("small", {}, HINT));
  for (const control of [confirmButton, ...correctors]) control.disabled = !finding;
  const isLabel = finding ? !finding.detection : !isDetected;
  confirmButton.textContent = isLabel ? "Keep label" : "Confirm";
  [rejectButton.disabled, deleteButton.disabled] = [!finding?.detection, !finding || !isLabel];
  confirmButton.hidden = rejectButton.hidden = !isDetected;
  const named = namedClasses();
  offer(
    relabel,
    named.map((label) => [label, label]),
    finding?.label ?? state.label,
  );
  fillPalette(named.join("\n"));
  for (const radio of palette.querySelectorAll("input"))
    radio.checked = radio.value === state.label;
  finishButton.disabled = state.opened === null;
});
