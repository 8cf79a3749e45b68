"""The one scorer of validation videos, for choosing a fusion and for judging a precision."""

import dataclasses
from collections.abc import Callable, Iterable, Sequence

from ssn_tf.core.iterators import Computed
from ssn_tf.core.segments import Event
from ssn_tf.data.dataset import VideoRecord
from ssn_tf.labels.schema import inside
from ssn_tf.scoring.matching import OPERATING_TIOU, Found, Truth, match
from ssn_tf.scoring.metrics import DEFAULT_TIOUS, Scores, choose_thresholds, score_matches

FindEvents = Callable[[VideoRecord], Iterable[Event]]


@dataclasses.dataclass(frozen=True)
class Validation:
    videos: Sequence[VideoRecord]
    classes: Sequence[str]

    @property
    def truth(self) -> Truth:
        return {video.name: video.labels.actions for video in self.videos}

    def found(self, find: FindEvents) -> Found:
        """The events that can be judged. They are found one video at a time, as they are read."""
        videos = {video.name: video for video in self.videos}
        return Computed(videos, lambda video: inside(video.labels.labelled, find(video)))

    def score(self, find: FindEvents) -> tuple[dict[str, float], Scores]:
        """The thresholds with the best F1, and the scores with those."""
        matches = match(self.truth, self.found(find), [*DEFAULT_TIOUS, OPERATING_TIOU])
        thresholds = choose_thresholds(matches, self.classes)
        duration_s = sum(video.labelled_s for video in self.videos)
        return thresholds, score_matches(matches, DEFAULT_TIOUS, thresholds, duration_s)
