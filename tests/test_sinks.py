"""The sinks, against a real broker and a real HTTP server."""

import base64
import contextlib
import email.utils
import json
import re
import socketserver
import threading
import time
import urllib.request
from pathlib import Path

import pytest
from helpers import ssn
from paho.mqtt import client as paho
from servers import PASSWORD, Mosquitto, detecting, free_port, receiver, wait_until

from ssn_tf import Event, InputError, Report, Status
from ssn_tf.core.flags import with_variables
from ssn_tf.runtime.live.sources import Health
from ssn_tf.runtime.sinks.home_assistant import HomeAssistant
from ssn_tf.runtime.sinks.network import Mqtt, Webhook
from ssn_tf.runtime.sinks.outbox import Declined, Forbidden, LinesFile, Outbox, Refused, Sink

REPORTS = [Report.of("hall/#1", Event("fall", 0.9, n, n + 1, n + 2)) for n in range(6)]


def test_messages_wait_for_a_broker_that_restarts(tmp_path, caplog):
    with Mosquitto(tmp_path) as broker:
        broker.collect(0)
        outbox = Outbox(Mqtt(broker.url))
        outbox.put(Status("hall", "connected", "Connected.", 0, 0))
        wait_until(lambda: outbox.sent)
        broker.stop()
        for report in REPORTS:
            outbox.put(report)
        wait_until(lambda: "cannot be reached" in caplog.text)
        broker.start()
        outbox.close(time.monotonic() + 60)
        topics, messages = zip(*broker.collect(1 + len(REPORTS)), strict=True)
    assert topics[:2] == ("home/hall/status", "home/hall%2F%231/events")
    assert list(messages[1:]) == [report.to_json() for report in REPORTS]
    assert outbox.dropped == 0 and PASSWORD not in caplog.text


def test_what_an_access_list_forbids_is_kept_and_holds_no_other_up(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("ssn_tf.runtime.sinks.outbox._LONGEST_PAUSE_S", 0.2)
    monkeypatch.setattr("ssn_tf.runtime.sinks.outbox._IDLE_S", 0.1)
    status = Status("hall", "connected", "Connected.", 0, 0)
    with Mosquitto(tmp_path, "topic read #\ntopic write home/+/events") as broker:
        broker.collect(0)
        outbox = Outbox(Mqtt(broker.url))
        for message in (status, REPORTS[0]):
            outbox.put(message)
        assert broker.collect(1)[0][1] == REPORTS[0].to_json()
        wait_until(lambda: outbox.sent)
        assert outbox.waiting == 1 and "home/hall/status (Not authorized)" in caplog.text
        broker.stop()
        broker.access_list.write_text("user user\ntopic readwrite #\n")
        broker.start()
        outbox.close(time.monotonic() + 60)
        assert broker.collect(1)[0][1] == status.to_json() and not outbox.dropped


def test_forbidden_messages_keep_their_order_once_they_are_allowed():
    class Guarded(Sink):
        name, is_open = "guarded", False

        def send(self, message):
            if not self.is_open:
                raise Forbidden("does not allow it")
            got.append(message)

    got, outbox = [], Outbox(sink := Guarded())
    for report in REPORTS[:3]:
        outbox.put(report)
    wait_until(lambda: len(outbox._forbidden["hall/#1", Report]) == 3)
    sink.is_open = True
    outbox.put(REPORTS[3])
    outbox.close(time.monotonic() + 60)
    assert got == REPORTS[:4]


def test_a_brokers_receive_maximum_is_kept_to(tmp_path, monkeypatch):
    def publish(client, *arguments):
        in_flight.append(len(client._out_messages))
        return publishing(client, *arguments)

    in_flight, publishing = [], paho.Client.publish
    monkeypatch.setattr(paho.Client, "publish", publish)
    with Mosquitto(tmp_path, settings="max_inflight_messages 2") as broker:
        home = HomeAssistant(broker.url, "", "run")
        home.introduce({"hall": Health()}, ["fall", "sit", "lie"], has_snapshots=False)
        home.keep_alive()
        home.close()
    assert len(in_flight) > 10 and max(in_flight) <= 2  # paho forgets one just after its answer.


@pytest.mark.parametrize("refusal", [b"\x20\x02\x00\x01", b""], ids=["it says so", "it hangs up"])
def test_a_broker_without_mqtt_5_gets_3_1_1(refusal):
    received = []

    class Broker(socketserver.BaseRequestHandler):
        def handle(self):
            if self.request.recv(1024)[8] == 5:  # CONNECT's version.
                self.request.sendall(refusal)
                return
            self.request.sendall(b"\x20\x02\x00\x00")
            received.append(packet := self.request.recv(4096))
            self.request.sendall(b"\x40\x02" + packet.partition(b"/events")[2][:2])
            self.request.recv(1024)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Broker) as server:
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        try:
            with contextlib.closing(Mqtt(f"mqtt://127.0.0.1:{server.server_address[1]}")) as sink:
                sink.send(REPORTS[0])
        finally:
            server.shutdown()
    assert REPORTS[0].id.encode() in received[0]


