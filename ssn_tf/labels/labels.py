"""What every reader of labels produces."""

import dataclasses
import math
from collections.abc import Iterable, Sequence

from ssn_tf.core.errors import InputError, require
from ssn_tf.core.files import Named
from ssn_tf.core.segments import Event

Span = tuple[float, float]

TRAINING, VALIDATION = "training", "validation"
ALL = "all"  # As a subset to score, every labelled video.

_SUBSET_SPELLINGS = {"train": TRAINING, "val": VALIDATION, "valid": VALIDATION, "testing": "test"}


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
    labelled: Span | None = None  # If only this part was looked at. The rest is unknown.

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
            labelled=self.labelled,
        )

    def checked(self, path: object) -> "LabelledVideo":
        if self.labelled:
            (start_s, end_s), place = self.labelled, f"{path}, video '{self.name}'"
            require(0 <= start_s < end_s < math.inf, f"{place}: the labelled span has no length.")
            for own in self.actions:
                require(
                    own.start_s < end_s and start_s < own.end_s,
                    f"{place}: '{own.label}' at {own.start_s:g} s lies outside the labelled span, "
                    f"{start_s:g} to {end_s:g} s. Widen the span, or delete the action.",
                )
        return self

    def labelled_s(self, duration_s: float, gaps_s: Iterable[Sequence[float]] = ()) -> float:
        """How much of it was both recorded and labelled."""
        start_s, end_s = self.labelled or (0, duration_s)
        end_s = min(end_s, duration_s)
        unseen_s = sum(max(0, min(last, end_s) - max(first, start_s)) for first, last in gaps_s)
        return max(0, end_s - start_s - unseen_s)

    def is_in(self, subset: str) -> bool:
        return self.subset is not None and subset_key(self.subset) == subset_key(subset)


def inside(labelled: Span | None, events: Iterable[Event]) -> list[Event]:
    """The events that can be judged: those whose middle was labelled."""
    start_s, end_s = labelled or (-math.inf, math.inf)
    return [own for own in events if start_s <= (own.start_s + own.end_s) / 2 <= end_s]


def subset_key(subset: str) -> str:
    """The same for every spelling of a subset: `Train` is `training`."""
    return _SUBSET_SPELLINGS.get(subset.casefold(), subset.casefold())


def checked_action(label: str, start_s: float, end_s: float, place: str) -> Action:
    if not (math.isfinite(start_s) and math.isfinite(end_s)):
        raise InputError(f"{place}: '{label}' runs from {start_s} to {end_s}. Give real times.")
    if end_s < start_s:
        raise InputError(
            f"{place}: '{label}' ends at {end_s:g} s, before its start at {start_s:g} s. "
            "Correct the times."
        )
    return Action(label, start_s, end_s)


def class_names(videos: Iterable[LabelledVideo]) -> list[str]:
    return sorted({action.label for video in videos for action in video.actions})


def action_lengths_s(videos: Iterable[LabelledVideo]) -> list[float]:
    """The lengths of the actions that have one."""
    return [action.length_s for video in videos for action in video.actions if action.length_s]
