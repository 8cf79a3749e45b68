"""Generated footage for the demo and for a bundle's self-check."""

import dataclasses
import itertools
from collections.abc import Iterator

import cv2
import numpy as np

from ssn_tf.video.decode import Frame

ACTIONS = ("jump", "spin", "swell")

_WIDTH, _HEIGHT = 160, 120


@dataclasses.dataclass(frozen=True)
class Scene:
    """A box that drifts about, and now and then acts."""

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


def cluttered_frames(seed: int, side: int, steps: int, step_s: float) -> Iterator[Frame]:
    """Overlapping discs of every size, which have the statistics of a photograph. A few move."""
    rng, count = np.random.default_rng(seed), 400
    radii = side * 0.3 * np.arange(1, count + 1) ** -0.55
    centres, colours = rng.uniform(0, side, (count, 2)), rng.normal(0, 10, (count, 3))
    colours += rng.uniform(60, 160) + rng.normal(0, rng.uniform(15, 45), (count, 1))
    is_moving = np.linalg.norm(centres - centres[0], axis=1) < side * rng.uniform(0.1, 0.35)
    moves = is_moving[:, None] * rng.normal(0, side * rng.uniform(0.005, 0.05), (count, 2))
    for step in range(steps + 1):
        picture = np.full((side, side, 3), colours[-1].clip(0, 255), np.uint8)
        places = (16 * (centres + moves * step / steps)).astype(int).tolist()
        for place, radius, colour in zip(places, radii, colours.tolist(), strict=True):
            cv2.circle(picture, place, int(16 * radius), colour, cv2.FILLED, cv2.LINE_AA, 4)
        yield Frame(step * step_s, (step + 1) * step_s, cv2.GaussianBlur(picture, (3, 3), 0).view)
