"""Training from end to end: from labels and videos to a finished run."""

import collections
import contextlib
import dataclasses
import itertools
import json
import os
import shutil
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np

from ssn_tf.core.errors import InputError, import_tensorflow, log, warnings_given
from ssn_tf.core.flags import flag_file, spell
from ssn_tf.core.io import fingerprint
from ssn_tf.core.remote import Place
from ssn_tf.data.dataset import Dataset
from ssn_tf.data.load import DataConfig, sampling_flags
from ssn_tf.data.validation import Validation
from ssn_tf.labels.groups import GROUP
from ssn_tf.labels.schema import LabelledVideo
from ssn_tf.labels.split import Split, split_videos
from ssn_tf.model.backbones import find_weights
from ssn_tf.outputs.report import write_report
from ssn_tf.run.folder import HELD_OUT, REPORT, SHARDS, RunFolder, read_settings, working_folder
from ssn_tf.run.saved import SavedRun
from ssn_tf.runtime.layout import Mode
from ssn_tf.scoring.results import write_results
from ssn_tf.scoring.summary import scores_json
from ssn_tf.training.config import TrainConfig
from ssn_tf.training.plan import Plan
from ssn_tf.video.discovery import files_by_name

if TYPE_CHECKING:  # TensorFlow takes seconds to import, so a mistake in the flags comes first.
    from ssn_tf.model.ssn import SSN
    from ssn_tf.training.distribute import Cluster
    from ssn_tf.training.validate import Calibration, TrainedModel

