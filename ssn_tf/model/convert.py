"""From a TensorFlow graph to ONNX."""

import collections
import os

import numpy as np
import onnx
import tensorflow as tf
import tf2onnx

_OPSET = 17  # TensorRT 10.3, on JetPack 6, reads up to 20.


def to_onnx(graph: tf.types.experimental.PolymorphicFunction) -> onnx.ModelProto:
    # Or it copies the graph before each of its optimisers, which takes over 10 GB for Inception.
    os.environ["TF2ONNX_CATCH_ERRORS"] = "false"
    converted, _ = tf2onnx.convert.from_function(graph, graph.input_signature, _OPSET)
    fuse_hard_sigmoids(converted)
    # tf2onnx leaves in an operation that it cannot convert, and only logs it.
    onnx.checker.check_model(converted, full_check=True)
    return converted


def fuse_hard_sigmoids(model: onnx.ModelProto) -> None:
    """Replaces each clip(x + 3, 0, 6) * (1 / 6) with HardSigmoid(x), in place."""
    graph = model.graph
    constants = {
        constant.name: onnx.numpy_helper.to_array(constant) for constant in graph.initializer
    }
    makers = {name: node for node in graph.node for name in node.output}
    uses = collections.Counter(name for node in graph.node for name in node.input)

    def is_step(node: onnx.NodeProto, operator: str, *operands: float) -> bool:
        if node.op_type != operator:
            return False
        values = [constants.get(name, np.zeros(0)) for name in node.input[1:]]
        return len(values) == len(operands) and all(
            value.size == 1 and np.allclose(value, operand)
            for value, operand in zip(values, operands, strict=True)
        )

    def feeder(node: onnx.NodeProto) -> onnx.NodeProto | None:
        return makers.get(node.input[0]) if node.input and uses[node.input[0]] == 1 else None

    for scale in list(graph.node):
        clip = feeder(scale)
        if not (clip and is_step(scale, "Mul", 1 / 6) and is_step(clip, "Clip", 0, 6)):
            continue
        # TensorFlow may have moved the 3 into the bias before it.
        shift = feeder(clip)
        steps = [shift, clip] if shift and is_step(shift, "Add", 3) else [clip]
        inputs, beta = steps[0].input[:1], 0.5 if len(steps) == 2 else 0.0
        scale.CopyFrom(
            onnx.helper.make_node(
                "HardSigmoid", inputs, scale.output, scale.name, alpha=1 / 6, beta=beta
            )
        )
        for step in steps:
            graph.node.remove(step)

    used = {name for node in graph.node for name in node.input}
    for unused in [constant for constant in graph.initializer if constant.name not in used]:
        graph.initializer.remove(unused)
