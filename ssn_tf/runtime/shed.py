"""The time that an overloaded machine did not look at, and the events that rest on it."""

import collections

from ssn_tf.core.segments import Event
from ssn_tf.labels.schema import Span, joined

_MOST_HOLES = 1000
_LONGEST_HOLE = 0.25  # Of an event's length. Wrong classes were seen from about 0.3 on.


class Shed:
    """One source's. Its reader's thread and the scorer's both add to it."""

    def __init__(self, margin_s: float) -> None:
        """An event rests on its own span, and on so much to each side."""
        self.events = 0  # That were withheld.
        self._margin_s = margin_s
        self._holes_s = collections.deque[Span](maxlen=_MOST_HOLES)

    def add(self, start_s: float, end_s: float) -> None:
        self._holes_s.append((start_s, end_s))

    def spoils(self, event: Event) -> bool:
        """Many short holes only thin an action out. A long one can make it look like another."""
        first_s, last_s = event.start_s - self._margin_s, event.end_s + self._margin_s
        within_s = (
            (max(start_s, first_s), min(end_s, last_s)) for start_s, end_s in self._holes_s.copy()
        )
        holes_s = joined(span_s for span_s in within_s if span_s[0] < span_s[1])
        longest_s = max((end_s - start_s for start_s, end_s in holes_s), default=0.0)
        return longest_s > _LONGEST_HOLE * (event.end_s - event.start_s)
