"""Features that were made elsewhere: a .npy file [time, D] a video, read on the snippet grid."""

import dataclasses
import functools
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ssn_tf.core.errors import InputError, require
from ssn_tf.core.grid import Gaps, Grid
from ssn_tf.core.io import Named, content_id
from ssn_tf.video.discovery import Source, find_feature_files, is_feature_file, is_url
from ssn_tf.video.sampling import InputKind, Snippet

FEATURE_MODALITY = "features"
OPEN_FILES = 200  # Opening one takes longer than making an example. macOS allows 256.
_ROWS_AT_ONCE = 256


@dataclasses.dataclass(frozen=True)
class FeatureTiming(InputKind):
    """When each row of a file was seen. Without a stride, they come at `rate_hz`.

    With one, it is made from the frames [i * stride, i * stride + window), and the rows are
    interpolated to `rate_hz`. Either way, the model's snippets may be means of several.
    """

    stride: int | None = None
    window: int | None = None
    pooled: int = 1

    @property
    def grid(self) -> Grid:
        return Grid(self.rate_hz / self.pooled)

    @property
    def key(self) -> Named:
        return Named("FeatureTiming", **vars(self))

    def find(self, folder: Path) -> dict[str, Path]:
        return find_feature_files(folder)

    def check(self, name: str) -> None:
        require(
            is_feature_file(name) and not is_url(name),
            f"{name} is not a .npy file, and this model was trained on features. Give features "
            "that were made in the same way.",
        )

    def read(self, source: Source, modalities: Sequence[str], **settings: Any) -> Iterator[Snippet]:
        file, size = FeatureFile.open(Path(source), self, settings["fps"]), settings["feature_size"]
        require(
            file.size == size,
            f"{source} has {file.size} features a row, but the model takes [time, {size}].",
        )
        return file.inputs(self, modalities)

    def modalities(self, asked: tuple[str, ...]) -> tuple[str, ...]:
        return (FEATURE_MODALITY,)


@dataclasses.dataclass(frozen=True)
class FeatureFile:
    """Reads from disk only the snippets that it is asked for."""

    path: Path
    modified_ns: int
    grid: Grid
    rows: int
    size: int  # D
    step_s: float
    window_s: float
    pooled: int = 1
    gaps: Gaps = ()

    @classmethod
    def open(cls, path: Path, timing: FeatureTiming, fps: float | None) -> "FeatureFile":
        step_s = window_s = 1 / timing.rate_hz
        if timing.stride:
            if not (fps and 0 < fps < 1e4):
                raise InputError(
                    f"{path} has a row every {timing.stride} frames, so its video's frame rate is "
                    'needed. Give --annotations with an "fps" for each video, or --fps for all.'
                )
            step_s, window_s = timing.stride / fps, (timing.window or timing.stride) / fps
        modified_ns = path.stat().st_mtime_ns
        rows, size = _rows(path, modified_ns).shape
        return cls(path, modified_ns, timing.grid, rows, size, step_s, window_s, timing.pooled)

    @property
    def duration_s(self) -> float:
        return (self.rows - 1) * self.step_s + self.window_s

    @functools.cached_property
    def snippets(self) -> int:
        return self.grid.count(self.duration_s)

    @property
    def content_id(self) -> str:
        return content_id(self.path)

    def find_trace(self) -> None:
        """It has no pictures."""

    def __len__(self) -> int:
        return self.snippets

    def __getitem__(self, snippets: np.ndarray | slice) -> np.ndarray:
        """float32 [N, D]."""
        positions, rows = self._positions(snippets), _rows(self.path, self.modified_ns)
        features = rows[positions.astype(int)].astype(np.float32)
        if (share := (positions % 1).astype(np.float32)[..., None]).any():
            features = features * (1 - share) + rows[np.ceil(positions).astype(int)] * share
        features = features.mean(axis=1, dtype=np.float32)
        if not np.isfinite(features).all():
            first = int(positions[np.isfinite(features).all(axis=1).argmin(), 0])
            row = first + np.isfinite(rows[first : first + _ROWS_AT_ONCE]).all(axis=1).argmin()
            raise InputError(f"{self.path} has NaN or infinity near row {row}. Make it again.")
        return features

    def key(self, name: str) -> object:
        return name, self.modified_ns, self.rows, self.step_s

    def inputs(self, sampling: object, modalities: Sequence[str]) -> Iterator[Snippet]:
        firsts = range(0, len(self), _ROWS_AT_ONCE)
        rows = (row for first in firsts for row in self[first : first + _ROWS_AT_ONCE][:, None])
        known_s = self.known_s(self.grid.seconds(np.arange(len(self)) + 1.0))
        return map(Snippet, rows, known_s.tolist(), itertools.count())

    def known_s(self, ends_s: np.ndarray) -> np.ndarray:
        snippets = np.arange(self.snippets)
        rows_end_s = np.ceil(self._positions(snippets)[:, -1]) * self.step_s + self.window_s
        return np.minimum(np.maximum(ends_s, rows_end_s), self.duration_s)

    def _positions(self, snippets: np.ndarray | slice) -> np.ndarray:
        """Among the rows, [N, pooled]."""
        if isinstance(snippets, slice):
            snippets = np.arange(*snippets.indices(self.snippets))
        middles = snippets[:, None] + (np.arange(self.pooled) + 0.5) / self.pooled
        positions = (self.grid.seconds(middles) - self.window_s / 2) / self.step_s
        return np.clip(positions.round(6), 0, self.rows - 1)


@functools.lru_cache(maxsize=OPEN_FILES)
def _rows(path: Path, modified_ns: int) -> np.ndarray:
    try:
        rows = np.asarray(np.lib.format.open_memmap(path, "r"))
    except ValueError as error:
        raise InputError(
            f"{path} is not a whole .npy array of numbers ({error}). Write it with numpy.save."
        ) from error
    require(
        rows.dtype.kind in "biuf" and rows.ndim in (1, 2) and rows.size,
        f"{path} holds {rows.dtype} of shape {rows.shape}. Features must be numbers [time, D].",
    )
    return rows.reshape(len(rows), -1)
