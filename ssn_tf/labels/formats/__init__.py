"""Reads labels in any supported format. `FORMATS` lists them."""

import collections
import dataclasses
import json
from collections.abc import Callable
from pathlib import Path

from ssn_tf.core.errors import InputError, require
from ssn_tf.core.io import read_text
from ssn_tf.labels.formats.activitynet import read_activitynet
from ssn_tf.labels.formats.cells import text_sheets, workbook_sheets
from ssn_tf.labels.formats.elan import read_eaf
from ssn_tf.labels.formats.label_studio import is_label_studio, read_label_studio
from ssn_tf.labels.formats.table import read_table
from ssn_tf.labels.formats.thumos import is_class_file, read_class_files
from ssn_tf.labels.groups import GROUP
from ssn_tf.labels.options import Context
from ssn_tf.labels.schema import Entry, LabelledVideo, labelled_videos
from ssn_tf.video.discovery import video_id

_NOT_READ = (".xls", ".ods", ".numbers", ".boris")


def _read_text_table(path: Path, context: Context) -> list[Entry]:
    return read_table(text_sheets(path), context)


def _read_json(path: Path, context: Context) -> list[Entry]:
    try:
        content = json.loads(read_text(path).strip() or '{"database": {}}')
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}.") from error
    if is_label_studio(content):
        return read_label_studio(content, path, context.options)
    return read_activitynet(content, path, context.options.column(GROUP) or GROUP)


# A reader for each ending. A file with any other is read as a table.
FORMATS: dict[str, Callable[[Path, Context], list[Entry]]] = {
    **dict.fromkeys([".csv", ".tsv", ".tab", ".txt"], _read_text_table),
    ".xlsx": lambda path, context: read_table(
        workbook_sheets(path, context.options.sheet), context
    ),
    ".eaf": lambda path, context: read_eaf(path, context.options.tiers),
    ".json": _read_json,
}
_IN_A_FOLDER = [ending for ending in FORMATS if ending != ".json"]


def read_labels(path: Path, context: Context | None = None) -> list[LabelledVideo]:
    """The videos of a file of labels, or of a folder of them, in order of name."""
    context = context or Context()
    require(path.exists(), f"{path} is not a file or a folder. docs/labels.md lists what is read.")
    entries = _read_folder(path, context) if path.is_dir() else _read_file(path, context)
    videos = labelled_videos(entries, context.options.point_length_s, context.options.group_column)
    require(videos, f"{path} lists no videos. Add a row an action: video, start, end, label.")
    return sorted((video.checked(path) for video in videos), key=lambda video: video.name)


def _read_file(path: Path, context: Context) -> list[Entry]:
    ending = path.suffix.lower()
    require(ending not in _NOT_READ, f"{path} cannot be read as it is. Export it as CSV or .xlsx.")
    return FORMATS.get(ending, _read_text_table)(path, context)


def _read_folder(folder: Path, context: Context) -> list[Entry]:
    """A file for each video, in which an empty one says that the video has no actions."""
    files = [file for file in sorted(folder.rglob("[!.~]*")) if file.suffix.lower() in _IN_A_FOLDER]
    files = [file for file in files if not file.stem.casefold().startswith("readme")]
    require(files, f"{folder} holds no labels. Their files' names end in {' '.join(_IN_A_FOLDER)}")
    if sum(map(is_class_file, files)) >= len(files) / 2:
        return list(read_class_files(folder))
    context = dataclasses.replace(context, is_in_folder=True)
    found = [(file, _read_file(file, context) or [Entry(str(file), file.stem)]) for file in files]
    homes = collections.defaultdict(set)  # Files of one name in two folders are of two videos.
    for file, entries in found:
        for entry in entries:
            homes[video_id(entry.video)].add(file.parent)
    return [
        dataclasses.replace(
            entry, video=f"{file.parent.relative_to(folder).as_posix()}/{entry.video}"
        )
        if len(homes[video_id(entry.video)]) > 1 and video_id(entry.video) == video_id(file.stem)
        else entry
        for file, entries in found
        for entry in entries
    ]
