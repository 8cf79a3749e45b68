"""The tables that the page saves its edits into. page/types.d.ts describes each field.

They are the user's own, line by line, where each video's labels are rows of one table. Any other
labels are put into a plain table, which is saved beside them.
"""

import codecs
import collections
import contextlib
import csv
import dataclasses
import io
import string
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ssn_tf.core.io import decode_text, fingerprint
from ssn_tf.labels.classes import SPAN_LABELS
from ssn_tf.labels.context import BadRow
from ssn_tf.labels.entries import Entry
from ssn_tf.labels.formats.cells import SPACES, Row
from ssn_tf.labels.formats.columns import Column, Columns, column
from ssn_tf.labels.formats.header import is_unit_title
from ssn_tf.labels.formats.table import Table
from ssn_tf.labels.formats.titles import TIMES, fit
from ssn_tf.labels.groups import GROUP, is_trait, traits_of
from ssn_tf.labels.raters import is_rater
from ssn_tf.labels.read import Labels
from ssn_tf.labels.schema import Action, LabelledVideo
from ssn_tf.labels.spelling import Spelling, spelling_of
from ssn_tf.labels.times import UNITS_S, is_plain_number
from ssn_tf.outputs.tables import as_text, video_cell
from ssn_tf.video.discovery import is_video, video_id
from ssn_tf.video.frame_clock import FrameClock

Json = dict[str, Any]

_FIRST_NAME = "labels.csv"
_ROWS_SAMPLED = 200
_BOM = "\ufeff"  # Without it, Excel takes UTF-8 for a Windows code page.
_UTF_16 = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}


class LabelTables:
    def __init__(self, labels: Sequence[LabelledVideo], group_title: str, report: Path) -> None:
        paths = labels.paths if isinstance(labels, Labels) else ()
        self._tables, self._homes = list[Json](), dict[str, Json]()
        self._is_timed_by_flag = isinstance(labels, Labels) and bool(labels.options.time_unit)
        own = _own_tables(labels) if isinstance(labels, Labels) else []
        actions = {video.name: video.actions for video in labels}
        for table, entries in own:
            self._add_own(table, entries, actions, labels[0].grouped_by)
        self._first = next((table for table, _ in own if "video" in table.columns), None)
        if not self._first:
            name = f"{paths[0].absolute().stem}-{'new' if own else 'edited'}.csv" if paths else ""
            role = "added" if own else "beside" if paths else "first"
            self._add_plain([] if own else labels, name or _FIRST_NAME, role, group_title)
        files = [f for path in paths for f in (path.rglob("*") if path.is_dir() else [path])]
        self.json: Json = {
            # Labels that are made from nothing are likely to be put beside their page.
            "project": fingerprint(
                *(str(p.resolve()) for p in paths or [report.parent / _FIRST_NAME])
            ),
            "version": fingerprint([table["lines"] for table in self._tables]),
            "modified": max((file.stat().st_mtime for file in files if file.exists()), default=0),
            "sources": [path.absolute().name for path in paths],
            "tables": self._tables,
        }

    def home(self, name: str, ending: str) -> Json:
        """Where a video's rows are, or will be."""
        if name in self._homes:
            return self._homes[name]
        number = next(n for n, table in enumerate(self._tables) if "video" in table["columns"])
        table = self._first
        has_endings = table and all(map(is_video, list(table.rows_of)[:1]))
        return {
            "table": number,
            "lines": [],
            "actions": [],
            "cell": name + ending if has_endings else video_cell(name, ending),
            "fps": table and table.context.options.label_fps,
            "origin": 0,
        }

    def _add_own(
        self,
        table: Table,
        entries: Sequence[Entry],
        actions: Mapping[str, Sequence[Action]],
        grouped_by: str | None,
    ) -> None:
        rows = {row.place: row for row in table.rows}
        read = [rows[entry.place] for entry in entries if entry.label]
        described = _own(table, read, grouped_by)
        is_counted = any(time["counts"] != "seconds" for time in described["times"])
        by_place = {entry.place: entry for entry in entries}
        by_video = collections.defaultdict[str, list[tuple[Row, str]]](list)
        for row, cell in zip(table.rows, table.videos, strict=True):
            if row.place in by_place or not table.is_timed(row):  # Not skipped, or another rater's.
                by_video[video_id(cell)].append((row, cell))
        for name in by_video.keys() & actions.keys():
            first, cell = by_video[name][0]
            written = (by_place[action.place] for action in actions[name])
            self._homes[name] = {
                "table": len(self._tables),
                "lines": [row.number - 1 for row, _ in by_video[name]],
                "actions": [[rows[e.place].number - 1, e.start_s == e.end_s] for e in written],
                "cell": cell,
                "fps": table.stated_fps(first, cell) if is_counted else None,
                "origin": table.timecode_origin_s(cell) if is_counted else 0,
            }
        self._tables.append(described)

    def _add_plain(
        self, videos: Sequence[LabelledVideo], name: str, role: str, group_title: str
    ) -> None:
        unit = "_s" if self._is_timed_by_flag else ""  # A title's unit wins over --time_unit.
        facts = [key for key in ("subset", GROUP, "fps") if any(getattr(v, key) for v in videos)]
        titles = [group_title if key == GROUP else key for key in facts]
        rows = [["video", f"start{unit}", f"end{unit}", "label", *titles]]
        for video in videos:
            spans = [(action.start_s, action.end_s, action.label) for action in video.actions]
            spans += [(*span_s, SPAN_LABELS[0]) for span_s in video.labelled]
            timed = [[f"{round(a, 6):.15g}", f"{round(b, 6):.15g}", label] for a, b, label in spans]
            first, stated = len(rows), [str(getattr(video, key) or "") for key in facts]
            rows += [[video.name, *cells, *stated] for cells in timed or [["", "", ""]]]
            self._homes[video.name] = {
                "table": len(self._tables),
                "lines": list(range(first, len(rows))),
                "actions": [[first + number, False] for number in range(len(video.actions))],
                "cell": video.name,
                "fps": None,
                "origin": 0,
            }
        self._tables.append(
            {
                **_as_csv(rows),
                "name": name,
                "role": role,
                "header": 0,
                "last": len(rows) - 1,
                "width": len(rows[0]),
                "canGrow": True,
                "runsOn": False,
                "namesOnce": False,
                "columns": {"video": 0, "label": 3} | {key: 4 + n for n, key in enumerate(facts)},
                "copied": [],
                "constants": {},
                "times": [_time(1, "start", Spelling()), _time(2, "end", Spelling())],
            }
        )


