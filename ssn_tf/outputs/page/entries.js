// What the user has done to each video's rows.

import { labelsOf, report, videos, WHOLE } from "./data.js";
import { between, byStart } from "./spans.js";
import { timeCells } from "./spelling.js";
import { recall, remember } from "./storage.js";
import { labelledOf, workOf } from "./work.js";

const { project, version, tables } = report.labels;
const savedKey = `saved ${project} ${version}`;

/** Newly labelled time as rows, unless the video is new and all of it is. @param {Video} video @param {Span[]} labelled @param {boolean} isAlone */
function labelledRows(video, labelled, isAlone) {
  const hasEmptyRows =
    tables[video.home.table].header !== null && "video" in tables[video.home.table].columns;
  const end = video.duration ?? (isWhole(video, labelled) ? WHOLE.end : video.extent);
  const spans = labelled.flatMap((span) => between(video.labelled, span));
  if (isWhole(video, labelled) && (!video.isListed || !spans.length)) {
    if (!isAlone) return [];
    if (hasEmptyRows) return [{}];
    spans.splice(0, spans.length, { start: 0, end: video.extent });
  }
  return spans
    .map((span) => ({ start: span.start, end: Math.min(span.end, end), label: "labelled" }))
    .filter((span) => span.end - span.start > 0.5 / video.fps)
    .map((span) => cellsOf(video, span));
}

/** @param {{duration: number | null}} video @param {Span[]} labelled */
const isWhole = ({ duration }, [{ start, end }]) =>
  start === 0 && end >= (duration ?? WHOLE.end) - 1e-3;

/** Those that differ from the `given` action's. @param {Video} video @param {Span & {label: string}} action @param {Action} [given] @returns {Cells} */
function cellsOf(video, action, given, isPoint = false) {
  const { columns, times } = tables[video.home.table];
  const [hasNewStart, hasNewEnd] = [action.start !== given?.start, action.end !== given?.end];
  const isNew = { start: hasNewStart, end: hasNewEnd, duration: hasNewStart || hasNewEnd };
  const moved = times.filter(({ role }) => isNew[isPoint ? "duration" : role]);
  const label = action.label === given?.label ? {} : { [columns.label]: textCell(action.label) };
  return { ...timeCells(video, action, moved), ...label };
}

/** A spreadsheet would run it as a formula. The reader of labels takes the apostrophe off. @param {string} text */
export function textCell(text) {
  const plain = text.replace(/\p{Cc}/gu, " ").trim();
  return /^[=+\-@]/.test(plain) ? `'${plain}` : plain;
}

/** @param {Video} video @returns {Entry[]} */
function entryOf(video) {
  const work = workOf(video);
  const labelled = labelledOf(video, work);
  if (!labelled.length) return [];
  const { name, home } = video;
  const now = new Map(work.actions.map((action) => [action.id, action]));
  /** @type {Entry["changed"]} */
  const changed = {};
  video.actions.forEach((given, n) => {
    const [[line, isPoint], action] = [home.actions[n], now.get(given.id)];
    const cells = action ? cellsOf(video, action, given, isPoint) : null;
    if (!cells || Object.keys(cells).length) changed[line] = cells;
    now.delete(given.id);
  });
  const isAlone = !now.size && home.lines.every((line) => changed[line] === null);
  const drawn = [...now.values()].sort(byStart).map((action) => cellsOf(video, action));
  const added = [...labelledRows(video, labelled, isAlone), ...drawn];
  const { subset, group, actions } = work;
  const part = isWhole(video, labelled) ? [] : labelled;
  const fps = home.fps ?? video.fps;
  return [{ name, home, subset, group, fps, actions, labelled: part, changed, added }];
}

/** What other pages of these labels have saved, of the videos that this one does not show. */
export function savedElsewhere() {
  const shown = new Set(videos.map(({ name }) => name));
  return /** @type {Entry[]} */ (recall(savedKey) ?? []).filter(({ name }) => !shown.has(name));
}

/** Every video that has labelled time. @returns {Entry[]} */
export function labelledEntries() {
  const given = report.others.map((stored) => {
    const { actions, labelled } = labelsOf(stored);
    const part = stored.labelled.length ? labelled : [];
    return { ...stored, fps: null, actions, labelled: part, changed: {}, added: [] };
  });
  const all = [...given, ...savedElsewhere(), ...videos.flatMap(entryOf)];
  return [...new Map(all.map((entry) => [entry.name, entry])).values()];
}

export const asGiven = new Map([...report.others, ...report.videos].map((of) => [of.name, of]));

/** So that another page of these labels does not undo them. */
export function rememberSaved() {
  const edited = videos.flatMap(entryOf).filter(({ name, changed, added, subset, group }) => {
    const isAlike = subset === asGiven.get(name)?.subset && group === asGiven.get(name)?.group;
    return Object.keys(changed).length || added.length || !isAlike;
  });
  remember(savedKey, [...savedElsewhere(), ...edited]);
}
