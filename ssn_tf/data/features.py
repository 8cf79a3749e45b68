"""A cache of the frozen encoder's features: one file for each view of each video."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from ssn_tf.core.files import appearing_whole, fingerprint
from ssn_tf.core.progress import progress
from ssn_tf.data.records import Shard
from ssn_tf.data.views import random_view
from ssn_tf.runtime.prefetch import prefetched
from ssn_tf.video.sampling import Sampling
from ssn_tf.video.snippets import make_snippets

_BATCH = 64


@dataclasses.dataclass(frozen=True)
class FeatureCache:
    """View 0 is the video as `detect` sees it. The others are altered at random."""

    folder: Path
    encoder_id: str  # Changes when the encoder's outputs would.
    sampling: Sampling
    streams: tuple[str, ...]
    seed: int

    def path(self, shard: Shard, view: int) -> Path:
        made_from = shard.path.name, self.encoder_id, self.streams, view, view and self.seed
        return self.folder / f"{fingerprint(*made_from)}.npy"

    def load(self, shard: Shard, view: int = 0) -> np.ndarray:
        """float16 [snippets, D], read from disk only where it is looked at."""
        return np.load(self.path(shard, view), mmap_mode="r")

    def fill(
        self, wanted: Sequence[tuple[Shard, int]], encode: Callable[[np.ndarray], np.ndarray]
    ) -> None:
        """Encodes those of the (shard, view) pairs that are not in the cache."""
        missing = [pair for pair in wanted if not self.path(*pair).exists()]
        with progress("Encoding", sum(shard.snippets for shard, _ in missing), "snippet") as bar:
            for shard, view in missing:
                batches = prefetched(self._snippets(shard, view), _BATCH, wait=True)
                with (
                    contextlib.closing(batches),
                    appearing_whole(self.path(shard, view)) as draft,
                    draft.open("wb") as file,
                ):
                    for batch in batches:
                        rows = encode(np.stack(batch)).astype("<f2")
                        if not file.tell():
                            shape = shard.snippets, rows.shape[1]
                            header = {"descr": "<f2", "fortran_order": False, "shape": shape}
                            np.lib.format.write_array_header_1_0(file, header)
                        file.write(rows.tobytes())
                        bar.update(len(rows))

    def _snippets(self, shard: Shard, view: int) -> Iterator[np.ndarray]:
        samples = shard.read()
        if view:
            rng = np.random.default_rng([self.seed, view, shard.snippets])
            samples = random_view(samples, self.sampling.grid, view, rng)
        return (snippet.pixels for snippet in make_snippets(samples, self.sampling, self.streams))

    def statistics(self, shards: Sequence[Shard]) -> tuple[np.ndarray, np.ndarray]:
        """Each channel's mean and standard deviation over these videos."""
        moments = 0.0
        for shard in shards:
            features = self.load(shard)
            for start in range(0, len(features), 4096):
                rows = features[start : start + 4096].astype(float)
                moments += np.stack([rows.sum(0), (rows**2).sum(0)])
        mean, square = np.divide(moments, sum(shard.snippets for shard in shards))
        return mean, np.sqrt(np.maximum(square - mean**2, 0))
