"""The VGG Image Annotator's video annotator, VIA 3: its project file and its CSV export."""

import csv
import json
import re
import urllib.parse
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ssn_tf.core.errors import InputError, counted, listing, log
from ssn_tf.labels.context import BadRow, Context
from ssn_tf.labels.entries import Entry
from ssn_tf.labels.formats.titles import choose_attribute
from ssn_tf.labels.times import TimeReader

_HEADER = re.compile(r'^"?# CSV_HEADER = (.*)', re.MULTILINE)
_ATTRIBUTES = re.compile(r"^# ATTRIBUTES? = (\{.*\})\s*$", re.MULTILINE)
_TIMELINE = "TEMPORAL-SEGMENTS"  # The attribute that a new project has.


class _Metadata(NamedTuple):
    place: str
    video: str
    times: Sequence[object]  # None for a whole file, one for a frame, and two for a segment.
    is_region: bool
    values: Mapping[str, str]  # By an attribute's id or name.


def is_project(content: Any) -> bool:
    return isinstance(content, dict) and content.keys() >= {"attribute", "file", "metadata", "view"}


def read_project(content: Any, path: Path, context: Context) -> list[Entry]:
    files = {key: file.get("fname") or file["src"] for key, file in content["file"].items()}
    videos = {key: files[str(view["fid_list"][0])] for key, view in content["view"].items()}
    items = [
        _Metadata(
            f"{path}, {key}", videos[str(each["vid"])], each["z"], bool(each["xy"]), each["av"]
        )
        for key, each in content["metadata"].items()
    ]
    if untouched := sorted({*videos.values()} - {item.video for item in items}):
        log.warning(
            f"{path}: skipping {counted(len(untouched), 'video')} without labels: "
            f"{listing(untouched)}."
        )
    return _entries(items, content["attribute"], path, context)


def is_export(text: str) -> bool:
    return bool(_HEADER.search(text[:100_000]))


def read_export(text: str, path: Path, context: Context) -> list[Entry]:
    above, header, body = _HEADER.split(text, maxsplit=1)
    titles, items = re.findall(r"\w+", header), []
    for number, line in enumerate(body.splitlines(), above.count("\n") + 1):
        with context.reading(place := f"{path}, line {number}"):
            items += [_row(line, titles, place)] if line.strip(", \t") else []
    stated = _ATTRIBUTES.search(above)
    return _entries(items, json.loads(stated[1]) if stated else {}, path, context)


def _row(line: str, titles: Sequence[str], place: str) -> _Metadata:
    try:
        cells = dict(zip(titles, next(csv.reader([line])), strict=False))
        times = [cells[title] for title in titles if title.startswith("temporal_segment")]
        return _Metadata(
            place,
            json.loads(cells["file_list"])[0],
            times or json.loads(cells["temporal_coordinates"]),
            cells.get("spatial_coordinates", "[]") != "[]",
            json.loads(cells["metadata"]),
        )
    except (ValueError, LookupError, csv.Error) as error:
        raise BadRow("it is not as VIA writes it. Give the project's .json.") from error


def _entries(
    items: Sequence[_Metadata], attributes: Mapping[str, Any], path: Path, context: Context
) -> list[Entry]:
    timed = [item for item in items if len(item.times) > 1 or (item.times and not item.is_region)]
    if others := len(items) - len(timed):
        log.warning(f"{path}: {counted(others, 'label')} of a region or a whole file skipped.")
    values = [dict(_named(*pair, attributes) for pair in item.values.items()) for item in timed]
    names = sorted({name for each in values for name in each if each[name]})
    chosen = choose_attribute(names, context.options.label_column, path)
    if not chosen and len(names) > 1 and _TIMELINE not in names:
        raise InputError(f"{path}: give --label_column one of {listing(map(repr, names), 20)}.")
    chosen = chosen or (names[0] if len(names) == 1 else _TIMELINE)
    if len(names) > 1:
        log.info(
            f"{path}: the classes are those of '{chosen}'. --label_column takes {listing(names)}."
        )
    entries = []
    for item, value in zip(timed, values, strict=True):
        with context.reading(item.place):
            start_s, end_s = (TimeReader(".").seconds(item.times[n], "time") for n in (0, -1))
            is_url = "://" in item.video
            video = (
                urllib.parse.unquote(urllib.parse.urlsplit(item.video).path)
                if is_url
                else item.video
            )
            entries.append(Entry(item.place, video, value.get(chosen, ""), start_s, end_s))
    return entries


def _named(key: str, value: str, attributes: Mapping[str, Any]) -> tuple[str, str]:
    """An attribute's name and its value, where VIA has stored the ids of both."""
    attribute = attributes.get(key, key)
    attribute = attribute if isinstance(attribute, dict) else {"aname": attribute}
    options = attribute.get("options") or {}
    ids = str(value).split(",") if options else [str(value)]  # Several boxes may be ticked.
    return attribute["aname"], ",".join(options.get(n, n) for n in ids if n != "_DEFAULT")
