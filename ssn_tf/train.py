"""Trains a detector, and prints its accuracy on the validation videos.

python -m ssn_tf.train --annotations=labels.csv --videos=videos --run=runs/first
python -m ssn_tf.train --flagfile=configs/anet.flags
"""

import contextlib
import dataclasses
import os
import shutil
from typing import TYPE_CHECKING, Annotated

from ssn_tf.cli.command import run_command
from ssn_tf.cli.data_options import sampling_flags
from ssn_tf.cli.flags import flag_file, spell
from ssn_tf.cli.training_options import TrainingOptions
from ssn_tf.core.errors import listing
from ssn_tf.core.files import fingerprint, write_json
from ssn_tf.core.log import log
from ssn_tf.core.remote import Place
from ssn_tf.scoring.summary import format_scores, scores_json
from ssn_tf.training.folder import RunFolder
from ssn_tf.training.mirror import working_folder
from ssn_tf.training.recipe import Recipe

if TYPE_CHECKING:  # TensorFlow takes seconds to import, so a mistake in the flags comes first.
    from ssn_tf.training.pipeline import Trained
    from ssn_tf.training.plan import Plan


# What decides the weights. Paths may move, and a file that has changed shows in the videos.
_SHARDING = {"snippet_rate", "image_size", "crop", "streams"}
_DECIDING = _SHARDING | {field.name for field in dataclasses.fields(Recipe)} - {"checkpoint_steps"}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options(TrainingOptions):
    run: Annotated[Place, "The folder for the model, its checkpoints and its logs."]
    overwrite: Annotated[bool, "Replaces a finished run, or goes on with other flags."] = False


def main(options: Options) -> None:
    if "cluster" in os.environ.get("TF_CONFIG", ""):
        _as_one_of_a_team(options)
        return
    with RunFolder.claim(options.run, options.overwrite) as folder:
        plan = _begin(options, folder)
        from ssn_tf.training.pipeline import train

        _finish(train(plan, folder), folder)


def _as_one_of_a_team(options: Options) -> None:
    """The others read the chief's shards, and keep what they derive in folders of their own."""
    from ssn_tf.training.pipeline import train
    from ssn_tf.training.plan import Plan
    from ssn_tf.training.team import PEER_LOST, Team, start_again

    try:
        with contextlib.ExitStack() as stack:

            def begin() -> tuple[Plan, RunFolder]:
                folder = stack.enter_context(RunFolder.claim(options.run, options.overwrite))
                return _begin(options, folder), folder

            team = Team.join()
            if begun := team.led(begin):
                plan, folder = begun
            else:
                folder = RunFolder(working_folder(str(options.run), team.rank))
                plan = Plan.make(options, options.prepared_corpus(options.run / "shards"))
            trained = train(plan, folder, team)
            team.led(lambda: _finish(trained, folder))
    except PEER_LOST:
        start_again()
    if not team.is_chief:
        shutil.rmtree(folder.path, ignore_errors=True)


def _begin(options: Options, folder: RunFolder) -> "Plan":
    def deciding(flags: dict[str, object]) -> dict[str, str]:
        names = _DECIDING - set(options.unused)
        return {name: spell(value) for name, value in flags.items() if name in names}

    given = {name: value for name in _SHARDING if (value := getattr(options, name))}
    folder.check_same(deciding(given))  # Before the shards would be made anew.
    corpus = options.corpus(folder)
    from ssn_tf.training.plan import Plan

    plan = Plan.make(options, corpus)
    resolved = vars(options) | sampling_flags(corpus.sampling) | plan.choices
    videos = {own.labels.name: fingerprint(own.labels.key, own.identity) for own in corpus.training}
    folder.check_same(deciding(resolved), videos)
    log.info(f"Training with {' '.join(flag_file(plan.choices).split())}")
    folder.begin(flag_file(resolved | {"overwrite": None}), deciding(resolved), videos)
    return plan


def _finish(trained: "Trained", folder: RunFolder) -> None:
    from ssn_tf.training.calibration import calibrate

    validator = trained.validator()
    plan, modes = validator.plan, validator.modes
    chosen = calibrate(
        validator.find, plan.corpus.validation, plan.streams, plan.corpus.classes, modes
    )
    write_json(folder.validation, {mode: scores_json(own) for mode, own in chosen.scores.items()})
    trained.as_run(chosen).save(folder.path, folder.home)
    folder.close()

    log.info(f"Wrote {folder.home}. Next: python -m ssn_tf.export --run={folder.home} --output=...")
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
