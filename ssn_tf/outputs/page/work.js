// Each video's labels as the user has left them, with undo.

import { report, videos } from "./data.js";
import { swatch } from "./dom.js";
import { joined } from "./spans.js";
import { cached, change, state } from "./state.js";
import { onStored, recall, remember } from "./storage.js";

export const hasSubsets = [...report.videos, ...report.others].some((video) => video.subset);

/** @param {Video} video @returns {Work} */
export const untouched = ({ actions, subset, group, isListed }) => ({
  actions,
  marked: [],
  verdicts: {},
  subset: subset || (hasSubsets && !isListed ? "training" : ""),
  group,
});

/** @type {Work[]} Replaced on every edit. */
let works = videos.map((video) => recall(video.key) ?? untouched(video));

const page = `${report.key} ${location.pathname}`;

/** The videos whose work was done in another page of these labels. */
export const inherited = () => videos.filter((video) => (workOf(video).page ?? page) !== page);

/** @typedef {{video: Video, work: Work, selected: string | null}} Step */
/** @type {Record<"undo" | "redo", Step[]>} */
export const steps = { undo: [], redo: [] };

/** The videos whose work the browser would not store, since the labels were last saved. */
export const unstored = new Set();

export const allWork = () => works;

/** @param {Video} video */
export const workOf = (video) => works[video.number];

/** @param {Video} video @param {Work} work */
function replace(video, work) {
  works = works.map((other, number) => (number === video.number ? work : other));
}

/** Returns the step back. @param {Video} video @param {Work} work @returns {Step} */
function put(video, work) {
  const back = { video, work: workOf(video), selected: state.selected };
  replace(video, { ...work, page });
  if (remember(video.key, workOf(video))) unstored.delete(video);
  else unstored.add(video);
  return back;
}

/** @param {Video} video @param {Partial<Work>} changes */
export function edit(video, changes) {
  steps.undo.push(put(video, { ...workOf(video), ...changes }));
  steps.redo.length = 0;
  change();
}

/** Returns the step that it went to, if there was one. @param {"undo" | "redo"} way */
export function retrace(way) {
  const step = steps[way].pop();
  if (step) steps[way === "undo" ? "redo" : "undo"].push(put(step.video, step.work));
  return step;
}

/** The time that counts as labelled: as given, as marked, and each decision's own. @param {Video} video @param {Work} work */
export const labelledOf = (video, work) =>
  joined([
    ...video.labelled,
    ...work.marked,
    ...work.actions.filter((action) => action.isTouched),
    ...Object.values(work.verdicts).filter((verdict) => !verdict.isConfirmed),
  ]);

const classesOf = cached((/** @type {Work[]} */ all, /** @type {string[]} */ named) => [
  ...new Set([
    ...report.classes,
    ...named,
    ...all.flatMap((work) => work.actions.map((action) => action.label)),
  ]),
]);

export const classes = () => classesOf(works, state.named);

/** Those that a label can have. Proposals have none. */
export const namedClasses = () => classes().filter(Boolean);

/** @param {string} label */
export const colourOf = (label) => report.colours[classes().indexOf(label) % report.colours.length];

/** Proposals have no class. @param {string} label */
export const className = (label) => [swatch(colourOf(label)), label || "no class"];

onStored((key) => {
  for (const video of videos.filter((each) => each.key === key)) {
    replace(video, recall(key) ?? untouched(video));
    steps.undo.length = steps.redo.length = 0;
  }
  change();
});

const MOST_STEPS_KEPT = 100;
const WAYS = /** @type {const} */ (["undo", "redo"]);

/** Steps are true only of the work that they led to. */
const stepped = () =>
  JSON.stringify(
    [...new Set(WAYS.flatMap((way) => steps[way].map(({ video }) => video)))]
      .sort((a, b) => a.number - b.number)
      .map(workOf),
  );

addEventListener("pagehide", () => {
  for (let most = MOST_STEPS_KEPT; most; most >>= 1) {
    for (const way of WAYS) steps[way].splice(0, steps[way].length - most);
    const ways = WAYS.map((way) => steps[way].map((of) => ({ ...of, video: of.video.number })));
    if (remember(`steps ${page}`, { ways, works: stepped() }, "sessionStorage")) return;
  }
});

const kept = recall(`steps ${page}`, "sessionStorage");
WAYS.forEach((way, n) => {
  for (const step of kept?.ways[n] ?? []) steps[way].push({ ...step, video: videos[step.video] });
});
if (kept?.works !== stepped()) steps.undo.length = steps.redo.length = 0;

addEventListener("beforeunload", (event) => {
  if (unstored.size) event.preventDefault();
});
