"""Checks a back end against the Keras outputs that the bundle holds, and times it."""

import dataclasses
import time
from pathlib import Path

import numpy as np

from ssn_tf.core.errors import listing, require
from ssn_tf.runtime.backends import Backend
from ssn_tf.runtime.bundle import SELF_CHECK, Bundle
from ssn_tf.scoring.summary import format_table

_WARM_UP_CALLS = 3
_MANY_CAMERAS = 16


@dataclasses.dataclass(frozen=True)
class Reference:
    """The snippets are unlike each other, so an answer in the wrong place or order is far off."""

    snippets: np.ndarray  # [N, H, W, C], or the features again where there is no encoder.
    features: np.ndarray  # [N, D]
    responses: np.ndarray  # [2, N, R]: to the features in order, and in reverse.
    offline: np.ndarray  # [1, N, R]: the offline graph's, to them in order. Empty without one.

    def save(self, path: Path) -> None:
        np.savez_compressed(path, **vars(self))

    @classmethod
    def load(cls, bundle: Bundle) -> "Reference":
        with np.load(bundle.checked(SELF_CHECK)) as arrays:
            snippets = arrays["snippets" if len(arrays["snippets"]) else "features"]  # Format 1.
            return cls(
                snippets,
                arrays["features"],
                arrays["responses"],
                arrays.get("offline", np.zeros(0)),
            )


def self_check(backend: Backend, bundle: Bundle) -> str:
    """Returns the errors against Keras, as text. Raises with them if one is too large."""
    reference, tolerance = Reference.load(bundle), bundle.variant(backend.precision).tolerance
    errors = encoder_errors(backend, bundle, reference, largest_batch=backend.batch + 3)
    checks = [(name, error, tolerance) for name, error in errors.items()]
    error = _temporal_error(backend, bundle, reference)
    checks.append(("temporal graph", error, bundle.variant("fp32").tolerance))
    if bundle.layout.offline:
        [responses] = backend.respond_offline(reference.features[None])
        error = _error(responses, reference.offline[0], np.arange(len(responses)))
        checks.append(("offline graph", error, bundle.variant("fp32").tolerance))
    figures = listing("{} {:.2g} (at most {:.2g})".format(*check) for check in checks)
    require(
        all(error <= most for _, error, most in checks),
        f"The self-check of {bundle.path} failed on {backend.name} in {backend.precision}, so it "
        f"is refused. Errors against Keras: {figures}. Try another --precision or --backend.",
    )
    return figures


def encoder_errors(
    backend: Backend, bundle: Bundle, reference: Reference, largest_batch: int = 0
) -> dict[str, float]:
    """In the features, and in the responses that they lead to.

    The snippets go in together, then alone, and then round and round in the largest batch.
    """
    count = len(reference.snippets)
    batches = [np.arange(count), *np.arange(count)[::-1, None], np.arange(largest_batch) % count]
    features = [backend.encode(reference.snippets[batch]) for batch in batches if len(batch)]
    responses, _ = backend.respond(features[0][None], bundle.new_state())
    return {
        "features": _error(np.vstack(features), reference.features, np.concatenate(batches)),
        "responses": _error(responses[0], reference.responses[0], batches[0]),
    }


def _temporal_error(backend: Backend, bundle: Bundle, reference: Reference) -> float:
    """Two sources side by side in two pieces, and then one source a snippet at a time."""
    both, errors = np.stack([reference.features, reference.features[::-1]]), []
    count = both.shape[1]
    for sources, pieces in ((2, min(2, count)), (1, count)):
        state, responses = bundle.new_state(sources), []
        for piece in np.array_split(both[:sources], pieces, axis=1):
            rows, state = backend.respond(piece, state)
            responses.append(rows)
        for actual, expected in zip(np.hstack(responses), reference.responses, strict=False):
            errors.append(_error(actual, expected, np.arange(count)))
    return float(np.max(errors))


def _error(actual: np.ndarray, expected: np.ndarray, rows: np.ndarray) -> float:
    """The worst row's distance, against the rows' spread. A constant answer scores 1 or more."""
    spread = np.sqrt(max(expected.var(axis=0).sum(), 1e-4 * (expected**2).sum(1).mean(), 1e-12))
    return float(np.linalg.norm(actual - expected[rows], axis=1).max() / spread)


def timings(backend: Backend, bundle: Bundle, duration_s: float) -> str:
    rows = [["a call for", "snippets a second", "p50, ms", "p99, ms"]]
    for name, sources, snippets in (
        ("one camera", 1, 1),
        (f"{_MANY_CAMERAS} cameras", _MANY_CAMERAS, 1),
        (f"a file, {backend.batch} snippets", 1, backend.batch),
    ):
        calls_s = _time_calls(backend, bundle, sources, snippets, duration_s)
        latencies = (f"{time_ms:.2f}" for time_ms in np.percentile(calls_s * 1000, [50, 99]))
        rows.append([name, f"{sources * snippets / calls_s.mean():.0f}", *latencies])
    return format_table(rows)


def _time_calls(
    backend: Backend, bundle: Bundle, sources: int, snippets: int, duration_s: float
) -> np.ndarray:
    """The seconds that each call takes, for this many snippets of each source."""
    reference, state = Reference.load(bundle), bundle.new_state(sources)
    rows = np.arange(sources * snippets) % len(reference.features)
    inputs = reference.snippets[rows]

    def call_s() -> float:
        start_s = time.perf_counter()
        features = backend.encode(inputs)
        backend.respond(features.reshape(sources, snippets, -1), state)
        return time.perf_counter() - start_s

    for _ in range(_WARM_UP_CALLS):
        call_s()
    calls_s, until_s = [call_s()], time.perf_counter() + duration_s
    while time.perf_counter() < until_s:
        calls_s.append(call_s())
    return np.array(calls_s)
