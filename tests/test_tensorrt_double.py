"""The TensorRT back end on the real PyCUDA, with doubles of TensorRT and the driver. No GPU."""

import concurrent.futures
import contextlib
import gc
import importlib.util
import os
import platform
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from doubles import cuda, tensorrt
from helpers import assert_same_events, ssn

from ssn_tf import Detector, InputError
from ssn_tf.core import nvidia
from ssn_tf.core.errors import import_tensorflow
from ssn_tf.runtime.responses import BLOCK
from ssn_tf.runtime.tensorrt.cuda import import_tensorrt, open_gpu


def forget_libraries():
    import_tensorrt.cache_clear()
    open_gpu.cache_clear()


@pytest.fixture(scope="session")
def driver(tmp_path_factory):
    if not (pycuda := importlib.util.find_spec("pycuda")):
        assert not os.environ.get("CI")
        pytest.skip("needs PyCUDA, which tests/doubles/install_pycuda.sh compiles")
    with contextlib.suppress(OSError):
        nvidia.library()
        pytest.skip("needs a machine without NVIDIA's driver, for which it stands in")
    return cuda.load_driver(tmp_path_factory.mktemp("driver"), Path(pycuda.origin).parent)


@pytest.fixture
def machine(driver, monkeypatch):
    with cuda.Machine().behind(driver) as machine:
        monkeypatch.setitem(sys.modules, "tensorrt", tensorrt.tensorrt(machine))
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        forget_libraries()
        yield machine
        forget_libraries()
        gc.collect()
    machine.assert_all_freed()


@pytest.fixture
def model(bundle, tmp_path):
    return shutil.copytree(bundle, tmp_path / "bundle")


def builds(machine, model, precision="fp32"):
    """How many engines are built for one start."""
    forget_libraries()
    machine.calls.clear()
    Detector.load(model, "tensorrt", precision).close()
    return machine.calls.count("build_serialized_network")


def random_snippets(detector, count):
    shape = count, *detector.bundle.image_shape
    return np.random.default_rng(count).integers(0, 256, shape, np.uint8)


def test_any_batch_gives_what_the_cpu_does_without_allocating(machine, model):
    cpu = Detector.load(model, "onnxruntime").backend
    with Detector.load(model, "tensorrt", "fp32") as detector:
        machine.calls.clear()
        batches = [random_snippets(detector, count) for count in (1, 5, 1, 32, 33, 97, 2)]
        for snippets, features in zip(
            batches, [*map(detector.backend.encode, batches)], strict=True
        ):
            np.testing.assert_allclose(features, cpu.encode(snippets), atol=1e-4)
        rng = np.random.default_rng(0)
        for streams, time in [(1, 1), (3, 1), (1, 70), (33, 33)]:
            features = rng.random((streams, time, detector.bundle.feature_size), "f")
            state = rng.random((streams, *detector.bundle.state_shape), "f")
            actual, expected = (
                backend.respond(features, state) for backend in (detector.backend, cpu)
            )
            for pair in zip(actual, expected, strict=True):
                np.testing.assert_allclose(*pair, rtol=1e-3, atol=1e-2)
        for slots, time in [(1, 1), (4, BLOCK + 2 * detector.bundle.layout.offline.reach)]:
            features = rng.random((slots, time, detector.bundle.feature_size), "f")
            pair = (backend.respond_offline(features) for backend in (detector.backend, cpu))
            np.testing.assert_allclose(*pair, rtol=1e-3, atol=1e-2)
        assert not [call for call in machine.calls if "Alloc" in call or "Create" in call]


def test_a_piece_is_uploaded_before_the_last_is_waited_for(machine, model):
    with Detector.load(model, "tensorrt", "fp32") as detector:
        machine.calls.clear()
        detector.backend.encode(random_snippets(detector, detector.backend.batch))
        steps = ["cuMemcpyHtoDAsync", "execute_async_v3", "cuMemcpyDtoHAsync"]
        noted = [call for call in machine.calls if call in (*steps, "cuEventSynchronize")]
        assert noted == steps * 2 + ["cuEventSynchronize"] * 2


@pytest.mark.parametrize(
    "failure", [None, "cuStreamBeginCapture", "cuStreamEndCapture", "cuGraphInstantiateWithFlags"]
)
def test_one_snippet_takes_a_cuda_graph_where_there_can_be_one(machine, model, failure):
    machine.failures[failure] = 0
    with Detector.load(model, "tensorrt", "fp32") as detector:
        machine.calls.clear()
        detector.backend.encode(random_snippets(detector, 1))
        launches = {"cuGraphLaunch", "execute_async_v3"} & set(machine.calls)
        assert launches == {"execute_async_v3" if failure else "cuGraphLaunch"}


