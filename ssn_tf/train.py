"""Trains a detector, and prints its accuracy on the validation videos.

python -m ssn_tf.train --annotations=labels.csv --videos=videos --run=runs/first
python -m ssn_tf.train --flagfile=configs/anet.flags
"""

import dataclasses
import logging
from pathlib import Path
from typing import Annotated

from ssn_tf.cli.command import run_command
from ssn_tf.cli.data_options import sampling_flags
from ssn_tf.cli.flags import flag_file
from ssn_tf.cli.training_options import TrainingOptions
from ssn_tf.core.errors import listing
from ssn_tf.core.files import write_json
from ssn_tf.scoring.summary import format_scores, scores_json
from ssn_tf.training.folder import RunFolder

log = logging.getLogger("ssn_tf")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options(TrainingOptions):
    run: Annotated[Path, "The folder for the model, its checkpoints and its logs."]
    overwrite: Annotated[bool, "Replaces a finished run."] = False


def main(options: Options) -> None:
    folder = RunFolder(options.run)
    folder.check_free(options.overwrite)
    corpus = options.corpus(folder)

    # TensorFlow takes seconds to import, so a mistake in the flags or labels is reported first.
    from ssn_tf.training.calibration import calibrate
    from ssn_tf.training.pipeline import train
    from ssn_tf.training.plan import Plan

    plan = Plan.make(options, corpus)
    log.info(f"Training with {' '.join(flag_file(plan.choices).split())}")
    resolved = vars(options) | sampling_flags(corpus.sampling) | plan.choices
    folder.begin(flag_file(resolved | {"overwrite": None}))
    trained = train(plan, folder)

    find, modes = trained.validator.find, trained.validator.modes
    chosen = calibrate(find, corpus.validation, plan.streams, corpus.classes, modes)
    write_json(folder.validation, {mode: scores_json(own) for mode, own in chosen.scores.items()})
    trained.as_run(chosen).save(options.run)

    log.info(f"Wrote {options.run}. Next: python -m ssn_tf.export --run={options.run} --output=...")
    shares = zip(plan.streams, chosen.fusion, strict=True)
    print(f"Fusion: {listing(f'{stream} {share:g}' for stream, share in shares)}.")
    if chosen.scores:
        print(f"In {modes[0]} mode on the validation videos, which chose fusion and thresholds:\n")
        print(format_scores(chosen.scores[modes[0]]))
    else:
        print(
            "No validation video has an action, so accuracy is unknown, and the fusion and "
            "thresholds are defaults. Label the same classes in at least two videos or groups."
        )


if __name__ == "__main__":
    run_command(main, Options)
