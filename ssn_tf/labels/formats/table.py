"""A table with a row an action: video, start, end, label, and optionally subset and group."""

import dataclasses
import functools
from collections.abc import Iterator, Sequence

from ssn_tf.core.errors import InputError, listing, log, require
from ssn_tf.labels.formats.boris import is_boris_header, read_boris
from ssn_tf.labels.formats.cells import NOTHING, Row, Sheet, TimeReader
from ssn_tf.labels.formats.columns import (
    Column,
    find_columns,
    guess_columns,
    is_frequency_range,
    roles_in,
)
from ssn_tf.labels.groups import traits_of
from ssn_tf.labels.options import Context
from ssn_tf.labels.schema import Entry
from ssn_tf.video.discovery import is_video

_NEEDED = ("start", "end", "label")
_NOT_A_VIDEO = ("label", "labels", "annotation", "annotations", "data", "events")


def read_table(sheets: Sequence[Sheet], context: Context) -> list[Entry]:
    """Takes the one way to read the file that has a header, or else one that needs none."""
    options, path = context.options, sheets[0].path
    headed = [(sheet, header) for sheet in sheets if (header := _header(sheet, context))]
    if len(headed) > 1 and headed[0][0].title:
        raise InputError(
            f"{path} has labels in the sheets {listing(sheet.title for sheet, _ in headed)}. "
            "Choose with --sheet, or put them in one."
        )
    if headed:
        sheet, header = max(headed, key=lambda pair: len(pair[1].cells))
        if is_boris_header(header):
            return read_boris(sheet, header, context)
        columns = find_columns(header, options)
        return _Table(sheet, columns, list(_body(sheet, header)), context, header).entries()
    if not any(sheet.top for sheet in sheets):
        return []
    for sheet in sheets:
        top = [row for row in sheet.top if not is_frequency_range(row)]
        if top and (columns := guess_columns(top, options) or {}):
            rows = [row for row in sheet.rows_after(0) if not is_frequency_range(row)]
            return _Table(sheet, columns, rows, context).entries()
    top = [row for sheet in sheets for row in sheet.top]
    closest = max(
        top, key=lambda row: (len(roles_in(row.cells, options) & {*_NEEDED}), len(row.cells))
    )
    missing = [role for role in _NEEDED if role not in roles_in(closest.cells, options)]
    raise InputError(
        f"{path} has no column for {listing(missing)}. Give it the header video,start,end,label, "
        f"or give {listing(f'--{role}_column' for role in missing)} one of: "
        f"{listing((repr(cell[:40]) for cell in closest.cells if cell), 30)}."
    )


def _header(sheet: Sheet, context: Context) -> Row | None:
    """The first row that names every column needed, or else the first that names both times."""
    options = context.options
    if all((options.column(role) or "").isdecimal() for role in ("start", "end")):
        for above, row in zip(sheet.top, sheet.top[1:], strict=False):  # In any language.
            if guess_columns([row], options) and not guess_columns([above], options):
                return above
    for needed in ({*_NEEDED}, {"start", "end"}):
        for row in sheet.top:
            if len(row.cells) > 2 and (
                is_boris_header(row) or roles_in(row.cells, options) >= needed
            ):
                return row
    return None


def _body(sheet: Sheet, header: Row) -> Iterator[Row]:
    for row in sheet.rows_after(header.number):
        require(
            not (sheet.separator and any(row.cells[len(header.cells) :])),
            f"{row.place} has more cells than the header. "
            f"Put quotes around any cell that holds {sheet.separator!r}.",
        )
        if row.cells != header.cells:
            yield row


@dataclasses.dataclass
class _Table:
    sheet: Sheet
    columns: dict[str, Column]
    rows: list[Row]
    context: Context
    header: Row | None = None

    def entries(self) -> list[Entry]:
        if "video" not in self.columns and self.header:
            self._check_named_after_video()
        roles = self.columns.keys() & {"start", "end", "duration"}
        times = (row[self.columns[role].index] for row in self.rows for role in roles)
        reader = TimeReader.for_cells(times, self.sheet.separator)
        tiers = self.context.options.tiers if "tier" in self.columns else None
        return [self._entry(row, reader) for row in self.rows if not tiers or row[0] in tiers]

    @functools.cached_property
    def _other_titles(self) -> dict[int, str]:
        used = {column.index for column in self.columns.values()}
        titles = enumerate(self.header.cells if self.header else ())
        return {index: title for index, title in titles if index not in used}

    def _check_named_after_video(self) -> None:
        path = self.sheet.path
        has_videos = any(is_video(cell) for row in self.rows for cell in row.cells)
        require(
            not has_videos and path.stem.casefold() not in _NOT_A_VIDEO,
            f"{path} has no column for video. Give --video_column or, if all its rows are of one "
            "video, name the file after that.",
        )
        if not self.context.is_in_folder:
            log.warning(
                f"{path} has no column for video, so its rows are of '{path.stem}'. If not, give "
                "--video_column."
            )

    def _entry(self, row: Row, reader: TimeReader) -> Entry:
        cells = {role: row[column.index] for role, column in self.columns.items()}
        require(
            not any(column.index in row.broken for column in self.columns.values()),
            f"{row.place} has a cell that runs over lines. Close its quote.",
        )
        video = cells.get("video", self.sheet.path.stem)
        require(video, f"{row.place} names no video. Fill it in, or delete the row.")
        subset, group = cells.get("subset", ""), cells.get("group", "")
        traits = traits_of((title, row[index]) for index, title in self._other_titles.items())
        mention = Entry(row.place, video, subset=subset, group=group, traits=traits)
        closing = "end" if "end" in cells else "duration"
        cells["label"] = cells["label"] or cells.get("tier", "")
        if all(cells[role].lower() in NOTHING for role in ("start", closing, "label")):
            return mention
        for role in ("start", closing, "label"):
            require(
                cells[role],
                f"{row.place} has no {role}. Fill it in or, for a video without actions, "
                "leave start, end and label all empty.",
            )
        start_s, end_s = (
            reader.seconds(cells[role], self._unit_s(role, row, video), f"{row.place}: the {role}")
            for role in ("start", closing)
        )
        end_s += start_s * (closing == "duration")
        is_point = start_s == end_s and not self.header
        return dataclasses.replace(
            mention, label=cells["label"], start_s=start_s, end_s=end_s, is_point=is_point
        )

    def _unit_s(self, role: str, row: Row, video: str) -> float:
        column, context = self.columns[role], self.context
        if column.unit_s is not None:
            return column.unit_s
        fps = context.options.label_fps
        if not fps and "fps" in self.columns:
            fps = TimeReader(None).seconds(
                row[self.columns["fps"].index], 1, f"{row.place}: the fps"
            )
        if not (fps := fps or context.fps(video)) or fps < 0:
            raise InputError(
                f"{row.place}: '{column.title}' counts frames, and the frame rate of '{video}' is "
                "not known. Give --label_fps, or --videos with that video in it."
            )
        return 1 / fps
