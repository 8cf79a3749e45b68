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
    present = {video.name: key_of[video.name] for video in chosen if video.name in key_of}
    found = {name: results.events[key] for name, key in present.items()}
    _say_what_limits_the_figures(chosen, results, present)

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


def _say_what_limits_the_figures(
    chosen: Sequence[LabelledVideo], results: Results, present: dict[str, str]
) -> None:
    scored, classes = set(present.values()), set(class_names(chosen))
    absent = {video.name for video in chosen} - set(present)
    detected = {event.label for key in scored for event in results.events[key]}
    for what, names in {
        "videos of the detections are not among those scored": set(results.events) - scored,
        "videos have no entry in the detections, so their actions count as missed": absent,
        "videos were not read to the end": set(results.failures) & scored,
        "detected classes have no labelled action here, so no AP": detected - classes,
    }.items():
        if names:
            log.warning(f"{len(names)} {what}: {listing(sorted(names), 4)}.")
    if not classes:
        log.warning("These videos have no labelled actions, so there is no mAP.")
    elif results.highest_cut > WHOLE_CURVE_SCORE:
        log.warning(
            f"Detections scoring under {results.highest_cut:g} were left out, which cuts the mAP "
            f"short. For the whole figure, run detect with --min_score={WHOLE_CURVE_SCORE}."
        )
