"""A finished run: the trained network, and what `export` needs beside it."""

import dataclasses
from pathlib import Path

import keras
import numpy as np

from ssn_tf.core.errors import InputError
from ssn_tf.core.files import appearing_whole, reading_manifest, sha256, write_manifest
from ssn_tf.core.geometry import Geometry
from ssn_tf.model.network import SSN
from ssn_tf.model.run_files import MANIFEST, MODEL, SNIPPETS
from ssn_tf.runtime.events import Mode, Readout
from ssn_tf.video.sampling import Sampling

FORMAT_VERSION = 1

_REMEDY = "Run `python -m ssn_tf.train` to its end."


@dataclasses.dataclass(frozen=True)
class Run:
    model: SSN  # With every stream that was trained, even one whose weight is 0.
    classes: tuple[str, ...]
    sampling: Sampling
    geometry: Geometry
    thresholds: dict[Mode, dict[str, float]]
    snippets: np.ndarray  # Real ones around an action, in order, for `export` to check with.

    @property
    def readout(self) -> Readout:
        return Readout(self.classes, self.sampling.grid, self.geometry, self.model.response_bias())

    def save(self, folder: Path) -> None:
        """Writes the manifest last: it is what marks the run as finished."""
        with appearing_whole(folder / MODEL) as draft:
            self.model.save(draft)
        with appearing_whole(folder / SNIPPETS) as draft:
            np.save(draft, self.snippets)
        content = {
            "classes": self.classes,
            "thresholds": self.thresholds,
            "sampling": dataclasses.asdict(self.sampling),
            "geometry": dataclasses.asdict(self.geometry),
            "checksums": {name: sha256(folder / name) for name in (MODEL, SNIPPETS)},
        }
        write_manifest(folder / MANIFEST, "run", FORMAT_VERSION, content)

    @classmethod
    def load(cls, folder: Path) -> "Run":
        with reading_manifest(folder / MANIFEST, "run", FORMAT_VERSION, _REMEDY) as manifest:
            for name in (MODEL, SNIPPETS):
                file = folder / name
                if not file.is_file() or sha256(file) != manifest["checksums"][name]:
                    raise InputError(
                        f"{file} is missing or damaged. Copy it again, or train again."
                    )
            return cls(
                keras.saving.load_model(folder / MODEL),
                tuple(manifest["classes"]),
                Sampling(**manifest["sampling"]),
                Geometry(**manifest["geometry"]),
                manifest["thresholds"],
                np.load(folder / SNIPPETS),
            )
