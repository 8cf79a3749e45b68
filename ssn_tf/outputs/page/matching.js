// Pairs events with actions as scoring/matching.py does, and names the errors.

import { report } from "./data.js";
import { byScore } from "./events.js";
import { bestOf, indexed, iou, overlap } from "./spans.js";

export const OPERATING_TIOU = 0.5;
const TOUCHING_IOU = 0.1; // As in DETAD (Alwassel et al., 2018), whose kinds these follow.

/** @type {Kind[]} */
export const ERRORS = ["wrong class", "poor boundaries", "duplicate", "background", "missed"];

/**
 * Each event, best first, takes the free action that it overlaps most. Of equal ones, the last.
 * @param {Detection[]} ranked @param {Action[]} actions
 */
function eventsChoose(ranked, actions, inAnyClass = false) {
  /** @type {Map<Detection, Action>} */
  const pairs = new Map();
  const [near, taken] = [indexed(actions), new Set()];
  for (const event of ranked) {
    const free = near(event).filter(
      (action) => !taken.has(action) && (inAnyClass || action.label === event.label),
    );
    const [action, share] = bestOf(free.reverse(), (each) => iou(event, each));
    if (!action || share < OPERATING_TIOU) continue;
    pairs.set(event, action);
    taken.add(action);
  }
  return pairs;
}

/**
 * THUMOS14's toolkit: each action takes the free event that it overlaps most.
 * @param {Detection[]} ranked @param {Action[]} actions
 */
function actionsChoose(ranked, actions) {
  /** @type {Map<Detection, Action>} */
  const pairs = new Map();
  const near = indexed(ranked);
  for (const action of actions) {
    const free = near(action).filter((event) => !pairs.has(event) && event.label === action.label);
    const enclosing = (/** @type {Span} */ { start, end }) =>
      Math.max(end, action.end) - Math.min(start, action.start);
    const [event, share] = bestOf(free, (each) => overlap(each, action) / enclosing(each));
    if (event && share > OPERATING_TIOU) pairs.set(event, action);
  }
  return pairs;
}

/**
 * What became of each event, and which actions were found.
 * @param {Detection[]} events @param {Action[]} actions @param {Span[]} ambiguous
 */
export function judge(events, actions, ambiguous) {
  const choose = report.protocol === "thumos14" ? actionsChoose : eventsChoose;
  const pairs = choose([...events].sort(byScore), actions);
  const [found, near] = [new Set(pairs.values()), indexed(actions)];
  /** @param {Detection} event @returns {Outcome} */
  function outcomeOf(event) {
    if (pairs.has(event)) return { kind: "correct", action: pairs.get(event) };
    if (ambiguous.some((span) => overlap(span, event))) return { kind: "ambiguous" };
    return mistake(event, near(event), found);
  }
  return { found, outcomes: new Map(events.map((event) => [event, outcomeOf(event)])) };
}

/** @param {Detection} event @param {Action[]} near @param {Set<Action>} found @returns {Outcome} */
function mistake(event, near, found) {
  const [[same, sameShare], [other, otherShare]] = [true, false].map((isAlike) =>
    bestOf(
      near.filter((action) => (action.label === event.label) === isAlike),
      (action) => iou(event, action),
    ),
  );
  if (same && sameShare >= OPERATING_TIOU && found.has(same))
    return { kind: "duplicate", action: same };
  if (otherShare >= OPERATING_TIOU) return { kind: "wrong class", action: other };
  if (sameShare >= TOUCHING_IOU) return { kind: "poor boundaries", action: same };
  if (otherShare >= TOUCHING_IOU) return { kind: "wrong class", action: other };
  return { kind: "background" };
}

/**
 * The class of each action and of its event, as in scoring/segmentation.py. Null is none.
 * @param {Detection[]} events @param {Action[]} actions
 * @returns {[string | null, string | null][]}
 */
export function confusedPairs(events, actions) {
  const ranked = [...events].sort(byScore);
  const alike = eventsChoose(ranked, actions);
  const found = new Set(alike.values());
  const left = ranked
    .filter((event) => !alike.has(event))
    .sort((a, b) => byScore(a, b) || (a.label < b.label ? -1 : Number(a.label > b.label)));
  const free = actions.filter((action) => !found.has(action));
  const pairs = new Map([...alike, ...eventsChoose(left, free, true)]);
  const paired = new Set(pairs.values());
  /** @type {(labelled?: Action, reported?: Detection) => [string | null, string | null]} */
  const labels = (labelled, reported) => [labelled?.label ?? null, reported?.label ?? null];
  return [
    ...events.map((event) => labels(pairs.get(event), event)),
    ...actions.filter((action) => !paired.has(action)).map((action) => labels(action)),
  ];
}
