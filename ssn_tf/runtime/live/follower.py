"""One source's side of the scoring loop: its state, and what stands in for dropped snippets."""

import dataclasses
import itertools
import math
import time
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from ssn_tf.runtime.bundle import Bundle
from ssn_tf.runtime.live.clock import shortest_gap_s
from ssn_tf.runtime.live.inbox import Piece
from ssn_tf.runtime.live.reader import Reader
from ssn_tf.runtime.messages import Message, Report
from ssn_tf.runtime.reporter import Reporter

_OVERLOAD_NOTICE_S = 60.0


@dataclasses.dataclass(frozen=True)
class Rows:
    """Features on the grid, with none missing."""

    follower: "Follower"
    pieces: Sequence[Piece]  # For each row. A dropped snippet's is the next that was kept.
    features: np.ndarray
    is_new: bool  # Whether nothing leads up to them.


class Follower:
    def __init__(
        self,
        reader: Reader,
        bundle: Bundle,
        thresholds: Mapping[str, float],
        start_threshold: float | None,
    ) -> None:
        self.reader, self._bundle, self._thresholds = reader, bundle, (thresholds, start_threshold)
        self.state = bundle.new_state()[0]
        self._reporter: Reporter | None = None
        self._last: Piece | None = None  # The latest that was scored.
        self._drops_told, self._told_s = (0, 0), -math.inf

    def rows(self, pieces: Sequence[Piece], features: np.ndarray) -> Iterator[Rows]:
        """Cuts the pieces at the gaps between them.

        A few dropped snippets take the next one's features. So time stays true, and steady motion
        still looks steady.
        """
        grid, repeats = self._bundle.readout.grid, []
        befores = [self._last if self._reporter else None, *pieces[:-1]]
        for before, piece in zip(befores, pieces, strict=True):
            follows = before and before.stretch == piece.stretch
            step_s = piece.start_s - before.start_s if before and follows else math.inf
            repeats.append(round(grid.snippets(step_s)) if step_s <= shortest_gap_s(grid) else 0)
        firsts = [index for index, count in enumerate(repeats) if not (index and count)]
        for first, stop in itertools.pairwise([*firsts, len(pieces)]):
            rows = np.repeat(np.arange(first, stop), np.maximum(repeats[first:stop], 1))
            yield Rows(
                self, [pieces[row] for row in rows.tolist()], features[rows], not repeats[first]
            )

    def begin(self, rows: Rows) -> Iterator[Message]:
        """Starts afresh after a gap, so that no event spans it."""
        if rows.is_new:
            yield from self._finish()
            first, last, readout = rows.pieces[0], self._last, self._bundle.readout
            if last and last.stretch == first.stretch:  # The reader has told of the other gaps.
                detail = f"{first.start_s - last.known_s:.1f} s of video were not scored in time."
                yield self.reader.status("gap", detail, last.known_s, first.start_s)
            name = self.reader.camera.name
            self._reporter = Reporter(name, readout, *self._thresholds, first.start_s)
            self.state = self._bundle.new_state()[0]

    def push(self, rows: Rows, responses: np.ndarray, state: np.ndarray) -> list[Report]:
        assert self._reporter
        self.state, self._last, health = state, rows.pieces[-1], self.reader.health
        self._reporter.utc_offset_s = self._last.utc_offset_s
        reports = self._reporter.push(responses, np.array([own.known_s for own in rows.pieces]))
        arrivals_s = {piece.start_s: piece.arrived_s for piece in rows.pieces}.values()
        health.snippets += len(arrivals_s)
        health.lags_s.extend([time.monotonic() - own for own in arrivals_s if own is not None])
        health.time_s = self._last.known_s
        return self._counted(reports)

    def news(self, is_last: bool) -> Iterator[Message]:
        """The events of a stretch that has ended, and the source's statuses."""
        inbox, health = self.reader.inbox, self.reader.health
        if self._last and (is_last or not inbox.has_more_of(self._last.stretch)):
            yield from self._finish()
        yield from inbox.statuses()
        drops = health.dropped_frames, health.dropped_snippets
        is_due = is_last or time.monotonic() - self._told_s > _OVERLOAD_NOTICE_S
        if drops != self._drops_told and is_due:
            self._drops_told, self._told_s = drops, time.monotonic()
            detail = "This machine is behind, and has dropped {} frames and {} snippets so far."
            yield self.reader.status("overloaded", detail.format(*drops))

    def _finish(self) -> list[Report]:
        reporter, self._reporter = self._reporter, None
        return self._counted(reporter.finish() if reporter else [])

    def _counted(self, reports: list[Report]) -> list[Report]:
        self.reader.health.reports.update((own.label, own.state) for own in reports)
        return reports
