// The queue, the events and the videos as lists, and the filter over them.

import { placeOfSelection } from "./commands.js";
import { isDetected, videos } from "./data.js";
import { element, offer } from "./dom.js";
import { findingsOf, isShown } from "./findings.js";
import { clock, counted, fixed, standing } from "./format.js";
import { listbox } from "./listbox.js";
import { eventList, queue } from "./queue.js";
import { timeIn } from "./spans.js";
import { change, onChange, state } from "./state.js";
import { goTo, openVideo } from "./view.js";
import { className, namedClasses } from "./work.js";

/** A video that was not read has no count of events, since 0 would mislead. @param {Video} video */
export function summarise(video) {
  const { labelled, labels, events } = findingsOf(video);
  const share = timeIn(labelled, { start: 0, end: video.extent }) / video.extent;
  const unread = video.seen ? `${counted(events.length, "event")} before it broke off` : "not read";
  const part = `${share < 0.01 ? "under 1" : Math.floor(100 * share)}% labelled`;
  return [
    video.duration ? clock(video.duration, 0) : "length unknown",
    isDetected && (video.fault ? unread : counted(events.length, "event")),
    share > 0 && counted(labels.length, "label"),
    share > 1 - 1e-6 ? "all labelled" : share ? part : "not labelled",
  ]
    .filter(Boolean)
    .join(" · ");
}

/** @param {Child} title @param {string} aside @param {string} below */
const lines = (title, aside, below) => [
  element("span", {}, title),
  element("small", {}, aside),
  element("small", {}, below),
];

/** @param {Finding} finding */
export function findingRow(finding) {
  const score = finding.detection ? ` ${fixed(finding.detection.score, 2)}` : "";
  const where = `${clock(finding.start, 1)} in ${finding.video.name}`;
  return lines(className(finding.label), standing(finding) + score, where);
}

/** @param {Video} video */
const videoRow = (video) =>
  lines([video.fault && element("b", { class: "bad" }, "⚠ "), video.name], "", summarise(video));

/** @param {Video} video */
function passesFilter(video) {
  if (!state.filter.label && video.name.toLowerCase().includes(state.filter.text)) return true;
  const { labels, detections } = findingsOf(video);
  return labels.some(isShown) || detections.some(isShown);
}

const text = element("input", {
  type: "search",
  "aria-label": "Filter",
  placeholder: "Video, class or error",
});
const label = element("select", { "aria-label": "Class to show" });
const count = element("p", { class: "note" });
export const filterBar = element("div", { class: "row filter" }, text, label);
filterBar.oninput = () =>
  change({ filter: { text: text.value.trim().toLowerCase(), label: label.value } });

const ofFindings = listbox("Findings", findingRow, goTo);
const ofVideos = listbox("Videos", videoRow, openVideo);
export const lists = element("div", { class: "lists" }, count, ofFindings.node, ofVideos.node);

onChange(() => {
  const { tab, filter } = state;
  const named = namedClasses();
  offer(
    label,
    ["", ...named].map((name) => [name, name || "All classes"]),
    filter.label,
  );
  lists.hidden = tab === "Thresholds";
  [ofFindings.node.hidden, ofVideos.node.hidden] = [tab === "Videos", tab !== "Videos"];
  const unmatched = (filter.text || filter.label) && "Nothing matches the filter.";
  if (tab === "Videos") {
    const shown = videos.filter(passesFilter);
    count.textContent = counted(shown.length, "video");
    ofVideos.show(shown, shown.indexOf(state.video), unmatched);
  } else if (!lists.hidden) {
    const [shown, title, ifEmpty] =
      tab === "Queue"
        ? [queue(), "to decide, the most useful first", "Nothing is left to decide."]
        : [eventList(), "by class", "There are none."];
    count.textContent = `${shown.length.toLocaleString("en")} ${title}`;
    ofFindings.show(shown, placeOfSelection(shown), unmatched || ifEmpty);
  }
});
