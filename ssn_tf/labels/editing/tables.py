"""The tables that the page saves its edits into. outputs/page/types.d.ts describes each field.

They are the user's own, line by line, where each video's labels are rows of one table. Any other
labels are put into a plain table, which is saved beside them.
"""

import collections
import itertools
from collections.abc import Container, Mapping, Sequence
from pathlib import Path

from ssn_tf.core.io import fingerprint
from ssn_tf.core.text import video_cell
from ssn_tf.labels.classes import BACKGROUND, SPAN_LABELS
from ssn_tf.labels.context import Context
from ssn_tf.labels.editing.spelling import Spelling
from ssn_tf.labels.editing.text import Json, as_csv, describe, is_editable, time_column
from ssn_tf.labels.entries import Entry
from ssn_tf.labels.formats.cells import Row
from ssn_tf.labels.formats.columns import numbered_columns
from ssn_tf.labels.formats.table import Table
from ssn_tf.labels.groups import GROUP
from ssn_tf.labels.options import LabelOptions
from ssn_tf.labels.read import Labels
from ssn_tf.labels.review import with_folder
from ssn_tf.labels.schema import Action, LabelledVideo
from ssn_tf.labels.timecodes import asked_origin_s
from ssn_tf.video.decode import stated_fps
from ssn_tf.video.discovery import ending_of, is_video, video_id
from ssn_tf.video.frame_clock import FrameClock, first_timecode

_FIRST_STEM = "labels"
_FACTS = "subset", GROUP, "fps"


class LabelTables:
    def __init__(self, labels: Sequence[LabelledVideo], group_title: str, report: Path) -> None:
        read = labels if isinstance(labels, Labels) else Labels(labels, (), {}, Context())
        self._tables, self._homes, self._options = list[Json](), dict[str, Json](), read.options
        own, actions = _own_tables(read), {video.name: video.actions for video in read}
        names = collections.Counter(table.sheet.path.name for table, _ in own)
        for table, entries in own:
            rows = {row.place: row for row in table.rows}
            timed = [rows[entry.place] for entry in entries if entry.label]
            described = describe(table, timed, read[0].grouped_by)
            if names[(path := table.sheet.path).name] > 1:
                described["name"] = f"{path.absolute().parent.name}-{described['name']}"
                described["replaces"] = f"{path.absolute().parent.name}/{path.name}"
            self._add_own(table, entries, actions, described)
        self._first = next((table for table, _ in own if "video" in table.columns), None)
        self._has_endings = bool(self._first and any(map(is_video, self._first.rows_of)))
        if not self._first:
            role = "added" if own else "beside" if read.paths else "first"
            stem = read.paths and f"{read.paths[0].absolute().stem}-{'new' if own else 'edited'}"
            self._add_plain([] if own else read, group_title, f"{stem or _FIRST_STEM}.csv", role)
        # Labels that are made from nothing are likely to be put beside their page.
        places = read.paths or [report.parent / f"{_FIRST_STEM}.csv"]
        self.json: Json = {
            "project": fingerprint(*(str(path.resolve()) for path in places)),
            "version": fingerprint([table["lines"] for table in self._tables]),
            "modified": read.modified_s,
            "sources": [path.absolute().name for path in read.paths],
            "reserved": [
                *SPAN_LABELS,
                *(self._options.background or BACKGROUND),
                *(self._options.unlabelled or ()),
            ],
            "hasUnlabelled": bool(self._options.unlabelled),
            "tables": self._tables,
        }

    def home(self, name: str, file: Path | None) -> Json:
        """Where a video's rows are, or will be."""
        if name in self._homes:
            return self._homes[name]
        number = next(n for n, table in enumerate(self._tables) if "video" in table["columns"])
        table, name, ending = self._first, with_folder(name, file), ending_of(file) if file else ""
        return _home(number, name + ending if self._has_endings else video_cell(name, ending)) | {
            "fps": table and self._options.label_fps,
            "origin": _origin_s(self._options, file) if table and file else 0,
        }

    def _add_own(
        self,
        table: Table,
        entries: Sequence[Entry],
        actions: Mapping[str, Sequence[Action]],
        described: Json,
    ) -> None:
        is_counted = any(time["counts"] != "seconds" for time in described["times"])
        by_place, lines = {e.place: e for e in entries}, {r.place: r.number - 1 for r in table.rows}
        for cell, rows in _rows_by_video(table, by_place).items():
            # A folder may have been put before the name of a file's video.
            read_as = next((by_place[row.place].video for row in rows if row.place in by_place), "")
            if (name := video_id(read_as)) in actions:
                written = (by_place[action.place] for action in actions[name])
                self._homes[name] = _home(len(self._tables), cell) | {
                    "lines": [lines[row.place] for row in rows],
                    "actions": [[lines[e.place], e.start_s == e.end_s] for e in written],
                    "fps": table.stated_fps(rows[0], cell) if is_counted else None,
                    "origin": table.timecode_origin_s(cell) if is_counted else 0,
                }
        self._tables.append(described)

    def _add_plain(
        self, videos: Sequence[LabelledVideo], group_title: str, name: str, role: str
    ) -> None:
        """Its columns are where the flags look for them, so that the same flags read it."""
        options = self._options
        facts = [
            key for key in _FACTS if options.column(key) or any(getattr(v, key) for v in videos)
        ]
        rater = {"rater": options.raters[0]} if options.raters else {}
        columns = _placed(["video", "start", "end", "label", *facts, *rater], options)
        has_own_unit = options.time_unit or options.start_column or options.end_column
        spelling = Spelling(texts=(" s" if has_own_unit else "",))

        def row(cells: Mapping[str, object]) -> list[str]:
            by_index = {columns[key]: str(cell or "") for key, cell in cells.items()}
            return [by_index.get(index, "") for index in range(max(columns.values()) + 1)]

        def timed(label: str, *span_s: float) -> dict[str, object]:
            start, end = (f"{round(time_s, 6):.15g}{spelling.texts[0]}" for time_s in span_s)
            return {"start": start, "end": end, "label": label}

        hints = {
            key: hint for key in columns if not (hint := options.column(key) or "0").isdecimal()
        }
        rows = [row({key: group_title if key == GROUP else key for key in columns} | hints)]
        for video in videos:
            spans = [timed(action.label, action.start_s, action.end_s) for action in video.actions]
            spans += [timed(SPAN_LABELS[0], *span_s) for span_s in video.labelled]
            stated = {"video": video.name, **{key: getattr(video, key) for key in facts}, **rater}
            lines = range(len(rows), len(rows) + max(1, len(spans)))
            rows += [row(stated | cells) for cells in spans or [{}]]
            self._homes[video.name] = _home(len(self._tables), video.name) | {
                "lines": list(lines),
                "actions": [[line, False] for line in lines[: len(video.actions)]],
            }
        self._tables.append(
            {
                **as_csv(rows),
                "name": name,
                "role": role,
                "header": 0,
                "last": len(rows) - 1,
                "width": len(rows[0]),
                "canGrow": True,
                "runsOn": False,
                "namesOnce": False,
                "columns": {key: columns[key] for key in ("video", "label", *facts)},
                "copied": [],
                "constants": {columns[key]: cell for key, cell in rater.items()},
                "times": [time_column(columns[key], key, spelling) for key in ("start", "end")],
            }
        )


