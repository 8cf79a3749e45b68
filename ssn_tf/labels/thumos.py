"""THUMOS14's labels: a file `<class>_<subset>.txt` of `video start end` lines for each class."""

import collections
from pathlib import Path

from ssn_tf.core.errors import InputError, require
from ssn_tf.labels.labels import Action, LabelledVideo, checked_action, subset_key
from ssn_tf.labels.text import read_text
from ssn_tf.labels.times import parse_time_s
from ssn_tf.video.library import video_id

# The toolkit's detection files name a class by its number in UCF101.
CLASS_NUMBERS = {
    "BaseballPitch": 7,
    "BasketballDunk": 9,
    "Billiards": 12,
    "CleanAndJerk": 21,
    "CliffDiving": 22,
    "CricketBowling": 23,
    "CricketShot": 24,
    "Diving": 26,
    "FrisbeeCatch": 31,
    "GolfSwing": 33,
    "HammerThrow": 36,
    "HighJump": 40,
    "JavelinThrow": 45,
    "LongJump": 51,
    "PoleVault": 68,
    "Shotput": 79,
    "SoccerPenalty": 85,
    "TennisSwing": 92,
    "ThrowDiscus": 93,
    "VolleyballSpiking": 97,
}

_SUBSETS = ("training", "validation", "test")


def is_class_file(path: Path) -> bool:
    label, _, ending = path.stem.rpartition("_")
    return path.suffix.lower() == ".txt" and bool(label) and subset_key(ending) in _SUBSETS


def read_class_files(folder: Path) -> list[LabelledVideo]:
    """Reads the files in a folder and below it, so the organisers' archives need only unpacking."""
    files: dict[tuple[str, str], Path] = {}
    for path in filter(is_class_file, sorted(folder.rglob("[!.]*"))):
        label, _, ending = path.stem.rpartition("_")
        key = label, subset_key(ending)
        if files.setdefault(key, path) != path:
            raise InputError(f"{files[key]} and {path} both hold the same labels. Remove one.")
    subsets: dict[str, str] = {}
    actions, ambiguous = (collections.defaultdict[str, list[Action]](list) for _ in range(2))
    for (label, subset), path in files.items():
        for number, line in enumerate(read_text(path).splitlines(), 1):
            if line.strip():
                name, action = _line(line, label, place := f"{path}, line {number}")
                require(
                    subsets.setdefault(name, subset) == subset,
                    f"{place}: '{name}' is in {subsets[name]} too. Keep it in one subset.",
                )
                (ambiguous if label.casefold() == "ambiguous" else actions)[name].append(action)
    return [
        LabelledVideo(
            name,
            tuple(actions[name]),
            subset,
            ambiguous=tuple((own.start_s, own.end_s) for own in ambiguous[name]),
        )
        for name, subset in subsets.items()
    ]


def _line(line: str, label: str, place: str) -> tuple[str, Action]:
    try:
        name, *cells = line.strip().rsplit(maxsplit=2)
        start_s, end_s = (parse_time_s(cell, 1, None) for cell in cells)
        return video_id(name), checked_action(label, start_s, end_s, place)
    except ValueError as error:
        raise InputError(
            f"{place}: '{line.strip()[:80]}' is not a video, a start and an end, such as "
            "'video_test_0000324 49.2 53.5'."
        ) from error
