// The two orders in which findings are gone through.

import { videos } from "./data.js";
import { findingsOf, isShown } from "./findings.js";
import { ERRORS } from "./matching.js";
import { bestOf, byStart, indexed } from "./spans.js";
import { cached, state } from "./state.js";
import { allWork, classes } from "./work.js";

const rankings = videos.map(() => cached(indexed));

/**
 * How sure the detector is that the labels are wrong. A missed label is more often its own fault,
 * so those come after the events.
 * @param {Finding} finding
 */
function confidence(finding) {
  if (finding.detection) return finding.detection.score;
  const near = rankings[finding.video.number](finding.video.ranking)(finding);
  const alike = /** @type {Detection[]} */ (near).filter(({ label }) => label === finding.label);
  return -bestOf(alike, ({ score }) => score)[1];
}

/** @param {Finding} finding */
function doubt({ detection, label }) {
  const threshold = Math.max(0, state.thresholds.get(label) ?? 0);
  return -Math.abs((detection?.score ?? 0) - threshold);
}

/** @param {Finding[]} findings @param {(finding: Finding) => number} measure */
const highestFirst = (findings, measure) =>
  findings
    .map((finding) => ({ finding, value: measure(finding) }))
    .sort((a, b) => b.value - a.value)
    .map(({ finding }) => finding);

/** @param {(() => Finding[])} list @returns {() => Finding[]} */
function listed(list) {
  const last = cached((/** @type {unknown[]} */ ..._inputs) => list());
  return () => last(allWork(), state.thresholds, state.filter);
}

/** What is undecided: confident disagreements first, and then new events near their thresholds. */
export const queue = listed(() => {
  const open = videos.flatMap((video) => {
    const { labels, detections } = findingsOf(video);
    const spokenFor = new Set(detections.map((finding) => finding.replaces));
    const unseen = (/** @type {Span} */ { start }) => video.fault && start >= video.seen;
    const missed = labels.filter((label) => !spokenFor.has(label.action) && !unseen(label));
    return [...detections, ...missed].filter((finding) => !finding.isSettled && isShown(finding));
  });
  const disagreements = open.filter(({ kind }) => ERRORS.includes(kind));
  const unknown = open.filter(({ kind }) => kind === "not labelled" || kind === "below threshold");
  return [...highestFirst(disagreements, confidence), ...highestFirst(unknown, doubt)];
});

/** Every event, and every label that has none, by class and then in order of time. */
export const eventList = listed(() => {
  const all = videos.flatMap((video) => {
    const { labels, detections } = findingsOf(video);
    return [
      ...detections.filter(({ kind }) => kind !== "below threshold"),
      ...labels.filter(({ kind }) => kind !== "correct"),
    ].sort(byStart);
  });
  const places = new Map(classes().map((label, place) => [label, place]));
  return highestFirst(all.filter(isShown), ({ label }) => -(places.get(label) ?? 0));
});
