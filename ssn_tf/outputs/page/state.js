// What the user is looking at. Every view is drawn again after a change.

import { givenThresholds, isDetected, report, videos } from "./data.js";
import { recall, remember } from "./storage.js";

const key = `page ${report.key}`;
const kept = recall(key);

export const state = {
  /** @type {Video} */
  video: videos[kept?.video] ?? videos[0],
  /** @type {string | null} A finding of that video. */
  selected: null,
  /** @type {number | null} Where the action began that is being drawn by keys. */
  opened: null,
  /** @type {Thresholds} */
  thresholds: new Map([...givenThresholds, ...(kept?.thresholds ?? [])]),
  /** @type {string[]} Classes that the user has added. */
  named: kept?.named ?? [],
  /** The class to draw. */
  label: report.classes.find(Boolean) ?? kept?.named[0] ?? "",
  filter: { text: "", label: "" },
  view: "Review",
  tab: isDetected ? "Queue" : "Videos",
  message: "",
};

/** @type {(() => void)[]} */
const views = [];
let [isDue, fading] = [false, 0];

/** @param {() => void} draw */
export const onChange = (draw) => views.push(draw);

/** @param {Partial<typeof state>} changes */
export function change(changes = {}) {
  Object.assign(state, changes);
  if (changes.video || changes.thresholds || changes.named) {
    const moved = [...state.thresholds].filter(([name, at]) => at !== givenThresholds.get(name));
    remember(key, { video: state.video.number, thresholds: moved, named: state.named });
  }
  if (isDue) return;
  isDue = true;
  queueMicrotask(() => {
    isDue = false;
    for (const draw of views) draw();
  });
}

/** @param {string} message */
export function say(message) {
  change({ message });
  clearTimeout(fading);
  fading = setTimeout(() => change({ message: "" }), 3000 + 50 * message.length);
}

/**
 * Works a result out again only when one of its inputs has been replaced.
 * @template {unknown[]} Inputs
 * @template Result
 * @param {(...inputs: Inputs) => Result} compute
 * @returns {(...inputs: Inputs) => Result}
 */
export function cached(compute) {
  /** @type {{inputs: Inputs, result: Result} | undefined} */
  let last;
  return (...inputs) => {
    if (!last || last.inputs.some((input, n) => input !== inputs[n]))
      last = { inputs, result: compute(...inputs) };
    return last.result;
  };
}
