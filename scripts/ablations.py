"""Remakes the paper's Tables 2 and 3: average mAP on the validation videos, offline.

Takes `train`'s flags for a sparse recipe, and changes the switches of each cell. The cells share
their shards, features, actionness and proposals.

python scripts/ablations.py --flagfile=configs/paper_small.flags \\
    --annotations=labels.csv --videos=videos --work=runs/tables
"""

import dataclasses
import functools
from pathlib import Path
from typing import Annotated, Any

from ssn_tf.cli.command import run_command
from ssn_tf.core.errors import log, require
from ssn_tf.run.folder import RunFolder
from ssn_tf.scoring.summary import format_table
from ssn_tf.training.fit import Experiment, train_model
from ssn_tf.training.plan import Plan

_STAGE_WISE: dict[str, Any] = {"proposals": "tag", "end_to_end": False, "regression": False}
_POOLINGS = ("max", "average")
_PYRAMIDS: dict[str, dict[str, Any]] = {
    "(1)-0": {"pyramid": (1,), "context": False},
    "(1,2)-0": {"context": False},
    "(1)-1": {"pyramid": (1,)},
    "(1,2)-1": {},
}
_DESIGNS: dict[str, dict[str, Any]] = {
    "one classifier, no STPP": {"classifiers": 1, **_PYRAMIDS["(1)-0"]},
    "+ STPP": {"classifiers": 1},
    "+ completeness": {},
    "+ regression": {"regression": True},
}
_END_TO_END = {"end to end": False, "end to end + regression": True}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options(Experiment):
    work: Annotated[Path, "A folder for what the cells share."]


def main(options: Options) -> None:
    require(options.training == ("sparse",), "The tables are of a recipe with --training=sparse.")
    folder = RunFolder(options.work)
    folder.check_free()
    dataset = options.dataset(folder)
    require(
        any(len(video.actions) for video in dataset.validation),
        "No validation video has an action.",
    )
    folder.begin()

    @functools.cache
    def measure(config: Options) -> str:
        chosen = train_model(Plan.make(config, dataset), folder).calibrate(["offline"])
        return f"{100 * (chosen.scores['offline'].average_map or 0):.1f}"

    def cell(**switches: Any) -> str:
        figure = measure(dataclasses.replace(options, **_STAGE_WISE | switches))
        log.info(f"{figure}% with {switches}")
        return figure

    pyramids = [
        [pooling, *(cell(pooling=pooling, **switches) for switches in _PYRAMIDS.values())]
        for pooling in _POOLINGS
    ]
    designs = [
        [name, cell(proposals="sliding", **switches), cell(**switches)]
        for name, switches in _DESIGNS.items()
    ]
    if not options.features:  # Which have no encoder to train.
        designs += [
            [name, "-", cell(end_to_end=True, regression=regresses)]
            for name, regresses in _END_TO_END.items()
        ]
    print(f"Table 2\n{format_table([['pooling', *_PYRAMIDS], *pyramids])}\n")
    print(f"Table 3\n{format_table([['design', 'sliding windows', 'TAG'], *designs])}")


if __name__ == "__main__":
    run_command(main, Options)
