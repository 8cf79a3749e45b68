"""What the readers of tables and of labelling tools yield, and how that becomes labelled videos."""

import collections
import dataclasses
from collections.abc import Iterable, Sequence

from ssn_tf.core.errors import InputError, listing, require
from ssn_tf.core.log import log
from ssn_tf.labels.labels import Action, LabelledVideo, checked_action, subset_key
from ssn_tf.video.library import video_id

_SPAN_LABELS = ("labelled", "labeled")


@dataclasses.dataclass(frozen=True)
class Entry:
    """An action or, without a label, a mention of a video."""

    place: str
    video: str
    label: str = ""
    start_s: float = 0.0
    end_s: float = 0.0
    is_point: bool = False  # The tool has marked a moment.
    subset: str = ""
    group: str = ""


def labelled_videos(entries: Sequence[Entry], point_length_s: float | None) -> list[LabelledVideo]:
    spellings = _common_spellings(entry.label for entry in entries)
    if points := collections.Counter(entry.label for entry in entries if entry.is_point):
        counts = (
            f"{points.total()} point events ({listing(f'{n} of {k}' for k, n in points.items())})"
        )
        if point_length_s:
            log.info(f"Gave {counts} a length of {point_length_s:g} s.")
        else:
            log.warning(f"Left out {counts}. To learn them, give a --point_length_s.")
    by_video = collections.defaultdict(list)
    for entry in entries:
        by_video[video_id(entry.video)].append(entry)
    videos = []
    for name, own in by_video.items():
        spans = [entry for entry in own if entry.label.casefold() in _SPAN_LABELS]
        actions = [
            _action(entry, spellings[entry.label], point_length_s)
            for entry in own
            if entry.label.casefold() not in ("", *_SPAN_LABELS)
            and (point_length_s or not entry.is_point)
        ]
        subset, group = _stated(own, "subset"), _stated(own, "group")
        videos.append(LabelledVideo(name, tuple(actions), subset, group, labelled=_span(spans)))
    return videos


def _action(entry: Entry, label: str, point_length_s: float | None) -> Action:
    start_s, end_s = entry.start_s, entry.end_s
    if point_length_s and start_s == end_s:
        start_s, end_s = max(0.0, start_s - point_length_s / 2), end_s + point_length_s / 2
    return checked_action(label, round(start_s, 9), round(end_s, 9), entry.place)


def _span(entries: Sequence[Entry]) -> tuple[float, float] | None:
    if not entries:
        return None
    require(
        len(entries) == 1,
        f"{entries[-1].place}: '{entries[0].video}' has a second labelled span, and can have only "
        "one. Label what lies between them, or cut the video in two.",
    )
    return entries[0].start_s, entries[0].end_s


def _common_spellings(labels: Iterable[str]) -> dict[str, str]:
    """Maps each label to the commonest one that differs from it in letter case at most."""
    commonest: dict[str, str] = {}
    spellings = {}
    for label, count in collections.Counter(labels).most_common():
        spellings[label] = commonest.setdefault(label.casefold(), label)
        if spellings[label] != label:
            log.warning(f"Read the label '{label}' as '{spellings[label]}' ({count} rows).")
    return spellings


def _stated(entries: Sequence[Entry], role: str) -> str | None:
    """A video's subset or group, which any of its rows may state."""
    key = subset_key if role == "subset" else str.casefold
    stating = [(entry, value) for entry in entries if (value := getattr(entry, role))]
    for entry, value in stating:
        if key(value) != key(stating[0][1]):
            raise InputError(
                f"{entry.place}: '{entry.video}' has the {role} '{value}' here and "
                f"'{stating[0][1]}' above. A video can be in only one."
            )
    return stating[0][1] if stating else None
