"""BORIS's project file, and its tabular and aggregated exports.

Its times are the observation's. They include its time offset, and run on from one file of a
playlist into the next.
"""

import bisect
import collections
import dataclasses
import itertools
import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from ssn_tf.core.errors import counted, listing, log, require
from ssn_tf.labels.classes import SPAN_LABELS
from ssn_tf.labels.context import BadRow, Context
from ssn_tf.labels.entries import Entry
from ssn_tf.labels.formats.cells import NOTHING, Row, Sheet
from ssn_tf.labels.formats.switches import (
    POINT,
    START,
    STOP,
    Switch,
    kind_of,
    modifier_indices,
    paired,
)
from ssn_tf.labels.formats.titles import stated_above, words_of
from ssn_tf.labels.groups import traits_of
from ssn_tf.labels.schema import ENDLESS_S, Span
from ssn_tf.labels.times import TimeReader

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
_NOT_FOUND = "Not found"  # As a media file. Where there is a time offset, exports name wrong ones.

Cells = dict[str, str]


@dataclasses.dataclass(frozen=True)
class _Observation:
    """Its entries are timed from the start of its playlist."""

    name: str
    entries: list[Entry]
    files: list[str]
    lengths_s: Sequence[float]  # All 0 if they are not known.
    origins_s: Sequence[float] = ()  # Of its files, if it is timed by their dates.
    coded_s: Span | None = None  # Its interval, in the playlist's own time.


def is_project(content: Any) -> bool:
    return isinstance(content, dict) and content.keys() >= {"observations", "behaviors_conf"}


def read_project(content: Any, path: Path, context: Context) -> list[Entry]:
    behaviours = content["behaviors_conf"].values()
    states = {each["code"] for each in behaviours if "state" in each["type"].casefold()}
    observations, skipped = [], []
    for name, observation in content["observations"].items():
        place = f"{path}, observation '{name}'"
        players = observation["file"] if observation["type"] == "MEDIA" else {}
        files = next((players[player] for player in sorted(players) if players[player]), None)
        if not (files and observation["events"]):
            skipped.append(repr(name))
            continue
        offset_s = float(observation.get("time offset") or 0)
        switches, counts = [], collections.Counter[tuple[str, ...]]()
        for time_s, subject, code, modifier, *_ in sorted(
            observation["events"], key=lambda e: e[0]
        ):
            counts[subject, code, modifier] += 1  # A state's events start and stop it in turn.
            kind = (STOP, START)[counts[subject, code, modifier] % 2] if code in states else POINT
            at_s = float(time_s) - offset_s
            traits = traits_of([("subject", subject)])
            entry = Entry(f"{place}, at {time_s} s", files[0], code, at_s, at_s, traits=traits)
            switches.append(Switch(entry, kind, (subject, modifier)))
        media = observation.get("media_info", {})
        stated_s, dates_s = media.get("length", {}), media.get("media_creation_time", {})
        lengths_s = [float(stated_s.get(file) or 0) for file in files]
        lengths_s = lengths_s if all(lengths_s[:-1]) else _lengths_s(files, place, None, context)
        is_dated = observation.get("media_creation_date_as_offset") and dates_s
        origins_s = [float(dates_s[file]) for file in files] if is_dated else []
        first_s, last_s = observation.get("observation time interval") or (0, 0)
        # An end of 0 is the playlist's.
        coded_s = (first_s, last_s or sum(lengths_s) or ENDLESS_S) if first_s or last_s else None
        entries = list(paired(switches, context))
        observations.append(_Observation(name, entries, files, lengths_s, origins_s, coded_s))
    if skipped:
        log.warning(
            f"{path}: skipping {counted(len(skipped), 'observation')} without a video or "
            f"without events: {listing(skipped)}."
        )
    return _entries(observations)


def is_header(row: Row) -> bool:
    return _indices(row).keys() >= {"video", "subject", "label", "kind", "start"}


def read_export(sheet: Sheet, header: Row, context: Context) -> list[Entry]:
    indices = _indices(header)
    titles = [words_of(cell) for cell in header.cells]
    for role in ("label", "group"):
        if hint := context.options.column(role):
            require(words_of(hint) in titles, f"{header.place} has no column '{hint}'.")
            indices[role] = titles.index(words_of(hint))
    above = stated_above(sheet, header)
    by_name, modifiers = collections.defaultdict(list), modifier_indices(header)
    for row in sheet.rows_after(header.number):
        cells = {"offset": above.get("time offset s", "0")}
        cells |= {role: row[index] for role, index in indices.items()}
        cells["modifiers"] = "|".join(row[index] for index in modifiers)
        if row.cells != header.cells:
            by_name[cells.get("observation", "")].append((row.place, cells))
    times = (cells["start"] for rows in by_name.values() for _, cells in rows)
    reader = TimeReader.for_cells(times, sheet.separator)
    observations = (_observation(name, rows, reader, context) for name, rows in by_name.items())
    return _entries(list(filter(None, observations)))


def _indices(header: Row) -> dict[str, int]:
    titles = [" ".join(words_of(cell)) for cell in header.cells]
    found = {role: [name for name in names if name in titles] for role, names in _TITLES.items()}
    return {role: titles.index(names[0]) for role, names in found.items() if names}


