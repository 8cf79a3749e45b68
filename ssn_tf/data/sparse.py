"""Training examples for the sparse step: one proposal, seen through a few snippets (section 4)."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Literal, cast

import numpy as np

from ssn_tf.core.errors import log, progress
from ssn_tf.core.pyramid import Pyramid
from ssn_tf.core.segments import Segments, iou, overlap, regression_targets
from ssn_tf.data.augment import random_augmentation
from ssn_tf.data.cache import FeatureStore, View
from ssn_tf.data.dataset import Example, VideoRecord
from ssn_tf.data.records import Shard
from ssn_tf.video.sampling import Sampling, make_snippets

Kind = Literal["positive", "background", "incomplete"]
# Reads some snippets of a video, altered at random, as pixels [N, H, W, C] or features [N, D].
Reader = Callable[[VideoRecord, np.ndarray, np.random.Generator], np.ndarray]

_VIDEOS_IN_MEMORY = 256
_POSITIVE_IOU = 0.7
_INCOMPLETE_IOU, _INCOMPLETE_INSIDE = 0.3, 0.8


@dataclasses.dataclass(frozen=True)
class Pool:
    """One video's proposals of one kind."""

    video: VideoRecord
    spans: np.ndarray  # [N, 2]
    actions: np.ndarray  # [N]: the action that each is of. Unused for background.


def sort_proposals(video: VideoRecord, proposals: np.ndarray) -> dict[Kind, Pool]:
    """Sorts proposals [N, 2] by section 3.3. Those of no kind go unused.

    The actions are positives too. A pool that would be empty is made from the labels: the gaps
    between the actions are background, and each quarter of an action is incomplete.
    """
    actions, known = video.actions.spans, np.array(video.known)
    around = known[overlap(proposals[:, None], known).argmax(axis=1)]
    proposals = np.clip(proposals, around[:, :1], around[:, 1:])
    pools = _sorted(video, np.vstack([actions, proposals[proposals[:, 1] > proposals[:, 0]]]))
    unknown = np.stack([known[:-1, 1], known[1:, 0]], -1)
    starts, ends = np.sort(np.vstack([actions, unknown]), axis=0).T
    gaps = np.stack([np.append(known[0, 0], ends), np.append(starts, known[-1, 1])], -1)
    borders = np.linspace(actions[:, 0], actions[:, 1], 5, axis=-1)
    quarters = np.stack([borders[:, :-1], borders[:, 1:]], -1).reshape(-1, 2)
    spare = _sorted(video, np.vstack([gaps[gaps[:, 1] - gaps[:, 0] >= 1], quarters]))
    return {kind: pool if len(pool.spans) else spare[kind] for kind, pool in pools.items()}


def _sorted(video: VideoRecord, spans: np.ndarray) -> dict[Kind, Pool]:
    truths = np.vstack([video.actions.spans, [-2, -1]])  # The last is for a video that has none.
    ious, inside = iou(spans[:, None], truths), overlap(spans[:, None], truths) / np.diff(spans)
    best, most_inside = ious.max(axis=1), inside.max(axis=1)
    tests: dict[Kind, tuple[np.ndarray, np.ndarray]] = {
        "positive": (best >= _POSITIVE_IOU, ious),
        "background": (best == 0, ious),
        "incomplete": ((best < _INCOMPLETE_IOU) & (most_inside >= _INCOMPLETE_INSIDE), inside),
    }
    return {
        kind: Pool(video, spans[passed], closeness[passed].argmax(axis=1))
        for kind, (passed, closeness) in tests.items()
    }


