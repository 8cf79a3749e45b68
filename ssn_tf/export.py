"""Turns a run into a bundle: SavedModel, ONNX and a manifest, checked against Keras.

python -m ssn_tf.export --run=runs/first --output=bundles/first
"""

import dataclasses
import logging
from pathlib import Path
from typing import Annotated

from ssn_tf.cli.command import run_command
from ssn_tf.core.errors import listing

log = logging.getLogger("ssn_tf")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options:
    run: Annotated[Path, "The folder that `train` wrote."]
    output: Annotated[Path, "The bundle's folder. An earlier bundle there is replaced."]


def main(options: Options) -> None:
    from ssn_tf.deploy.bundling import export_bundle  # TensorFlow takes seconds to import.
    from ssn_tf.model.run import Run

    run = Run.load(options.run)
    log.info(f"Exporting {listing(run.model.pruned().streams)}, and checking against Keras.")
    differences = export_bundle(run, options.output)
    print(
        f"Wrote {options.output}. Largest difference from Keras on {len(run.snippets)} real "
        f"snippets: {listing(f'{name} {value:.1e}' for name, value in differences.items())}."
    )


if __name__ == "__main__":
    run_command(main, Options)
