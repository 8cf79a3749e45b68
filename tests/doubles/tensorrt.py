"""A strict double of TensorRT. Its engine is the ONNX graph, which onnxruntime runs."""

import json
import types
import weakref

import numpy as np
import onnx

from ssn_tf.runtime.backends import onnx_session

DTYPES = {"tensor(uint8)": np.uint8, "tensor(float)": np.float32}


class Part:
    def __init__(self, library):
        self._library, self._machine = library, library.machine


class Builder(Part):
    def create_network(self, flags):
        assert flags == 1 << 1, "not strongly typed"
        return types.SimpleNamespace()

    def create_optimization_profile(self):
        return IOptimizationProfile()

    def create_builder_config(self):
        return IBuilderConfig(self._library)

    def build_serialized_network(self, network, config):
        if not self._machine.works("build_serialized_network"):
            return None
        assert not config._flags, "TF32 is on"
        if config._cache:
            config._cache()._content += b"+"  # It must still be alive.
        header = json.dumps([self._library.identity(), config._profiles])
        return memoryview(header.encode() + b"\n" + network.graph)


class OnnxParser(Part):
    num_errors = 2

    def parse(self, model):
        onnx.checker.check_model(model)
        self._network.graph = model
        return self._machine.works("parse")

    def get_error(self, index):
        return f"In node {index}: unsupported"


class IOptimizationProfile:
    def __init__(self):
        self._shapes = {}

    def set_shape(self, name, least, best, most):
        assert np.all(np.diff([least, best, most], axis=0) >= 0)
        self._shapes[name] = least, most


class ITimingCache:
    def serialize(self):
        return memoryview(self._content)


class IBuilderConfig(Part):
    def __init__(self, library):
        super().__init__(library)
        self._flags, self._profiles, self._cache = {"TF32"}, [], None

    def clear_flag(self, flag):
        self._flags.remove(flag)

    def add_optimization_profile(self, profile):
        self._profiles.append(profile._shapes)
        return len(self._profiles) - 1

    def create_timing_cache(self, saved):
        cache = ITimingCache()
        cache._content = bytes(saved)
        return None if saved.strip(b"+") else cache

    def set_timing_cache(self, cache, ignore_mismatch):
        self._cache = weakref.ref(cache)
        return not ignore_mismatch

    def get_timing_cache(self):
        return self._cache()

    def set_compute_capability(self, capability, index):
        return index < self.num_compute_capabilities


class Owned(Part):
    """Like TensorRT's own objects, it does not keep alive the one that made it, but needs it."""

    def __init__(self, library, maker):
        super().__init__(library)
        self._maker = weakref.ref(maker)
        self._machine.track(self)


class Runtime(Owned):
    def deserialize_cuda_engine(self, engine):
        header, _, graph = engine.partition(b"\n")
        identity, profiles = json.loads(header)
        assert identity == self._library.identity(), "a stale engine was loaded"
        if not self._machine.works("deserialize_cuda_engine"):
            return None
        loaded = ICudaEngine(self._library, self)
        loaded._profiles, loaded._session = profiles, onnx_session(graph)
        return loaded


class ICudaEngine(Owned):
    def create_runtime_config(self):
        assert self._library.__name__ == "tensorrt_rtx"
        return types.SimpleNamespace()

    def create_execution_context(self, config=None):
        if config:
            self._machine.calls.append(config.cuda_graph_strategy)
        if self._machine.works("create_execution_context"):
            return IExecutionContext(self._library, self)
        return None


class IExecutionContext(Owned):
    def __init__(self, library, engine):
        super().__init__(library, engine)
        self._profile, self._shapes, self._addresses = engine._profiles[0], {}, {}
        self._warm = self._captured = False
        self._dtypes = {tensor.name: DTYPES[tensor.type] for tensor in engine._session.get_inputs()}
        self._outputs = [tensor.name for tensor in engine._session.get_outputs()]
        self._sized = {}

    def set_optimization_profile_async(self, index, stream):
        assert stream in self._machine.streams and not self._shapes
        self._profile = self._maker()._profiles[index]
        if not self._machine.works("set_optimization_profile_async"):
            del self  # The real one is not Python, and leaves no frame that holds the context.
            raise RuntimeError("Error in set optimization profile async.")
        return True

    def set_input_shape(self, name, shape):
        assert not self._captured, "changed a context that a CUDA graph was captured from"
        least, most = self._profile[name]
        self._shapes[name], self._warm = tuple(shape), False
        fits = len(shape) == len(least) and np.all(np.diff([least, shape, most], axis=0) >= 0)
        return self._machine.works("set_input_shape") and fits

    def get_tensor_shape(self, name):
        if (key := tuple(self._shapes[tensor] for tensor in self._dtypes)) not in self._sized:
            zeros = {
                tensor: np.zeros(self._shapes[tensor], kind)
                for tensor, kind in self._dtypes.items()
            }
            self._sized[key] = [output.shape for output in self._maker()._session.run(None, zeros)]
        return self._sized[key][self._outputs.index(name)]

    def set_tensor_address(self, name, address):
        assert not self._captured and type(address) is int
        assert name in (*self._dtypes, *self._outputs)
        self._addresses[name] = address
        return self._machine.works("set_tensor_address")

    def execute_async_v3(self, handle):
        machine, stream = self._machine, self._machine.streams[handle]
        assert self._maker()._maker(), "the runtime was freed before its engine"
        self._captured = stream.recording is not None
        assert self._warm or not self._captured, "captured the first run of a shape"
        self._warm, session, spoil = True, self._maker()._session, self._library.spoil
        inputs = {
            name: machine.memory(self._addresses[name], self._shapes[name], dtype)
            for name, dtype in self._dtypes.items()
        }
        addresses = {name: self._addresses[name] for name in self._outputs}

        def work():
            for name, values in zip(addresses, session.run(None, inputs), strict=True):
                machine.memory(addresses[name], values.shape, "f")[:] = spoil(name, values)

        if works := machine.works("execute_async_v3"):
            stream.put(work)
        return works


def tensorrt(machine, name="tensorrt", version="10.3.0"):
    def parser(network, logger):
        made = OnnxParser(module)
        made._network = network
        return made

    def logger(severity):
        return severity

    logger.ERROR = 1
    module = types.ModuleType(name)
    vars(module).update(
        __version__=version,
        machine=machine,
        identity=lambda: [module.__version__, machine.name],
        spoil=lambda name, values: values,
        Logger=logger,
        Builder=lambda logger: Builder(module),
        OnnxParser=parser,
        Runtime=lambda logger: Runtime(module, module),
        BuilderFlag=types.SimpleNamespace(TF32="TF32"),
        NetworkDefinitionCreationFlag=types.SimpleNamespace(STRONGLY_TYPED=1),
    )
    if name == "tensorrt_rtx":
        module.ComputeCapability = types.SimpleNamespace(CURRENT=1, __members__={})
        module.CudaGraphStrategy = types.SimpleNamespace(WHOLE_GRAPH_CAPTURE="WHOLE_GRAPH_CAPTURE")
    return module
