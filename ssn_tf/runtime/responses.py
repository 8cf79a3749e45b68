"""From snippets to features, and from features to the heads' per-snippet responses."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ssn_tf.video.sampling import Snippet

BLOCK = 512  # The snippets that one run of the offline graph answers for.


class Encoded(NamedTuple):
    """Consecutive snippets' features."""

    rows: np.ndarray  # [time, slots, D]. A model that follows no subjects has one slot.
    subjects: np.ndarray | None = None  # [time, slots, 5], as in `Snippet`.

    def take(self, index: slice | np.ndarray) -> "Encoded":
        return Encoded(self.rows[index], None if self.subjects is None else self.subjects[index])


class Chunk(NamedTuple):
    """Consecutive snippets' features or responses."""

    rows: np.ndarray  # [time, slots, ...]
    known_s: np.ndarray  # [time]: when each one's last frame was seen.
    subjects: np.ndarray | None = None
    origin_s: float = 0.0  # Where their stretch began: at 0, or after a gap.

    def take(self, index: slice) -> "Chunk":
        subjects = None if self.subjects is None else self.subjects[index]
        return Chunk(self.rows[index], self.known_s[index], subjects, self.origin_s)


def joined(chunks: Iterable[Chunk]) -> Chunk:
    """Of one stretch."""
    rows, known_s, subjects, origins_s = zip(*chunks, strict=True)
    table = None if subjects[0] is None else np.concatenate(subjects)
    return Chunk(np.concatenate(rows), np.concatenate(known_s), table, origins_s[0])


class SnippetEncoder:
    """Runs an encoder on the rows of some snippets, and deals its features out to their slots."""

    def __init__(self, encode: Callable[[np.ndarray], np.ndarray]) -> None:
        self._encode = encode
        self._idle: np.ndarray | None = None

    def __call__(self, snippets: Sequence[Snippet]) -> Encoded:
        features = self._encode(np.concatenate([snippet.pixels for snippet in snippets]))
        if snippets[0].subjects is None:
            return Encoded(features[:, None])
        if self._idle is None:
            self._idle = self._encode(snippets[0].idle)
        subjects = np.array([snippet.subjects for snippet in snippets])
        rows = np.tile(self._idle, (*subjects.shape[:2], 1))
        rows[subjects[..., 4] > 0] = features
        return Encoded(rows, subjects)


def respond(
    features: Iterable[Chunk],
    step: Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]],
    state_shape: Sequence[int],
) -> Iterator[Chunk]:
    """Runs a temporal graph over one video's features, afresh after each gap."""
    for _, stretch in itertools.groupby(features, lambda chunk: chunk.origin_s):
        state = None
        for chunk in stretch:
            if state is None:
                state = np.zeros((chunk.rows.shape[1], *state_shape), np.float32)
            responses, state = step(chunk.rows.swapaxes(0, 1), state)
            yield chunk._replace(rows=responses.swapaxes(0, 1))


def respond_offline(
    features: Iterable[Chunk], run: Callable[[np.ndarray], np.ndarray], reach: int
) -> Iterator[Chunk]:
    """The same for an offline graph."""
    for _, stretch in itertools.groupby(features, lambda chunk: chunk.origin_s):
        blocks = Blocks(run, reach)
        for chunk in stretch:
            yield from blocks.push(chunk)
        yield from blocks.finish()


class Blocks:
    """Runs an offline graph over one stretch, a block at a time with `reach` more to each side.

    The responses are those that one run over the whole would give. Each is known only once the last
    snippet that it depends on has been seen.
    """

    def __init__(self, run: Callable[[np.ndarray], np.ndarray], reach: int) -> None:
        """`run` turns features [slots, time, D] into responses."""
        self._run, self._reach = run, reach
        self._chunks: list[Chunk] = []
        self._held = self._answered = 0  # Snippets. Those already answered are the first.

    def push(self, features: Chunk) -> Iterator[Chunk]:
        self._chunks.append(features)
        self._held += len(features.rows)
        while self._held >= self._answered + BLOCK + self._reach:
            yield self._answer()

    def finish(self) -> Iterator[Chunk]:
        while self._held > self._answered:
            yield self._answer()

    def _answer(self) -> Chunk:
        held, first = joined(self._chunks), self._answered
        stop = min(first + BLOCK, self._held)
        responses = self._run(held.rows[: stop + self._reach].swapaxes(0, 1)).swapaxes(0, 1)
        known_s = held.known_s.take(np.arange(first, stop) + self._reach, mode="clip")
        self._chunks = [held.take(slice(forgotten := max(0, stop - self._reach), None))]
        self._held, self._answered = self._held - forgotten, stop - forgotten
        return held.take(slice(first, stop))._replace(rows=responses[first:stop], known_s=known_s)