def test_a_broker_that_refuses_the_password_says_so(tmp_path):
    with Mosquitto(tmp_path) as broker:
        sink = Mqtt(broker.url.replace(PASSWORD, "mistaken"))
        with contextlib.closing(sink), pytest.raises(OSError, match="Not authorized"):
            sink.send(REPORTS[0])


def test_a_webhook_is_tried_again_under_one_id_unless_it_refuses_the_message(caplog):
    with receiver([503, 302, 200, 400]) as (url, requests):
        outbox = Outbox(Webhook(url))
        for report in REPORTS[:3]:
            outbox.put(report)
        outbox.close(time.monotonic() + 60)
    assert [body["id"] for *_, body in requests] == [REPORTS[n].id for n in (0, 0, 0, 1, 2)]
    assert (outbox.sent, outbox.dropped) == (2, 1) and PASSWORD not in caplog.text
    path, headers, _ = requests[0]
    assert path == f"/{PASSWORD}?a=1" and headers["Idempotency-Key"] == f"{REPORTS[0].id}-ended"
    assert base64.b64decode(headers["Authorization"].split()[1]).decode() == f"user:{PASSWORD}"


def test_a_webhook_is_given_the_time_that_it_asks_for(monkeypatch):
    date = email.utils.formatdate(time.time() + 100, usegmt=True)
    with receiver(["429 7", f"503 {date}", "413 99999", "503 soon", "400 1", 409, 409]) as (url, _):
        webhook, failures = Webhook(url), []
        for longest_s in [60] * 6 + [0]:
            monkeypatch.setattr("ssn_tf.runtime.sinks.network._LONGEST_CONFLICT_S", longest_s)
            with pytest.raises((OSError, Refused)) as raised:
                webhook.send(REPORTS[0])
            failures.append(raised.value)
    assert list(map(type, failures)) == [
        Declined,
        Declined,
        Declined,
        Declined,
        Refused,
        Declined,
        Refused,
    ]
    assert [each.wait_s for each in failures[:4]] == [7, pytest.approx(90, abs=10), 600, 0]


def test_a_message_is_tried_again_after_a_conflict_and_after_the_wait():
    with receiver([409, "429 1"]) as (url, requests):
        outbox, began_s = Outbox(Webhook(url)), time.monotonic()
        outbox.put(REPORTS[0])
        outbox.close(time.monotonic() + 60)
    assert len(requests) == 3 and outbox.sent == 1 and time.monotonic() - began_s > 1.2


@pytest.mark.parametrize(
    ("given", "filled"),
    [
        ("rtsp://me:${P}@camera/live", "rtsp://me:a%2F%40b@camera/live"),
        ("http://camera/flv?user=me&password=${P}", "http://camera/flv?user=me&password=a%2F%40b"),
        ("https://${HOST}/${P}", "https://home:8123/a/@b"),
        ("rtsp://${HOST}@camera/live", "rtsp://home:8123@camera/live"),
        ("${URL}", "rtsp://me:a%40@camera/live"),
        ("rtsp://me:pa$$word@camera/live", "rtsp://me:pa$$word@camera/live"),
    ],
)
def test_a_password_can_come_from_the_environment(monkeypatch, given, filled):
    for name, value in {"P": "a/@b", "HOST": "home:8123", "URL": filled}.items():
        monkeypatch.setenv(name, value)
    assert with_variables(given) == filled
    with pytest.raises(InputError, match="variable NOT_SET is not set"):
        with_variables("rtsp://me:${NOT_SET}@camera/live")


