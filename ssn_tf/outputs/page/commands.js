// What buttons, keys and gestures ask for.

import { report, spansOf, WHOLE } from "./data.js";
import { ask, element } from "./dom.js";
import { findingsOf, selection } from "./findings.js";
import { clock, counted } from "./format.js";
import { endOf } from "./frames.js";
import { excerpts, hasPicture, now, shownFrame } from "./player.js";
import { eventList, queue } from "./queue.js";
import {
  addAction,
  confirmFinding,
  readingOf,
  rejectFinding,
  rivalOf,
  settle,
  undecidedIn,
} from "./review.js";
import { clamp, lengthOf, overlap, timeIn } from "./spans.js";
import { change, onChange, say, state } from "./state.js";
import { goTo, openVideo, view } from "./view.js";
import { classes, edit, retrace, untouched } from "./work.js";

/** @param {string} name */
const letters = (name) =>
  name
    .normalize("NFKC")
    .toLowerCase()
    .replace(/[^\p{L}\p{N}]/gu, "") || name;

const listInUse = () => (state.tab === "Queue" ? queue() : eventList());

/** @param {Finding[]} findings */
export const placeOfSelection = (findings) =>
  findings.findIndex(({ video, id }) => video === state.video && id === state.selected);

/** Where the selection last was in the list. A decided one leaves the queue, but the user goes on there. */
let bookmark = { tab: state.tab, filter: state.filter, place: 0 };
onChange(() => {
  const { tab, filter, selected } = state;
  const place = selected ? placeOfSelection(listInUse()) : -1;
  if (place >= 0 || tab !== bookmark.tab || filter !== bookmark.filter)
    bookmark = { tab, filter, place: Math.max(place, 0) };
});

/** @param {1 | -1} step */
export function goToNext(step) {
  const findings = listInUse();
  const place = placeOfSelection(findings);
  const resumed = clamp(bookmark.place - Number(step < 0), 0, findings.length - 1);
  const next = findings[place < 0 ? resumed : place + step];
  if (next) goTo(next);
  else say(findings.length ? "That is the end of the list." : "The list is empty.");
}

/** Resolves to the finding to confirm, or to null if the user has thought better of it. @param {Finding} finding @param {Action} rival */
async function askToReplace(finding, rival) {
  const told = (/** @type {Finding | Action} */ { label, start, end }) =>
    `${label || state.label}, ${clock(start)} to ${clock(end)}`;
  const question = `Your label says ${told(rival)}. The event says ${told(finding)}.`;
  const answers = ["Cancel", "Replace the label", "Keep both"];
  const answer = await ask(element("p", {}, question), answers);
  if (answer === answers[2]) return { ...finding, replaces: undefined };
  return answer === answers[1] ? finding : null;
}

/** In the queue, a decision leads on to the next. @param {"confirm" | "reject" | "delete"} choice */
export async function decide(choice) {
  const finding = selection();
  if (!finding) return say("Select an event or a label first.");
  const { detection, label, start } = finding;
  if (choice === "reject" && !detection) return say("This is a label. Keep it, or delete it.");
  if (choice === "confirm" && !label && !hasClass()) return;
  const place = state.tab === "Queue" ? placeOfSelection(queue()) : -1;
  const rival = choice === "confirm" && rivalOf(finding);
  const agreed = rival ? await askToReplace(finding, rival) : finding;
  if (!agreed) return;
  if (choice === "confirm") confirmFinding(agreed);
  else rejectFinding(agreed);
  const next = place < 0 ? undefined : queue()[Math.min(place, queue().length - 1)];
  if (next) goTo(next);
  const verbs = detection ? ["Confirmed", "Rejected"] : ["Kept the label", "Deleted the label"];
  const done = `${verbs[Number(choice !== "confirm")]} ${label} at ${clock(start)}.`;
  say(next ? `${done} Here is the next.` : done);
}

