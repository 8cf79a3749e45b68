"""Training examples for the dense step: a window of features, and candidates inside it.

A window is cut from a tape of videos spliced in random order, each at a different speed.
So neither an action's position in its video nor the video's edges can be learnt. Some of the
tape is empty pictures, so that a set with hardly any background still teaches what is no action.
Where a video has several subjects, the tape follows one, and has only that one's actions.
"""

import bisect
import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ssn_tf.core.anchors import POSITIVE_IOU, AnchorGrid
from ssn_tf.core.segments import Segments, iou, regression_targets
from ssn_tf.data.augment import is_mirrored
from ssn_tf.data.cache import EMPTY, EMPTY_PICTURES, EMPTY_ROWS, FeatureStore, Rows, Subjects, View
from ssn_tf.data.dataset import Example, VideoRecord

_SHORTEST_WINDOW = 128
_EMPTY_SHARE = 0.1  # Of the windows.
_EMPTY_PER_WINDOW = 3
_BLENDED_SHARE = 0.6  # Of the windows, if any are.
_WANDERING = (2, 16)  # Snippets from one share of a blend to the next.


class Distortion(NamedTuple):
    dropout: float  # The share of the features that a window hides.
    blend: float  # The largest share of another window that is mixed in.
    stretch: float  # The most that a video is slowed down or sped up by.


@dataclasses.dataclass(frozen=True)
class _Piece:
    """Part of a video, from its snippet `first`, which takes up `length` snippets of the tape."""

    features: Rows  # The whole view's.
    rows: np.ndarray | None  # For each snippet, the subject's row of them.
    first: int
    stretch: float
    length: int
    actions: Segments
    mirrored: bool

    def place(
        self, start: int, window: np.ndarray, mirrored: np.ndarray, columns: slice
    ) -> Segments:
        """Writes its rows into the window from `start`, and returns its actions there."""
        rows = np.arange(max(start, 0), min(start + self.length, len(window)))
        source = (self.first + (rows - start + 0.5) / self.stretch).astype(int)
        if self.rows is not None:
            source = self.rows.take(source, mode="clip")
        window[rows] = self.features[np.minimum(source, len(self.features) - 1)][:, columns]
        mirrored[rows] = self.mirrored
        spans = (self.actions.spans - self.first) * self.stretch + start
        return dataclasses.replace(self.actions, spans=spans)


