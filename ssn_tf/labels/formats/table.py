"""A table's rows by the roles of their cells, whatever a row stands for."""

import collections
import dataclasses
import functools
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from ssn_tf.core.errors import InputError, counted, listing, log, require
from ssn_tf.labels.context import BadRow, Context
from ssn_tf.labels.entries import Entry
from ssn_tf.labels.formats.cells import NOTHING, SPACES, Row, Sheet
from ssn_tf.labels.formats.columns import Column, Columns
from ssn_tf.labels.formats.titles import NOT_UNDERSTOOD, TIMES
from ssn_tf.labels.groups import is_trait, traits_of
from ssn_tf.labels.raters import is_rater
from ssn_tf.labels.timecodes import since_s, timecode_origin_s
from ssn_tf.labels.times import UNITS_S, TimeReader, is_plain_number, is_timecode, rough_time_s
from ssn_tf.video.discovery import is_video
from ssn_tf.video.frame_clock import FrameClock

Result = TypeVar("Result")

_TOTAL = re.compile(r"(?i)((grand|sub)\W?)?total(s| [\w ()]+)?\W*|(sum|mean|average)\W*")


@dataclasses.dataclass
class Table:
    sheet: Sheet
    columns: Columns
    rows: list[Row]
    context: Context
    header: Row | None = None
    video: str | None = None  # Of every row, where a sheet is named after it.
    origin_s: float = 0.0  # Where in the video its times count from.

    def __post_init__(self) -> None:
        totals = {row.number: row.place for row in self.rows if self._is_total(row)}
        if totals:
            log.info(f"Passed over the totals in {listing(totals.values(), 3)}.")
        self.rows = [r for r in self.rows if r.number not in totals and not self._is_comment(r)]
        self.timecode_origin_s = functools.cache(self._find_timecode_origin_s)
        self.are_parts = functools.cache(self._find_whether_parts)

    def cell(self, row: Row, role: str) -> str:
        return self.text(row, self.columns[role][0].index) if role in self.columns else ""

    def text(self, row: Row, index: int) -> str:
        runs_on = self.label_runs_on and index == self.columns["label"][0].index
        return " ".join(row.cells[index:]) if runs_on else row[index]

    def has_time(self, row: Row, role: str) -> bool:
        return any(row[column.index].lower() not in NOTHING for column in self.columns[role])

    def is_timed(self, row: Row) -> bool:
        return any(self.has_time(row, role) for role in TIMES if role in self.columns)

    def others(self, is_wanted: Callable[[str], object]) -> dict[int, str]:
        """The titles of columns without a role, by index."""
        taken = {column.index for columns in self.columns.values() for column in columns}
        titles = enumerate(self.header.cells if self.header else ())
        return {index: title for index, title in titles if index not in taken and is_wanted(title)}

    def read(self, read_row: Callable[[Row, Entry], Result]) -> list[Result]:
        """Calls it with each row, and with what that row says of its video."""
        results, mentions = [], dict[tuple[str, ...], Entry]()
        indices = [column.index for columns in self.columns.values() for column in columns]
        traits, raters = self.others(is_trait), self.others(is_rater)
        last_raters = collections.defaultdict[str, str](str)  # A blank is the video's last.
        for row, video in zip(self.rows, self.videos, strict=True):
            if not any(row[index] for index in indices) and not row.broken:
                continue
            with self.context.reading(row.place):
                self._check_shape(row, indices)
                if not video:
                    raise BadRow("it names no video.")
                subset, group = self.cell(row, "subset"), self.cell(row, "group")
                subset = "" if subset == "NA" else subset  # As R writes an empty cell.
                rater = last_raters[video] = (
                    row[min(raters)] or last_raters[video] if raters else ""
                )
                if (
                    key := (video, subset, group, rater, *(row[n] for n in traits))
                ) not in mentions:
                    found = traits_of((title, row[index]) for index, title in traits.items())
                    mentions[key] = Entry(
                        row.place, video, subset=subset, group=group, traits=found, rater=rater
                    )
                results.append(read_row(row, mentions[key]))
        return results

    def seconds(self, row: Row, role: str, video: str) -> float:
        """A start or an end from the video's first frame, or a duration."""
        time_s = self._as_written_s(row, role, video)
        if role == "duration":
            return time_s
        if is_timecode(self.cell(row, role)) and (origin_s := self.timecode_origin_s(video)):
            return since_s(origin_s, time_s)
        return time_s + self.origin_s

    def _as_written_s(self, row: Row, role: str, video: str) -> float:
        """From the role's one column, or from several that are its parts or its spellings."""
        if not self.has_time(row, role):
            raise BadRow(f"it has no {role}.")
        columns = [column for column in self.columns[role] if row[column.index]]
        times_s = {column.unit: self._seconds(row, column, role, video) for column in columns}
        if self.are_parts(role):
            return sum(times_s.values())
        coarsest_s = max(UNITS_S.get(unit, 1) for unit in times_s)
        if max(times_s.values()) - min(times_s.values()) > coarsest_s:
            titles = listing(repr(column.title) for column in columns)
            raise BadRow(f"{titles} neither agree nor are parts of one time. See --{role}_column.")
        return times_s[min(times_s, key=lambda unit: (unit != "s", UNITS_S.get(unit, 1)))]

    def clock(self, row: Row, video: str) -> FrameClock:
        return (
            FrameClock(fps) if (fps := self.stated_fps(row, video)) else self.context.clock(video)
        )

    def stated_fps(self, row: Row, video: str) -> float | None:
        """A video's may be stated in one row alone."""
        stated = self.cell(row, "fps") or self._rates.get(video, "")
        if self.context.options.label_fps or not stated:
            return self.context.options.label_fps
        if (fps := rough_time_s(stated.lower().removesuffix("fps")) or 0) <= 0:
            raise BadRow(f"the fps '{stated:.80}' is not a number above 0.")
        return fps

    def _seconds(self, row: Row, column: Column, role: str, video: str) -> float:
        cell = row[column.index]
        if column.unit == NOT_UNDERSTOOD and is_plain_number(cell):
            raise InputError(
                f"{row.place}: the unit of '{column.title}' is not clear. Give --time_unit, or a "
                "title such as start_s, start_ms or start_frame."
            )

        def clock() -> FrameClock:
            return self.clock(row, video).even if role == "duration" else self.clock(row, video)

        return self.reader.seconds(cell, role, column.unit, clock)

    def _find_timecode_origin_s(self, video: str) -> float:
        rows = self.rows_of[video]
        starts = list(filter(is_timecode, (self.cell(row, "start") for row in rows)))
        return (
            timecode_origin_s(video, starts, self.clock(rows[0], video), self.context)
            if starts
            else 0
        )

    @functools.cached_property
    def _rates(self) -> dict[str, str]:
        rows = zip(self.videos, self.rows, strict=True)
        return {video: rate for video, row in rows if (rate := self.cell(row, "fps"))}

    @functools.cached_property
    def rows_of(self) -> dict[str, list[Row]]:
        """By video."""
        rows: dict[str, list[Row]] = {}
        for row, video in zip(self.rows, self.videos, strict=True):
            rows.setdefault(video, []).append(row)
        return rows

    @functools.cached_property
    def reader(self) -> TimeReader:
        columns = [column for role in TIMES for column in self.columns.get(role, ())]
        cells = (row[column.index] for row in self.rows for column in columns)
        units = {column.unit for column in columns}
        if self.sheet.separator is None:  # Its numbers are written by us, without thousands.
            units.add("s")
        return TimeReader.for_cells(cells, self.sheet.separator, units)

    def _find_whether_parts(self, role: str) -> bool:
        """As minutes and seconds are: each but the last is whole, and hardly any overflows."""
        columns = self.columns[role]
        if len(columns) < 2 or any(column.unit not in UNITS_S for column in columns):
            return False
        for larger, smaller in itertools.pairwise(sorted(columns, key=lambda c: -UNITS_S[c.unit])):
            ratio = UNITS_S[larger.unit] / UNITS_S[smaller.unit]
            pairs = [[rough_time_s(r[c.index]) or 0 for c in (larger, smaller)] for r in self.rows]
            overflows = [part >= ratio for whole, part in pairs if whole or part > ratio]
            if any(whole % 1 for whole, _ in pairs) or sum(overflows) > len(overflows) / 2:
                return False
        return True

    @functools.cached_property
    def videos(self) -> Sequence[str]:
        """Of each row. A blank stands for the one above."""
        if "video" not in self.columns:
            return [self.video or self._video_of_file()] * len(self.rows)
        cells, above = [self.cell(row, "video") for row in self.rows], ""
        videos = [above := cell or above for cell in cells]
        doubtful = [] if self.names_once else list(self._doubtful_rows(cells))
        if len(doubtful) == cells.count(""):  # Otherwise blanks are this table's way.
            for number in doubtful:
                videos[number] = ""
        timed = zip(cells, videos, self.rows, strict=True)
        if count := sum(
            cell != video and self.has_time(row, "start") for cell, video, row in timed
        ):
            log.info(
                f"{self.sheet.path}: took the video above for {counted(count, 'row')} without one."
            )
        return videos

    @functools.cached_property
    def names_once(self) -> bool:
        """Whether no video is named in two rows running."""
        cells = (self.cell(row, "video") for row in self.rows)
        return not any(above and above == below for above, below in itertools.pairwise(cells))

    def _doubtful_rows(self, cells: Sequence[str]) -> Iterator[int]:
        """A lone blank between two videos may have been forgotten, and be the second one's."""
        for number in range(1, len(cells) - 1):
            above, cell, below = cells[number - 1 : number + 2]
            if above and below and above != below and not cell:
                rows = self.rows[number - 1 : number + 2]
                before, start, after = (rough_time_s(self.cell(row, "start")) or 0 for row in rows)
                yield from [number] if start < max(before, after) else []

    def _video_of_file(self) -> str:
        path = self.sheet.path
        naming = [
            any(is_video(cell) for cell in row.cells if "." in cell) for row in self.rows[:20]
        ]
        require(
            not (self.header and sum(naming) > len(naming) / 2),
            f"{path} has no column for video. Give --video_column.",
        )
        video = self.context.video_named_by(path)
        if self.header and self.context.subfolder is None and not self.context.has_video(video):
            log.warning(
                f"{path} has no column for video, so its rows are of '{video}'. If not, give "
                "--video_column."
            )
        return video

    @functools.cached_property
    def label_runs_on(self) -> bool:
        """Between spaces, a label in the last column may be several words."""
        last = len(self.header.cells) - 1 if self.header else None
        last = last or max(column.index for columns in self.columns.values() for column in columns)
        labels = self.columns.get("label", ())
        return self.sheet.separator == SPACES and any(column.index == last for column in labels)

    def _check_shape(self, row: Row, indices: Sequence[int]) -> None:
        # The rows that an open quote has swallowed could not be counted, so they are not skipped.
        require(
            not (row.broken and any(index in row.broken for index in indices)),
            f"{row.place} has a cell that runs over lines. Close its quote.",
        )
        separator = None if self.label_runs_on else self.sheet.separator
        if separator and self.header and any(row.cells[len(self.header.cells) :]):
            raise BadRow(f"it has more cells than the header. Quote any that holds {separator!r}.")

    def _is_total(self, row: Row) -> bool:
        """Its first word says so, and it could not be an action of that class or video."""
        first = next((cell for cell in row.cells if cell[:1].isalpha()), "")
        if not _TOTAL.fullmatch(first):
            return False
        label, video = self.cell(row, "label"), self.cell(row, "video")
        if first == label:
            is_bare = first.lower().strip(" :") in ("total", "totals")
            return not video and ("video" in self.columns or is_bare)
        is_action = label and rough_time_s(label) is None and self.has_time(row, "start")
        return first == next(filter(None, row.cells)) and not is_action

    def _is_comment(self, row: Row) -> bool:
        return row[0].startswith(("# ", "##")) and rough_time_s(self.cell(row, "start")) is None