/** Changes a label, or confirms an event with the changes. @param {Partial<Action>} changes */
export async function correct(changes, finding = selection()) {
  if (!finding) return say("Select an event or a label first.");
  const { start, end, label } = { ...readingOf(finding), ...changes };
  if (!(start < end)) return say("An action must end after it starts.");
  if (!(label || hasClass())) return;
  const rival = rivalOf(finding);
  const agreed = rival ? await askToReplace({ ...finding, label, start, end }, rival) : finding;
  if (!agreed) return change();
  change({
    selected: confirmFinding({ ...finding, replaces: agreed.replaces }, changes),
    message: "",
  });
}

const frameEnd = () => endOf(shownFrame());

export const startHere = () => correct({ start: now() });
export const endHere = () => correct({ end: frameEnd() });

function hasClass() {
  if (state.label) return true;
  say("Name a class first.");
  document.getElementById("new-class")?.focus();
  return false;
}

/** @param {Span} span */
export function draw(span) {
  if (!hasClass()) return;
  if (lengthOf(span) <= 0) return say("An action must end after it starts.");
  change({ selected: addAction(state.video, state.label, span), opened: null, message: "" });
}

export function beginAction() {
  if (!hasClass()) return;
  change({ opened: now(), selected: null });
  say("Now go to its last frame.");
}

export function finishAction() {
  if (state.opened === null) say("Begin an action first.");
  else draw({ start: state.opened, end: frameEnd() });
}

/** Spelt as the reader of labels would take it. @param {string} text */
export function nameClass(text) {
  const name = text.replace(/[\s\p{Cc}]+/gu, " ").trim();
  if (report.labels.reserved.map(letters).includes(letters(name)))
    return say(`A class cannot be named "${name}".`);
  const known = classes().find((label) => label.toLowerCase() === name.toLowerCase());
  const named = known ? state.named : [...state.named, name];
  if (name) change({ named, label: known ?? name, message: "" });
}

/** Resolves to whether they are true, or to null if the user will look at them. @param {Finding[]} events */
export async function askAbout(events) {
  if (!events.length) return false;
  const question = `The reviewed time has ${counted(events.length, "undecided event")}.`;
  const answers = ["Show the first", "Confirm all", "Reject all"];
  const answer = await ask(element("p", {}, question), answers);
  if (answer === answers[0]) goTo(events[0]);
  if (answer === answers[1]) return events.every(({ label }) => label) || hasClass() || null;
  return answer === answers[2] ? false : null;
}

/** From the start, to the playhead or to the end. @param {boolean} isAll */
export async function markReviewed(isAll) {
  const { video } = state;
  const span = isAll ? WHOLE : { start: 0, end: frameEnd() };
  const held = excerpts();
  const lacks = held && Math.min(span.end, video.extent) - timeIn(spansOf(held), span) > 0;
  if (lacks || !hasPicture()) {
    const question = `The page cannot show ${lacks ? "all of " : ""}this video. Time without a label would be learnt as background.`;
    const answers = ["Cancel", "I have watched it elsewhere"];
    if ((await ask(element("p", {}, question), answers)) !== answers[1]) return;
  }
  const events = undecidedIn(video, [span]);
  const areTrue = await askAbout(events);
  if (areTrue === null) return;
  settle(video, events, areTrue, [span]);
  const what = isAll ? "This video" : `Up to ${clock(span.end)}, this video`;
  const later = { start: span.end, end: video.extent };
  const note = timeIn(video.labelled, later) > 0 ? " What was labelled after that stays so." : "";
  say(`${what} is reviewed, with ${counted(findingsOf(video).labels.length, "label")}.${note}`);
}

export function startOver() {
  edit(state.video, untouched(state.video));
  say("This video is as it was at first. Undo brings your work back.");
}

/** @param {"undo" | "redo"} way */
export function stepThroughHistory(way) {
  const step = retrace(way);
  if (!step) return say(`There is nothing to ${way}.`);
  const finding = findingsOf(step.video).byId.get(step.selected ?? "");
  openVideo(step.video);
  if (finding && !overlap(finding, view())) goTo(finding, false);
  change({ selected: step.selected });
  say(way === "undo" ? "Undone." : "Redone.");
}
