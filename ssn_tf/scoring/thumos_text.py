"""The THUMOS14 toolkit's detections: lines of `video start end class score`."""

import math
from collections.abc import Iterable
from pathlib import Path

from ssn_tf.core.errors import InputError, listing, require
from ssn_tf.core.files import write_text
from ssn_tf.core.segments import Event
from ssn_tf.labels.text import read_text
from ssn_tf.labels.thumos import CLASS_NUMBERS
from ssn_tf.scoring.matching import Found

_NAMES = {number: name for name, number in CLASS_NUMBERS.items()}


def is_thumos_text(path: Path) -> bool:
    return path.suffix.lower() == ".txt"


def read_thumos_text(path: Path) -> dict[str, list[Event]]:
    events: dict[str, list[Event]] = {}
    for number, line in enumerate(read_text(path).splitlines(), 1):
        if not line.strip():
            continue
        try:
            video, *cells = line.strip().rsplit(maxsplit=4)
            first_s, second_s, label, score = (float(cell) for cell in cells)
            if not math.isfinite(first_s + second_s + score):
                raise ValueError("not finite")
            start_s, end_s = sorted([first_s, second_s])  # As the toolkit does.
            name = _NAMES.get(int(label), f"UCF101 class {label:g}")
        except (ValueError, OverflowError) as error:
            raise InputError(
                f"{path}, line {number}: '{line.strip()[:80]}' is not a video, start, end, class "
                "number and score, such as 'video_test_0001195 783.4 788.5 45 0.49'."
            ) from error
        events.setdefault(video, []).append(Event(name, score, start_s, end_s))
    return events


def require_thumos_classes(classes: Iterable[str]) -> None:
    others = sorted(set(classes) - set(CLASS_NUMBERS))
    require(
        not others,
        f"A .txt output is THUMOS14's format, which has no number for {listing(others)}. "
        "Give an --output that ends in .json.",
    )


def write_thumos_text(path: Path, found: Found) -> None:
    """The toolkit knows a video by its name alone, without folders."""
    lines = (
        f"{video.rpartition('/')[2]} {event.start_s:.3f} {event.end_s:.3f} "
        f"{CLASS_NUMBERS[event.label]} {event.score:.6f}\n"
        for video, events in found.items()
        for event in events
    )
    write_text(path, "".join(lines))
