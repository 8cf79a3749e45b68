"""Real servers for RTSP, MQTT and S3 on loopback, and a camera that publishes a file."""

import contextlib
import getpass
import http.server
import itertools
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time

import av
import pytest
from paho.mqtt import client as paho
from paho.mqtt import publish as paho_publish

PASSWORD = "hunter2"

_READING = "is reading from"


def installed(program, *trial):
    """Its path. Without it a test is skipped, except in CI.

    It must succeed with the `trial` arguments: pyenv puts shims on the PATH that cannot run.
    """
    for folder in os.get_exec_path():
        path = shutil.which(program, path=folder)
        if path and not (trial and subprocess.run([path, *trial], capture_output=True).returncode):
            return path
    stop = pytest.fail if os.environ.get("CI") else pytest.skip
    return stop(f"needs {program} on the PATH; .ci/run shows how to install it")


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)


_ports_given = set()


def free_port():
    """Never one twice, since the first may not be in use yet."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    if port in _ports_given:
        return free_port()
    _ports_given.add(port)
    return port


class Server:
    def __init__(self, folder, program, ready):
        installed(program)
        self.port, self._ready = free_port(), ready
        self.config, self.log = (folder / f"{program}-{self.port}.{end}" for end in ("yml", "log"))

    def start(self):
        with self.log.open("w") as log:
            self._process = subprocess.Popen(
                self.command, stdout=log, stderr=log, cwd=self.log.parent
            )
        wait_until(lambda: self.has_said(self._ready) or self._process.poll() is not None)
        assert self._process.poll() is None, self.log.read_text()

    def has_said(self, text):
        return text in self.log.read_text()

    def stop(self):
        self._process.kill()
        self._process.wait()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()


class MediaMtx(Server):
    def __init__(self, folder, key=None, segment_s=None):
        """With a `key`, the stem of a .pem and a .key file, it serves `tls_url` too.

        With `segment_s`, it serves `hls_url`.
        """
        super().__init__(folder, "mediamtx", "listener opened")
        rights = [{"action": "publish"}, {"action": "read"}]
        config = {
            **dict.fromkeys(["rtmp", "hls", "webrtc", "srt"], False),
            "rtspAddress": f"127.0.0.1:{self.port}",
            "rtspTransports": ["tcp"],
            "authInternalUsers": [{"user": "user", "pass": PASSWORD, "permissions": rights}],
            "paths": {"all_others": None},
        }
        if key:
            address = f"127.0.0.1:{free_port()}"
            config |= {"rtspEncryption": "optional", "rtspsAddress": address}
            config |= {"rtspServerKey": f"{key}.key", "rtspServerCert": f"{key}.pem"}
            self.tls_url = f"rtsps://user:{PASSWORD}@{address}/live"
        if segment_s:
            address = f"127.0.0.1:{free_port()}"
            config |= {"hls": True, "hlsAddress": address, "hlsVariant": "mpegts"}
            config |= {"hlsSegmentDuration": f"{segment_s}s", "hlsAlwaysRemux": True}
            self.hls_url = f"http://user:{PASSWORD}@{address}/live/index.m3u8"
        self.config.write_text(json.dumps(config))
        self.command = ["mediamtx", self.config]
        self.url = f"rtsp://user:{PASSWORD}@127.0.0.1:{self.port}/live"

    @contextlib.contextmanager
    def stalled(self):
        self._process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._process.send_signal(signal.SIGCONT)

    @contextlib.contextmanager
    def publishing(self, video, speed=1.0, loops=None, linger_s=1, waits=True):
        """If it `waits`, the first reader sees the first frame. Yields the thread."""
        stop = threading.Event()
        output = av.open(self.url, "w", "rtsp", {"rtsp_transport": "tcp"})
        with av.open(str(video)) as source:
            stream = output.add_stream_from_template(source.streams.video[0])
        readers = self.log.read_text().count(_READING) if waits else -1
        output.start_encoding()

        def publish():
            wait_until(lambda: self.log.read_text().count(_READING) > readers or stop.is_set())
            began, offset = time.monotonic(), 0
            with contextlib.suppress(av.FFmpegError), output:  # The server may be stopped under it.
                for _ in itertools.islice(itertools.count(), loops):
                    with av.open(str(video)) as source:
                        for packet in (packet for packet in source.demux(video=0) if packet.size):
                            packet.pts, packet.dts = packet.pts + offset, packet.dts + offset
                            due = began + packet.dts * packet.time_base / speed
                            if stop.wait(due - time.monotonic()):
                                return
                            packet.stream = stream
                            output.mux(packet)
                        offset += source.streams.video[0].duration
                stop.wait(linger_s)

        thread = threading.Thread(target=publish)
        thread.start()
        try:
            yield thread
        finally:
            stop.set()
            thread.join()


class SeaweedFs(Server):
    """With one bucket, named `bucket`. `environment` points a client at it and at nothing else."""

    def __init__(self, folder):
        super().__init__(folder, "weed", "Start Seaweed S3 API Server")
        keys = {"accessKey": "user", "secretKey": PASSWORD}
        identity = {"name": "user", "credentials": [keys], "actions": ["Admin"]}
        self.config.write_text(json.dumps({"identities": [identity]}))
        ports = {
            f"{part}.port{kind}": free_port()
            for part in ("master", "volume", "filer", "s3")
            for kind in ("", ".grpc")
        }
        self._ports = ports | {"s3.port": self.port, "s3.port.iceberg": 0}
        self.command = [
            *("weed", "server", "-s3", f"-dir={folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"),
            *("-master.telemetry=false", "-master.volumeSizeLimitMB=64", "-volume.max=32"),
            *(
                f"-s3.config={self.config}",
                *(f"-{name}={port}" for name, port in self._ports.items()),
            ),
        ]
        self.environment = {
            "S3_ENDPOINT": f"http://127.0.0.1:{self.port}",
            "AWS_ACCESS_KEY_ID": "user",
            "AWS_SECRET_ACCESS_KEY": PASSWORD,
            "AWS_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    def start(self):
        super().start()
        master = f"-master=127.0.0.1:{self._ports['master.port']}.{self._ports['master.port.grpc']}"
        filer = f"-filer=127.0.0.1:{self._ports['filer.port']}.{self._ports['filer.port.grpc']}"
        words = "weed", "shell", master, filer
        subprocess.run(
            words,
            input=b"s3.bucket.create -name bucket",
            check=True,
            capture_output=True,
            timeout=60,
        )


class Mosquitto(Server):
    """Keeps its sessions on disk, so that a subscriber misses nothing while it is away."""

    def __init__(self, folder, rights="topic readwrite #", settings=""):
        """`rights` are lines of its access list."""
        super().__init__(folder, "mosquitto", " running")
        self.access_list = folder / "access"
        self.access_list.write_text(f"user user\n{rights}\n")
        passwords = folder / "passwords"
        subprocess.run(["mosquitto_passwd", "-b", "-c", passwords, "user", PASSWORD], check=True)
        self.config.write_text(
            f"listener {self.port} 127.0.0.1\npassword_file {passwords}\nuser {getpass.getuser()}\n"
            f"persistence true\npersistence_location {folder}/\nacl_file {self.access_list}\n"
            f"{settings}\n"
        )
        self.command = ["mosquitto", "-c", self.config]
        self.url = f"mqtt://user:{PASSWORD}@127.0.0.1:{self.port}/home"

    def stop(self):
        self._process.terminate()
        self._process.wait()

    def publish(self, topic, text):
        login = {"username": "user", "password": PASSWORD}
        paho_publish.single(topic, text, 1, hostname="127.0.0.1", port=self.port, auth=login)

    def collect(self, count, topics="#"):
        """The next topics and messages of a lasting subscription, which the first call makes."""
        until = ["-C", str(count), "-W", "60"] if count else ["-E"]
        login = "-h", "127.0.0.1", "-p", str(self.port), "-u", "user", "-P", PASSWORD
        words = "mosquitto_sub", *login, "-i", "test", "-c", "-q", "1", "-t", topics, "-v", *until
        lines = subprocess.run(
            words, capture_output=True, text=True, check=True
        ).stdout.splitlines()
        return [(topic, json.loads(text)) for topic, text in (line.split(" ", 1) for line in lines)]

    @contextlib.contextmanager
    def listening(self):
        """Yields a list that grows by each topic and its bytes, from the retained ones on."""
        heard, is_subscribed = [], threading.Event()
        client = paho.Client(paho.CallbackAPIVersion.VERSION2)
        client.username_pw_set("user", PASSWORD)
        client.on_connect = lambda *_: client.subscribe("#")
        client.on_subscribe = lambda *_: is_subscribed.set()
        client.on_message = lambda *given: heard.append((given[2].topic, given[2].payload))
        client.connect("127.0.0.1", self.port)
        client.loop_start()
        try:
            wait_until(is_subscribed.is_set)
            yield heard
        finally:
            client.disconnect()
            client.loop_stop()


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


@contextlib.contextmanager
def detecting(*words, **flags):
    """`detect` in a process of its own, which is killed at the end. Its `events` grow."""
    flags = (f"--{name}={value}" for name, value in flags.items())
    words = [sys.executable, "-m", "ssn_tf.detect", *flags, *words]
    with subprocess.Popen(words, stdout=subprocess.PIPE) as service:
        service.events = []
        reading = threading.Thread(
            target=service.events.extend, args=[map(json.loads, service.stdout)]
        )
        reading.start()
        try:
            yield service
        finally:
            service.kill()
            reading.join()
