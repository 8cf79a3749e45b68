"""Writes detections in the format that a file's ending names."""

import csv
import html
import io
from collections.abc import Collection, Sequence
from pathlib import Path

from ssn_tf.core.files import write_text
from ssn_tf.core.segments import Event
from ssn_tf.labels.elan import printable, write_eaf
from ssn_tf.outputs.names import path_for
from ssn_tf.scoring.results import Results, write_results
from ssn_tf.video.decode import first_frame_s

SUFFIXES = (".json", ".csv", ".vtt", ".eaf", ".txt")


def output_paths(output: Path, videos: Collection[str]) -> list[Path]:
    """Those that `write_output` would write."""
    if (suffix := output.suffix.lower()) in (".vtt", ".eaf"):
        return [path_for(video, output, suffix, len(videos)) for video in videos]
    return [output]


def write_output(output: Path, results: Results) -> None:
    """WebVTT and ELAN hold one video, so several go into a folder of the output's name.

    A video that was not read to its end is left out of what can be trained on: its unread part
    would be learnt as background.
    """
    suffix, count = output.suffix.lower(), len(results.events) + len(results.unfinished)
    whole = {name: own for name, own in results.events.items() if name not in results.failures}
    if suffix == ".csv":
        write_text(output, _csv(whole, results))
    elif suffix == ".vtt":
        for name, events in results.events.items():
            write_text(path_for(name, output, suffix, count), _vtt(events, results.files.get(name)))
    elif suffix == ".eaf":
        for name, events in whole.items():
            path = path_for(name, output, suffix, count)
            write_eaf(path, events, results.files.get(name))
    else:
        write_results(output, results)


def _csv(found: dict[str, list[Event]], results: Results) -> str:
    text = io.StringIO("\ufeff")  # Or Excel takes it for a Windows code page.
    text.seek(0, io.SEEK_END)
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["video", "start", "end", "label", "score"])
    for name, events in found.items():
        # With its ending, a name such as 0001 is not turned into a number.
        video = _as_text(name + (results.files[name].suffix if name in results.files else ""))
        writer.writerows(
            [
                video,
                round(own.start_s, 3),
                round(own.end_s, 3),
                _as_text(own.label),
                round(own.score, 4),
            ]
            for own in sorted(events, key=lambda own: own.start_s)
        )
        if not events:
            writer.writerow([video, "", "", "", ""])
    return text.getvalue()


def _as_text(cell: str) -> str:
    """A spreadsheet would run it as a formula. The reader of labels takes the apostrophe off."""
    cell = printable(cell).strip()
    return f"'{cell}" if cell.startswith(tuple("=+-@")) else cell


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
