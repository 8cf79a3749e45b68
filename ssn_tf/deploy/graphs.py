"""The network as the two graphs of a bundle, and their files."""

from pathlib import Path

import tensorflow as tf

from ssn_tf.model.network import SSN
from ssn_tf.runtime.bundle import ENCODERS, SAVED_MODEL, TEMPORAL
from ssn_tf.video.snippets import snippet_shape

_OPSET = 17  # TensorRT 10.3, on JetPack 6, reads up to 20.


def encoder_function(model: SSN) -> tf.types.experimental.PolymorphicFunction:
    shape = (None, *snippet_shape(model.encoders[0].input_shape[1], model.streams))

    @tf.function(input_signature=[tf.TensorSpec(shape, tf.uint8, "snippets")], autograph=False)
    def encoder(snippets: tf.Tensor) -> dict[str, tf.Tensor]:
        return {"features": model.encode(snippets)}

    return encoder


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


def write_graphs(model: SSN, folder: Path) -> None:
    import onnx  # Here, because training needs none of these, and may not have them.
    import tf2onnx

    from ssn_tf.deploy.rewrite import fuse_hard_sigmoids

    graphs = {TEMPORAL: temporal_function(model)}
    if model.encoders:
        graphs[ENCODERS["fp32"]] = encoder_function(model)
    root = tf.Module()
    root.weights = [weight.value for weight in model.weights]
    tf.saved_model.save(
        root, str(folder / SAVED_MODEL), {Path(file).stem: own for file, own in graphs.items()}
    )
    for file, graph in graphs.items():
        converted, _ = tf2onnx.convert.from_function(graph, graph.input_signature, _OPSET)
        fuse_hard_sigmoids(converted)
        # tf2onnx leaves in an operation that it cannot convert, and only logs it.
        onnx.checker.check_model(converted, full_check=True)
        onnx.save(converted, folder / file)
