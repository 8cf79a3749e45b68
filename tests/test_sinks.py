"""The sinks, against a real broker and a real HTTP server."""

import base64
import contextlib
import http.server
import json
import threading
import time

import pytest
from helpers import ssn
from servers import PASSWORD, Mosquitto, free_port, wait_until

from ssn_tf import Event, InputError, Report, Status
from ssn_tf.runtime.sinks.network import Mqtt, Webhook
from ssn_tf.runtime.sinks.outbox import LinesFile, Outbox

REPORTS = [Report.of("hall/#1", Event("fall", 0.9, n, n + 1, n + 2)) for n in range(6)]


@contextlib.contextmanager
def receiver(answers=()):
    """Answers with these statuses, and then with 204. Yields its URL and what it was sent."""
    answers, requests = iter(answers), []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            requests.append((self.path, self.headers, body))
            self.send_response(next(answers, 204))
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


def test_a_stuck_receiver_blocks_nothing_and_the_oldest_are_dropped():
    class Stuck:
        name, release, got = "stuck", threading.Event(), []

        def send(self, message):
            self.got.append(message)
            self.release.wait()

        def close(self):
            pass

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
    class Flaky:
        name, tries, got = "flaky", [], []

        def send(self, message):
            self.tries.append(message)
            if message == REPORTS[1] or len(self.tries) == 1:
                raise ValueError("unheard of")
            self.got.append(message)

        def close(self):
            pass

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
