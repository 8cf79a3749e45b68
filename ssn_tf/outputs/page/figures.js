// What `evaluate` would print for the present labels and thresholds.

import { videos } from "./data.js";
import { eventsOf } from "./events.js";
import { confusedPairs, judge } from "./matching.js";
import { covers, lengthOf, sum, timeIn } from "./spans.js";
import { cached, state } from "./state.js";
import { allWork, labelledOf } from "./work.js";

/** The videos that have any labelled time, and the detections there. */
const labelledVideos = cached((/** @type {Work[]} */ works) =>
  videos.flatMap((video) => {
    const { actions } = works[video.number];
    const labelled = labelledOf(video, works[video.number]);
    const ranking = video.ranking.filter((detection) => covers(labelled, detection.middle));
    return labelled.length ? [{ video, labelled, actions, ranking }] : [];
  }),
);

/** Null unless every labelled video's length is known. */
export function labelledHours() {
  const seconds = labelledVideos(allWork()).map(({ video, labelled }) => {
    const read = labelled.map(({ start, end }) => ({ start, end: Math.min(end, video.read ?? 0) }));
    const recorded = read.map((span) => Math.max(0, lengthOf(span)) - timeIn(video.gaps, span));
    return video.read ? sum(recorded) : Number.NaN;
  });
  return sum(seconds) / 3600 || null;
}

/** By class. @param {Work[]} works @param {Thresholds} thresholds */
export function countAt(works, thresholds) {
  /** @type {Map<string, Counts>} */
  const counts = new Map();
  /** @param {string} label @param {keyof Counts} what */
  function add(label, what) {
    const tally = counts.get(label) ?? NO_COUNTS;
    counts.set(label, { ...tally, [what]: tally[what] + 1 });
  }
  for (const { video, actions, ranking } of labelledVideos(works)) {
    for (const action of actions) add(action.label, "actions");
    const { outcomes } = judge(eventsOf(ranking, thresholds), actions, video.ambiguous);
    for (const [event, { kind }] of outcomes)
      if (kind !== "ambiguous") add(event.label, kind === "correct" ? "hits" : "false");
  }
  return counts;
}

/** @type {Counts} */
export const NO_COUNTS = { actions: 0, hits: 0, false: 0 };

const lastCounts = cached(countAt);
export const countsByClass = () => lastCounts(allWork(), state.thresholds);

/** @returns {Counts} */
export function totalCounts() {
  const all = [...countsByClass().values()];
  const total = (/** @type {keyof Counts} */ what) => sum(all.map((counts) => counts[what]));
  return { actions: total("actions"), hits: total("hits"), false: total("false") };
}

/** @param {Counts} counts @param {number | null} hours */
export const ratesOf = (counts, hours) => ({
  precision: counts.hits + counts.false ? counts.hits / (counts.hits + counts.false) : null,
  recall: counts.actions ? counts.hits / counts.actions : null,
  falsePerHour: hours && counts.false / hours,
});

export const hasLabels = () => labelledVideos(allWork()).length > 0;

/** Actions by row and events by column. The last of each is none. */
export function confusion() {
  const pairs = labelledVideos(allWork()).flatMap(({ actions, ranking }) =>
    confusedPairs(eventsOf(ranking, state.thresholds), actions),
  );
  const names = [...new Set(pairs.flat().filter((name) => name !== null))].sort();
  const places = new Map([...names, null].map((name, place) => [name, place]));
  const counts = [...places].map(() => [...places].map(() => 0));
  for (const [labelled, reported] of pairs)
    counts[places.get(labelled) ?? 0][places.get(reported) ?? 0] += 1;
  return { names, counts };
}
