"""From the network's per-snippet responses to events in seconds."""

import dataclasses
import math
from typing import Literal, get_args

import numpy as np

from ssn_tf.core.geometry import Geometry
from ssn_tf.core.grid import Grid
from ssn_tf.core.segments import Event, Segments
from ssn_tf.core.suppression import Suppressor
from ssn_tf.runtime.pooling import LARGEST_STRETCH, ReorderedPooling

Mode = Literal["stream", "offline"]
MODES: tuple[Mode, ...] = get_args(Mode)


@dataclasses.dataclass(frozen=True)
class Readout:
    """All that is needed, beside the responses, to find events."""

    classes: tuple[str, ...]
    grid: Grid
    geometry: Geometry
    bias: np.ndarray  # As `ReorderedPooling` takes it.

    def __post_init__(self) -> None:
        if self.bias.shape != (4 * len(self.classes) + 1,):
            raise ValueError(f"{self.bias.size} biases do not fit {len(self.classes)} classes")


class EventFinder:
    """Follows one video in constant memory. The events do not depend on how it is cut into pushes.

    The modes differ only in how long a candidate waits for a better one: offline, until every
    candidate that could beat it has been seen.
    """

    def __init__(self, readout: Readout, mode: Mode) -> None:
        if mode not in MODES:
            raise ValueError(f"mode must be one of {MODES}, not {mode!r}")
        geometry = readout.geometry
        longest = geometry.longest * LARGEST_STRETCH
        hold = geometry.hold if mode == "stream" else math.ceil(longest)
        self._readout = readout
        self._pooling = ReorderedPooling(geometry, readout.bias)
        self._suppressor = Suppressor(geometry.look_ahead + hold, longest + geometry.look_ahead)
        self._known_s = np.zeros(1)

    def push(self, responses: np.ndarray, known_s: np.ndarray) -> list[Event]:
        """Takes responses [time, channels], and when each snippet's frames were known [time]."""
        self._known_s = known_s
        return self._decide(*self._pooling.push(responses), now=self._pooling.snippets)

    def finish(self) -> list[Event]:
        """The events that were still waiting when the video ended."""
        return self._decide(*self._pooling.finish(), now=math.inf)

    def _decide(self, candidates: Segments, seen: np.ndarray, now: float) -> list[Event]:
        events, due = self._suppressor.push(candidates, seen, now)
        snippets_ago = np.maximum(self._pooling.snippets - due, 0).astype(int)
        emitted_s = self._known_s[-1 - snippets_ago]
        # The last snippet may reach past the video's end.
        spans_s = np.minimum(self._readout.grid.seconds(events.spans), emitted_s[:, None])
        columns = events.classes, events.scores, spans_s, emitted_s
        return [
            Event(self._readout.classes[label], score, start_s, end_s, at_s)
            for label, score, (start_s, end_s), at_s in zip(
                *(column.tolist() for column in columns), strict=True
            )
            if start_s < end_s
        ]
