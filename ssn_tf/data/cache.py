"""Where training finds a video's features: in a cache of an encoder's, or in the user's files."""

import contextlib
import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Protocol, cast

import numpy as np

from ssn_tf.core.errors import progress
from ssn_tf.core.io import atomic_write, fingerprint
from ssn_tf.core.iterators import prefetched
from ssn_tf.data.augment import augment_video, empty_pictures
from ssn_tf.data.dataset import VideoRecord
from ssn_tf.data.records import Shard
from ssn_tf.video.features import OPEN_FILES, FeatureFile
from ssn_tf.video.sampling import Sampling, Snippet, make_snippets

Rows = np.ndarray | FeatureFile  # [snippets, D], read from disk only where it is looked at.

_BATCH = 64
_CHUNK = 1024
_FRAMES_FOR_EMPTY = 12

EMPTY_VIEW = 2**32 - 1  # Not the video, but still pictures from it in which nothing happens.
EMPTY_PICTURES, EMPTY_ROWS = 16, 2  # From each video, and of each picture.


class FeatureStore(Protocol):
    """View 0 is the video as `detect` sees it. The others are altered at random."""

    def fill(self, wanted: Sequence[tuple[VideoRecord, int]]) -> None:
        """Makes these (video, view) pairs ready for `load`."""

    def load(self, video: VideoRecord, view: int = 0) -> Rows: ...

    def read(self, video: VideoRecord) -> Iterator[np.ndarray]:
        """View 0 in order, as float32 chunks. It need not have been filled, and is not kept."""


class FeatureFiles:
    """The user's own, which have one view."""

    def fill(self, wanted: Sequence[tuple[VideoRecord, int]]) -> None:
        """They are ready as they are."""

    def load(self, video: VideoRecord, view: int = 0) -> Rows:
        return cast(FeatureFile, video.source)

    def read(self, video: VideoRecord) -> Iterator[np.ndarray]:
        return _chunks(self.load(video))


@dataclasses.dataclass(frozen=True)
class FeatureCache:
    """One float16 file for each view of each video."""

    folder: Path
    encode: Callable[[np.ndarray], np.ndarray]
    encoder_id: str  # Changes when the outputs of `encode` would.
    sampling: Sampling
    modalities: tuple[str, ...]
    seed: int

    def fill(self, wanted: Sequence[tuple[VideoRecord, int]]) -> None:
        missing = [pair for pair in wanted if not self._path(*pair).exists()]
        total = sum(itertools.starmap(_length, missing))
        with progress("Encoding", "snippet", total=total) as bar:
            for video, view in missing:
                with atomic_write(self._path(video, view)) as draft, draft.open("wb") as file:
                    for rows in self._encoded(video, view):
                        if not file.tell():
                            shape = _length(video, view), rows.shape[1]
                            header = {"descr": "<f2", "fortran_order": False, "shape": shape}
                            np.lib.format.write_array_header_1_0(file, header)
                        file.write(rows.astype("<f2").tobytes())
                        bar.update(len(rows))

    def load(self, video: VideoRecord, view: int = 0) -> Rows:
        return _opened(self._path(video, view))

    def read(self, video: VideoRecord) -> Iterator[np.ndarray]:
        is_cached = self._path(video, 0).exists()
        return _chunks(self.load(video)) if is_cached else self._encoded(video, 0)

    def _path(self, video: VideoRecord, view: int) -> Path:
        seed = (self.seed, video.name) if view else 0
        made_from = video.snippets_key, self.encoder_id, self.modalities, view, seed
        return self.folder / f"{fingerprint(*made_from)}.npy"

    def _encoded(self, video: VideoRecord, view: int) -> Iterator[np.ndarray]:
        pixels = (snippet.pixels for snippet in self._snippets(video, view))
        with contextlib.closing(prefetched(pixels, _BATCH)) as batches:
            yield from (self.encode(np.stack(batch)) for batch in batches)

    def _snippets(self, video: VideoRecord, view: int) -> Iterator[Snippet]:
        shard, sampling, flow = cast(Shard, video.source), self.sampling, "flow" in self.modalities
        rng = np.random.default_rng([self.seed, view, int(fingerprint(video.name), 16)])
        if view == EMPTY_VIEW:
            moments = np.linspace(0, shard.snippets - 1, _FRAMES_FOR_EMPTY).astype(int).tolist()
            stills = empty_pictures(shard.read_at(moments, flow), sampling.grid, rng)
            for still in itertools.islice(stills, EMPTY_PICTURES):
                snippets = make_snippets(still, sampling, self.modalities)
                yield from itertools.islice(snippets, 1, EMPTY_ROWS + 1)  # The first has no noise.
            return
        samples = shard.read(flow)
        if view:
            samples = augment_video(samples, sampling.grid, view, rng, flow)
        yield from make_snippets(samples, sampling, self.modalities)


def _length(video: VideoRecord, view: int) -> int:
    return EMPTY_PICTURES * EMPTY_ROWS if view == EMPTY_VIEW else video.source.snippets


def statistics(chunks: Iterator[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Each channel's mean and standard deviation, over chunks [N, D]."""
    count, moments = 0, 0.0
    for chunk in chunks:
        rows = chunk.astype(float)
        count, moments = count + len(rows), moments + np.stack([rows.sum(0), (rows**2).sum(0)])
    mean, square = np.divide(moments, count)
    return mean, np.sqrt(np.maximum(square - mean**2, 0))


@functools.lru_cache(maxsize=OPEN_FILES)
def _opened(path: Path) -> np.ndarray:
    return np.asarray(np.load(path, mmap_mode="r"))


def _chunks(rows: Rows) -> Iterator[np.ndarray]:
    for start in range(0, len(rows), _CHUNK):
        yield np.asarray(rows[start : start + _CHUNK], np.float32)
