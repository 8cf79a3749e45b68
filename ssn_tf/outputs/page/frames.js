// When the frames of the present video begin. They are evenly spaced, unless it lists them.

import { bisect, clamp } from "./spans.js";
import { state } from "./state.js";

const ROUNDING = 2e-4;
const LONGEST_FRAME = 2; // One that stays for longer is followed by a gap.

/** @param {number} frame */
export function startOf(frame) {
  const { frameStarts, fps } = state.video;
  const listed = clamp(frame, 0, frameStarts.length - 1);
  return frameStarts[listed] + (frame - listed) / fps;
}

/** @param {number} frame */
export function endOf(frame) {
  const [start, next] = [startOf(frame), startOf(frame + 1)];
  const end = next - start > LONGEST_FRAME ? start + 1 / state.video.fps : next;
  return Math.min(end, state.video.extent);
}

/** @param {number} frame */
export const middleOf = (frame) => (startOf(frame) + endOf(frame)) / 2;

/** The frame that is shown at a moment. @param {number} time */
export function frameAt(time) {
  const { frameStarts, fps, extent } = state.video;
  const moment = clamp(time + ROUNDING, 0, extent - 2e-3);
  const last = frameStarts.length - 1;
  if (moment < frameStarts[last]) return bisect(frameStarts, (start) => start <= moment) - 1;
  return last + Math.floor((moment - frameStarts[last]) * fps);
}

/** The nearest border of a frame. @param {number} time */
export function snapped(time) {
  const frame = frameAt(time);
  const borders = [startOf(frame), endOf(frame), Math.min(startOf(frame + 1), state.video.extent)];
  return borders.sort((a, b) => Math.abs(a - time) - Math.abs(b - time))[0];
}

/** @param {number} start Of a span. */
export const firstFrame = (start) => frameAt(snapped(start));

/** @param {number} end Of a span. */
export const lastFrame = (end) => frameAt(snapped(end) - 2e-3);
