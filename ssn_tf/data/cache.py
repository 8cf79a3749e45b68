"""Where training finds a video's features: in a cache of an encoder's, or in the user's files."""

import contextlib
import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO, NamedTuple, Protocol, cast

import numpy as np

from ssn_tf.core.boxes import WHOLE_PICTURE, Box, centres, uncropped
from ssn_tf.core.errors import progress
from ssn_tf.core.io import atomic_write, fingerprint
from ssn_tf.core.iterators import prefetched
from ssn_tf.core.segments import Segments, iou
from ssn_tf.data.augment import augment_video, empty_pictures
from ssn_tf.data.dataset import VideoRecord
from ssn_tf.data.records import Shard
from ssn_tf.data.staging import CONDITIONS, Stage, Staging
from ssn_tf.runtime.responses import Encoded, SnippetEncoder
from ssn_tf.video.features import OPEN_FILES, FeatureFile
from ssn_tf.video.sampling import SUBJECT, Sampling, Snippet, make_snippets

Rows = np.ndarray | FeatureFile  # [rows, D], read from disk only where it is looked at.

_BATCH = 64
_CHUNK = 1024
_FRAMES_FOR_EMPTY = 12
_AT_THE_SAME_TIME = 0.2  # A tIoU.

EMPTY_PICTURES, EMPTY_ROWS = 16, 2  # From each video, and of each picture.


class View(NamedTuple):
    """One version of a video, of one of these kinds:

    - near: as its own camera might have seen it. Number 0 is the video as `detect` sees it.
    - wide: as some other camera might have. It has the subject modality alone.
    - empty: still pictures from it, in which nothing happens.
    - one of `CONDITIONS`, for validation.
    """

    kind: str
    number: int = 0


PLAIN, EMPTY = View("near"), View("empty")


@dataclasses.dataclass(frozen=True)
class Subjects:
    """Whose the rows of a view are. Row 0 stands for an unused slot."""

    table: np.ndarray  # [snippets, slots, 5], as in `Snippet`.
    place: np.ndarray  # The box that the video itself fills.

    @functools.cached_property
    def rows(self) -> np.ndarray:
        """[snippets, slots]."""
        is_used = self.table[..., 4] > 0
        return np.cumsum(is_used, dtype=np.int32).reshape(is_used.shape) * is_used

    def actors(self, actions: Segments) -> np.ndarray:
        """Each action's slot. Labels have no boxes, so it is the one that moves most during it.

        Two actions of one class at the same time must be two subjects', if there are two.
        """
        slots = np.full(len(actions), -1)
        for number, span in enumerate(actions.spans):
            table = self.table[min(int(span[0]), len(self.table) - 1) : int(np.ceil(span[1]))]
            points = centres(table[..., :4])
            is_inside = ((self.place[:2] <= points) & (points <= self.place[2:])).all(axis=-1)
            motion = (table[..., 4] * (is_inside + 1e-9)).sum(axis=0)
            is_twin = (actions.classes == actions.classes[number]) & (slots >= 0)
            motion[slots[is_twin & (iou(actions.spans, span) > _AT_THE_SAME_TIME)]] *= 1e-3
            slots[number] = motion.argmax()
        return slots


class FeatureStore(Protocol):
    def fill(self, wanted: Sequence[tuple[VideoRecord, View]]) -> None:
        """Makes these pairs ready for `load` and `subjects`."""

    def load(self, video: VideoRecord, view: View = PLAIN) -> Rows:
        """A row a snippet, unless the view has `subjects`."""

    def subjects(self, video: VideoRecord, view: View) -> Subjects | None: ...

    def read(self, video: VideoRecord, view: View = PLAIN) -> Iterator[Encoded]:
        """In order, as float32. The view need not have been filled, and is not kept."""


class FeatureFiles:
    """The user's own, which have one view."""

    def fill(self, wanted: Sequence[tuple[VideoRecord, View]]) -> None:
        """They are ready as they are."""

    def load(self, video: VideoRecord, view: View = PLAIN) -> Rows:
        return cast(FeatureFile, video.source)

    def subjects(self, video: VideoRecord, view: View) -> None:
        return None

    def read(self, video: VideoRecord, view: View = PLAIN) -> Iterator[Encoded]:
        return (Encoded(rows[:, None]) for rows in in_chunks(self.load(video)))


