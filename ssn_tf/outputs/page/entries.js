// The labels as the table that `train` reads.

import { labelsOf, report, videos, WHOLE } from "./data.js";
import { byStart } from "./spans.js";
import { labelledOf, workOf } from "./work.js";

/** Every video that has labelled time, with that time unless it is all. */
export function labelledEntries() {
  const shown = videos.map((video) => {
    const work = workOf(video);
    return { ...video, ...work, labelled: labelledOf(video, work) };
  });
  const others = report.others.map((stored) => ({ ...labelsOf(stored), duration: null }));
  return [...shown, ...others]
    .filter(({ labelled }) => labelled.length)
    .map((entry) => {
      const [{ start, end }] = entry.labelled;
      const isWhole = start === 0 && end >= (entry.duration ?? WHOLE.end) - 1e-3;
      return { ...entry, labelled: isWhole ? [] : entry.labelled };
    })
    .sort((a, b) => (a.name < b.name ? -1 : 1));
}

/** A spreadsheet would run it as a formula. The reader of labels takes the apostrophe off. @param {string} text */
function textCell(text) {
  const plain = text.replace(/\p{Cc}/gu, " ").trim();
  const cell = /^[=+\-@]/.test(plain) ? `'${plain}` : plain;
  return /[",;|]/.test(cell) ? `"${cell.replaceAll('"', '""')}"` : cell;
}

/** @param {number} time */
const timeCell = (time) => String(Number(time.toFixed(6)));

/** A video without a group gets one of its own, if others have one. */
export function labelsTable() {
  const entries = labelledEntries();
  /** @type {[string, (entry: (typeof entries)[0]) => string][]} */
  const columns = [];
  if (entries.some(({ subset }) => subset))
    columns.push(["subset", ({ subset }) => subset || "training"]);
  if (entries.some(({ group }) => group))
    columns.push([report.groupTitle, ({ group, name }) => group || name]);
  if (entries.some(({ statedFps }) => statedFps))
    columns.push(["fps", ({ statedFps }) => String(statedFps ?? "")]);
  const rows = entries.flatMap((entry) => {
    const spans = [
      ...entry.labelled.map((span) => ({ ...span, label: "labelled" })),
      ...[...entry.actions].sort(byStart),
    ].map(({ start, end, label }) => [timeCell(start), timeCell(end), textCell(label)]);
    const facts = columns.map(([, cell]) => textCell(cell(entry)));
    const name = textCell(entry.name + entry.ending);
    return (spans.length ? spans : [["", "", ""]]).map((cells) => [name, ...cells, ...facts]);
  });
  const titles = ["video", "start", "end", "label", ...columns.map(([title]) => title)];
  // Without the byte order mark, Excel takes it for a Windows code page.
  return `\ufeff${[titles, ...rows].map((row) => `${row.join(",")}\n`).join("")}`;
}
