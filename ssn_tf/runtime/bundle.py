"""A bundle: the folder that holds a trained detector, and all that is needed to run it."""

import dataclasses
from pathlib import Path
from typing import Any, cast

from ssn_tf.core.errors import InputError
from ssn_tf.core.files import reading_manifest, sha256, write_manifest
from ssn_tf.runtime.readout import MODES, Mode, Readout
from ssn_tf.video.feature_files import FEATURE_STREAM, FeatureTiming
from ssn_tf.video.sampling import Sampling
from ssn_tf.video.snippets import STREAM_CHANNELS, snippet_shape

FORMAT_VERSION = 1
MANIFEST = "bundle.json"
ENCODER = "encoder.onnx"  # snippets [N, H, W, C] uint8 -> features [N, D]
TEMPORAL = "temporal.onnx"  # features [S, T, D], state -> responses [S, T, R], next_state
SAVED_MODEL = "saved_model"  # Both graphs, as the signatures `encoder` and `temporal`.
ENGINES = "engines"  # Where `engine` puts what it builds.

_REMEDY = "Copy the whole folder again, or make it with `python -m ssn_tf.export`."


@dataclasses.dataclass(frozen=True)
class Bundle:
    path: Path
    sampling: Sampling | FeatureTiming
    streams: tuple[str, ...]
    readout: Readout
    thresholds: dict[Mode, dict[str, float]]
    feature_size: int
    state_shape: tuple[int, ...]  # For one video stream.
    checksums: dict[str, str]  # SHA-256, by path below the bundle.

    @property
    def graphs(self) -> tuple[str, ...]:
        return (ENCODER, TEMPORAL) if isinstance(self.sampling, Sampling) else (TEMPORAL,)

    @property
    def snippet_shape(self) -> tuple[int, int, int]:
        """For a bundle that has an encoder."""
        return snippet_shape(cast(Sampling, self.sampling).image_size, self.streams)

    @classmethod
    def load(cls, path: Path) -> "Bundle":
        with reading_manifest(path / MANIFEST, "bundle", FORMAT_VERSION, _REMEDY) as manifest:
            sampling = sampling_from_json(manifest["sampling"])
            readout = Readout.from_json(manifest, sampling.grid)
            if unknown := set(manifest["streams"]) - {*STREAM_CHANNELS, FEATURE_STREAM}:
                raise ValueError(f"unknown streams {unknown}")
            thresholds = manifest["thresholds"]
            return cls(
                path,
                sampling,
                tuple(manifest["streams"]),
                readout,
                {
                    mode: {name: float(thresholds[mode][name]) for name in readout.classes}
                    for mode in MODES
                },
                int(manifest["feature_size"]),
                tuple(manifest["state_shape"]),
                dict(manifest["checksums"]),
            )

    def save_manifest(self) -> None:
        content = {
            "thresholds": self.thresholds,
            "sampling": dataclasses.asdict(self.sampling),
            "streams": self.streams,
            **self.readout.to_json(),
            "feature_size": self.feature_size,
            "state_shape": self.state_shape,
            "checksums": self.checksums,
        }
        write_manifest(self.path / MANIFEST, "bundle", FORMAT_VERSION, content)

    def checked(self, part: str) -> Path:
        """The path of a file or folder of the bundle, if it is as `export` wrote it."""
        names = [name for name in self.checksums if name.split("/")[0] == part] or [part]
        for name in names:
            file = self.path / name
            if not file.is_file() or sha256(file) != self.checksums.get(name):
                raise InputError(f"{file} is missing or damaged. {_REMEDY}")
        return self.path / part


def sampling_from_json(saved: dict[str, Any]) -> Sampling | FeatureTiming:
    return Sampling(**saved) if "image_size" in saved else FeatureTiming(**saved)
