"""A table with a row an action: video, start, end, label, and optionally subset and group."""

import collections
import csv
import dataclasses
import io
import itertools
import logging
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from ssn_tf.core.errors import InputError, listing
from ssn_tf.labels.columns import REQUIRED, Column, find_columns, roles_in
from ssn_tf.labels.labels import Action, LabelledVideo, checked_action, subset_key
from ssn_tf.labels.times import decimal_mark, parse_time_s
from ssn_tf.video.library import video_id

log = logging.getLogger(__name__)

_SEPARATORS = ",;\t|"
_LINES_ABOVE_HEADER = 50
_NOTHING = {"", "-", "na", "n/a", "nan", "null", "none"}


@dataclasses.dataclass(frozen=True)
class _Row:
    place: str
    cells: dict[str, str]  # By role. A role without a column is "".


def parse_table(text: str, path: Path) -> list[LabelledVideo]:
    lines = io.StringIO(text.replace("\0", ""), newline=None).readlines()
    separator, header_line, header = _find_header(lines, path)
    columns = find_columns(header, f"{path}, line {header_line}")
    rows = list(_rows(lines, separator, header_line, header, columns, path))
    # Spreadsheets separate with semicolons where they write decimal commas.
    times = (row.cells[role] for row in rows for role in ("start", "end"))
    mark = decimal_mark(times, usual="," if separator == ";" else None)
    spellings = _common_spellings(row.cells["label"] for row in rows)
    by_video = collections.defaultdict(list)
    for row in rows:
        by_video[video_id(row.cells["video"])].append(row)
    return [
        LabelledVideo(
            name,
            tuple(filter(None, (_action(row, columns, mark, spellings) for row in own))),
            subset=_stated(own, "subset"),
            group=_stated(own, "group"),
        )
        for name, own in by_video.items()
    ]


def _find_header(lines: Sequence[str], path: Path) -> tuple[str, int, list[str]]:
    """The separator, line number and titles of the first line that names the required columns."""
    closest: set[str] = set()
    for number, separator in itertools.product(
        range(min(len(lines), _LINES_ABOVE_HEADER)), _SEPARATORS
    ):
        line = lines[number][: csv.field_size_limit()]
        titles = _tidy(next(csv.reader([line], delimiter=separator, skipinitialspace=True), []))
        roles = roles_in(titles).intersection(REQUIRED)
        if len(roles) == len(REQUIRED):
            return separator, number + 1, titles
        closest = max(closest, roles, key=len)
    raise InputError(
        f"{path} has no column for {listing(role for role in REQUIRED if role not in closest)}. "
        f"Save it as CSV, with the header: {','.join(REQUIRED)}"
    )


def _rows(
    lines: Sequence[str],
    separator: str,
    header_line: int,
    header: list[str],
    columns: dict[str, Column],
    path: Path,
) -> Iterator[_Row]:
    reader = csv.reader(lines[header_line:], delimiter=separator, skipinitialspace=True)
    place = f"{path}, line {header_line + 1}"
    try:
        for raw in reader:
            cells = _tidy(raw)
            if any(cells[len(header) :]):
                raise InputError(
                    f"{place} has more cells than the header. "
                    f"Put quotes around any cell that holds {separator!r}."
                )
            if any(cells) and cells != header:
                cells += [""] * len(header)
                by_role = {role: cells[column.index] for role, column in columns.items()}
                if any(
                    "\n" in raw[c.index].strip() for c in columns.values() if c.index < len(raw)
                ):
                    raise InputError(f"{place} has a cell that runs over lines. Close its quote.")
                if not by_role["video"]:
                    raise InputError(f"{place} names no video. Fill it in, or delete the row.")
                yield _Row(place, {"subset": "", "group": "", **by_role})
            place = f"{path}, line {header_line + reader.line_num + 1}"
    except csv.Error as error:
        raise InputError(f"{place} cannot be read ({error}). Check its quotes.") from error


def _tidy(cells: Iterable[str]) -> list[str]:
    return [unicodedata.normalize("NFC", " ".join(cell.split())) for cell in cells]


def _action(
    row: _Row, columns: dict[str, Column], mark: str | None, spellings: dict[str, str]
) -> Action | None:
    """The row's action, or None where the row only lists a video."""
    if all(row.cells[role].lower() in _NOTHING for role in ("start", "end", "label")):
        return None
    for role in ("start", "end", "label"):
        if not row.cells[role]:
            raise InputError(
                f"{row.place} has no {role}. Fill it in or, for a video without actions, "
                "leave start, end and label all empty."
            )
    times_s = []
    for role in ("start", "end"):
        try:
            times_s.append(parse_time_s(row.cells[role], columns[role].unit_s, mark))
        except ValueError as error:
            raise InputError(f"{row.place}: the {role} '{row.cells[role]}' {error}.") from error
    return checked_action(spellings[row.cells["label"]], times_s[0], times_s[1], row.place)


def _common_spellings(labels: Iterable[str]) -> dict[str, str]:
    """Maps each label to the commonest one that differs from it in letter case at most."""
    commonest: dict[str, str] = {}
    spellings = {}
    for label, count in collections.Counter(labels).most_common():
        spellings[label] = commonest.setdefault(label.casefold(), label)
        if spellings[label] != label:
            log.warning(f"Read the label '{label}' as '{spellings[label]}' ({count} rows).")
    return spellings


def _stated(rows: Sequence[_Row], role: str) -> str | None:
    """A video's subset or group, which any of its rows may state."""
    key = subset_key if role == "subset" else str.casefold
    stating = [row for row in rows if row.cells[role]]
    for row in stating:
        if key(row.cells[role]) != key(stating[0].cells[role]):
            raise InputError(
                f"{row.place}: '{row.cells['video']}' has the {role} '{row.cells[role]}' here and "
                f"'{stating[0].cells[role]}' above. A video can be in only one."
            )
    return stating[0].cells[role] if stating else None
