"""Scores a bundle on the validation videos as they are, and saved again in other ways.

python scripts/robustness.py --model=bundles/first --annotations=labels.csv --videos=videos
"""

import contextlib
import dataclasses
import itertools
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated

import av
import numpy as np

import ssn_tf
from ssn_tf.cli.command import run_command
from ssn_tf.labels.options import Annotations
from ssn_tf.labels.read import read_labels
from ssn_tf.labels.review import locate
from ssn_tf.labels.schema import VALIDATION, Action, LabelledVideo
from ssn_tf.labels.split import select_subset
from ssn_tf.scoring.ranking import WHOLE_CURVE_SCORE
from ssn_tf.scoring.selection import Selection
from ssn_tf.video.discovery import find_videos
from ssn_tf.video.encode import write_video

Footage = dict[Path, Sequence[Action]]

# Width, height, fps. The second is large enough for the decoder to skip frames.
_FORMS = [(320, 240, 25), (640, 360, 30), (128, 96, 25), (320, 240, 10)]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options:
    model: Annotated[Path, "The bundle."]
    annotations: Annotations
    videos: Annotated[Path, "The folder of videos."]


def main(options: Options) -> None:
    detector, files = ssn_tf.Detector.load(options.model), find_videos(options.videos)
    videos: list[LabelledVideo] = select_subset(read_labels(options.annotations), VALIDATION)
    ids = locate(videos, files, options.videos)
    footage: Footage = {files[ids[video.name]]: video.actions for video in videos}
    _report("as they are", detector, footage)
    with tempfile.TemporaryDirectory() as scratch:
        for width, height, fps in _FORMS:
            joined = _join(footage, Path(scratch, "joined.mp4"), width, height, fps)
            _report(f"joined, {width}x{height}, {fps} fps", detector, joined)


def _report(title: str, detector: ssn_tf.Detector, footage: Footage) -> None:
    found = {
        str(path): detector.detect(path, mode="stream", min_score=WHOLE_CURVE_SCORE)
        for path in footage
    }
    videos = [LabelledVideo(str(path), tuple(actions)) for path, actions in footage.items()]
    scores = Selection(videos, found).score()
    print(f"{title}: average mAP {scores.average_map:.1%}, delay {scores.delay_s(50):.2f} s")


def _join(footage: Footage, output: Path, width: int, height: int, fps: int) -> Footage:
    actions: list[Action] = []
    frames = 0

    def pictures() -> Iterator[np.ndarray]:
        nonlocal frames
        for path, labelled in footage.items():
            at_s = frames / fps
            actions.extend(Action(a.label, a.start_s + at_s, a.end_s + at_s) for a in labelled)
            for picture in resampled(path, width, height, fps):
                frames += 1
                yield picture

    write_video(output, pictures(), fps)
    return {output: actions}


def resampled(path: Path, width: int, height: int, fps: int) -> Iterator[np.ndarray]:
    """A video's pictures as FFmpeg's own filters give them at another size and frame rate."""
    with av.open(str(path)) as container:
        graph = av.filter.Graph()
        graph.link_nodes(
            graph.add_buffer(template=container.streams.video[0]),
            graph.add("fps", str(fps)),
            graph.add("scale", f"{width}:{height}"),
            graph.add("buffersink"),
        ).configure()
        for frame in itertools.chain(container.decode(video=0), [None]):
            graph.vpush(frame)
            with contextlib.suppress(av.BlockingIOError, av.EOFError):
                while True:
                    yield graph.vpull().to_ndarray(format="rgb24")


if __name__ == "__main__":
    run_command(main, Options)
