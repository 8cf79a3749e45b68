"""The flags that say where `detect`'s messages go, and their way there."""

import contextlib
import dataclasses
import json
import os
import re
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from ssn_tf.cli.command import stop_blocking
from ssn_tf.core.errors import counted, print_line, require
from ssn_tf.core.flags import with_variables
from ssn_tf.core.io import fingerprint
from ssn_tf.runtime.live.watch import Watch
from ssn_tf.runtime.messages import Message, Report
from ssn_tf.runtime.sinks.outbox import LinesFile, Outbox, Sink, StandardOutput

if TYPE_CHECKING:
    from ssn_tf.runtime.sinks.home_assistant import HomeAssistant
    from ssn_tf.runtime.sinks.page import LivePage
    from ssn_tf.runtime.sinks.spool import Slot

_ENDING_S = 3.0  # What a run needs to end, beside its flush.


@dataclasses.dataclass(frozen=True, kw_only=True)
class DeliveryOptions:
    jsonl: Annotated[
        Path | None, "Sinks: appends every event and status to this JSON Lines file."
    ] = None
    mqtt: Annotated[
        str | None, "Sinks: publishes them to mqtt://user:password@host:port/prefix, or mqtts://."
    ] = None
    webhook: Annotated[str | None, "Sinks: POSTs each of them to this URL."] = None
    home_assistant: Annotated[
        bool, "Sinks: lets Home Assistant find each camera and class on the --mqtt broker."
    ] = False
    state_dir: Annotated[
        Path | None,
        "Sinks: where messages wait for a broker or a webhook. By default ~/.local/state/ssn_tf.",
    ] = None
    flush_s: Annotated[float, "Sinks: how long waiting messages are tried, at the end."] = 10.0
    metrics_port: Annotated[int | None, "Live: serves Prometheus metrics on this port."] = None
    metrics_host: Annotated[str, "Live: the address that they are served on."] = "127.0.0.1"
    page_port: Annotated[
        int | None, "Live: serves a page with the cameras, their scores and events on this port."
    ] = None
    page_host: Annotated[
        str, "Live: the address that it is served on. Beyond this machine it needs a --page_token."
    ] = "127.0.0.1"
    page_token: Annotated[
        str | None, "Live: the page's secret, of 16 or more characters, or ${NAME} for a variable."
    ] = None

    def __post_init__(self) -> None:
        require(0 <= self.flush_s < 1e6, "--flush_s must be a number from 0 up.")
        for name in ("metrics_port", "page_port"):
            port = getattr(self, name)
            require(port is None or 0 < port < 2**16, f"--{name} must be from 1 to 65535.")
        require(self.mqtt or not self.home_assistant, "--home_assistant needs --mqtt.")

    def page(self) -> "LivePage | None":
        if not self.page_port:
            return None
        from ssn_tf.runtime.sinks.page import LivePage  # Each only if needed, for a quick start.

        token = self.page_token and with_variables(self.page_token).strip()
        return LivePage(self.page_host, self.page_port, token)


class Delivery:
    """Events go to standard output and to every sink. Statuses go to the sinks alone."""

    def __init__(self, options: DeliveryOptions, command: Sequence[str], is_live: bool) -> None:
        """`command` tells this run from others, for a broker and for Home Assistant."""
        self._options, self._outboxes = options, list[Outbox]()
        self._standard_output: Outbox | None = None
        self._slot: Slot | None = None
        self._home: HomeAssistant | None = None
        self._page = options.page()
        log_file = LinesFile(options.jsonl) if options.jsonl else None
        if options.mqtt or options.webhook or (log_file and is_live):
            self._open_spooled(command, log_file)
        elif log_file:
            self._outboxes.append(Outbox(log_file))

    def _open_spooled(self, command: Sequence[str], log_file: LinesFile | None) -> None:
        from ssn_tf.runtime.sinks.home_assistant import HomeAssistant
        from ssn_tf.runtime.sinks.network import Endpoint, Mqtt, Webhook, receiver_id
        from ssn_tf.runtime.sinks.spool import Slot, Spool, default_state_folder

        options, sinks = self._options, dict[str, Sink]()
        typed = {flag: url for flag in ("mqtt", "webhook") if (url := getattr(options, flag))}
        urls = {flag: with_variables(url) for flag, url in typed.items()}
        receivers = {flag: receiver_id(url, flag) for flag, url in urls.items()}
        # Release 0.2 named its waiting messages by this, so it must not change.
        without_logins = (re.sub(r"//[^/]*@", "//", url) for url in typed.values())
        hosts = (Endpoint.parse(url, flag).origin for flag, url in urls.items())
        name = fingerprint(*command, *without_logins, *hosts)
        state = options.state_dir or default_state_folder()
        self._slot = slot = Slot(state, name, options.flush_s + _ENDING_S)
        if options.home_assistant:
            self._home = HomeAssistant(urls["mqtt"], slot.id, slot.name)
            receivers["mqtt"] += "-home"  # No other run would switch its alarms on.
        if options.mqtt:
            sinks["mqtt"] = self._home or Mqtt(urls["mqtt"], slot.id)
        if options.webhook:
            sinks["webhook"] = Webhook(urls["webhook"])
        if log_file:
            sinks["jsonl"] = log_file
            receivers["jsonl"] = fingerprint(os.path.realpath(log_file.name))
        for flag, sink in sinks.items():
            self._outboxes.append(Outbox(sink, Spool(slot, flag, receivers[flag])))
        slot.name_stranded()

    def send(self, message: Message, brief: bool = False) -> None:
        for outbox in self._outboxes:
            outbox.put(message)
        if isinstance(message, Report):
            self.print(message, brief)
        if self._page:
            self._page.add(message)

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
    def live(self, watch: Watch, classes: Sequence[str], has_clips: bool) -> Iterator[None]:
        """Serves the metrics and the page, and keeps blocked standard streams from the cameras."""
        stop_blocking()
        self._standard_output = Outbox(StandardOutput(on_broken_pipe=watch.stop))
        if self._home:
            self._home.introduce(watch.health, classes, has_clips)
        with contextlib.ExitStack() as stack:
            if port := self._options.metrics_port:
                from ssn_tf.runtime.sinks.metrics import serving_metrics

                host = self._options.metrics_host
                stack.enter_context(serving_metrics(host, port, watch.health, classes, self._all))
            if self._page:
                stack.enter_context(self._page.serving(watch, classes, has_clips, self._outboxes))
            yield

    def close(self) -> list[str]:
        """Flushes. Returns a line for each receiver that has missed something."""
        deadline_s, lines = time.monotonic() + self._options.flush_s, []
        for outbox in self._all:
            outbox.close(deadline_s)
            if outbox.dropped:
                lines.append(f"{outbox.name} did not get {counted(outbox.dropped, 'message')}.")
            if outbox.kept and self._slot:
                lines.append(
                    f"{outbox.name} did not get {counted(outbox.kept, 'message')} yet. They wait "
                    f"in {self._slot.root} for the next run that sends to it."
                )
        if self._slot:
            self._slot.close()
        return lines

    @property
    def _all(self) -> list[Outbox]:
        return self._outboxes + ([self._standard_output] if self._standard_output else [])
