// The stretch of time that the timeline shows. Each video keeps its own, and its playhead.

import { videos } from "./data.js";
import { endOf } from "./frames.js";
import { load, now, play, seek, shownFrame } from "./player.js";
import { clamp, lengthOf } from "./spans.js";
import { change, state } from "./state.js";

const SHORTEST = 0.5; // Seconds.
const [THINNEST, COMFORTABLE] = [1 / 50, 1 / 8]; // Of the view, for a selected bar.

const places = videos.map((video) => ({ start: 0, end: video.extent, frame: 0 }));

/** @returns {Span} */
export const view = () => places[state.video.number];

/** @param {number} start */
export function setView(start, length = lengthOf(view())) {
  const { extent } = state.video;
  const shown = Math.min(Math.max(length, SHORTEST), extent);
  const first = clamp(start, 0, extent - shown);
  Object.assign(view(), { start: first, end: first + shown });
}

/** The moment `around` stays where it is. @param {number} factor */
export function zoom(factor, around = now()) {
  const before = lengthOf(view());
  const share = (around - view().start) / before;
  const length = Math.max(before / factor, SHORTEST);
  setView(around - (share >= 0 && share <= 1 ? share : 0.5) * length, length);
  change();
}

export function followPlayhead() {
  const { start, end } = view();
  if (endOf(shownFrame()) < start || now() > end) setView(now() - 0.1 * (end - start));
}

/** @param {Video} video */
export function openVideo(video) {
  if (video !== state.video) {
    places[state.video.number].frame = shownFrame();
    change({ video, selected: null, opened: null, message: "" });
    load(places[video.number].frame);
  }
  change({ view: "Review" });
}

/** Selects it, and brings it into view. @param {Finding} finding */
export function goTo(finding, plays = true) {
  openVideo(finding.video);
  const [length, shown] = [lengthOf(finding), lengthOf(view())];
  const isThin = length < THINNEST * shown;
  if (isThin || finding.start < view().start || finding.end > view().end) {
    const wanted = isThin ? Math.max(length / COMFORTABLE, 5) : Math.max(shown, 1.2 * length);
    setView(finding.start - (wanted - length) / 2, wanted);
  }
  change({ selected: finding.id, opened: null });
  if (plays) play(finding);
  else seek(finding.start);
}
