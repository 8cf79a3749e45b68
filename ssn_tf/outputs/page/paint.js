// Draws the timeline. A canvas costs the same for three events as for three thousand.

import { isDetected, spansOf } from "./data.js";
import { findingsOf } from "./findings.js";
import { clock } from "./format.js";
import { lanes } from "./lanes.js";
import { ERRORS } from "./matching.js";
import { excerpts } from "./player.js";
import { between, clamp, joined, lengthOf, overlap } from "./spans.js";
import { state } from "./state.js";
import { view } from "./view.js";
import { colourOf } from "./work.js";

const STEPS = [0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600];
const PIXELS_A_MARK = 72;
export const NARROWEST_BAR = 3;

/** @type {CanvasRenderingContext2D} */
let pen;
/** @type {Record<string, string>} */
let theme;
let width = 0;

/** @param {number} time */
const xOf = (time, within = view()) => (width * (time - within.start)) / lengthOf(within);

/** Left and width, cut off just outside the canvas. @param {Span} span */
function across({ start, end }, within = view()) {
  const [left, right] = [start, end].map((time) => clamp(xOf(time, within), -9, width + 9));
  return [left, Math.max(right - left, NARROWEST_BAR)];
}

/** @param {string} colour @param {Span} span @param {{top: number, height: number}} rows */
function block(colour, span, { top, height }, within = view()) {
  const [left, length] = across(span, within);
  pen.fillStyle = colour;
  pen.fillRect(left, top, length, height);
}

/** @param {string} text @param {number} x @param {number} y */
function write(text, x, y, colour = theme.faint) {
  pen.fillStyle = colour;
  pen.fillText(text, x, y);
}

/** @param {HTMLCanvasElement} canvas */
export function paint(canvas) {
  const laid = lanes();
  const [height, scale] = [laid.scores.top + laid.scores.height, devicePixelRatio];
  width = canvas.clientWidth;
  canvas.style.height = `${height}px`;
  [canvas.width, canvas.height] = [width * scale, height * scale];
  pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  pen.scale(scale, scale);
  pen.font = "11px system-ui, sans-serif";
  pen.textBaseline = "middle";
  const style = getComputedStyle(canvas);
  const names = ["ink", "faint", "line", "bad", "good", "accent"];
  theme = Object.fromEntries(names.map((name) => [name, style.getPropertyValue(`--${name}`)]));

  const { video } = state;
  const { labelled } = findingsOf(video);
  const read = video.fault ? video.seen : Infinity;
  const unseen = joined([...video.gaps, { start: read, end: video.extent }]);
  paintOverview(laid, labelled);
  paintAxis(laid.axis, height);
  paintLane(laid.labels, "Labels: drag here to draw", between(labelled, view()));
  if (!isDetected) return;
  paintLane(laid.events, "Events", unseen);
  paintLane(laid.scores, "Scores", unseen);
  paintScores(laid.scores);
}

/** @param {Lanes} laid @param {Span[]} labelled */
function paintOverview({ overview, labels, events }, labelled) {
  const whole = { start: 0, end: state.video.extent };
  block(theme.line, whole, overview, whole);
  for (const span of labelled) block(theme.good, span, { top: 11, height: 3 }, whole);
  for (const { finding } of [...labels.bars, ...events.bars])
    block(colourOf(finding.label), finding, { top: 3, height: 6 }, whole);
  const [left, length] = across(view(), whole);
  pen.strokeStyle = theme.ink;
  pen.strokeRect(left + 0.5, 0.5, length - 1, overview.height - 1);
}

/** @param {Lane} axis @param {number} bottom */
function paintAxis({ top, height }, bottom) {
  const least = (PIXELS_A_MARK * lengthOf(view())) / width;
  const step = STEPS.find((each) => each >= least) ?? 86400 * Math.ceil(least / 86400);
  for (let n = Math.ceil(view().start / step); n * step < view().end; n++) {
    const x = Math.round(xOf(n * step));
    pen.fillStyle = theme.line;
    pen.fillRect(x, top + 4, 1, bottom);
    write(clock(n * step, step < 1 ? 1 : 0), x + 4, top + height / 2);
  }
  for (const span of spansOf(excerpts() ?? []))
    block(theme.accent, span, { top: top + height - 3, height: 3 });
}

