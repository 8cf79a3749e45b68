"""Trains a detector, and prints its accuracy on the validation videos.

python -m ssn_tf.train --annotations=labels.csv --videos=videos --run=runs/first
"""

import dataclasses
import logging
from pathlib import Path
from typing import Annotated

from ssn_tf.cli.command import run_command
from ssn_tf.cli.data_options import DataOptions, sampling_flags
from ssn_tf.cli.flags import flag_file
from ssn_tf.core.errors import listing, require
from ssn_tf.core.files import fingerprint, write_json
from ssn_tf.scoring.summary import format_scores, scores_json
from ssn_tf.training.folder import RunFolder
from ssn_tf.training.recipe import Recipe

log = logging.getLogger("ssn_tf")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options(Recipe, DataOptions):
    run: Annotated[Path, "The folder for the model, its checkpoints and its logs."]
    videos: Annotated[Path | None, "The folder of videos. Missing shards are made from it."] = None
    shards: Annotated[Path | None, "The folder of shards. By default, inside the run."] = None
    overwrite: Annotated[bool, "Replaces a finished run."] = False

    def __post_init__(self) -> None:
        Recipe.__post_init__(self)
        DataOptions.__post_init__(self)
        require(self.videos or self.shards, "Give --videos, or --shards that `prepare` has made.")


def main(options: Options) -> None:
    folder = RunFolder(options.run)
    folder.check_free(options.overwrite)
    labels, split = options.read()

    # TensorFlow takes seconds to import, so a mistake in the flags or labels is reported first.
    from ssn_tf.data.corpus import join, open_shards, prepare_shards
    from ssn_tf.model.encoders import find_weights
    from ssn_tf.model.network import SSN
    from ssn_tf.model.run import Run
    from ssn_tf.training.calibration import calibrate
    from ssn_tf.training.dense import Plan, example_snippets, train_dense

    weights = find_weights(options.encoder, options.encoder_weights)
    where, asked = options.shards or folder.shards, options.asked_sampling
    if options.videos:
        corpus = join(split, prepare_shards(labels, split, options.videos, where, asked))
    else:
        corpus = join(split, open_shards(where, asked))
    plan = Plan.make(options, corpus)
    log.info(f"Training with {' '.join(flag_file(plan.choices).split())}")

    resolved = vars(options) | sampling_flags(corpus.sampling) | plan.choices
    flags = flag_file(resolved | {"overwrite": None})
    data = [(clip.labels, clip.shard.path.name) for clip in corpus.training]
    checkpoints = folder.begin(flags, job=fingerprint(flags, data))
    validator = train_dense(plan, weights, folder.features, checkpoints, folder.logs)

    model = validator.model
    chosen = calibrate(validator.find, corpus.validation, model.streams, corpus.classes)
    write_json(folder.validation, {mode: scores_json(own) for mode, own in chosen.scores.items()})
    snippets = example_snippets(corpus, model.streams)
    fused = SSN(model.branches, chosen.fusion)
    run = Run(fused, corpus.classes, corpus.sampling, plan.geometry, chosen.thresholds, snippets)
    run.save(options.run)

    log.info(f"Wrote {options.run}. Next: python -m ssn_tf.export --run={options.run} --output=...")
    shares = zip(model.streams, chosen.fusion, strict=True)
    print(f"Fusion: {listing(f'{stream} {share:g}' for stream, share in shares)}.")
    if chosen.scores:
        print("Streaming on the validation videos, which also chose the fusion and thresholds:\n")
        print(format_scores(chosen.scores["stream"]))
    else:
        print(
            "No validation video has an action, so accuracy is unknown, and the fusion and "
            "thresholds are defaults. Label the same classes in at least two videos or groups."
        )


if __name__ == "__main__":
    run_command(main, Options)
