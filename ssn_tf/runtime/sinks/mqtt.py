"""Publishes to an MQTT broker, at QoS 1."""

import json
import ssl
import threading
import urllib.parse

from paho.mqtt import client as paho
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from ssn_tf.core.errors import require
from ssn_tf.runtime.messages import Message, Status
from ssn_tf.runtime.sinks.endpoint import Endpoint

_PORTS = {"mqtt": 1883, "mqtts": 8883}
_TIMEOUT_S = 5.0
_KEEP_ALIVE_S = 15


class Mqtt:
    """Topics are PREFIX/VIDEO/events and PREFIX/VIDEO/status. The URL's path is the prefix."""

    def __init__(self, url: str) -> None:
        self._endpoint = Endpoint.parse(url, "mqtt", tuple(_PORTS))
        self.name = f"The broker at {self._endpoint.origin}"
        self._prefix = urllib.parse.unquote(self._endpoint.path).strip("/") or "ssn_tf"
        require(not set("+#") & set(self._prefix), "--mqtt's topic cannot hold + or #.")
        self._client: paho.Client | None = None

    def send(self, message: Message) -> None:
        video = urllib.parse.quote(message.video, safe="")  # A / + or # means something in a topic.
        topic = f"{self._prefix}/{video}/{'status' if isinstance(message, Status) else 'events'}"
        if not (self._client and self._client.is_connected()):
            self.close()
            self._client = self._connect()
        sending = self._client.publish(topic, json.dumps(message.to_json()), qos=1)
        try:
            sending.wait_for_publish(_TIMEOUT_S)
            if not sending.is_published():
                raise RuntimeError("it did not answer")
        except RuntimeError as error:
            self.close()  # With paho's own copy of the message: the outbox does the trying again.
            raise OSError(str(error)) from None

    def close(self) -> None:
        if client := self._client:
            self._client = None
            client.disconnect()
            client.loop_stop()

    def _connect(self) -> paho.Client:
        endpoint, answered, answers = self._endpoint, threading.Event(), list[ReasonCode]()

        def on_connect(
            _: object, __: object, ___: object, answer: ReasonCode, ____: object
        ) -> None:
            answers.append(answer)
            answered.set()

        self._client = client = paho.Client(CallbackAPIVersion.VERSION2, reconnect_on_failure=False)
        client.on_connect = on_connect
        if endpoint.login:
            client.username_pw_set(*endpoint.login)
        if endpoint.scheme == "mqtts":
            client.tls_set_context(ssl.create_default_context())
        client.connect(endpoint.host, endpoint.port or _PORTS[endpoint.scheme], _KEEP_ALIVE_S)
        client.loop_start()
        if not answered.wait(_TIMEOUT_S) or answers[0].is_failure:
            raise OSError(str(answers[0]) if answers else "it did not answer")
        return client
