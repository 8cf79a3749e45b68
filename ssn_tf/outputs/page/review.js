// What each of the user's decisions does to the labels.

import { findingsOf } from "./findings.js";
import { lengthOf, timeIn } from "./spans.js";
import { state } from "./state.js";
import { edit, workOf } from "./work.js";

const TELLING_SHARE = 0.2; // Of an event. Less than this in reviewed time is a sloppy border.

const newId = () => `n${Math.random().toString(36).slice(2)}`;

/** @param {Work} work @param {Action} action @returns {Work} */
function withAction(work, action) {
  const actions = work.actions.map((other) => (other.id === action.id ? action : other));
  return { ...work, actions: actions.includes(action) ? actions : [...actions, action] };
}

/** What confirming it would label. A label that it agrees with stands. @param {Finding} finding */
export function readingOf(finding) {
  const agrees = finding.kind === "correct" || finding.verdict?.isConfirmed;
  const { label, start, end } = (agrees && finding.replaces) || finding;
  return { label: label || state.label, start, end };
}

/** The label that confirming it would change. @param {Finding} finding */
export const rivalOf = ({ detection, replaces, kind, verdict }) =>
  detection && kind !== "correct" && !verdict?.isConfirmed ? replaces : undefined;

/**
 * A detection becomes a label, or takes the place of the one that it is another reading of.
 * @param {Work} work @param {Finding} finding @param {Partial<Action>} changes
 * @returns {[Work, Action]}
 */
function confirmed(work, finding, changes) {
  const { id, start, end, detection } = finding;
  const before = detection ? finding.replaces : finding.action;
  const base = before ?? { id: newId(), from: id };
  const action = { ...base, ...readingOf(finding), ...changes, isTouched: true };
  const isNews = detection && !finding.verdict?.isConfirmed;
  const verdict = isNews ? { [id]: { start, end, isConfirmed: true, replaced: before } } : {};
  return [{ ...withAction(work, action), verdicts: { ...work.verdicts, ...verdict } }, action];
}

/**
 * A label is deleted. An event's time counts as looked at, and what confirming it did is undone.
 * @param {Work} work @param {Finding} finding @returns {Work}
 */
function rejected(work, finding) {
  const { detection, action } = finding;
  const id = detection ? finding.id : action?.from;
  const { start, end } = work.verdicts[id ?? ""] ?? finding;
  const verdicts = { ...work.verdicts, ...(id && { [id]: { start, end, isConfirmed: false } }) };
  const replaced = finding.verdict?.replaced;
  const { actions } = replaced ? withAction(work, replaced) : work;
  const kept = actions.filter((each) => (detection ? each.from !== id : each.id !== finding.id));
  return { ...work, actions: kept, verdicts };
}

/** Returns its label's id. @param {Finding} finding @param {Partial<Action>} changes */
export function confirmFinding(finding, changes = {}) {
  const [work, action] = confirmed(workOf(finding.video), finding, changes);
  edit(finding.video, work);
  return action.id;
}

/** @param {Finding} finding */
export const rejectFinding = (finding) =>
  edit(finding.video, rejected(workOf(finding.video), finding));

/** Returns its id. @param {Video} video @param {string} label @param {Span} span */
export function addAction(video, label, { start, end }) {
  const action = { id: newId(), label, start, end, isTouched: true };
  edit(video, withAction(workOf(video), action));
  return action.id;
}

/**
 * The undecided events that would turn into background if these spans counted as labelled.
 * @param {Video} video @param {Span[]} spans Joined.
 */
export const undecidedIn = (video, spans) =>
  findingsOf(video).detections.filter(
    (finding) =>
      !finding.isSettled &&
      !["correct", "below threshold"].includes(finding.kind) &&
      timeIn(spans, finding) - timeIn(video.labelled, finding) > TELLING_SHARE * lengthOf(finding),
  );

/**
 * In one step: decides events alike, and says what is reviewed. No label gives way to an event.
 * @param {Video} video @param {Finding[]} events @param {boolean} areTrue @param {Span[]} marked
 */
export function settle(video, events, areTrue, marked = workOf(video).marked) {
  const work = events.reduce(
    (before, event) =>
      areTrue && !rivalOf(event) ? confirmed(before, event, {})[0] : rejected(before, event),
    workOf(video),
  );
  edit(video, { ...work, marked });
}