/** @param {Lane} lane @param {string} title @param {Span[]} unknown */
function paintLane(lane, title, unknown) {
  block(theme.line, view(), { top: lane.top, height: 1 });
  pen.save();
  pen.beginPath();
  for (const [left, length] of unknown.filter((s) => overlap(s, view())).map((s) => across(s)))
    pen.rect(left, lane.top, length, lane.height);
  pen.clip();
  pen.beginPath();
  for (let x = -lane.height; x < width; x += 7) {
    pen.moveTo(x, lane.top + lane.height);
    pen.lineTo(x + lane.height, lane.top);
  }
  pen.strokeStyle = theme.line;
  pen.stroke();
  pen.restore();
  write(title, 4, lane.top + 9);
  const seen = lane.bars.filter(({ finding: f }) => f.end >= view().start && f.start <= view().end);
  for (const bar of seen) paintBar(bar);
  const chosen = seen.find(({ finding }) => finding.id === state.selected);
  if (chosen) paintChosen(chosen);
}

/** @param {Bar} bar */
function paintBar({ finding, top, height }) {
  const [left, length] = across(finding);
  const { verdict, kind, label, isSettled } = finding;
  const isFaint = verdict ? !verdict.isConfirmed : kind === "below threshold";
  const inner = Math.max(height - 3, 1);
  pen.globalAlpha = isFaint ? 0.3 : 1;
  pen.fillStyle = colourOf(label);
  pen.fillRect(left, top + 1, length - Number(length > 5), inner);
  pen.globalAlpha = 1;
  if (!isSettled && ERRORS.includes(kind))
    block(theme.bad, finding, { top: top + 1 + 0.8 * inner, height: 0.2 * inner + 1 });
  if (length < 16 || height < 14) return;
  const mark = verdict ? (verdict.isConfirmed ? "✓ " : "✕ ") : "";
  pen.save();
  pen.beginPath();
  pen.rect(left, top, length - 3, height);
  pen.clip();
  write(mark + label, Math.max(left, 0) + 4, top + height / 2 - 1, isFaint ? theme.ink : "#101010");
  pen.restore();
}

/** With a handle at each border. @param {Bar} bar */
function paintChosen({ finding, top, height }) {
  const [left, length] = across(finding);
  pen.strokeStyle = pen.fillStyle = theme.ink;
  pen.lineWidth = 2;
  pen.strokeRect(left, top, length, height - 1);
  for (const x of [left, left + length]) pen.fillRect(x - 2.5, top + height / 4, 5, height / 2);
}

/** At each moment, the best score of each class, as in `detect --scores`. @param {Lane} lane */
function paintScores({ top, height }) {
  const yOf = (/** @type {number} */ score) => top + height - 2 - (height - 8) * clamp(score, 0, 1);
  /** @type {Map<string, Float32Array>} */
  const byClass = new Map();
  for (const detection of state.video.ranking) {
    const { label, score } = detection;
    if (!overlap(detection, view()) || (state.filter.label || label) !== label) continue;
    const best = byClass.get(label) ?? new Float32Array(width);
    byClass.set(label, best);
    const stop = Math.min(width, xOf(detection.end));
    for (let x = Math.max(0, Math.floor(xOf(detection.start))); x < stop; x++)
      best[x] = Math.max(best[x], score);
  }
  for (const [label, best] of byClass) {
    pen.strokeStyle = colourOf(label);
    pen.lineWidth = 1.5;
    pen.beginPath();
    for (let x = 0; x < width; x++) pen.lineTo(x, yOf(best[x]));
    pen.stroke();
    pen.fillStyle = colourOf(label);
    const y = Math.round(yOf(state.thresholds.get(label) ?? 0));
    for (let x = 0; x < width; x += 8) pen.fillRect(x, y, 3, 1);
  }
  write("1", width - 10, yOf(1) + 3);
  write("0", width - 10, yOf(0) - 6);
}
