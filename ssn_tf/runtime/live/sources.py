"""What can be followed: cameras, files and pushed frames, and what is counted of each."""

import collections
import dataclasses
import itertools
import math
import os
import threading
import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import av
import numpy as np

from ssn_tf.core.boxes import Box
from ssn_tf.core.errors import InputError, require
from ssn_tf.core.io import is_stored
from ssn_tf.core.secrets import is_address, masked, public_name
from ssn_tf.scoring.thresholds import MinScore
from ssn_tf.video.discovery import Source, is_device, is_url, video_id
from ssn_tf.video.sampling import check_crop
from ssn_tf.video.tracks import TIMEOUT_S

Sight = Literal["visible", "black", "frozen"]

_MOST_WAITING = 32
_FORMATS = {(): "gray", (3,): "rgb24", (4,): "rgba"}
_RECENT_LAGS = 1000


@dataclasses.dataclass(frozen=True)
class Arrival:
    frame: av.VideoFrame
    stamp_s: float | None  # On the source's clock, which may jump, wrap or drift.
    arrived_s: float  # On `time.monotonic`.
    burst_s: float = 0.0  # So much video comes at once, and a frame may wait as much longer.


class Feed:
    """Frames that a program decodes itself. Give it to `Detector.stream` or `watch`.

    A live feed never waits: if the detector falls behind, frames are dropped and counted. With
    `live=False`, as for a recording, nothing is dropped, and `push` waits for the detector. Until
    the detector reads it, the thread that made the feed can push any number of frames.
    """

    interval_s: float | None = None  # Between frames, if it is known.

    def __init__(self, live: bool = True) -> None:
        self.live, self.dropped, self.closed = live, 0, False
        self._waiting = collections.deque[Arrival](maxlen=_MOST_WAITING if live else None)
        self._changed = threading.Condition()
        self._free_thread: int | None = threading.get_ident()  # No reader might come if it waited.

    def push(self, picture: np.ndarray, time_s: float | None = None) -> None:
        """Copies a uint8 picture: RGB or RGBA [height, width, 3 or 4], or grey [height, width].

        `time_s` is when it was taken, on any clock. By default, now.
        """
        require(
            picture.dtype == np.uint8
            and picture.ndim > 1
            and picture.size
            and picture.shape[2:] in _FORMATS,
            f"A picture must be uint8 [height, width, 3], not {picture.dtype} {picture.shape}.",
        )
        require(self.live or time_s is not None, "A feed that is not live needs each time_s.")
        require(math.isfinite(time_s or 0), f"time_s must be a number of seconds, not {time_s}.")
        frame = av.VideoFrame.from_ndarray(picture.copy(), _FORMATS[picture.shape[2:]])
        now_s = time.monotonic()
        with self._changed:
            if not self.live and threading.get_ident() != self._free_thread:
                self._changed.wait_for(lambda: self.closed or len(self._waiting) < _MOST_WAITING)
            require(not self.closed, "This feed is closed, or the detector has stopped reading it.")
            self.dropped += len(self._waiting) == self._waiting.maxlen
            self._waiting.append(Arrival(frame, now_s if time_s is None else float(time_s), now_s))
            self._changed.notify_all()

    def close(self) -> None:
        """Ends the stream, after the frames that are waiting."""
        with self._changed:
            self.closed = True
            self._changed.notify_all()

    def take(self, timeout_s: float) -> Arrival | None:
        """For the detector. Raises EOFError at the end."""
        with self._changed:
            self._free_thread = None
            self._changed.wait_for(lambda: self._waiting or self.closed, timeout_s)
            if self.closed and not self._waiting:
                raise EOFError
            self._changed.notify_all()
            return self._waiting.popleft() if self._waiting else None


class _Frames(Feed):
    """Pictures in memory, which are drawn as the detector needs them."""

    def __init__(self, pictures: Iterable[np.ndarray], fps: float | None) -> None:
        super().__init__(live=False)
        if not (fps and 0 < fps < 1e4):
            raise InputError("Give one path or URL, or frames and their rate, such as fps=25.")
        shape = getattr(pictures, "shape", None)
        require(shape is None or len(shape) == 4, f"Frames must be [time, H, W, 3], not {shape}.")
        self._pictures, self._fps, self.interval_s = enumerate(pictures), fps, 1 / fps

    def take(self, timeout_s: float) -> Arrival | None:
        for number, picture in itertools.islice(self._pictures, 1):
            self.push(np.asarray(picture), number / self._fps)
            return super().take(timeout_s)
        require(self._free_thread is None, "What was given has no frames.")
        raise EOFError