_EXAMPLE_SNIPPETS = 64
_SHARDING = {"snippet_rate", "image_size", "crop", "framing", "streams", "feature_pooling"}
_CHOSEN_FOR_DENSE: dict[str, Callable[[str], object]] = {
    "steps": int,
    "dilations": lambda text: tuple(map(int, text.split(","))),
    **dict.fromkeys(["weight_decay", "dropout", "blend"], float),
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Experiment(TrainConfig, DataConfig):
    """What to train on, and how."""

    def __post_init__(self) -> None:
        TrainConfig.__post_init__(self)
        DataConfig.__post_init__(self)
        for name in ("encoder", "encoder_weights", "streams", "image_size", "crop", "framing"):
            if self.features and getattr(self, name) != getattr(Experiment, name):
                log.warning(f"--{name} is for videos, and has no effect on --features.")

    @property
    def is_dense_alone(self) -> bool:
        return "sparse" not in self.training

    def split(self, labels: Sequence[LabelledVideo]) -> Split:
        is_slow = "sparse" in self.training
        subsets = self.train_subset, self.validation_subset
        split = split_videos(labels, *subsets, 1 if is_slow else self.folds)
        if is_slow and split.why_one_part:
            return dataclasses.replace(split, why_one_part="since the sparse step is slow")
        return split

    def dataset(self, folder: RunFolder) -> Dataset:
        """Reads the labels, and prepares or opens what they are about."""
        labels, split = self.read_labels()
        if not self.features:
            find_weights(self.encoder, self.encoder_weights)  # Before minutes of decoding.
        dataset = self.load(labels, split, folder.shards, self.needs_flow)
        return dataclasses.replace(dataset, labels=labels)


@dataclasses.dataclass(frozen=True, kw_only=True)
class FitConfig(Experiment):
    run: Annotated[Place, "The folder for the model, its checkpoints and its logs."]
    overwrite: Annotated[bool, "Replaces a finished run, or goes on with other flags."] = False


def train_run(config: FitConfig) -> "Calibration | None":
    """Writes the run, or goes on with it. Of several workers, all but the chief return None."""
    warnings_given.clear()
    if "cluster" in os.environ.get("TF_CONFIG", ""):
        return _train_in_cluster(config)
    with RunFolder.claim(config.run, config.overwrite) as folder:
        plan = _begin(config, folder)
        return _finish(config, train_model(plan, folder), folder)


def train_model(plan: Plan, folder: RunFolder, cluster: "Cluster | None" = None) -> "TrainedModel":
    """Actionness, TAG, the sparse step and the dense step: those that are asked for and due."""
    import_tensorflow()
    from ssn_tf.training.dense import train_dense
    from ssn_tf.training.distribute import Cluster, name_devices
    from ssn_tf.training.sparse import SparseConfig, make_proposals, train_sparse
    from ssn_tf.training.trainer import Trainer
    from ssn_tf.training.validate import TrainedModel

    name_devices()
    config, proposals = plan.config, None
    folds: list[SSN] = []
    trainer = Trainer(plan, folder, cluster or Cluster.alone())
    if "sparse" in config.training:
        proposals = make_proposals(trainer)
        model, inputs = train_sparse(trainer, SparseConfig.ssn(plan), proposals)
    else:
        inputs = trainer.frozen_inputs
    if "dense" in config.training:
        (model, folds), proposals = train_dense(trainer, inputs), None
    return TrainedModel(plan, model, trainer.store(model), proposals, folds)


def _train_in_cluster(config: FitConfig) -> "Calibration | None":
    """The others read the chief's shards, and keep what they derive in folders of their own."""
    import_tensorflow()
    from ssn_tf.training.distribute import PEER_LOST, Cluster, start_again

    def begin() -> tuple[Plan, RunFolder]:
        folder = stack.enter_context(RunFolder.claim(config.run, config.overwrite))
        return _begin(config, folder), folder

    try:
        with contextlib.ExitStack() as stack:
            cluster = Cluster.join()
            begun = cluster.led(begin)
            settings = cluster.chiefs_text(json.dumps(begun and read_settings(begun[1].work)))
            if begun:
                plan, folder = begun
            else:
                folder = RunFolder(working_folder(str(config.run), cluster.rank))
                config = _as_begun(config, json.loads(settings)["flags"])
                shards, flow = config.run / SHARDS, config.needs_flow
                dataset = config.load(
                    *config.read_labels(prepares=False), shards, flow, prepares=False
                )
                plan = Plan.make(config, dataset)
            trained = train_model(plan, folder, cluster)
            calibration = cluster.led(lambda: _finish(config, trained, folder))
    except PEER_LOST:
        start_again()
    if not cluster.is_chief:
        shutil.rmtree(folder.path, ignore_errors=True)
    return calibration


def _as_begun(config: FitConfig, flags: Mapping[str, str]) -> FitConfig:
    """An unfinished run of format 1 keeps its ways, where today's defaults are others."""
    begun = dict[str, Any]()
    if not config.folds and flags["folds"] == "1":
        begun["folds"] = 1
    if not config.group_column and flags.get("group_column", GROUP) == GROUP:
        begun["group_column"] = GROUP
    if config.framing is None and flags["framing"] == "False" and not config.features:
        begun["framing"] = False
    if config.features and not config.feature_pooling and flags["feature_pooling"] == "1":
        begun["feature_pooling"] = 1
    if "dense" in config.training and flags["states"] == flags["offline_model"] == "False":
        begun |= {"states": False, "offline_model": False}
        for name, parse in _CHOSEN_FOR_DENSE.items():
            if getattr(config, name) is None and name in flags:
                begun[name] = parse(flags[name])
    return dataclasses.replace(config, **begun) if begun else config


def _begin(config: FitConfig, folder: RunFolder) -> Plan:
    """Refuses to go on with other settings, and records these."""

    def deciding(flags: dict[str, object]) -> dict[str, str]:
        """What decides the weights. Paths may move, and a changed file shows in the videos."""
        names = (
            _SHARDING | {"group_column"} | {field.name for field in dataclasses.fields(TrainConfig)}
        )
        names -= {"checkpoint_steps", *config.unused}
        names -= {"framing", "streams"} if config.features else {"feature_pooling"}
        return {name: spell(value) for name, value in flags.items() if name in names}

    if not folder.overwrite and (before := folder.unfinished):
        config = _as_begun(config, before["flags"])
    given = {name: value for name in _SHARDING if (value := getattr(config, name)) is not None}
    folder.check_same(deciding(given))  # Before the shards would be made anew.
    dataset = config.dataset(folder)
    plan = Plan.make(config, dataset)
    resolved = vars(config) | sampling_flags(dataset.sampling) | plan.choices
    videos = {v.name: fingerprint(v.labels.key, v.source.key(v.name)) for v in dataset.training}
    folder.check_same(deciding(resolved), videos)
    log.info(f"Training with {' '.join(flag_file(plan.choices).split())}")
    folder.begin(flag_file(resolved | {"overwrite": None}), deciding(resolved), videos)
    return plan


def _finish(config: FitConfig, trained: "TrainedModel", folder: RunFolder) -> "Calibration":
    chosen, dataset = trained.calibrate(), trained.plan.dataset
    model, layout = trained.fused(chosen.fusion)
    figures = {
        mode: scores_json(scores) | {"caveat": chosen.held_out[mode].caveat}
        for mode, scores in chosen.scores.items()
    }
    if chosen.other_cameras:
        figures[trained.modes[0]]["other_cameras"] = {
            name: {"average_map": each.average, "interval": each.interval}
            for name, each in chosen.other_cameras.items()
        }
    SavedRun(
        folder.home,
        model,
        dataset.sampling,
        layout,
        chosen.thresholds,
        figures,
        _example_inputs(dataset, model.modalities),
        dataset if model.encoders else None,
        dataset.split_record,
        chosen.curves,
        trained.folds if model.encoders else (),
        trained.fold_layouts(chosen.fusion) if model.encoders else (),
    ).save(folder)
    if chosen.scores:
        # A page in an object store could not link to the videos here.
        videos = [each for each in config.videos if isinstance(each, Path) and not folder.mirror]
        try:
            _write_held_out(chosen, trained.modes[0], dataset, videos, folder)
        except (InputError, OSError) as error:
            log.warning(f"The model is saved, but not its report. {error}")
    folder.close()
    return chosen


def _write_held_out(
    chosen: "Calibration", mode: Mode, dataset: Dataset, videos: Sequence[Path], folder: RunFolder
) -> None:
    """The held-out detections, as a file for `evaluate` and as a page."""
    held_out = chosen.held_out[mode]
    if videos:
        held_out = dataclasses.replace(held_out, files=files_by_name(videos, held_out.truth))
    results = Validation(dataset.held_out).results(held_out, chosen.curves[mode])
    write_results(folder.path / HELD_OUT, results)
    shown = dataclasses.replace(held_out, cuts=results.cuts)
    write_report(folder.path / REPORT, shown, dataset.labels, chosen.scores[mode])


def _example_inputs(dataset: Dataset, modalities: tuple[str, ...]) -> np.ndarray:
    """Consecutive snippets that run a little past the end of an action."""
    video = next(video for video in dataset.validation + dataset.training if len(video.actions))
    stop = max(_EXAMPLE_SNIPPETS, int(video.actions.spans[:, 1].min()) + _EXAMPLE_SNIPPETS // 4)
    inputs = itertools.islice(video.source.inputs(dataset.sampling, modalities), stop)
    return np.stack([snippet.pixels[0] for snippet in collections.deque(inputs, _EXAMPLE_SNIPPETS)])