class ProposalSampler:
    """Example `index` depends on the seed and that index alone. Its kind goes by `mix`, in turn."""

    def __init__(
        self,
        videos: Sequence[VideoRecord],
        proposals: Callable[[VideoRecord], np.ndarray],
        mix: Sequence[Kind],
        segments: int,
        pyramid: Pyramid,
        look_ahead: int,
        seed: int,
    ) -> None:
        self._segments, self._pyramid, self._look_ahead = segments, pyramid, look_ahead
        self._seed = seed
        self._pools_of = functools.lru_cache(_VIDEOS_IN_MEMORY)(
            lambda number: sort_proposals(videos[number], proposals(videos[number]))
        )
        self._holders: dict[Kind, list[int]] = {kind: [] for kind in mix}  # The videos with any.
        for number in progress("Sorting proposals", "video", range(len(videos))):
            for kind, holders in self._holders.items():
                holders += [number] * bool(len(self._pools_of(number)[kind].spans))
        for kind in (kind for kind, holders in self._holders.items() if not holders):
            log.warning(f"No training video has a span that is {kind}, so none is learnt.")
        self._mix: list[Kind] = [kind if self._holders[kind] else "positive" for kind in mix]

    def example(self, read: Reader, feature_size: int, dropout: float, index: int) -> Example:
        """What `Branch.call` and `sparse_losses` take, without the batch axis."""
        rng, kind = np.random.default_rng([self._seed, index]), self._mix[index % len(self._mix)]
        pool = self._pools_of(self._holders[kind][rng.integers(len(self._holders[kind]))])[kind]
        chosen = rng.integers(len(pool.spans))
        span, label, target = pool.spans[chosen], 0, np.zeros(2)
        if kind != "background":
            action: Segments = pool.video.actions[pool.actions[chosen, None]]
            label, target = action.classes[0] + 1, regression_targets(span, action.spans[0])

        parts = self._pyramid.parts(span, self._look_ahead)
        borders = np.linspace(parts.min(), parts.max(), self._segments + 1)
        snippets = np.floor(rng.uniform(borders[:-1], borders[1:])).astype(int)
        # Outside the video, the nearest snippet is read, and dropout's mask turns it to zero.
        inside = np.clip(snippets, 0, pool.video.source.snippets - 1)
        keep = rng.random((self._segments, feature_size), np.float32) >= dropout
        values = {
            "keep": keep * (inside == snippets)[:, None] / np.float32(1 - dropout),
            # From the first border, so that float32 is exact enough late in a long video.
            "borders": borders - borders[0],
            "spans": span[None] - borders[0],
            "complete": kind == "positive",
            "targets": target,
        }
        floats = {name: np.asarray(value, np.float32) for name, value in values.items()}
        inputs = read(pool.video, inside, rng)
        return {"inputs": inputs, "label": np.array(label, np.int32), **floats}


@dataclasses.dataclass(frozen=True)
class PixelReader:
    """Decodes only those records, and for a frame difference the ones before them."""

    sampling: Sampling
    modality: str
    mirror: bool

    def __call__(
        self, video: VideoRecord, snippets: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        alter = random_augmentation(rng, mirrored=self.mirror and rng.random() < 0.5)
        back = int(self.modality == "difference")
        needed = {index: range(max(0, index - back), index + 1) for index in snippets.tolist()}
        records = sorted({record for indices in needed.values() for record in indices})
        read = cast(Shard, video.source).read_at(records, flow=self.modality == "flow")
        samples = dict(zip(records, map(alter, read), strict=True))
        pixels = {}
        for index, indices in needed.items():
            run = [samples[record] for record in indices]
            *_, last = make_snippets(run, self.sampling, [self.modality])
            pixels[index] = last.pixels[0]
        return np.stack([pixels[index] for index in snippets.tolist()])


@dataclasses.dataclass(frozen=True)
class FeatureReader:
    store: FeatureStore
    views: Sequence[View]
    columns: np.ndarray  # One encoder's share of the store's features.

    def __call__(
        self, video: VideoRecord, snippets: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        rows = self.store.load(video, self.views[int(rng.integers(len(self.views)))])
        return np.asarray(rows[snippets])[:, self.columns]
