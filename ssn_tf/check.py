"""Reads the labels, and says what it understood. Or writes a page in which to make them.

ssn_tf check --annotations=labels.csv --videos=videos
ssn_tf check --videos=videos --report=label.html
"""

import collections
import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import numpy as np

from ssn_tf.cli.command import run_command
from ssn_tf.core.errors import InputError, listing, log, progress, require
from ssn_tf.core.grid import choose_rate_hz
from ssn_tf.core.io import content_id, write_json
from ssn_tf.labels.context import Context
from ssn_tf.labels.extent import check_videos_extent
from ssn_tf.labels.formats.activitynet import to_activitynet
from ssn_tf.labels.identity import Identity, with_twins
from ssn_tf.labels.options import Annotations, LabelOptions, SkipMissing
from ssn_tf.labels.read import read_labels
from ssn_tf.labels.relations import Coinciding, find_relations
from ssn_tf.labels.review import describe_background, locate, name_unlabelled, oddities
from ssn_tf.labels.schema import TRAINING, LabelledVideo, action_lengths_s, class_names
from ssn_tf.labels.split import describe_split, split_videos
from ssn_tf.outputs.files import check_place, check_replaceable
from ssn_tf.outputs.report import ReportOptions, write_report
from ssn_tf.scoring.selection import Selection
from ssn_tf.scoring.summary import format_table
from ssn_tf.video.decode import measure_duration_s
from ssn_tf.video.discovery import find_all_videos
from ssn_tf.video.frame_clock import frame_clock


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options(ReportOptions, LabelOptions):
    annotations: Annotations = ()
    videos: Annotated[tuple[Path, ...], "The folder of videos, to check that each one opens."] = ()
    skip_missing: SkipMissing = False
    snippet_rate: Annotated[float | None, "The one that you will give `train`, if any."] = None
    coinciding: Coinciding = None
    output: Annotated[Path | None, "Writes the labels here, as ActivityNet JSON."] = None

    def __post_init__(self) -> None:
        LabelOptions.__post_init__(self)
        require(
            self.annotations or (self.report and not self.output),
            "Give --annotations. To make labels, give --videos and --report=label.html.",
        )
        require(self.videos or not self.report, "--report needs --videos.")


def main(options: Options) -> None:
    if options.output:  # Labels are there to be edited, so none are ours to replace.
        check_place("output", options.output, [".json"])
        check_replaceable({options.output: lambda _: False}, options.annotations, options.overwrite)
    options.check_report()
    context = Context(options, options.videos, counts_only=not (options.output or options.report))
    labels = read_labels(options.annotations, context) if options.annotations else []
    found, ids = {}, {}
    if options.videos:
        found = find_all_videos(options.videos, [video.name for video in labels])
        ids = locate(labels, found, listing(options.videos), options.skip_missing)
        if not options.report:
            name_unlabelled(labels, found)
    files = {name: found[known] for name, known in ids.items()}
    if labels:
        _check(_with_durations(labels, files), files, options)
    if options.report:
        new = {name: found[name] for name in sorted(found.keys() - ids.values())}
        shown = [*map(LabelledVideo, new), *(video for video in labels if video.name in files)]
        chosen = Selection(shown, {}, files=new | files)
        write_report(options.report, chosen, labels, None, options.report_minutes)
        print(f"Wrote {options.report}. Open it in a browser.")


def _check(videos: list[LabelledVideo], files: dict[str, Path], options: Options) -> None:
    check_videos_extent(videos, {video.name: video.duration_s for video in videos})
    print(_summary(videos))
    videos = with_twins(videos, {name: Identity(content_id(file)) for name, file in files.items()})
    subsets, training, rate_hz = {video.subset for video in videos}, videos, options.snippet_rate
    if subsets == {None} or (
        None not in subsets and any(video.is_in(TRAINING) for video in videos)
    ):
        split = split_videos(videos)
        training = list(split.training)
        print(describe_split(videos, split))
        if not rate_hz and (lengths_s := action_lengths_s(training)):
            rate_hz = choose_rate_hz(lengths_s)
            print(f"`train` would take {rate_hz:g} snippets a second.")
    if relations := str(find_relations(training, class_names(training), options.coinciding)):
        print(relations)
    ends_s = {each.name: max((a.end_s for a in each.actions), default=0) for each in videos}
    late = [v.name for v in videos if v.name in files and ends_s[v.name] > (v.duration_s or 0)]
    frames_s = {name: 1 / frame_clock(files[name]).fps for name in late}
    for warning in oddities(videos, training, rate_hz, frames_s):
        log.warning(warning)
    if options.output:
        write_json(options.output, to_activitynet(videos))


def _with_durations(videos: Sequence[LabelledVideo], files: dict[str, Path]) -> list[LabelledVideo]:
    """Opens every video, so that one run names all the bad ones."""
    measured, failures = [], []
    for video in progress("Opening", "video", videos):
        try:
            duration_s = measure_duration_s(files[video.name]) if video.name in files else None
            measured.append(dataclasses.replace(video, duration_s=duration_s or video.duration_s))
        except InputError as error:
            failures.append(str(error))
    require(not failures, "\n".join(failures))
    return measured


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
    lines += filter(None, [describe_background(videos)])
    subsets = collections.Counter(video.subset for video in videos)
    if any(subsets):
        counts = (f"{name or 'none'} {count}" for name, count in subsets.most_common())
        lines.append(f"Subsets: {listing(counts)}.")
    if partly := [video.name for video in videos if video.labelled]:
        lines.append(f"Labelled only in part: {listing(partly)}.")
    return "\n".join(lines)


if __name__ == "__main__":
    run_command(main, Options)
