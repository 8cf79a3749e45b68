"""One source's thread: connects, again if need be, and makes snippets of what comes."""

import dataclasses
import itertools
import threading
import time
from collections.abc import Iterable, Iterator
from typing import cast

import av

from ssn_tf.core.errors import InputError
from ssn_tf.runtime.bundle import Bundle
from ssn_tf.runtime.live.blindness import BlindnessCheck, Sight
from ssn_tf.runtime.live.camera import Camera, Limits
from ssn_tf.runtime.live.capture import Capture, feed_arrivals
from ssn_tf.runtime.live.clock import Arrival, StreamClock, shortest_gap_s
from ssn_tf.runtime.live.feed import Feed
from ssn_tf.runtime.live.health import Health
from ssn_tf.runtime.live.inbox import Inbox, Piece
from ssn_tf.runtime.messages import Condition, Status
from ssn_tf.video.addresses import Source
from ssn_tf.video.decode import Frame, Scaler, frames_of, open_track
from ssn_tf.video.sampling import Sample, Sampling, sample
from ssn_tf.video.snippets import make_snippets
from ssn_tf.video.timeline import usual_interval_s

_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.25, 4.0
_FEED_INTERVAL_S = 1 / 25
_SIGHTS = {"visible": "is back", "black": "is black", "frozen": "does not change"}

# Trying again cannot mend these, and cameras lock an account after a few wrong passwords.
_HOPELESS = (
    av.ProtocolNotFoundError,
    av.HTTPUnauthorizedError,
    av.HTTPForbiddenError,
    PermissionError,
)
_HOPELESS_OVER_HTTP = (av.HTTPNotFoundError, av.InvalidDataError)


