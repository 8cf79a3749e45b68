import importlib
import importlib.util

import keras
import numpy as np
import pytest

from ssn_tf.cli.command import exit_status
from ssn_tf.core.pyramid import Pyramid
from ssn_tf.model.branch import Branch
from ssn_tf.model.causal import CausalBlock
from ssn_tf.model.heads import Heads
from ssn_tf.model.network import SSN
from ssn_tf.model.stpp import STPP
from ssn_tf.runtime.bundle import PRECISIONS
from ssn_tf.video.encode import write_video
from ssn_tf.video.generated import Scene

needs_rtx = pytest.mark.skipif(
    not importlib.util.find_spec("tensorrt_rtx"), reason="needs tensorrt-rtx (Linux on x86-64)"
)


def ssn(command, *inputs, **flags):
    """Runs a command in this process, and returns its exit status."""
    module = importlib.import_module(f"ssn_tf.{command}")
    arguments = [*(f"--{name}={value}" for name, value in flags.items()), *map(str, inputs)]
    return exit_status(module.main, module.Options, arguments)


def write_scenes(folder, subsets, duration_s=20):
    rows = ["video,start,end,label,subset"]
    for seed, subset in enumerate(subsets):
        scene = Scene.random(seed, duration_s)
        write_video(folder / "videos" / f"box_{seed}.mp4", scene.pictures(20), 20)
        rows += [
            f"box_{seed},{start},{end},{label},{subset}" for label, start, end in scene.actions
        ]
    (folder / "labels.csv").write_text("\n".join(rows))


def random_model(classes=3, look_ahead=4, pyramid=None, causal=True, classifiers=2, seed=0):
    """A small network with 6 features a stream, and every weight random."""
    encoders, branches, pyramid = [], [], pyramid or Pyramid()
    for stream in ("rgb", "difference"):
        images = keras.Input((8, 8, 3))
        features = keras.layers.GlobalAveragePooling2D()(keras.layers.Conv2D(6, 1)(images / 255))
        encoders.append(keras.Model(images, features, name=f"{stream}_encoder"))
        parts = pyramid.course_parts if classifiers == 2 else len(pyramid)
        layers = (
            CausalBlock(8, (1, 3)) if causal else None,
            STPP(pyramid, look_ahead),
            Heads(classes, parts, judges_completeness=classifiers == 2),
        )
        branches.append(Branch(stream, encoders[-1].name, 6, *layers))
    model, rng = SSN(encoders, branches, (0.3, 0.7)), np.random.default_rng(seed)
    for weight in model.weights:
        weight.assign(rng.normal(0, 0.3, weight.shape))
    return model


def assert_engines_build(bundle):
    """With TensorRT-RTX, for a GPU that need not be here."""
    for precision in PRECISIONS:
        assert ssn("engine", model=bundle, precision=precision, compute_capability=8.6) == 0
    sizes = [engine.stat().st_size for engine in bundle.glob("engines/*/*.engine")]
    assert len(sizes) == 4 and min(sizes) > 100_000  # They hold the weights.


def assert_same_events(actual, expected, tolerance=1e-3):
    assert [event.label for event in actual] == [event.label for event in expected]
    numbers = [
        [(event.score, event.start_s, event.end_s, event.emitted_s) for event in events]
        for events in (actual, expected)
    ]
    np.testing.assert_allclose(*numbers, atol=tolerance)
