"""Takes a live source's frames as they come, and drops those that cannot be decoded in time."""

import queue
import threading
import time
from collections.abc import Callable, Iterator
from typing import TypeVar, cast

import av
from av.format import Flags

from ssn_tf.runtime.live.camera import Limits
from ssn_tf.runtime.live.clock import Arrival
from ssn_tf.runtime.live.feed import Feed
from ssn_tf.runtime.live.health import Health
from ssn_tf.video.timeline import LARGEST_JITTER_S, stamp_s, usual_interval_s

Item = TypeVar("Item")

_MOST_PACKETS = 4096
_POLL_S = 0.1


class Capture:
    """A thread of its own empties the connection, so that any backlog is here to be seen."""

    def __init__(self, stream: av.VideoStream, paced: bool) -> None:
        self._stream, self._paced = stream, paced
        self._container = cast(av.container.InputContainer, stream.container)
        self._packets: queue.Queue[tuple[av.Packet, float] | Exception] = queue.Queue(_MOST_PACKETS)
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._receive, name="ssn_tf receiver", daemon=True)

    def __enter__(self) -> "Capture":
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        """Waits for the read in progress: the container must not be closed under it."""
        self._closing.set()
        while self._thread.is_alive() or not self._packets.empty():
            while not self._packets.empty():
                self._packets.get()
            self._thread.join(_POLL_S)

    def arrivals(self, limits: Limits, health: Health, stop: threading.Event) -> Iterator[Arrival]:
        """Once a packet is too late, all are dropped up to a fresh key frame."""
        # Motion JPEG and raw H.264 have no timestamps, and FFmpeg makes some up at 25 a second.
        unstamped = Flags.no_timestamps in Flags(self._container.format.flags)
        behind_since_s = None
        for packet, arrived_s in _until_silent(self._take, limits.timeout_s, stop):
            waited_s = time.monotonic() - arrived_s
            if waited_s > limits.max_lag_s:
                behind_since_s = arrived_s
            elif behind_since_s and waited_s < limits.max_lag_s / 2:
                # Some encoders refresh the picture in strips, and never send a key frame.
                resumes = packet.is_keyframe or arrived_s - behind_since_s > limits.timeout_s
                behind_since_s = None if resumes else behind_since_s
            if behind_since_s and packet.size:
                health.dropped_frames += 1
                continue
            try:
                frames = self._stream.decode(packet)
            except av.InvalidDataError:
                health.damaged_frames += 1
                continue
            for frame in frames:
                own_s = arrived_s if unstamped and not self._paced else stamp_s(self._stream, frame)
                yield Arrival(frame, own_s, arrived_s)

    def _take(self, timeout_s: float) -> tuple[av.Packet, float] | None:
        try:
            item = self._packets.get(timeout=timeout_s)
        except queue.Empty:
            return None
        if isinstance(item, Exception):
            try:
                raise item
            finally:  # Or it and this frame would hold each other, and so the decoder.
                del item
        return item

    def _receive(self) -> None:
        due_s, last_s, usual_s = time.monotonic(), None, usual_interval_s(self._stream)
        try:
            for packet in self._container.demux(self._stream):
                if self._paced:
                    own_s = None if packet.dts is None else float(packet.dts * packet.time_base)
                    step_s = usual_s if own_s is None or last_s is None else own_s - last_s
                    due_s, last_s = (
                        due_s + (step_s if step_s > -LARGEST_JITTER_S else usual_s),
                        own_s,
                    )
                    self._closing.wait(due_s - time.monotonic())
                if self._closing.is_set():
                    return
                self._packets.put((packet, due_s if self._paced else time.monotonic()))
            self._packets.put(EOFError())
        except Exception as error:
            self._packets.put(error)


def feed_arrivals(
    feed: Feed, limits: Limits, health: Health, stop: threading.Event
) -> Iterator[Arrival]:
    overflowed = feed.dropped if health.frames else 0
    for arrival in _until_silent(feed.take, limits.timeout_s if feed.live else float("inf"), stop):
        late = feed.live and time.monotonic() - arrival.arrived_s > limits.max_lag_s
        before, overflowed = overflowed, feed.dropped
        health.dropped_frames += late + overflowed - before
        if not late:
            yield arrival


def _until_silent(
    take: Callable[[float], Item | None], timeout_s: float, stop: threading.Event
) -> Iterator[Item]:
    """Ends with the source or on `stop`, and raises TimeoutError on silence."""
    deadline_s = time.monotonic() + timeout_s
    while not stop.is_set():
        try:
            item = take(_POLL_S)
        except EOFError:
            return
        if item is not None:
            yield item
            deadline_s = time.monotonic() + timeout_s
        elif time.monotonic() > deadline_s:
            raise TimeoutError