class Reader:
    def __init__(
        self,
        camera: Camera,
        bundle: Bundle,
        limits: Limits,
        wake: threading.Event,
        stop: threading.Event,
    ) -> None:
        self.camera, self.health, self._limits, self._stop = camera, Health(), limits, stop
        self.inbox, self.clock = Inbox(self.health, wake), StreamClock()
        self.thread = threading.Thread(target=self._run, name="ssn_tf reader", daemon=True)
        self.crash: Exception | None = None  # A fault of ours, for the scoring loop to raise.
        self._sampling, self._streams = cast(Sampling, bundle.sampling), bundle.streams
        self._scaler = Scaler(self._sampling.picture_size, camera.crop or self._sampling.crop)
        self._live = camera.source.live if isinstance(camera.source, Feed) else camera.is_live
        self._blindness = BlindnessCheck(limits.blind_s)
        self._sight: Sight = "visible"
        self._stretch, self._arrived_s = 0, 0.0
        self._told_of_outage = False

    def status(
        self,
        status: Condition,
        detail: str,
        start_s: float | None = None,
        end_s: float | None = None,
    ) -> Status:
        start_s = self.clock.now_s if start_s is None else start_s
        return Status(self.camera.name, status, detail, self.clock.utc_offset_s, start_s, end_s)

    def _run(self) -> None:
        source, pause_s = self.camera.source, _FIRST_PAUSE_S
        try:
            while not self._stop.is_set():
                began_s = time.monotonic()
                if self._read_feed(source) if isinstance(source, Feed) else self._connect(source):
                    return
                if self._arrived_s - began_s > _LONGEST_PAUSE_S or isinstance(source, Feed):
                    pause_s = _FIRST_PAUSE_S
                self._stop.wait(pause_s)
                pause_s = min(2 * pause_s, _LONGEST_PAUSE_S)
        except InputError as error:
            self.health.failure = str(error)
            self.inbox.tell(self.status("failed", str(error)))
        except Exception as error:
            self.crash = error
        finally:
            self.health.connected = False
            self.inbox.end_stretch()
            if isinstance(source, Feed):
                source.close()

    def _read_feed(self, feed: Feed) -> bool:
        arrivals = feed_arrivals(feed, self._limits, self.health, self._stop)
        return self._follow(arrivals, _FEED_INTERVAL_S, can_end=True)

    def _connect(self, source: Source) -> bool:
        """Reads one connection to its end. Returns whether that is the source's end."""
        deadline_s = time.monotonic() + self._limits.timeout_s
        try:
            with open_track(source, self._limits.timeout_s, self.camera.is_live) as stream:
                recorded = self.camera.is_file or _is_recording(stream)
                if recorded and not self.camera.realtime:
                    self._live = False
                    frames = frames_of(
                        stream, self.camera.name, self._scaler.frame, self._sampling.frame_grid
                    )
                    self._send(itertools.takewhile(lambda _: not self._stop.is_set(), frames))
                    return True
                with Capture(stream, paced=recorded) as capture:
                    arrivals = capture.arrivals(self._limits, self.health, self._stop)
                    can_end = recorded or not self._limits.reconnect
                    return self._follow(arrivals, usual_interval_s(stream), can_end)
        except av.FFmpegError as error:
            if time.monotonic() >= deadline_s:  # FFmpeg then blames whatever it was doing.
                self._lose(None)
                return False
            over_http = str(source).lower().startswith("http")
            hopeless = isinstance(error, _HOPELESS + _HOPELESS_OVER_HTTP * over_http)
            self._lose(error.strerror, for_good=hopeless and not self.health.frames)
        except InputError:
            if not (self._live and self._limits.reconnect and self.health.frames):
                raise
            self._lose("it has no video")
        return False

    def _follow(self, arrivals: Iterator[Arrival], usual_s: float, can_end: bool) -> bool:
        reasons: list[str | None] = []

        def frames() -> Iterator[tuple[int, Frame]]:
            try:  # Caught here, so that the frames before the error are scored.
                for arrival in arrivals:
                    if frame := self._timed(arrival, usual_s):
                        yield self._stretch, frame
            except (TimeoutError, av.ExitError):  # The second is PyAV's own timeout.
                reasons.append(None)
            except av.FFmpegError as error:
                reasons.append(error.strerror)

        self.clock.reconnect()
        for _, stretch in itertools.groupby(frames(), key=lambda pair: pair[0]):
            self._send(frame for _, frame in stretch)
        if self._stop.is_set() or (can_end and not reasons):
            return True
        self._lose(reasons[0] if reasons else "the stream ended")
        return False

    def _timed(self, arrival: Arrival, usual_s: float) -> Frame | None:
        """Puts a frame on the stream's clock. After a gap, it begins a new stretch."""
        health, last_s = self.health, self.clock.last_s
        if (time_s := self.clock.time_s(arrival.stamp_s, arrival.arrived_s, usual_s)) is None:
            health.damaged_frames += 1
            return None
        broken = not health.connected or time_s - (last_s or 0) > shortest_gap_s(
            self._sampling.grid
        )
        if self._live and not health.connected:
            size = f"{arrival.frame.width}x{arrival.frame.height}"
            self.inbox.tell(self.status("connected", f"Connected, at {size}.", time_s))
            health.reconnects += last_s is not None
        if self._live and broken and last_s is not None:
            detail = f"{time_s - last_s:.1f} s of video were not seen."
            self.inbox.tell(self.status("gap", detail, last_s, time_s))
        health.connected, self._told_of_outage, self._arrived_s = True, False, arrival.arrived_s
        health.frames += 1
        self._stretch += broken
        return self._scaler.frame(time_s, time_s + usual_s, arrival.frame)

    def _send(self, frames: Iterator[Frame]) -> None:
        """One unbroken stretch, on a grid of its own."""
        if (first := next(frames, None)) is None:
            return
        origin_s, stretch, grid = first.time_s, self._stretch, self._sampling.grid
        shifted = (
            dataclasses.replace(own, time_s=own.time_s - origin_s, end_s=own.end_s - origin_s)
            for own in itertools.chain([first], frames)
        )
        samples = self._looked_at(sample(shifted, self._sampling, self.camera.name), origin_s)
        for index, snippet in enumerate(make_snippets(samples, self._sampling, self._streams)):
            times_s = origin_s + grid.seconds(float(index)), origin_s + snippet.known_s
            arrival = (self._arrived_s, self.clock.utc_offset_s) if self._live else (None, None)
            self.inbox.put(Piece(snippet.pixels, stretch, *times_s, *arrival))
        self.inbox.end_stretch()

    def _looked_at(self, samples: Iterable[Sample], origin_s: float) -> Iterator[Sample]:
        for own in samples:
            if self._live:
                sight, since_s = self._blindness.see(own.picture, origin_s + own.time_s)
                if sight != self._sight:
                    self._sight, self.health.blind = sight, sight != "visible"
                    self.inbox.tell(self.status(sight, f"The picture {_SIGHTS[sight]}.", since_s))
            yield own

    def _lose(self, reason: str | None, for_good: bool = False) -> None:
        """Tells of an outage once, or gives the source up. Without a reason, it fell silent."""
        reason = reason or f"no video for {self._limits.timeout_s:g} s"
        self.health.connected = False
        if for_good or self.camera.is_file or not self._limits.reconnect:
            raise InputError(
                f"{self.camera.name} cannot be read ({reason}). Check its address and any "
                "password, and that a player can open it."
            ) from None
        if not self._told_of_outage:
            self.inbox.tell(self.status("disconnected", f"No picture ({reason}). Trying again."))
        self._told_of_outage = True


def _is_recording(stream: av.VideoStream) -> bool:
    """It states a duration, or a size: a playlist's or an endless reply's says nothing."""
    container = cast(av.container.InputContainer, stream.container)
    sized = (container.size or 0) > 0 and container.format.name not in (
        "hls",
        "dash",
        "mpjpeg",
        "sdp",
    )
    return bool(container.duration) or sized
