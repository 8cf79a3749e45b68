// The live page's list of recent events, with their snapshots and clips.

import { ask, element, fill, swatch } from "./dom.js";
import { fixed } from "./format.js";
import { address, classColour, run } from "./run.js";

const STATES = { started: "under way", ended: "", cancelled: "cancelled" };

export const recent = element("div", { class: "recent" });
/** @type {Map<string, HTMLElement>} */
let rows = new Map();

/** On this device's clock. @param {string} utc */
function when(utc) {
  const moment = new Date(utc);
  const isToday = moment.toDateString() === new Date().toDateString();
  return isToday ? moment.toLocaleTimeString() : moment.toLocaleString();
}

/** @param {LiveEvent} event @param {"snapshot" | "clip"} kind */
const fileOf = (event, kind) => address(`${kind}/${event.id}`, { state: event.state });

/** @param {LiveEvent} event */
function play(event) {
  const notice = element("p", { class: "fault" });
  const video = element("video", {
    src: fileOf(event, "clip"),
    controls: true,
    autoplay: true,
    playsinline: true,
    onerror: () => fill(notice, "This browser cannot play the clip, or it has been removed."),
  });
  video.muted = true; // Or a phone would not start it.
  const title = element("h2", {}, `${event.label}, ${event.video}, ${when(event.start_utc)}`);
  const link = element("a", { href: fileOf(event, "clip"), download: true }, "Download the clip");
  ask([title, video, notice, link], ["Close"]);
}

/** @param {LiveEvent} event */
function row(event) {
  const { label, video, zones = [], state } = event;
  const text = element(
    "span",
    {},
    element("b", {}, swatch(classColour(label)), label),
    ` ${fixed(event.score, 2)} `,
    STATES[state] && element("span", { class: "chip" }, STATES[state]),
    element("span", {}, [video, ...zones].join(" · ")),
    element("small", {}, when(event.start_utc)),
  );
  const picture =
    event.snapshot && element("img", { loading: "lazy", alt: "", src: fileOf(event, "snapshot") });
  return event.clip
    ? element("button", { type: "button", class: state, onclick: () => play(event) }, picture, text)
    : element("div", { class: state }, text);
}

/** Newest first. A row is made once, so that its picture is fetched once. @param {LiveEvent[]} events */
export function showRecent(events) {
  const keys = events.map(({ id, state }) => `${id} ${state}`);
  if (recent.firstChild && keys.join() === [...rows.keys()].join()) return;
  rows = new Map(keys.map((key, n) => [key, rows.get(key) ?? row(events[n])]));
  const hint = run.hasClips ? "" : " Add --clips=DIR to get a picture and a clip of each.";
  fill(
    recent,
    rows.size ? [...rows.values()] : element("p", { class: "note" }, `None yet.${hint}`),
  );
}
