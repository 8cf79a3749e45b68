"""Builds engines, alike for TensorRT 10.3 to 11 and TensorRT-RTX, and keeps them in a bundle."""

import dataclasses
import hashlib
import platform
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ssn_tf.core.errors import InputError, listing, log, require
from ssn_tf.core.io import atomic_write, fingerprint
from ssn_tf.runtime.backends import BATCH, OUTPUTS
from ssn_tf.runtime.bundle import ENGINES, Bundle, Graph, Precision
from ssn_tf.runtime.responses import BLOCK
from ssn_tf.runtime.tensorrt.cuda import DOCTOR, Gpu, TensorRT
from ssn_tf.video.sampling import SUBJECT
from ssn_tf.video.subjects import MOST_SUBJECTS

Shapes = Mapping[str, tuple[int, ...]]

# An engine's optimisation profiles: for any shape, and for exactly one snippet of one source.
ANY_SHAPE, ONE_SNIPPET = 0, 1


@dataclasses.dataclass(frozen=True)
class Signature:
    dtype: type  # Of the inputs. Outputs are float32 in every precision.
    smallest: Shapes
    usual: Shapes
    largest: Shapes
    outputs: tuple[str, ...]

    @classmethod
    def of(cls, bundle: Bundle, graph: Graph) -> "Signature":
        if graph == "encoder" and (shape := bundle.image_shape):
            snippet, batch = ({"snippets": (n, *shape)} for n in (1, BATCH))
            return cls(np.uint8, snippet, batch, batch, OUTPUTS[graph])
        if graph == "offline" and (offline := bundle.layout.offline):
            slots = MOST_SUBJECTS if SUBJECT in bundle.modalities else 1
            row, block = (
                {"features": (*size, bundle.feature_size)}
                for size in ((1, 1), (slots, BLOCK + 2 * offline.reach))
            )
            return cls(np.float32, row, block, block, OUTPUTS[graph])
        one, usual, most = (
            {
                "features": (sources, time, bundle.feature_size),
                "state": (sources, *bundle.state_shape),
            }
            for sources, time in ((1, 1), (1, BATCH), (BATCH, BATCH))
        )
        return cls(np.float32, one, usual, most, OUTPUTS[graph])

    @property
    def profiles(self) -> list[tuple[Shapes, Shapes, Shapes]]:
        """The least, best and most shapes, for ANY_SHAPE and ONE_SNIPPET."""
        return [(self.smallest, self.usual, self.largest), (self.smallest,) * 3]


