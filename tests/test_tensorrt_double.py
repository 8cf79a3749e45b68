"""The TensorRT back end's logic, on the strict doubles in doubles/. No GPU takes part."""

import concurrent.futures
import gc
import shutil
import sys
import types

import numpy as np
import pytest
from doubles import cuda, tensorrt
from helpers import assert_same_events, ssn

from ssn_tf import Detector, InputError
from ssn_tf.runtime.responses import BLOCK
from ssn_tf.runtime.tensorrt.cuda import import_tensorrt, open_gpu


def forget_libraries():
    import_tensorrt.cache_clear()
    open_gpu.cache_clear()


@pytest.fixture
def machine(monkeypatch):
    machine = cuda.Machine()
    monkeypatch.setitem(sys.modules, "pycuda", types.ModuleType("pycuda"))
    monkeypatch.setitem(sys.modules, "pycuda.driver", cuda.pycuda_driver(machine))
    monkeypatch.setitem(sys.modules, "tensorrt", tensorrt.tensorrt(machine))
    monkeypatch.setattr("ssn_tf.runtime.tensorrt.cuda.library", lambda: cuda.DriverLibrary(machine))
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
        assert not {"mem_alloc", "pagelocked_empty", "Stream", "Event"} & set(machine.calls)


def test_a_piece_is_uploaded_before_the_last_is_waited_for(machine, model):
    with Detector.load(model, "tensorrt", "fp32") as detector:
        machine.calls.clear()
        detector.backend.encode(random_snippets(detector, detector.backend.batch))
        steps = ["memcpy_htod_async", "execute_async_v3", "memcpy_dtoh_async"]
        noted = [call for call in machine.calls if call in (*steps, "Event.synchronize")]
        assert noted == steps * 2 + ["Event.synchronize"] * 2


@pytest.mark.parametrize(
    "failure", [None, "cuStreamBeginCapture", "cuStreamEndCapture", "cuGraphInstantiate"]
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
        ("pagelocked_empty", 3, "The GPU failed: pagelocked_empty"),
        ("mem_alloc", 5, "The GPU failed: mem_alloc"),
        ("set_input_shape", 6, "could not take"),
        ("set_tensor_address", 6, "could not bind"),
        ("execute_async_v3", 4, "could not run the engine"),
        ("memcpy_dtoh_async", 0, "The GPU failed"),
        ("cuGraphLaunch", 1, "CUDA error 719"),
    ],
)
def test_every_failure_is_named_and_frees_everything(machine, model, call, number, message):
    machine.failures[call] = number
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


def test_the_double_has_no_method_that_the_real_bindings_lack():
    real = pytest.importorskip("tensorrt_rtx", reason="needs tensorrt-rtx (Linux on x86-64)")
    kinds = [member for member in vars(tensorrt).values() if isinstance(member, type)]
    methods = [(kind.__name__, name) for kind in kinds for name in vars(kind) if name[0] != "_"]
    assert len(methods) > 20
    assert [pair for pair in methods if not hasattr(getattr(real, pair[0]), pair[1])] == []
