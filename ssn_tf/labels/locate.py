"""Ties the names in the labels to the videos that are really there."""

from collections.abc import Collection, Sequence

from ssn_tf.core.errors import InputError, listing
from ssn_tf.core.log import log
from ssn_tf.core.remote import Place
from ssn_tf.labels.labels import LabelledVideo
from ssn_tf.video.library import match_names


def locate(
    videos: Sequence[LabelledVideo], ids: Collection[str], folder: Place, skip_missing: bool = False
) -> dict[str, str]:
    """The id of each labelled video, by its name. Each must be among the `ids`, or be skipped."""
    found = match_names([video.name for video in videos], ids)
    missing = [video.name for video in videos if video.name not in found]
    if missing and not (skip_missing and found):
        raise InputError(
            f"{len(missing)} labelled videos are not in {folder}: {listing(missing)}. Add them, or "
            "correct their labels"
            + (", or go on without them with --skip_missing." if found else ".")
        )
    if missing:
        log.warning(
            f"Skipping {len(missing)} of {len(videos)} labelled videos, which are not in {folder}: "
            f"{', '.join(missing)}."
        )
    return found


def name_unlabelled(videos: Sequence[LabelledVideo], ids: Collection[str]) -> None:
    """Says which videos the labels do not mention. They are not taken for background."""
    mentioned = match_names([video.name for video in videos], ids).values()
    if skipped := sorted(set(ids) - set(mentioned)):
        log.warning(
            f"Skipping {len(skipped)} videos that the labels do not mention: {listing(skipped)}. "
            "To use one as background, give it a row with no start, end or label."
        )
