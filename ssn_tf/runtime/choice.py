"""Chooses a back end and a precision."""

from typing import Literal, get_args

from ssn_tf.core.errors import InputError, listing, require
from ssn_tf.core.log import log
from ssn_tf.runtime.backends import Backend, OnnxRuntimeBackend, SavedModelBackend
from ssn_tf.runtime.bundle import Bundle, Precision
from ssn_tf.runtime.gpu import driver
from ssn_tf.runtime.gpu.backend import open_tensorrt

BackendName = Literal["auto", "tensorrt", "onnxruntime", "savedmodel"]


def open_backend(bundle: Bundle, name: BackendName, precision: Precision | None) -> Backend:
    """Only "auto" falls back, and it says so. Without a precision: fp16 on a GPU, else fp32."""
    names = get_args(BackendName)
    require(name in names, f"There is no back end '{name}'. Choose one of {listing(names)}.")
    bundle.variant(precision or "fp32")
    if name == "tensorrt" or (name == "auto" and driver.has_gpu()):
        try:
            return open_tensorrt(bundle, precision or bundle.precision_for_gpus)
        except InputError as error:
            if name == "tensorrt":
                raise
            log.warning(f"There is a GPU, but the CPU will be used. {error}")
    if name == "savedmodel":
        require(precision in (None, "fp32"), "The savedmodel back end runs only fp32.")
        return SavedModelBackend(bundle)
    return OnnxRuntimeBackend(bundle, precision or "fp32")