@dataclasses.dataclass(frozen=True)
class Camera:
    """A URL, a /dev/video device, a file, or a `Feed`.

    `crop` replaces the bundle's. `realtime` plays a file at its own speed, as if it were live.
    `ca_file` holds a certificate to trust beside the system's, such as the camera's own.
    `zones` are areas by name, as docs/alarms.md has them. The last three replace the run's.
    """

    source: Source | Feed = dataclasses.field(repr=False)  # It may hold a password.
    name: str = ""  # By default the source's, without secrets.
    crop: Box | None = None
    realtime: bool = False
    ca_file: Source | None = None
    zones: Mapping[str, Any] | None = dataclasses.field(default=None, hash=False)
    min_score: MinScore | None = dataclasses.field(default=None, hash=False)
    false_per_hour: float | None = None
    start_score: float | None = None

    def __post_init__(self) -> None:
        name = self.name or ("feed" if isinstance(self.source, Feed) else str(self.source))
        is_file_name = self.is_file and video_id(str(self.source)).endswith(video_id(name))
        is_secret = is_url(name) or (is_address(name) and not is_file_name)
        object.__setattr__(self, "name", masked(public_name(name) if is_secret else name))
        if self.crop is not None:
            check_crop(self.crop, f"The crop of {self.name}")
        if self.ca_file:
            from ssn_tf.video.network import tls_context

            tls_context(Path(self.ca_file))

    @classmethod
    def of(cls, source: "AnySource", fps: float | None) -> "Camera":
        if isinstance(source, str | os.PathLike | Feed):
            return cls(source)
        return source if isinstance(source, Camera) else cls(_Frames(source, fps), "frames")

    @property
    def is_file(self) -> bool:
        source = self.source
        return not (isinstance(source, Feed) or is_url(source) or is_device(source))

    @property
    def stored(self) -> Path | None:
        """Its file or folder of pictures, if it can be read twice."""
        return path if self.is_file and is_stored(path := Path(str(self.source))) else None

    @property
    def is_live(self) -> bool:
        """A URL may yet turn out to be a recording."""
        if isinstance(self.source, Feed):
            return self.source.live
        return self.realtime or not self.is_file

    @property
    def cannot_wait(self) -> bool:
        """Whether it is sure to be live."""
        is_address = not isinstance(self.source, Feed) and is_url(self.source)
        return self.realtime or (self.is_live and not is_address)


AnySource = Camera | Source | Feed | Iterable[np.ndarray]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Limits:
    """Each is a flag of `detect`."""

    max_lag_s: Annotated[float, "Live: a frame that has waited this long is dropped."] = 1.0
    timeout_s: Annotated[float, "Live: a source that is silent this long is lost."] = TIMEOUT_S
    blind_s: Annotated[float, "Live: a picture black or frozen this long is reported."] = 30.0
    report_within_s: Annotated[
        float, "Live: an action that has gone on this long is reported as `started`."
    ] = 10.0
    reconnect: Annotated[bool, "Live: goes on trying a lost source."] = True
    retry_password: Annotated[
        bool, "Live: seldom tries a password again that was refused at once, instead of giving up."
    ] = False
    hardware_decoding: Annotated[
        bool, "Decodes large pictures on a GPU or a media engine, if that gives the CPU's pictures."
    ] = True
    decoder_threads: Annotated[int | None, "For each file. By default, its share of the cores."] = (
        None
    )
    clip_margin_s: Annotated[float, "Live: what a clip shows before and after its event."] = 3.0
    clips_max_mb: Annotated[float, "Live: beyond this size, the oldest clips are removed."] = 2000.0
    clips_max_days: Annotated[float, "Live: older clips are removed."] = 30.0

    def __post_init__(self) -> None:
        require(
            self.decoder_threads in (None, *range(1, 65)), "--decoder_threads must be from 1 to 64."
        )
        for name in ("max_lag_s", "timeout_s", "blind_s", "clips_max_days"):
            require(0 < getattr(self, name) < 1e6, f"--{name} must be a number above 0.")
        for name in ("clips_max_mb", "report_within_s"):
            require(0 < getattr(self, name) < math.inf, f"--{name} must be a number above 0.")
        require(0 <= self.clip_margin_s <= 60, "--clip_margin_s must be from 0 to 60.")


@dataclasses.dataclass
class Health:
    """What is counted of one source. Each count has one writer, so none needs a lock."""

    connected: bool = False
    outage: str | None = None  # Why it is not, once that has been told.
    sight: Sight = "visible"
    time_s: float = 0.0  # The source's, as far as it has been scored.
    gaps_s: list[tuple[float, float]] = dataclasses.field(default_factory=list)  # Not scored.
    trace: str | None = None  # Of a recording that was read to its end.
    frames: int = 0
    dropped_frames: int = 0  # Not decoded in time.
    damaged_frames: int = 0
    clock_repairs: int = 0
    snippets: int = 0
    dropped_snippets: int = 0  # Not encoded in time.
    dropped_events: int = 0  # Withheld, since a long part of them was dropped.
    reconnects: int = 0
    reports: collections.Counter[tuple[str, str]] = dataclasses.field(  # By label and state.
        default_factory=collections.Counter
    )
    lags_s: collections.deque[float] = dataclasses.field(  # From a frame's arrival to its score.
        default_factory=lambda: collections.deque(maxlen=_RECENT_LAGS)
    )
    failure: str | None = None  # Why it was given up, or is refusing us.

    @property
    def blind(self) -> bool:
        return self.sight != "visible"
