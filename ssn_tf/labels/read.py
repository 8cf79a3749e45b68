"""Reads labels from files and folders, in any of the formats."""

import collections
import dataclasses
from collections.abc import Iterable, Sequence
from pathlib import Path

from ssn_tf.core.errors import listing, log, progress, require
from ssn_tf.labels.context import Context
from ssn_tf.labels.entries import Entry, Files, labelled_videos, sound_entries, without_repeats
from ssn_tf.labels.extent import check_extent, check_possible
from ssn_tf.labels.formats import ENDINGS, read_file
from ssn_tf.labels.formats.thumos import is_class_file, read_class_files
from ssn_tf.labels.formats.unread import NotLabels
from ssn_tf.labels.raters import of_chosen_raters, refuse_stacked
from ssn_tf.labels.schema import LabelledVideo
from ssn_tf.video.discovery import is_feature_file, is_video, video_id

_VIDEOS_MEASURED = 20  # For each file.


class Labels(list[LabelledVideo]):
    """With what they were read from, for the page to save its edits into."""

    def __init__(
        self,
        videos: Iterable[LabelledVideo],
        paths: Sequence[Path],
        entries: Files,
        context: Context,
    ) -> None:
        super().__init__(sorted(videos, key=lambda video: video.name))
        self.paths, self.entries = paths, entries
        self.modified_s = max((path.stat().st_mtime for path in (*paths, *entries)), default=0)
        self.tables, self.options = context.tables, context.options


def read_labels(paths: Path | Sequence[Path], context: Context | None = None) -> Labels:
    """The videos of files of labels, or of folders of them, in order of name."""
    context, paths = context or Context(), [paths] if isinstance(paths, Path) else paths
    files: Files = {}
    for path in paths:
        require(
            path.exists(), f"{path} is not a file or a folder. docs/labels.md lists what is read."
        )
        files |= _read_folder(path, context) if path.is_dir() else {path: read_file(path, context)}
    files = {file: list(sound_entries(entries, context)) for file, entries in files.items()}
    context.settle_bad_rows(has_others=any(e.label for each in files.values() for e in each))
    for file, entries in progress("Checking", "file", files.items(), delay=1):
        _check_times(file, entries, context)
    files = without_repeats(of_chosen_raters(files, context.options))
    refuse_stacked(files, context.options)
    videos = labelled_videos([entry for each in files.values() for entry in each], context)
    place = listing(paths)
    require(videos, f"{place} lists no videos. Add a row an action: video, start, end, label.")
    return Labels((video.checked(place) for video in videos), paths, files, context)


def _read_folder(folder: Path, context: Context) -> Files:
    """An empty file says that the video of its name has no actions."""
    files = [
        file
        for file in sorted(folder.rglob("*"))
        if not any(part.startswith((".", "~")) for part in file.relative_to(folder).parts)
        and not (file.is_dir() or is_video(file.name) or is_feature_file(file.name))
        and not file.stem.casefold().startswith("readme")
    ]
    # DeepEthogram keeps its predictions beside the labels, and in the same form.
    readable = [
        f for f in files if f.suffix.lower() in ENDINGS and not f.stem.endswith("_predictions")
    ]
    unread, found = sorted({*files} - {*readable}), Files()
    texts = [file for file in readable if file.suffix.lower() in (".txt", ".csv", ".tsv")]
    if texts and sum(map(is_class_file, texts)) >= len(texts) / 2:
        found[folder] = list(read_class_files(list(filter(is_class_file, texts)), context))
        unread += [file for file in readable if not is_class_file(file)]
        readable = []
    for file in progress("Reading", "file", readable, delay=1):
        context.subfolder = file.parent.relative_to(folder).as_posix()
        try:
            found[file] = read_file(file, context)
        except NotLabels as error:
            log.warning(f"Not read: {error}")
    context.subfolder = None
    if unread:
        names = listing((file.relative_to(folder) for file in unread), 20)
        log.warning(f"Not read, in {folder}: {names}. To read one, give it as --annotations too.")
    require(found, f"{folder} holds no labels. Their files' names end in {' '.join(ENDINGS)}")
    return _told_apart(found, folder)


def _told_apart(files: Files, folder: Path) -> Files:
    """Files of one name in two folders are of two videos."""
    homes = collections.defaultdict(set)
    for file, entries in files.items():
        for entry in entries:
            homes[video_id(entry.video)].add(file.parent)
    return {
        file: [
            dataclasses.replace(
                entry, video=f"{file.parent.relative_to(folder).as_posix()}/{entry.video}"
            )
            if len(homes[name := video_id(entry.video)]) > 1 and name == video_id(file.stem)
            else entry
            for entry in entries
        ]
        for file, entries in files.items()
    }


def _check_times(file: Path, entries: Sequence[Entry], context: Context) -> None:
    """File by file, since each has its own unit, and before any video is decoded."""
    spans = collections.defaultdict(list)
    for entry in entries:
        if entry.label and not entry.marks_labelled:
            spans[entry.video].append((entry.start_s, entry.end_s))
    lengths_s = {entry.video: entry.duration_s for entry in entries if entry.duration_s}
    some = list(spans)[:: 1 + len(spans) // _VIDEOS_MEASURED]
    lengths_s |= {name: length_s for name in some if (length_s := context.length_s(name))}
    check_extent(file, spans, lengths_s)
    if not (lengths_s or context.options.time_unit):
        check_possible(file, [span for each in spans.values() for span in each])
