"""The sinks that are at a URL: an MQTT broker and a webhook."""

import base64
import dataclasses
import http.client
import json
import ssl
import threading
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Sequence
from typing import Any

from paho.mqtt import client as paho
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from ssn_tf.core.errors import InputError, require
from ssn_tf.runtime.reporter import Message, Status
from ssn_tf.runtime.sinks.outbox import Refused

_PORTS = {"mqtt": 1883, "mqtts": 8883}
_MQTT_TIMEOUT_S = 5.0
_KEEP_ALIVE_S = 15
_HTTP_TIMEOUT_S = 10.0
_ABOUT_THE_MESSAGE = (400, 409, 413, 415, 422)  # Any other error may pass, or be mended.


@dataclasses.dataclass(frozen=True, repr=False)
class Endpoint:
    scheme: str
    host: str
    port: int | None
    path: str
    query: str
    login: tuple[str, str] | None

    @classmethod
    def parse(cls, url: str, flag: str, schemes: Sequence[str]) -> "Endpoint":
        try:
            parts = urllib.parse.urlsplit(url.strip())
            # With a raw / ? or # in it, part of a password would be taken for the host.
            stray = "@" in parts.path + parts.query + parts.fragment and ":" in parts.netloc
            if parts.scheme not in schemes or not parts.hostname or (stray and not parts.username):
                raise ValueError
            user, password = (
                urllib.parse.unquote(text or "") for text in (parts.username, parts.password)
            )
            host = parts.hostname.encode("idna").decode()
            login = (user, password) if user or password else None
            return cls(parts.scheme, host, parts.port, parts.path, parts.query, login)
        except ValueError:
            raise InputError(
                f"--{flag} must be like {schemes[0]}://host:port/path. Write any @ / ? or # in a "
                "password or a path as %40, %2F, %3F or %23."
            ) from None

    @property
    def origin(self) -> str:
        """Safe to show. A webhook's path is often its secret."""
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{self.scheme}://{host}{f':{self.port}' if self.port else ''}"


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
            sending.wait_for_publish(_MQTT_TIMEOUT_S)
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

        def on_connect(*arguments: Any) -> None:
            answers.append(arguments[3])  # After the client, its user data and the flags.
            answered.set()

        self._client = client = paho.Client(CallbackAPIVersion.VERSION2, reconnect_on_failure=False)
        client.on_connect = on_connect
        if endpoint.login:
            client.username_pw_set(*endpoint.login)
        if endpoint.scheme == "mqtts":
            client.tls_set_context(ssl.create_default_context())
        client.connect(endpoint.host, endpoint.port or _PORTS[endpoint.scheme], _KEEP_ALIVE_S)
        client.loop_start()
        if not answered.wait(_MQTT_TIMEOUT_S) or answers[0].is_failure:
            raise OSError(str(answers[0]) if answers else "it did not answer")
        return client


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """urllib would follow with a GET, which loses the message and passes the password on."""

    def redirect_request(self, *_: object, **__: object) -> None:
        return None


class Webhook:
    def __init__(self, url: str) -> None:
        endpoint = Endpoint.parse(url, "webhook", ("https", "http"))
        target = f"{endpoint.path}?{endpoint.query}" if endpoint.query else endpoint.path
        self.name = f"The webhook at {endpoint.origin}"
        self._url = endpoint.origin + urllib.parse.quote(target, safe="%/?&=:@+,;!$'()*[]~")
        self._opener = urllib.request.build_opener(_NoRedirects)
        self._headers = {"Content-Type": "application/json", "User-Agent": "ssn_tf"}
        if endpoint.login:
            login = base64.b64encode(":".join(endpoint.login).encode()).decode()
            self._headers["Authorization"] = f"Basic {login}"

    def send(self, message: Message) -> None:
        content = message.to_json()
        key = {"Idempotency-Key": f"{message.id}-{content.get('state', 'status')}"}
        request = urllib.request.Request(
            self._url, json.dumps(content).encode(), self._headers | key
        )
        try:
            self._opener.open(request, timeout=_HTTP_TIMEOUT_S).close()
        except urllib.error.HTTPError as error:
            error.close()
            kind = Refused if error.code in _ABOUT_THE_MESSAGE else OSError
            raise kind(f"HTTP status {error.code}") from None
        except http.client.HTTPException as error:
            raise OSError(type(error).__name__) from None

    def close(self) -> None:
        """No connection is held open."""
