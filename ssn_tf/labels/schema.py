"""What the labels say of each video, and the one way there from any format's entries."""

import bisect
import collections
import dataclasses
import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from ssn_tf.core.errors import InputError, listing, log, require
from ssn_tf.core.io import Named
from ssn_tf.core.segments import Event, overlap
from ssn_tf.labels.groups import GROUP, NO_GROUPS, Traits, infer_groups
from ssn_tf.video.discovery import video_id

Span = tuple[float, float]

TRAINING, VALIDATION = "training", "validation"
ALL = "all"  # As a subset to score, every labelled video.

_SUBSET_SPELLINGS = {"train": TRAINING, "val": VALIDATION, "valid": VALIDATION, "testing": "test"}
_SPAN_LABELS = ("labelled", "labeled")


@dataclasses.dataclass(frozen=True)
class Action:
    label: str
    start_s: float
    end_s: float

    @property
    def length_s(self) -> float:
        return self.end_s - self.start_s


@dataclasses.dataclass(frozen=True)
class LabelledVideo:
    """A video's entry. All that was labelled, and that no action covers, is background."""

    name: str
    actions: tuple[Action, ...] = ()
    subset: str | None = None
    group: str | None = None
    duration_s: float | None = None
    fps: float | None = None
    ambiguous: tuple[tuple[float, float], ...] = ()  # Where THUMOS14 forgives a false detection.
    labelled: tuple[Span, ...] = ()  # If only these parts were looked at. The rest is unknown.
    grouped_by: str | None = None  # The column of the labels' groups, if they have any.

    @property
    def key(self) -> Named:
        """What an unfinished run remembers of it."""
        actions = tuple(
            Named("Action", label=action.label, start_s=action.start_s, end_s=action.end_s)
            for action in self.actions
        )
        return Named(
            "LabelledVideo",
            name=self.name,
            actions=actions,
            subset=self.subset,
            group=self.group,
            duration_s=self.duration_s,
            fps=self.fps,
            ambiguous=self.ambiguous,
            labelled=self.stored_labelled,
        )

    @property
    def stored_labelled(self) -> Span | tuple[Span, ...] | None:
        """In JSON, a single span stands without a list around it."""
        return self.labelled[0] if len(self.labelled) == 1 else self.labelled or None

    def checked(self, path: object) -> "LabelledVideo":
        place = f"{path}, video '{self.name}'"
        for start_s, end_s in self.labelled:
            require(0 <= start_s < end_s < math.inf, f"{place}: a labelled span has no length.")
        for action in self.actions if self.labelled else ():
            if not self.labelled_around(action):
                spans = listing((f"{start:g} to {end:g} s" for start, end in self.labelled), 4)
                raise InputError(
                    f"{place}: '{action.label}' at {action.start_s:g} s lies outside the labelled "
                    f"span, {spans}. Widen the span, or delete the action."
                )
        return self

    def labelled_around(self, action: Action) -> Sequence[Span]:
        """The labelled spans that it reaches into."""
        first = bisect.bisect(self.labelled, action.start_s, key=lambda span: span[1])
        stop = bisect.bisect_left(self.labelled, action.end_s, key=lambda span: span[0])
        return self.labelled[first:stop] if self.labelled else [(0, math.inf)]

    def labelled_s(self, duration_s: float, gaps_s: Iterable[Sequence[float]] = ()) -> float:
        """How much of it was both recorded and labelled."""
        spans_s = np.minimum(self.labelled or [(0, duration_s)], duration_s)
        unseen_s = overlap(spans_s[:, None], np.reshape(list(gaps_s), (-1, 2))).sum()
        return max(0.0, float(np.diff(spans_s).sum() - unseen_s))

    def is_in(self, subset: str) -> bool:
        return self.subset is not None and subset_key(self.subset) == subset_key(subset)


def inside(labelled: Sequence[Span], events: Iterable[Event]) -> list[Event]:
    """The events that can be judged: those whose middle was labelled."""
    return [event for event in events if _is_labelled(labelled, event)]


def outside(labelled: Sequence[Span], events: Iterable[Event]) -> list[Event]:
    return [event for event in events if not _is_labelled(labelled, event)]


def _is_labelled(labelled: Sequence[Span], event: Event) -> bool:
    middle_s = (event.start_s + event.end_s) / 2
    begun = bisect.bisect(labelled, middle_s, key=lambda span: span[0])
    return not labelled or (begun > 0 and middle_s <= labelled[begun - 1][1])


def stored_spans(stored: Any) -> tuple[Span, ...]:
    """The inverse of `LabelledVideo.stored_labelled`."""
    spans = stored if not stored or isinstance(stored[0], list | tuple) else [stored]
    return tuple((start_s, end_s) for start_s, end_s in spans or ())


