"""BORIS's exports: tabular, with a row for each start and stop, and aggregated.

Its times are the observation's. They include its time offset, and run on from one file of a
playlist into the next.
"""

import collections
import dataclasses
import itertools
import math
from collections.abc import Iterator, Sequence

from ssn_tf.core.errors import InputError, listing, log, require
from ssn_tf.labels.formats.cells import NOTHING, Row, Sheet, TimeReader
from ssn_tf.labels.formats.columns import words_of
from ssn_tf.labels.groups import traits_of
from ssn_tf.labels.options import Context
from ssn_tf.labels.schema import Entry

_TITLES = {
    "observation": ("observation id",),
    "video": ("media file name", "media file path", "media file"),
    "playlist": ("source",),
    "lengths": ("media duration s",),
    "total": ("total length",),
    "offset": ("time offset s",),
    "subject": ("subject",),
    "label": ("behavior",),
    "kind": ("behavior type", "status"),
    "start": ("start s", "time"),
    "end": ("stop s",),
}
_SLACK_S = 1.0

Cells = dict[str, str]


def is_boris_header(row: Row) -> bool:
    return _indices(row).keys() >= {"video", "subject", "label", "kind", "start"}


def read_boris(sheet: Sheet, header: Row, context: Context) -> list[Entry]:
    indices = _indices(header)
    titles = [words_of(cell) for cell in header.cells]
    for role in ("label", "group"):
        if hint := context.options.column(role):
            require(words_of(hint) in titles, f"{header.place} has no column '{hint}'.")
            indices[role] = titles.index(words_of(hint))
    above = {" ".join(words_of(row[0])): row[1] for row in sheet.top if row.number < header.number}
    observations = collections.defaultdict(list)
    for row in sheet.rows_after(header.number):
        cells = {"offset": above.get("time offset s", "0")}
        cells |= {role: row[index] for role, index in indices.items()}
        if row.cells != header.cells:
            observations[cells.get("observation")].append((row.place, cells))
    times = (cells["start"] for rows in observations.values() for _, cells in rows)
    reader = TimeReader.for_cells(times, sheet.separator)
    return [
        entry
        for rows in observations.values()
        for entry in _timed_by_file(list(_events(rows, reader)), rows[0][1], reader, context)
    ]


def _indices(header: Row) -> dict[str, int]:
    titles = [" ".join(words_of(cell)) for cell in header.cells]
    found = {role: [name for name in names if name in titles] for role, names in _TITLES.items()}
    return {role: titles.index(names[0]) for role, names in found.items() if names}


def _events(rows: Sequence[tuple[str, Cells]], reader: TimeReader) -> Iterator[Entry]:
    """START and STOP rows pair by subject and behaviour."""
    begun: dict[tuple[str, str], Entry] = {}
    for place, cells in rows:
        require(cells["video"].lower() not in NOTHING, f"{place} is of no media file.")
        require(cells["label"], f"{place} has no behaviour. Fill it in, or delete the row.")
        offset = "0" if cells["offset"].lower() in NOTHING else cells["offset"]
        offset_s, start_s = (
            reader.seconds(cell, 1, f"{place}: the time") for cell in (offset, cells["start"])
        )
        kind = cells["kind"].upper()
        key = (cells["subject"], cells["label"])
        start_s = start_s - offset_s
        entry = Entry(place, cells["video"], cells["label"], start_s, start_s, kind == "POINT")
        traits = traits_of([("subject", cells["subject"])])
        entry = dataclasses.replace(entry, group=cells.get("group", ""), traits=traits)
        if kind == "POINT":
            yield entry
        elif kind == "STATE" and "end" in cells:
            end_s = reader.seconds(cells["end"], 1, f"{place}: the stop") - offset_s
            yield dataclasses.replace(entry, end_s=end_s)
        elif kind == "START" and key not in begun:
            begun[key] = entry
        elif kind == "STOP" and key in begun:
            yield dataclasses.replace(begun.pop(key), end_s=start_s)
        else:
            raise InputError(
                f"{place}: '{cells['label']}' has a {kind} out of turn. Pair the events in BORIS."
            )
    for entry in begun.values():
        raise InputError(f"{entry.place}: '{entry.label}' has no STOP. Pair the events in BORIS.")


def _timed_by_file(
    entries: list[Entry], cells: Cells, reader: TimeReader, context: Context
) -> Iterator[Entry]:
    """Times each event from its own file's start. One that runs into the next is cut in two."""
    in_order = sorted(entries, key=lambda entry: entry.start_s)
    files = list(dict.fromkeys(entry.video for entry in in_order))
    lengths_s = list(context.options.media_lengths_s or ())
    listed = cells.get("playlist", "").partition(":")[2].split("|")
    if set(files) <= set(listed):
        files = listed
        if len(stated := cells.get("lengths", "").split(";")) == len(files) > 1:
            lengths_s = [
                reader.seconds(cell, 1, f"{entries[0].place}: the duration") for cell in stated
            ]
    if len(lengths_s) < len(files) - 1 or not lengths_s:
        lengths_s = _lengths_s(files, entries[0].place, cells, reader, context)
    starts_s = [0.0, *itertools.accumulate(lengths_s[: len(files) - 1]), math.inf]
    for entry in entries:
        for index in range(files.index(entry.video), len(files)):
            origin_s, limit_s = starts_s[index : index + 2]
            start_s = max(entry.start_s, origin_s)
            end_s = min(entry.end_s, limit_s) if any(lengths_s) else entry.end_s
            yield dataclasses.replace(
                entry, video=files[index], start_s=start_s - origin_s, end_s=end_s - origin_s
            )
            if end_s == entry.end_s:
                break


def _lengths_s(
    files: list[str], place: str, cells: Cells, reader: TimeReader, context: Context
) -> list[float]:
    lengths_s = [context.length_s(file) or 0 for file in files]
    if all(lengths_s) and cells.get("total", "").lower() not in NOTHING:
        total_s = reader.seconds(cells["total"], 1, f"{place}: the total length")
        require(
            total_s < sum(lengths_s) + _SLACK_S * len(files),
            f"{place}: the observation lasts {total_s:g} s, but the files that it names only "
            f"{sum(lengths_s):g} s. So its playlist has a file without events, and its times "
            "cannot be placed. Export it from a newer BORIS, which lists every file.",
        )
    if not all(lengths_s[:-1]):
        message = (
            f"{place}: the times run on across a playlist ({listing(files)}), and the export does "
            "not say how long each file is. Give --videos, or --media_lengths_s."
        )
        require(context.counts_only, message)
        log.warning(message)
        return [0.0] * len(files)
    return lengths_s
