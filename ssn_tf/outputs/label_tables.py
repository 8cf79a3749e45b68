"""The tables that the page saves its edits into. page/types.d.ts describes each field.

They are the user's own, line by line, where each video's labels are rows of one table. Any other
labels are put into a plain table, which is saved beside them.
"""

import collections
from collections.abc import Mapping, Sequence
from pathlib import Path

from ssn_tf.core.io import fingerprint
from ssn_tf.labels.classes import SPAN_LABELS
from ssn_tf.labels.entries import Entry
from ssn_tf.labels.formats.cells import Row
from ssn_tf.labels.formats.table import Table
from ssn_tf.labels.groups import GROUP
from ssn_tf.labels.read import Labels
from ssn_tf.labels.schema import Action, LabelledVideo
from ssn_tf.labels.spelling import Spelling
from ssn_tf.outputs.table_text import Json, as_csv, describe, is_editable, time_column
from ssn_tf.outputs.tables import video_cell
from ssn_tf.video.discovery import is_video, video_id

_FIRST_NAME = "labels.csv"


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
        self.json: Json = {
            # Labels that are made from nothing are likely to be put beside their page.
            "project": fingerprint(
                *(str(p.resolve()) for p in paths or [report.parent / _FIRST_NAME])
            ),
            "version": fingerprint([table["lines"] for table in self._tables]),
            "modified": labels.modified_s if isinstance(labels, Labels) else 0,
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
        described = describe(table, read, grouped_by)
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
                **as_csv(rows),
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
                "times": [time_column(1, "start", Spelling()), time_column(2, "end", Spelling())],
            }
        )


def _own_tables(labels: Labels) -> list[tuple[Table, list[Entry]]]:
    """All of them, or none."""
    tables = {table.sheet.path: table for table in labels.tables}
    files = {file: entries for file, entries in labels.entries.items() if entries}
    homes = {(video_id(entry.video), file) for file in files for entry in files[file]}
    are_editable = (
        len(tables) == len(labels.tables)
        and all(file in tables and is_editable(tables[file]) for file in files)
        and all({e.video for e in files[file]} <= tables[file].rows_of.keys() for file in files)
        and len(homes) == len(dict(homes))
    )
    return [(tables[file], entries) for file, entries in files.items()] if are_editable else []
