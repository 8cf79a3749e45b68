"""Reads the labels, and says what it understood.

python -m ssn_tf.check --annotations=labels.csv --videos=videos
"""

import collections
import dataclasses
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import numpy as np

from ssn_tf.cli.command import check_output, run_command
from ssn_tf.cli.data_options import Annotations, SkipMissing
from ssn_tf.core.errors import listing
from ssn_tf.core.files import write_json
from ssn_tf.core.grid import choose_rate_hz
from ssn_tf.core.progress import progress
from ssn_tf.labels.activitynet import to_activitynet
from ssn_tf.labels.labels import TRAINING, LabelledVideo, action_lengths_s, class_names
from ssn_tf.labels.locate import locate, name_unlabelled
from ssn_tf.labels.read import read_labels
from ssn_tf.labels.split import describe_split, split_videos
from ssn_tf.scoring.summary import format_table
from ssn_tf.video.decode import stated_duration_s
from ssn_tf.video.library import find_videos

log = logging.getLogger("ssn_tf")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options:
    annotations: Annotations
    videos: Annotated[Path | None, "The folder of videos, to check that each one opens."] = None
    skip_missing: SkipMissing = False
    output: Annotated[Path | None, "Writes the labels here, as ActivityNet JSON."] = None


def main(options: Options) -> None:
    check_output(options.output, options.annotations)
    videos = read_labels(options.annotations)
    if options.videos:
        videos = _with_durations(videos, options.videos, options.skip_missing)
    print(_summary(videos))
    _note_odd_actions(videos)
    if options.output:
        write_json(options.output, to_activitynet(videos))


def _with_durations(
    videos: Sequence[LabelledVideo], folder: Path, skip_missing: bool
) -> list[LabelledVideo]:
    files = find_videos(folder)
    ids = locate(videos, files, folder, skip_missing)
    name_unlabelled(videos, files)
    return [
        dataclasses.replace(video, duration_s=stated_duration_s(files[ids[video.name]]))
        if video.name in ids
        else video
        for video in progress("Opening", len(videos), "video", iterable=videos)
    ]


def _summary(videos: Sequence[LabelledVideo]) -> str:
    lengths_s, holders = collections.defaultdict(list), collections.defaultdict(set)
    for video in videos:
        for action in video.actions:
            lengths_s[action.label].append(action.length_s)
            holders[action.label].add(video.name)
    rows: list[list[object]] = [["class", "actions", "videos", "shortest", "median", "longest"]]
    for name in class_names(videos):
        spread = (f"{value:.2f} s" for value in np.percentile(lengths_s[name], [0, 50, 100]))
        rows.append([name, len(lengths_s[name]), len(holders[name]), *spread])
    lines = [
        f"{len(videos)} videos ({sum(not video.actions for video in videos)} without actions), "
        f"{sum(map(len, lengths_s.values()))} actions, {len(lengths_s)} classes.",
        f"\n{format_table(rows)}\n",
    ]
    subsets = collections.Counter(video.subset for video in videos)
    if any(subsets):
        counts = (f"{name or 'none'} {count}" for name, count in subsets.most_common())
        lines.append(f"Subsets: {listing(counts)}.")
    if not any(subsets) or (None not in subsets and any(v.is_in(TRAINING) for v in videos)):
        split = split_videos(videos)
        lines.append(describe_split(videos, split))
        if training_s := action_lengths_s(split.training):
            lines.append(f"`train` would take {choose_rate_hz(training_s):g} snippets a second.")
    return "\n".join(lines)


def _note_odd_actions(videos: Sequence[LabelledVideo]) -> None:
    odd = collections.defaultdict(list)
    for video in videos:
        for action in video.actions:
            place = f"{action.label} at {action.start_s:g} s in {video.name}"
            if not action.length_s:
                odd["have no length, and will not be trained on"].append(place)
            if action.start_s < 0 or action.end_s > (video.duration_s or np.inf):
                odd["run past their video, and will be clipped for training"].append(place)
    for what, places in odd.items():
        log.warning(f"{len(places)} labels {what}: {listing(places, 3)}.")


if __name__ == "__main__":
    run_command(main, Options)
