"""How a data set fills in the settings that were left open."""

import dataclasses
import math
from typing import NamedTuple

import numpy as np

from ssn_tf.core.anchors import LONGEST_CANDIDATE, AnchorGrid
from ssn_tf.core.bouts import BoutLimits
from ssn_tf.core.errors import log, require
from ssn_tf.core.pyramid import CONTEXT, Pyramid
from ssn_tf.core.relations import ONE_SOFTMAX, Relations
from ssn_tf.data.cache import View
from ssn_tf.data.dataset import Dataset
from ssn_tf.data.dense import Distortion
from ssn_tf.labels.relations import FoundRelations, find_relations
from ssn_tf.model.backbones import BACKBONES
from ssn_tf.runtime.layout import Candidates
from ssn_tf.training.config import WHOLE_PICTURE_STREAMS, TrainConfig
from ssn_tf.video.sampling import SUBJECT, Sampling

_MOST_VIEWS = 4
_SNIPPETS_FOR_VIEWS = 40_000  # A set is given extra views until it has about this many.
_FEWEST_STEPS = 600
_FEWEST_FEATURES_FOR_DROPOUT = 64
_MOST_LAYERS = 7
_LONGEST_WITH_STATES = (128, 384)  # Of the candidates. Longer ones slow training for a few actions.


class _Defaults(NamedTuple):
    layers: int  # The TCN's fewest.
    reach: float  # It gets more until it remembers this many of the long actions.
    weight_decay: float
    distortion: Distortion
    steps_per_action: int
    candidates: int  # In each window.
    unnoticed_s: float  # A look-ahead this short is taken even if a shorter one would do.


# Chosen by cross-validation.
_FOR_FRAMED_VIDEO = _Defaults(4, 0.8, 1.0, Distortion(0.6, 0.6, 1.22), 4, 64, 0.45)
_FOR_PLAIN_VIDEO = _Defaults(3, 0.4, 0.05, Distortion(0.5, 0.0, 1.22), 4, 128, 0.0)
_FOR_FEATURES = _Defaults(3, 1.5, 1.0, Distortion(0.6, 0.7, 1.5), 2, 64, 0.0)


