"""Builds a bundle's TensorRT engines, runs their self-check, and times them on this machine.

ssn_tf engine --model=bundles/first
ssn_tf engine --model=bundles/first --compute_capability=8.6 --output=encoder.engine
"""

import contextlib
import dataclasses
from pathlib import Path
from typing import Annotated, Literal

from ssn_tf.cli.command import run_command
from ssn_tf.core.errors import listing, require
from ssn_tf.core.io import atomic_write, begins_with
from ssn_tf.outputs.files import Overwrite, check_replaceable
from ssn_tf.runtime.bundle import Bundle, Precision
from ssn_tf.runtime.detector import open_backend
from ssn_tf.runtime.self_check import self_check, timings
from ssn_tf.runtime.tensorrt.backend import TensorRTBackend
from ssn_tf.runtime.tensorrt.cuda import import_tensorrt
from ssn_tf.runtime.tensorrt.engines import EngineStore


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options:
    model: Annotated[Path, "The bundle that `export` wrote."]
    precision: Annotated[
        Precision | None, "The encoder's. By default fp16 on a GPU, if the bundle offers it."
    ] = None
    backend: Annotated[
        Literal["tensorrt", "onnxruntime"], "`onnxruntime` checks and times the CPU, to compare."
    ] = "tensorrt"
    seconds: Annotated[float, "How long each kind of call is timed."] = 2.0
    compute_capability: Annotated[
        str | None,
        "Only builds, for a GPU such as 8.6, with TensorRT-RTX. Needs no GPU here. The engines "
        "are checked when they are loaded there.",
    ] = None
    output: Annotated[Path | None, "Writes the encoder's engine to this file."] = None
    overwrite: Overwrite = False

    def __post_init__(self) -> None:
        require(0 <= self.seconds <= 3600, "--seconds must be from 0 to 3600.")
        require(
            self.backend == "tensorrt" or not (self.output or self.compute_capability),
            "onnxruntime has no engines. Leave --output and --compute_capability out.",
        )


def main(options: Options) -> None:
    bundle, output = Bundle.load(options.model), options.output
    if output:
        check_replaceable({output: _is_encoder_engine}, bundle.files, options.overwrite)
        require(bundle.image_shape, "A model for features has no encoder. Leave --output out.")
    if options.compute_capability:
        precision, trt = options.precision or bundle.precision_for_gpus, import_tensorrt(True)
        store = EngineStore(bundle, precision, trt, options.compute_capability)
        if output:
            _write(output, store.build("encoder"))
        else:
            store.keep({graph: store.build(graph) for graph in store.graphs})
            print(f"Wrote {listing(map(store.path, store.graphs))}.")
        return
    with contextlib.closing(open_backend(bundle, options.backend, options.precision)) as backend:
        figures = self_check(backend, bundle)
        print(f"Self-check passed on {backend.name} in {backend.precision}. Errors: {figures}.\n")
        print(timings(backend, bundle, options.seconds))
        if output and isinstance(backend, TensorRTBackend):
            _write(output, backend.engines["encoder"])


def _is_encoder_engine(path: Path) -> bool:
    """TensorRT's magic word, and the names that our encoder's graph has."""
    content = path.read_bytes() if begins_with(path, rb"\wtrt") else b""
    return b"snippets" in content and b"features" in content


def _write(path: Path, engine: bytes) -> None:
    with atomic_write(path) as draft:
        draft.write_bytes(engine)
    print(f"Wrote {path} ({len(engine) / 1e6:.1f} MB).")


if __name__ == "__main__":
    run_command(main, Options)
