"""The flags that say where `detect`'s messages go, and their way there."""

import contextlib
import dataclasses
import json
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from ssn_tf.cli.command import stop_blocking
from ssn_tf.core.errors import print_line, require
from ssn_tf.runtime.live.watch import Watch
from ssn_tf.runtime.reporter import Message, Report
from ssn_tf.runtime.sinks.outbox import LinesFile, Outbox, Sink, StandardOutput


@dataclasses.dataclass(frozen=True, kw_only=True)
class DeliveryOptions:
    jsonl: Annotated[
        Path | None, "Sinks: appends every event and status to this JSON Lines file."
    ] = None
    mqtt: Annotated[
        str | None, "Sinks: publishes them to mqtt://user:password@host:port/prefix, or mqtts://."
    ] = None
    webhook: Annotated[str | None, "Sinks: POSTs each of them to this URL."] = None
    flush_s: Annotated[float, "Sinks: how long waiting messages are tried, at the end."] = 10.0
    metrics_port: Annotated[int | None, "Live: serves Prometheus metrics on this port."] = None
    metrics_host: Annotated[str, "Live: the address that they are served on."] = "127.0.0.1"

    def __post_init__(self) -> None:
        require(0 <= self.flush_s < 1e6, "--flush_s must be a number from 0 up.")
        port = self.metrics_port
        require(port is None or 0 < port < 2**16, "--metrics_port must be from 1 to 65535.")

    def sinks(self) -> list[Sink]:
        sinks: list[Sink] = []
        if self.mqtt or self.webhook:
            from ssn_tf.runtime.sinks.network import Mqtt, Webhook  # Only then, for a quick start.

            sinks += [Mqtt(self.mqtt)] if self.mqtt else []
            sinks += [Webhook(self.webhook)] if self.webhook else []
        return [*sinks, LinesFile(self.jsonl)] if self.jsonl else sinks


class Delivery:
    """Events go to standard output and to every sink. Statuses go to the sinks alone."""

    def __init__(self, options: DeliveryOptions) -> None:
        self._options, self._outboxes = options, list(map(Outbox, options.sinks()))
        self._standard_output: Outbox | None = None

    def send(self, message: Message, brief: bool = False) -> None:
        for outbox in self._outboxes:
            outbox.put(message)
        if isinstance(message, Report):
            self.print(message, brief)

    def print(self, report: Report, brief: bool) -> None:
        """`brief` prints no id and no state, where neither would say anything."""
        if self._standard_output:
            self._standard_output.put(report)
            return
        fields = report.to_json()  # A file can wait for its reader.
        for name in ("id", "state") if brief else ():
            del fields[name]
        print_line(json.dumps(fields), sys.stdout)

    @contextlib.contextmanager
    def live(self, watch: Watch) -> Iterator[None]:
        """Serves the metrics, and keeps blocked standard streams from holding up the cameras."""
        stop_blocking()
        self._standard_output = Outbox(StandardOutput(on_broken_pipe=watch.stop))
        with contextlib.ExitStack() as stack:
            if port := self._options.metrics_port:
                from ssn_tf.runtime.sinks.metrics import serving_metrics

                host = self._options.metrics_host
                stack.enter_context(serving_metrics(host, port, watch.health, self._all))
            yield

    def close(self) -> list[str]:
        """Flushes. Returns a line for each receiver that has missed something."""
        deadline_s = time.monotonic() + self._options.flush_s
        for outbox in self._all:
            outbox.close(deadline_s)
        return [
            f"{outbox.name} did not get {outbox.dropped} messages."
            for outbox in self._all
            if outbox.dropped
        ]

    @property
    def _all(self) -> list[Outbox]:
        return self._outboxes + ([self._standard_output] if self._standard_output else [])