def joined(spans: Iterable[Span]) -> tuple[Span, ...]:
    """In order, with those that touch as one."""
    whole: list[Span] = []
    for start_s, end_s in sorted(spans):
        if whole and start_s <= min(whole[-1][1], end_s):
            whole[-1] = whole[-1][0], max(whole[-1][1], end_s)
        else:
            whole.append((start_s, end_s))
    return tuple(whole)


def subset_key(subset: str) -> str:
    """The same for every spelling of a subset: `Train` is `training`."""
    return _SUBSET_SPELLINGS.get(subset.casefold(), subset.casefold())


def class_names(videos: Iterable[LabelledVideo]) -> list[str]:
    return sorted({action.label for video in videos for action in video.actions})


def action_lengths_s(videos: Iterable[LabelledVideo]) -> list[float]:
    """The lengths of the actions that have one."""
    return [action.length_s for video in videos for action in video.actions if action.length_s]


@dataclasses.dataclass(frozen=True)
class Entry:
    """What every reader yields: an action or, without a label, facts about a video."""

    place: str  # For messages.
    video: str
    label: str = ""
    start_s: float = 0.0
    end_s: float = 0.0
    is_point: bool = False  # The tool has marked a moment.
    is_ambiguous: bool = False  # No action, but a span where THUMOS14 forgives a detection.
    is_exact: bool = False  # Its times were read as seconds, so no arithmetic's noise is in them.
    subset: str = ""
    group: str = ""
    traits: Traits = dataclasses.field(default_factory=dict)  # One of them may be the group.
    duration_s: float | None = None
    fps: float | None = None


def labelled_videos(
    entries: Sequence[Entry], point_length_s: float | None, group_column: str | None
) -> list[LabelledVideo]:
    """The one way from any format to videos and classes."""
    spellings = _common_spellings(entry.label for entry in entries)
    if points := collections.Counter(entry.label for entry in entries if entry.is_point):
        counts = listing(f"{count} of {label}" for label, count in points.items())
        counts = f"{points.total()} point events ({counts})"
        if point_length_s:
            log.info(f"Gave {counts} a length of {point_length_s:g} s.")
        else:
            log.warning(f"Left out {counts}. To learn them, give a --point_length_s.")
    by_video = collections.defaultdict(list)
    for entry in entries:
        by_video[video_id(entry.video)].append(entry)
    grouped_by, groups = _groups(by_video, group_column)
    return [
        LabelledVideo(
            name,
            tuple(
                _action(entry, spellings[entry.label], point_length_s)
                for entry in rows
                if entry.label.casefold() not in ("", *_SPAN_LABELS)
                and (point_length_s or not entry.is_point)
            ),
            _stated(rows, "subset"),
            groups.get(name),
            next((entry.duration_s for entry in rows if entry.duration_s), None),
            next((entry.fps for entry in rows if entry.fps), None),
            tuple((entry.start_s, entry.end_s) for entry in rows if entry.is_ambiguous),
            joined((e.start_s, e.end_s) for e in rows if e.label.casefold() in _SPAN_LABELS),
            grouped_by,
        )
        for name, rows in by_video.items()
    ]


def _groups(
    by_video: Mapping[str, Sequence[Entry]], column: str | None
) -> tuple[str | None, Mapping[str, str | None]]:
    """The title of the column that holds the groups, and each video's."""
    if column and column.casefold() == NO_GROUPS:
        return None, {}
    stated = {name: _stated(rows, "group") for name, rows in by_video.items()}
    if any(stated.values()):
        return column if column and not column.isdecimal() else GROUP, stated
    if column == GROUP:  # That column or none, as format 1 had it.
        return None, {}
    require(not column, f"The labels have no values under --group_column={column}.")
    return infer_groups({name: [row.traits for row in rows] for name, rows in by_video.items()})


def _action(entry: Entry, label: str, point_length_s: float | None) -> Action:
    start_s, end_s = entry.start_s, entry.end_s
    if point_length_s and start_s == end_s:
        start_s, end_s = max(0.0, start_s - point_length_s / 2), end_s + point_length_s / 2
    require(
        math.isfinite(start_s + end_s),
        f"{entry.place}: '{label}' runs from {start_s} to {end_s}. Give real times.",
    )
    if not entry.is_exact:
        start_s, end_s = round(start_s, 9), round(end_s, 9)
    require(
        start_s <= end_s,
        f"{entry.place}: '{label}' ends at {end_s:g} s, before its start at {start_s:g} s. "
        "Correct the times.",
    )
    return Action(label, start_s, end_s)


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


def pauses_s(videos: Iterable[LabelledVideo]) -> list[float]:
    """From each action to the next of its class, where there is a pause between them."""
    pauses = []
    for video in videos:
        actions = sorted(video.actions, key=lambda action: (action.label, action.start_s))
        pairs = (pair for pair in itertools.pairwise(actions) if pair[0].label == pair[1].label)
        pauses += [after.start_s - before.end_s for before, after in pairs]
    return [pause_s for pause_s in pauses if pause_s > 0]
