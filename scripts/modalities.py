"""Scores each stream of a sparse recipe alone, with its encoder frozen and trained end to end.

Takes `train`'s flags. The figures are average mAP on the validation videos.

python scripts/modalities.py --flagfile=configs/anet.flags \\
    --annotations=labels.csv --videos=videos --run=runs/modalities
"""

import dataclasses

import numpy as np

from ssn_tf.cli.command import run_command
from ssn_tf.core.errors import require
from ssn_tf.data.cache import PLAIN
from ssn_tf.data.validation import Validation
from ssn_tf.run.folder import RunFolder
from ssn_tf.scoring.summary import format_table
from ssn_tf.training.fit import FitConfig, train_model
from ssn_tf.training.fusion import usual_fusion
from ssn_tf.training.plan import Plan


def main(options: FitConfig) -> None:
    require(options.training == ("sparse",), "Give a recipe with --training=sparse.")
    with RunFolder.claim(options.run, options.overwrite) as folder:
        dataset = options.dataset(folder)
        folder.begin()
        validation = Validation(dataset.validation)
        for end_to_end in dict.fromkeys([False, options.end_to_end]):
            plan = Plan.make(dataclasses.replace(options, end_to_end=end_to_end), dataset)
            trained = train_model(plan, folder)
            trained.store.fill([(video, PLAIN) for video in dataset.validation])
            fusions = [*map(tuple, np.eye(len(plan.modalities))), usual_fusion(plan.modalities)]
            rows = [["end to end" if end_to_end else "frozen", *plan.modalities, "fused"]]
            for mode in trained.modes:
                found = (validation.select(trained.finder(f, mode, PLAIN), mode) for f in fusions)
                rows.append([mode, *(f"{100 * each.mean_ap().average:.1f}" for each in found)])
            print(f"{format_table(rows)}\n", flush=True)


if __name__ == "__main__":
    run_command(main, FitConfig)