def test_tensorrt_rtx_records_its_own_graphs(machine, model, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorrt", None)
    monkeypatch.setitem(
        sys.modules, "tensorrt_rtx", tensorrt.tensorrt(machine, "tensorrt_rtx", "1.7")
    )
    monkeypatch.setattr("ssn_tf.runtime.tensorrt.cuda.cuda_build", lambda _: 12)
    assert builds(machine, model) == 3
    assert "WHOLE_GRAPH_CAPTURE" in machine.calls and "cuStreamBeginCapture" not in machine.calls


def test_other_threads_can_use_and_close_it(machine, model):
    detector = Detector.load(model, "tensorrt", "fp32")
    batches = [random_snippets(detector, count) for count in (1, 2, 3, 34) * 2]
    expected = [detector.backend.encode(batch) for batch in batches]
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        for pair in zip(pool.map(detector.backend.encode, batches), expected, strict=True):
            np.testing.assert_array_equal(*pair)
        pool.submit(detector.close).result()
    detector.close()


def test_engines_are_kept_by_graph_version_and_gpu(machine, model):
    assert [builds(machine, model, precision) for precision in ("fp32", "fp32", "fp16")] == [
        3,
        0,
        1,
    ]
    [cache] = model.glob("engines/*/timing.cache")
    assert cache.read_bytes() == b"++++"  # The double adds one for each build.
    cache.write_bytes(b"damaged")
    next(model.glob("engines/*/temporal-*.engine")).write_bytes(b"damaged")
    assert builds(machine, model) == 1
    sys.modules["tensorrt"].__version__ = "11.0.0"
    assert builds(machine, model) == 3
    machine.name = "Another"
    assert builds(machine, model) == 3
    machine.failures["deserialize_cuda_engine"] = 0
    assert builds(machine, model) == 3


def test_a_read_only_bundle_still_runs(machine, model, caplog):
    (model / "engines").touch()
    assert builds(machine, model) == 3
    assert "every start will build them" in caplog.text


@pytest.mark.parametrize(
    ("output", "spoil"),
    [
        ("features", lambda values: values[::-1]),
        ("features", lambda values: values * 0 + values[0]),
        ("features", lambda values: values * np.nan),
        ("features", lambda values: values * (len(values) != 32)),
        ("features", lambda values: values * (len(values) != 1)),
        ("responses", lambda values: values[::-1]),
        ("next_state", lambda values: values * 0),
    ],
    ids=["order", "constant", "NaN", "full batch", "one snippet", "streams", "state"],
)
def test_a_wrong_engine_is_refused_even_at_the_loosest_tolerance(machine, model, output, spoil):
    sys.modules["tensorrt"].spoil = lambda name, values: spoil(values) if name == output else values
    with pytest.raises(InputError, match=r"self-check .* failed .* features \S+ \(at most"):
        Detector.load(model, "tensorrt", "int8")
    assert not (model / "engines").exists()


@pytest.mark.parametrize(
    ("call", "number", "message"),
    [
        ("parse", 0, "In node 0: unsupported\nIn node 1: unsupported"),
        ("build_serialized_network", 1, "could not build"),
        ("deserialize_cuda_engine", 1, "could not load the engine"),
        ("create_execution_context", 1, "could not make an execution context"),
        ("set_optimization_profile_async", 1, "The GPU failed: Error in set optimization profile"),
        ("cuMemHostAlloc", 3, "The GPU failed: cuMemHostAlloc"),
        ("cuMemAlloc", 5, "The GPU failed: cuMemAlloc"),
        ("set_input_shape", 6, "could not take"),
        ("set_tensor_address", 6, "could not bind"),
        ("execute_async_v3", 4, "could not run the engine"),
        ("cuMemcpyDtoHAsync", 0, "The GPU failed"),
        ("cuGraphLaunch", 1, "CUDA error 719"),
    ],
)
def test_every_failure_is_named_and_frees_everything(machine, model, call, number, message):
    machine.failures[call], machine.failures_last = number, True  # PyCUDA asks twice for memory.
    with pytest.raises(InputError, match=message):
        Detector.load(model, "tensorrt", "fp32")


def test_detect_takes_the_gpu_and_falls_back_only_if_it_was_not_named(
    machine, model, footage, caplog, monkeypatch
):
    video = footage / "videos/box_7.mp4"
    with Detector.load(model) as gpu, Detector.load(model, "onnxruntime", "fp16") as cpu:
        assert (gpu.backend.name, gpu.backend.precision) == ("tensorrt", "fp16")
        assert_same_events(gpu.detect(video), cpu.detect(video))
    sys.modules["tensorrt"].__version__ = "8.6.1"
    forget_libraries()
    assert ssn("detect", video, model=model) == 0
    assert "the CPU will be used. TensorRT 8.6.1 is too old" in caplog.text
    assert "Back end: onnxruntime, fp32" in caplog.text
    assert ssn("detect", video, model=model, backend="tensorrt") == 1


def test_the_engine_command_checks_and_times(machine, model, tmp_path, capsys):
    assert ssn("engine", model=model, seconds=0, output=tmp_path / "a.engine") == 0
    said = capsys.readouterr().out
    assert "Self-check passed on tensorrt in fp16" in said and "p99, ms" in said
    [kept] = model.glob("engines/*/encoder.fp16-*.engine")
    assert (tmp_path / "a.engine").read_bytes() == kept.read_bytes()


@pytest.mark.parametrize(
    ("status", "message"),
    [(803, "SYSTEM_DRIVER_MISMATCH, 803.*restart the machine"), (999, "nvidia-modprobe")],
)
def test_a_driver_that_fails_is_named(machine, model, caplog, status, message):
    machine.status = status
    assert Detector.load(model).backend.name == "onnxruntime"
    assert re.search(f"the CPU will be used.*{message}", caplog.text)
    with pytest.raises(InputError, match=message):
        Detector.load(model, "tensorrt")


def test_a_gpu_that_the_driver_cannot_see_is_told_from_none(machine, tmp_path, monkeypatch):
    machine.status = 100
    monkeypatch.setattr(nvidia, "_PCI", tmp_path)
    assert not nvidia.driver().has_gpu
    (tmp_path / "01:00.0").mkdir()
    for name, text in {"vendor": "0x10de\n", "class": "0x030200\n"}.items():
        (tmp_path / "01:00.0" / name).write_text(text)
    assert "the groups video and render" in nvidia.driver().fault
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert not nvidia.driver().has_gpu


def test_a_tensorrt_that_is_too_new_for_the_driver_is_named(machine, model, tmp_path, monkeypatch):
    (installed := tmp_path / "tensorrt_cu13_bindings-11.4.dist-info").mkdir()
    (installed / "METADATA").write_text("Name: tensorrt_cu13_bindings\nVersion: 11.4\n")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(InputError, match=r"CUDA 13, .* only up to CUDA 12.6.*\[tensorrt\]"):
        Detector.load(model, "tensorrt")
    machine.version = 13000
    assert builds(machine, model, "fp32") == 3


def test_where_onnxruntime_aborts_tensorrt_runs_without_it(machine, model, video, monkeypatch):
    monkeypatch.setattr("ssn_tf.runtime.backends.offline_cores", lambda: "4-7")
    assert Detector.load(model, "onnxruntime").detect(video)
    (model.parent / "onnxruntime.py").write_text("import os; os.abort()")
    monkeypatch.setenv("PYTHONPATH", str(model.parent))
    with pytest.raises(InputError, match=r"cores 4-7 are switched off.*--backend=tensorrt"):
        Detector.load(model, "onnxruntime")
    monkeypatch.setattr("ssn_tf.runtime.backends.onnx_session", None)  # The double has its own.
    assert ssn("detect", video, model=model, precision="fp32") == 0


def test_doctor_tries_each_precision_and_keeps_names_out(machine, model, video, tmp_path):
    flags = {"model": model, "video": video, "seconds": 0, "output": tmp_path / "doctor.txt"}
    machine.failures["build_serialized_network"], machine.failures_last = (
        4,
        True,
    )  # The INT8 encoder's.
    assert ssn("doctor", **flags) == 1
    report = flags["output"].read_text()
    assert "CUDA 12.6" in report and "TensorRT 10.3.0" in report and report.count("p99, ms") == 3
    assert len(re.findall(r"([1-9]\d*) of the CPU's \1 events are the same", report)) == 2
    assert "FAILED: TensorRT 10.3.0 could not build BUNDLE/encoder.int8.onnx" in report
    private = (
        str(tmp_path),
        video.stem,
        platform.node(),
        *Detector.load(model, "onnxruntime").classes,
    )
    assert [text for text in private if text in report] == []


def test_doctor_leaves_the_place_of_a_crash(machine, model, tmp_path):
    def crash(_):
        seen.append((tmp_path / "doctor.txt").read_text())
        raise KeyboardInterrupt

    seen, sys.modules["tensorrt"].Builder = [], crash
    assert ssn("doctor", model=model, seconds=0, output=tmp_path / "doctor.txt") == 130
    assert "events in the video" in seen[0]
    assert seen[0].endswith("## tensorrt, fp32\nThe process ended during this step.\n")


@pytest.fixture
def without_tensorflows_gpus(driver):
    """It looks once, and must not find the stand-in."""
    assert not import_tensorflow().config.list_physical_devices("GPU")


@pytest.mark.slow
def test_train_says_why_tensorflow_cannot_use_a_gpu(without_tensorflows_gpus, machine, caplog):
    from ssn_tf.training.distribute import name_devices

    name_devices()
    assert re.search(r"on the CPU, .* cannot use the Double. .*\[train,cuda\]", caplog.text)


def test_the_double_has_no_method_that_the_real_bindings_lack():
    real = pytest.importorskip("tensorrt_rtx", reason="needs tensorrt-rtx (Linux on x86-64)")
    kinds = [member for member in vars(tensorrt).values() if isinstance(member, type)]
    methods = [(kind.__name__, name) for kind in kinds for name in vars(kind) if name[0] != "_"]
    assert len(methods) > 20
    assert [pair for pair in methods if not hasattr(getattr(real, pair[0]), pair[1])] == []
