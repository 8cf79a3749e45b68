"""How well spans cover the labelled actions, whatever their class: average recall of proposals."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from ssn_tf.core.segments import Event, iou, spans_of
from ssn_tf.scoring.matching import Found, Truth
from ssn_tf.scoring.metrics import PROTOCOL_TIOUS

RECALL_TIOUS = PROTOCOL_TIOUS["activitynet"]

_POINTS = 100


@dataclasses.dataclass(frozen=True)
class Recall:
    """Recall averaged over tIoU (AR), against the average number of proposals a video (AN)."""

    most: int
    curve: np.ndarray  # [_POINTS]: at each hundredth of `most`.
    of_each_videos_best: float  # With at most `most` of every video, and not on average.

    @property
    def at(self) -> dict[float, float]:
        """AR@AN, at a quarter, a half and all of `most`."""
        return {
            self.most * point / _POINTS: float(self.curve[point - 1]) for point in (25, 50, 100)
        }

    @property
    def auc(self) -> float:
        return float((self.curve[1:] + self.curve[:-1]).sum() / 2 / _POINTS)


def average_recall(
    truth: Truth, found: Found, most: int, tious: Sequence[float] = RECALL_TIOUS
) -> Recall:
    """Follows ActivityNet's evaluator: every video keeps the same share of its proposals.

    As there, the proposals of a video without actions lower that share, and the video does not
    count otherwise. `truth` must have an action.
    """
    ranked = {video: _ranked(found.get(video, ())) for video in truth if truth[video]}
    budget = most * float(len(ranked))
    share = budget / max(1, sum(len(found.get(video, ())) for video in truth))
    kept = {video: min(int(len(own) * share), len(own)) for video, own in ranked.items()}
    shares = np.arange(1, _POINTS + 1) / _POINTS * (budget / max(1, sum(kept.values())))
    recalled = []
    for video, spans in ranked.items():
        counts = np.minimum((kept[video] * shares).astype(int), kept[video])
        counts = np.append(counts, min(most, len(spans)))
        overlaps = iou(spans_of(truth[video])[:, None], spans[: counts.max()])
        best = np.maximum.accumulate(np.pad(overlaps, [(0, 0), (1, 0)]), axis=1)[:, counts]
        recalled.append((best[..., None] >= np.array(tious)).mean(axis=-1))
    *curve, of_best = np.concatenate(recalled).mean(axis=0)
    return Recall(most, np.array(curve), float(of_best))


def _ranked(events: Sequence[Event]) -> np.ndarray:
    """With the evaluator's own sort, which is not stable: ties show in the AUC's sixth decimal."""
    return spans_of(events)[np.argsort([event.score for event in events])[::-1]]
