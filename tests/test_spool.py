"""Messages that wait on disk."""

import base64
import contextlib
import dataclasses
import errno
import itertools
import json
import os
import threading
import time

import pytest
from helpers import ssn
from servers import PASSWORD, Mosquitto, detecting, receiver, wait_until

from ssn_tf import Event, Report, Status
from ssn_tf.core.io import fingerprint
from ssn_tf.runtime.sinks.network import receiver_id
from ssn_tf.runtime.sinks.outbox import Outbox, Sink, Waiting
from ssn_tf.runtime.sinks.spool import Slot, Spool
from ssn_tf.video.encode import write_video
from ssn_tf.video.generated import Scene

REPORTS = [Report.of("hall/#1", Event("fall", 0.9, n, n + 1, n + 2)) for n in range(6)]


class Collector(Sink):
    name = "collector"

    def __init__(self, is_up=True):
        self.got, self._is_up = [], is_up

    def send(self, message):
        if not self._is_up:
            raise OSError("it is down")
        self.got.append(message)


def run_with(slot, messages, is_up, to="x", **settings):
    outbox = Outbox(sink := Collector(is_up), Spool(slot, "mqtt", to), **settings)
    slot.name_stranded()
    for message in messages:
        outbox.put(message)
    outbox.close(time.monotonic() + 60 * is_up)
    slot.close()
    return sink.got, outbox


def test_messages_wait_on_disk_for_their_own_receiver_and_leave_nothing_behind(tmp_path, caplog):
    zoned = dataclasses.replace(REPORTS[0], box=(0, 0, 1, 1), zones=("bed",), clip="é.mp4")
    status = Status("hall", "gap", "1.0 s were not seen.", 1e9 / 3, 1 / 3, 4 / 3)
    assert run_with(Slot(tmp_path, "a"), [zoned, status], is_up=False)[1].kept == 2
    assert run_with(Slot(tmp_path, "a"), REPORTS[1:2], is_up=False)[1].kept == 3
    assert run_with(Slot(tmp_path, "b"), REPORTS[5:], is_up=True, to="y")[0] == REPORTS[5:]
    assert f"another receiver wait in {tmp_path / 'outbox/a-1'}" in caplog.text
    got, _ = run_with(Slot(tmp_path, "c"), REPORTS[2:3], is_up=True)
    assert got == [zoned, status, *REPORTS[1:3]] and got[1].id == status.id
    assert (
        not list(tmp_path.glob("outbox/*-*")) and (tmp_path / "outbox").stat().st_mode & 0o77 == 0
    )


def test_a_command_that_runs_twice_has_two_queues_which_a_later_run_joins(tmp_path):
    first = Slot(tmp_path, "a")
    Spool(first, "mqtt", "x").add(Waiting(REPORTS[0]))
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
    (tmp_path / "outbox/b-1/mqtt-x").touch()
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


def test_another_service_with_another_token_is_another_receiver(bundle, video, monkeypatch):
    answers = itertools.takewhile(lambda _: os.environ["T"] == "a", itertools.repeat(503))
    with receiver(answers) as (url, requests):
        flags = {"model": bundle, "webhook": url + "&t=${T}"}
        monkeypatch.setenv("T", "a")
        assert ssn("detect", f"hall={video}", **flags, flush_s=0) == 1
        monkeypatch.setenv("T", "b")
        assert ssn("detect", f"door={video}", **flags, min_score=1) == 0
    assert not [path for path, *_ in requests if path.endswith("t=b")]


def test_a_state_folder_that_cannot_be_written_stops_nothing(bundle, video, state_folder, caplog):
    state_folder.touch()
    with receiver() as (url, requests):
        assert ssn("detect", video, model=bundle, webhook=url, state_dir=state_folder) == 0
    state_folder.unlink()
    assert requests and "They wait in memory" in caplog.text