def _observation(
    name: str, rows: Sequence[tuple[str, Cells]], reader: TimeReader, context: Context
) -> _Observation | None:
    switches = []
    for place, cells in rows:
        with context.reading(place):
            switches.append(_switch(place, cells, reader))
    in_order = sorted(switches, key=lambda switch: switch.entry.start_s)
    if not (files := list(dict.fromkeys(switch.entry.video for switch in in_order))):
        return None
    place, cells = rows[0]
    lengths_s = list(context.options.media_lengths_s or ())
    # The first player's files, as in `player #1:a.mp4;b.mp4|player #2:c.mp4`.
    players = [*re.split(r"[;|\s]*player #\d+:", cells.get("playlist", "")), ""]
    if players[1] and set(files) <= {*(listed := re.split("[;|]", players[1])), _NOT_FOUND}:
        files = listed
        if len(stated := re.split("[;|]", cells.get("lengths", ""))) >= len(files) > 1:
            lengths_s = [TimeReader.for_cells(stated, None).seconds(c, "duration") for c in stated]
    require(
        _NOT_FOUND not in files,
        f"{place}: BORIS has not named every event's media file. Give the .boris project.",
    )
    if len(lengths_s) < len(files) - 1 or not lengths_s:
        has_total = cells.get("total", "").lower() not in NOTHING
        total_s = reader.seconds(cells["total"], "total length") if has_total else None
        lengths_s = _lengths_s(files, place, total_s, context)
    return _Observation(name, list(paired(switches, context)), files, lengths_s)


def _switch(place: str, cells: Cells, reader: TimeReader) -> Switch:
    if cells["video"].lower() in NOTHING:
        raise BadRow("it is of no media file.")
    has_offset = cells["offset"].lower() not in NOTHING
    offset_s = reader.seconds(cells["offset"], "time offset") if has_offset else 0
    start_s = end_s = reader.seconds(cells["start"], "time") - offset_s
    if is_whole := cells["kind"].upper() == "STATE" and "end" in cells:
        end_s = reader.seconds(cells["end"], "stop") - offset_s
    traits, group = traits_of([("subject", cells["subject"])]), cells.get("group", "")
    entry = Entry(place, cells["video"], cells["label"], start_s, end_s, group=group, traits=traits)
    kind = POINT if is_whole else kind_of(cells["kind"])
    return Switch(entry, kind, cells["subject"], cells["modifiers"])


def _lengths_s(
    files: list[str], place: str, total_s: float | None, context: Context
) -> list[float]:
    lengths_s = [context.length_s(file) or 0 for file in files]
    if all(lengths_s) and total_s:
        require(
            total_s < sum(lengths_s) + _SLACK_S * len(files),
            f"{place}: the observation lasts {total_s:g} s, but the files that it names only "
            f"{sum(lengths_s):g} s. So its playlist has a file without events, and its times "
            "cannot be placed. Export it from a newer BORIS, which lists every file.",
        )
    if not all(lengths_s[:-1]):
        message = (
            f"{place}: the times run on across a playlist ({listing(files)}), and BORIS does "
            "not say how long each file is. Give --videos, or --media_lengths_s."
        )
        require(context.counts_only, message)
        log.warning(message)
        return [0.0] * len(files)
    return lengths_s


def _entries(observations: Sequence[_Observation]) -> list[Entry]:
    """An observation stands for its rater, since each of them makes their own."""
    limited = {file for each in observations if each.coded_s for file in each.files}
    entries = []
    for observation in observations:
        events = list(_timed_by_file(observation))
        for entry in events + (
            _coded(observation, events) if limited & {*observation.files} else []
        ):
            entries.append(dataclasses.replace(entry, rater=observation.name))
    return entries


def _coded(observation: _Observation, events: Sequence[Entry]) -> list[Entry]:
    """Marks its interval as labelled, and any event that was coded outside it."""
    if not events:
        return []
    span_s = observation.coded_s or (0, sum(observation.lengths_s) or ENDLESS_S)
    interval = Entry(events[0].place, observation.files[0], SPAN_LABELS[0], *span_s)
    parts = _timed_by_file(dataclasses.replace(observation, entries=[interval], origins_s=()))
    return [
        each.spanning(each.place, SPAN_LABELS[0], max(0, each.start_s), each.end_s)
        for each in (*parts, *events)
        if each.end_s > max(0, each.start_s)
    ]


def _timed_by_file(observation: _Observation) -> Iterator[Entry]:
    """Times each event from its own file's start. One that runs into the next is cut in two."""
    files, lengths_s = observation.files, observation.lengths_s
    if len(files) > 1 and not any(lengths_s):  # Then they are only counted.
        yield from observation.entries
        return
    origins_s = observation.origins_s or [0.0, *itertools.accumulate(lengths_s[: len(files) - 1])]
    limits_s = [*lengths_s[: len(files) - 1], math.inf]
    parts = sorted(zip(origins_s, limits_s, files, strict=True))
    for entry in observation.entries:
        first = max(0, bisect.bisect(parts, entry.start_s, key=lambda part: part[0]) - 1)
        for index, (origin_s, limit_s, file) in enumerate(parts[first:]):
            if index and entry.end_s <= origin_s:
                break
            start_s, end_s = 0.0 if index else entry.start_s - origin_s, entry.end_s - origin_s
            end_s = min(end_s, max(limit_s, start_s))
            yield dataclasses.replace(entry, video=file, start_s=start_s, end_s=end_s)
