"""A finished run: the trained network, and what `export` needs beside it."""

import contextlib
import dataclasses
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, cast

import numpy as np

from ssn_tf.core.errors import InputError, import_tensorflow, listing, require
from ssn_tf.core.io import atomic_write, reading_manifest, sha256, write_json, write_manifest
from ssn_tf.core.remote import Place, local_copy, place
from ssn_tf.data.dataset import Dataset, VideoRecord
from ssn_tf.data.records import Shard
from ssn_tf.labels.identity import SplitRecord
from ssn_tf.labels.schema import Action, LabelledVideo, stored_spans
from ssn_tf.run.folder import (
    FOLDS,
    FOOTAGE,
    MANIFEST,
    MODEL,
    SNIPPETS,
    VALIDATION,
    RunFolder,
    finished_files,
)
from ssn_tf.runtime.bundle import curves_from_json, sampling_from_json
from ssn_tf.runtime.layout import HeadLayout, Mode
from ssn_tf.scoring.thresholds import Curve
from ssn_tf.video.sampling import InputKind

if TYPE_CHECKING:
    from ssn_tf.model.ssn import SSN

Loaded = TypeVar("Loaded", bound="SavedRun")

FORMAT_VERSION = 3

_PARTS = MODEL, SNIPPETS, FOOTAGE
_REMEDY = "Run `ssn_tf train` to its end."


