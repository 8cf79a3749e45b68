"""ELAN's .eaf files, read and written. Each is about one video."""

import itertools
import mimetypes
import os
import urllib.parse
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from pympi.Elan import Eaf

from ssn_tf.core.errors import InputError, listing, require
from ssn_tf.core.files import appearing_whole
from ssn_tf.core.log import log
from ssn_tf.core.segments import Event
from ssn_tf.labels.entries import Entry
from ssn_tf.labels.sheets import tidy
from ssn_tf.labels.text import check_size
from ssn_tf.video.library import is_video


def read_eaf(path: Path, wanted: Sequence[str] | None) -> list[Entry]:
    """An annotation's value is its label or, where it is empty, its tier's name."""
    check_size(path)
    try:
        document = Eaf(str(path), suppress_version_warning=True)
        annotations = {name: document.get_annotation_data_for_tier(name) for name in document.tiers}
        video, origin_ms = _video(document, path)
    except Exception as error:  # pympi raises nothing narrower.
        raise InputError(f"{path} cannot be read. Open it in ELAN, and save it again.") from error
    if unknown := set(wanted or ()) - set(annotations):
        log.warning(
            f"{path} has no tier {listing(sorted(unknown))}. It has {listing(annotations)}."
        )
    referring = [name for name, (_, own, *_) in document.tiers.items() if own]
    if referring and not wanted:
        log.warning(
            f"{path}: left out {sum(len(annotations[name]) for name in referring)} annotations "
            f"that only describe others, in {listing(referring)}. To read them, give --tiers."
        )
    entries = [Entry(str(path), video)]
    for tier in (own for own in annotations if (own in wanted if wanted else own not in referring)):
        for start_ms, end_ms, value, *_ in annotations[tier]:
            place, label = f"{path}, tier '{tier}'", tidy([value or ""])[0] or tier
            require(
                start_ms is not None and end_ms is not None,
                f"{place}: '{label}' is not aligned in time. Align it, or choose other --tiers.",
            )
            start_s, end_s = ((own + origin_ms) / 1000 for own in (start_ms, end_ms))
            entries.append(Entry(place, video, label, start_s, end_s))
    return entries


def _video(document: Eaf, path: Path) -> tuple[str, int]:
    """The first linked video, which is ELAN's master, and where in it the timeline begins."""
    videos = [
        (name, int(own.get("TIME_ORIGIN") or 0))
        for own in document.media_descriptors
        if is_video(name := PurePosixPath(urllib.parse.unquote(own["MEDIA_URL"])).name)
    ]
    if len(videos) > 1:
        log.warning(
            f"{path} links {len(videos)} videos. Its labels go to the first, {videos[0][0]}."
        )
    return videos[0] if videos else (path.stem, 0)


def write_eaf(path: Path, events: Sequence[Event], video: Path | None) -> None:
    """A tier for each class, and more where its events overlap, which one tier does not allow."""
    document, free_from_ms = Eaf(author="ssn_tf"), dict[str, int]()
    if video:
        relative = urllib.parse.quote(Path(os.path.relpath(video, path.parent)).as_posix())
        kind = mimetypes.guess_type(video.name)[0] or "video/*"
        document.add_linked_file(video.absolute().as_uri(), f"./{relative}", kind)
    for event in sorted(events, key=lambda own: own.start_s):
        [label], start_ms = tidy([printable(event.label)]), round(event.start_s * 1000)
        names = (label + f" ({number})" * (number > 1) for number in itertools.count(1))
        tier = next(own for own in names if free_from_ms.get(own, 0) <= start_ms)
        if tier not in document.tiers:
            document.add_tier(tier)
        free_from_ms[tier] = max(start_ms + 1, round(event.end_s * 1000))
        document.add_annotation(tier, start_ms, free_from_ms[tier], label)
    with appearing_whole(path) as draft:
        document.to_file(str(draft))


def printable(text: str) -> str:
    return "".join(own if own.isprintable() else " " for own in text)
