// The timeline under a mouse or a finger.

import { correct, draw } from "./commands.js";
import { element } from "./dom.js";
import { endOf, lastFrame, snapped } from "./frames.js";
import { lanes } from "./lanes.js";
import { NARROWEST_BAR, paint } from "./paint.js";
import { now, onTick, play, seek, showFrame, shownFrame } from "./player.js";
import { bestOf, clamp, lengthOf } from "./spans.js";
import { change, onChange, state } from "./state.js";
import { followPlayhead, setView, view, zoom } from "./view.js";
import { colourOf } from "./work.js";

const LEAST_DRAG = 4; // Pixels.

const canvas = element("canvas", { tabindex: 0, role: "application", "aria-label": "Timeline" });
const playhead = element("div", { class: "playhead" });
const draft = element("div", { class: "draft", hidden: true });
export const timeline = element("div", { class: "timeline" }, canvas, draft, playhead);

/**
 * What a press will do as it moves, when it ends after moving, and when it ends without.
 * @typedef {{move: (time: number, x: number) => void, drop?: (time: number) => void, tap: () => void}} Gesture
 * @type {(Gesture & {x: number, isDrag: boolean}) | null}
 */
let gesture = null;

/** @param {number} time */
const shareOf = (time) => (time - view().start) / lengthOf(view());

/** @param {MouseEvent} event */
function pointed(event) {
  const { left, top, width } = canvas.getBoundingClientRect();
  const [x, y] = [event.clientX - left, event.clientY - top];
  return { x, y, width, time: view().start + (x / width) * lengthOf(view()) };
}

/** @param {{top: number, height: number}} rows @param {number} y */
const holds = ({ top, height }, y) => y >= top && y < top + height;

/** The bar under the pointer, or else one within reach, and the border there. @param {PointerEvent} event */
function barAt(event) {
  const { x, y, width } = pointed(event);
  const reach = event.pointerType === "touch" ? 14 : 6;
  const { labels, events } = lanes();
  const near = [...labels.bars, ...events.bars]
    .filter((bar) => holds(bar, y))
    .map((bar) => {
      const [left, right] = [bar.finding.start, bar.finding.end].map((at) => width * shareOf(at));
      const outside = Math.max(left - x, x - right, 0);
      const grip = outside ? reach : Math.min(reach, (right - left) / 3);
      const nearer = x < (left + right) / 2 ? "start" : "end";
      const isOnBorder = Math.abs(x - (nearer === "start" ? left : right)) <= grip;
      const isChosen = bar.finding.id === state.selected;
      const hasGrips = isChosen || (!outside && right - left > 8 * NARROWEST_BAR);
      return { ...bar, outside, isChosen, border: isOnBorder && hasGrips ? nearer : null };
    });
  const [nearest] = bestOf(near, ({ outside }) => reach - outside);
  const held = near.find(({ isChosen, border }) => isChosen && border);
  return { nearest, gripped: held ?? (nearest?.border ? nearest : undefined) };
}

/** @param {number} a @param {number} b @returns {Span} */
const spanning = (a, b) => ({ start: Math.min(a, b), end: Math.max(a, b) });

/** @param {Span} span @param {{top: number, height: number}} rows @param {string} label */
function showDraft({ start, end }, { top, height }, label) {
  draft.hidden = false;
  Object.assign(draft.style, {
    left: `${100 * shareOf(start)}%`,
    width: `${100 * (shareOf(end) - shareOf(start))}%`,
    top: `${top}px`,
    height: `${height}px`,
    background: colourOf(label),
  });
}

/**
 * Moves one end of a span, and shows the frame inside that end.
 * @param {number} anchor @param {{top: number, height: number}} rows @param {string} label
 * @param {(span: Span) => void} finish
 */
const stretching = (anchor, rows, label, finish) => ({
  move(/** @type {number} */ time) {
    showDraft(spanning(anchor, snapped(time)), rows, label);
    if (time > anchor) showFrame(lastFrame(time));
    else seek(time);
  },
  drop: (/** @type {number} */ time) => finish(spanning(anchor, snapped(time))),
});

