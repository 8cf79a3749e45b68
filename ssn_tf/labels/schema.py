"""What the labels say of each video."""

import bisect
import dataclasses
import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ssn_tf.core.errors import InputError, listing, require
from ssn_tf.core.io import Named
from ssn_tf.core.segments import Event, overlap

Span = tuple[float, float]

TRAINING, VALIDATION = "training", "validation"
ALL = "all"  # As a subset to score, every labelled video.
ENDLESS_S = 1e9  # The end of a video whose length is not known. JSON has no infinity.

_SUBSET_SPELLINGS = {"train": TRAINING, "val": VALIDATION, "valid": VALIDATION, "testing": "test"}


@dataclasses.dataclass(frozen=True)
class Action:
    label: str
    start_s: float
    end_s: float
    place: str = dataclasses.field(default="", compare=False, repr=False)  # Of its row.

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
    twin_of: str | None = None  # An earlier video's name, if this is the same video.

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


def without(spans: Iterable[Span], holes: Iterable[Span]) -> tuple[Span, ...]:
    left, cuts = list[Span](), joined(holes)
    for start_s, end_s in joined(spans):
        first = bisect.bisect(cuts, start_s, key=lambda cut: cut[1])
        stop = bisect.bisect_left(cuts, end_s, key=lambda cut: cut[0])
        borders_s = [start_s, *itertools.chain.from_iterable(cuts[first:stop]), end_s]
        left += zip(borders_s[::2], borders_s[1::2], strict=True)
    return tuple(span for span in left if span[0] < span[1])


def total_s(spans: Iterable[Span]) -> float:
    return sum(end_s - start_s for start_s, end_s in joined(spans))


def subset_key(subset: str) -> str:
    """The same for every spelling of a subset: `Train` is `training`."""
    return _SUBSET_SPELLINGS.get(subset.casefold(), subset.casefold())


def class_names(videos: Iterable[LabelledVideo]) -> list[str]:
    return sorted({action.label for video in videos for action in video.actions})


def action_lengths_s(videos: Iterable[LabelledVideo]) -> list[float]:
    """The lengths of the actions that have one."""
    return [action.length_s for video in videos for action in video.actions if action.length_s]


def pauses_s(videos: Iterable[LabelledVideo]) -> list[float]:
    """From each action to the next of its class, where there is a pause between them."""
    pauses = []
    for video in videos:
        actions = sorted(video.actions, key=lambda action: (action.label, action.start_s))
        pairs = (pair for pair in itertools.pairwise(actions) if pair[0].label == pair[1].label)
        pauses += [after.start_s - before.end_s for before, after in pairs]
    return [pause_s for pause_s in pauses if pause_s > 0]
