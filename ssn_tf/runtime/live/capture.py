"""Takes a live source's frames as they come, drops those that are late, and notices blindness."""

import math
import queue
import threading
import time
from collections.abc import Callable, Iterator
from typing import Literal, TypeVar

import av
import cv2
import numpy as np
from av.format import Flags

from ssn_tf.runtime.live.sources import Arrival, Feed, Health, Limits
from ssn_tf.video.decode import container_of, stamp_s, timed_packets
from ssn_tf.video.hardware import Decoder

Item = TypeVar("Item")

_MOST_PACKETS = 4096
_POLL_S = 0.1
_SIDE = 32  # Averaging down to this takes out what compression adds to a repeated picture.
_DARK_LEVEL, _DARK_SHARE = 12, 0.95  # The rest may be a clock or a name that the camera draws.
_LARGEST_CHANGE = 3  # Key frames flicker by up to this. An empty room changes more in seconds.


class Capture:
    """A thread of its own empties the connection, so that any backlog is here to be seen."""

    def __init__(self, stream: av.VideoStream, paced: bool) -> None:
        self._stream, self._paced = stream, paced
        self._container = container_of(stream)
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
        behind_since_s, decoder = None, Decoder(self._stream, limits.hardware_decoding)
        timeout_s = math.inf if self._paced else limits.timeout_s  # A file's gap is played too.
        for packet, arrived_s in _until_silent(self._take, timeout_s, stop):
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
                frames = decoder.decode(packet)
            except av.InvalidDataError:
                health.damaged_frames += 1
                continue
            for frame in frames:
                frame_s = (
                    arrived_s if unstamped and not self._paced else stamp_s(self._stream, frame)
                )
                yield Arrival(frame, frame_s, arrived_s)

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
        began_s = time.monotonic()
        try:
            if self._paced:
                packets = timed_packets(self._stream)
            else:
                packets = ((packet, 0.0) for packet in self._container.demux(self._stream))
            for packet, due_s in packets:
                if self._closing.wait(began_s + due_s - time.monotonic()):
                    return
                self._packets.put((packet, began_s + due_s if self._paced else time.monotonic()))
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


class BlindnessCheck:
    """Notices a picture in which nothing could be detected, since silence would pass for safety."""

    def __init__(self, patience_s: float) -> None:
        self.sight: Literal["visible", "black", "frozen"] = "visible"
        self._patience_s = patience_s
        self._still: np.ndarray | None = None
        self._moved_s = self._lit_s = 0.0

    def see(self, picture: np.ndarray, time_s: float) -> float:
        """Updates `sight`, and returns since when it has been so."""
        small = cv2.resize(picture, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
        if self._still is None or np.mean(small.max(axis=-1) <= _DARK_LEVEL) < _DARK_SHARE:
            self._lit_s = time_s
        if self._still is None or cv2.norm(small, self._still, cv2.NORM_INF) > _LARGEST_CHANGE:
            self._still, self._moved_s = small, time_s
        if time_s - self._lit_s >= self._patience_s:
            self.sight, time_s = "black", self._lit_s
        elif time_s - self._moved_s >= self._patience_s:
            self.sight, time_s = "frozen", self._moved_s
        else:
            self.sight = "visible"
        return time_s
