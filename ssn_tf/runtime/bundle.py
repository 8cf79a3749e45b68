"""A bundle: the folder that holds a trained detector, and all that is needed to run it."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np

from ssn_tf.core.errors import InputError, listing
from ssn_tf.core.io import reading_manifest, sha256, write_manifest
from ssn_tf.labels.identity import SplitRecord
from ssn_tf.runtime.layout import MODES, HeadLayout, Mode
from ssn_tf.scoring.intervals import Interval
from ssn_tf.scoring.thresholds import Curve
from ssn_tf.video.features import FEATURE_MODALITY, FeatureTiming
from ssn_tf.video.sampling import MODALITY_CHANNELS, InputKind, Sampling

FORMAT_VERSION = 3
MANIFEST = "bundle.json"
TEMPORAL = "temporal.onnx"  # features [S, T, D], state -> responses [S, T, R], next_state
OFFLINE = "offline.onnx"  # features [S, T, D] -> responses [S, T, R], which see the future too
SAVED_MODEL = "saved_model"  # Every graph, as a signature.
SELF_CHECK = "self_check.npz"
ENGINES = "engines"  # Built on the machine that runs them.

Graph = Literal["encoder", "temporal", "offline"]
Precision = Literal["fp32", "fp16", "int8"]
PRECISIONS: tuple[Precision, ...] = get_args(Precision)

# snippets [N, H, W, C] uint8 -> features [N, D] float32
ENCODERS = {"fp32": "encoder.onnx", "fp16": "encoder.fp16.onnx", "int8": "encoder.int8.onnx"}

_REMEDY = "Copy the whole folder again, or make it with `ssn_tf export`."


@dataclasses.dataclass(frozen=True)
class Variant:
    """What belongs to one precision of the encoder."""

    thresholds: dict[Mode, dict[str, float]]
    start_threshold: float = 0.9  # For early warnings.
    tolerance: float = 0.01  # Of the self-check.
    average_map: dict[Mode, float] = dataclasses.field(default_factory=dict)  # If it was scored.
    intervals: dict[Mode, Interval] = dataclasses.field(default_factory=dict)  # Of that.

    @classmethod
    def from_json(cls, saved: dict[str, Any], classes: Sequence[str]) -> "Variant":
        by_mode = saved["thresholds"]
        thresholds = {
            mode: {name: float(by_mode[mode][name]) for name in classes} for mode in MODES
        }
        start_threshold, tolerance = float(saved["start_threshold"]), float(saved["tolerance"])
        figures = dict(saved["average_map"]), dict(saved.get("intervals", {}))
        return cls(thresholds, start_threshold, tolerance, *figures)


@dataclasses.dataclass(frozen=True)
class Bundle:
    path: Path
    sampling: InputKind
    modalities: tuple[str, ...]
    layout: HeadLayout
    feature_size: int
    state_shape: tuple[int, ...]  # For one source.
    split: SplitRecord | None  # None in format 1.
    variants: dict[Precision, Variant]
    curves: dict[Mode, Curve] = dataclasses.field(default_factory=dict)  # If it was validated.
    not_offered: dict[Precision, str] = dataclasses.field(default_factory=dict)  # And why.
    checksums: dict[str, str] = dataclasses.field(default_factory=dict)  # SHA-256, by path.

    @property
    def image_shape(self) -> tuple[int, int, int] | None:
        """Of the encoder's input, or None for a model that has no encoder."""
        return self.sampling.image_shape(self.modalities)

    @property
    def precision_for_gpus(self) -> Precision:
        """Never INT8, which only a timing on the device can show to be the faster."""
        return "fp16" if "fp16" in self.variants else "fp32"

    @property
    def files(self) -> list[Path]:
        return [self.path / name for name in (MANIFEST, *self.checksums)]

    def variant(self, precision: Precision) -> Variant:
        if precision not in self.variants:
            reason = self.not_offered.get(precision, "it was not among export's --precisions")
            offered = listing(self.variants)
            raise InputError(f"{self.path} does not offer {precision}: {reason}. Use {offered}.")
        return self.variants[precision]

    def graphs(self, precision: Precision) -> dict[Graph, str]:
        """The file of each graph."""
        self.variant(precision)
        files: dict[Graph, str] = {"encoder": ENCODERS[precision]} if self.image_shape else {}
        files["temporal"] = TEMPORAL
        if self.layout.offline:
            files["offline"] = OFFLINE
        return files

    def new_state(self, sources: int = 1) -> np.ndarray:
        return np.zeros((sources, *self.state_shape), np.float32)

    @classmethod
    def load(cls, path: Path) -> "Bundle":
        with reading_manifest(path / MANIFEST, "bundle", FORMAT_VERSION, _REMEDY) as manifest:
            sampling = sampling_from_json(manifest["sampling"])
            layout = HeadLayout.from_json(manifest, sampling.grid)
            if unknown := set(manifest["streams"]) - {*MODALITY_CHANNELS, FEATURE_MODALITY}:
                raise ValueError(f"unknown modalities {unknown}")
            saved = manifest["precisions"]
            return cls(
                path,
                sampling,
                tuple(manifest["streams"]),
                layout,
                int(manifest["feature_size"]),
                tuple(manifest["state_shape"]),
                SplitRecord.from_json(manifest.get("split")),
                {
                    precision: Variant.from_json(saved[precision], layout.classes)
                    for precision in PRECISIONS
                    if precision in saved or precision == "fp32"
                },
                curves_from_json(manifest),
                dict(manifest["not_offered"]),
                dict(manifest["checksums"]),
            )

    def sealed(self) -> "Bundle":
        """With the checksums of the files that are in its folder now."""
        files = sorted(path for path in self.path.rglob("*") if path.is_file())
        checksums = {path.relative_to(self.path).as_posix(): sha256(path) for path in files}
        return dataclasses.replace(self, checksums=checksums)

    def save_manifest(self) -> None:
        content = {
            "precisions": {name: vars(variant) for name, variant in self.variants.items()},
            "not_offered": self.not_offered,
            "sampling": dataclasses.asdict(self.sampling),
            "streams": self.modalities,
            **self.layout.to_json(),
            "feature_size": self.feature_size,
            "state_shape": self.state_shape,
            "checksums": self.checksums,
            "split": self.split and self.split.to_json(),
            "curves": {mode: vars(curve) for mode, curve in self.curves.items()},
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


def sampling_from_json(saved: dict[str, Any]) -> InputKind:
    return Sampling(**saved) if "image_size" in saved else FeatureTiming(**saved)


def curves_from_json(manifest: dict[str, Any]) -> dict[Mode, Curve]:
    return {mode: Curve(**curve) for mode, curve in manifest.get("curves", {}).items()}
