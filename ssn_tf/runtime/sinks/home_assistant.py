"""An MQTT broker with Home Assistant behind it, which makes a device of each camera by discovery.

Beside the usual topics, these are published below the prefix:

    availability/RUN            online, or offline, which is also the last will
    CAMERA/connected, /blind    ON or OFF
    CAMERA/snapshot             the latest event's JPEG
    CAMERA/CLASS/state          ON for an event. Home Assistant switches it off again
    CAMERA/CLASS/last           the latest event that has ended, as JSON
"""

import contextlib
import json
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from paho.mqtt import client as paho

from ssn_tf.core.io import fingerprint
from ssn_tf.runtime.live.sources import Health
from ssn_tf.runtime.reporter import Message, Report
from ssn_tf.runtime.sinks.network import Mqtt, Publication

_DISCOVERY_PREFIX = "homeassistant"
_ON_FOR_S = 30


class HomeAssistant(Mqtt):
    def __init__(self, url: str, run_id: str, run_name: str) -> None:
        super().__init__(url, run_id)
        self._availability = self._topic("availability", run_name)
        self._will = Publication(self._availability, "offline", retain=True)
        self._health: Mapping[str, Health] = {}
        self._entities: dict[str, str] = {}  # Payloads by topic, as is the next.
        self._told: dict[str, str] = {}  # Over this connection.
        self._alarms_s: dict[str, float] = {}  # By topic, when each was last switched on.
        self._pictured: Message | None = None

    def introduce(
        self, health: Mapping[str, Health], classes: Sequence[str], has_snapshots: bool
    ) -> None:
        """Takes the cameras, by name. Messages from an earlier run need not wait for this."""
        entities: dict[str, str] = {}
        for camera in health:
            entities |= self._discovery(camera, classes, has_snapshots)
            entities |= {self._topic(camera, label, "state"): "OFF" for label in classes}
        self._entities, self._health = entities, health

    def keep_alive(self) -> None:
        """A broker that has restarted may have forgotten all, and there is no will without us."""
        if not self._is_connected:
            self._connect()
        retained = {self._availability: "online", **self._entities}
        for camera, health in self._health.items():
            for name in ("connected", "blind"):
                retained[self._topic(camera, name)] = "ON" if getattr(health, name) else "OFF"
        for topic, since_s in self._alarms_s.items():  # Its first OFF must not cut an alarm short.
            if time.monotonic() - since_s < _ON_FOR_S:
                retained.pop(topic, None)
        news = {topic: text for topic, text in retained.items() if self._told.get(topic) != text}
        self._publish(Publication(*pair, retain=True) for pair in news.items())
        self._told |= news

    def send(self, message: Message) -> None:
        self.keep_alive()
        super().send(message)
        if (
            isinstance(message, Report)
            and message.utc_offset_s is not None
            and message.state != "cancelled"
        ):
            self._publish(list(self._alarm(message)))

    def close(self) -> None:
        if self._will and self._is_connected:  # A broker keeps the will back from a clean end.
            self._publish([self._will])
        super().close()

    def _connect(self) -> paho.Client:
        self._told = {}
        return super()._connect()

    def _alarm(self, report: Report) -> Iterator[Publication]:
        """The picture comes first, so that it is there for whatever the alarm sets off."""
        camera = report.video
        # One try: a broker hangs up on a packet that is too large, and the alarm must get through.
        if report.snapshot and self._pictured is not report:
            self._pictured = report
            with contextlib.suppress(OSError):  # It may have been removed while the message waited.
                picture = Path(report.snapshot).read_bytes()
                yield Publication(self._topic(camera, "snapshot"), picture, retain=True)
        if report.state == "ended":  # Retained, for a Home Assistant that was away.
            topic = self._topic(camera, report.label, "last")
            yield Publication(topic, json.dumps(report.to_json()), retain=True)
        self._alarms_s[topic := self._topic(camera, report.label, "state")] = time.monotonic()
        yield Publication(topic, "ON")

    def _discovery(
        self, camera: str, classes: Sequence[str], has_snapshots: bool
    ) -> dict[str, str]:
        device, configs = f"ssn_tf_{fingerprint(self._prefix, camera)}", {}

        def add(component: str, name: str, *levels: str, **settings: object) -> None:
            entity = fingerprint(*levels)  # A name may hold what a discovery topic may not.
            key = "image_topic" if component == "image" else "state_topic"
            config = {
                "name": name,
                "unique_id": f"{device}_{entity}",
                key: self._topic(camera, *levels),
                "qos": 1,
                "availability_topic": self._availability,
                "device": {"identifiers": [device], "name": camera, "model": "ssn_tf"},
                "origin": {"name": "ssn_tf"},
            }
            topic = f"{_DISCOVERY_PREFIX}/{component}/{device}/{entity}/config"
            configs[topic] = json.dumps(config | settings)

        add("binary_sensor", "Connected", "connected", device_class="connectivity")
        add("binary_sensor", "Blind", "blind", device_class="problem")
        if has_snapshots:
            add("image", "Snapshot", "snapshot", content_type="image/jpeg")
        for label in classes:
            add("binary_sensor", label, label, "state", off_delay=_ON_FOR_S)
            add(
                "sensor",
                f"Last {label}",
                label,
                "last",
                device_class="timestamp",
                value_template="{{ value_json.start_utc }}",
                json_attributes_topic=self._topic(camera, label, "last"),
            )
        return configs
