"""Cross-validates a recipe over all the labelled videos, in stream mode.

A video is scored by a model that did not train on it, with a fusion and thresholds that were
chosen on the other folds. Takes `train`'s flags for the recipe.

python scripts/cross_validate.py --annotations=labels.csv --videos=videos --work=runs/folds
"""

import dataclasses
import functools
from pathlib import Path
from typing import Annotated

from ssn_tf.cli.command import run_command
from ssn_tf.cli.training_options import TrainingOptions
from ssn_tf.labels.context import Context
from ssn_tf.labels.read import read_labels
from ssn_tf.labels.split import Split
from ssn_tf.runtime.readout import Mode
from ssn_tf.scoring.matching import Found
from ssn_tf.scoring.metrics import score
from ssn_tf.scoring.summary import format_scores
from ssn_tf.training.folder import RunFolder


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options(TrainingOptions):
    work: Annotated[Path, "A folder for shards and features, which later runs use again."]
    folds: Annotated[int, "In order of name, the videos are dealt to this many folds in turn."] = 4


def main(options: Options) -> None:
    from ssn_tf.training.calibration import Fusion, calibrate
    from ssn_tf.training.pipeline import train
    from ssn_tf.training.plan import Plan

    labels = read_labels(options.annotations, Context(options))
    folder, validators = RunFolder(options.work), []
    folder.check_free()
    folder.begin()
    options.join(labels, Split(labels, []), folder)  # So that all the labels choose the rate.
    for fold in range(options.folds):
        held = labels[fold :: options.folds]
        corpus = options.join(
            labels, Split([own for own in labels if own not in held], held), folder
        )
        validators.append(train(Plan.make(options, corpus), folder).validator())
    clips = [clip for one in validators for clip in one.plan.corpus.validation]

    @functools.cache
    def find(fusion: Fusion, mode: Mode) -> Found:
        return {name: own for one in validators for name, own in one.find(fusion, mode).items()}

    everything, passed = {}, {}
    for validator in validators:
        plan = validator.plan
        names = [clip.labels.name for clip in plan.corpus.validation]
        others = [clip for clip in clips if clip.labels.name not in names]
        chosen = calibrate(find, others, plan.streams, plan.corpus.classes, ["stream"])
        print(f"Fusion of {plan.streams}: {chosen.fusion}")
        for name in names:
            events = everything[name] = find(chosen.fusion, "stream")[name]
            passed[name] = [
                own for own in events if own.score >= chosen.thresholds["stream"][own.label]
            ]

    truth = {clip.labels.name: clip.labels.actions for clip in clips}
    duration_s = sum(clip.labelled_s for clip in clips)
    ranked, counted = score(truth, everything), score(truth, passed, duration_s=duration_s)
    classes = {
        name: dataclasses.replace(own, counts=counted.classes[name].counts)
        for name, own in ranked.classes.items()
    }
    print(format_scores(dataclasses.replace(ranked, classes=classes, counts=counted.counts)))


if __name__ == "__main__":
    run_command(main, Options)
