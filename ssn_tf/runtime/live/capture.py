"""Takes a live source's frames as they come, drops those that are late, and notices blindness."""

import collections
import itertools
import math
import queue
import threading
import time
import zlib
from collections.abc import Callable, Iterator
from typing import TypeVar

import av
import cv2
import numpy as np

from ssn_tf.runtime.live.sources import Arrival, Feed, Health, Limits, Sight
from ssn_tf.video.buffer import PacketBuffer
from ssn_tf.video.decode import timed_packets
from ssn_tf.video.discovery import LONGEST_SEGMENT_S, PLAYLISTS
from ssn_tf.video.hardware import Decoder
from ssn_tf.video.tracks import container_of, is_unstamped, stamp_s

Item = TypeVar("Item")

_MOST_PACKETS = 4096
_MOST_SEEN = 1500  # More than the longest segment has.
_POLL_S = 0.1
_HANDOVER_S = 0.5  # For what FFmpeg has read while it opened the source.
_LONGEST_FRAME_S = 1.0  # A longer step is a break in the timestamps, and no video.
_LONGEST_KEY_INTERVAL_S = 60.0  # A stream has no picture until its first key frame.
_SIDE = 32
_DARK_LEVEL, _DARK_SHARE = 12, 0.95  # The rest may be a clock or a name that the camera draws.
# In levels, as a root mean square. A repeated picture's key frames differ by about 0.1, and a
# still room's by 0.8 or more, since even faint noise changes how they are rounded.
_LARGEST_CHANGE = 0.4


class Seen:
    """A playlist's latest packets. It offers them again after an outage, or once it froze."""

    def __init__(self) -> None:
        self._marks = collections.deque[tuple[int | None, int]](maxlen=_MOST_SEEN)

    def new(self, packets: Iterator[av.Packet]) -> Iterator[av.Packet]:
        before = set(self._marks)
        marked = ((packet, (packet.dts, zlib.crc32(bytes(packet)))) for packet in packets)
        for packet, mark in itertools.dropwhile(lambda pair: pair[1] in before, marked):
            self._marks.append(mark)
            yield packet


class Capture:
    """A thread of its own empties the connection, so that any backlog is here to be seen."""

    def __init__(self, stream: av.VideoStream, paced: bool, limits: Limits, seen: Seen) -> None:
        self._stream, self._paced, self._limits, self._seen = stream, paced, limits, seen
        self._container = container_of(stream)
        self._packets: queue.Queue[tuple[av.Packet, float] | Exception] = queue.Queue(_MOST_PACKETS)
        self._burst_s = 0.0  # The most video that a playlist has brought at once.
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

    def arrivals(
        self, health: Health, stop: threading.Event, asked_s: float, buffer: PacketBuffer | None
    ) -> Iterator[Arrival]:
        """Once a packet is too late, all are dropped up to a fresh key frame.

        `asked_s` is when the source was opened, which is where its first silence begins.
        """
        is_timed_by_arrival = is_unstamped(self._stream) and not self._paced
        limits, behind_since_s = self._limits, None
        decoder = Decoder(self._stream, limits.hardware_decoding)
        since_s = max(asked_s, time.monotonic() + _HANDOVER_S - limits.timeout_s)
        pictured_s = time.monotonic() + _LONGEST_KEY_INTERVAL_S
        for packet, arrived_s in _until_silent(self._take, self._patience_s, stop, since_s):
            if buffer:
                buffer.add_packet(packet)
            waited_s = time.monotonic() - arrived_s - self._burst_s
            if waited_s > limits.max_lag_s:
                behind_since_s = arrived_s
            elif behind_since_s and waited_s < limits.max_lag_s / 2:
                # Some encoders refresh the picture in strips, and never send a key frame.
                resumes = packet.is_keyframe or arrived_s - behind_since_s > limits.timeout_s
                behind_since_s = None if resumes else behind_since_s
            if behind_since_s and packet.size:
                health.dropped_frames, pictured_s = health.dropped_frames + 1, arrived_s
                continue
            if arrived_s - pictured_s > self._patience_s():  # Its packets hold no picture.
                raise TimeoutError
            try:
                frames = decoder.decode(packet)
            except av.FFmpegError:
                health.damaged_frames += 1
                continue
            for frame in frames:
                pictured_s = arrived_s
                frame_s = arrived_s if is_timed_by_arrival else stamp_s(self._stream, frame)
                yield Arrival(frame, frame_s, arrived_s, self._burst_s)

    def _patience_s(self) -> float:
        """For the next packet. A file's gap is played too."""
        return math.inf if self._paced else self._limits.timeout_s + self._burst_s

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
        try:
            for packet, due_s in self._played() if self._paced else self._received():
                if self._closing.wait(due_s - time.monotonic()):
                    return
                self._packets.put((packet, due_s))
            self._packets.put(EOFError())
        except Exception as error:
            self._packets.put(error)

    def _played(self) -> Iterator[tuple[av.Packet, float]]:
        began_s = time.monotonic()
        return ((packet, began_s + due_s) for packet, due_s in timed_packets(self._stream))

    def _received(self) -> Iterator[tuple[av.Packet, float]]:
        is_playlist = self._container.format.name in PLAYLISTS
        asked_s, ahead_s, last_s = time.monotonic(), 0.0, math.inf
        packets = self._video_packets()
        for packet in self._seen.new(packets) if is_playlist else packets:
            waited_s = time.monotonic() - asked_s
            if is_playlist and packet.dts is not None:
                before_s, last_s = last_s, float(packet.dts * packet.time_base)
                step_s = min(max(last_s - before_s, 0), _LONGEST_FRAME_S)
                ahead_s = max(0.0, ahead_s + step_s - waited_s)
                self._burst_s = min(max(self._burst_s, ahead_s), LONGEST_SEGMENT_S)
            yield packet, asked_s + waited_s
            asked_s = time.monotonic()

    def _video_packets(self) -> Iterator[av.Packet]:
        """Asked for the video alone, PyAV would wait for it for as long as the sound goes on."""
        asked_s = time.monotonic()
        for packet in self._container.demux():
            # As it times out, FFmpeg gives what it had held.
            if self._closing.is_set() or time.monotonic() - asked_s >= self._patience_s():
                raise TimeoutError
            if packet.stream is self._stream:
                yield packet
                asked_s = time.monotonic()


