// Puts the page together.

import { accuracyView } from "./accuracy.js";
import { stepThroughHistory } from "./commands.js";
import { isDetected, report, videos } from "./data.js";
import { button, element, fill } from "./dom.js";
import { editor } from "./editor.js";
import { hasLabels, labelledHours, ratesOf, totalCounts } from "./figures.js";
import { counted, describeRates } from "./format.js";
import { showKeys } from "./keys.js";
import { filterBar, lists, summarise } from "./lists.js";
import { load } from "./player.js";
import { save } from "./saving.js";
import { stage, transport } from "./stage.js";
import { change, onChange, state } from "./state.js";
import { thresholds } from "./thresholds.js";
import { timeline } from "./timeline.js";
import { inherited, steps, unstored } from "./work.js";

/** @param {"view" | "tab"} part @param {string[]} names */
function switcher(part, names) {
  const buttons = names.map((name) => button(name, () => change({ [part]: name })));
  onChange(() => {
    for (const each of buttons)
      each.setAttribute("aria-pressed", String(each.textContent === state[part]));
  });
  return element("nav", { class: "tabs" }, buttons);
}

function header() {
  const views = switcher("view", ["Review", "Accuracy"]);
  const figures = element("span", { class: "present", "aria-label": "Present figures" });
  const undo = button("Undo", () => stepThroughHistory("undo"));
  const redo = button("Redo", () => stepThroughHistory("redo"));
  onChange(() => {
    [undo.disabled, redo.disabled] = [!steps.undo.length, !steps.redo.length];
    views.hidden = figures.hidden = !(isDetected && hasLabels());
    if (figures.hidden) return;
    figures.textContent = describeRates(ratesOf(totalCounts(), labelledHours()));
  });
  const mode = report.mode
    ? `${report.mode} mode`
    : isDetected
      ? "another tool's detections"
      : "labelling";
  const keys = button("Keys", showKeys, { class: "wide-only" });
  return element(
    "header",
    { class: "row" },
    element("h1", {}, "ssn_tf ", element("span", { class: "chip" }, mode)),
    views,
    figures,
    element(
      "div",
      { class: "row" },
      undo,
      redo,
      keys,
      button("Save labels", save, { class: "main" }),
    ),
  );
}

function warnings() {
  const faults = videos.flatMap(({ name, fault }) => (fault ? `${name}: ${fault}` : []));
  const [first, ...rest] = [...report.warnings, ...faults];
  const more = rest.length > 0 && element("b", {}, ` ${counted(rest.length, "more warning")}`);
  const items = rest.map((warning) => element("p", {}, warning));
  return (
    first && element("details", { class: "warnings" }, element("summary", {}, first, more), items)
  );
}

function takenOver() {
  const node = element("p", { class: "taken-over" });
  onChange(() => {
    const names = inherited().map(({ name }) => name);
    node.hidden = !names.length;
    node.textContent = `Your work on ${counted(names.length, "video")}, such as ${names[0]}, is taken over from another page of these labels. Start over discards a video's.`;
  });
  return node;
}

function legend() {
  /** @param {string} kind @param {string} text */
  const sign = (kind, text) => element("small", {}, element("i", { class: `sign ${kind}` }), text);
  return element(
    "div",
    { class: "row legend" },
    isDetected && [
      sign("wrong", "labels and events disagree"),
      sign("faint", "below its threshold, or rejected"),
      sign("dotted", "threshold"),
    ],
    sign("hatched", isDetected ? "not labelled, or not run" : "not labelled"),
    videos.some(({ media }) => media?.excerpts) && sign("held", "held in the page"),
  );
}

function reviewView() {
  const [title, fault] = [element("h2"), element("p", { class: "fault" })];
  const tabs = isDetected ? ["Queue", "Events", "Videos", "Thresholds"] : ["Videos", "Events"];
  const node = element(
    "main",
    {},
    element(
      "div",
      { class: "workspace" },
      element("div", { class: "screen" }, title, fault, stage),
      transport,
      timeline,
      legend(),
      editor,
    ),
    element("aside", {}, switcher("tab", tabs), filterBar, lists, thresholds),
  );
  onChange(() => {
    node.hidden = state.view !== "Review";
    fill(title, state.video.name, " ", element("small", {}, summarise(state.video)));
    fault.textContent = state.video.fault;
  });
  return node;
}

const message = element("p", { class: "message", role: "status" });
onChange(() => {
  const danger = "This browser is not keeping your work. Save the labels before you leave.";
  message.textContent = `${state.message} ${unstored.size ? danger : ""}`.trim();
});

if (videos.length) {
  fill(
    document.body.appendChild(element("div", { class: "page" })),
    header(),
    warnings(),
    takenOver(),
    reviewView(),
    accuracyView,
    message,
  );
  load(0);
  change();
} else document.body.append("There are no videos to show.");
