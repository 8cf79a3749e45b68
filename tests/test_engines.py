"""Real engines: built by TensorRT-RTX without a GPU, and run where there is one."""

import shutil

import numpy as np
import pytest
from helpers import assert_engines_build, needs_rtx, ssn

from ssn_tf import Detector
from ssn_tf.core.nvidia import driver
from ssn_tf.runtime.bundle import PRECISIONS

needs_gpu = pytest.mark.skipif(not driver().gpu, reason="needs an NVIDIA GPU and its driver")


@needs_rtx
def test_the_default_bundle_builds_in_each_precision(bundle, tmp_path):
    copy = shutil.copytree(bundle, tmp_path / "bundle")
    assert_engines_build(copy)
    assert ssn("engine", model=copy, compute_capability=7.5, output=tmp_path / "a.engine") == 0
    assert (tmp_path / "a.engine").stat().st_size > 100_000


@needs_rtx
def test_a_gpu_that_tensorrt_rtx_lacks_is_refused(bundle, tmp_path, caplog):
    assert ssn("engine", model=bundle, compute_capability=8.7, output=tmp_path / "a.engine") == 1
    assert "For a Jetson or another GPU, run this command on it" in caplog.text
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(driver().has_gpu, reason="is about a machine without a GPU")
def test_without_a_gpu_tensorrt_is_refused_and_not_replaced(bundle, footage, caplog):
    assert ssn("detect", footage / "videos/box_7.mp4", model=bundle, backend="tensorrt") == 1
    assert ssn("engine", model=bundle) == 1
    assert "Back end" not in caplog.text


@pytest.mark.gpu
@needs_gpu
@pytest.mark.parametrize("precision", PRECISIONS)
def test_on_a_gpu_an_engine_passes_and_finds_the_same_events(bundle, footage, tmp_path, precision):
    copy, video = shutil.copytree(bundle, tmp_path / "bundle"), footage / "videos/box_7.mp4"
    assert ssn("engine", model=copy, precision=precision, seconds=0.2) == 0
    found = []
    for backend in ("tensorrt", "onnxruntime"):
        with Detector.load(copy, backend, precision) as detector:
            found.append(detector.detect(video))
    assert [event.label for event in found[0]] == [event.label for event in found[1]]
    spans = ([(event.start_s, event.end_s) for event in events] for events in found)
    np.testing.assert_allclose(*spans, atol=0.1)


@pytest.mark.gpu
@needs_gpu
def test_on_a_gpu_closing_gives_the_memory_back(bundle, tmp_path):
    from ssn_tf.runtime.tensorrt.cuda import open_gpu

    copy, gpu, free = shutil.copytree(bundle, tmp_path / "bundle"), open_gpu(), []
    for _ in range(6):
        Detector.load(copy, "tensorrt").close()
        with gpu.current():
            free.append(gpu.cuda.mem_get_info()[0])
    assert free[-1] > free[1] - 16e6