@dataclasses.dataclass(frozen=True)
class FeatureCache:
    """One float16 file for each view of each video, and beside it any `Subjects`."""

    folder: Path
    encode: Callable[[Sequence[str], np.ndarray], np.ndarray]  # Pixels of these modalities.
    encoder_id: str  # Changes when the outputs of `encode` would.
    sampling: Sampling
    modalities: tuple[str, ...]
    seed: int

    def fill(self, wanted: Sequence[tuple[VideoRecord, View]]) -> None:
        missing = [pair for pair in wanted if not self._path(*pair).exists()]
        total = sum(itertools.starmap(_length, missing))
        with progress("Encoding", "snippet", total=total) as bar:
            for video, view in missing:
                self._write(video, view, bar.update)

    def load(self, video: VideoRecord, view: View = PLAIN) -> Rows:
        return _opened(self._path(video, view))

    def subjects(self, video: VideoRecord, view: View) -> Subjects | None:
        return _subjects(self._path(video, view)) if self._has_subjects(view) else None

    def read(self, video: VideoRecord, view: View = PLAIN) -> Iterator[Encoded]:
        if not self._path(video, view).exists():
            encode = functools.partial(self.encode, self._modalities(view))
            with contextlib.closing(prefetched(self._filmed(video, view)[0], _BATCH)) as batches:
                yield from map(SnippetEncoder(encode), batches)
        elif subjects := self.subjects(video, view):
            features = self.load(video, view)
            for first in range(0, len(subjects.table), _CHUNK):
                part = slice(first, first + _CHUNK)
                yield Encoded(features[subjects.rows[part]].astype("f"), subjects.table[part])
        else:
            yield from (Encoded(rows[:, None]) for rows in in_chunks(self.load(video, view)))

    def _path(self, video: VideoRecord, view: View) -> Path:
        seed = 0 if view == PLAIN else (self.seed, video.name)
        # Other movement is taken from between the actions.
        labels = 0 if view.kind in ("near", "empty") else video.labels.key
        made_from = video.snippets_key, self.encoder_id, self.modalities, tuple(view), seed, labels
        return self.folder / f"{fingerprint(*made_from)}.npy"

    def _modalities(self, view: View) -> tuple[str, ...]:
        return (SUBJECT,) if view.kind == "wide" else self.modalities

    def _has_subjects(self, view: View) -> bool:
        return SUBJECT in self.modalities and view != EMPTY

    def _write(self, video: VideoRecord, view: View, advance: Callable[[int], object]) -> None:
        path, (snippets, place) = self._path(video, view), self._filmed(video, view)
        tables, count = list[np.ndarray | None](), 0
        with (
            atomic_write(path) as draft,
            draft.open("wb") as file,
            contextlib.closing(prefetched(snippets, _BATCH)) as batches,
        ):
            for batch in batches:
                idle = [batch[0].idle] if self._has_subjects(view) and not count else []
                pixels = np.concatenate([*idle, *(snippet.pixels for snippet in batch)])
                rows = self.encode(self._modalities(view), pixels).astype("<f2")
                _append(file, rows, count := count + len(rows))
                tables += [snippet.subjects for snippet in batch if self._has_subjects(view)]
                advance(len(batch))
            if tables:
                with atomic_write(path.with_suffix(".npz")) as beside:
                    place_shown = uncropped(np.array(place), self.sampling.crop)
                    np.savez(beside, table=np.array(tables), place=place_shown)

    def _filmed(self, video: VideoRecord, view: View) -> tuple[Iterator[Snippet], Box]:
        """Its snippets, and the part of their picture that the video fills."""
        shard, sampling = cast(Shard, video.source), self.sampling
        modalities, place = self._modalities(view), WHOLE_PICTURE
        seeds = (int(fingerprint(name), 16) for name in (view.kind, video.name))
        rng, flow = np.random.default_rng([self.seed, view.number, *seeds]), "flow" in modalities
        if view == EMPTY:
            return self._empty(shard, rng), place
        samples = shard.read(flow)
        if view != PLAIN and view.kind not in CONDITIONS:
            samples = augment_video(samples, sampling.grid, view.number, rng, flow)
        if view.kind != "near":
            stage = Stage(video, CONDITIONS.get(view.kind) or Staging.random(rng), sampling, rng)
            samples, place = stage.film(samples), stage.place
        return make_snippets(samples, sampling, modalities), place

    def _empty(self, shard: Shard, rng: np.random.Generator) -> Iterator[Snippet]:
        moments = np.linspace(0, shard.snippets - 1, _FRAMES_FOR_EMPTY).astype(int).tolist()
        frames = shard.read_at(moments, "flow" in self.modalities)
        for still in itertools.islice(
            empty_pictures(frames, self.sampling.grid, rng), EMPTY_PICTURES
        ):
            snippets = make_snippets(still, self.sampling, self.modalities)
            for snippet in itertools.islice(snippets, 1, EMPTY_ROWS + 1):  # The first has no noise.
                yield dataclasses.replace(snippet, pixels=snippet.pixels[:1])


def _length(video: VideoRecord, view: View) -> int:
    return EMPTY_PICTURES * EMPTY_ROWS if view == EMPTY else video.source.snippets


def _append(file: BinaryIO, rows: np.ndarray, total: int) -> None:
    """NumPy pads the header of a .npy file, so that the first axis can grow in place."""
    file.seek(0)
    header = {"descr": rows.dtype.str, "fortran_order": False, "shape": (total, rows.shape[1])}
    np.lib.format.write_array_header_1_0(file, header)
    file.seek(0, 2)
    file.write(rows.tobytes())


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


@functools.lru_cache(maxsize=10 * OPEN_FILES)
def _subjects(features: Path) -> Subjects:
    with np.load(features.with_suffix(".npz")) as arrays:
        return Subjects(**arrays)


def in_chunks(rows: Rows) -> Iterator[np.ndarray]:
    for start in range(0, len(rows), _CHUNK):
        yield np.asarray(rows[start : start + _CHUNK], np.float32)
