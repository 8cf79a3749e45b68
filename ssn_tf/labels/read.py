"""Reads labels in any supported format."""

import collections
import dataclasses
import json
from pathlib import Path
from typing import Any

from ssn_tf.core.errors import InputError, require
from ssn_tf.labels.activitynet import parse_activitynet
from ssn_tf.labels.context import Context
from ssn_tf.labels.elan import read_eaf
from ssn_tf.labels.entries import Entry, labelled_videos
from ssn_tf.labels.label_studio import is_label_studio, read_label_studio
from ssn_tf.labels.labels import LabelledVideo
from ssn_tf.labels.sheets import text_sheets, workbook_sheets
from ssn_tf.labels.table import read_table
from ssn_tf.labels.text import read_text
from ssn_tf.labels.thumos import is_class_file, read_class_files
from ssn_tf.video.library import video_id

_IN_A_FOLDER = (".csv", ".tsv", ".tab", ".txt", ".xlsx", ".eaf")
_NOT_READ = (".xls", ".ods", ".numbers", ".boris")


def read_labels(path: Path, context: Context | None = None) -> list[LabelledVideo]:
    """The videos of a file of labels, or of a folder of them, in order of name."""
    context = context or Context()
    require(path.exists(), f"{path} is not a file or a folder. docs/labels.md lists what is read.")
    if path.is_dir():
        videos = _read_folder(path, context)
    elif path.suffix.lower() != ".json":
        videos = labelled_videos(_entries(path, context), context.hints.point_length_s)
    elif is_label_studio(content := _json(path)):
        videos = labelled_videos(read_label_studio(content, path, context.hints), None)
    else:
        videos = parse_activitynet(content, path)
    require(videos, f"{path} lists no videos. Add a row an action: video, start, end, label.")
    return sorted((video.checked(path) for video in videos), key=lambda video: video.name)


def _json(path: Path) -> Any:
    try:
        return json.loads(read_text(path).strip() or '{"database": {}}')
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}.") from error


def _entries(path: Path, context: Context) -> list[Entry]:
    suffix = path.suffix.lower()
    require(suffix not in _NOT_READ, f"{path} cannot be read as it is. Export it as CSV or .xlsx.")
    if suffix == ".eaf":
        return read_eaf(path, context.hints.tiers)
    sheets = workbook_sheets(path, context.hints.sheet) if suffix == ".xlsx" else text_sheets(path)
    return read_table(sheets, context)


def _read_folder(folder: Path, context: Context) -> list[LabelledVideo]:
    """A file for each video, in which an empty one says that the video has no actions."""
    files = [own for own in sorted(folder.rglob("[!.~]*")) if own.suffix.lower() in _IN_A_FOLDER]
    files = [own for own in files if not own.stem.casefold().startswith("readme")]
    require(files, f"{folder} holds no labels. Their files' names end in {' '.join(_IN_A_FOLDER)}")
    if sum(map(is_class_file, files)) >= len(files) / 2:
        return read_class_files(folder)
    context = dataclasses.replace(context, is_in_folder=True)
    found = [(file, _entries(file, context) or [Entry(str(file), file.stem)]) for file in files]
    homes = collections.defaultdict(set)  # Files of one name in two folders are of two videos.
    for file, entries in found:
        for entry in entries:
            homes[video_id(entry.video)].add(file.parent)
    entries = [
        dataclasses.replace(
            entry, video=f"{file.parent.relative_to(folder).as_posix()}/{entry.video}"
        )
        if len(homes[video_id(entry.video)]) > 1 and video_id(entry.video) == video_id(file.stem)
        else entry
        for file, own in found
        for entry in own
    ]
    return labelled_videos(entries, context.hints.point_length_s)
