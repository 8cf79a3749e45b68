"""The flags that say where `detect`'s messages go, and their way there."""

import contextlib
import dataclasses
import json
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from ssn_tf.cli.standard_error import stop_blocking
from ssn_tf.core.errors import require
from ssn_tf.core.progress import print_line
from ssn_tf.runtime.live.watch import Watch
from ssn_tf.runtime.messages import Message, Report
from ssn_tf.runtime.sinks.lines import LinesFile, StandardOutput
from ssn_tf.runtime.sinks.outbox import Outbox, Sink


@dataclasses.dataclass(frozen=True, kw_only=True)
class DeliveryOptions:
    jsonl: Annotated[Path | None, "Appends every event and status to this JSON Lines file."] = None
    mqtt: Annotated[
        str | None, "Publishes them to mqtt://user:password@host:port/prefix, or mqtts://."
    ] = None
    webhook: Annotated[str | None, "POSTs each of them to this URL."] = None
    flush_s: Annotated[float, "How long waiting messages are still tried, at the end."] = 10.0
    metrics_port: Annotated[int | None, "Live: serves Prometheus metrics on this port."] = None
    metrics_host: Annotated[str, "Live: the address that they are served on."] = "127.0.0.1"

    def __post_init__(self) -> None:
        require(0 <= self.flush_s < 1e6, "--flush_s must be a number from 0 up.")
        port = self.metrics_port
        require(port is None or 0 < port < 2**16, "--metrics_port must be from 1 to 65535.")

    def sinks(self) -> list[Sink]:
        """Each library is imported only if it is wanted, for a quick start."""
        sinks: list[Sink] = []
        if self.mqtt:
            from ssn_tf.runtime.sinks.mqtt import Mqtt

            sinks.append(Mqtt(self.mqtt))
        if self.webhook:
            from ssn_tf.runtime.sinks.webhook import Webhook

            sinks.append(Webhook(self.webhook))
        return [*sinks, LinesFile(self.jsonl)] if self.jsonl else sinks


class Delivery:
    """Events go to standard output and to every sink. Statuses go to the sinks alone."""

    def __init__(self, options: DeliveryOptions) -> None:
        self._options, self._outboxes = options, list(map(Outbox, options.sinks()))
        self._standard_output: Outbox | None = None

    def send(self, message: Message, brief: bool = False) -> None:
        """`brief` prints no id and no state, where neither would say anything."""
        for outbox in self._outboxes:
            outbox.put(message)
        if isinstance(message, Report) and self._standard_output:
            self._standard_output.put(message)
        elif isinstance(message, Report):  # A file can wait for its reader.
            fields = message.to_json()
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
            f"{own.name} did not get {own.dropped} messages." for own in self._all if own.dropped
        ]

    @property
    def _all(self) -> list[Outbox]:
        return self._outboxes + ([self._standard_output] if self._standard_output else [])
