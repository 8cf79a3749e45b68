"""Turns a run into a bundle: SavedModel, ONNX and a manifest, checked against Keras.

python -m ssn_tf.export --run=runs/first --output=bundles/first
"""

import dataclasses
from pathlib import Path
from typing import Annotated

from ssn_tf.cli.command import run_command
from ssn_tf.core.errors import listing, require
from ssn_tf.core.log import log
from ssn_tf.core.remote import Place
from ssn_tf.runtime.bundle import PRECISIONS, Bundle, Precision
from ssn_tf.runtime.readout import MODES
from ssn_tf.scoring.summary import format_table


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options:
    run: Annotated[Place, "The folder that `train` wrote."]
    output: Annotated[Path, "The bundle's folder. An earlier bundle there is replaced."]
    precisions: Annotated[
        tuple[Precision, ...], "The encoder's, for TensorRT. `fp32` is always there."
    ] = PRECISIONS
    validation_snippets: Annotated[
        int, "Each precision is scored on validation videos that have about this many at most."
    ] = 20_000

    def __post_init__(self) -> None:
        require(self.validation_snippets > 0, "--validation_snippets must be above 0.")


def main(options: Options) -> None:
    from ssn_tf.deploy.bundling import export_bundle  # TensorFlow takes seconds to import.
    from ssn_tf.model.run import Run

    run = Run.load(options.run)
    log.info(f"Exporting {listing(run.model.pruned().streams)}, and checking against Keras.")
    differences = export_bundle(
        run, options.output, options.precisions, options.validation_snippets
    )
    print(
        f"Wrote {options.output}. Largest difference from Keras on {len(run.snippets)} real "
        f"snippets: {listing(f'{name} {value:.1e}' for name, value in differences.items())}."
    )
    bundle = Bundle.load(options.output)
    if bundle.variant("fp32").average_map:
        rows = [
            [precision, *(f"{variant.average_map[mode]:.1%}" for mode in MODES)]
            for precision, variant in bundle.variants.items()
        ]
        print(f"\n{format_table([['average mAP on validation', *MODES], *rows])}\n")
    if bundle.takes_video:
        for precision, reason in bundle.not_offered.items():
            print(f"{precision} is not offered: {reason}.")


if __name__ == "__main__":
    run_command(main, Options)
