"""How a data set fills in the settings that were left open."""

import dataclasses
import math
from typing import NamedTuple

import numpy as np

from ssn_tf.core.anchors import LONGEST_CANDIDATE, AnchorGrid
from ssn_tf.core.errors import log, require
from ssn_tf.core.pyramid import CONTEXT, Pyramid
from ssn_tf.data.cache import View
from ssn_tf.data.dataset import Dataset
from ssn_tf.model.backbones import BACKBONES
from ssn_tf.runtime.layout import Candidates
from ssn_tf.training.config import WHOLE_PICTURE_STREAMS, TrainConfig
from ssn_tf.video.sampling import SUBJECT, Sampling

_MOST_VIEWS = 4
_SNIPPETS_FOR_VIEWS = 40_000  # A set is given extra views until it has about this many.
_FEWEST_STEPS, _STEPS_PER_ACTION = 600, 4
_FEWEST_FEATURES_FOR_DROPOUT = 64


class _Defaults(NamedTuple):
    dilations: tuple[int, ...]
    weight_decay: float
    dropout: float
    candidates: int  # In each window.
    unnoticed_s: float  # A look-ahead this short is taken even if a shorter one would do.


_WITH_FRAMING = _Defaults((1, 2, 4, 8), 1.0, 0.6, 64, 0.45)  # Chosen by cross-validation.
_OTHERWISE = _Defaults((1, 2, 4), 0.05, 0.5, 128, 0.0)


@dataclasses.dataclass(frozen=True)
class Plan:
    config: TrainConfig
    dataset: Dataset
    anchors: AnchorGrid
    views: int
    steps: int
    dropout: float
    dilations: tuple[int, ...]
    weight_decay: float
    candidates_per_window: int

    @classmethod
    def make(cls, config: TrainConfig, dataset: Dataset) -> "Plan":
        snippets = sum(video.source.snippets for video in dataset.training)
        views = config.views or max(1, min(_MOST_VIEWS, _SNIPPETS_FOR_VIEWS // snippets))
        defaults = _WITH_FRAMING if _has_framing(dataset) else _OTHERWISE
        dropout, backbone = defaults.dropout, BACKBONES[config.encoder]
        if shape := dataset.sampling.image_shape(()):
            require(
                shape[0] >= backbone.smallest_image,
                f"{config.encoder} needs an --image_size of at least {backbone.smallest_image}.",
            )
        else:
            views = 1
            dropout *= dataset.feature_size >= _FEWEST_FEATURES_FOR_DROPOUT
        steps = config.steps or max(_FEWEST_STEPS, _STEPS_PER_ACTION * len(dataset.actions))
        dropout = dropout if config.dropout is None else config.dropout
        decay = defaults.weight_decay if config.weight_decay is None else config.weight_decay
        dense = steps, dropout, config.dilations or defaults.dilations, decay, defaults.candidates
        return cls(config, dataset, _anchors(config, dataset, defaults.unnoticed_s), views, *dense)

    @property
    def modalities(self) -> tuple[str, ...]:
        can_follow = self.config.training == ("dense",) and _has_framing(self.dataset)
        usual = (*WHOLE_PICTURE_STREAMS, *[SUBJECT] * can_follow)
        return self.dataset.sampling.modalities(self.config.streams or usual)

    @property
    def near_views(self) -> list[View]:
        return [View("near", number) for number in range(self.views)]

    @property
    def wide_views(self) -> list[View]:
        return [View("wide", number) for number in range(self.views) if SUBJECT in self.modalities]

    @property
    def pyramid(self) -> Pyramid:
        edge = math.ceil(self.dataset.sampling.grid.snippets(self.config.edge_s) - 1e-6)
        return Pyramid(self.config.pyramid, self.config.context, edge)

    @property
    def candidates(self) -> Candidates:
        """What the finished model scores offline."""
        if "dense" in self.config.training:
            return "grid"
        return "sliding" if self.config.proposal_file else self.config.proposals

    @property
    def choices(self) -> dict[str, object]:
        """The flags that would give this plan."""
        look_ahead_s = self.dataset.sampling.grid.seconds(float(self.anchors.look_ahead))
        names = (
            ("steps", "dropout", "dilations", "weight_decay") if self.candidates == "grid" else ()
        )
        dense = {name: getattr(self, name) for name in names}
        folds, has_pictures = self.dataset.split.folds, self.dataset.sampling.image_shape(())
        return {
            **({"streams": self.config.streams or self.modalities} if has_pictures else {}),
            "look_ahead_s": round(look_ahead_s, 4),
            "views": self.views,
            "folds": folds,
            **dense,
        }


def _has_framing(dataset: Dataset) -> bool:
    return isinstance(dataset.sampling, Sampling) and dataset.sampling.framing


def _anchors(config: TrainConfig, dataset: Dataset, unnoticed_s: float) -> AnchorGrid:
    grid, lengths, look_ahead = dataset.sampling.grid, np.diff(dataset.actions.spans).ravel(), None
    limit_s = grid.seconds(float(LONGEST_CANDIDATE))
    for name in ("look_ahead_s", "longest_s"):
        require(
            (getattr(config, name) or 0) <= limit_s,
            f"--{name} can be {limit_s:g} at most, at this --snippet_rate.",
        )
    limit = max(1.0, grid.snippets(config.longest_s or limit_s))
    if "dense" in config.training and (too_long := np.count_nonzero(lengths > limit)):
        remedy = "raise --longest_s" if config.longest_s else "lower --snippet_rate"
        log.warning(
            f"{too_long} actions last over {grid.seconds(limit):g} s, the longest candidate, and "
            f"may be missed. If their labels are right and they matter, {remedy}."
        )
    lengths = np.maximum(lengths, _shortest_usual(dataset))
    if config.look_ahead_s is not None:
        look_ahead = max(1, round(grid.snippets(config.look_ahead_s)))
    elif "dense" not in config.training:  # The paper does not cut the ending stage short.
        look_ahead = math.ceil(AnchorGrid.for_actions(lengths, limit=limit).longest * CONTEXT)
    anchors = AnchorGrid.for_actions(lengths, look_ahead, limit, grid.snippets(unnoticed_s))
    if config.shortest_s is None:
        return anchors
    longest_s = grid.seconds(anchors.longest)
    require(config.shortest_s <= longest_s, f"--shortest_s can be {longest_s:g} at most.")
    shortest = min(max(1.0, grid.snippets(config.shortest_s)), anchors.longest)
    return dataclasses.replace(anchors, shortest=shortest)


def _shortest_usual(dataset: Dataset) -> float:
    """Leaves out each class's shortest twentieth, which regression can still reach.

    Short candidates are so many that those for a few stray labels crowd out the others in training.
    """
    actions = dataset.actions
    by_class = (np.diff(actions.spans[actions.classes == label]) for label in set(actions.classes))
    return min(float(np.percentile(lengths, 5, method="lower")) for lengths in by_class)
