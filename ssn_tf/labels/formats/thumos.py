"""THUMOS14's labels: a file `<class>_<subset>.txt` of `video start end` lines for each class."""

from collections.abc import Iterator
from pathlib import Path

from ssn_tf.core.errors import InputError
from ssn_tf.core.io import read_text
from ssn_tf.labels.formats.cells import parse_time_s
from ssn_tf.labels.schema import Entry, subset_key

_SUBSETS = ("training", "validation", "test")


def is_class_file(path: Path) -> bool:
    label, _, ending = path.stem.rpartition("_")
    return path.suffix.lower() == ".txt" and bool(label) and subset_key(ending) in _SUBSETS


def read_class_files(folder: Path) -> Iterator[Entry]:
    """Reads the files in a folder and below it, so the organisers' archives need only unpacking."""
    files: dict[tuple[str, str], Path] = {}
    for path in filter(is_class_file, sorted(folder.rglob("[!.]*"))):
        label, _, ending = path.stem.rpartition("_")
        key = label, subset_key(ending)
        if files.setdefault(key, path) != path:
            raise InputError(f"{files[key]} and {path} both hold the same labels. Remove one.")
    for (label, subset), path in files.items():
        for number, line in enumerate(read_text(path).splitlines(), 1):
            if line.strip():
                yield _entry(line, label, subset, f"{path}, line {number}")


def _entry(line: str, label: str, subset: str, place: str) -> Entry:
    is_ambiguous = label.casefold() == "ambiguous"
    try:
        video, *cells = line.strip().rsplit(maxsplit=2)
        start_s, end_s = (parse_time_s(cell, 1, None) for cell in cells)
        label = "" if is_ambiguous else label
        return Entry(place, video, label, start_s, end_s, is_ambiguous=is_ambiguous, subset=subset)
    except ValueError as error:
        raise InputError(
            f"{place}: '{line.strip()[:80]}' is not a video, a start and an end, such as "
            "'video_test_0000324 49.2 53.5'."
        ) from error
