"""ELAN's .eaf files. Each is about one video."""

import urllib.parse
from pathlib import Path, PurePosixPath

from pympi.Elan import Eaf

from ssn_tf.core.errors import InputError, listing, log
from ssn_tf.core.io import check_size
from ssn_tf.labels.context import Context
from ssn_tf.labels.entries import Entry
from ssn_tf.video.discovery import is_video


def read_eaf(path: Path, context: Context) -> list[Entry]:
    """An annotation's value is its label or, where it is empty, its tier's name."""
    check_size(path)
    wanted = context.options.tiers
    try:
        document = Eaf(str(path), suppress_version_warning=True)
        annotations = {name: document.get_annotation_data_for_tier(name) for name in document.tiers}
        video, origin_ms = _video(document, path, context)
    except Exception as error:  # pympi raises nothing narrower.
        raise InputError(f"{path} cannot be read. Open it in ELAN, and save it again.") from error
    if unknown := set(wanted or ()) - set(annotations):
        log.warning(
            f"{path} has no tier {listing(sorted(unknown))}. It has {listing(annotations)}."
        )
    referring = [name for name, (_, references, *_) in document.tiers.items() if references]
    if referring and not wanted:
        log.warning(
            f"{path}: left out {sum(len(annotations[name]) for name in referring)} annotations "
            f"that only describe others, in {listing(referring)}. To read them, give --tiers."
        )
    entries = [Entry(str(path), video)]
    for tier in annotations:
        if tier not in wanted if wanted else tier in referring:
            continue
        rater = document.tiers[tier][2].get("ANNOTATOR") or ""
        for start_ms, end_ms, value, *_ in annotations[tier]:
            place, label = f"{path}, tier '{tier}'", (value or "").strip() or tier
            if start_ms is None or end_ms is None:
                context.reject(place, f"'{label}' is not aligned in time. See --tiers.")
                continue
            start_s, end_s = ((time_ms + origin_ms) / 1000 for time_ms in (start_ms, end_ms))
            entries.append(Entry(place, video, label, start_s, end_s, rater=rater))
    return entries


def _video(document: Eaf, path: Path, context: Context) -> tuple[str, int]:
    """The first linked video, which is ELAN's master, and where in it the timeline begins."""
    videos = [
        (name, int(medium.get("TIME_ORIGIN") or 0))
        for medium in document.media_descriptors
        if is_video(name := PurePosixPath(medium["MEDIA_URL"]).name)
    ]
    if len(videos) > 1:
        log.warning(
            f"{path} links {len(videos)} videos. Its labels go to the first, {videos[0][0]}."
        )
    name, origin_ms = videos[0] if videos else (path.stem, 0)
    # ELAN writes a name as it is, but other programs write %20 for a space.
    return name if context.has_video(name) else urllib.parse.unquote(name), origin_ms