def _own_tables(labels: Labels) -> list[tuple[Table, list[Entry]]]:
    """All of them, or none."""
    tables = {table.sheet.path: table for table in labels.tables}
    files = {file: entries for file, entries in labels.entries.items() if entries}
    homes = {(video_id(entry.video), file) for file in files for entry in files[file]}
    is_editable = (
        len(tables) == len(labels.tables)
        and all(file in tables and _is_editable(tables[file]) for file in files)
        and all({e.video for e in files[file]} <= tables[file].rows_of.keys() for file in files)
        and len(homes) == len(dict(homes))
    )
    return [(tables[file], entries) for file, entries in files.items()] if is_editable else []


def _is_editable(table: Table) -> bool:
    """Not if the reader goes by its rows' numbers, ELAN's durations, or a workbook's name."""
    top = {row.number: row for row in table.sheet.top}
    is_shifted = table.header and not table.header[0] and top[table.header.number][0]
    is_named = "video" in table.columns or table.sheet.separator
    return bool(is_named and not is_shifted and "tier" not in table.columns)


def _own(table: Table, rows: Sequence[Row], grouped_by: str | None) -> Json:
    sheet, options = table.sheet, table.context.options
    columns = {role: each[0].index for role, each in table.columns.items() if role not in TIMES}
    for index in table.others(lambda title: grouped_by in traits_of([(title, "x")])):
        columns.setdefault(GROUP, index)
    # New rows need these to be read as the others are.
    needed = table.others(
        lambda title: is_unit_title(title) or (options.raters and is_rater(title))
    )
    text = _as_written(sheet.path, options.encoding, table.rows) if sheet.separator else None
    is_whole = bool(text and text.pop("isWhole"))
    return {
        **(text or _as_csv(_all_cells(table))),
        **({"separator": sheet.separator} if text else {}),
        "name": sheet.path.name if is_whole else f"{sheet.path.stem}-edited.csv",
        "role": "own" if is_whole else "beside",
        "header": table.header and table.header.number - 1,
        "last": table.rows[-1].number - 1,
        "width": max(len(row.cells) for row in filter(None, [table.header, *table.rows])),
        "canGrow": bool(table.header) and sheet.separator != SPACES,
        "runsOn": table.label_runs_on,
        "namesOnce": table.names_once and not all(table.cell(row, "video") for row in rows),
        "columns": columns,
        "copied": [*needed, *table.others(is_trait)],
        "constants": {index: rows[-1][index] for index in needed if rows},
        "times": _times(table, rows[:: 1 + len(rows) // _ROWS_SAMPLED]),
    }


def _times(table: Table, rows: Sequence[Row]) -> list[Json]:
    times = []
    for role, columns in {**_spare_duration(table, rows), **table.columns}.items():
        if role not in TIMES:
            continue
        are_parts = role in table.columns and table.are_parts(role)
        units_s = [UNITS_S[each.unit] for each in columns] if are_parts else []
        for index, unit in ((each.index, each.unit) for each in columns):
            spelling = spelling_of(filter(None, (row[index] for row in rows)), unit, table.reader)
            time = _time(index, role, spelling)
            time["isInclusive"] = role == "end" and table.context.options.inclusive_end
            if are_parts:
                unit_s = UNITS_S[unit]
                time["within"] = min((each for each in units_s if each > unit_s), default=None)
                time["step"] = unit_s if unit_s > min(units_s) else None
            times.append(time)
    return times


def _spare_duration(table: Table, rows: Sequence[Row]) -> Columns:
    """One beside the end is not read. It is kept true, if it was."""
    titles = table.others(lambda title: fit(title, "duration"))
    spare = [column(index, title, table.context.options) for index, title in titles.items()]

    def adds_up(row: Row, duration: Column) -> bool:
        columns = table.columns["start"][0], table.columns["end"][0], duration
        start, end, length = (
            table.reader.seconds(row[each.index], "time", each.unit, lambda: FrameClock(60))
            for each in columns
        )
        return abs(end - start - length) < 0.01

    with contextlib.suppress(BadRow):
        if "end" in table.columns and rows:
            return {"duration": [each for each in spare if adds_up(rows[0], each)]}
    return {}


def _time(index: int, role: str, spelling: Spelling) -> Json:
    fields = dataclasses.asdict(spelling)
    fields["mostDecimals"] = fields.pop("most_decimals")
    return {
        "index": index,
        "role": role,
        "isInclusive": False,
        "within": None,
        "step": None,
    } | fields


def _as_written(path: Path, stated: str | None, rows: Iterable[Row]) -> Json:
    """Its lines, and how to turn them into its bytes again. A row's lines are held as one."""
    (text, encoding), data = decode_text(path, stated), path.read_bytes()
    encoding = _UTF_16.get(data[:2]) or encoding.removesuffix("-sig")
    has_bom = data.startswith((codecs.BOM_UTF8, *_UTF_16))
    lines = io.StringIO(text.removeprefix(_BOM), newline="").readlines()
    for row in (row for row in rows if row.lines > 1):
        span = slice(row.number - 1, row.number - 1 + row.lines)
        lines[span] = ["".join(lines[span]), *[""] * (row.lines - 1)]
    bom, is_utf_8 = _BOM * has_bom, encoding in ("utf-8", "ascii")
    letters = () if is_utf_8 else {*text, *bom, *string.printable}
    return {
        "lines": lines,
        "bom": bom,
        "alphabet": {each: list(each.encode(encoding, "replace")) for each in letters} or None,
        "isWhole": (bom + "".join(lines)).encode(encoding, "replace") == data,
    }


def _all_cells(table: Table) -> list[Sequence[str]]:
    """Of a sheet, with its empty rows."""
    cells = {row.number: row.cells for row in table.sheet.rows_after(0)}
    return [cells.get(number, ()) for number in range(1, max(cells) + 1)]


def _as_csv(rows: Iterable[Sequence[str]]) -> Json:
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    writer.writerows([_as_cell(cell) for cell in row] for row in rows)
    lines = io.StringIO(text.getvalue()).readlines()
    return {"lines": lines, "bom": _BOM, "alphabet": None, "separator": ","}


def _as_cell(text: str) -> str:
    return text if is_plain_number(text) else as_text(text)
