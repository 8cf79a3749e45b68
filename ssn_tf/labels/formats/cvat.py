"""CVAT's XML for a video task: its tracks and its tags. Frames are the video's, from 0."""

import collections
import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import Element

from ssn_tf.core.errors import listing, log, require
from ssn_tf.labels.context import Context
from ssn_tf.labels.entries import Entry, labelled_part
from ssn_tf.labels.formats.titles import choose_attribute
from ssn_tf.labels.formats.unread import NotLabels
from ssn_tf.labels.schema import Span, joined

# A track's number or None, the shape, its label, and its first frame and the one after its last.
Mark = tuple[int | None, Element, str, int, int]


def is_cvat(root: Element) -> bool:
    return root.tag == "annotations" and any(
        root.find(tag) is not None for tag in ("meta", "track")
    )


def read_cvat(root: Element, path: Path, context: Context) -> list[Entry]:
    """The class is an attribute such as `action` if there is one, and else the label."""
    require(
        len(root.findall("meta//task")) < 2,
        f"{path} holds a whole CVAT project. Export each task by itself, into one folder.",
    )
    pictures = [image.get("name", "") for image in root.iterfind("image")]
    if not (source := root.findtext("meta//source")) and not all("frame_" in p for p in pictures):
        raise NotLabels(path, "CVAT's labels of pictures", "Make the task from a video.")
    video = source or context.video_named_by(path)
    step = int(re.sub(r"\D", "", root.findtext("meta//frame_filter") or "") or 1)  # As in step=5.
    marks = list(_marks(root, step))
    require(
        pictures or not _may_lack_tags(root, bool(marks)),
        f"{path} was exported as 'CVAT for video', which leaves out any tags. Export the task as "
        "'CVAT for images', which has its tags and its tracks.",
    )
    names = {each.attrib["name"] for _, shape, *_ in marks for each in shape.iterfind("attribute")}
    attribute = choose_attribute(sorted(names), context.options.label_column, path)
    frames, lacking = collections.defaultdict[tuple[int | None, str], list[Span]](list), set()
    for owner, shape, label, first, stop in marks:
        values = {each.get("name"): each.text or "" for each in shape.iterfind("attribute")}
        value = values.get(attribute) if attribute else label
        if value is None:
            lacking.add(label)
        elif value not in ("", "__undefined__", "false"):
            frames[owner, attribute if attribute and value == "true" else value].append(
                (first, stop)
            )
    if names:
        source = f"the attribute '{attribute}'" if attribute else "the labels"
        without = f" Left out {listing(sorted(lacking))}, which lack it." if lacking else ""
        log.info(
            f"{path}: the classes are those of {source}.{without} --label_column takes one of "
            f"{listing(['label', *sorted(names)], 20)}."
        )
    mention, start_s = Entry(str(path), video), context.clock(video).start_s
    entries = [mention]
    for (owner, label), spans in frames.items():
        for start, end in joined(spans):
            is_moment = owner is None and end - start == step
            end_s = start_s(start if is_moment else end)
            entries.append(Entry(f"{path}, frame {start}", video, label, start_s(start), end_s))
    if last := root.findtext("meta//stop_frame"):
        first = int(root.findtext("meta//start_frame") or 0)
        entries += labelled_part(mention, start_s(first), start_s(int(last) + 1), context)
    return entries


def _may_lack_tags(root: Element, has_marks: bool) -> bool:
    kinds = {label.findtext("type", "any") for label in root.iterfind("meta//labels/label")}
    is_meant_for_tags = "tag" in kinds or (not has_marks and "any" in (kinds or {"any"}))
    return is_meant_for_tags and root.find("tag") is None


def _marks(root: Element, step: int) -> Iterator[Mark]:
    """A track's shape holds until its next one. Tags and loose shapes hold for a frame."""
    for number, track in enumerate(root.iterfind("track")):
        shapes = sorted(track.iterfind("*[@frame]"), key=lambda shape: int(shape.attrib["frame"]))
        firsts = [int(shape.attrib["frame"]) for shape in shapes]
        seen = [
            (shape, first, after or first + step)
            for shape, first, after in itertools.zip_longest(shapes, firsts, firsts[1:])
            if any(each.get("outside", "0") != "1" for each in shape.findall("points") or [shape])
        ]
        # 'CVAT for video' writes a loose shape as a track of one frame.
        is_loose = len(seen) == 1 and seen[0][2] - seen[0][1] <= step
        for shape, first, stop in seen:
            yield None if is_loose else number, shape, track.attrib["label"], first, stop
    loose = [(tag, tag.attrib["frame"]) for tag in root.iterfind("tag")]
    loose += [(shape, image.attrib["id"]) for image in root.iterfind("image") for shape in image]
    for shape, frame in loose:
        yield None, shape, shape.attrib["label"], int(frame), int(frame) + step
