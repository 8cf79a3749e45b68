"""The dense step: the causal block and the heads learn from a frozen encoder's features."""

import collections
import dataclasses
import itertools
import logging
from pathlib import Path

import keras
import numpy as np

from ssn_tf.core.errors import require
from ssn_tf.core.files import sha256
from ssn_tf.core.geometry import LONGEST_CANDIDATE, Geometry
from ssn_tf.data.corpus import Corpus
from ssn_tf.data.features import FeatureCache
from ssn_tf.data.windows import WindowSampler
from ssn_tf.deploy.graphs import encoder_function
from ssn_tf.model.causal import CausalBlock
from ssn_tf.model.encoders import load_encoder
from ssn_tf.model.heads import Heads
from ssn_tf.model.network import SSN, Branch
from ssn_tf.model.stpp import STPP
from ssn_tf.training.loop import fit, mirrored_strategy
from ssn_tf.training.memory import keep_freed_memory
from ssn_tf.training.recipe import Recipe
from ssn_tf.training.validator import Validator
from ssn_tf.video.snippets import make_snippets

log = logging.getLogger(__name__)

_MOST_VIEWS = 4
_SNIPPETS_FOR_VIEWS = 40_000  # A set is given extra views until it has about this many.
_FEWEST_STEPS, _STEPS_PER_ACTION = 600, 4
_EXAMPLE_SNIPPETS = 64


@dataclasses.dataclass(frozen=True)
class Plan:
    """A recipe, with what it left open chosen for a corpus."""

    recipe: Recipe
    corpus: Corpus
    geometry: Geometry
    views: int
    steps: int

    @classmethod
    def make(cls, recipe: Recipe, corpus: Corpus) -> "Plan":
        grid, lengths, look_ahead = corpus.sampling.grid, corpus.action_lengths, None
        longest_s = grid.seconds(float(LONGEST_CANDIDATE))
        if recipe.look_ahead_s is not None:
            require(
                recipe.look_ahead_s <= longest_s, f"--look_ahead_s can be {longest_s:g} at most."
            )
            look_ahead = max(1, round(grid.snippets(recipe.look_ahead_s)))
        if too_long := np.count_nonzero(lengths > LONGEST_CANDIDATE):
            log.warning(
                f"{too_long} actions last over {longest_s:g} s, the most that can be found at "
                "this rate. Check their labels, or lower --snippet_rate."
            )
        snippets = sum(clip.shard.snippets for clip in corpus.training)
        return cls(
            recipe,
            corpus,
            Geometry.for_actions(lengths, look_ahead),
            recipe.views or max(1, min(_MOST_VIEWS, _SNIPPETS_FOR_VIEWS // snippets)),
            recipe.steps or max(_FEWEST_STEPS, _STEPS_PER_ACTION * len(lengths)),
        )

    @property
    def choices(self) -> dict[str, float]:
        """The flags that would give this plan."""
        look_ahead_s = self.corpus.sampling.grid.seconds(float(self.geometry.look_ahead))
        return {"look_ahead_s": round(look_ahead_s, 4), "views": self.views, "steps": self.steps}


def build_model(plan: Plan, weights: Path) -> SSN:
    recipe, size, branches = plan.recipe, plan.corpus.sampling.image_size, []
    keras.utils.set_random_seed(recipe.seed)
    for stream in recipe.streams:
        encoder = load_encoder(recipe.encoder, weights, size, f"{stream}_encoder")
        encoder.trainable = False
        causal = CausalBlock(recipe.channels, recipe.dilations, name="causal")
        heads = Heads(len(plan.corpus.classes), name="heads")
        stpp = STPP(plan.geometry.look_ahead, name="stpp")
        branches.append(Branch(encoder, causal, stpp, heads, name=stream))
    return SSN(branches, [1 / len(branches)] * len(branches))


def train_dense(
    plan: Plan, weights: Path, features: Path, checkpoints: Path, logs: Path
) -> Validator:
    """Returns the trained model, whose fusion is still to be chosen, in its validator."""
    recipe, corpus = plan.recipe, plan.corpus
    keep_freed_memory()
    strategy = mirrored_strategy()
    with strategy.scope():
        model = build_model(plan, weights)

    encoder_id = f"{recipe.encoder} {sha256(weights)}"
    cache = FeatureCache(features, encoder_id, corpus.sampling, recipe.streams, recipe.seed)
    training = [clip.shard for clip in corpus.training]
    wanted = [(clip.shard, 0) for clip in corpus.validation]
    wanted += itertools.product(training, range(plan.views))
    encode = encoder_function(model)
    cache.fill(wanted, lambda snippets: encode(snippets)["features"].numpy())

    means, deviations = map(model.by_stream, cache.statistics(training))
    for branch, mean, deviation in zip(model.branches, means, deviations, strict=True):
        branch.mean.assign(mean)
        # The floor keeps a channel that is nearly dead in training from exploding later.
        branch.scale.assign(1 / (deviation + 0.1 * deviation.mean() + 1e-3))

    sampler = WindowSampler(
        corpus.training, cache, plan.views, plan.geometry, recipe.dropout, recipe.seed
    )
    fit(strategy, model, sampler.dataset, recipe, plan.steps, checkpoints, logs)
    return Validator(model, corpus, cache, plan.geometry)


def example_snippets(corpus: Corpus, streams: tuple[str, ...]) -> np.ndarray:
    """Consecutive snippets that run a little past the end of an action."""
    clip = next(clip for clip in corpus.validation + corpus.training if len(clip.actions))
    stop = max(_EXAMPLE_SNIPPETS, int(clip.actions.spans[:, 1].min()) + _EXAMPLE_SNIPPETS // 4)
    snippets = make_snippets(itertools.islice(clip.shard.read(), stop), corpus.sampling, streams)
    return np.stack([own.pixels for own in collections.deque(snippets, _EXAMPLE_SNIPPETS)])
