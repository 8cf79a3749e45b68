"""Cross-validates a recipe over all the labelled videos, in stream mode.

A video is scored by a model that did not train on it, with a fusion and thresholds that were
chosen on the other folds. Takes `train`'s flags for the recipe.

python scripts/cross_validate.py --annotations=labels.csv --videos=videos --work=runs/folds
"""

import dataclasses
import functools
import tempfile
from pathlib import Path
from typing import Annotated

from ssn_tf.cli.command import run_command
from ssn_tf.cli.data_options import DataOptions
from ssn_tf.labels.read import read_labels
from ssn_tf.labels.split import Split
from ssn_tf.runtime.events import Mode
from ssn_tf.scoring.matching import Found
from ssn_tf.scoring.metrics import score
from ssn_tf.scoring.summary import format_scores
from ssn_tf.training.recipe import Recipe


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options(Recipe, DataOptions):
    videos: Annotated[Path, "The folder of videos."]
    work: Annotated[Path, "A folder for shards and features, which later runs use again."]
    folds: Annotated[int, "In order of name, the videos are dealt to this many folds in turn."] = 4


def main(options: Options) -> None:
    from ssn_tf.data.corpus import join, prepare_shards
    from ssn_tf.model.encoders import find_weights
    from ssn_tf.training.calibration import Fusion, calibrate
    from ssn_tf.training.dense import Plan, train_dense

    labels, weights = read_labels(options.annotations), find_weights(options.encoder)
    shards = prepare_shards(
        labels, Split(labels, []), options.videos, options.work / "shards", options.asked_sampling
    )
    validators = []
    for fold in range(options.folds):
        held = labels[fold :: options.folds]
        corpus = join(Split([video for video in labels if video not in held], held), shards)
        with tempfile.TemporaryDirectory() as scratch:
            places = options.work / "features", Path(scratch), Path(scratch)
            validators.append(train_dense(Plan.make(options, corpus), weights, *places))

    @functools.cache
    def find(fusion: Fusion, mode: Mode) -> Found:
        return {name: own for one in validators for name, own in one.find(fusion, mode).items()}

    everything, passed = {}, {}
    for validator in validators:
        others = [
            clip for one in validators if one is not validator for clip in one.corpus.validation
        ]
        chosen = calibrate(find, others, options.streams, validator.corpus.classes)
        print(f"Fusion of {options.streams}: {chosen.fusion}")
        for name in (clip.labels.name for clip in validator.corpus.validation):
            events = everything[name] = find(chosen.fusion, "stream")[name]
            passed[name] = [
                own for own in events if own.score >= chosen.thresholds["stream"][own.label]
            ]

    truth = {video.name: video.actions for video in labels}
    duration_s = sum(shard.duration_s for shard in shards.videos.values())
    ranked, counted = score(truth, everything), score(truth, passed, duration_s=duration_s)
    classes = {
        name: dataclasses.replace(own, counts=counted.classes[name].counts)
        for name, own in ranked.classes.items()
    }
    print(format_scores(dataclasses.replace(ranked, classes=classes, counts=counted.counts)))


if __name__ == "__main__":
    run_command(main, Options)