class WindowSampler:
    """Example `index` depends on the seed and that index alone."""

    def __init__(
        self,
        videos: Sequence[VideoRecord],
        classes: int,
        store: FeatureStore,
        views: Sequence[View],
        columns: slice,
        anchors: AnchorGrid,
        candidates: int,
        distortion: Distortion,
        seed: int,
    ) -> None:
        """`columns` are the features to take. They must be the same ones in every view."""
        self._videos, self._store, self._columns = videos, store, columns
        self._views, self._has_empty_view = [v for v in views if v != EMPTY], EMPTY in views
        self._classes, self._seed = classes, seed
        self._dropout, self._blend, self._stretch = distortion
        self._length = max(_SHORTEST_WINDOW, anchors.reach)
        self._candidates, self._drawn = anchors.candidates(1, self._length), candidates
        self._known = [(video, *span) for video in videos for span in video.known]
        self._ends = np.cumsum([stop - first for _, first, stop in self._known]).tolist()
        first_row = store.load(videos[0])[:1][:, columns]
        self._feature_size, self._dtype = first_row.shape[1], first_row.dtype
        self._known_actors: dict[tuple[str, View], np.ndarray] = {}
        by_class: dict[int, list[tuple[VideoRecord, int]]] = {}
        for video in videos:
            for action, label in enumerate(video.actions.classes.tolist()):
                by_class.setdefault(label, []).append((video, action))
        self._actions = [by_class[label] for label in sorted(by_class)]  # A fold may lack a class.

    def example(self, index: int) -> Example:
        """What `Branch.call` and `dense_losses` take, without the batch axis."""
        rng = np.random.default_rng([self._seed, index])
        features, mirrored, actions = self._window(rng)
        if self._blend and rng.random() < _BLENDED_SHARE:
            features = self._blended(features, rng)
        # Whole channels are dropped: neighbouring snippets would make up for single values.
        keep = (rng.random((1, self._feature_size)) >= self._dropout) / (1 - self._dropout)

        overlaps = iou(self._candidates[:, None], actions.spans)
        best = overlaps.max(axis=1, initial=0)
        # Background, partial and good candidates are drawn equally, from the pools that have any.
        pools = (best > 0).astype(int) + (best >= POSITIVE_IOU)
        weights = 1 / np.bincount(pools)[pools]
        chosen = rng.choice(len(pools), self._drawn, p=weights / weights.sum())
        spans, overlaps = self._candidates[chosen], overlaps[chosen]

        ious = np.zeros((self._drawn, self._classes))
        targets = np.zeros((*ious.shape, 2))
        present, middles = np.zeros((self._length, self._classes)), np.arange(self._length) + 0.5
        for label in np.unique(actions.classes):
            of_class = actions.classes == label
            ious[:, label] = overlaps[:, of_class].max(axis=1)
            nearest = actions.spans[of_class][overlaps[:, of_class].argmax(axis=1)]
            targets[:, label] = regression_targets(spans, nearest)
            starts, ends = actions.spans[of_class].T[..., None]
            present[:, label] = ((starts <= middles) & (middles < ends)).any(axis=0)
        rest = {
            "mirrored": mirrored,
            "keep": keep,
            "spans": spans,
            "ious": ious,
            "targets": targets,
            "present": present,
        }
        return {"features": features} | {name: value.astype("f") for name, value in rest.items()}

    def _blended(self, features: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """With another window, by a share that wanders.

        So the temporal model learns to weigh many snippets, which it must where they are less sure.
        """
        knots = rng.uniform(0, self._blend, max(2, round(self._length / rng.uniform(*_WANDERING))))
        shares = np.interp(np.linspace(0, len(knots) - 1, self._length), range(len(knots)), knots)
        ours, other = features.astype("f"), self._window(rng)[0].astype("f")
        return (ours + shares.astype("f")[:, None] * (other - ours)).astype(self._dtype)

    def _window(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, Segments]:
        """Half of the windows hold an action of a random class, and half a random moment."""
        if self._has_empty_view and rng.random() < _EMPTY_SHARE:
            return self._empty_window(rng), np.zeros((self._length, 1)), Segments.empty()
        action = None
        if rng.random() < 0.5:
            of_class = self._actions[int(rng.integers(len(self._actions)))]
            video, action = of_class[rng.integers(len(of_class))]
            moment = video.actions.spans[action].mean()
        else:
            video, first, stop = self._known[
                bisect.bisect(self._ends, rng.integers(self._ends[-1]))
            ]
            moment = rng.uniform(first, stop)
        window = np.zeros((self._length, self._feature_size), self._dtype)
        mirrored = np.zeros((self._length, 1))
        piece = self._piece(video, rng, moment, action)
        start = int(rng.integers(self._length)) - int((moment - piece.first) * piece.stretch)
        tape = window, mirrored, self._columns
        placed, end = [piece.place(start, *tape)], start + piece.length
        while start > 0 or end < self._length:
            piece = self._piece(self._videos[int(rng.integers(len(self._videos)))], rng)
            if start > 0:
                start -= piece.length
                placed.append(piece.place(start, *tape))
            else:
                placed.append(piece.place(end, *tape))
                end += piece.length
        actions = Segments.concatenate(placed)
        inside = (actions.spans[:, 1] > 0) & (actions.spans[:, 0] < self._length)
        return window, mirrored, actions[inside]

    def _empty_window(self, rng: np.random.Generator) -> np.ndarray:
        """A few empty pictures, one after another."""
        pieces = []
        for length in rng.multinomial(self._length, rng.dirichlet(np.ones(_EMPTY_PER_WINDOW))):
            rows = self._store.load(self._videos[int(rng.integers(len(self._videos)))], EMPTY)
            first = rng.integers(EMPTY_PICTURES) * EMPTY_ROWS
            pieces.append(rows[first + rng.integers(EMPTY_ROWS, size=length)][:, self._columns])
        return np.concatenate(pieces)

    def _piece(
        self,
        video: VideoRecord,
        rng: np.random.Generator,
        including: float | None = None,
        action: int | None = None,
    ) -> _Piece:
        """A view of a labelled span, which may have lost some background before and after.

        Its subject is the one who does that `action`, or else any that is there at some moment.
        """
        first, stop = _known_span(video, rng, including)
        middles = video.actions.spans.mean(axis=1)
        is_shown = (first <= middles) & (middles < stop)
        needed = np.append(video.actions.spans[is_shown], [] if including is None else including)
        if len(needed) and rng.random() < 0.5:
            first = int(rng.uniform(first, max(first, needed.min())))
            stop = int(np.ceil(rng.uniform(min(needed.max(), stop), stop)))
        stretch = self._stretch ** rng.uniform(-1, 1)
        view = self._views[int(rng.integers(len(self._views)))]
        rows, length = None, max(1, round((stop - first) * stretch))
        if subjects := self._store.subjects(video, view):
            actors = self._actors(video, view, subjects)
            moment = rng.uniform(first, stop) if including is None else including
            there = np.flatnonzero(subjects.rows.take(int(moment), axis=0, mode="clip"))
            slot = there[rng.integers(len(there))] if action is None else actors[action]
            rows, is_shown = subjects.rows[:, slot], is_shown & (actors == slot)
        features, actions = self._store.load(video, view), video.actions[is_shown]
        return _Piece(features, rows, first, stretch, length, actions, is_mirrored(view.number))

    def _actors(self, video: VideoRecord, view: View, subjects: Subjects) -> np.ndarray:
        if (key := (video.name, view)) not in self._known_actors:
            self._known_actors[key] = subjects.actors(video.actions)
        return self._known_actors[key]


def _known_span(
    video: VideoRecord, rng: np.random.Generator, including: float | None
) -> tuple[int, int]:
    """The labelled span around a moment, or else one drawn by its length."""
    known = video.known
    if including is not None:
        return known[max(0, bisect.bisect(known, including, key=lambda span: span[0]) - 1)]
    if len(known) == 1:
        return known[0]
    return known[rng.choice(len(known), p=np.diff(known)[:, 0] / video.known_snippets)]
