"""The sinks, against a real broker and a real HTTP server."""

import base64
import contextlib
import dataclasses
import email.utils
import http.server
import itertools
import json
import os
import re
import threading
import time
import urllib.request
from pathlib import Path

import pytest
from helpers import ssn
from servers import PASSWORD, Mosquitto, detecting, free_port, wait_until

from ssn_tf import Event, InputError, Report, Status
from ssn_tf.core.flags import with_variables
from ssn_tf.runtime.live.sources import Health
from ssn_tf.runtime.sinks.home_assistant import HomeAssistant
from ssn_tf.runtime.sinks.network import Mqtt, Webhook
from ssn_tf.runtime.sinks.outbox import Declined, LinesFile, Outbox, Refused, Sink
from ssn_tf.runtime.sinks.spool import Slot
from ssn_tf.video.encode import write_video
from ssn_tf.video.generated import Scene

REPORTS = [Report.of("hall/#1", Event("fall", 0.9, n, n + 1, n + 2)) for n in range(6)]


@contextlib.contextmanager
def receiver(answers=()):
    """Answers with these statuses, and then with 204. Yields its URL and what it was sent.

    A status may be followed by a Retry-After.
    """
    answers, requests = iter(answers), []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            requests.append((self.path, self.headers, body))
            status, _, wait = str(next(answers, 204)).partition(" ")
            self.send_response(int(status))
            if wait:
                self.send_header("Retry-After", wait)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        try:
            yield f"http://user:{PASSWORD}@127.0.0.1:{server.server_port}/{PASSWORD}?a=1", requests
        finally:
            server.shutdown()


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


class Collector(Sink):
    name = "collector"

    def __init__(self, is_up=True):
        self.got, self._is_up = [], is_up

    def send(self, message):
        if not self._is_up:
            raise OSError("it is down")
        self.got.append(message)


def run_with(slot, messages, is_up, **settings):
    outbox = Outbox(sink := Collector(is_up), slot.spool("mqtt"), **settings)
    for message in messages:
        outbox.put(message)
    outbox.close(time.monotonic() + 60 * is_up)
    slot.close()
    return sink.got, outbox


def test_messages_wait_on_disk_for_their_own_command_and_leave_nothing_behind(tmp_path, caplog):
    zoned = dataclasses.replace(REPORTS[0], box=(0, 0, 1, 1), zones=("bed",), clip="é.mp4")
    status = Status("hall", "gap", "1.0 s were not seen.", 1e9 / 3, 1 / 3, 4 / 3)
    assert run_with(Slot(tmp_path, "a"), [zoned, status], is_up=False)[1].kept == 2
    assert run_with(Slot(tmp_path, "a"), REPORTS[1:2], is_up=False)[1].kept == 3
    assert run_with(Slot(tmp_path, "b"), REPORTS[5:], is_up=True)[0] == REPORTS[5:]
    assert f"another command wait in {tmp_path / 'outbox/a-1'}" in caplog.text
    got, _ = run_with(Slot(tmp_path, "a"), REPORTS[2:3], is_up=True)
    assert got == [zoned, status, *REPORTS[1:3]] and got[1].id == status.id
    assert (
        not list(tmp_path.glob("outbox/*-*")) and (tmp_path / "outbox").stat().st_mode & 0o77 == 0
    )


def test_a_command_that_runs_twice_has_two_queues_which_a_later_run_joins(tmp_path):
    first = Slot(tmp_path, "a")
    first.spool("mqtt").add(REPORTS[0])
    second = Slot(tmp_path, "a")
    assert first.id != second.id and run_with(second, REPORTS[1:2], is_up=False)[1].kept == 1
    threading.Timer(0.3, first.close).start()  # As in a restart that does not wait for the end.
    third = Slot(tmp_path, "a", patience_s=30)
    assert third.id == first.id and run_with(third, [], is_up=True)[0] == REPORTS[:2]


def test_the_queue_on_disk_has_the_same_limit(tmp_path):
    _, outbox = run_with(Slot(tmp_path, "a"), REPORTS, is_up=False, most=2)
    got, _ = run_with(Slot(tmp_path, "a"), [], is_up=True)
    assert got[-2:] == REPORTS[-2:] and len(got) == 6 - outbox.dropped <= 3


def test_a_stored_message_opens_and_a_damaged_one_or_a_failing_disk_holds_none_up(tmp_path, caplog):
    (folder := tmp_path / "outbox/a-1/mqtt").mkdir(parents=True)
    (folder / "000000000001.json").write_text('{"half')
    (folder / "000000000002.json").write_text(
        '{"label": "fall", "score": 0.9, "start_s": 0, "end_s": 1, "emitted_s": 2, "box": null, '
        '"id": "ab", "video": "hall/#1", "state": "ended", "utc_offset_s": null, "zones": null, '
        '"snapshot": null, "clip": null}'
    )
    got, _ = run_with(Slot(tmp_path, "a"), [], is_up=True)
    assert got == [dataclasses.replace(REPORTS[0], id="ab")] and "cannot be read" in caplog.text
    slot = Slot(tmp_path, "b")
    (tmp_path / "outbox/b-1/mqtt").touch()
    assert run_with(slot, REPORTS, is_up=True)[0] == REPORTS
    assert caplog.text.count("They wait in memory") == 1


def test_the_same_command_delivers_to_a_webhook_that_is_back_with_another_password(
    bundle, tmp_path, monkeypatch, caplog, state_folder
):
    write_video(video := tmp_path / "a.mp4", Scene.random(7, 5).pictures(20), 20)
    answers = itertools.takewhile(lambda _: os.environ["HOOK"] == "old", itertools.repeat(401))
    with receiver(answers) as (url, requests):
        flags = {"model": bundle, "webhook": url.replace(f"{PASSWORD}@", "${HOOK}@") + "&t=${HOOK}"}
        monkeypatch.setenv("HOOK", "old")
        assert ssn("detect", video, **flags, flush_s=0.3) == 1
        assert f"They wait in {state_folder}" in caplog.text
        stored = "".join(path.read_text() for path in state_folder.rglob("*") if path.is_file())
        waiting, _ = requests[0][2], requests.clear()
        monkeypatch.setenv("HOOK", "n@w/#1")
        assert ssn("detect", video, **flags, min_score=1) == 0
    _, headers, body = requests[-1]
    assert body == waiting and waiting["id"] in stored and PASSWORD not in stored
    assert base64.b64decode(headers["Authorization"].split()[1]) == b"user:n@w/#1"


def test_a_state_folder_that_cannot_be_written_stops_only_a_run_that_named_it(
    bundle, video, state_folder, caplog
):
    state_folder.touch()
    with receiver() as (url, requests):
        assert ssn("detect", video, model=bundle, webhook=url, state_dir=state_folder) == 1
        assert ssn("detect", video, model=bundle, webhook=url) == 0
    state_folder.unlink()
    assert requests and "only in memory" in caplog.text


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
