"""The flags that say how labels are read."""

import dataclasses
from pathlib import Path
from typing import Annotated, Literal

from ssn_tf.core.errors import InputError, require
from ssn_tf.labels.groups import GROUP, NO_GROUPS

ALL_RATERS = "all"

Annotations = Annotated[
    tuple[Path, ...],
    "The labels: a table, a labelling tool's export, ActivityNet JSON, or a folder of files.",
]
SkipMissing = Annotated[
    bool, "Goes on without the labelled videos that are not there, and lists them."
]


@dataclasses.dataclass(frozen=True, kw_only=True)
class LabelOptions:
    video_column: Annotated[str | None, "Labels: that column's title, or its number from 1."] = None
    start_column: Annotated[str | None, "Labels: the same, for the start."] = None
    end_column: Annotated[str | None, "Labels: the same, for the end."] = None
    label_column: Annotated[
        str | None, "Labels: the same, for the class. In CVAT, VIA and Sportscode, an attribute."
    ] = None
    group_column: Annotated[
        str | None,
        "Labels: the same, for the group, or `none`. By default, a column such as `person` or "
        "`room` that is constant within each video.",
    ] = None
    time_unit: Annotated[
        Literal["s", "ms", "us", "min", "h", "frames", "mm:ss", "mm:ss:ff", "mm.ss", "hh:mm"]
        | None,
        "Labels: what the times count, if no title says.",
    ] = None
    inclusive_end: Annotated[
        bool, "Labels: an end's frame number or timecode is the action's last frame."
    ] = False
    label_fps: Annotated[
        float | None,
        "Labels: the rate of their frame numbers. By default, they are looked up in each video.",
    ] = None
    first_timecode: Annotated[
        str | None,
        "Labels: the timecode of each video's first frame, or `own` for the one that it states. "
        "By default, that or 0, whichever fits.",
    ] = None
    sheet: Annotated[str | None, "Labels: which sheet of a workbook holds them."] = None
    tiers: Annotated[
        tuple[str, ...] | None, "Labels: ELAN's tiers to read. By default, the time-aligned ones."
    ] = None
    rater: Annotated[
        tuple[str, ...] | None,
        "Labels: whose to take where several people have labelled a video, by name or by file. Of "
        "a list, the first who has. `all` takes everyone's.",
    ] = None
    annotator: Annotated[str | None, "Labels: the same, in Label Studio's word."] = None
    media_lengths_s: Annotated[
        tuple[float, ...] | None, "Labels: the lengths of the files of a BORIS playlist, in order."
    ] = None
    point_length_s: Annotated[
        float | None, "Labels: gives each point event this length. Otherwise they are left out."
    ] = None
    background: Annotated[
        tuple[str, ...] | None,
        "Labels: those that mean no action. By default, `background`, `none` and the like.",
    ] = None
    unlabelled: Annotated[
        tuple[str, ...] | None,
        "Labels: those that mean `not labelled`. Their time is neither learnt from nor scored.",
    ] = None
    encoding: Annotated[
        str | None,
        "Labels: that of files that are not Unicode, such as cp1251. By default, a guess.",
    ] = None
    skip_bad_rows: Annotated[
        bool, "Labels: goes on without the rows that cannot be read, and lists them."
    ] = False
    fps: Annotated[
        float | None,
        "Data: the frame rate of videos that state none, as raw .h264 and folders of pictures. "
        "For features with a stride, every video's, in place of its `fps` in the labels.",
    ] = None

    def __post_init__(self) -> None:
        try:
            b"a".decode(self.encoding or "utf-8", "replace")
        except (LookupError, ValueError):
            raise InputError(
                f"--encoding={self.encoding} is not known. Give one such as cp1251 or shift_jis."
            ) from None
        for name in ("fps", "label_fps", "point_length_s", "media_lengths_s"):
            value = getattr(self, name)
            values = value if isinstance(value, tuple) else [1 if value is None else value]
            require(
                all(0 < number < 1e7 for number in values), f"--{name} must be a number above 0."
            )

    @property
    def raters(self) -> tuple[str, ...]:
        return self.rater or tuple(filter(None, [self.annotator]))

    @property
    def untimed_fps(self) -> float | None:
        """Labels that count a video's frames say its rate too."""
        return self.fps or self.label_fps

    def column(self, role: str) -> str | None:
        hint = getattr(self, f"{role}_column", None)
        return None if role == GROUP and hint and hint.casefold() in (GROUP, NO_GROUPS) else hint
