"""THUMOS14's labels: a file `<class>_<subset>.txt` of `video start end` lines for each class."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from ssn_tf.core.errors import InputError
from ssn_tf.core.io import begins_with, decode_text
from ssn_tf.labels.context import BadRow, Context
from ssn_tf.labels.entries import Entry
from ssn_tf.labels.schema import subset_key
from ssn_tf.labels.times import TimeReader

_SUBSETS = ("training", "validation", "test")
_AUDACITY = rb"\s*\d+([.,]\d+)?\t\d+([.,]\d+)?\t"  # Whose file may be named mouse_test.txt.


def is_class_file(path: Path) -> bool:
    label, _, ending = path.stem.rpartition("_")
    is_named = path.suffix.lower() == ".txt" and bool(label) and subset_key(ending) in _SUBSETS
    return is_named and not begins_with(path, _AUDACITY)


def read_class_files(paths: Sequence[Path], context: Context) -> Iterator[Entry]:
    files: dict[tuple[str, str], Path] = {}
    for path in paths:
        label, _, ending = path.stem.rpartition("_")
        key = label, subset_key(ending)
        if files.setdefault(key, path) != path:
            raise InputError(f"{files[key]} and {path} both hold the same labels. Remove one.")
    for (label, subset), path in files.items():
        for number, line in enumerate(
            decode_text(path, context.options.encoding)[0].splitlines(), 1
        ):
            with context.reading(place := f"{path}, line {number}"):
                yield from [_entry(line.strip(), label, subset, place)] if line.strip() else []


def _entry(line: str, label: str, subset: str, place: str) -> Entry:
    video, *cells = line.rsplit(maxsplit=2)
    if len(cells) < 2:
        raise BadRow(f"'{line:.80}' is not a video, a start and an end, like 'video_07 49.2 53.5'.")
    start_s, end_s = (TimeReader().seconds(cell, "time") for cell in cells)
    if label.casefold() == "ambiguous":
        return Entry(place, video, None, start_s, end_s, is_ambiguous=True, subset=subset)
    return Entry(place, video, label, start_s, end_s, subset=subset)
