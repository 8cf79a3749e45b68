"""Cross-validates a recipe over all the labelled videos, in stream mode.

A video is scored by a model that did not train on it, with a fusion and thresholds that were
chosen on the other folds. Takes `train`'s flags for the recipe.

python scripts/cross_validate.py --annotations=labels.csv --videos=videos --work=runs/folds
"""

import dataclasses
import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from ssn_tf.cli.command import run_command
from ssn_tf.core.segments import Event
from ssn_tf.data.validation import FindEvents, Validation
from ssn_tf.labels.formats import read_labels
from ssn_tf.labels.options import Context
from ssn_tf.labels.split import Split
from ssn_tf.run.folder import RunFolder
from ssn_tf.runtime.layout import Mode
from ssn_tf.scoring.metrics import score
from ssn_tf.scoring.summary import format_scores
from ssn_tf.training.config import Plan
from ssn_tf.training.fit import Experiment, train_model


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options(Experiment):
    work: Annotated[Path, "A folder for shards and features, which later runs use again."]
    folds: Annotated[int, "In order of name, the videos are dealt to this many folds in turn."] = 4


def main(options: Options) -> None:
    labels = read_labels(options.annotations, Context(options))
    folder = RunFolder(options.work)
    models = []
    folder.check_free()
    folder.begin()
    options.dataset(folder, Split(labels, []))  # So that all the labels choose the rate.
    for fold in range(options.folds):
        held = labels[fold :: options.folds]
        split = Split([video for video in labels if video not in held], held)
        models.append(train_model(Plan.make(options, options.dataset(folder, split)), folder))
    from ssn_tf.training.validate import Fusion, calibrate  # Once TensorFlow is imported.

    videos = [video for model in models for video in model.plan.dataset.validation]

    @functools.cache
    def finder(fusion: Fusion, mode: Mode) -> FindEvents:
        events = dict[str, Sequence[Event]]()
        for model in models:
            dataset = model.plan.dataset
            events.update(Validation(dataset.validation, ()).found(model.finder(fusion, mode)))
        return lambda video: events[video.name]

    everything, passed = {}, {}
    for plan in (model.plan for model in models):
        names = [video.name for video in plan.dataset.validation]
        others = Validation([v for v in videos if v.name not in names], plan.dataset.classes)
        chosen = calibrate(finder, others, plan.modalities, ["stream"])
        print(f"Fusion: {chosen.fusion}")
        find = finder(tuple(chosen.fusion.values()), "stream")
        thresholds = chosen.thresholds["stream"]
        for video in plan.dataset.validation:
            events = everything[video.name] = list(find(video))
            passed[video.name] = [e for e in events if e.score >= thresholds[e.label]]

    truth, duration_s = Validation(videos, ()).truth, sum(video.labelled_s for video in videos)
    ranked, counted = score(truth, everything), score(truth, passed, duration_s=duration_s)
    classes = {
        name: dataclasses.replace(scored, counts=counted.classes[name].counts)
        for name, scored in ranked.classes.items()
    }
    print(format_scores(dataclasses.replace(ranked, classes=classes, counts=counted.counts)))


if __name__ == "__main__":
    run_command(main, Options)
