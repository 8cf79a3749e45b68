"""One source's side of the scoring: its rows between gaps, its state, and its messages."""

import collections
import itertools
import math
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ssn_tf.runtime.live.reader import Reader
from ssn_tf.runtime.messages import Message, Report
from ssn_tf.runtime.reporter import Reporter
from ssn_tf.runtime.responses import Blocks, Chunk, Encoded
from ssn_tf.video.clock import shortest_gap_s
from ssn_tf.video.sampling import Snippet

NewReporter = Callable[..., Reporter]  # For a source's name, a stretch's start, and its `Rules`.

_OVERLOAD_NOTICE_S = 60.0


class _Rows(NamedTuple):
    """Features on the grid, with none missing."""

    snippets: list[Snippet]  # For each row. A dropped snippet's is the next that was kept.
    features: Encoded
    is_new: bool  # Whether nothing leads up to them.


class Track:
    """One source's side of the scoring: its state, and its messages so far."""

    def __init__(
        self, reader: Reader, new_reporter: NewReporter, new_blocks: Callable[[], Blocks] | None
    ) -> None:
        self.reader, self._new_reporter, self._new_blocks = reader, new_reporter, new_blocks
        self._blocks: Blocks | None = None
        self.pending = collections.deque[_Rows]()
        self._grid, self._state = reader.bundle.layout.grid, np.zeros(0)
        self._reporter: Reporter | None = None
        self._last: Snippet | None = None  # The latest that was scored.
        self._messages: list[Message] = []
        self._drops_told, self._told_s = (0, 0, 0), -math.inf

    def add(self, snippets: Sequence[Snippet], features: Encoded) -> None:
        """Cuts the snippets at the gaps between them.

        A few dropped snippets take the next one's features. So time stays true, and steady motion
        still looks steady.
        """
        longest, repeats = self._grid.snippets(shortest_gap_s(self._grid)), []
        befores = [self._last if self._reporter else None, *snippets[:-1]]
        for before, snippet in zip(befores, snippets, strict=True):
            follows = before and before.stretch == snippet.stretch
            step = snippet.index - before.index if before and follows else 0
            if step > 1:
                self.reader.shed.add(*self._grid.seconds(snippet.index - np.array([step - 1.0, 0])))
            repeats.append(step if step <= longest else 0)
        firsts = [number for number, count in enumerate(repeats) if not (number and count)]
        for first, stop in itertools.pairwise([*firsts, len(snippets)]):
            rows = np.repeat(np.arange(first, stop), np.maximum(repeats[first:stop], 1))
            filled = [snippets[row] for row in rows.tolist()]
            self.pending.append(_Rows(filled, features.take(rows), not repeats[first]))

    def next_input(self) -> tuple[np.ndarray, np.ndarray]:
        """Each slot's features and state. After a gap it starts afresh, so no event spans that."""
        rows, last = self.pending[0], self._last
        if rows.is_new:
            self._finish()
            start_s = self._grid.seconds(float(rows.snippets[0].index))
            if last:
                self.reader.health.gaps_s.append((last.known_s, start_s))
            if last and last.stretch == rows.snippets[0].stretch:  # The reader tells of the others.
                detail = f"{start_s - last.known_s:.1f} s of video were not scored in time."
                self._messages.append(self.reader.status("gap", detail, last.known_s, start_s))
            rules = self.reader.view.rules._asdict() | {"shed": self.reader.shed}
            rules["within_s"] = self.reader.limits.report_within_s if self.reader.is_live else None
            self._reporter = self._new_reporter(self.reader.camera.name, start_s, **rules)
            self._blocks = self._new_blocks() if self._new_blocks else None
            self._state = self.reader.bundle.new_state(rows.features.rows.shape[1])
        return rows.features.rows.swapaxes(0, 1), self._state

    def advance(self, rows: np.ndarray, state: np.ndarray) -> None:
        """Takes the responses to `next_input` or, if it has blocks, the same features."""
        assert self._reporter
        (snippets, features, _), health = self.pending.popleft(), self.reader.health
        self._state, self._last = state, snippets[-1]
        self._reporter.utc_offset_s = self._last.utc_offset_s
        known_s = np.array([snippet.known_s for snippet in snippets])
        chunk = Chunk(rows.swapaxes(0, 1), known_s, features.subjects)
        for responses in self._blocks.push(chunk) if self._blocks else [chunk]:
            self._add(self._reporter.push(*responses[:3]))
        view = self.reader.view
        view.subjects = self._last.subjects
        if view.is_watched:
            view.add_scores(self._reporter.latest_scores(len(snippets)))
        arrivals_s = {snippet.index: snippet.arrived_s for snippet in snippets}.values()
        health.snippets += len(arrivals_s)
        health.lags_s.extend([time.monotonic() - at_s for at_s in arrivals_s if at_s is not None])
        health.time_s = self._last.known_s

    def messages(self, is_last: bool) -> list[Message]:
        """Those that are new, with the last events of a stretch that has ended."""
        inbox, health = self.reader.inbox, self.reader.health
        if self._last and (is_last or not inbox.has_more_of(self._last.stretch)):
            self._finish()
        messages, self._messages = self._messages + inbox.statuses(), []
        health.dropped_events = self.reader.shed.events
        drops = health.dropped_frames, health.dropped_snippets, health.dropped_events
        is_due = is_last or time.monotonic() - self._told_s > _OVERLOAD_NOTICE_S
        if drops != self._drops_told and is_due:
            self._drops_told, self._told_s = drops, time.monotonic()
            detail = "This machine is behind. It has dropped {} frames, {} snippets and {} events."
            messages.append(self.reader.status("overloaded", detail.format(*drops)))
        return messages

    def _finish(self) -> None:
        reporter, self._reporter = self._reporter, None
        if reporter:
            for responses in self._blocks.finish() if self._blocks else ():
                self._add(reporter.push(*responses[:3]))
            self._add(reporter.finish())

    def _add(self, reports: list[Report]) -> None:
        self.reader.health.reports.update((report.label, report.state) for report in reports)
        self._messages += reports
