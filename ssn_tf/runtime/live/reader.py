"""One source's thread: opens it, again if need be, and makes snippets of what comes."""

import contextlib
import dataclasses
import math
import threading
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import cast

import av

from ssn_tf.core.errors import InputError, require
from ssn_tf.core.iterators import Lookahead
from ssn_tf.runtime.bundle import Bundle
from ssn_tf.runtime.live.capture import BlindnessCheck, Capture, Seen, feed_arrivals
from ssn_tf.runtime.live.inbox import Inbox
from ssn_tf.runtime.live.sources import Arrival, Camera, Feed, Health, Limits
from ssn_tf.runtime.live.view import PICTURE_SIDE, View
from ssn_tf.runtime.messages import Condition, Status
from ssn_tf.runtime.shed import Shed
from ssn_tf.video.buffer import PacketBuffer
from ssn_tf.video.clock import REORDERED_FRAMES, LiveClock, shortest_gap_s
from ssn_tf.video.decode import Frame, frames_of, lazy_frame, refuse_still
from ssn_tf.video.discovery import PLAYLISTS, Source, source_name
from ssn_tf.video.sampling import Sample, Sampling, Snippet, make_snippets, sample
from ssn_tf.video.scale import picture_scale, player_scale
from ssn_tf.video.trace import Tracer
from ssn_tf.video.tracks import container_of, frame_interval_s, open_track

SIGHTS = {
    "visible": "The picture is back.",
    "black": "The picture is black.",
    "frozen": "The picture does not change.",
}

_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.25, 4.0
_PUSHED_WITNESSES = 32  # Frames of a recording that are looked at after a leap of its clock.
_PATIENCE = 0.4  # Of the lag allowed, for a snippet that is not yet framed.

_REFUSED = (av.HTTPUnauthorizedError, av.HTTPForbiddenError)
_PAUSES_IF_REFUSED_S = (30, 300, 1800)  # Cameras lock an account after a few wrong passwords.
# At the first contact, trying again cannot mend these.
_HOPELESS = (*_REFUSED, av.ProtocolNotFoundError, PermissionError)
_HOPELESS_OVER_HTTP = (av.HTTPNotFoundError, av.InvalidDataError)


