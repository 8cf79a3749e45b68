// How good the detector is: the command's figures with their intervals, and the errors as they are now.

import { report, videos } from "./data.js";
import { button, element, fill, table } from "./dom.js";
import { confusion } from "./figures.js";
import { findingsOf } from "./findings.js";
import { fixed, percent, rate } from "./format.js";
import { findingRow } from "./lists.js";
import { ERRORS } from "./matching.js";
import { histogram } from "./plots.js";
import { bisect, lengthOf, sum } from "./spans.js";
import { onChange, state } from "./state.js";
import { goTo } from "./view.js";
import { className } from "./work.js";

const WORST_OF_A_KIND = 4;

/** @param {string} title @param {string} note @param {Child[]} content */
const panel = (title, note, ...content) =>
  element(
    "section",
    { "aria-label": title },
    element("h2", {}, `${title} `, element("small", {}, note)),
    content,
  );

/** @typedef {(value: number | null) => string} Show */
/** @type {Show} */
const seconds = (value) => fixed(value, 2, " s");

/** A figure and its interval. @param {Figures} figures @param {string} name @param {Show} show */
function withInterval(figures, name, show = percent) {
  const interval = figures.intervals[name];
  // Where none was seen, the rate is only known to be under a bound.
  if (interval && name === "false_events_per_hour" && !figures.false_events)
    return [
      element("b", {}, `under ${show(interval[1])}`),
      " ",
      element("small", {}, "none was seen"),
    ];
  const ends = interval?.map((end) => (show === percent ? percent(end, 0) : show(end)));
  return [element("b", {}, show(figures[name])), " ", element("small", {}, ends?.join(" to "))];
}

/** @param {Accuracy} accuracy */
function headline(accuracy) {
  /** @type {[string, string, Show?][]} */
  const tiles = [
    ["average mAP", "average_map"],
    ["precision", "precision"],
    ["recall", "recall"],
    ["false events an hour", "false_events_per_hour", rate],
    ["median delay", "median_delay_s", seconds],
    ["F1@50", "f1_at_50"],
    ["edit score", "edit_score"],
    ["frame accuracy", "frame_accuracy"],
  ];
  return panel(
    "Figures",
    "with the labels and thresholds that the page was made with",
    element(
      "div",
      { class: "headline" },
      tiles.map(([title, name, show]) =>
        element("div", {}, title, withInterval(accuracy, name, show)),
      ),
    ),
    element("p", { class: "note" }, accuracy.basis),
  );
}

/** @param {Accuracy} accuracy */
function classTable(accuracy) {
  const tious = Object.keys(accuracy.map ?? {}).sort();
  const rows = accuracy.classes.map((scored) => [
    className(scored.name),
    `${scored.actions}`,
    ...tious.map((tiou) => percent(scored.ap?.[tiou])),
    withInterval(scored, "average_ap"),
    fixed(scored.threshold, 2),
    withInterval(scored, "precision"),
    withInterval(scored, "recall"),
    withInterval(scored, "false_events_per_hour", rate),
  ]);
  const aps = tious.map((tiou) => `AP@${tiou}`);
  const titles = [
    "class",
    "actions",
    ...aps,
    "average AP",
    "threshold",
    "precision",
    "recall",
    "false an hour",
  ];
  return panel("Classes", "precision and recall are at tIoU 0.5", table(titles, rows, "stacked"));
}

/** @param {Accuracy} accuracy */
function delays({ delays: [counts, borders], p90_delay_s: late }) {
  if (!counts || !borders) return null;
  const chart = histogram("seconds after an action's end", counts, borders);
  return panel("Delay", `90% within ${seconds(late)}`, chart);
}

function errors() {
  const all = videos.map(findingsOf);
  const lengths = all.flatMap(({ labels }) => labels.map(lengthOf)).sort((a, b) => a - b);
  const thirds = lengths.length
    ? [1, 2].map((n) => lengths[Math.floor((n * lengths.length) / 3)])
    : [];
  const borders = [...new Set(thirds.map((length) => Number(length.toFixed(2))))];
  const findings = all.flatMap(({ labels, detections }) => [
    ...detections,
    ...labels.filter(({ kind }) => kind === "missed"),
  ]);
  const kinds = ["correct", ...ERRORS, ...(report.protocol === "thumos14" ? ["ambiguous"] : [])];
  const byKind = kinds.map((kind) => findings.filter((finding) => finding.kind === kind));
  const rows = byKind.map((ofKind, n) => {
    const counts = [...borders, Infinity].map(() => 0);
    for (const finding of ofKind)
      counts[bisect(borders, (border) => border < lengthOf(finding.action ?? finding))] += 1;
    return [kinds[n], element("b", {}, `${sum(counts)}`), ...counts.map(String)];
  });
  const titles = [
    "",
    "all",
    ...borders.map((border) => `up to ${border} s`),
    borders.length ? "longer" : "any length",
  ];
  const badness = (/** @type {Finding} */ finding) => finding.detection?.score ?? lengthOf(finding);
  const worst = byKind
    .slice(1, ERRORS.length + 1)
    .flatMap((ofKind) => ofKind.sort((a, b) => badness(b) - badness(a)).slice(0, WORST_OF_A_KIND))
    .map((finding) => button(findingRow(finding), () => goTo(finding)));
  return [
    panel("Errors", "now, by the action's length", table(titles, rows, "errors")),
    worst.length > 0 &&
      panel("Worst cases", "press one to play it", element("div", { class: "cases" }, worst)),
  ];
}

function confusionMatrix() {
  const { names, counts } = confusion();
  const rows = counts.map((row, n) => {
    const cells = row.map((count, column) => {
      const colour = column === n ? "--good" : "--bad";
      const share = Math.round((45 * count) / (sum(row) || 1));
      const style = `background: color-mix(in srgb, var(${colour}) ${share}%, transparent)`;
      return element("span", { style }, count ? `${count}` : "·");
    });
    return [n < names.length ? [`${n + 1} `, className(names[n])] : "no action", ...cells];
  });
  const titles = ["labelled \\ reported", ...names.map((_, n) => `${n + 1}`), "missed"];
  return panel("Confusion", "now, at tIoU 0.5", table(titles, rows, "confusion"));
}

const { accuracy } = report;
const present = element("div", { class: "panels" });
export const accuracyView = element(
  "div",
  { class: "accuracy" },
  accuracy && [headline(accuracy), classTable(accuracy)],
  present,
);

onChange(() => {
  accuracyView.hidden = state.view !== "Accuracy";
  if (accuracyView.hidden) return;
  const [byLength, worst] = errors();
  fill(present, byLength, confusionMatrix(), accuracy && delays(accuracy), worst);
});
