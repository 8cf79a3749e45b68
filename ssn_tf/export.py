"""Turns a run into a bundle: SavedModel, ONNX and a manifest, checked against Keras.

ssn_tf export --run=runs/first --output=bundles/first
"""

import dataclasses
from typing import Annotated

from ssn_tf.api import ExportConfig, Run
from ssn_tf.cli.command import run_command
from ssn_tf.core.errors import listing
from ssn_tf.core.remote import Place
from ssn_tf.runtime.bundle import Bundle
from ssn_tf.runtime.layout import MODES
from ssn_tf.scoring.summary import format_share, format_table


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options(ExportConfig):
    run: Annotated[Place, "The folder that `train` wrote."]


def main(options: Options) -> None:
    run = Run.load(options.run)
    differences = run.write_bundle(options)
    print(
        f"Wrote {options.output}. Largest difference from Keras on {len(run.snippets)} real "
        f"snippets: {listing(f'{name} {value:.1e}' for name, value in differences.items())}."
    )
    bundle = Bundle.load(options.output)
    if bundle.variant("fp32").average_map:
        rows = [
            [
                precision,
                *(
                    format_share(variant.average_map[mode], variant.intervals[mode])
                    for mode in MODES
                ),
            ]
            for precision, variant in bundle.variants.items()
        ]
        print(f"\n{format_table([['held-out average mAP', *MODES], *rows])}\n")
    if bundle.image_shape:
        for precision, reason in bundle.not_offered.items():
            print(f"{precision} is not offered: {reason}.")


if __name__ == "__main__":
    run_command(main, Options)
