"""Generated footage for the demo: a box that drifts about, and now and then acts."""

import dataclasses
import itertools
from collections.abc import Iterator

import cv2
import numpy as np

ACTIONS = ("jump", "spin", "swell")

_WIDTH, _HEIGHT = 160, 120


@dataclasses.dataclass(frozen=True)
class Scene:
    seed: int
    duration_s: float
    actions: tuple[tuple[str, float, float], ...]  # Label, start and end in seconds.

    @classmethod
    def random(cls, seed: int, duration_s: float) -> "Scene":
        rng, actions = np.random.default_rng(seed), []
        labels = (str(label) for _ in itertools.count() for label in rng.permutation(ACTIONS))
        start_s = rng.uniform(0.5, 2.5)
        while (end_s := start_s + rng.uniform(1.2, 2.6)) < duration_s - 0.5:
            actions.append((next(labels), round(start_s, 2), round(end_s, 2)))
            start_s = end_s + rng.uniform(0.7, 3.5)
        return cls(seed, duration_s, tuple(actions))

    def pictures(self, fps: float) -> Iterator[np.ndarray]:
        rng = np.random.default_rng([self.seed, 1])
        background = cv2.resize(rng.integers(30, 120, (6, 8, 3), np.uint8), (_WIDTH, _HEIGHT))
        colour, phase = rng.integers(170, 256, 3).tolist(), rng.uniform(0, 2 * np.pi)
        for time_s in np.arange(round(self.duration_s * fps)) / fps:
            done = dict.fromkeys(ACTIONS, 0.0)
            for label, start_s, end_s in self.actions:
                if start_s <= time_s < end_s:
                    done[label] = (time_s - start_s) / (end_s - start_s)
            x = _WIDTH * (0.5 + 0.25 * np.sin(0.3 * time_s + phase))
            y = _HEIGHT * (0.7 - 0.5 * np.sin(np.pi * done["jump"]))
            side = 24 * (1 + 1.3 * np.sin(np.pi * done["swell"]))
            corners = cv2.boxPoints(((x, y), (1.5 * side, side), 360 * done["spin"]))
            picture = background.copy()
            cv2.fillConvexPoly(picture, (corners * 16).astype(np.int32), colour, cv2.LINE_AA, 4)
            yield picture
