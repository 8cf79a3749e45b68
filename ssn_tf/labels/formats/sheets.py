"""Finds the table in a file: its separator or its sheets, and what a row stands for."""

import dataclasses
import operator
import re
from collections.abc import Sequence

from ssn_tf.core.errors import InputError, listing, log, require
from ssn_tf.labels.context import Context
from ssn_tf.labels.entries import Entry
from ssn_tf.labels.formats import boris
from ssn_tf.labels.formats.cells import SPACES, Row, Sheet
from ssn_tf.labels.formats.columns import (
    Column,
    Columns,
    find_columns,
    guess_columns,
    is_frequency_range,
    no_column,
    numbered_columns,
    roles_in,
    untitled,
)
from ssn_tf.labels.formats.ethovision import place_trial
from ssn_tf.labels.formats.header import (
    NEEDED,
    completed,
    counts_up,
    find_header,
    is_data,
    is_numbered,
)
from ssn_tf.labels.formats.samples import are_marks, has_runs, read_samples
from ssn_tf.labels.formats.spans import read_spans
from ssn_tf.labels.formats.switches import kind_index, read_switches
from ssn_tf.labels.formats.table import Table
from ssn_tf.labels.formats.titles import (
    NOT_UNDERSTOOD,
    fit,
    is_last_resort,
    is_lone_time,
    is_remark,
)
from ssn_tf.labels.formats.unread import NotLabels
from ssn_tf.labels.options import LabelOptions
from ssn_tf.labels.times import FRAMES, rough_time_s
from ssn_tf.video.discovery import is_video, video_id

_UNNAMED_SHEET = re.compile(r"(?i)(sheet|tabelle|feuil|hoja|foglio|blad|planilha)\W*\d*")
_PACKED = re.compile(r"\S \d[\d.:]*[ -]+\d[\d.:]* ?[;|] ?\S+.* \d[\d.:]*[ -]+\d")


def read_sheets(sheets: Sequence[Sheet], context: Context) -> list[Entry]:
    """The sheets of a workbook, or the ways to cut a text."""
    if not any(sheet.top for sheet in sheets):
        return _nothing_in(sheets[0], context) if sheets else []
    headed = [(*found, sheet) for sheet in sheets if (found := find_header(sheet, context.options))]
    if not headed:
        return _read_without_header(sheets, context)
    if sheets[0].title:
        surest = min(doubt for doubt, *_ in headed)
        chosen = [(sheet, row) for doubt, row, sheet in headed if doubt < 2 or doubt == surest]
        naming = [each for each in chosen if "video" in roles_in(each[1].cells, context.options)]
        return _read_workbook(naming or chosen, sheets, context)
    _, header, sheet = min(
        headed, key=lambda each: (each[0], each[2].separator == SPACES, -len(each[1].cells))
    )
    entries = _read(sheet, header, context)
    return _nothing_in(sheet, context) if entries is None else entries


def _nothing_in(sheet: Sheet, context: Context) -> list[Entry]:
    """In a folder, a file without rows says that the video of its name has no actions."""
    is_of_a_video = context.subfolder is not None and context.could_be_video(sheet.path.stem)
    return [Entry(str(sheet.path), context.video_named_by(sheet.path))] if is_of_a_video else []


def _read_workbook(
    tables: Sequence[tuple[Sheet, Row]], sheets: Sequence[Sheet], context: Context
) -> list[Entry]:
    """Several sheets are read if each is of other videos, by its cells or by its name."""
    path, titles = sheets[0].path, [sheet.title or "" for sheet, _ in tables]
    if others := [s.title for s in sheets if s.title not in titles and any(map(is_data, s.top))]:
        log.warning(f"{path}: the sheets {listing(others)} are not read. See --sheet.")
    is_named = not any(map(_UNNAMED_SHEET.fullmatch, titles)) and (
        any(is_video(title) or context.has_video(title) for title in titles)
        or not (
            context.could_be_video(path.stem) and (len(titles) < 2 or context.has_video(path.stem))
        )
    )
    if is_named := is_named and "video" not in roles_in(tables[0][1].cells, context.options):
        log.info(f"{path}: each sheet is taken for the video of its name: {listing(titles)}.")
    entries, seen = list[Entry](), set[str]()
    for sheet, header in tables:
        found = _read(sheet, header, context, sheet.title if is_named else None)
        if found is None:
            found = _nothing_in(sheet, context) if len(tables) == 1 else []
        require(
            seen.isdisjoint(videos := {video_id(entry.video) for entry in found}),
            f"{path} has labels of one video in several of the sheets {listing(titles)}. Choose "
            "with --sheet, or put them in one, or name each sheet after its video.",
        )
        entries += found
        seen |= videos
    return entries


