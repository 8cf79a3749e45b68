// A video's labels and events at the present thresholds, each with what became of it.

import { coincide, isDetected, videos } from "./data.js";
import { eventsOf } from "./events.js";
import { judge, OPERATING_TIOU } from "./matching.js";
import { byStart, covers, indexed, iou } from "./spans.js";
import { cached, state } from "./state.js";
import { labelledOf, workOf } from "./work.js";

const [NEARLY, LOWEST_NEAR_MISS] = [0.15, 0.1]; // Of scores.
const SAME_ACTION = 0.2; // A tIoU.

/** In labelled time they are those that `evaluate` counts, whatever lies outside. @param {Video} video @param {Thresholds} thresholds */
function eventsAround({ ranking, labelled }, thresholds) {
  const [inside, outside] = [true, false].map((wanted) =>
    ranking.filter(({ middle }) => covers(labelled, middle) === wanted),
  );
  const counted = eventsOf(inside, thresholds);
  const near = indexed(counted);
  const isAnother = (/** @type {Detection} */ event) =>
    near(event).every((other) => other.label !== event.label || iou(other, event) < SAME_ACTION);
  return [...counted, ...eventsOf(outside, thresholds).filter(isAnother)];
}

/** The events, and the detections that nearly pass where there is none. @param {Video} video @param {Thresholds} thresholds */
function detect(video, thresholds) {
  const events = eventsAround(video, thresholds);
  const near = indexed(events);
  const failing = video.ranking.filter((each) => each.score < (thresholds.get(each.label) ?? 0));
  const lowered = new Map(
    [...thresholds].map(([label, at]) => [label, Math.max(at - NEARLY, LOWEST_NEAR_MISS)]),
  );
  const isApart = (/** @type {Detection} */ weak) =>
    near(weak).every((event) => coincide(event.label, weak.label));
  const close = failing.filter((each) => each.score >= (lowered.get(each.label) ?? 0));
  return { events, nearMisses: eventsOf(close.filter(isApart), lowered) };
}

/** @param {Video} video @param {Work} work @param {ReturnType<typeof detect>} detected */
function examine(video, work, { events, nearMisses }) {
  const labelled = labelledOf(video, work);
  const judged = events.filter((event) => covers(labelled, event.middle));
  const { found, outcomes } = judge(judged, work.actions, video.ambiguous);

  /** @param {Detection} detection @param {Outcome} outcome @returns {Finding} */
  function ofDetection(detection, { kind, action }) {
    const { id, label, start, end } = detection;
    const isSame =
      action &&
      (iou(action, detection) >= OPERATING_TIOU
        ? action.label === label || !(found.has(action) || coincide(action.label, label))
        : action.label === label && !found.has(action));
    const replaces = added.get(id) ?? (isSame ? action : undefined);
    const verdict = work.verdicts[id];
    const isSettled = Boolean(verdict || replaces?.isTouched);
    return { id, video, label, start, end, kind, action, detection, replaces, verdict, isSettled };
  }

  /** @param {Action} action @returns {Finding} */
  function ofAction(action) {
    const { id, label, start, end, isTouched } = action;
    const kind = !isDetected ? "label" : found.has(action) ? "correct" : "missed";
    return { id, video, label, start, end, kind, action, isSettled: Boolean(isTouched) };
  }

  const added = new Map(work.actions.map((action) => [action.from, action]));
  const isOpen = (/** @type {Detection} */ weak) =>
    weak.id in work.verdicts || !covers(video.labelled, weak.middle);
  const labels = work.actions.map(ofAction).sort(byStart);
  const detections = [
    ...events.map((event) => ofDetection(event, outcomes.get(event) ?? { kind: "not labelled" })),
    ...nearMisses.filter(isOpen).map((weak) => ofDetection(weak, { kind: "below threshold" })),
  ].sort(byStart);
  const byId = new Map([...labels, ...detections].map((finding) => [finding.id, finding]));
  return { labelled, labels, detections, events, byId };
}

const caches = videos.map(() => ({ detect: cached(detect), examine: cached(examine) }));

/** @param {Video} video */
export function findingsOf(video) {
  const cache = caches[video.number];
  return cache.examine(video, workOf(video), cache.detect(video, state.thresholds));
}

export const selection = () => findingsOf(state.video).byId.get(state.selected ?? "");

/** Whether the filter lets it through. @param {Finding} finding */
export function isShown({ video, label, kind }) {
  const text = `${video.name} ${label} ${kind}`.toLowerCase();
  return (!state.filter.label || label === state.filter.label) && text.includes(state.filter.text);
}
