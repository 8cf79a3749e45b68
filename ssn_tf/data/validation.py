"""Held-out videos, made ready to score: for choosing a fusion and for judging a precision."""

import dataclasses
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from ssn_tf.core.segments import Event
from ssn_tf.data.dataset import VideoRecord
from ssn_tf.labels.identity import SplitRecord
from ssn_tf.labels.schema import inside, outside
from ssn_tf.scoring.ranking import Ranking, most_kept
from ssn_tf.scoring.results import Results
from ssn_tf.scoring.selection import Selection
from ssn_tf.scoring.thresholds import Curve

FindEvents = Callable[[VideoRecord], Iterable[Event]]

_MOST_DETECTIONS, _FEWEST_OF_A_VIDEO = 200_000, 100  # Held in memory at once.


@dataclasses.dataclass(frozen=True)
class Validation:
    videos: Sequence[VideoRecord]

    def within(self, most_snippets: int) -> "Validation":
        """A fixed random choice of whole videos, which has an action if any video has."""
        videos = [self.videos[n] for n in np.random.default_rng(0).permutation(len(self.videos))]
        counts = np.cumsum([video.source.snippets for video in videos])
        with_action = next((n for n, video in enumerate(videos) if video.labels.actions), 0)
        return Validation(videos[: max(with_action + 1, int(np.sum(counts <= most_snippets)))])

    def select(self, find: FindEvents, mode: str) -> Selection:
        """With the best detections that can be judged, and no thresholds yet."""
        found, unlabelled = {}, {}
        for video in self.videos:
            spans, most = video.labels.labelled, self._most(video)
            detections = list(find(video)) if spans else find(video)
            found[video.name] = Ranking(inside(spans, detections)).best(most)
            if spans:
                unlabelled[video.name] = Ranking(outside(spans, detections)).best(most)
        return Selection(
            [video.labels for video in self.videos],
            found,
            mode=mode,
            durations_s={video.name: video.source.duration_s for video in self.videos},
            gaps_s={video.name: video.gaps_s for video in self.videos},
            unlabelled=unlabelled,
        )

    def results(self, chosen: Selection, curve: Curve) -> Results:
        """As `detect` would write them, with a model that had learnt from none of these videos."""
        events = {name: list(found) for name, found in chosen.events.items()}
        split = SplitRecord([], [video.identity for video in self.videos])
        results = Results(events, chosen.mode, dict(chosen.thresholds), split=split, curve=curve)
        results.relations = chosen.relations
        results.files.update(chosen.files)
        for video in self.videos:
            results.add(video.name, video.source.duration_s, video.gaps_s, video.identity)
            results.add_tail(video.name, Ranking(chosen.found[video.name]), self._most(video))
        for name, tail in (results.tail or {}).items():
            tail += chosen.unlabelled.get(name, ())
        return results

    def _most(self, video: VideoRecord) -> int:
        share = max(_FEWEST_OF_A_VIDEO, _MOST_DETECTIONS // len(self.videos))
        return min(share, most_kept(video.source.duration_s))