def test_messages_go_to_the_disk_once_it_has_room_again(tmp_path, monkeypatch):
    def fail(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patched:
        patched.setattr(os, "mkdir", fail)
        outbox = Outbox(Collector(is_up=False), Spool(slot := Slot(tmp_path, "a"), "mqtt", "x"))
        for report in REPORTS:
            outbox.put(report)
    outbox.close(0)
    slot.close()
    assert not outbox.dropped and run_with(Slot(tmp_path, "a"), [], is_up=True)[0] == REPORTS


def test_a_run_takes_over_what_another_leaves_while_it_runs(tmp_path):
    Spool(other := Slot(tmp_path, "a"), "mqtt", "x").add(Waiting(REPORTS[0]))
    outbox = Outbox(sink := Collector(), Spool(Slot(tmp_path, "b"), "mqtt", "x"))
    assert not outbox.waiting
    other.close()
    wait_until(lambda: sink.got == REPORTS[:1])
    outbox.close(0)


@pytest.mark.parametrize(
    ("flag", "urls", "others"),
    [
        (
            "mqtt",
            ["mqtt://a:b@Host", "mqtt://host:1883/", "mqtt://host/ssn_tf/"],
            ["mqtt://host/a"],
        ),
        ("webhook", ["http://host/a", "http://me:pw@host:80/a/"], ["http://host/b", "http://b/a"]),
    ],
)
def test_a_receiver_is_one_in_any_spelling(flag, urls, others):
    assert len({receiver_id(url, flag) for url in urls}) == 1
    assert len({receiver_id(url, flag) for url in (urls[0], *others)}) == 1 + len(others)


def test_waiting_alarms_are_delivered_after_a_camera_is_added(bundle, video, footage, tmp_path):
    with Mosquitto(tmp_path) as broker:
        broker.collect(0, "home/hall/events")
        broker.stop()
        assert ssn("detect", f"hall={video}", model=bundle, mqtt=broker.url, flush_s=0) == 1
        broker.start()
        sources = f"hall={video}", f"door={footage / 'videos/box_0.mp4'}"
        assert ssn("detect", *sources, model=bundle, mqtt=f"{broker.url}/", min_score=1) == 0
        assert len(broker.collect(4, "home/hall/events")) == 4


def test_what_release_0_2_left_is_delivered_by_its_command(bundle, video, state_folder):
    with receiver() as (url, requests):
        origin, rest = url.split("@")[1].split("/", 1)
        command = str(bundle), f"box_7={video}", f"http://{origin}/{rest}", f"http://{origin}"
        (folder := state_folder / f"outbox/{fingerprint(*command)}-1/webhook").mkdir(parents=True)
        (folder / "000000000001.json").write_text(json.dumps(vars(REPORTS[0])))
        assert ssn("detect", video, model=bundle, webhook=url, min_score=1) == 0
    assert [body for *_, body in requests] == [REPORTS[0].to_json()]


def test_a_killed_runs_started_is_cancelled_by_the_next(bundle, video, tmp_path):
    def states(messages):
        stories = {}
        for message in messages:
            stories.setdefault(message["id"], set()).add(message.get("state"))
        return [story for story in stories.values() if story != {None}]

    with receiver() as (url, requests), contextlib.ExitStack() as running:
        flags = {"model": bundle, "webhook": url, "jsonl": (log := tmp_path / "a.jsonl")}
        service = running.enter_context(detecting(video, "--realtime", "--early_warning", **flags))
        wait_until(lambda: service.events)
        running.close()
        assert ssn("detect", video, **flags, min_score=1) == 0
    for messages in (
        [body for *_, body in requests],
        map(json.loads, log.read_text().splitlines()),
    ):
        assert states(messages) in ([{"started", "cancelled"}], [{"started", "ended"}])


def test_a_started_that_has_ended_is_not_cancelled_too(tmp_path):
    started = Report.of("hall", Event("fall", 0.9, 0, 1, 1), "started", 1e9)
    story = [started, dataclasses.replace(started, state="ended")]
    run_with(Slot(tmp_path, "a"), story, is_up=False)
    assert run_with(Slot(tmp_path, "a"), [], is_up=True)[0] == story