def test_home_assistant_is_told_of_each_camera_and_class_and_of_our_death(bundle, video, tmp_path):
    flags = {"model": bundle, "clips": tmp_path / "clips", "metrics_port": free_port()}
    with (
        Mosquitto(tmp_path) as broker,
        detecting(
            f"hall #1={video}", "--realtime", "--home_assistant", mqtt=broker.url, **flags
        ) as service,
    ):
        with broker.listening() as heard:
            wait_until(lambda: any(t.endswith("/state") and text == b"ON" for t, text in heard))
        metrics = urllib.request.urlopen(f"http://127.0.0.1:{flags['metrics_port']}/metrics").read()
        assert re.search(r"connected from \S+ as ssntf[0-9a-f]{18} ", broker.log.read_text())
        broker.stop()
        (tmp_path / "mosquitto.db").unlink()
        broker.start()
        with broker.listening() as again:
            wait_until(lambda: sum(topic.endswith("/config") for topic, _ in again) == 9)
            service.kill()
            wait_until(lambda: b"offline" in dict(again).values())
    assert metrics.count(b"ssn_tf_events_total{") == 9  # Most of them are still 0.
    latest, event = dict(heard), service.events[0]
    configs = {topic: json.loads(text) for topic, text in heard if topic.endswith("/config")}
    assert all(re.fullmatch(r"homeassistant/\w+/\w+/\w+/config", topic) for topic in configs)
    assert len({config["unique_id"] for config in configs.values()}) == 9
    named = {config["name"]: config for config in configs.values()}
    alarm, last = named[event["label"]], named[f"Last {event['label']}"]
    assert alarm["device"]["name"] == "hall #1" and latest[alarm["state_topic"]] == b"ON"
    assert json.loads(latest[last["state_topic"]]) == event
    assert latest[named["Snapshot"]["image_topic"]] == Path(event["snapshot"]).read_bytes()
    assert latest[named["Connected"]["state_topic"]] == b"ON"
    availability = alarm["availability_topic"]
    assert [text for topic, text in again if topic == availability] == [b"online", b"offline"]


def test_an_alarm_from_an_earlier_run_is_not_switched_off_by_the_discovery(tmp_path):
    with Mosquitto(tmp_path) as broker, broker.listening() as heard:
        home = HomeAssistant(broker.url, "", "run")
        home.send(Report.of("hall", Event("fall", 0.9, 0, 1, 2), utc_offset_s=1e9))
        home.introduce({"hall": Health()}, ["fall", "sit"], has_snapshots=False)
        home.keep_alive()
        home.close()
        wait_until(lambda: ("home/availability/run", b"offline") in heard)
    states = [pair for pair in heard if pair[0].endswith("/state")]
    assert states == [("home/hall/fall/state", b"ON"), ("home/hall/sit/state", b"OFF")]


