// Applies the edits to a table's text, and leaves every other character of it alone.

import { report } from "./data.js";
import { asGiven, textCell } from "./entries.js";
import { hasSubsets } from "./work.js";

const FACTS = /** @type {const} */ (["subset", "group"]);
const QUOTED = '"(?:[^"]|"")*"';

/** One line, as the cells that it was written in, with their quotes and their spaces. */
class Row {
  /** @param {LabelTable} table @param {string} line */
  constructor(table, line) {
    const { separator, runsOn, columns } = table;
    const text = line.replace(/\r?\n$|\r$/, "");
    const cell =
      separator === " "
        ? `\\s*(?:${QUOTED}|\\S+)`
        : `[${separator}](?: *${QUOTED})?[^${separator}]*`;
    const found = (separator === " " ? text : separator + text).match(new RegExp(cell, "g")) ?? [];
    this.cells = found.map((each) => (separator === " " ? each : each.slice(1)));
    if (runsOn && this.cells.length > columns.label)
      this.cells.push(this.cells.splice(columns.label).join(""));
    this.separator = separator;
  }

  /** @param {number} index */
  get(index) {
    const cell = (this.cells[index] ?? "").trim();
    return /^".*"$/s.test(cell) ? cell.slice(1, -1).replaceAll('""', '"').trim() : cell;
  }

