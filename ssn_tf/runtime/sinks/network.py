"""The sinks that are at a URL: an MQTT broker and a webhook."""

import base64
import dataclasses
import email.utils
import http.client
import itertools
import json
import queue
import ssl
import time
import urllib.error
import urllib.parse
import urllib.request
import uuid
import weakref
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from paho.mqtt import client as paho
from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion
from paho.mqtt.reasoncodes import ReasonCode

from ssn_tf.core.errors import InputError, listing, require
from ssn_tf.core.io import fingerprint
from ssn_tf.runtime.messages import Message, Status
from ssn_tf.runtime.sinks.outbox import Declined, Forbidden, Refused, Sink

_PORTS = {"mqtt": 1883, "mqtts": 8883, "http": 80, "https": 443}
_SCHEMES = {"mqtt": ("mqtt", "mqtts"), "webhook": ("https", "http")}
_MQTT_TIMEOUT_S = 5.0
_KEEP_ALIVE_S = 15
_MOST_IN_FLIGHT = 20  # paho's own limit. It does not heed a broker's Receive Maximum.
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

    @property
    def address(self) -> tuple[str, int]:
        return self.host, self.port or _PORTS[self.scheme]

    @property
    def prefix(self) -> str:
        """Of a broker's topics."""
        return urllib.parse.unquote(self.path).strip("/") or "ssn_tf"


def receiver_id(url: str, flag: str) -> str:
    """The same for every spelling of its URL, and with any login."""
    endpoint = Endpoint.parse(url, flag)
    if flag == "mqtt":
        return fingerprint(endpoint.address, endpoint.prefix)
    return fingerprint(endpoint.address, endpoint.path.rstrip("/"), endpoint.query)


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
        self._prefix = self._endpoint.prefix
        require(not set("+#") & set(self._prefix), "--mqtt's topic cannot hold + or #.")
        # Every broker must take up to 23 letters and digits.
        self._client_id = f"ssntf{run_id or uuid.uuid4().hex}"[:23]
        self._client: paho.Client | None = None
        self._will: Publication | None = None
        self._most_in_flight = _MOST_IN_FLIGHT
        self._refusals: dict[int, ReasonCode] = {}  # By packet id.
        # Of a message that was forbidden in part, the topics that have been taken.
        self._taken = weakref.WeakKeyDictionary[Message, set[str]]()

    def send(self, message: Message) -> None:
        taken = self._taken.get(message, set())
        publications = [each for each in self._publications(message) if each.topic not in taken]
        refused = self._publish(publications)
        self._taken[message] = taken | {each.topic for each in publications} - refused.keys()
        if refused:
            topics = listing(f"{topic} ({reason})" for topic, reason in refused.items())
            raise Forbidden(f"does not allow {topics}")
        self._check_heard(message)
        del self._taken[message]

    def _check_heard(self, message: Message) -> None:
        """Raises Forbidden if the broker has it, and yet it must be kept."""

    def _publications(self, message: Message) -> Iterator[Publication]:
        topic = self._topic(message.video, "status" if isinstance(message, Status) else "events")
        yield Publication(topic, json.dumps(message.to_json()))

    def close(self) -> None:
        self._disconnect()

    def _topic(self, *levels: str) -> str:
        """A / + or # means something in a topic, so each level is percent-encoded."""
        return "/".join([self._prefix, *(urllib.parse.quote(level, safe="") for level in levels)])

    @property
    def _is_connected(self) -> bool:
        return bool(self._client and self._client.is_connected())

    def _publish(self, publications: Iterable[Publication]) -> dict[str, ReasonCode]:
        """In order, and until the broker has answered all. Returns the topics that it refused."""
        client = self._client if self._client and self._is_connected else self._connect()
        self._refusals.clear()
        sent, unsent = list[tuple[Publication, paho.MQTTMessageInfo]](), iter(publications)
        try:
            while batch := list(itertools.islice(unsent, self._most_in_flight)):
                sent += [(each, client.publish(*each[:2], 1, each.retain)) for each in batch]
                for _, sending in sent[-len(batch) :]:
                    sending.wait_for_publish(_MQTT_TIMEOUT_S)
                    if not sending.is_published():
                        raise RuntimeError("it did not answer")
        except RuntimeError as error:
            self._disconnect()  # With paho's own copies: the outbox does the trying again.
            raise OSError(str(error)) from None
        refusals = self._refusals
        return {each.topic: refusals[info.mid] for each, info in sent if info.mid in refusals}

    def _disconnect(self) -> None:
        if client := self._client:
            self._client = None
            client.disconnect()
            client.loop_stop()

    def _connect(self) -> paho.Client:
        """Under MQTT 3.1.1, a broker acknowledges what its access list makes it drop."""
        for version in (MQTTProtocolVersion.MQTTv5, MQTTProtocolVersion.MQTTv311):
            client, answer = self._greet(version)
            if answer is not None and answer != "Unsupported protocol version":
                break
        if answer is None:
            raise OSError("it hung up")
        if answer.is_failure:
            raise Declined(f"{answer}: check the user and the password")
        return client

    def _greet(self, version: MQTTProtocolVersion) -> tuple[paho.Client, ReasonCode | None]:
        """Without an answer, the broker has hung up, as some do on a version that they lack."""
        endpoint, answers = self._endpoint, queue.SimpleQueue[ReasonCode | None]()

        def on_connect(
            _client: object, _data: object, _flags: object, reason: ReasonCode, properties: object
        ) -> None:
            self._most_in_flight = getattr(properties, "ReceiveMaximum", _MOST_IN_FLIGHT)
            answers.put(reason)

        def on_publish(
            _client: object, _data: object, packet: int, reason: ReasonCode, _: Any
        ) -> None:
            if reason.is_failure:
                self._refusals[packet] = reason

        self._disconnect()
        self._client = client = paho.Client(
            CallbackAPIVersion.VERSION2,
            self._client_id,
            protocol=version,
            reconnect_on_failure=False,
        )
        client.on_connect = on_connect
        client.on_disconnect = lambda *_: answers.put(None)
        client.on_publish = on_publish
        if will := self._will:
            client.will_set(will.topic, will.payload, 1, will.retain)
        if endpoint.login:
            client.username_pw_set(*endpoint.login)
        if endpoint.scheme == "mqtts":
            client.tls_set_context(ssl.create_default_context())
        client.connect(*endpoint.address, _KEEP_ALIVE_S)
        client.loop_start()
        try:
            return client, answers.get(timeout=_MQTT_TIMEOUT_S)
        except queue.Empty:
            raise OSError("it did not answer") from None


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
