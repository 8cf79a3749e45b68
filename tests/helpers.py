import importlib
import importlib.util

import numpy as np
import pytest

from ssn_tf.cli.command import exit_status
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


def assert_engines_build(bundle):
    """With TensorRT-RTX, for a GPU that need not be here."""
    for precision in PRECISIONS:
        assert ssn("engine", model=bundle, precision=precision, compute_capability=8.6) == 0
    sizes = [engine.stat().st_size for engine in bundle.glob("engines/*/*.engine")]
    assert (
        len(sizes) == len(list(bundle.glob("*.onnx"))) >= 4 and min(sizes) > 100_000
    )  # They hold the weights.


def assert_same_events(actual, expected, tolerance=1e-3):
    assert expected, "two empty lists would show nothing"
    assert [event.label for event in actual] == [event.label for event in expected]
    numbers = [
        [(event.score, event.start_s, event.end_s, event.emitted_s) for event in events]
        for events in (actual, expected)
    ]
    np.testing.assert_allclose(*numbers, atol=tolerance)
