"""Says what went wrong with each detection and each action, at the thresholds and at tIoU 0.5."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Literal, get_args

import numpy as np

from ssn_tf.core.segments import Event, iou, spans_of
from ssn_tf.labels.labels import Action
from ssn_tf.scoring.matching import NOTHING, detections_choose
from ssn_tf.scoring.metrics import OPERATING_TIOU

Kind = Literal["correct", "wrong class", "poor boundaries", "duplicate", "background", "missed"]
KINDS: tuple[Kind, ...] = get_args(Kind)

_TOUCHING_IOU = 0.1  # As in DETAD (Alwassel et al., 2018), whose kinds these follow.


@dataclasses.dataclass(frozen=True)
class Outcome:
    kind: Kind
    event: Event | None  # None where an action was missed.
    action: Action | None  # What the event is nearest to. None for background.

    @property
    def length_s(self) -> float:
        subject = self.action or self.event
        return subject.end_s - subject.start_s if subject else 0.0


def outcomes(actions: Sequence[Action], events: Sequence[Event]) -> Iterator[Outcome]:
    """One video's: an outcome for each event, and for each action that none was correct about."""
    truths, found = spans_of(actions), set()
    for label in sorted({event.label for event in events}):
        ranked = sorted((own for own in events if own.label == label), key=lambda own: -own.score)
        same = np.array([action.label == label for action in actions], bool)
        [taken] = detections_choose(spans_of(ranked), truths[same], np.array([OPERATING_TIOU]))
        for event, index in zip(ranked, taken, strict=True):
            if index != NOTHING:
                found.add(index := int(np.flatnonzero(same)[index]))
                yield Outcome("correct", event, actions[index])
            else:
                yield _mistake(event, actions, iou(spans_of([event]), truths), same)
    yield from (Outcome("missed", None, own) for n, own in enumerate(actions) if n not in found)


def _mistake(
    event: Event, actions: Sequence[Action], overlaps: np.ndarray, same: np.ndarray
) -> Outcome:
    tests: list[tuple[Kind, np.ndarray, float]] = [
        ("duplicate", same, OPERATING_TIOU),
        ("wrong class", ~same, OPERATING_TIOU),
        ("poor boundaries", same, _TOUCHING_IOU),
        ("wrong class", ~same, _TOUCHING_IOU),
    ]
    for kind, among, least in tests:
        if (overlaps * among).max(initial=0) >= least:
            return Outcome(kind, event, actions[(overlaps * among).argmax()])
    return Outcome("background", event, None)