def feed_arrivals(
    feed: Feed, limits: Limits, health: Health, stop: threading.Event
) -> Iterator[Arrival]:
    overflowed = feed.dropped if health.frames else 0
    timeout_s = limits.timeout_s if feed.live else math.inf
    for arrival in _until_silent(feed.take, lambda: timeout_s, stop, time.monotonic()):
        late = feed.live and time.monotonic() - arrival.arrived_s > limits.max_lag_s
        before, overflowed = overflowed, feed.dropped
        health.dropped_frames += late + overflowed - before
        if not late:
            yield arrival


def _until_silent(
    take: Callable[[float], Item | None],
    patience_s: Callable[[], float],
    stop: threading.Event,
    since_s: float,
) -> Iterator[Item]:
    """Ends with the source or on `stop`, and raises TimeoutError on silence."""
    while not stop.is_set():
        try:
            item = take(_POLL_S)
        except EOFError:
            return
        if item is not None:
            yield item
            since_s = time.monotonic()
        elif time.monotonic() - since_s > patience_s():
            raise TimeoutError


class BlindnessCheck:
    """Notices a picture in which nothing could be detected, since silence would pass for safety."""

    def __init__(self, patience_s: float) -> None:
        self.sight: Sight = "visible"
        self._patience_s = patience_s
        self._still: np.ndarray | None = None
        self._moved_s = self._lit_s = 0.0

    def see(self, picture: np.ndarray, time_s: float) -> float:
        """Updates `sight`, and returns since when it has been so."""
        small = cv2.resize(picture, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
        if self._still is None or np.mean(small.max(axis=-1) <= _DARK_LEVEL) < _DARK_SHARE:
            self._lit_s = time_s
        if self._has_changed(picture):
            self._still, self._moved_s = picture, time_s
        if time_s - self._lit_s >= self._patience_s:
            self.sight, time_s = "black", self._lit_s
        elif time_s - self._moved_s >= self._patience_s:
            self.sight, time_s = "frozen", self._moved_s
        else:
            self.sight = "visible"
        return time_s

    def _has_changed(self, picture: np.ndarray) -> bool:
        if self._still is None or self._still.shape != picture.shape:
            return True
        return cv2.norm(picture, self._still) > _LARGEST_CHANGE * math.sqrt(picture.size)
