"""The network as the graphs of a bundle, and their files."""

from pathlib import Path

import onnx
import tensorflow as tf

from ssn_tf.core.reach import within_reach
from ssn_tf.model.convert import to_onnx
from ssn_tf.model.ssn import SSN
from ssn_tf.runtime.bundle import ENCODERS, OFFLINE, SAVED_MODEL, TEMPORAL


def temporal_function(model: SSN) -> tf.types.experimental.PolymorphicFunction:
    """Holds the heads' weights as they are now."""
    kernel = model.response_kernel()
    signature = [
        tf.TensorSpec((None, None, model.feature_size), name="features"),
        tf.TensorSpec((None, *model.state_shape), name="state"),
    ]

    @tf.function(input_signature=signature, autograph=False)
    def temporal(features: tf.Tensor, state: tf.Tensor) -> dict[str, tf.Tensor]:
        hidden, next_state = model.step(features, state)
        responses = tf.matmul(hidden, kernel)
        if model.actionness:
            responses = tf.concat([responses, model.actionness_logits(features)], axis=-1)
        return {"responses": responses, "next_state": next_state}

    return temporal


def offline_function(twin: SSN) -> tf.types.experimental.PolymorphicFunction:
    kernel = twin.response_kernel()
    signature = [tf.TensorSpec((None, None, twin.feature_size), name="features")]

    @tf.function(input_signature=signature, autograph=False)
    def offline(features: tf.Tensor) -> dict[str, tf.Tensor]:
        return {"responses": tf.matmul(twin.hidden(features), kernel)}

    return offline


def write_graphs(model: SSN, folder: Path) -> None:
    graphs = {TEMPORAL: temporal_function(model)}
    if twin := model.twin():
        graphs[OFFLINE] = offline_function(twin)
    if model.encoders:
        graphs[ENCODERS["fp32"]] = model.encoder_function()
    root = tf.Module()
    root.weights = [weight.value for weight in model.weights]
    signatures = {Path(file).stem: graph for file, graph in graphs.items()}
    with within_reach(folder / SAVED_MODEL, writes=True) as saved_model:
        tf.saved_model.save(root, str(saved_model), signatures)
    for file, graph in graphs.items():
        onnx.save(to_onnx(graph), folder / file)