@dataclasses.dataclass(frozen=True)
class Plan:
    config: TrainConfig
    dataset: Dataset
    anchors: AnchorGrid
    views: int
    steps: int
    distortion: Distortion
    dilations: tuple[int, ...]
    weight_decay: float
    candidates_per_window: int
    relations: Relations = ONE_SOFTMAX

    @classmethod
    def make(cls, config: TrainConfig, dataset: Dataset) -> "Plan":
        snippets = sum(video.source.snippets for video in dataset.training)
        views = config.views or max(1, min(_MOST_VIEWS, _SNIPPETS_FOR_VIEWS // snippets))
        defaults = _defaults(dataset)
        (dropout, blend, stretch), backbone = defaults.distortion, BACKBONES[config.encoder]
        if shape := dataset.sampling.image_shape(()):
            require(
                shape[0] >= backbone.smallest_image,
                f"{config.encoder} needs an --image_size of at least {backbone.smallest_image}.",
            )
        else:
            views = 1
            dropout *= dataset.feature_size >= _FEWEST_FEATURES_FOR_DROPOUT
        steps = config.steps or max(_FEWEST_STEPS, defaults.steps_per_action * len(dataset.actions))
        dropout = dropout if config.dropout is None else config.dropout
        decay = defaults.weight_decay if config.weight_decay is None else config.weight_decay
        blend = blend if config.blend is None else config.blend
        dilations = config.dilations or _dilations(dataset, defaults)
        dense = steps, Distortion(dropout, blend, stretch), dilations, decay, defaults.candidates
        anchors = _anchors(config, dataset, defaults.unnoticed_s)
        longest_s = dataset.sampling.grid.seconds(anchors.longest)
        require(
            (config.shortest_s or 0) <= longest_s, f"--shortest_s can be {longest_s:g} at most."
        )
        plan = cls(config, dataset, anchors, views, *dense)
        if "dense" in config.training:
            if text := str(found := _relations(config, dataset)):
                log.info(text)
            plan = dataclasses.replace(plan, relations=found.relations)
            plan._name_actions_out_of_reach()
        return plan

    def fold(self, index: int) -> "Plan":
        """With the anchors, relations and bouts of the other folds' labels alone.

        The network's shape and its look-ahead stay, since the folds' branches are joined.
        """
        dataset, look_ahead = self.dataset.fold(index), self.anchors.look_ahead
        anchors = _anchors(self.config, dataset, _defaults(dataset).unnoticed_s)
        anchors = dataclasses.replace(anchors, look_ahead=look_ahead, hold=self.anchors.hold)
        relations = _relations(self.config, dataset).relations
        return dataclasses.replace(self, dataset=dataset, anchors=anchors, relations=relations)

    def _name_actions_out_of_reach(self) -> None:
        actions, longest = self.dataset.actions, self.anchors.longest
        too_long = np.diff(actions.spans).ravel() > longest
        if bouts := self.bouts:
            too_long &= np.equal(bouts.pauses, 0)[actions.classes]
        if too_long.any():
            remedy = "lower --snippet_rate" if longest >= LONGEST_CANDIDATE else "raise --longest_s"
            longest_s = self.dataset.sampling.grid.seconds(longest)
            log.warning(
                f"{too_long.sum()} actions last over {longest_s:g} s, the longest candidate, and "
                f"may be missed. If their labels are right and they matter, {remedy}."
            )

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
    def bouts(self) -> BoutLimits | None:
        if "dense" not in self.config.training or not self.config.states:
            return None
        videos, classes = [video.actions for video in self.dataset.training], self.dataset.classes
        return BoutLimits.of(videos, len(classes), self.anchors.longest)

    @property
    def is_back_to_back(self) -> bool:
        """Whether classes that exclude each other fill most of the time."""
        labelled = sum(video.known_snippets for video in self.dataset.training)
        is_full = bool(np.diff(self.dataset.actions.spans).sum() > labelled / 2)
        return is_full and self.relations.exclusive and not self.relations.coinciding

    @property
    def choices(self) -> dict[str, object]:
        """The flags that would give this plan."""
        look_ahead_s = self.dataset.sampling.grid.seconds(float(self.anchors.look_ahead))
        dense = {name: getattr(self, name) for name in ("steps", "dilations", "weight_decay")}
        dense |= {"dropout": self.distortion.dropout, "blend": self.distortion.blend}
        folds, has_pictures = self.dataset.split.folds, self.dataset.sampling.image_shape(())
        return {
            **({"streams": self.config.streams or self.modalities} if has_pictures else {}),
            "look_ahead_s": round(look_ahead_s, 4),
            "views": self.views,
            "folds": folds,
            **(dense if self.candidates == "grid" else {}),
        }


def _has_framing(dataset: Dataset) -> bool:
    return isinstance(dataset.sampling, Sampling) and dataset.sampling.framing


def _defaults(dataset: Dataset) -> _Defaults:
    if not isinstance(dataset.sampling, Sampling):
        return _FOR_FEATURES
    return _FOR_FRAMED_VIDEO if dataset.sampling.framing else _FOR_PLAIN_VIDEO


def _dilations(dataset: Dataset, defaults: _Defaults) -> tuple[int, ...]:
    """They double, so a causal TCN of n layers remembers 2 ** (n + 1) - 2 snippets."""
    reach = defaults.reach * np.percentile(np.diff(dataset.actions.spans), 90)
    layers = np.clip(math.ceil(math.log2(reach + 2)) - 1, defaults.layers, _MOST_LAYERS)
    return tuple(2**layer for layer in range(layers))


def _relations(config: TrainConfig, dataset: Dataset) -> FoundRelations:
    videos = [video.learnt for video in dataset.training]
    return find_relations(videos, dataset.classes, config.coinciding)


def _anchors(config: TrainConfig, dataset: Dataset, unnoticed_s: float) -> AnchorGrid:
    grid, lengths, look_ahead = dataset.sampling.grid, np.diff(dataset.actions.spans).ravel(), None
    limit_s = grid.seconds(float(LONGEST_CANDIDATE))
    for name in ("look_ahead_s", "longest_s"):
        require(
            (getattr(config, name) or 0) <= limit_s,
            f"--{name} can be {limit_s:g} at most, at this --snippet_rate.",
        )
    limit = max(1.0, grid.snippets(config.longest_s or limit_s))
    if "dense" in config.training and config.states and not config.longest_s:
        typical, rare = np.percentile(lengths, [50, 99])
        limit = min(limit, max(np.clip(2 * rare, *_LONGEST_WITH_STATES), 3 * typical))
    lengths = np.maximum(lengths, _shortest_usual(dataset))
    if config.look_ahead_s is not None:
        look_ahead = max(1, round(grid.snippets(config.look_ahead_s)))
    elif "dense" not in config.training:  # The paper does not cut the ending stage short.
        look_ahead = math.ceil(AnchorGrid.for_actions(lengths, limit=limit).longest * CONTEXT)
    anchors = AnchorGrid.for_actions(lengths, look_ahead, limit, grid.snippets(unnoticed_s))
    if config.shortest_s is None:
        return anchors
    shortest = min(max(1.0, grid.snippets(config.shortest_s)), anchors.longest)
    return dataclasses.replace(anchors, shortest=shortest)


def _shortest_usual(dataset: Dataset) -> float:
    """Leaves out each class's shortest twentieth, which regression can still reach.

    Short candidates are so many that those for a few stray labels crowd out the others in training.
    """
    actions = dataset.actions
    by_class = (np.diff(actions.spans[actions.classes == label]) for label in set(actions.classes))
    return min(float(np.percentile(lengths, 5, method="lower")) for lengths in by_class)
