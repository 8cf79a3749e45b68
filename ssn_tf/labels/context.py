"""What a reader of labels may consult: the user's hints, and the videos themselves."""

import dataclasses
import functools
from pathlib import Path

from ssn_tf.labels.hints import LabelHints
from ssn_tf.video.decode import measure_duration_s, stated_fps
from ssn_tf.video.library import find_videos, match_names, video_id


@dataclasses.dataclass(frozen=True)
class Context:
    hints: LabelHints = dataclasses.field(default_factory=LabelHints)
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
