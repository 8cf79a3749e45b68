"""Builds TensorRT engines from a bundle's ONNX graphs, with TensorRT or TensorRT-RTX."""

import importlib
import importlib.util
from types import ModuleType
from typing import Any

from ssn_tf.core.errors import InputError, listing
from ssn_tf.runtime.backends import BATCH
from ssn_tf.runtime.bundle import ENCODER, Bundle

Shape = tuple[int, ...]


def import_tensorrt(for_another_gpu: bool) -> ModuleType:
    """TensorRT if it is installed, or else TensorRT-RTX, which alone can build for another GPU."""
    for name in ["tensorrt_rtx"] if for_another_gpu else ["tensorrt", "tensorrt_rtx"]:
        if importlib.util.find_spec(name):
            return importlib.import_module(name)
    if for_another_gpu:
        raise InputError("Building for another GPU needs TensorRT-RTX: pip install tensorrt-rtx")
    raise InputError('TensorRT is not installed. In the ssn_tf folder: pip install ".[tensorrt]"')


def build_engine(bundle: Bundle, graph: str, compute_capability: str | None = None) -> bytes:
    """Builds ENCODER or TEMPORAL for this machine's GPU, or for a capability such as "8.6"."""
    path = bundle.checked(graph)
    trt = import_tensorrt(for_another_gpu=compute_capability is not None)
    logger = trt.Logger(trt.Logger.ERROR)
    try:
        builder = trt.Builder(logger)
    except TypeError as error:  # How the bindings report a builder that could not be made.
        raise InputError("TensorRT could not start. Check the GPU with nvidia-smi.") from error
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = trt.OnnxParser(network, logger)
    if not parser.parse(path.read_bytes()):
        errors = "\n".join(str(parser.get_error(index)) for index in range(parser.num_errors))
        raise InputError(f"TensorRT {trt.__version__} cannot read {path}:\n{errors}")

    profile = builder.create_optimization_profile()
    largest = _input_shapes(bundle, graph, BATCH)
    for name, smallest in _input_shapes(bundle, graph, 1).items():
        profile.set_shape(name, smallest, largest[name], largest[name])
    config = builder.create_builder_config()
    config.add_optimization_profile(profile)
    if hasattr(trt, "ComputeCapability"):
        _aim(trt, config, compute_capability)
    engine = builder.build_serialized_network(network, config)
    if engine is None:
        raise InputError(
            f"TensorRT {trt.__version__} could not build {path}; its reason is above. On a machine "
            "without a GPU, name the target, for example --compute_capability=8.6."
        )
    return bytes(engine)


def _input_shapes(bundle: Bundle, graph: str, snippets: int) -> dict[str, Shape]:
    if graph == ENCODER:
        return {"snippets": (snippets, *bundle.snippet_shape)}
    return {"features": (1, snippets, bundle.feature_size), "state": (1, *bundle.state_shape)}


def _aim(trt: ModuleType, config: Any, compute_capability: str | None) -> None:
    """Names TensorRT-RTX's target. Left alone, it builds for a range that may lack this GPU."""
    targets = {
        f"{int(target) / 10:.1f}": target
        for name, target in trt.ComputeCapability.__members__.items()
        if name.startswith("SM")
    }
    if compute_capability is not None and compute_capability not in targets:
        raise InputError(
            f"TensorRT-RTX builds for compute capability {listing(targets)}, not "
            f"{compute_capability}. For a Jetson or another GPU, run this command on it."
        )
    config.num_compute_capabilities = 1
    target = targets[compute_capability] if compute_capability else trt.ComputeCapability.CURRENT
    if not config.set_compute_capability(target, 0):
        raise InputError(f"TensorRT-RTX {trt.__version__} refused the target {target.name}.")
