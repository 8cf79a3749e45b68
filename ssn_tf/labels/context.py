"""What a reader of labels consults, and where it leaves the rows that it cannot read."""

import contextlib
import dataclasses
import functools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ssn_tf.core.errors import InputError, counted, listing, log, require
from ssn_tf.labels.classes import named_labels
from ssn_tf.labels.options import LabelOptions
from ssn_tf.video.decode import first_frame_s, measure_duration_s
from ssn_tf.video.discovery import VideoIndex, find_all_videos, video_id
from ssn_tf.video.frame_clock import FrameClock, first_timecode, frame_clock
from ssn_tf.video.untimed import give_rate

if TYPE_CHECKING:
    from ssn_tf.labels.formats.table import Table

_MOST_LISTED = 50
_NOT_A_VIDEO = ("label", "labels", "annotation", "annotations", "data", "events")
# As DeepEthogram and Cholec80 name their files.
_AFTER_THE_VIDEO = re.compile(r"(?<=.)[-_. ](labels|annotations)$|(?<=\d)-(phase|tool)$", re.I)


class BadRow(InputError):
    """One row cannot be read, though the others may. The message follows the row's place."""


@dataclasses.dataclass
class Context:
    options: LabelOptions = dataclasses.field(default_factory=LabelOptions)
    videos: Sequence[Path] = ()
    counts_only: bool = False  # Nothing will use where in its video an action lies.
    subfolder: str | None = None  # Of the file that is being read, if it is one of a folder's.

    def __post_init__(self) -> None:
        give_rate(self.videos, self.options.untimed_fps)
        self.tables: list[Table] = []  # Those with a row an action, which the page can edit.
        self.texts: dict[Path, tuple[str, str, bytes]] = {}  # Theirs, with encodings and bytes.
        self._bad_rows: list[str] = []
        self.unlabelled_met = set[str]()  # Of --unlabelled.
        self.is_unlabelled = functools.cache(self._is_unlabelled)
        self._found = functools.cache(self._find)
        self._frame_clock = functools.cache(frame_clock)
        self._duration_s = functools.cache(measure_duration_s)

    @contextlib.contextmanager
    def reading(self, place: str) -> Iterator[None]:
        """Goes on after a bad row, so that one message can list them all."""
        try:
            yield
        except BadRow as error:
            self.reject(place, str(error))

    def reject(self, place: str, reason: str) -> None:
        self._bad_rows.append(f"{place}: {reason}")

    def settle_bad_rows(self, has_others: bool) -> None:
        if not (rows := self._bad_rows):
            return
        self._bad_rows = []
        count = counted(len(rows), "row")
        rest = [f"and {len(rows) - _MOST_LISTED} more"] * (len(rows) > _MOST_LISTED)
        lines = "".join(f"\n  {line}" for line in [*rows[:_MOST_LISTED], *rest])
        remedy = "\nMend the labels, or go on with the rest by --skip_bad_rows." * has_others
        require(
            self.options.skip_bad_rows and has_others, f"{count} cannot be read:{lines}{remedy}"
        )
        log.warning(f"{count} skipped, whose time now counts as background:{lines}")

    def video_named_by(self, path: Path) -> str:
        """The video of a file that names none inside."""
        name = path.stem if self.has_video(path.stem) else _AFTER_THE_VIDEO.sub("", path.stem)
        require(
            self.could_be_video(name),
            f"{path} does not say which video it is of. Name the file after its video or, in a "
            "table, give --video_column.",
        )
        return name

    def could_be_video(self, name: str) -> bool:
        return name.casefold() not in _NOT_A_VIDEO or self.has_video(name)

    def has_video(self, video: str) -> bool:
        return bool(self._file(video))

    def clock(self, video: str) -> FrameClock:
        """By which the labels count its frames."""
        if fps := self.options.label_fps:
            return FrameClock(fps)
        if file := self._file(video):
            return self._frame_clock(file)
        where = f"it is not in {listing(self.videos)}" if self.videos else ""
        raise InputError(
            f"The labelling of '{video}' counts frames, and {where or 'its rate is not known'}. "
            "Give --label_fps, or --videos with that video in it."
        )

    def length_s(self, video: str) -> float | None:
        with contextlib.suppress(InputError):  # Whatever opens it next says what is wrong.
            return self._duration_s(file) if (file := self._file(video)) else None
        return None

    def first_timecode(self, video: str) -> str | None:
        return first_timecode(file) if (file := self._file(video)) else None

    def player_start_s(self, video: str) -> float:
        return first_frame_s(file) if (file := self._file(video)) else 0.0

    def _is_unlabelled(self, label: str) -> bool:
        names = [name for name in self.options.unlabelled or () if named_labels([label], [name])]
        self.unlabelled_met.update(names)
        return bool(names)

    def _find(self, video: str, folder: str) -> Path | None:
        files, index = self._files
        for name in (video, f"{folder}/{video}"):
            with contextlib.suppress(InputError):  # Namesakes, which the folder may tell apart.
                return files.get(index.find(video_id(name)) or "")
        return None

    def _file(self, video: str) -> Path | None:
        return self._found(video, self.subfolder or "")

    @functools.cached_property
    def _files(self) -> tuple[dict[str, Path], VideoIndex]:
        files = find_all_videos(self.videos)
        return files, VideoIndex(files)
