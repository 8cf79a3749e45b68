"""Lines up a file of detections with the labelled videos that it is to be scored on."""

import dataclasses
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from ssn_tf.core.errors import InputError, listing
from ssn_tf.core.log import log
from ssn_tf.labels.labels import TRAINING, LabelledVideo, class_names, inside, subset_key
from ssn_tf.labels.split import select_subset
from ssn_tf.scoring.matching import Found, Protocol, Truth
from ssn_tf.scoring.metrics import Scores, score
from ssn_tf.scoring.results import UNLABELLED, Results
from ssn_tf.video.library import match_names, video_id

WHOLE_CURVE_SCORE = 0.01  # A cut this low leaves the mAP as good as whole.


@dataclasses.dataclass(frozen=True)
class Selection:
    videos: Sequence[LabelledVideo]
    found: Found  # By the names in the labels.
    thresholds: Mapping[str, float]
    durations_s: Mapping[str, float]  # Those that are known.
    started: Found | None  # Early warnings, if they were asked for.
    files: Mapping[str, Path]

    @property
    def duration_s(self) -> float | None:
        if len(self.durations_s) < len(self.videos):
            return None
        return sum(video.labelled_s(self.durations_s[video.name]) for video in self.videos)

    @property
    def truth(self) -> Truth:
        return {video.name: video.actions for video in self.videos}

    @property
    def is_unlabelled(self) -> bool:
        return self._detected_classes() == {UNLABELLED}

    def score(self, tious: Sequence[float], protocol: Protocol) -> Scores:
        classes = set(class_names(self.videos))
        unknown = self._detected_classes() - classes
        _name(unknown, "detected classes have no labelled action here, so no AP")
        if not classes:
            log.warning("These videos have no labelled actions, so there is no mAP.")
        ambiguous = {}
        if protocol == "thumos14":
            ambiguous = {video.name: video.ambiguous for video in self.videos}
            if not any(ambiguous.values()):
                log.warning(
                    "The labels have no Ambiguous spans, so the figures may be below the toolkit's."
                    " For THUMOS14, give the folder of the organisers' files as --annotations."
                )
        return score(
            self.truth, self.found, tious, self.thresholds, self.duration_s, protocol, ambiguous
        )

    def _detected_classes(self) -> set[str]:
        return {event.label for events in self.found.values() for event in events}


def select(videos: Sequence[LabelledVideo], results: Results, subset: str | None) -> Selection:
    """Takes a subset, or else every subset that the detections touch. Says what is left out."""
    videos = select_subset(videos, subset) if subset else videos
    keys = {video_id(key): key for key in results.events}
    matched = match_names([video.name for video in videos], keys)
    key_of = {name: keys[known] for name, known in matched.items()}
    if keys and not key_of:
        raise InputError(
            f"The detections are for {listing(keys, 3)}, but the labels are for "
            f"{listing((video.name for video in videos), 3)}. Give labels for the same videos."
        )
    chosen = videos if subset else _touched(videos, key_of)
    present = {video.name: key_of[video.name] for video in chosen if video.name in key_of}
    _say_what_limits_the_figures(chosen, results, present)

    durations_s = {
        video.name: duration_s
        for video in chosen
        if (duration_s := results.durations_s.get(present.get(video.name, ""), video.duration_s))
    }
    spans = {video.name: video.labelled for video in chosen}

    def by_name(events: Found) -> Found:
        return {name: inside(spans[name], events.get(key, ())) for name, key in present.items()}

    return Selection(
        chosen,
        by_name(results.events),
        results.passing_scores,
        durations_s,
        None if results.started is None else by_name(results.started),
        {name: results.files[key] for name, key in present.items() if key in results.files},
    )


def _touched(videos: Sequence[LabelledVideo], detected: dict[str, str]) -> list[LabelledVideo]:
    subsets = {subset_key(video.subset or "") for video in videos if video.name in detected}
    if TRAINING in subsets:
        log.warning("Training videos are scored too. For a fair figure, add --subset=validation.")
    return [video for video in videos if not subsets or subset_key(video.subset or "") in subsets]


def _say_what_limits_the_figures(
    chosen: Sequence[LabelledVideo], results: Results, present: dict[str, str]
) -> None:
    scored, absent = set(present.values()), {video.name for video in chosen} - set(present)
    _name(set(results.events) - scored, "videos of the detections are not among those scored")
    _name(absent, "videos have no entry in the detections, so their actions count as missed")
    _name(set(results.failures) & scored, "videos were not read to the end")
    if class_names(chosen) and results.highest_cut > WHOLE_CURVE_SCORE:
        log.warning(
            f"Detections scoring under {results.highest_cut:g} were left out, which cuts the mAP "
            f"short. For the whole figure, run detect with --min_score={WHOLE_CURVE_SCORE}."
        )


def _name(names: Collection[str], what: str) -> None:
    if names:
        log.warning(f"{len(names)} {what}: {listing(sorted(names), 4)}.")
