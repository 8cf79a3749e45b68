"""Writes detections in the format that a file's ending names."""

import html
import itertools
import mimetypes
from collections.abc import Collection, Sequence
from pathlib import Path

from ssn_tf.core.folders import link
from ssn_tf.core.io import atomic_write, write_text
from ssn_tf.core.segments import Event
from ssn_tf.core.text import printable
from ssn_tf.labels.schema import LabelledVideo
from ssn_tf.outputs.files import path_for
from ssn_tf.outputs.tables import write_events
from ssn_tf.scoring.results import Results, write_results
from ssn_tf.video.decode import first_frame_s

SUFFIXES = (".json", ".csv", ".vtt", ".eaf", ".txt")


def output_paths(output: Path, videos: Collection[str]) -> list[Path]:
    """Those that `write_output` would write."""
    if (suffix := output.suffix.lower()) in (".vtt", ".eaf"):
        return [path_for(video, output, suffix, len(videos)) for video in videos]
    return [output]


def write_output(output: Path, results: Results, labels: Sequence[LabelledVideo] = ()) -> None:
    """WebVTT and ELAN hold one video, so several go into a folder of the output's name."""
    suffix, count = output.suffix.lower(), len(results.events) + len(results.unfinished)
    if suffix == ".csv":
        write_events(output, results, labels)
    elif suffix == ".vtt":
        for name, events in results.events.items():
            write_text(path_for(name, output, suffix, count), _vtt(events, results.files.get(name)))
    elif suffix == ".eaf":
        for name, events in results.whole.items():
            path = path_for(name, output, suffix, count)
            write_eaf(path, events, name, results.files.get(name))
    else:
        write_results(output, results)


def _vtt(events: Sequence[Event], video: Path | None) -> str:
    """On the player's clock, which may have run for a while before the first frame."""
    late_s = first_frame_s(video) if video and events else 0.0
    cues = (
        f"\n{_clock(late_s + event.start_s)} --> "
        f"{_clock(late_s + max(event.end_s, event.start_s + 0.001))}\n"
        f"{html.escape(printable(event.label), quote=False)} {event.score:.2f}\n"
        for event in sorted(events, key=lambda event: event.start_s)
    )
    return "WEBVTT\n" + "".join(cues)


def _clock(seconds: float) -> str:
    minutes, ms = divmod(round(seconds * 1000), 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{ms / 1000:06.3f}"


def write_eaf(path: Path, events: Sequence[Event], name: str, video: Path | None) -> None:
    """A tier for each class, and more where its events overlap, which one tier does not allow."""
    from pympi.Elan import Eaf

    document, free_from_ms = Eaf(author="ssn_tf"), dict[str, int]()
    if video:
        # ELAN tries the relative path if the whole one fails. It would not decode a %20 in either.
        way = printable(link(video, path.parent, name) or video.name)
        kind = mimetypes.guess_type(video.name)[0] or "video/*"
        document.add_linked_file(f"file:///{printable(video.name)}", f"./{way}", kind)
    for event in sorted(events, key=lambda event: event.start_s):
        label, start_ms = " ".join(printable(event.label).split()), round(event.start_s * 1000)
        names = (label + f" ({number})" * (number > 1) for number in itertools.count(1))
        tier = next(each for each in names if free_from_ms.get(each, 0) <= start_ms)
        if tier not in document.tiers:
            document.add_tier(tier)
        free_from_ms[tier] = max(start_ms + 1, round(event.end_s * 1000))
        document.add_annotation(tier, start_ms, free_from_ms[tier], label)
    with atomic_write(path) as draft:
        document.to_file(str(draft))
