// The one player, on the original video's clock.

import { element } from "./dom.js";
import { endOf, firstFrame, frameAt, lastFrame, middleOf, startOf } from "./frames.js";
import { state } from "./state.js";

export const screen = element("video", { playsinline: true, preload: "auto" });
screen.muted = true;

/** @type {("copy" | "link")[]} Those that are still to try. The first is in use. */
let sources = [];
/** @type {number | null} The player's time at the first frame. Null until it can seek. */
let origin = null;
let [frame, stopAt, isPlaying, speed] = [0, Infinity, false, 1];

// If a seek follows another too closely, Chromium may go on showing the first one's frame.
const SETTLING_MS = 60;
let [isSeeking, isWaiting, settling] = [false, false, 0];

/** @type {(() => void)[]} */
const listeners = [];

/** @param {() => void} listener Told when the time, or what can be shown, has changed. */
export const onTick = (listener) => listeners.push(listener);

function tick() {
  for (const listener of listeners) listener();
}

export const shownFrame = () => frame;

/** When the frame that is shown begins. */
export const now = () => startOf(frame);

export const hasPicture = () => sources.length > 0;

export const isRunning = () => isPlaying;

/** The parts that can be seen, or null if all can. */
export const excerpts = () =>
  sources[0] === "copy" ? (state.video.media?.excerpts ?? null) : null;

/** Why there is no picture of this moment, if there is none. */
export function obstacle() {
  const more = "A higher --report_minutes puts it into the page.";
  if (!state.video.media) return "The page has no video file to play.";
  if (!hasPicture()) return `The video's file has moved, or this browser cannot play it. ${more}`;
  if (excerpts()?.every(([start, end]) => endOf(frame) <= start || now() >= end))
    return `The page holds only parts of this long video, and not this one. ${more}`;
  if (origin && origin + now() > screen.duration)
    return `The file's clock starts late, so this browser cannot reach this part. ${more}`;
  return "";
}

/** Shows a frame of the present video. @param {number} first */
export function load(first) {
  const { media } = state.video;
  [frame, isPlaying, sources] = [first, false, []];
  if (media?.isCopied) sources.push("copy");
  if (media?.link && (media.isPlayable || !media.excerpts))
    sources.splice(media.excerpts ? 0 : 1, 0, "link");
  connect();
}

function connect() {
  URL.revokeObjectURL(screen.src);
  screen.removeAttribute("src");
  screen.load();
  clearTimeout(settling);
  [origin, isSeeking, isWaiting] = [null, false, false];
  if (sources[0] === "link") screen.src = state.video.media?.link ?? "";
  else if (sources[0] && document.readyState !== "loading") screen.src = copyAddress();
  isPlaying &&= hasPicture();
  tick();
}

function copyAddress() {
  const text = atob(document.getElementById(`preview-${state.video.number}`)?.textContent ?? "");
  const bytes = new Uint8Array(text.length);
  for (let n = 0; n < text.length; n++) bytes[n] = text.charCodeAt(n);
  return URL.createObjectURL(new Blob([bytes], { type: "video/mp4" }));
}

/** The middle of the frame, since rounding could show a neighbour at its border. */
function apply() {
  const halts = !isPlaying && !screen.paused;
  if (halts) screen.pause();
  // A seek that halts playing is made again once it has settled, in case a later frame was on its way.
  isWaiting = isSeeking || halts;
  if (origin !== null && !isSeeking) {
    screen.currentTime = origin + middleOf(frame);
    screen.playbackRate = speed;
    isSeeking = screen.seeking;
    if (isPlaying) screen.play().catch(() => {}); // Another seek has come first.
  }
  tick();
}

/** @param {number} wanted */
export function showFrame(wanted, plays = false, until = Infinity) {
  frame = frameAt(startOf(wanted));
  [isPlaying, stopAt] = [plays && hasPicture(), until];
  apply();
}

/** @param {number} time */
export const seek = (time) => showFrame(firstFrame(time));

/** Stops on its last frame. @param {Span} span */
export const play = ({ start, end }) =>
  showFrame(firstFrame(start), true, Math.max(firstFrame(start), lastFrame(end)));

export function toggle() {
  const isAtEnd = frame === frameAt(state.video.extent);
  showFrame(isAtEnd && !isPlaying ? 0 : frame, !isPlaying);
}

/** @param {number} factor */
export function setSpeed(factor) {
  screen.playbackRate = speed = factor;
}

function follow() {
  if (!isPlaying || isWaiting || origin === null) return;
  frame = frameAt(screen.currentTime - origin);
  if (frame >= stopAt || screen.ended) showFrame(Math.min(frame, stopAt));
  else tick();
}

let frameRequest = 0;
function followFrames() {
  cancelAnimationFrame(frameRequest);
  follow();
  if (isPlaying) frameRequest = requestAnimationFrame(followFrames);
}

screen.addEventListener("seeked", () => {
  settling = setTimeout(() => {
    isSeeking = false;
    if (isWaiting) apply();
  }, SETTLING_MS);
});
screen.addEventListener("play", followFrames);
screen.addEventListener("timeupdate", follow); // A hidden tab has no animation frames.
screen.addEventListener("error", () => {
  sources.shift();
  connect();
});
screen.addEventListener("loadedmetadata", () => {
  const { src } = screen;
  /** @param {number} time */
  function begin(time) {
    if (screen.src !== src || origin !== null) return;
    origin = time;
    apply();
  }
  if (sources[0] === "copy" || state.video.media?.isPlayable) return begin(0);
  // Browsers differ in what time they give a late first frame, so this one is asked. Firefox,
  // which starts every file at 0, does not always answer.
  screen.requestVideoFrameCallback?.((_, first) => begin(first.mediaTime));
  const assume = () => setTimeout(() => begin(screen.currentTime), 1500);
  screen.addEventListener("loadeddata", assume, { once: true });
});
document.addEventListener("DOMContentLoaded", () => sources[0] === "copy" && connect());
