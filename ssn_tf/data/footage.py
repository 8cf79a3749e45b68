"""The shards and labels that a run learnt from, which `export` calibrates and scores with."""

import contextlib
import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ssn_tf.core.errors import InputError
from ssn_tf.core.grid import without_gaps
from ssn_tf.core.remote import Place, place
from ssn_tf.data.corpus import Clip
from ssn_tf.data.records import Shard
from ssn_tf.labels.labels import Action, LabelledVideo, Span
from ssn_tf.labels.split import SplitRecord
from ssn_tf.video.sampling import Sampling
from ssn_tf.video.snippets import Snippet, make_snippets


@dataclasses.dataclass(frozen=True)
class LabelledShard:
    name: str
    shard: Shard
    actions: tuple[Action, ...]
    labelled: Span | None

    def snippets(self, sampling: Sampling, streams: Sequence[str]) -> Iterator[Snippet]:
        return make_snippets(self.shard.read(sampling.flow), sampling, streams)


@dataclasses.dataclass(frozen=True)
class Footage:
    training: Sequence[LabelledShard] = ()
    validation: Sequence[LabelledShard] = ()

    @classmethod
    def of(cls, *subsets: Iterable[Clip]) -> "Footage":
        return cls(
            *(
                [
                    LabelledShard(
                        own.labels.name, own.shard, own.labels.actions, own.labels.labelled
                    )
                    for own in clips
                ]
                for clips in subsets
            )
        )

    @property
    def split_record(self) -> SplitRecord | None:
        """For a run of format 1, which has no other record of its split."""
        subsets = (
            [(LabelledVideo(video.name, video.actions), video.shard.content_id) for video in videos]
            for videos in (self.training, self.validation)
        )
        return SplitRecord.of(*subsets) if self.training else None

    @property
    def missing(self) -> Place | None:
        """The first shard that cannot be read from here."""
        for path in (own.shard.path for own in (*self.training, *self.validation)):
            with contextlib.suppress(InputError, OSError):
                if path.is_file():
                    continue
            return path
        return None

    def training_snippets(
        self, count: int, sampling: Sampling, streams: Sequence[str]
    ) -> list[np.ndarray]:
        """Every other one is from an action, where the motion is largest."""
        rng, snippets = np.random.default_rng(0), []
        actions = [(own.shard, action) for own in self.training for action in own.actions]
        for number in range(count):
            if number % 2:
                shard = self.training[int(rng.integers(len(self.training)))].shard
                index = int(rng.uniform(0, shard.snippets))
            else:
                shard, action = actions[rng.integers(len(actions))]
                moment_s = rng.uniform(action.start_s, action.end_s)
                index = int(without_gaps(sampling.grid.snippets(np.array(moment_s)), shard.gaps))
            pair = np.clip([index - 1, index], 0, shard.snippets - 1).tolist()
            *_, last = make_snippets(shard.read_at(pair, sampling.flow), sampling, streams)
            snippets.append(last.pixels)
        return snippets

    def to_json(self, run: Place) -> dict[str, Any]:
        """Shards inside the run are named from there, so that they move with it."""

        def spelt(path: Place) -> str:
            return path.resolve().as_posix() if isinstance(path, Path) else path.url.rstrip("/")

        def entry(own: LabelledShard) -> dict[str, Any]:
            path = spelt(own.shard.path).removeprefix(f"{spelt(run)}/")
            actions = list(map(dataclasses.astuple, own.actions))
            return own.shard.to_json() | {
                "path": path,
                "actions": actions,
                "labelled": own.labelled,
            }

        return {
            subset: {own.name: entry(own) for own in videos}
            for subset, videos in vars(self).items()
        }

    @classmethod
    def from_json(cls, saved: dict[str, Any], run: Place) -> "Footage":
        def video(name: str, entry: dict[str, Any]) -> LabelledShard:
            path = place(entry["path"])
            is_inside = isinstance(path, Path) and not path.is_absolute()
            shard = Shard.from_json(run / entry["path"] if is_inside else path, entry)
            actions = tuple(Action(*own) for own in entry["actions"])
            return LabelledShard(name, shard, actions, entry["labelled"])

        return cls(
            **{key: [video(*own) for own in videos.items()] for key, videos in saved.items()}
        )
