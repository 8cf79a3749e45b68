"""Sportscode's XML edit list, which other programs for sport write too. It names no video."""

from pathlib import Path
from xml.etree.ElementTree import Element

from ssn_tf.labels.context import Context
from ssn_tf.labels.entries import Entry
from ssn_tf.labels.times import TimeReader


def is_sportscode(root: Element) -> bool:
    return next(root.iter("ALL_INSTANCES"), None) is not None


def read_sportscode(root: Element, path: Path, context: Context) -> list[Entry]:
    """The class is an instance's code or, with --label_column, its label of that group."""
    video, group = context.video_named_by(path), (context.options.label_column or "code").casefold()
    instances, entries = list(root.iter("instance")), []
    times = [[each.findtext(end, "") for end in ("start", "end")] for each in instances]
    reader = TimeReader.for_cells((cell for pair in times for cell in pair), None)
    for number, (instance, cells) in enumerate(zip(instances, times, strict=True), 1):
        labels = {"code": instance.findtext("code", "")}
        for label in instance.iterfind("label"):
            labels[label.findtext("group", "").strip().casefold()] = label.findtext("text", "")
        with context.reading(place := f"{path}, instance {number}"):
            start_s, end_s = (reader.seconds(cell, "time") for cell in cells)
            entries.append(Entry(place, video, labels.get(group, ""), start_s, end_s))
    return entries if instances else [Entry(str(path), video)]
