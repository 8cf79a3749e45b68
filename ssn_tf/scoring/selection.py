"""Lines up a file of detections with the labelled videos that it is to be scored on."""

import logging
from collections.abc import Sequence

from ssn_tf.core.errors import InputError, listing
from ssn_tf.labels.labels import TRAINING, LabelledVideo, class_names, subset_key
from ssn_tf.labels.split import select_subset
from ssn_tf.scoring.metrics import Scores, score
from ssn_tf.scoring.results import Results
from ssn_tf.video.library import match_names, video_id

log = logging.getLogger(__name__)

WHOLE_CURVE_SCORE = 0.01  # A cut this low leaves the mAP as good as whole.


def score_results(
    videos: Sequence[LabelledVideo], results: Results, subset: str | None, tious: Sequence[float]
) -> Scores:
    """Scores a subset, or else every subset that the detections touch. Says what is left out."""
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
    if not class_names(chosen):
        log.warning("These videos have no labelled actions, so there is no mAP.")
    present = {video.name: key_of[video.name] for video in chosen if video.name in key_of}
    found = {name: results.events[key] for name, key in present.items()}

    detected = {event.label for events in found.values() for event in events}
    _note(
        "videos of the detections are not among those scored",
        set(keys.values()) - {*present.values()},
    )
    _note(
        "videos have no entry in the detections, so their actions count as missed",
        {v.name for v in chosen} - {*present},
    )
    _note("videos were not read to the end", set(results.failures) & {*present.values()})
    _note(
        "detected classes have no labelled action here, so no AP", detected - {*class_names(chosen)}
    )
    if results.highest_cut > WHOLE_CURVE_SCORE:
        log.warning(
            f"Detections scoring under {results.highest_cut:g} were left out, which cuts the mAP "
            f"short. For the whole figure, run detect with --min_score={WHOLE_CURVE_SCORE}."
        )

    durations_s = [
        results.durations_s.get(present.get(video.name, ""), video.duration_s) for video in chosen
    ]
    total_s = None if None in durations_s else sum(filter(None, durations_s))
    thresholds = {
        name: max(own, results.min_score or 0) for name, own in results.thresholds.items()
    }
    truth = {video.name: video.actions for video in chosen}
    return score(truth, found, tious, thresholds, total_s)


def _touched(videos: Sequence[LabelledVideo], detected: dict[str, str]) -> list[LabelledVideo]:
    subsets = {subset_key(video.subset or "") for video in videos if video.name in detected}
    if TRAINING in subsets:
        log.warning("Training videos are scored too. For a fair figure, add --subset=validation.")
    return [video for video in videos if not subsets or subset_key(video.subset or "") in subsets]


def _note(what: str, names: set[str]) -> None:
    if names:
        log.warning(f"{len(names)} {what}: {listing(sorted(names), 4)}.")
