"""Cameras for a benchmark: MediaMTX on the loopback, and a process that publishes footage to it."""

import contextlib
import heapq
import itertools
import json
import multiprocessing
import socket
import subprocess
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import av
from robustness import resampled

from ssn_tf.video.discovery import find_videos

_SECONDS = 20  # Of each stream, which then starts again.
_KEY_FRAME_S = 2


def camera_footage(
    videos: Path, work: Path, size: tuple[int, int], fps: int, count: int
) -> list[Path]:
    """H.264 as a camera makes it: without B-frames, and with frequent key frames. Made once."""
    paths = [work / "{}x{}-{}-{}.mp4".format(*size, fps, number) for number in range(count)]
    for path, file in zip(paths, itertools.cycle(find_videos(videos).values())):
        if path.exists():
            continue
        work.mkdir(parents=True, exist_ok=True)
        options = {"preset": "veryfast", "bf": "0", "g": str(_KEY_FRAME_S * fps)}
        with av.open(str(path), "w") as output:
            stream = output.add_stream("libx264", fps, options)
            stream.width, stream.height = size
            for picture in itertools.islice(resampled(file, *size, fps), _SECONDS * fps):
                output.mux(stream.encode(av.VideoFrame.from_ndarray(picture.copy(), "rgb24")))
            output.mux(stream.encode())
    return paths


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def urls_of(files: Sequence[Path], port: int) -> list[str]:
    return [f"rtsp://127.0.0.1:{port}/{number}" for number in range(len(files))]


@contextlib.contextmanager
def serving(files: Sequence[Path], port: int | None = None) -> Iterator[list[str]]:
    """Yields a URL for each file. `mediamtx` must be on the PATH."""
    port = port or free_port()
    address, urls = f"127.0.0.1:{port}", urls_of(files, port)
    settings = {
        **dict.fromkeys(["rtmp", "hls", "webrtc", "srt"], False),
        **{"rtspAddress": address, "rtspTransports": ["tcp"], "logLevel": "error"},
        "paths": {"all_others": None},
    }
    (config := files[0].with_name("mediamtx.yml")).write_text(json.dumps(settings))
    publisher = multiprocessing.get_context("spawn").Process(target=_publish, args=(files, urls))
    with subprocess.Popen(["mediamtx", config]) as server:
        try:
            time.sleep(1)
            publisher.start()
            time.sleep(3)
            yield urls
        finally:
            publisher.kill()
            server.kill()


def _publish(files: Sequence[Path], urls: Sequence[str]) -> None:
    streams = [
        _packets(*pair, number / len(files))
        for number, pair in enumerate(zip(files, urls, strict=True))
    ]
    began_s = time.monotonic()
    for due_s, output, packet in heapq.merge(*streams, key=lambda each: each[0]):
        time.sleep(max(0.0, began_s + due_s - time.monotonic()))
        output.mux(packet)


def _packets(
    file: Path, url: str, late_s: float
) -> Iterator[tuple[float, av.container.OutputContainer, av.Packet]]:
    output = av.open(url, "w", "rtsp", {"rtsp_transport": "tcp"})
    with av.open(str(file)) as source:
        stream = output.add_stream_from_template(source.streams.video[0])
    for loop in itertools.count():
        with av.open(str(file)) as source:
            offset = loop * (source.streams.video[0].duration or 0)
            for packet in (packet for packet in source.demux(video=0) if packet.size):
                packet.pts = packet.dts = (packet.pts or 0) + offset
                due_s, packet.stream = late_s + float(packet.pts * packet.time_base), stream
                yield due_s, output, packet