  /** @param {number} index @param {string} text */
  set(index, text) {
    const [isSpaced, old] = [this.separator === " ", this.cells[index] ?? ""];
    while (this.cells.length < index) this.cells.push(isSpaced ? ' ""' : "");
    const [, before, quote, after] = old.match(/^(\s*)("?).*?(\s*)$/s) ?? [];
    const isOdd = text.includes(this.separator) || /"|^\D.*[;|]/.test(text);
    const needsQuotes = isOdd || (isSpaced ? !text : quote);
    const cell = needsQuotes ? `"${text.replaceAll('"', '""')}"` : text;
    this.cells[index] = (before || (isSpaced && index ? " " : "")) + cell + after;
  }

  /** @param {Cells} cells */
  setAll(cells) {
    for (const [index, text] of Object.entries(cells)) this.set(Number(index), text);
    return this;
  }

  toString() {
    return this.cells.join(this.separator === " " ? "" : this.separator);
  }
}

/** A table while it is edited. */
class Draft {
  /** @param {LabelTable} table */
  constructor(table) {
    this.table = table;
    this.columns = { ...table.columns };
    this.width = table.width;
    /** @type {Map<number, Row | null>} */
    this.rows = new Map();
    /** @type {Map<number, Row[]>} By the line that they follow. */
    this.added = new Map();
  }

  /** @param {number} line */
  row(line) {
    const row = this.rows.get(line) ?? new Row(this.table, this.table.lines[line]);
    if (!this.rows.has(line)) this.rows.set(line, row);
    return row;
  }

  /** @param {"subset" | "group"} fact */
  addColumn(fact) {
    this.columns[fact] = this.width++;
    const { lines, header } = this.table;
    const title = fact === "group" ? report.groupTitle : fact;
    lines.forEach((line, number) => {
      // Tables that were joined repeat their header.
      if (line.trim() === lines[header ?? 0].trim()) this.row(number).set(this.width - 1, title);
    });
  }

  /** With the cells that its video's other rows agree on, and that are not about one action. @param {Entry} entry @param {Row[]} given */
  newRow({ home }, given) {
    const { table, columns } = this;
    const row = new Row(table, table.lines[home.lines.at(-1) ?? table.last]);
    for (let index = 0; index < this.width; index += 1)
      row.set(index, table.constants[index] ?? "");
    for (const index of table.copied)
      if (new Set(given.map((each) => each.get(index))).size === 1)
        row.set(index, given[0].get(index));
    if ("fps" in columns)
      row.set(
        columns.fps,
        given.length ? given[given.length - 1].get(columns.fps) : String(home.fps),
      );
    if ("video" in columns && !table.namesOnce) row.set(columns.video, textCell(home.cell));
    return row;
  }

  /** A row that goes may be the one that says what the others are about. @param {Row} row @param {Row | undefined} heir @param {string[]} roles */
  handOn(row, heir, roles) {
    for (const role of roles.filter((each) => each in this.columns)) {
      const index = this.columns[role];
      if (heir && row.get(index) && !heir.get(index)) heir.set(index, row.get(index));
    }
  }

  /** @param {Entry} entry */
  apply(entry) {
    const { name, home, changed } = entry;
    const given = home.lines.map((line) => this.row(line));
    const added = entry.added.map((cells) => this.newRow(entry, given).setAll(cells));
    const rows = [...given, ...added];
    const isGone = (/** @type {number} */ n) => n < given.length && changed[home.lines[n]] === null;
    if ("video" in this.columns && !given.length && added.length)
      added[0].set(this.columns.video, textCell(home.cell));
    for (const fact of FACTS.filter((each) => each in this.columns)) {
      const index = this.columns[fact];
      const stating = given.filter((row) => row.get(index));
      const isChanged = entry[fact] !== asGiven.get(name)?.[fact];
      for (const row of [...(!isChanged ? [] : stating.length ? stating : given), ...added])
        row.set(index, textCell(entry[fact]));
    }
    rows.forEach((row, n) => {
      if (!isGone(n)) return;
      if (n + 1 < rows.length) this.handOn(row, rows[n + 1], ["video", "fps", ...FACTS]);
      else this.handOn(row, rows.filter((_, other) => !isGone(other)).at(-1), ["fps", ...FACTS]);
    });
    for (const [line, cells] of Object.entries(changed))
      this.rows.set(Number(line), cells && this.row(Number(line)).setAll(cells));
    const last = home.lines.at(-1) ?? this.table.last;
    this.added.set(last, [...(this.added.get(last) ?? []), ...added]);
  }

  toString() {
    const { lines } = this.table;
    const usual = lines[0].match(/\r?\n$|\r$/)?.[0] ?? "\n";
    const written = lines.map((line, number) => {
      if (!(this.rows.has(number) || this.added.has(number))) return line;
      const own = this.rows.has(number) ? this.rows.get(number) : line.replace(/[\r\n]+$/, "");
      const rows = [own ?? [], this.added.get(number) ?? []].flat();
      return rows.length ? rows.join(usual) + (line.match(/[\r\n]*$/)?.[0] ?? "") : "";
    });
    return written.join("");
  }
}

/**
 * Once one video has a subset or a group, the others need one too.
 * @param {Entry[]} entries @param {boolean} fillsGroups @returns {Entry[]}
 */
function completed(entries, fillsGroups) {
  const fillsSubsets = !hasSubsets && entries.some(({ subset }) => subset);
  return entries.map((entry) => ({
    ...entry,
    subset: entry.subset || (fillsSubsets ? "training" : ""),
    group: entry.group || (fillsGroups ? entry.name : ""),
  }));
}

/** In the table's own encoding, unless that may lack a letter. @param {LabelTable} table @param {string} text */
function encoded({ bom, alphabet }, text) {
  const letters = alphabet ? [...(bom + text)] : [];
  if (alphabet && letters.every((letter) => letter in alphabet))
    return new Uint8Array(letters.flatMap((letter) => alphabet[letter]));
  return (alphabet ? "\ufeff" : bom) + text;
}

/** Every table with its edits, and whether it has any. @param {Entry[]} entries @param {boolean} fillsGroups */
export function editedTables(entries, fillsGroups) {
  const drafts = report.labels.tables.map((table) => new Draft(table));
  const all = completed(entries, fillsGroups);
  for (const fact of FACTS)
    for (const draft of new Set(all.filter((of) => of[fact]).map((of) => drafts[of.home.table])))
      if (draft.table.canGrow && !(fact in draft.columns)) draft.addColumn(fact);
  // A new video's rows come after those that are added to the last one.
  for (const isNew of [false, true])
    for (const entry of all.filter(({ home }) => !home.lines.length === isNew))
      drafts[entry.home.table].apply(entry);
  return drafts.map((draft) => {
    const [{ table }, text] = [draft, String(draft)];
    return { table, content: encoded(table, text), isEdited: text !== table.lines.join("") };
  });
}
