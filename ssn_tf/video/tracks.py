"""Opens a source's video track, and says what its format does with time."""

import contextlib
import os
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, cast

import av
from av.container import InputContainer
from av.format import Flags

from ssn_tf.core.errors import InputError, require, warn_once
from ssn_tf.video.discovery import Source, is_device, is_url, pictures_in, source_name
from ssn_tf.video.pictures import PictureStream
from ssn_tf.video.untimed import given_rate, is_untimed

TIMEOUT_S = 10.0

_SETTINGS: dict[str, Any] = {
    # FFmpeg would take a clock that steps back for one that has wrapped, 26 hours later. And it
    # would take a recorder's new stream id for another track.
    "container_options": {"correct_ts_overflow": "0", "merge_pmt_versions": "1"},
    # Before 19, PyAV refuses a video whose title is not UTF-8. Python 3.11 gets no newer one.
    **({"metadata_errors": "ignore"} if int(av.__version__.split(".")[0]) < 19 else {}),
}
# PyAV 19 warns of each option that a format has no use for.
warnings.filterwarnings("ignore", ".*(merge_pmt_versions|tls_verify|live_start_index)")
# Threads wait for each other's frames, so FFmpeg's own choice of cores + 1 leaves cores idle.
_DECODER_THREADS = min(16, 2 * (os.cpu_count() or 1) + 1)
_STILLS = ("mjpeg", "png")  # Codecs.
_THUMBNAIL = 0.2  # Of the largest track's pixels.


@contextlib.contextmanager
def open_track(
    source: Source,
    timeout_s: float = TIMEOUT_S,
    live: bool = False,
    ca_file: Path | None = None,
    decoder_threads: int | None = None,
) -> Iterator[av.VideoStream]:
    """FFmpeg's errors repeat the URL with its password, so show only their `strerror`."""
    opened: contextlib.AbstractContextManager[InputContainer]
    if is_url(source):
        from ssn_tf.video.network import open_url  # Here, so that a file starts sooner.

        opened = open_url(str(source), ca_file, timeout_s, **_SETTINGS)
    elif is_device(source):
        opened = av.open(str(source), "r", "v4l2", **_SETTINGS)
    else:
        opened = _open_file(Path(source))
    with opened as container:
        cover_art = av.stream.Disposition.attached_pic
        tracks = [track for track in container.streams.video if not track.disposition & cover_art]
        tracks = [track for track in tracks if track.codec_context is not None]
        require(tracks, f"{source_name(source)} has no video that FFmpeg can decode. Leave it out.")
        track = tracks[0] if is_url(source) else _main_track(tracks, source_name(source))
        # A thread a frame is faster, but holds that many frames of a live source back.
        decoder = track.codec_context
        decoder.thread_type = "SLICE" if live else "AUTO"
        usual = min(4, os.cpu_count() or 1) if live else _DECODER_THREADS
        decoder.thread_count = decoder_threads or usual
        yield track


def _open_file(path: Path) -> InputContainer:
    fps = given_rate(path)
    untimed = f"{path} states no frame rate, and 25 may be wrong. Give it as --fps."
    if path.is_dir() and (pictures := pictures_in(path)):
        require(fps, untimed)
        return cast(InputContainer, av.open(PictureStream(pictures, fps or 0), "r", "ivf"))
    # Absolute, or FFmpeg takes the start of "12:30.mp4" for a protocol.
    container = av.open(str(path.absolute()), "r", **_SETTINGS)
    if is_untimed(path) and not fps and any(map(_lacks_rate, container.streams.video)):
        container.close()
        raise InputError(untimed)
    return container


def _lacks_rate(stream: av.VideoStream) -> bool:
    return is_unstamped(stream) and not stream.codec_context.framerate


def _main_track(tracks: Sequence[av.VideoStream], name: str) -> av.VideoStream:
    """The default one, or else the first, of those that are no thumbnails or posters."""
    moving = [each for each in tracks if each.codec_context.name not in _STILLS] or tracks
    most = max(track.width * track.height for track in moving)
    large = [track for track in moving if track.width * track.height >= _THUMBNAIL * most]
    track = max(large, key=lambda each: bool(each.disposition & av.stream.Disposition.default))
    if len(tracks) > 1:
        warn_once(
            f"{name} has {len(tracks)} video tracks, and number {tracks.index(track) + 1} "
            f"({track.width}x{track.height}) is read. To choose another, copy it to a file of its "
            "own. For the first: ffmpeg -i IN -map 0:v:0 -c copy OUT"
        )
    return track


@contextlib.contextmanager
def open_recording(source: Source, **settings: Any) -> Iterator[av.VideoStream]:
    """The same, with FFmpeg's errors as ours, for a source that will not be tried again."""
    try:
        with open_track(source, **settings) as stream:
            yield stream
    except av.FFmpegError as error:
        raise undecodable(source_name(source), error) from None


def container_of(stream: av.VideoStream) -> InputContainer:
    return cast(InputContainer, stream.container)


def frame_interval_s(stream: av.VideoStream) -> float:
    """Not each frame's own duration, which may be another's where they are stored out of order."""
    if is_unstamped(stream):
        given = None if is_url(name := stream.container.name) else given_rate(Path(name))
        return 1 / float(stream.codec_context.framerate or given or 25)
    return 1 / float(stream.guessed_rate or 25)


def stated_rate(stream: av.VideoStream) -> float:
    """In frames a second. A header may be wrong about it."""
    average = None if is_unstamped(stream) else stream.average_rate
    return float(average or 1 / frame_interval_s(stream))


def stamp_s(stream: av.VideoStream, item: av.VideoFrame | av.Packet) -> float | None:
    if is_unstamped(stream):
        return None
    stamp = item.dts if is_avi(stream) else item.pts  # Which rises as AVI's frames are shown.
    return None if stamp is None else stamp * float(stream.time_base or 0)


def is_unstamped(stream: av.VideoStream) -> bool:
    """Motion JPEG and raw H.264 have no timestamps, and FFmpeg makes some up at 25 a second."""
    kind = stream.container.format
    return Flags.no_timestamps in Flags(kind.flags) or kind.name.endswith("_pipe")


def undecodable(name: str, error: av.FFmpegError, place: str = "") -> InputError:
    return InputError(
        f"{name} cannot be decoded{place} ({error.strerror}). "
        "Check that it is a whole video that a player can open."
    )


def can_jump(stream: av.VideoStream) -> bool:
    """Such a format states no length. FFmpeg takes its last timestamp less its first."""
    return Flags.ts_discont in Flags(stream.container.format.flags)


def is_avi(stream: av.VideoStream) -> bool:
    """AVI stores no presentation times, and the ones that FFmpeg makes up are out of order."""
    return stream.container.format.name == "avi"
