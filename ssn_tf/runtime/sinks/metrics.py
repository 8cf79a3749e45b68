"""Serves each source's and each receiver's counts to Prometheus."""

import contextlib
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import get_args

import numpy as np
from prometheus_client import CollectorRegistry, Metric, ProcessCollector, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from ssn_tf.core.errors import InputError
from ssn_tf.runtime.live.sources import Health
from ssn_tf.runtime.messages import State
from ssn_tf.runtime.sinks.outbox import Outbox

_COUNTS = {
    "frames": "Frames decoded.",
    "dropped_frames": "Frames dropped before decoding, to bound the lag.",
    "damaged_frames": "Frames that could not be decoded, or came out of order.",
    "clock_repairs": "Timestamps that stepped back, leapt ahead or were out of order.",
    "snippets": "Snippets scored.",
    "dropped_snippets": "Snippets dropped before the encoder, to bound the lag.",
    "dropped_events": "Events withheld, since a long part of them was dropped.",
    "reconnects": "Connections made after one was lost.",
}
_GAUGES: dict[str, tuple[str, Callable[[Health], float]]] = {
    "connected": ("1 while frames arrive.", lambda health: health.connected),
    "blind": ("1 while the picture is black or frozen.", lambda health: health.blind),
    "lag_p50_seconds": ("From arrival to score, of late.", lambda health: _lag_s(health, 50)),
    "lag_p99_seconds": ("From arrival to score, of late.", lambda health: _lag_s(health, 99)),
}


class _Collector(Collector):
    def __init__(
        self, health: Mapping[str, Health], classes: Sequence[str], outboxes: Sequence[Outbox]
    ) -> None:
        self._health, self._classes, self._outboxes = health, classes, outboxes

    def collect(self) -> Iterator[Metric]:
        for name, text in _COUNTS.items():
            counter = CounterMetricFamily(f"ssn_tf_{name}", text, labels=["stream"])
            for source, health in self._health.items():
                counter.add_metric([source], getattr(health, name))
            yield counter
        for name, (text, read) in _GAUGES.items():
            gauge = GaugeMetricFamily(f"ssn_tf_{name}", text, labels=["stream"])
            for source, health in self._health.items():
                gauge.add_metric([source], read(health))
            yield gauge
        events = CounterMetricFamily(
            "ssn_tf_events", "Reports.", labels=["stream", "label", "state"]
        )
        for source, health in self._health.items():
            # From 0, since Prometheus sees no increase in a series that begins at 1.
            for kind in itertools.product(self._classes, get_args(State)):
                events.add_metric([source, *kind], health.reports[kind])
        yield events
        for name in ("sent", "dropped", "waiting"):
            family = GaugeMetricFamily if name == "waiting" else CounterMetricFamily
            messages = family(f"ssn_tf_messages_{name}", f"Messages {name}.", labels=["sink"])
            for outbox in self._outboxes:
                messages.add_metric([outbox.name], getattr(outbox, name))
            yield messages


@contextlib.contextmanager
def serving_metrics(
    host: str,
    port: int,
    health: Mapping[str, Health],
    classes: Sequence[str],
    outboxes: Sequence[Outbox],
) -> Iterator[None]:
    registry = CollectorRegistry()
    registry.register(_Collector(health, classes, outboxes))
    ProcessCollector(registry=registry)
    try:
        server, thread = start_http_server(port, host, registry)
    except OSError as error:
        raise InputError(
            f"Metrics cannot be served on {host}, port {port} ({error.strerror}). Give another "
            "--metrics_port or --metrics_host."
        ) from error
    try:
        yield
    finally:
        server.shutdown()
        server.server_close()
        thread.join()


def _lag_s(health: Health, percentile: int) -> float:
    lags_s = health.lags_s.copy()
    return float(np.percentile(lags_s, percentile)) if lags_s else float("nan")
