// From a ranking to its events. It is the rule of scoring/ranking.py, and tests compare the two.

import { coincide, report } from "./data.js";
import { bisect, byStart, lengthOf } from "./spans.js";

const WHOLE_CURVE_SCORE = 0.01;
const [LEAST_SHARE_LEFT, LEAST_SHARE_BETWEEN] = [2 / 3, 1 / 2];
const SHARED_BY_ONE_SUBJECT = 0.2;

/** @param {Detection} a @param {Detection} b */
export const byScore = (a, b) => b.score - a.score;

/** @param {Detection} a @param {Detection} b */
const asEmitted = (a, b) => (a.emitted ?? 0) - (b.emitted ?? 0) || byScore(a, b);

/** @param {Detection[]} ranking @param {Thresholds} thresholds */
export function eventsOf(ranking, thresholds) {
  const thresholdOf = (/** @type {Detection} */ { label }) => thresholds.get(label) ?? 0;
  const passing = ranking.filter((detection) => detection.score >= thresholdOf(detection));
  if (!report.mode) return passing;
  const events = passing.filter((detection) => thresholdOf(detection) <= WHOLE_CURVE_SCORE);
  const ready = passing.filter((detection) => thresholdOf(detection) > WHOLE_CURVE_SCORE);
  /** @type {Detection[]} In order of their ends. */
  const taken = [];
  const endedBy = (/** @type {number} */ time) => bisect(taken, ({ end }) => end <= time);
  let longest = 0;
  for (const detection of ready.sort(report.mode === "stream" ? asEmitted : byScore)) {
    const near = taken.slice(endedBy(detection.start), endedBy(detection.end + longest));
    const rivals = near.filter((other) => clash(other, detection));
    const event = rivals.length ? cutBack(detection, rivals) : detection;
    if (!event) continue;
    taken.splice(endedBy(event.end), 0, event);
    longest = Math.max(longest, lengthOf(event));
    events.push(event);
  }
  return events.sort(asEmitted);
}

/** @param {Detection} a @param {Detection} b */
function clash(a, b) {
  if (a.start >= b.end || b.start >= a.end) return false;
  const areRivals =
    a.label === b.label || (report.relations.exclusive && !coincide(a.label, b.label));
  return areRivals && (!a.box || !b.box || isSameSubject(a.box, b.box));
}

/** @param {Box} a @param {Box} b */
function isSameSubject(a, b) {
  const [width, height] = [0, 1].map((n) =>
    Math.max(0, Math.min(a[n + 2], b[n + 2]) - Math.max(a[n], b[n])),
  );
  const areas = [a, b].map(([left, top, right, bottom]) => (right - left) * (bottom - top));
  return width * height >= SHARED_BY_ONE_SUBJECT * Math.min(...areas);
}

/**
 * Its longest part that no rival has taken, if that is most.
 * @param {Detection} detection @param {Detection[]} rivals
 */
function cutBack(detection, rivals) {
  let free = { start: 0, end: -Infinity };
  let start = detection.start;
  for (const next of [...rivals.sort(byStart), { start: detection.end, end: Infinity }]) {
    if (next.start - start > lengthOf(free)) free = { start, end: next.start };
    start = Math.max(start, next.end);
  }
  const isRepeat = rivals.some((rival) => rival.label === detection.label);
  const least = isRepeat ? LEAST_SHARE_LEFT : LEAST_SHARE_BETWEEN;
  return lengthOf(free) < least * lengthOf(detection) ? null : { ...detection, ...free };
}
