"""Finds what each labelled video is to be read from: a shard, or a file of features."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ssn_tf.core.errors import InputError, require
from ssn_tf.core.grid import choose_rate_hz
from ssn_tf.core.log import log
from ssn_tf.core.progress import progress
from ssn_tf.core.remote import Place, RemotePath
from ssn_tf.data.corpus import NOTHING_TO_LEARN, Source
from ssn_tf.data.decoding import Runner, run_here
from ssn_tf.data.shards import ShardSet, existing_shards, update_shards
from ssn_tf.labels.labels import LabelledVideo, action_lengths_s
from ssn_tf.labels.locate import locate, name_unlabelled
from ssn_tf.labels.split import Split
from ssn_tf.video.feature_files import FeatureFile, FeatureTiming
from ssn_tf.video.library import find_feature_files, find_remote_videos, find_videos
from ssn_tf.video.sampling import Sampling

# The split, how its videos become snippets, and the source of each that is there, by its name.
Sources = tuple[Split, Sampling | FeatureTiming, Mapping[str, Source]]

DEFAULT_IMAGE_SIZE = 112

_DURATION_TOLERANCE = 0.1


def prepare_shards(
    labels: Sequence[LabelledVideo],
    split: Split,
    videos: Place,
    skip_missing: bool,
    folder: Place,
    asked: Mapping[str, Any],
    run: Runner = run_here,
    overwrite: bool = False,
) -> Sources:
    """Makes the split's missing shards. `asked` holds the fields of `Sampling` that were given."""
    files = (
        find_remote_videos(videos)
        if isinstance(videos, RemotePath)
        else find_videos(videos, [video.name for video in labels])
    )
    ids = locate(split.videos, files, videos, skip_missing)
    name_unlabelled(labels, files)
    if before := existing_shards(folder):
        sampling = dataclasses.replace(before.sampling, **asked)
        reason = "as in the shards already there"
    else:
        lengths_s = action_lengths_s(split.training)
        require(lengths_s, NOTHING_TO_LEARN)
        chosen = Sampling(choose_rate_hz(lengths_s), DEFAULT_IMAGE_SIZE)
        sampling = dataclasses.replace(chosen, **asked)
        reason = f"chosen for actions that typically last {np.median(lengths_s):.2g} s"
    reason = "as asked" if "rate_hz" in asked else f"{reason} (--snippet_rate changes it)"
    log.info(f"Snippet rate: {sampling.rate_hz:g} a second, {reason}.")
    shards = update_shards(
        folder, {name: files[name] for name in ids.values()}, sampling, run, overwrite
    )
    return split, sampling, {name: shards.videos[own] for name, own in ids.items()}


def open_shards(
    split: Split, folder: Place, skip_missing: bool, asked: Mapping[str, Any]
) -> Sources:
    """Opens shards that must already be as `asked`."""
    latest = ShardSet.load(folder)
    if not (shards := latest.with_settings(asked)):
        require(
            latest.sampling.flow or not asked.get("flow"),
            f"{folder} holds no optical flow. Run `prepare` with --flow, or give --videos.",
        )
        raise InputError(
            f"{folder} was prepared with {latest.sampling}, which the flags contradict. "
            "Leave those flags out, or give --videos to prepare it again."
        )
    ids = locate(split.videos, shards.videos, folder, skip_missing)
    return split, shards.sampling, {name: shards.videos[own] for name, own in ids.items()}


def open_features(
    labels: Sequence[LabelledVideo],
    split: Split,
    folder: Path,
    skip_missing: bool,
    rate_hz: float | None,
    stride: int | None,
    window: int | None,
    fps: float | None,
) -> Sources:
    """Without a rate, the grid is that of a video with the usual frame rate."""
    paths = find_feature_files(folder)
    ids = locate(split.videos, paths, folder, skip_missing)
    name_unlabelled(labels, paths)
    videos = [video for video in split.videos if video.name in ids]
    if not rate_hz:  # Where no frame rate is known, opening the first file says so.
        rate_hz = round(
            float(np.median([fps or own.fps or 1 for own in videos])) / (stride or 1), 3
        )
    timing = FeatureTiming(rate_hz, stride, window)
    files = {
        video.name: FeatureFile.open(paths[ids[video.name]], timing, fps or video.fps)
        for video in progress("Opening", len(videos), "file", iterable=videos)
    }
    first = files[videos[0].name]
    for file in files.values():
        require(
            file.size == first.size,
            f"{first.path} has {first.size} features a row, and {file.path} has {file.size}. "
            "Each must be [time, D], with the same D.",
        )
    _check_timing([(video, files[video.name]) for video in videos])
    return split, timing, files


def _check_timing(pairs: Sequence[tuple[LabelledVideo, FeatureFile]]) -> None:
    """A wrong rate would otherwise train on labels that lie in the wrong places."""
    ratios = [file.duration_s / video.duration_s for video, file in pairs if video.duration_s]
    if ratios and abs((ratio := float(np.median(ratios))) - 1) > _DURATION_TOLERANCE:
        raise InputError(
            f"Timed as the flags say, the features last {ratio:.2g} times as long as the labels "
            "say that their videos do. Check --snippet_rate, --feature_stride and --fps, and that "
            "the files are [time, D]."
        )