def _home(table: int, cell: str) -> Json:
    return {"table": table, "cell": cell, "lines": [], "actions": [], "fps": None, "origin": 0}


def _rows_by_video(table: Table, read: Container[str]) -> dict[str, list[Row]]:
    """By the first cell that names it. Without those that were skipped, or are another rater's."""
    cells, rows = dict[str, str](), collections.defaultdict(list)
    for row, cell in zip(table.rows, table.videos, strict=True):
        if row.place in read or not table.is_timed(row):
            rows[cells.setdefault(video_id(cell), cell)].append(row)
    return rows


def _placed(roles: Sequence[str], options: LabelOptions) -> dict[str, int]:
    numbered = numbered_columns(options)
    free = (index for index in itertools.count() if index not in numbered.values())
    return {role: numbered[role] if role in numbered else next(free) for role in roles}


def _origin_s(options: LabelOptions, new: Path) -> float:
    """A new video's timecodes count from 0, unless a flag says otherwise."""
    if not (asked := options.first_timecode):
        return 0
    clock = FrameClock(options.label_fps or stated_fps(new))
    return asked_origin_s(asked, lambda: first_timecode(new), clock)


def _own_tables(labels: Labels) -> list[tuple[Table, list[Entry]]]:
    """All of them, or none. A file that only says that its video has no actions needs no edit."""
    tables = {table.sheet.path: table for table in labels.tables}
    files = {
        file: entries
        for file, entries in labels.entries.items()
        if any(entry.label or file in tables for entry in entries)
    }
    homes = {(video_id(entry.video), file) for file in files for entry in files[file]}
    are_editable = (
        len(tables) == len(labels.tables)
        and all(file in tables and is_editable(tables[file]) for file in files)
        and len(homes) == len(dict(homes))
    )
    return [(tables[file], entries) for file, entries in files.items()] if are_editable else []
