"""Builds an engine from an ONNX graph, in the same way for TensorRT 10.3 to 11 and TensorRT-RTX."""

from pathlib import Path
from typing import Any

from ssn_tf.core.errors import InputError, listing, require
from ssn_tf.runtime.gpu.libraries import TensorRT
from ssn_tf.runtime.gpu.signatures import Signature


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
        raise InputError(f"{trt} could not start. Check the GPU with nvidia-smi.") from error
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
            profile.set_shape(name, *(own[name] for own in shapes))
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
