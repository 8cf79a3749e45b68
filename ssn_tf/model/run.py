"""A finished run: the trained network, and what `export` needs beside it."""

import contextlib
import dataclasses
import json
from pathlib import Path

import keras
import numpy as np

from ssn_tf.core.errors import InputError
from ssn_tf.core.files import appearing_whole, reading_manifest, sha256, write_json, write_manifest
from ssn_tf.core.remote import Place, local_copy
from ssn_tf.data.footage import Footage
from ssn_tf.labels.split import SplitRecord
from ssn_tf.model.network import SSN
from ssn_tf.model.pretrained import Convolution
from ssn_tf.model.run_files import FOOTAGE, MANIFEST, MODEL, SNIPPETS
from ssn_tf.runtime.bundle import sampling_from_json
from ssn_tf.runtime.readout import Mode, Readout
from ssn_tf.video.feature_files import FeatureTiming
from ssn_tf.video.sampling import Sampling

FORMAT_VERSION = 2

_PARTS = MODEL, SNIPPETS, FOOTAGE
_REMEDY = "Run `python -m ssn_tf.train` to its end."


@dataclasses.dataclass(frozen=True)
class Run:
    model: SSN  # With every stream that was trained, even one whose weight is 0.
    sampling: Sampling | FeatureTiming
    readout: Readout
    thresholds: dict[Mode, dict[str, float]]
    snippets: np.ndarray  # Real ones, or their features, in order, for `export` to check with.
    footage: Footage  # Empty for a run on features.
    split: SplitRecord | None  # None for a run of format 1 on features.

    def save(self, folder: Path, home: Place) -> None:
        """Writes the manifest last: it marks the run as finished. `home` is where it will be."""
        with appearing_whole(folder / MODEL) as draft:
            self.model.save(draft)
        with appearing_whole(folder / SNIPPETS) as draft:
            np.save(draft, self.snippets)
        write_json(folder / FOOTAGE, self.footage.to_json(home))
        content = {
            "thresholds": self.thresholds,
            "sampling": dataclasses.asdict(self.sampling),
            **self.readout.to_json(),
            "split": self.split and vars(self.split),
            "checksums": {name: sha256(folder / name) for name in _PARTS},
        }
        write_manifest(folder / MANIFEST, "run", FORMAT_VERSION, content)

    @classmethod
    def load(cls, folder: Place) -> "Run":
        with reading_manifest(folder / MANIFEST, "run", FORMAT_VERSION, _REMEDY) as manifest:
            sampling = sampling_from_json(manifest["sampling"])
            readout, thresholds = Readout.from_json(manifest, sampling.grid), manifest["thresholds"]
            checksums = {name: manifest["checksums"][name] for name in _PARTS}
            split = SplitRecord.from_json(manifest.get("split"))
        with contextlib.ExitStack() as copies:
            files = {}
            for name in _PARTS:
                if (folder / name).is_file():
                    files[name] = copies.enter_context(local_copy(folder / name))
                if name not in files or sha256(files[name]) != checksums[name]:
                    raise InputError(
                        f"{folder / name} is missing or damaged. Copy it again, or train again."
                    )
            try:
                model = keras.saving.load_model(files[MODEL], {"ssn_tf>Convolution": Convolution})
            except (ValueError, TypeError, AttributeError) as error:
                raise InputError(
                    f"{folder / MODEL} is whole, but Keras {keras.__version__} cannot load it "
                    f"({error!r:.300}). Install the versions in constraints.txt."
                ) from error
            footage = Footage.from_json(json.loads(files[FOOTAGE].read_bytes()), folder)
            snippets, split = np.load(files[SNIPPETS]), split or footage.split_record
        return cls(model, sampling, readout, thresholds, snippets, footage, split)