def _read(
    sheet: Sheet, header: Row, context: Context, video: str | None = None
) -> list[Entry] | None:
    """None if there is nothing under the header."""
    if boris.is_header(header):
        return boris.read_export(sheet, header, context)
    options, (header, rows) = context.options, completed(sheet, header)
    if not rows:
        is_video_without_actions = video and (context.has_video(video) or not context.videos)
        return [Entry(header.place, video or "")] if is_video_without_actions else None
    kind = None if find_columns(header, options, ["end"]) else kind_index(rows[:200])
    if kind is not None and {"start", "label"} <= roles_in(_without(header, [kind]).cells, options):
        columns = find_columns(_without(header, [kind]), options)
        columns["kind"] = [Column(kind, header[kind])]
        for index, title in enumerate(header.cells):
            if title.casefold() == "observation":  # Observer's name for a recording.
                columns.setdefault("video", [Column(index, title)])
        place_trial(table := Table(sheet, columns, rows, context, header, video))
        return read_switches(table)
    starts = find_columns(header, options, ["start"]).get("start")
    if not starts and not is_numbered(header, rows):
        header, *rows = _numbered([header, *rows], ["", *range(len(rows))])
    may_be_samples = not starts or is_lone_time(starts[0].title)
    columns = find_columns(_without(header, _classes(header, rows) * may_be_samples), options)
    columns.setdefault("start", [Column(0, "frame", FRAMES)])
    if starts and columns.keys() & {"end", "duration"}:
        require(
            columns["start"] != columns.get("end"),
            f"{header.place}: give the start and the end a column each.",
        )
        if "label" not in columns or _is_doubtful_label(columns, header, rows, options):
            raise no_column(header, "label")
        return read_spans(Table(sheet, columns, rows, context, header, video))
    is_named_start = starts and fit(starts[0].title, "start") and not may_be_samples
    if is_named_start and not options.point_length_s:
        raise no_column(header, "end")
    place_trial(table := Table(sheet, columns, rows, context, header, video))
    return read_samples(table)


def _without(header: Row, indices: Sequence[int]) -> Row:
    cells = ["" if index in indices else title for index, title in enumerate(header.cells)]
    return dataclasses.replace(header, cells=cells)


def _classes(header: Row, rows: Sequence[Row]) -> list[int]:
    """Columns of 0 and 1. Beside another, even one titled `stop` or `step` is a class."""
    marks = [n for n in range(len(header.cells)) if are_marks(row[n] for row in rows[:200])]
    return marks if len(marks) > 1 and len(rows) > 20 else []


def _is_doubtful_label(
    columns: Columns, header: Row, rows: Sequence[Row], options: LabelOptions
) -> bool:
    """Beside other words, it is a count as `event_id` is, or has a title such as `Marker Type`."""
    label, taken = columns["label"][0], {each.index for role in columns for each in columns[role]}
    if options.label_column or label.title.casefold() in ("label", "class"):
        return False
    others = [n for n in range(len(header.cells)) if n not in taken and rows[0][n][:1].isalpha()]
    cells = [row[label.index] for row in rows]
    if is_last_resort(label.title):
        rivals = ({row[n] for row in rows} for n in others if not is_remark(header[n]))
        return any(len(words) >= min(2, len(set(cells))) for words in rivals)
    return len(rows) > 1 and counts_up(cells) and bool(others)


def _numbered(rows: Sequence[Row], frames: Sequence[object]) -> list[Row]:
    pairs = zip(rows, frames, strict=True)
    return [Row(row.place, row.number, [str(frame), *row.cells]) for row, frame in pairs]