def test_home_assistant_gets_an_alarm_that_it_missed_and_no_old_one(tmp_path, monkeypatch):
    monkeypatch.setattr("ssn_tf.runtime.sinks.home_assistant._ON_FOR_S", 0)

    def rung_after(status):
        """What a Home Assistant that subscribes now hears, once it has said so."""
        with broker.listening() as heard:
            broker.publish("homeassistant/status", status)
            wait_until(lambda: not home._news.empty())
            home.keep_alive()
            broker.publish("end", "")
            wait_until(lambda: "end" in dict(heard))
        return [topic for topic, text in heard if text == b"ON"]

    def alarm(label):
        home.send(Report.of("hall", Event(label, 0.9, 0, 1, 2), utc_offset_s=1e9))

    with (
        Mosquitto(tmp_path) as broker,
        contextlib.closing(HomeAssistant(broker.url, "", "r")) as home,
    ):
        alarm("fall")  # The broker is back, and Home Assistant not yet.
        assert rung_after("online") == ["home/hall/fall/state"]
        alarm("sit")
        assert rung_after("offline") == []
        with pytest.raises(Forbidden, match="Home Assistant is away"):  # So it stays on disk.
            alarm("lie")
        assert rung_after("online") == ["home/hall/lie/state"]
        assert rung_after("offline") == rung_after("online") == []
        home._disconnect()
        alarm("run")  # Whether it listens is unknown again, and stays so over a new connection.
        home._disconnect()
        home.keep_alive()
        assert rung_after("online") == ["home/hall/run/state"]
        home._disconnect()
        alarm("old")
        monkeypatch.setattr("ssn_tf.runtime.sinks.home_assistant._LONGEST_START_S", 0)
        assert rung_after("online") == []


def test_the_documented_automation_rings_a_silenced_phone_for_new_alarms_only():
    page = (Path(__file__).parents[1] / "docs/alarms.md").read_text()
    automation = page.split("```yaml")[1].split("```")[0]
    for line in (
        "trigger: mqtt",
        "ssn_tf/hall/fall/state",
        "ttl: 0",
        "priority: high",
        "critical: 1",
    ):
        assert line in automation


def test_a_stuck_receiver_blocks_nothing_and_the_oldest_are_dropped():
    class Stuck(Sink):
        name, release, got = "stuck", threading.Event(), []

        def send(self, message):
            self.got.append(message)
            self.release.wait()

    outbox = Outbox(Stuck(), most=2)
    outbox.put(REPORTS[0])
    wait_until(lambda: Stuck.got)
    for report in REPORTS[1:]:
        outbox.put(report)
    assert (outbox.dropped, outbox.waiting) == (3, 3)
    Stuck.release.set()
    outbox.close(time.monotonic() + 60)
    assert Stuck.got == [REPORTS[0], *REPORTS[-2:]]


def test_an_unexpected_exception_costs_at_most_its_own_message(caplog):
    class Flaky(Sink):
        name, tries, got = "flaky", [], []

        def send(self, message):
            self.tries.append(message)
            if message == REPORTS[1] or len(self.tries) == 1:
                raise ValueError("unheard of")
            self.got.append(message)

    outbox = Outbox(Flaky())
    for report in REPORTS[:3]:
        outbox.put(report)
    outbox.close(time.monotonic() + 10)
    assert Flaky.got == [REPORTS[0], REPORTS[2]] and outbox.dropped == 1
    assert "unheard of" in caplog.text


def test_a_log_survives_half_a_line_and_rotation(tmp_path):
    (path := tmp_path / "events.jsonl").write_text('{"half')
    sink = LinesFile(path)
    sink.send(REPORTS[0])
    assert json.loads(path.read_text().splitlines()[1]) == REPORTS[0].to_json()
    path.rename(tmp_path / "old.jsonl")
    sink.send(REPORTS[1])
    assert json.loads(path.read_text()) == REPORTS[1].to_json()


@pytest.mark.parametrize(
    "url", ["user:secret@host", "mqtt://user:1/secret@host", "mqtt://u:secret"]
)
def test_a_mistyped_url_is_refused_and_not_repeated(url):
    with pytest.raises(InputError, match="--mqtt must be like") as raised:
        Mqtt(url)
    assert "secret" not in str(raised.value)


def test_detect_delivers_a_files_events_and_counts_what_it_could_not(
    bundle, footage, capsys, caplog
):
    flags = {"model": bundle, "mqtt": f"mqtt://127.0.0.1:{free_port()}", "flush_s": 2}
    with receiver() as (url, requests):
        assert ssn("detect", footage / "videos/box_7.mp4", **flags, webhook=url) == 1
    printed = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert printed and [event["start"] for event in printed] == [
        request[2]["start"] for request in requests
    ]
    assert f"did not get {len(printed)} messages" in caplog.text
