"""The sinks that are at a URL: an MQTT broker and a webhook."""

import base64
import dataclasses
import email.utils
import http.client
import json
import ssl
import threading
import time
import urllib.error
import urllib.parse
import urllib.request
import uuid
from collections.abc import Iterable
from typing import Any, NamedTuple

from paho.mqtt import client as paho
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from ssn_tf.core.errors import InputError, require
from ssn_tf.runtime.reporter import Message, Status
from ssn_tf.runtime.sinks.outbox import Declined, Refused, Sink

_PORTS = {"mqtt": 1883, "mqtts": 8883}
_SCHEMES = {"mqtt": tuple(_PORTS), "webhook": ("https", "http")}
_MQTT_TIMEOUT_S = 5.0
_KEEP_ALIVE_S = 15
_HTTP_TIMEOUT_S = 10.0
_ABOUT_THE_MESSAGE = (400, 415, 422)  # Any other error may pass, or be mended.
_TOO_LARGE = 413  # For good, unless it has a Retry-After.
# To most receivers, 409 means that an earlier try is still in work. To some, that they have it.
_CONFLICT, _LONGEST_CONFLICT_S = 409, 60.0
_LONGEST_WAIT_S = 600.0  # That a Retry-After is granted.


@dataclasses.dataclass(frozen=True, repr=False)
class Endpoint:
    scheme: str
    host: str
    port: int | None
    path: str
    query: str
    login: tuple[str, str] | None

    @classmethod
    def parse(cls, url: str, flag: str) -> "Endpoint":
        schemes = _SCHEMES[flag]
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


class Publication(NamedTuple):
    topic: str
    payload: str | bytes
    retain: bool = False


class Mqtt(Sink):
    """Topics are PREFIX/VIDEO/events and PREFIX/VIDEO/status. The URL's path is the prefix."""

    def __init__(self, url: str, run_id: str = "") -> None:
        """A `run_id` of hexadecimal digits names the client. By default it is a new one."""
        self._endpoint = Endpoint.parse(url, "mqtt")
        self.name = f"The broker at {self._endpoint.origin}"
        self._prefix = urllib.parse.unquote(self._endpoint.path).strip("/") or "ssn_tf"
        require(not set("+#") & set(self._prefix), "--mqtt's topic cannot hold + or #.")
        # Every broker must take up to 23 letters and digits.
        self._client_id = f"ssntf{run_id or uuid.uuid4().hex}"[:23]
        self._client: paho.Client | None = None
        self._will: Publication | None = None

    def send(self, message: Message) -> None:
        topic = self._topic(message.video, "status" if isinstance(message, Status) else "events")
        self._publish([Publication(topic, json.dumps(message.to_json()))])

    def close(self) -> None:
        self._disconnect()

    def _topic(self, *levels: str) -> str:
        """A / + or # means something in a topic, so each level is percent-encoded."""
        return "/".join([self._prefix, *(urllib.parse.quote(level, safe="") for level in levels)])

    @property
    def _is_connected(self) -> bool:
        return bool(self._client and self._client.is_connected())

    def _publish(self, publications: Iterable[Publication]) -> None:
        """In order, and until the broker has them all."""
        client = self._client if self._client and self._is_connected else self._connect()
        sent = [
            client.publish(topic, payload, 1, retain) for topic, payload, retain in publications
        ]
        try:
            for sending in sent:
                sending.wait_for_publish(_MQTT_TIMEOUT_S)
                if not sending.is_published():
                    raise RuntimeError("it did not answer")
        except RuntimeError as error:
            self._disconnect()  # With paho's own copies: the outbox does the trying again.
            raise OSError(str(error)) from None

    def _disconnect(self) -> None:
        if client := self._client:
            self._client = None
            client.disconnect()
            client.loop_stop()

    def _connect(self) -> paho.Client:
        endpoint, answered, answers = self._endpoint, threading.Event(), list[ReasonCode]()

        def on_connect(*arguments: Any) -> None:
            answers.append(arguments[3])  # After the client, its user data and the flags.
            answered.set()

        self._disconnect()
        self._client = client = paho.Client(
            CallbackAPIVersion.VERSION2, self._client_id, reconnect_on_failure=False
        )
        client.on_connect = on_connect
        if will := self._will:
            client.will_set(will.topic, will.payload, 1, will.retain)
        if endpoint.login:
            client.username_pw_set(*endpoint.login)
        if endpoint.scheme == "mqtts":
            client.tls_set_context(ssl.create_default_context())
        client.connect(endpoint.host, endpoint.port or _PORTS[endpoint.scheme], _KEEP_ALIVE_S)
        client.loop_start()
        if not answered.wait(_MQTT_TIMEOUT_S):
            raise OSError("it did not answer")
        if answers[0].is_failure:
            raise Declined(f"{answers[0]}: check the user and the password")
        return client


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """urllib would follow with a GET, which loses the message and passes the password on."""

    def redirect_request(self, *_: object, **__: object) -> None:
        return None


class Webhook(Sink):
    def __init__(self, url: str) -> None:
        endpoint = Endpoint.parse(url, "webhook")
        target = f"{endpoint.path}?{endpoint.query}" if endpoint.query else endpoint.path
        self.name = f"The webhook at {endpoint.origin}"
        self._url = endpoint.origin + urllib.parse.quote(target, safe="%/?&=:@+,;!$'()*[]~")
        self._opener = urllib.request.build_opener(_NoRedirects)
        self._headers = {"Content-Type": "application/json", "User-Agent": "ssn_tf"}
        if endpoint.login:
            login = base64.b64encode(":".join(endpoint.login).encode()).decode()
            self._headers["Authorization"] = f"Basic {login}"
        self._conflict: tuple[Message | None, float] = None, 0.0  # And since when.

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
            raise self._failure(message, error) from None
        except http.client.HTTPException as error:
            raise OSError(type(error).__name__) from None

    def _failure(self, message: Message, answer: urllib.error.HTTPError) -> Exception:
        reason = f"HTTP status {answer.code}"
        if answer.code in _ABOUT_THE_MESSAGE:
            return Refused(reason)
        if answer.code == _CONFLICT:
            if self._conflict[0] is not message:
                self._conflict = message, time.monotonic()
            if time.monotonic() - self._conflict[1] > _LONGEST_CONFLICT_S:
                return Refused(reason)
        if (wait_s := _retry_after_s(answer.headers.get("Retry-After", ""))) is not None:
            return Declined(reason, min(wait_s, _LONGEST_WAIT_S))
        return (Refused if answer.code == _TOO_LARGE else Declined)(reason)


def _retry_after_s(header: str) -> float | None:
    """It is a number of seconds, or a date."""
    if header.strip().isdecimal():
        return float(header)
    try:
        return email.utils.parsedate_to_datetime(header).timestamp() - time.time()
    except (ValueError, OverflowError):
        return None
