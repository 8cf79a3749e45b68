"""What a file of labels may leave open. Each is a flag of the commands that read labels."""

import dataclasses
from typing import Annotated, Literal

from ssn_tf.core.errors import require


@dataclasses.dataclass(frozen=True, kw_only=True)
class LabelHints:
    video_column: Annotated[str | None, "Labels: that column's title, or its number from 1."] = None
    start_column: Annotated[str | None, "Labels: the same, for the start."] = None
    end_column: Annotated[str | None, "Labels: the same, for the end."] = None
    label_column: Annotated[str | None, "Labels: the same, for the class."] = None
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
            require(all(0 < own < 1e7 for own in values), f"--{name} must be a number above 0.")

    def column(self, role: str) -> str | None:
        return getattr(self, f"{role}_column", None)