/** Moves a label whole. @param {Bar} bar @param {number} grip The time where it was taken. */
function sliding(bar, grip) {
  const { finding } = bar;
  /** @param {number} time */
  function moved(time) {
    const latest = state.video.extent - lengthOf(finding);
    const start = snapped(Math.min(finding.start + time - grip, latest));
    return { start, end: snapped(start + lengthOf(finding)) };
  }
  return {
    move(/** @type {number} */ time) {
      showDraft(moved(time), bar, finding.label);
      seek(moved(time).start);
    },
    drop: (/** @type {number} */ time) => correct(moved(time), finding),
  };
}

/** @param {PointerEvent} event @returns {Gesture} */
function gestureAt(event) {
  const { x, y, time, width } = pointed(event);
  const { overview, axis, labels } = lanes();
  const { nearest, gripped } = barAt(event);
  function tap() {
    if (!nearest) return seek(time);
    change({ selected: nearest.finding.id });
    play(nearest.finding);
  }
  if (holds(overview, y)) {
    const centre = (/** @type {number} */ at) => {
      setView((at / width) * state.video.extent - lengthOf(view()) / 2);
      seek((at / width) * state.video.extent);
    };
    return { move: (_, at) => centre(at), tap: () => centre(x) };
  }
  if (holds(axis, y)) return { move: (at) => seek(at), tap: () => seek(time) };
  if (gripped) {
    const { finding, border } = gripped;
    const anchor = border === "start" ? finding.end : finding.start;
    const finish = (/** @type {Span} */ span) => {
      const hasCrossed = (border === "start" ? span.end : span.start) !== anchor;
      const moved = border === "start" ? { start: span.start } : { end: span.end };
      correct(hasCrossed ? span : moved, finding);
    };
    return { ...stretching(anchor, gripped, finding.label, finish), tap };
  }
  if (nearest && !nearest.outside && holds(labels, y)) return { ...sliding(nearest, time), tap };
  if (holds(labels, y)) return { ...stretching(snapped(time), labels, state.label, draw), tap };
  return { move: (at) => setView(view().start + time - at), tap };
}

/** @type {Span | null} */
let painted = null;

function redraw(isStale = false) {
  if (!canvas.clientWidth) return;
  if (isStale || painted?.start !== view().start || painted.end !== view().end) paint(canvas);
  painted = { ...view() };
  playhead.style.left = `${100 * shareOf(now())}%`;
  if (gesture) return;
  draft.hidden = true;
  if (state.opened !== null)
    showDraft(spanning(state.opened, endOf(shownFrame())), lanes().labels, state.label);
}

canvas.addEventListener("pointerdown", (event) => {
  if (!event.isPrimary) gesture = null; // A second finger makes it a pinch, which edits nothing.
  if (event.button || !event.isPrimary) return redraw();
  gesture = { ...gestureAt(event), x: event.clientX, isDrag: false };
  canvas.setPointerCapture(event.pointerId);
});
canvas.addEventListener("pointermove", (event) => {
  const { x, y, time } = pointed(event);
  if (!gesture) {
    const { nearest, gripped } = barAt(event);
    const plain = holds(lanes().labels, y) ? "crosshair" : "";
    canvas.style.cursor = gripped ? "ew-resize" : nearest ? "pointer" : plain;
  } else if (event.isPrimary) {
    gesture.isDrag ||= Math.abs(event.clientX - gesture.x) >= LEAST_DRAG;
    if (gesture.isDrag) gesture.move(time, x);
    redraw();
  }
});
canvas.addEventListener("pointerup", (event) => {
  if (!event.isPrimary) return;
  if (gesture?.isDrag) gesture.drop?.(pointed(event).time);
  else gesture?.tap();
  gesture = null;
  redraw();
});
canvas.addEventListener("pointercancel", () => {
  gesture = null;
  redraw();
});
canvas.addEventListener("wheel", (event) => {
  const { time, width } = pointed(event);
  const sideways = event.shiftKey ? event.deltaX || event.deltaY : event.deltaX;
  if (event.ctrlKey || event.metaKey) zoom(1.01 ** -clamp(event.deltaY, -40, 40), time);
  else if (sideways) setView(view().start + (sideways / width) * lengthOf(view()));
  else return;
  event.preventDefault();
  redraw();
});

onChange(() => redraw(true));
onTick(() => {
  if (!gesture) followPlayhead();
  redraw();
});
new ResizeObserver(() => requestAnimationFrame(() => redraw(true))).observe(timeline);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => redraw(true));
