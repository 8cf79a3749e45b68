"""Small copies of the videos, which a page can hold and every browser can play."""

import base64
import tempfile
from collections.abc import Mapping
from pathlib import Path

from ssn_tf.core.errors import InputError
from ssn_tf.core.grid import Grid
from ssn_tf.core.log import log
from ssn_tf.core.progress import progress
from ssn_tf.video.decode import measure_duration_s, upright_frames
from ssn_tf.video.encode import video_writer

_SIDE, _FPS = 320, 15
_MOST_BYTES = 100_000_000


def make_previews(files: Mapping[str, Path], most_s: float) -> dict[str, str]:
    """WebM in base64, for the videos in their order, as far as `most_s` of them in all."""
    previews, size = {}, 0
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "preview.webm")
        for name in progress("Copying videos into the page", len(files), "video", iterable=files):
            try:
                if (
                    most_s > 0
                    and size < _MOST_BYTES
                    and (measure_duration_s(files[name]) or 0) <= most_s
                ):
                    most_s -= _write(files[name], path)
                    previews[name] = base64.b64encode(path.read_bytes()).decode()
                    size += len(previews[name])
            except InputError as error:
                log.warning(f"The report will not play {name}: {error}")
    return previews


def _write(video: Path, path: Path) -> float:
    """Returns its duration. Its times are the detector's, whatever the original's clock says."""
    shown = -1
    with video_writer(path, _FPS) as write:
        for frame in upright_frames(video, most=_SIDE, grid=Grid(_FPS)):
            if (tick := int(frame.time_s * _FPS + 1e-3)) > shown:
                write(frame.picture(), frame.time_s)
                shown = tick
    return frame.end_s
