"""What a reader of labels may consult: the user's flags, and the videos themselves."""

import dataclasses
import functools
from pathlib import Path
from typing import Annotated, Literal

from ssn_tf.core.errors import require
from ssn_tf.labels.groups import GROUP, NO_GROUPS
from ssn_tf.video.decode import measure_duration_s, stated_fps
from ssn_tf.video.discovery import find_videos, match_names, video_id

Annotations = Annotated[
    Path, "The labels: a table, a labelling tool's export, ActivityNet JSON, or a folder of files."
]
SkipMissing = Annotated[
    bool, "Goes on without the labelled videos that are not there, and lists them."
]


@dataclasses.dataclass(frozen=True, kw_only=True)
class LabelOptions:
    video_column: Annotated[str | None, "Labels: that column's title, or its number from 1."] = None
    start_column: Annotated[str | None, "Labels: the same, for the start."] = None
    end_column: Annotated[str | None, "Labels: the same, for the end."] = None
    label_column: Annotated[str | None, "Labels: the same, for the class."] = None
    group_column: Annotated[
        str | None,
        "Labels: the same, for the group, or `none`. By default, a column such as `person` or "
        "`room` that is constant within each video.",
    ] = None
    time_unit: Annotated[
        Literal["s", "ms", "frames"] | None, "Labels: what the times count, if no title says."
    ] = None
    label_fps: Annotated[
        float | None, "Labels: the rate of their frame numbers. By default, each video's own."
    ] = None
    sheet: Annotated[str | None, "Labels: which sheet of a workbook holds them."] = None
    tiers: Annotated[
        tuple[str, ...] | None, "Labels: ELAN's tiers to read. By default, the time-aligned ones."
    ] = None
    annotator: Annotated[
        str | None, "Labels: whose to take in Label Studio's, by id or email, if there are several."
    ] = None
    media_lengths_s: Annotated[
        tuple[float, ...] | None, "Labels: the lengths of the files of a BORIS playlist, in order."
    ] = None
    point_length_s: Annotated[
        float | None, "Labels: gives each point event this length. Otherwise they are left out."
    ] = None

    def __post_init__(self) -> None:
        for name in ("label_fps", "point_length_s", "media_lengths_s"):
            value = getattr(self, name)
            values = value if isinstance(value, tuple) else [1 if value is None else value]
            require(
                all(0 < number < 1e7 for number in values), f"--{name} must be a number above 0."
            )

    def column(self, role: str) -> str | None:
        hint = getattr(self, f"{role}_column", None)
        return None if role == GROUP and hint and hint.casefold() in (GROUP, NO_GROUPS) else hint


@dataclasses.dataclass(frozen=True)
class Context:
    options: LabelOptions = dataclasses.field(default_factory=LabelOptions)
    videos: Path | None = None
    counts_only: bool = False  # Nothing will use where in its video an action lies.
    is_in_folder: bool = False  # Whether the file is one of many.
    _rates: dict[str, float | None] = dataclasses.field(default_factory=dict)

    def fps(self, video: str) -> float | None:
        if video not in self._rates:
            self._rates[video] = stated_fps(file) if (file := self._file(video)) else None
        return self._rates[video]

    def length_s(self, video: str) -> float | None:
        return measure_duration_s(file) if (file := self._file(video)) else None

    def _file(self, video: str) -> Path | None:
        name = video_id(video)
        known = name if name in self._files else match_names([name], self._files).get(name)
        return self._files[known] if known else None

    @functools.cached_property
    def _files(self) -> dict[str, Path]:
        return find_videos(self.videos) if self.videos else {}
