"""A recipe, with what it left open chosen for a corpus."""

import dataclasses
import math

import numpy as np

from ssn_tf.core.errors import require
from ssn_tf.core.geometry import LONGEST_CANDIDATE, Geometry
from ssn_tf.core.log import log
from ssn_tf.core.pyramid import CONTEXT, Pyramid
from ssn_tf.core.segments import Segments
from ssn_tf.data.corpus import Corpus
from ssn_tf.runtime.readout import Candidates
from ssn_tf.training.recipe import Recipe
from ssn_tf.video.feature_files import FEATURE_STREAM
from ssn_tf.video.sampling import Sampling

_MOST_VIEWS = 4
_SNIPPETS_FOR_VIEWS = 40_000  # A set is given extra views until it has about this many.
_FEWEST_STEPS, _STEPS_PER_ACTION = 600, 4
_DROPOUT, _FEWEST_FEATURES_FOR_DROPOUT = 0.5, 64


@dataclasses.dataclass(frozen=True)
class Plan:
    recipe: Recipe
    corpus: Corpus
    geometry: Geometry
    views: int
    steps: int
    dropout: float

    @classmethod
    def make(cls, recipe: Recipe, corpus: Corpus) -> "Plan":
        snippets = sum(clip.source.snippets for clip in corpus.training)
        views = recipe.views or max(1, min(_MOST_VIEWS, _SNIPPETS_FOR_VIEWS // snippets))
        dropout = _DROPOUT
        if isinstance(corpus.sampling, Sampling):
            require(
                corpus.sampling.image_size >= recipe.smallest_image,
                f"{recipe.encoder} needs an --image_size of at least {recipe.smallest_image}.",
            )
        else:
            views = 1
            dropout *= corpus.feature_size >= _FEWEST_FEATURES_FOR_DROPOUT
        return cls(
            recipe,
            corpus,
            _geometry(recipe, corpus),
            views,
            recipe.steps or max(_FEWEST_STEPS, _STEPS_PER_ACTION * len(corpus.action_lengths)),
            dropout if recipe.dropout is None else recipe.dropout,
        )

    @property
    def streams(self) -> tuple[str, ...]:
        is_video = isinstance(self.corpus.sampling, Sampling)
        return self.recipe.streams if is_video else (FEATURE_STREAM,)

    @property
    def pyramid(self) -> Pyramid:
        edge = math.ceil(self.corpus.sampling.grid.snippets(self.recipe.edge_s) - 1e-6)
        return Pyramid(self.recipe.pyramid, self.recipe.context, edge)

    @property
    def candidates(self) -> Candidates:
        """What the finished model scores offline."""
        if "dense" in self.recipe.training:
            return "grid"
        return "sliding" if self.recipe.proposal_file else self.recipe.proposals

    @property
    def choices(self) -> dict[str, float]:
        """The flags that would give this plan."""
        look_ahead_s = self.corpus.sampling.grid.seconds(float(self.geometry.look_ahead))
        dense = {"steps": self.steps, "dropout": self.dropout} if self.candidates == "grid" else {}
        return {"look_ahead_s": round(look_ahead_s, 4), "views": self.views, **dense}


def _geometry(recipe: Recipe, corpus: Corpus) -> Geometry:
    grid, lengths, look_ahead = corpus.sampling.grid, corpus.action_lengths, None
    limit_s = grid.seconds(float(LONGEST_CANDIDATE))
    for name in ("look_ahead_s", "longest_s"):
        require(
            (getattr(recipe, name) or 0) <= limit_s,
            f"--{name} can be {limit_s:g} at most, at this --snippet_rate.",
        )
    limit = max(1.0, grid.snippets(recipe.longest_s or limit_s))
    if "dense" in recipe.training and (too_long := np.count_nonzero(lengths > limit)):
        remedy = "raise --longest_s" if recipe.longest_s else "lower --snippet_rate"
        log.warning(
            f"{too_long} actions last over {grid.seconds(limit):g} s, the longest candidate, and "
            f"may be missed. If their labels are right and they matter, {remedy}."
        )
    lengths = np.maximum(lengths, _shortest_usual(corpus))
    if recipe.look_ahead_s is not None:
        look_ahead = max(1, round(grid.snippets(recipe.look_ahead_s)))
    elif "dense" not in recipe.training:  # The paper does not cut the ending stage short.
        look_ahead = math.ceil(Geometry.for_actions(lengths, limit=limit).longest * CONTEXT)
    geometry = Geometry.for_actions(lengths, look_ahead, limit)
    if recipe.shortest_s is None:
        return geometry
    longest_s = grid.seconds(geometry.longest)
    require(recipe.shortest_s <= longest_s, f"--shortest_s can be {longest_s:g} at most.")
    shortest = min(max(1.0, grid.snippets(recipe.shortest_s)), geometry.longest)
    return dataclasses.replace(geometry, shortest=shortest)


def _shortest_usual(corpus: Corpus) -> float:
    """Leaves out each class's shortest twentieth, which regression can still reach.

    Short candidates are so many that those for a few stray labels crowd out the others in training.
    """
    actions = Segments.concatenate([clip.actions for clip in corpus.training])
    by_class = (np.diff(actions.spans[actions.classes == own]) for own in set(actions.classes))
    return min(float(np.percentile(own, 5, method="lower")) for own in by_class)
