// Writes times as a table's other rows have them.

import { bisect } from "./spans.js";

/** The number of the frame that begins nearest to it. @param {Video} video @param {number} time */
function frameNear({ home, frameStarts, fps }, time) {
  if (home.fps) return Math.round(time * home.fps);
  const frame = Math.max(0, bisect(frameStarts, (start) => start <= time) - 1);
  const step =
    frame + 1 < frameStarts.length ? frameStarts[frame + 1] - frameStarts[frame] : 1 / fps;
  return frame + Math.round((time - frameStarts[frame]) / step);
}

/** @param {TimeColumn} column @param {(number | string)[]} numbers */
const joinedUp = ({ digits, texts }, numbers, fraction = "") =>
  numbers
    .map(
      (number, n) =>
        String(number).padStart(digits[n], "0") +
        (n === texts.length - 1 ? fraction : "") +
        texts[n],
    )
    .join("");

/** @param {TimeColumn} column @param {number} value */
function spelt(column, value) {
  const { units, mark, decimals, mostDecimals } = column;
  const tick = units[units.length - 1] / 10 ** mostDecimals;
  let ticks = Math.round(value / tick);
  const numbers = units.map((unit) => {
    const size = Math.round(unit / tick);
    const number = Math.floor(ticks / size);
    ticks -= number * size;
    return number;
  });
  const fraction = String(ticks)
    .padStart(mostDecimals, "0")
    .replace(/0+$/, "")
    .padEnd(decimals, "0");
  return joinedUp(column, numbers, fraction && mark + fraction);
}

/** Drop-frame leaves out the first numbers of each minute but every tenth. @param {TimeColumn} column @param {number} frame @param {number} fps */
function timecode(column, frame, fps) {
  const rate = Math.round(fps);
  const dropped = column.texts.at(-2) === ";" && rate % 30 === 0 ? rate / 15 : 0;
  const [minute, tenMinutes] = [60 * rate - dropped, 600 * rate - 9 * dropped];
  const minutes = Math.floor(Math.max(0, (frame % tenMinutes) - dropped) / minute);
  const number = frame + dropped * (9 * Math.floor(frame / tenMinutes) + minutes);
  const seconds = Math.floor(number / rate);
  const hours = column.texts.length > 3 ? [Math.floor(seconds / 3600)] : [];
  return joinedUp(column, [...hours, Math.floor(seconds / 60) % 60, seconds % 60, number % rate]);
}

/** @param {Video} video @param {Span} span @param {TimeColumn} column */
function timeCell(video, { start, end }, column) {
  const { role, counts, within, step } = column;
  /** However short it is, an action has a frame. @param {(time: number) => number} count */
  function counted(count) {
    const [first, stop] = [count(start), count(end)];
    const after = counts === "seconds" ? stop : Math.max(stop, first + 1);
    return { start: first, end: after, duration: after - first }[role];
  }
  const last = Number(column.isInclusive);
  if (counts === "frames") return spelt(column, counted((time) => frameNear(video, time)) - last);
  if (counts === "timecode") {
    const fps = video.home.fps ?? video.fps;
    return timecode(
      column,
      counted((time) => Math.round((time + video.home.origin) * fps)) - last,
      fps,
    );
  }
  if (!(within || step)) return spelt(column, counted(Number));
  // One part of a time, as where minutes and seconds have a column each.
  const part = (Math.round(1000 * counted(Number)) % (1000 * (within ?? Infinity))) / 1000;
  return spelt(column, step ? step * Math.floor(part / step) : part);
}

/** @param {Video} video @param {Span} span @param {TimeColumn[]} columns @returns {Cells} */
export const timeCells = (video, span, columns) =>
  Object.fromEntries(columns.map((column) => [column.index, timeCell(video, span, column)]));
