"""An MQTT broker with Home Assistant behind it, which makes a device of each camera by discovery.

Beside the usual topics, these are published below the prefix:

    availability/RUN            online, or offline, which is also the last will
    CAMERA/connected, /blind    ON or OFF
    CAMERA/snapshot             the latest event's JPEG
    CAMERA/CLASS/state          ON for an event. Home Assistant switches it off again
    CAMERA/CLASS/last           the latest event that has ended, as JSON

An ON is not retained, or it would ring at each of Home Assistant's restarts. So one that it may not
have heard is published again after its birth message, by which time it has subscribed.
"""

import contextlib
import json
import queue
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TypeGuard

from paho.mqtt import client as paho

from ssn_tf.core.errors import listing, log
from ssn_tf.core.io import fingerprint
from ssn_tf.runtime.live.sources import Health
from ssn_tf.runtime.messages import Message, Report
from ssn_tf.runtime.sinks.network import Mqtt, Publication
from ssn_tf.runtime.sinks.outbox import Forbidden

_DISCOVERY_PREFIX = "homeassistant"
_STATUS = f"{_DISCOVERY_PREFIX}/status"  # Its birth message is `online`, and its will `offline`.
_ON_FOR_S = 30
_LONGEST_START_S = 600  # Of Home Assistant, which may be starting when we connect.


class HomeAssistant(Mqtt):
    def __init__(self, url: str, run_id: str, run_name: str) -> None:
        super().__init__(url, run_id)
        self._availability = self._topic("availability", run_name)
        self._will = Publication(self._availability, "offline", retain=True)
        self._health: Mapping[str, Health] = {}
        self._entities: dict[str, str] = {}  # Payloads by topic, as is the next.
        self._told: dict[str, str] = {}  # Over this connection.
        self._alarms_s: dict[str, float] = {}  # By topic, when each was last switched on.
        self._unheard_s: dict[str, float] = {}  # Likewise, of those that it may not have heard.
        self._pictured: Message | None = None
        self._status: bytes | None = None  # Its latest, over this connection.
        self._news = queue.SimpleQueue[tuple[bytes | None, float]]()  # Later ones, and when.
        self._has_warned = False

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
        refused = self._publish(Publication(*pair, retain=True) for pair in news.items())
        self._told |= {topic: text for topic, text in news.items() if topic not in refused}
        self._warn_of(refused)
        self._hear_news()

    def send(self, message: Message) -> None:
        self.keep_alive()
        if _is_alarm(message) and message.snapshot and self._pictured is not message:
            # First, so that it is there for whatever the alarm sets off. And in one try: a broker
            # hangs up on a packet that is too large, and the alarm must get through.
            self._pictured, pictures = message, []
            with contextlib.suppress(OSError):  # It may have been removed while the message waited.
                picture = Path(message.snapshot).read_bytes()
                pictures = [Publication(self._topic(message.video, "snapshot"), picture, True)]
            self._warn_of(self._publish(pictures))
        super().send(message)

    def close(self) -> None:
        if self._will and self._is_connected:  # A broker keeps the will back from a clean end.
            self._publish([self._will])
        super().close()

    def _connect(self) -> paho.Client:
        """If the broker has restarted, Home Assistant comes back some seconds after us."""
        self._told, client = {}, super()._connect()
        self._news.put((None, time.monotonic()))

        def on_message(_client: object, _data: object, message: paho.MQTTMessage) -> None:
            if not message.retain:  # That one may be from before the broker's restart.
                self._news.put((bytes(message.payload), time.monotonic()))

        client.on_message = on_message
        client.subscribe(_STATUS, 1)
        return client

    def _hear_news(self) -> None:
        while not self._news.empty():
            status, at_s = self._news.get()
            was_away = self._status == b"offline"
            if not was_away:  # Even if it was there: its will comes late.
                was_there = self._status == b"online" or status == b"offline"
                since_s = at_s - (_ON_FOR_S if was_there else _LONGEST_START_S)
                self._unheard_s = {t: on_s for t, on_s in self._unheard_s.items() if on_s > since_s}
            if status == b"online" or (was_away and not status):  # We may have missed its birth.
                topics = [topic for topic, on_s in self._unheard_s.items() if on_s < at_s]
                self._publish(Publication(topic, "ON") for topic in topics)
                self._unheard_s = {} if status else dict.fromkeys(topics, at_s)
            self._status = status

    def _check_heard(self, message: Message) -> None:
        if _is_alarm(message) and self._status == b"offline":
            raise Forbidden("says that Home Assistant is away")

    def _warn_of(self, refused: Collection[str]) -> None:
        if refused and not self._has_warned:
            log.warning(f"{self.name} does not allow {listing(refused, 3)}, for Home Assistant.")
            self._has_warned = True

    def _publications(self, message: Message) -> Iterator[Publication]:
        yield from super()._publications(message)
        if _is_alarm(message):
            if message.state == "ended":  # Retained, for a Home Assistant that was away.
                topic = self._topic(message.video, message.label, "last")
                yield Publication(topic, json.dumps(message.to_json()), retain=True)
            topic = self._topic(message.video, message.label, "state")
            if message not in self._taken:
                self._alarms_s[topic] = self._unheard_s[topic] = time.monotonic()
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


def _is_alarm(message: Message) -> TypeGuard[Report]:
    is_live = message.utc_offset_s is not None
    return isinstance(message, Report) and is_live and message.state != "cancelled"
