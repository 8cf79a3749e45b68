"""The one rule for "the same video", and the record of those that a model has seen.

1. Files with one content id are the same video.
2. If both have a trace, it decides. So a re-encoded copy is recognised under any name.
3. Otherwise the labels are all there is. Two different files need the same name and two of the same
   starts. If a file is not at hand, its name will do, or two or more starts that all agree.
"""

import collections
import dataclasses
import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from ssn_tf.core.errors import listing, log
from ssn_tf.core.io import fingerprint
from ssn_tf.labels.schema import TRAINING, VALIDATION, LabelledVideo
from ssn_tf.video.trace import parse_trace

_STARTS_RECORDED, _FEWEST_STARTS = 6, 2
_SAME_START_S = 0.1
_SAME_LENGTH = 3  # In snippets. A copy at another frame rate ends a little sooner or later.
_SAME_TRACE = 0.85  # A correlation.


@dataclasses.dataclass(frozen=True)
class Identity:
    """What is known of a video. It goes wherever the model does, so it shows no name."""

    content_id: str | None = None
    trace: str | None = None
    name_id: str | None = None  # A hash of its name in the labels.
    starts_s: Sequence[float] = ()  # Of its first actions.

    def labelled(self, video: LabelledVideo) -> "Identity":
        starts_s = sorted(round(action.start_s, 2) for action in video.actions)[:_STARTS_RECORDED]
        return dataclasses.replace(self, name_id=name_id(video.name), starts_s=starts_s)


UNSEEN = Identity()  # Of a video whose file is not at hand.


def name_id(name: str) -> str:
    return fingerprint(name.casefold())


class KnownVideos:
    """Finds, among many, those that are the same video as another."""

    def __init__(self, identities: Sequence[Identity]) -> None:
        self._identities = identities
        self._sharing = collections.defaultdict[object, list[int]](list)
        self._traced = collections.defaultdict[int, dict[int, np.ndarray]](dict)  # By length.
        for number, identity in enumerate(identities):
            for key in _keys(identity):
                self._sharing[key].append(number)
            if identity.trace:
                snippets, sums = parse_trace(identity.trace)
                self._traced[snippets][number] = sums
        self._shapes = functools.cache(self._shapes_of_length)

    def same_as(self, video: Identity) -> set[int]:
        """By their place."""
        alike = {number for key in _keys(video) for number in self._sharing.get(key, ())}
        found = {number for number in alike if _agree(self._identities[number], video)}
        return found | (self._traced_alike(video.trace) if video.trace else set())

    def _traced_alike(self, trace: str) -> set[int]:
        (snippets, sums), found = parse_trace(trace), set()
        for length in range(snippets - _SAME_LENGTH, snippets + _SAME_LENGTH + 1):
            if others := self._traced.get(length):
                moments = min(len(sums), len(next(iter(others.values()))))
                correlations = self._shapes(length, moments) @ _shape(sums[:moments])
                found |= set(np.array(list(others))[correlations > _SAME_TRACE].tolist())
        return found

    def _shapes_of_length(self, snippets: int, moments: int) -> np.ndarray:
        return np.stack([_shape(sums[:moments]) for sums in self._traced[snippets].values()])


def _keys(identity: Identity) -> list[object]:
    starts_s = tuple(identity.starts_s) if len(identity.starts_s) >= _FEWEST_STARTS else None
    return list(filter(None, [identity.content_id, identity.name_id, starts_s]))


def _agree(known: Identity, video: Identity) -> bool:
    """Rules 1 and 3, for two that have one of their `_keys` in common."""
    if known.content_id and known.content_id == video.content_id:
        return True
    if known.trace and video.trace:
        return False
    if not (known.content_id and video.content_id):
        return True
    distances_s = abs(np.subtract.outer(np.unique(known.starts_s), video.starts_s))
    shared_starts = int((distances_s < _SAME_START_S).any(axis=1).sum())
    return known.name_id == video.name_id and shared_starts >= _FEWEST_STARTS


def _shape(sums: np.ndarray) -> np.ndarray:
    """Flat, about its mean over time, and of length 1."""
    changes = (sums - sums.mean(axis=0)).ravel()
    return changes / max(float(np.linalg.norm(changes)), 1e-9)


def with_twins(
    videos: Sequence[LabelledVideo], files: Mapping[str, Identity]
) -> list[LabelledVideo]:
    """Gives each video that is the same as an earlier one its `twin_of`, and names them."""
    identities = [files.get(video.name, UNSEEN) for video in videos]
    known, marked = KnownVideos(identities), list[LabelledVideo]()
    for number, (video, identity) in enumerate(zip(videos, identities, strict=True)):
        if (first := min(known.same_as(identity), default=number)) < number:
            video = dataclasses.replace(video, twin_of=marked[first].twin_of or marked[first].name)
        marked.append(video)
    if twins := [f"{video.twin_of} and {video.name}" for video in marked if video.twin_of]:
        log.warning(
            f"These are one video under two names, so neither is scored by a model that has "
            f"learnt from the other: {listing(twins)}."
        )
    return marked


@dataclasses.dataclass(frozen=True)
class SplitRecord:
    """Which videos a model learnt from, and which were held out."""

    training: Sequence[Identity]
    validation: Sequence[Identity]

    def to_json(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    @classmethod
    def from_json(cls, saved: Mapping[str, Any] | None) -> "SplitRecord | None":
        def identities(entries: Any) -> list[Identity]:
            if isinstance(entries, list):
                return [Identity(**entry) for entry in entries]
            return [  # Format 2 had them by name, with their groups.
                Identity(entry["content_id"], None, name_id(name), entry["starts_s"])
                for name, entry in entries.items()
            ]

        return cls(identities(saved[TRAINING]), identities(saved[VALIDATION])) if saved else None

    def subsets(
        self, videos: Iterable[LabelledVideo], files: Mapping[str, Identity]
    ) -> dict[str, str]:
        """Which of the two each video was in, by name. Those that are new are left out."""
        return {
            video.name: TRAINING if min(same) < len(self.training) else VALIDATION
            for video in videos
            if (same := self._known.same_as(files.get(video.name, UNSEEN).labelled(video)))
        }

    def means(self, video: LabelledVideo, file: Identity) -> bool | None:
        """Whether these labels are that file's, if the model has seen a file by their name."""
        if (number := self._named.get(name_id(video.name))) is None:
            return None
        return number in self._known.same_as(file if file.content_id else file.labelled(video))

    @functools.cached_property
    def _known(self) -> KnownVideos:
        return KnownVideos([*self.training, *self.validation])

    @functools.cached_property
    def _named(self) -> dict[str | None, int]:
        identities = enumerate([*self.training, *self.validation])
        return {each.name_id: number for number, each in identities if each.content_id}
