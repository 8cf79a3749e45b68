// Where the timeline's lanes and bars lie, in pixels from its top.

import { isDetected } from "./data.js";
import { findingsOf, isShown } from "./findings.js";
import { cached, state } from "./state.js";

const ROW = matchMedia("(pointer: coarse)").matches ? 32 : 24;
const [TITLE, MOST_ROWS] = [15, 5];

/** Each bar gets the first row that is free, so that none covers another. @param {Finding[]} findings By start. @param {number} top */
function packed(findings, top, spareRows = 0) {
  /** @type {number[]} */
  const ends = [];
  const rows = findings.map(({ start, end }) => {
    const free = ends.findIndex((last) => last <= start + 1e-6);
    const row = free < 0 ? ends.length : free;
    ends[row] = end;
    return row;
  });
  const height = ROW * Math.min(1, MOST_ROWS / ends.length);
  const bars = findings.map((finding, n) => ({
    finding,
    top: top + TITLE + rows[n] * height,
    height,
  }));
  return { top, bars, height: TITLE + Math.max(1, ends.length) * height + spareRows * ROW + 2 };
}

/** @param {ReturnType<typeof findingsOf>} findings @param {unknown} _filter @returns {Lanes} */
function lay(findings, _filter) {
  const overview = { top: 0, height: 14, bars: [] };
  const axis = { top: 14, height: ROW, bars: [] };
  // The spare room is for drawing an action where there already is one.
  const labels = packed(findings.labels.filter(isShown), axis.top + axis.height, 0.5);
  const none = { top: labels.top + labels.height, height: 0, bars: [] };
  if (!isDetected) return { overview, axis, labels, events: none, scores: none };
  const events = packed(findings.detections.filter(isShown), none.top);
  const scores = { top: events.top + events.height, height: 72, bars: [] };
  return { overview, axis, labels, events, scores };
}

const lastLanes = cached(lay);
export const lanes = () => lastLanes(findingsOf(state.video), state.filter);
