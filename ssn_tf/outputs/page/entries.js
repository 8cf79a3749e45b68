// What the user has done to each video's rows.

import { labelsOf, report, videos, WHOLE } from "./data.js";
import { between, byStart, lengthOf } from "./spans.js";
import { timeCells } from "./spelling.js";
import { recall, remember } from "./storage.js";
import { labelledOf, workOf } from "./work.js";

const { project, version, tables, hasUnlabelled } = report.labels;
const savedKey = `saved ${project} ${version}`;

/** @param {{duration: number | null}} video @param {Span[]} labelled */
const isWhole = ({ duration }, [{ start, end }]) =>
  start <= 0 && end >= (duration ?? WHOLE.end) - 1e-3;

/** Rows for the newly labelled time. @param {Video} video @param {Span[]} labelled */
function labelledRows(video, labelled) {
  const isAll = isWhole(video, labelled);
  if (isAll && !video.isListed && !hasUnlabelled) return [];
  const last = video.duration ?? (isAll ? WHOLE.end : Infinity);
  return labelled
    .flatMap((span) => between(video.labelled, span))
    .map(({ start, end }) => ({ start: Math.max(0, start), end: Math.min(end, last) }))
    .filter((span) => lengthOf(span) > 0.5 / video.fps)
    .map((span) => cellsOf(video, { ...span, label: "labelled" }));
}

/** A row that lists a video without actions. @param {Video} video @returns {Cells} */
function listingRow(video) {
  const { header, columns } = tables[video.home.table];
  if (header !== null && "video" in columns) return {};
  return cellsOf(video, { start: 0, end: video.extent, label: "labelled" });
}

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
  const drawn = [...now.values()].sort(byStart).map((action) => cellsOf(video, action));
  const added = [...labelledRows(video, labelled), ...drawn];
  const hasRows = home.lines.length
    ? home.lines.some((line) => changed[line] !== null)
    : video.isListed;
  if (!(hasRows || added.length)) added.push(listingRow(video));
  const { subset, group, actions } = work;
  const part = isWhole(video, labelled) ? [] : labelled;
  return [{ name, home, subset, group, actions, labelled: part, changed, added }];
}

/** Two new videos may have one name, in two folders. @param {{home: Home}} video */
const keyOf = ({ home }) => `${home.table} ${home.cell}`;

/** What other pages of these labels have saved, of the videos that this one does not show. */
export function savedElsewhere() {
  const shown = new Set(videos.map(keyOf));
  return /** @type {Entry[]} */ (recall(savedKey) ?? []).filter((each) => !shown.has(keyOf(each)));
}

export const forgetSavedElsewhere = () => remember(savedKey, []);

/** Every video that has labelled time. @returns {Entry[]} */
export function labelledEntries() {
  const given = report.others.map((stored) => {
    const { actions, labelled } = labelsOf(stored);
    const part = stored.labelled.length ? labelled : [];
    return { ...stored, actions, labelled: part, changed: {}, added: [] };
  });
  const all = [...given, ...savedElsewhere(), ...videos.flatMap(entryOf)];
  return [...new Map(all.map((entry) => [keyOf(entry), entry])).values()];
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