@dataclasses.dataclass(frozen=True, repr=False)
class SavedRun:
    path: Place
    model: "SSN"  # With every modality that was trained, even one whose weight is 0.
    sampling: InputKind
    layout: HeadLayout
    thresholds: dict[Mode, dict[str, float]]
    validation: dict[Mode, dict[str, Any]]  # For each mode, what `evaluate --output` would write.
    snippets: np.ndarray  # Real ones, or their features, in order, for `export` to check with.
    dataset: Dataset | None  # For calibrating and scoring the encoder's precisions, if it has one.
    split: SplitRecord | None  # None for a run of format 1 on features.
    curves: dict[Mode, Curve]
    folds: Sequence["SSN"]  # For each of the data set's folds, the branches that have not seen it,
    fold_layouts: Sequence[HeadLayout]  # and theirs.

    def __repr__(self) -> str:
        return f"<Run {self.path}: {listing(self.layout.classes)}>"

    def save(self, folder: RunFolder) -> None:
        """Writes the manifest last: it marks the run as finished."""
        with atomic_write(folder.work / MODEL) as draft:
            self.model.save(draft)
        if self.folds:
            with atomic_write(folder.work / FOLDS) as draft:
                branches = [branch for fold in self.folds for branch in fold.branches]
                type(self.model)([], branches).save(draft)
        with atomic_write(folder.work / SNIPPETS) as draft:
            np.save(draft, self.snippets)
        subsets = {
            subset: {video.name: self._entry(video) for video in getattr(self.dataset, subset, ())}
            for subset in ("training", "validation")
        }
        write_json(folder.work / FOOTAGE, subsets | {"folds": getattr(self.dataset, "folds", ())})
        parts = (*_PARTS, FOLDS) if self.folds else _PARTS
        write_json(folder.work / VALIDATION, self.validation)
        content = {
            "thresholds": self.thresholds,
            "sampling": vars(self.sampling),
            **self.layout.to_json(),
            "folds": [layout.to_json() for layout in self.fold_layouts],
            "split": self.split and self.split.to_json(),
            "curves": {mode: vars(curve) for mode, curve in self.curves.items()},
            "checksums": {name: sha256(folder.work / name) for name in parts},
        }
        write_manifest(folder.work / MANIFEST, "run", FORMAT_VERSION, content)
        folder.move_up()

    @classmethod
    def load(cls: type[Loaded], path: "str | os.PathLike[str] | Place") -> Loaded:
        """Opens the folder that training wrote."""
        folder = finished_files(run := place(str(path)))
        with reading_manifest(folder / MANIFEST, "run", FORMAT_VERSION, _REMEDY) as manifest:
            sampling = sampling_from_json(manifest["sampling"])
            layout = HeadLayout.from_json(manifest, sampling.grid)
            layouts = [
                HeadLayout.from_json(each, sampling.grid) for each in manifest.get("folds", ())
            ]
            thresholds = manifest["thresholds"]
            parts = (*_PARTS, FOLDS) if FOLDS in manifest["checksums"] else _PARTS
            checksums = {name: manifest["checksums"][name] for name in parts}
            curves = curves_from_json(manifest)
            split = SplitRecord.from_json(manifest.get("split"))
        with contextlib.ExitStack() as copies:
            files = {}
            for name in parts:
                if (folder / name).is_file():
                    files[name] = copies.enter_context(local_copy(folder / name))
                require(
                    name in files and sha256(files[name]) == checksums[name],
                    f"{folder / name} is missing or damaged. Copy it again, or train again.",
                )
            model, snippets = _load_model(files[MODEL], folder / MODEL), np.load(files[SNIPPETS])
            branches = _load_model(files[FOLDS], folder / FOLDS).branches if FOLDS in files else []
            subsets = json.loads(files[FOOTAGE].read_bytes())
        names, weights = subsets.pop("folds", ()), model.modality_weights
        folds = [
            type(model)([], branches[first : first + len(weights)]).fused(weights)
            for first in range(0, len(branches), len(weights))
        ]
        records = {
            subset: [_record(name, entry, run, layout) for name, entry in videos.items()]
            for subset, videos in subsets.items()
        }
        dataset = (
            Dataset(sampling, layout.classes, records["training"], records["validation"], names)
            if records["training"]
            else None
        )
        if dataset and manifest["version"] < 3:  # Which had no traces. Its shards may give them.
            split = dataset.split_record
        validation = {}
        with contextlib.suppress(OSError, ValueError):  # `export` does not need it.
            validation = json.loads((folder / VALIDATION).read_bytes())
        return cls(
            run,
            model,
            sampling,
            layout,
            thresholds,
            validation,
            snippets,
            dataset,
            split,
            curves,
            folds,
            layouts or [fold.layout_like(layout) for fold in folds],  # In format 2 they shared it.
        )

    def _entry(self, video: VideoRecord) -> dict[str, Any]:
        """A shard inside the run is named from there, so that it moves with it."""
        shard = cast(Shard, video.source)
        path, run = (
            at.resolve().as_posix() if isinstance(at, Path) else at.url.rstrip("/")
            for at in (shard.path, self.path)
        )
        actions = [(action.label, action.start_s, action.end_s) for action in video.labels.actions]
        labels = {
            "actions": actions,
            "labelled": video.labels.stored_labelled,
            "group": video.labels.group,
        }
        return {"path": path.removeprefix(f"{run}/"), **shard.to_json(), **labels}


def _record(name: str, entry: dict[str, Any], run: Place, layout: HeadLayout) -> VideoRecord:
    path = place(entry["path"])
    is_inside = isinstance(path, Path) and not path.is_absolute()
    shard = Shard.from_json(run / entry["path"] if is_inside else path, entry)
    actions = tuple(Action(*fields) for fields in entry["actions"])
    labelled = stored_spans(entry["labelled"])
    labels = LabelledVideo(name, actions, group=entry.get("group"), labelled=labelled)
    return VideoRecord.of(labels, shard, layout.grid, layout.classes)


def _load_model(file: Path, stored_at: Place) -> "SSN":
    import_tensorflow()
    import keras

    # Keras finds a layer by its registered name once its module is imported, wherever that lies.
    from ssn_tf.model import pretrained, ssn, temporal  # noqa: F401

    try:
        return keras.saving.load_model(file)
    except (ValueError, TypeError, AttributeError) as error:
        raise InputError(
            f"{stored_at} is whole, but Keras {keras.__version__} cannot load it "
            f"({error!r:.300}). Install the versions in constraints.txt."
        ) from error
