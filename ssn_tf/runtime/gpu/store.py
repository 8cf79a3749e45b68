"""Keeps engines inside a bundle, each under the name of all that it was made from."""

import dataclasses
import hashlib
import platform
from collections.abc import Mapping
from pathlib import Path

from ssn_tf.core.files import appearing_whole, fingerprint
from ssn_tf.core.log import log
from ssn_tf.runtime.bundle import ENGINES, Bundle, Graph, Precision
from ssn_tf.runtime.gpu.building import build_engine
from ssn_tf.runtime.gpu.libraries import Gpu, TensorRT
from ssn_tf.runtime.gpu.signatures import Signature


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
                if _sha256(engine) == checksum.read_bytes():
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
            files |= {path: engine, path.with_suffix(".sha256"): _sha256(engine)}
        for path, content in files.items():
            with appearing_whole(path) as draft:
                draft.write_bytes(content)

    @property
    def _folder(self) -> Path:
        """TensorRT-RTX compiles on loading, so its engines fit any GPU of their capability."""
        words = [
            str(self.trt),
            self.target if isinstance(self.target, str) else self.target.capability,
        ]
        if isinstance(self.target, Gpu) and not self.trt.is_rtx:
            words += [self.target.name, platform.system(), platform.machine()]
        name = "".join(own if own.isalnum() or own == "." else "-" for own in " ".join(words))
        return self.bundle.path / ENGINES / name

    @property
    def _timings_path(self) -> Path:
        return self._folder / "timing.cache"


def _sha256(engine: bytes) -> bytes:
    return hashlib.sha256(engine).hexdigest().encode()
