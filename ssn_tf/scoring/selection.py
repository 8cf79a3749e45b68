"""Labelled videos lined up with their detections. Training, export and `evaluate` all score one."""

import dataclasses
import functools
import math
from collections.abc import Mapping, Sequence
from pathlib import Path

from ssn_tf.core.relations import ONE_SOFTMAX, Relations
from ssn_tf.labels.schema import LabelledVideo, Span
from ssn_tf.scoring.intervals import Bootstrap
from ssn_tf.scoring.matching import OPERATING_TIOU, Found, Protocol, Truth, match
from ssn_tf.scoring.metrics import DEFAULT_TIOUS, Precisions, Scores
from ssn_tf.scoring.ranking import events_of
from ssn_tf.scoring.segmentation import Segmentation


@dataclasses.dataclass(frozen=True)
class Selection:
    videos: Sequence[LabelledVideo]
    found: Found  # The rankings, by the names in the labels.
    thresholds: Mapping[str, float] = dataclasses.field(default_factory=dict)
    mode: str | None = None  # None for another tool's detections, whose overlaps are its own.
    durations_s: Mapping[str, float] = dataclasses.field(default_factory=dict)  # Those known.
    gaps_s: Mapping[str, Sequence[Span]] = dataclasses.field(default_factory=dict)
    files: Mapping[str, Path] = dataclasses.field(default_factory=dict)
    started: Found | None = None  # Early warnings, if they were asked for.
    caveat: str | None = None  # Why the figures may flatter. It goes wherever they do.
    is_for_ensemble: bool = False  # As in `Bootstrap`.
    relations: Relations = ONE_SOFTMAX  # The model's.
    failures: Mapping[str, str] = dataclasses.field(default_factory=dict)  # Not read to the end.
    cuts: Mapping[str, float] = dataclasses.field(default_factory=dict)  # As in `Results`.
    # The rest of the rankings, where a video is labelled in part. It is shown, but not scored.
    unlabelled: Found = dataclasses.field(default_factory=dict)

    @property
    def truth(self) -> Truth:
        return {video.name: video.actions for video in self.videos}

    @functools.cached_property
    def events(self) -> Found:
        """What `detect` would report at the thresholds."""
        if self.mode:
            rule = self.thresholds, self.mode, self.relations
            return {name: events_of(ranking, *rule) for name, ranking in self.found.items()}
        return {
            name: [
                each for each in ranking if each.score >= self.thresholds.get(each.label, -math.inf)
            ]
            for name, ranking in self.found.items()
        }

    @functools.cached_property
    def bootstrap(self) -> Bootstrap:
        labelled_s = {
            video.name: video.labelled_s(duration_s, self.gaps_s.get(video.name, ()))
            for video in self.videos
            if (duration_s := self.durations_s.get(video.name))
        }
        plain = Bootstrap.of(self.videos, labelled_s)
        return dataclasses.replace(plain, is_for_ensemble=self.is_for_ensemble)

    def mean_ap(self) -> Precisions:
        """Of `score`, only this. There must be an action."""
        tious = [*DEFAULT_TIOUS, OPERATING_TIOU]
        ranked = match(self.truth, self.found, tious, blocks=self.bootstrap.blocks).values()
        aps = [
            Precisions.of(each, "activitynet", self.bootstrap) for each in ranked if each.actions
        ]
        return Precisions.mean(aps)

    def score(
        self, tious: Sequence[float] = DEFAULT_TIOUS, protocol: Protocol = "activitynet"
    ) -> Scores:
        """mAP and delay take the rankings, and the counts take the events."""
        ambiguous = {v.name: v.ambiguous for v in self.videos} if protocol == "thumos14" else {}
        how = protocol, ambiguous, self.bootstrap.blocks
        ranked = match(self.truth, self.found, [*tious, OPERATING_TIOU], *how)
        counted = match(self.truth, self.events, [OPERATING_TIOU], *how)
        seen = self.durations_s, self.gaps_s
        segmentation = Segmentation.of(self.videos, self.events, *seen, self.bootstrap)
        return Scores.of(
            ranked, counted, tious, self.thresholds, protocol, self.bootstrap, segmentation
        )
