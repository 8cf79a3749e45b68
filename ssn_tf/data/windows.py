"""Training examples for the dense step: a window of features, and candidates inside it.

A window is cut from a tape of videos spliced in random order, each at a slightly different speed.
So neither an action's position in its video nor the video's edges can be learnt.
"""

import bisect
import dataclasses
from collections.abc import Sequence

import numpy as np

from ssn_tf.core.geometry import Geometry
from ssn_tf.core.segments import Segments, iou, regression_targets
from ssn_tf.data.batches import Example
from ssn_tf.data.corpus import Clip
from ssn_tf.data.features import FeatureStore, Rows
from ssn_tf.data.views import is_mirrored

POSITIVE_IOU = 0.5

_SHORTEST_WINDOW = 128
_CANDIDATES = 128
_LARGEST_STRETCH = 1.22


@dataclasses.dataclass(frozen=True)
class _Piece:
    """Part of a video, from its snippet `first`, which takes up `length` snippets of the tape."""

    features: Rows  # The whole video's.
    first: int
    stretch: float
    length: int
    actions: Segments
    mirrored: bool

    def place(self, start: int, window: np.ndarray, mirrored: np.ndarray) -> Segments:
        """Writes its rows into the window from `start`, and returns its actions there."""
        rows = np.arange(max(start, 0), min(start + self.length, len(window)))
        source = (self.first + (rows - start + 0.5) / self.stretch).astype(int)
        window[rows] = self.features[np.minimum(source, len(self.features) - 1)]
        mirrored[rows] = self.mirrored
        spans = (self.actions.spans - self.first) * self.stretch + start
        return dataclasses.replace(self.actions, spans=spans)


class WindowSampler:
    """Example `index` depends on the seed and that index alone."""

    def __init__(
        self,
        clips: Sequence[Clip],
        store: FeatureStore,
        views: int,
        geometry: Geometry,
        dropout: float,
        seed: int,
    ) -> None:
        self._clips, self._store, self._views = clips, store, views
        self._dropout, self._seed = dropout, seed
        self._length = max(_SHORTEST_WINDOW, geometry.reach)
        self._candidates = geometry.candidates(1, self._length)
        self._ends = np.cumsum([clip.known[1] - clip.known[0] for clip in clips]).tolist()
        first_row = store.load(clips[0])[:1]
        self._feature_size, self._dtype = first_row.shape[1], first_row.dtype
        self._centres: dict[int, list[tuple[Clip, float]]] = {}  # By class.
        for clip in clips:
            for label, span in zip(clip.actions.classes.tolist(), clip.actions.spans, strict=True):
                self._centres.setdefault(label, []).append((clip, span.mean()))

    def example(self, index: int) -> Example:
        """What `Branch.call` and `dense_losses` take, without the batch axis."""
        rng = np.random.default_rng([self._seed, index])
        features, mirrored, actions = self._window(rng)
        # Whole channels are dropped: neighbouring snippets would make up for single values.
        keep = (rng.random((1, self._feature_size)) >= self._dropout) / (1 - self._dropout)

        overlaps = iou(self._candidates[:, None], actions.spans)
        best = overlaps.max(axis=1, initial=0)
        # Background, partial and good candidates are drawn equally, from the pools that have any.
        pools = (best > 0).astype(int) + (best >= POSITIVE_IOU)
        weights = 1 / np.bincount(pools)[pools]
        chosen = rng.choice(len(pools), _CANDIDATES, p=weights / weights.sum())
        spans, overlaps = self._candidates[chosen], overlaps[chosen]

        ious = np.zeros((_CANDIDATES, len(self._centres)))
        targets = np.zeros((*ious.shape, 2))
        for label in np.unique(actions.classes):
            own = actions.classes == label
            ious[:, label] = overlaps[:, own].max(axis=1)
            nearest = actions.spans[own][overlaps[:, own].argmax(axis=1)]
            targets[:, label] = regression_targets(spans, nearest)
        rest = {
            "mirrored": mirrored,
            "keep": keep,
            "spans": spans,
            "ious": ious,
            "targets": targets,
        }
        return {"features": features} | {name: value.astype("f") for name, value in rest.items()}

    def _window(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, Segments]:
        """Half of the windows hold an action of a random class, and half a random moment."""
        if rng.random() < 0.5:
            centres = self._centres[int(rng.integers(len(self._centres)))]
            clip, moment = centres[rng.integers(len(centres))]
        else:
            clip = self._clips[bisect.bisect(self._ends, rng.integers(self._ends[-1]))]
            moment = rng.uniform(*clip.known)
        window = np.zeros((self._length, self._feature_size), self._dtype)
        mirrored = np.zeros((self._length, 1))
        piece = self._piece(clip, rng, including=moment)
        start = int(rng.integers(self._length)) - int((moment - piece.first) * piece.stretch)
        placed, end = [piece.place(start, window, mirrored)], start + piece.length
        while start > 0 or end < self._length:
            piece = self._piece(self._clips[int(rng.integers(len(self._clips)))], rng)
            if start > 0:
                start -= piece.length
                placed.append(piece.place(start, window, mirrored))
            else:
                placed.append(piece.place(end, window, mirrored))
                end += piece.length
        actions = Segments.concatenate(placed)
        inside = (actions.spans[:, 1] > 0) & (actions.spans[:, 0] < self._length)
        return window, mirrored, actions[inside]

    def _piece(
        self, clip: Clip, rng: np.random.Generator, including: float | None = None
    ) -> _Piece:
        """A view of a video which may have lost some of the background before and after."""
        first, stop = clip.known
        needed = np.append(clip.actions.spans, [] if including is None else including)
        if len(needed) and rng.random() < 0.5:
            first = int(rng.uniform(first, max(first, needed.min())))
            stop = int(np.ceil(rng.uniform(min(needed.max(), stop), stop)))
        stretch = _LARGEST_STRETCH ** rng.uniform(-1, 1)
        view, length = int(rng.integers(self._views)), max(1, round((stop - first) * stretch))
        features = self._store.load(clip, view)
        return _Piece(features, first, stretch, length, clip.actions, is_mirrored(view))
