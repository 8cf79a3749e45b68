"""Times a back end on this machine, from pixels in host memory to responses in host memory."""

import dataclasses
import time

import numpy as np

from ssn_tf.runtime.backends import Backend
from ssn_tf.runtime.bundle import Bundle
from ssn_tf.runtime.self_check import Reference

_WARM_UP_CALLS = 3


@dataclasses.dataclass(frozen=True)
class Timing:
    streams: int
    snippets: int  # Of each stream, in one call.
    calls_s: np.ndarray

    @property
    def snippets_per_s(self) -> float:
        return self.streams * self.snippets / float(self.calls_s.mean())


def time_calls(
    backend: Backend, bundle: Bundle, streams: int, snippets: int, duration_s: float
) -> Timing:
    reference, state = Reference.load(bundle), bundle.new_state(streams)
    rows = np.arange(streams * snippets) % len(reference.features)
    inputs = (reference.snippets if bundle.takes_video else reference.features)[rows]

    def call_s() -> float:
        start_s = time.perf_counter()
        features = backend.encode(inputs) if bundle.takes_video else inputs
        backend.respond(features.reshape(streams, snippets, -1), state)
        return time.perf_counter() - start_s

    for _ in range(_WARM_UP_CALLS):
        call_s()
    calls_s, until_s = [call_s()], time.perf_counter() + duration_s
    while time.perf_counter() < until_s:
        calls_s.append(call_s())
    return Timing(streams, snippets, np.array(calls_s))