@dataclasses.dataclass
class Reader:
    camera: Camera
    view: View
    buffer: PacketBuffer | None  # For its clips.
    bundle: Bundle
    limits: Limits
    is_live: bool  # Whether it cannot wait. A URL stops being so if it is a recording.
    batch: int
    fps: float | None  # Of the video behind features that are timed by a stride.
    wake: threading.Event
    stop: threading.Event
    turn: threading.Semaphore  # Shared among the live sources.

    def __post_init__(self) -> None:
        self.health, self.clock = Health(), LiveClock(self.camera.name)
        self.inbox = Inbox(self.health, self.wake)
        self.thread = threading.Thread(target=self._run, name="ssn_tf reader", daemon=True)
        self.has_ended = self.is_given_up = False
        self.crash: Exception | None = None  # A fault of ours, for the caller's thread to raise.
        self._sampling = cast(Sampling, self.bundle.sampling.cropped(self.camera.crop))
        self._blindness = BlindnessCheck(self.limits.blind_s)
        layout = self.bundle.layout
        self.shed = Shed(layout.grid.seconds(float(layout.anchors.look_ahead)))
        self._arrived_s = 0.0
        self._last_drop = 0, -math.inf  # The frames that had been dropped and decoded by then.
        self._refusals = 0  # Of its password, since its last frame.
        self._least_pause_s = 0.0
        self._seen = Seen()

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
            while not self.stop.is_set():
                began_s = self.clock.now_s
                if self._read(source):
                    return
                has_lasted = (self.clock.last_s or 0) - began_s > _LONGEST_PAUSE_S
                if has_lasted or isinstance(source, Feed):
                    pause_s = _FIRST_PAUSE_S
                self.stop.wait(max(pause_s, self._least_pause_s))
                pause_s, self._least_pause_s = min(2 * pause_s, _LONGEST_PAUSE_S), 0.0
        except InputError as error:
            self.health.failure, self.is_given_up = str(error), True
            if self.is_live:
                self.inbox.tell(self.status("failed", str(error)))
        except Exception as error:
            self.crash = error
        finally:
            self.health.connected, self.has_ended = False, True
            self.inbox.end_stretch()
            if isinstance(source, Feed):
                source.close()

    def _read(self, source: Source | Feed) -> bool:
        """Reads one connection to its end. Returns whether that is the source's end."""
        name = self.camera.name if isinstance(source, Feed) else source_name(source)
        self.bundle.sampling.check(name)
        if isinstance(source, Feed):
            arrivals = feed_arrivals(source, self.limits, self.health, self.stop)
            self.clock.connect(source.interval_s)
            return self._follow(arrivals, None, can_end=True)
        ca_file = Path(self.camera.ca_file) if self.camera.ca_file else None
        if not self.is_live:
            bundle, self.inbox.least = self.bundle, self.batch
            of_video = {"ca_file": ca_file, "through": self._traced, **vars(self.limits)}
            of_features = {"fps": self.fps, "feature_size": bundle.feature_size}
            self._send(self._sampling.read(source, bundle.modalities, **of_video, **of_features))
            return True
        asked_s = time.monotonic()
        try:
            with open_track(source, self.limits.timeout_s, True, ca_file) as stream:
                return self._read_stream(stream, asked_s)
        except av.FFmpegError as error:
            # At its timeout, FFmpeg blames whatever it was doing.
            is_silent = time.monotonic() >= asked_s + self.limits.timeout_s
            over_http = str(source).lower().startswith("http")
            is_hopeless = isinstance(error, _HOPELESS + _HOPELESS_OVER_HTTP * over_http)
            is_retried = self.limits.reconnect and (
                self.health.frames or self.limits.retry_password
            )
            if isinstance(error, _REFUSED) and is_retried:
                self._back_off(str(error.strerror))
            else:
                for_good = is_hopeless and not (is_silent or self.health.frames)
                self._lose(None if is_silent else error.strerror, for_good)
        except InputError as error:
            is_retried = self.is_live and self.limits.reconnect and not self.camera.is_file
            if not (is_retried and self.health.frames > 1):  # One frame is a still picture.
                raise
            self._lose(str(error).split(". ")[0])
        return False

    def _read_stream(self, stream: av.VideoStream, asked_s: float) -> bool:
        is_recorded = self.camera.is_file or _is_recording(stream)
        if is_recorded and not self.camera.realtime:
            return self._read_recording(stream)
        self.clock.connect(frame_interval_s(stream))
        with Capture(stream, is_recorded, self.limits, self._seen) as capture:
            arrivals = capture.arrivals(self.health, self.stop, asked_s, self.buffer)
            return self._follow(arrivals, stream, can_end=is_recorded or not self.limits.reconnect)

    def _read_recording(self, stream: av.VideoStream) -> bool:
        require(
            not self.buffer,
            f"{self.camera.name} is a recording. For its clips, download it, or add --realtime.",
        )
        self.is_live, self.inbox.least = False, self.batch
        frames = frames_of(
            stream,
            self.camera.name,
            picture_scale(self._sampling, stream),
            self._sampling.frame_grid,
            self.limits.hardware_decoding,
        )
        self._send(self._snippets(frames))
        return True

    def _follow(
        self, arrivals: Iterator[Arrival], stream: av.VideoStream | None, can_end: bool
    ) -> bool:
        scale, reasons = picture_scale(self._sampling, stream), list[str | None]()
        shown = player_scale(stream, most=PICTURE_SIDE)

        def frames() -> Iterator[Frame]:
            try:  # Caught here, so that the frames before the error are scored.
                for arrival in (ahead := Lookahead(arrivals)):
                    later = ahead.peek(1 if self.is_live else _PUSHED_WITNESSES)
                    stamps_s = (each.stamp_s for each in later if each.stamp_s is not None)
                    if (time_s := self._time_s(arrival, stamps_s)) is not None:
                        self.view.frame = arrival.frame, shown
                        if self.buffer:
                            self.buffer.add_frame(arrival.frame, arrival.stamp_s, time_s)
                        yield lazy_frame(scale, arrival.frame, time_s, self.clock.interval_s)
            except (TimeoutError, av.ExitError):  # The second is PyAV's own timeout.
                reasons.append(None)
            except av.FFmpegError as error:
                reasons.append(error.strerror)
            self._arrived_s = time.monotonic()  # The last snippet has waited for this, not for us.

        with self.buffer.connected(stream) if self.buffer else contextlib.nullcontext():
            self._send(self._snippets(frames()))
        if stream and self.health.frames == 1 and not (None in reasons or self.stop.is_set()):
            refuse_still(stream, self.camera.name)
        if self.stop.is_set() or (can_end and not reasons):
            self.clock.log_totals()
            return True
        self._lose(reasons[0] if reasons else "the stream ended")
        return False

    def _time_s(self, arrival: Arrival, later_s: Iterable[float]) -> float | None:
        """Puts a frame on the source's clock, and tells of a connection or a gap before it."""
        health, clock = self.health, self.clock
        last_s = clock.last_s
        longest_step_s = clock.interval_s + shortest_gap_s(self._sampling.grid)
        if self.is_live:
            time_s = clock.arrive(arrival.stamp_s, arrival.arrived_s, later_s)
        else:
            time_s = clock.time_s(arrival.stamp_s, later_s)
            if clock.has_stood_still:  # And nothing else says when its frames were taken.
                raise InputError(
                    f"The time_s of {self.camera.name} stands still at {arrival.stamp_s}. Give "
                    "each frame the time at which it was taken, in seconds with a fraction."
                )
        health.clock_repairs = clock.repairs.total()
        if time_s is None:
            health.damaged_frames += 1
            return None
        is_new, health.connected = not health.connected, True
        if self.is_live and is_new:
            health.reconnects += last_s is not None
            health.failure, health.outage, self._refusals = None, None, 0
            size = f"{arrival.frame.width}x{arrival.frame.height}"
            self.inbox.tell(self.status("connected", f"Connected, at {size}.", time_s))
            if health.blind:  # Or its latest status would say that all is well.
                self.inbox.tell(self.status(health.sight, SIGHTS[health.sight], time_s))
        if self.is_live and last_s is not None and (is_new or time_s - last_s > longest_step_s):
            detail = f"{time_s - last_s:.1f} s of video were not seen."
            self.inbox.tell(self.status("gap", detail, last_s, time_s))
        if last_s is not None:
            self._note_dropped_frames(last_s, time_s)
        self._arrived_s = arrival.arrived_s
        health.frames, self.inbox.burst_s = health.frames + 1, arrival.burst_s
        return time_s

    def _note_dropped_frames(self, last_s: float, time_s: float) -> None:
        """Their hole shows once the decoder has given out the frames that it held."""
        health = self.health
        if health.dropped_frames > self._last_drop[0]:
            self._last_drop = health.dropped_frames, health.frames
        usual_step_s = max(self.clock.interval_s, self._sampling.grid.seconds(1.0))
        is_after_drop = health.frames - self._last_drop[1] <= REORDERED_FRAMES
        if is_after_drop and time_s - last_s > 1.5 * usual_step_s:
            self.shed.add(last_s + usual_step_s, time_s)

    def _snippets(self, frames: Iterable[Frame]) -> Iterator[Snippet]:
        samples = sample(frames, self._sampling, self.camera.name, names_gaps=not self.is_live)
        samples = self._in_turn(samples) if self.is_live else self._traced(samples)
        return make_snippets(samples, self._sampling, self.bundle.modalities)

    def _traced(self, samples: Iterable[Sample]) -> Iterator[Sample]:
        yield from (tracer := Tracer()).passing(samples)
        self.health.trace = tracer.trace

    def _send(self, snippets: Iterable[Snippet]) -> None:
        for snippet in snippets:
            if self.is_live:
                offset_s = self.clock.utc_offset_s
                snippet = dataclasses.replace(
                    snippet, arrived_s=self._arrived_s, utc_offset_s=offset_s
                )
            elif self.stop.is_set():
                break
            self.inbox.put(snippet)
        self.inbox.end_stretch()

    def _in_turn(self, samples: Iterable[Sample]) -> Iterator[Sample]:
        """Each is framed during this source's turn, or dropped if it is late.

        Otherwise dozens of readers at once would leave the scorer almost none of Python's lock.
        And a snippet is a smaller loss than all the frames up to the next key frame.
        """
        for taken in samples:
            waited_s = time.monotonic() - self._arrived_s - self.inbox.burst_s
            if waited_s > _PATIENCE * self.limits.max_lag_s:
                self.inbox.count_dropped()
                continue
            with self.turn:
                yield self._look_at(taken)

    def _look_at(self, sample: Sample) -> Sample:
        since_s = self._blindness.see(sample.picture, sample.time_s)
        if (sight := self._blindness.sight) != self.health.sight:
            self.health.sight = sight
            self.inbox.tell(self.status(sight, SIGHTS[sight], since_s))
        return sample

    def _lose(self, reason: str | None, for_good: bool = False) -> None:
        """Tells of an outage once, or gives the source up. Without a reason, it fell silent."""
        reason = reason or f"no video for {self.limits.timeout_s:g} s"
        self.health.connected = False
        if for_good or self.camera.is_file or not self.limits.reconnect:
            raise InputError(
                f"{self.camera.name} cannot be read ({reason}). Check its address and any "
                "password, and that a player can open it."
            ) from None
        if not self.health.outage:
            self.health.outage = f"No picture ({reason})."
            self.inbox.tell(self.status("disconnected", f"{self.health.outage} Trying again."))

    def _back_off(self, reason: str) -> None:
        """A refused password is tried again, seldom, since a camera may refuse it as it starts."""
        self._refusals += 1
        self._least_pause_s = _PAUSES_IF_REFUSED_S[: self._refusals][-1]
        refuses = "no longer takes" if self.health.frames else "does not take"
        self.health.failure = (
            f"{self.camera.name} {refuses} its password ({reason}). If that has changed, "
            "start again with the new one."
        )
        detail = f"{self.health.failure} The next try is in {self._least_pause_s:g} s."
        self.inbox.tell(self.status("failed", detail))


def _is_recording(stream: av.VideoStream) -> bool:
    """It states a duration, or a size: a playlist's or an endless reply's says nothing."""
    container, endless = container_of(stream), (*PLAYLISTS, "mpjpeg", "sdp")
    is_sized = (container.size or 0) > 0 and container.format.name not in endless
    return bool(container.duration) or is_sized
