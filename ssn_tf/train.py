"""Trains a detector, and prints its accuracy on videos that it did not learn from.

ssn_tf train --annotations=labels.csv --videos=videos --run=runs/first
python -m ssn_tf.train --flagfile=configs/anet.flags
"""

from ssn_tf.cli.command import run_command
from ssn_tf.core.errors import listing, log
from ssn_tf.run.folder import REPORT
from ssn_tf.scoring.summary import format_other_cameras, format_scores
from ssn_tf.training.fit import FitConfig as Options
from ssn_tf.training.fit import train_run


def main(options: Options) -> None:
    if not (chosen := train_run(options)):
        return
    log.info(f"Wrote {options.run}. Next: ssn_tf export --run={options.run} --output=...")
    print(f"Fusion: {listing(f'{name} {weight:g}' for name, weight in chosen.fusion.items())}.")
    if chosen.scores:
        mode, scores = next(iter(chosen.scores.items()))
        print(f"In {mode} mode on held-out videos, which also chose the fusion and thresholds:\n")
        print(*filter(None, [format_scores(scores), chosen.held_out[mode].caveat]), sep="\n")
        if chosen.other_cameras:
            print(f"\n{format_other_cameras(chosen.other_cameras)}")
        print(f"\nTo see the mistakes, open {options.run / REPORT}")
    else:
        print(
            "No held-out video has an action, so accuracy is unknown, and the fusion and "
            "thresholds are defaults. Label the same classes in at least two videos or groups."
        )


if __name__ == "__main__":
    run_command(main, Options)
