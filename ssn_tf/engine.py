"""Builds TensorRT engines from a bundle, for this machine's GPU or for another.

python -m ssn_tf.engine --model=bundles/first
python -m ssn_tf.engine --model=bundles/first --compute_capability=8.6 --output=encoder.engine
"""

import dataclasses
import logging
from pathlib import Path
from typing import Annotated, Literal

from ssn_tf.cli.command import run_command
from ssn_tf.core.errors import require
from ssn_tf.core.files import appearing_whole
from ssn_tf.runtime.bundle import ENCODER, ENGINES, Bundle
from ssn_tf.runtime.engines import build_engine

log = logging.getLogger("ssn_tf")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options:
    model: Annotated[Path, "The bundle that `export` wrote."]
    precision: Annotated[Literal["fp32"], "The precision of the encoder's graph."] = "fp32"
    compute_capability: Annotated[
        str | None, "Builds for a GPU such as 8.6, with TensorRT-RTX. Needs no GPU here."
    ] = None
    output: Annotated[
        Path | None,
        "Writes the encoder's engine alone, to this file. By default both graphs' engines go "
        "into the bundle.",
    ] = None


def main(options: Options) -> None:
    bundle, capability = Bundle.load(options.model), options.compute_capability
    if options.output:
        require(not options.output.is_dir(), f"--output={options.output} is a folder, not a file.")
        require(
            ENCODER in bundle.graphs, "A model for features has no encoder. Leave --output out."
        )
        paths = {ENCODER: options.output}
    else:
        folder = bundle.path / ENGINES / f"{options.precision}-{capability or 'local'}"
        paths = {graph: (folder / graph).with_suffix(".engine") for graph in bundle.graphs}
    for graph, path in paths.items():
        log.info(f"Building an engine from {graph}.")
        engine = build_engine(bundle, graph, capability)
        with appearing_whole(path) as draft:
            draft.write_bytes(engine)
        print(f"Wrote {path} ({len(engine) / 1e6:.1f} MB).")


if __name__ == "__main__":
    run_command(main, Options)