def build_engine(
    trt: TensorRT,
    graph: Path,
    signature: Signature,
    timings: bytes = b"",
    capability: str | None = None,
) -> tuple[bytes, bytes]:
    """Returns the engine and the grown timing cache. A `capability` names another GPU."""
    api = trt.api
    try:
        builder = api.Builder(trt.logger)
    except TypeError as error:  # How the bindings report a builder that could not be made.
        raise InputError(f"{trt} could not start. {DOCTOR}") from error
    network = builder.create_network(1 << int(api.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = api.OnnxParser(network, trt.logger)
    if not parser.parse(graph.read_bytes()):
        errors = "\n".join(str(parser.get_error(index)) for index in range(parser.num_errors))
        raise InputError(f"{trt} cannot read {graph}:\n{errors}")

    config = builder.create_builder_config()
    config.clear_flag(api.BuilderFlag.TF32)  # Or float32 would get only float16's ten bits.
    for index, shapes in enumerate(signature.profiles):
        profile = builder.create_optimization_profile()
        for name in signature.smallest:
            profile.set_shape(name, *(by_name[name] for by_name in shapes))
        require(config.add_optimization_profile(profile) == index, f"{trt} refused {shapes}.")
    if trt.is_rtx:  # It times nothing while building.
        _aim(trt, config, capability)
    cache = None if trt.is_rtx else _attach_cache(trt, config, timings)
    engine = builder.build_serialized_network(network, config)
    require(engine is not None, f"{trt} could not build {graph}. Its reason is above.")
    return bytes(engine), b"" if cache is None else bytes(config.get_timing_cache().serialize())


def _attach_cache(trt: TensorRT, config: Any, timings: bytes) -> Any:
    """A damaged or foreign cache gives way to an empty one. It must outlive the build."""
    for saved in (timings, b""):
        cache = config.create_timing_cache(saved)
        if cache is not None and config.set_timing_cache(cache, False):
            return cache
    raise InputError(f"{trt} could not make a timing cache.")


def _aim(trt: TensorRT, config: Any, capability: str | None) -> None:
    """Names TensorRT-RTX's target. Left alone, it builds for a range that may lack this GPU."""
    targets = {
        f"{int(target) / 10:.1f}": target
        for name, target in trt.api.ComputeCapability.__members__.items()
        if name.startswith("SM")
    }
    require(
        capability is None or capability in targets,
        f"TensorRT-RTX builds for compute capability {listing(targets)}, not {capability}. For a "
        "Jetson or another GPU, run this command on it.",
    )
    config.num_compute_capabilities = 1
    target = targets[capability] if capability else trt.api.ComputeCapability.CURRENT
    require(config.set_compute_capability(target, 0), f"{trt} refused the target {target}.")


@dataclasses.dataclass
class EngineStore:
    """One precision's engines, for one library on one GPU. Any other's are never read."""

    bundle: Bundle
    precision: Precision
    trt: TensorRT
    target: Gpu | str  # This machine's, or another's compute capability.
    _timings: bytes = b""

    @property
    def graphs(self) -> dict[Graph, str]:
        return self.bundle.graphs(self.precision)

    def path(self, graph: Graph) -> Path:
        file, profiles = self.graphs[graph], Signature.of(self.bundle, graph).profiles
        made_from = fingerprint(self.bundle.checksums[file], profiles)
        return self._folder / f"{Path(file).stem}-{made_from}.engine"

    def kept(self) -> dict[Graph, bytes]:
        """Those that are there and whole. TensorRT does not promise to survive a damaged one."""
        engines = {}
        for graph in self.graphs:
            path = self.path(graph)
            if path.is_file() and (checksum := path.with_suffix(".sha256")).is_file():
                engine = path.read_bytes()
                if _checksum(engine) == checksum.read_bytes():
                    engines[graph] = engine
        return engines

    def build(self, graph: Graph) -> bytes:
        file, signature = self.graphs[graph], Signature.of(self.bundle, graph)
        log.info(f"Building an engine from {file} with {self.trt}. This can take minutes, once.")
        if not self._timings and self._timings_path.is_file():
            self._timings = self._timings_path.read_bytes()
        capability = self.target if isinstance(self.target, str) else None
        engine, self._timings = build_engine(
            self.trt, self.bundle.checked(file), signature, self._timings, capability
        )
        return engine

    def keep(self, engines: Mapping[Graph, bytes]) -> None:
        files = {self._timings_path: self._timings} if self._timings else {}
        for graph, engine in engines.items():
            path = self.path(graph)
            files |= {path: engine, path.with_suffix(".sha256"): _checksum(engine)}
        for path, content in files.items():
            with atomic_write(path) as draft:
                draft.write_bytes(content)

    @property
    def _folder(self) -> Path:
        """TensorRT-RTX compiles on loading, so its engines fit any GPU of their capability."""
        target = self.target
        words = [str(self.trt), target if isinstance(target, str) else target.capability]
        if isinstance(target, Gpu) and not self.trt.is_rtx:
            words += [target.name, platform.system(), platform.machine()]
        name = re.sub(r"[^\w.]|_", "-", " ".join(words))
        return self.bundle.path / ENGINES / name

    @property
    def _timings_path(self) -> Path:
        return self._folder / "timing.cache"


def _checksum(engine: bytes) -> bytes:
    return hashlib.sha256(engine).hexdigest().encode()
