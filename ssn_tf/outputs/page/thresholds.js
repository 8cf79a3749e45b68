// A threshold for each class, what it gives, and the flag that sets it.

import { givenThresholds, lowestThresholds, videos } from "./data.js";
import { button, element, fill } from "./dom.js";
import { countAt, countsByClass, hasLabels, labelledHours, NO_COUNTS, ratesOf } from "./figures.js";
import { findingsOf } from "./findings.js";
import { counted, describeRates } from "./format.js";
import { thresholdChart } from "./plots.js";
import { clamp } from "./spans.js";
import { cached, change, onChange, say, state } from "./state.js";
import { allWork, className } from "./work.js";

const PLOTTED = Array.from({ length: 19 }, (_, n) => (n + 1) / 20);
const LOWEST = 0.02; // Below it, `detect` gives the whole ranking in place of events.

const labels = [...givenThresholds.keys()].filter(Boolean);
let plotted = labels[0];

/** @param {string} label */
const lowestOf = (label) =>
  Math.max(LOWEST, Math.ceil(100 * (lowestThresholds.get(label) ?? 0) - 1e-9) / 100);

/** With the other classes where they are, since their events may keep this one's out. */
const curve = cached(
  (/** @type {Work[]} */ works, /** @type {string} */ label, /** @type {string} */ _others) =>
    PLOTTED.filter((threshold) => threshold >= lowestOf(label)).map((threshold) => {
      const counts = countAt(works, new Map(state.thresholds).set(label, threshold));
      return { threshold, ...ratesOf(counts.get(label) ?? NO_COUNTS, null) };
    }),
);

/** @param {Counts} counts @param {number | null} hours */
function describe(counts, hours) {
  return [
    describeRates(ratesOf(counts, hours)),
    element("br"),
    `${counts.hits} of ${counted(counts.actions, "action")} found, ${counted(counts.false, "false event")}`,
  ];
}

/** @param {string} label */
function control(label) {
  const limits = { min: lowestOf(label), max: 1 };
  /** @param {{target: HTMLInputElement}} event */
  function move({ target }) {
    const threshold = clamp(target.valueAsNumber, limits.min, 1);
    plotted = label;
    change(threshold ? { thresholds: new Map(state.thresholds).set(label, threshold) } : {});
  }
  const slider = element("input", {
    type: "range",
    step: 0.01,
    ...limits,
    "aria-label": `${label} slider`,
    oninput: move,
  });
  const number = element("input", {
    type: "number",
    step: "any",
    ...limits,
    "aria-label": `${label} threshold`,
    onchange: move,
  });
  const [figures, plot] = [element("small", { class: "figures" }), element("div")];
  const title = button(
    className(label),
    () => {
      plotted = label;
      change();
    },
    { class: "plain", title: "Plot this class" },
  );
  const node = element(
    "div",
    { class: "threshold" },
    element("div", { class: "row" }, title, number),
    slider,
    figures,
    plot,
  );

  /** @param {number | null} hours @param {number} events */
  function draw(hours, events) {
    const threshold = state.thresholds.get(label) ?? 0;
    const counts = countsByClass().get(label) ?? NO_COUNTS;
    slider.value = number.value = String(Math.max(0, threshold));
    fill(figures, hasLabels() ? describe(counts, hours) : counted(events, "event"));
    const others = JSON.stringify([...state.thresholds].filter(([name]) => name !== label));
    const isPlotted = label === plotted && counts.actions > 0;
    fill(plot, isPlotted && thresholdChart(curve(allWork(), label, others), threshold));
  }
  return { label, node, draw };
}

/** Quoted for a POSIX shell, if it has to be. */
function flag() {
  const set = labels.filter((label) => Number.isFinite(state.thresholds.get(label)));
  const text = set.map((label) => `${label}=${state.thresholds.get(label)}`).join(",");
  return `--min_score=${/^[\w=,.-]*$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`}`;
}

const flagText = element("input", { readonly: true, "aria-label": "Flag", class: "flag" });

async function copyFlag() {
  flagText.select();
  await navigator.clipboard.writeText(flagText.value);
  say("Copied. Give it to detect or evaluate.");
}

const controls = labels.map(control);
export const thresholds = element(
  "div",
  { class: "thresholds" },
  element(
    "div",
    { class: "row" },
    flagText,
    button("Copy", copyFlag),
    button("Reset", () => change({ thresholds: givenThresholds })),
  ),
  controls.map(({ node }) => node),
);

onChange(() => {
  thresholds.hidden = state.tab !== "Thresholds";
  if (thresholds.hidden) return;
  flagText.value = flag();
  const hours = labelledHours();
  const events = hasLabels() ? [] : videos.flatMap((video) => findingsOf(video).events);
  for (const { label, draw } of controls)
    draw(hours, events.filter((event) => event.label === label).length);
});