def _read_without_header(sheets: Sequence[Sheet], context: Context) -> list[Entry]:
    options, filled = context.options, [sheet for sheet in sheets if sheet.top]
    if filled[0].title and len(filled) > 1:
        titles = listing(sheet.title for sheet in filled)
        raise InputError(
            f"{filled[0].path} has no header in any of the sheets {titles}. Give them the header "
            "video,start,end,label, or choose one with --sheet."
        )
    for sheet in filled:
        top = [row for row in sheet.top if not is_frequency_range(row)]
        if columns := _sample_columns(top, options):
            return read_samples(Table(sheet, columns, list(sheet.rows_after(0)), context))
        if top and (columns := guess_columns(top, sheet.separator, options)):
            rows = [row for row in sheet.rows_after(0) if not is_frequency_range(row)]
            return read_spans(Table(sheet, columns, rows, context))
    if all(len(row.cells) == 1 for each in filled[:2] for row in each.top):
        rows = list(filled[0].rows_after(0))
        if has_runs([row.cells for row in rows]) and not any(is_video(r[0]) for r in rows[:9]):
            return _read_lines(filled[0], rows, context)
    raise _no_table(filled, options)


def _sample_columns(rows: Sequence[Row], options: LabelOptions) -> Columns:
    """Of a row for each frame: a time and a label alone, or as numbered if no column has ends."""
    found = numbered_columns(options)
    if rows and found.keys() >= {"start", "label"} and not options.end_column:
        width = max(len(row.cells) for row in rows)
        times = [[rough_time_s(row[n]) or 0 for row in rows] for n in range(width)]
        if max(found.values()) >= width or any(
            all(map(operator.lt, times[found["start"]], ends)) for ends in times
        ):
            return {}
    elif all(len(row.cells) == 2 and rough_time_s(row[0]) is not None for row in rows):
        found = {"start": 0, "label": 1}
    else:
        return {}
    if len(rows) < 4 or not has_runs([row[found["label"]] for row in rows]):
        return {}
    return {role: [untitled(index, options, NOT_UNDERSTOOD)] for role, index in found.items()}


def _read_lines(sheet: Sheet, rows: list[Row], context: Context) -> list[Entry]:
    """A label on each line, for each frame. An empty line is a frame without one."""
    first = 1
    if rows[0].number == 1 and all(row.cells != rows[0].cells for row in rows[1:]):  # A title.
        first, rows = rows[0].number + 1, rows[1:]
    # Some programs end every line twice.
    step = 1 if any(row.number % 2 != rows[0].number % 2 for row in rows) else 2
    rows = _numbered(rows, [(row.number - first) // step for row in rows])
    columns = {"start": [Column(0, "line", FRAMES)], "label": [Column(1, "line")]}
    return read_samples(Table(sheet, columns, rows, context))


def _no_table(sheets: Sequence[Sheet], options: LabelOptions) -> InputError:
    path = sheets[0].path
    top = [row for sheet in sheets if sheet.separator != SPACES for row in sheet.top]
    if packed := next(
        (row for row in top if any(_PACKED.search(c[:200]) for c in row.cells)), None
    ):
        return InputError(
            f"{packed.place} seems to have several actions in one cell. Give each its own row, "
            "under the header video,start,end,label."
        )
    closest = max(
        top, key=lambda row: (len(roles_in(row.cells, options) & {*NEEDED}), len(row.cells))
    )
    if len(closest.cells) < 2 or not (roles_in(closest.cells, options) or any(map(is_data, top))):
        remedy = "Write a row for each action, under the header video,start,end,label."
        return NotLabels(path, "plain text, and not a table of labels", remedy)
    missing = [role for role in NEEDED if role not in roles_in(closest.cells, options)] or NEEDED
    return InputError(
        f"{path} has no column for {listing(missing)}. Give it the header video,start,end,label, "
        f"or give {listing(f'--{role}_column' for role in missing)} one of: "
        f"{listing((repr(cell[:40]) for cell in closest.cells if cell), 30)}."
    )
