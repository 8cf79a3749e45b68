"""Runs a plan's steps in turn, and makes a run of the result."""

import collections
import dataclasses
import functools
import itertools
from collections.abc import Callable
from typing import cast

import numpy as np

from ssn_tf.data.corpus import Corpus
from ssn_tf.data.footage import Footage
from ssn_tf.model.network import SSN
from ssn_tf.model.run import Run
from ssn_tf.training.calibration import Calibration
from ssn_tf.training.dense import train_dense
from ssn_tf.training.folder import RunFolder
from ssn_tf.training.memory import keep_freed_memory
from ssn_tf.training.plan import Plan
from ssn_tf.training.proposing import make_proposals
from ssn_tf.training.sparse import Lesson, train_sparse
from ssn_tf.training.team import Team
from ssn_tf.training.validator import Validator
from ssn_tf.training.workshop import Workshop
from ssn_tf.video.feature_files import FeatureFile
from ssn_tf.video.sampling import Sampling
from ssn_tf.video.snippets import make_snippets

_EXAMPLE_SNIPPETS = 64


@dataclasses.dataclass(frozen=True)
class Trained:
    """A model whose fusion and thresholds are still to be chosen."""

    plan: Plan
    model: SSN
    validator: Callable[[], Validator]  # It encodes the validation videos, so only the chief asks.

    def as_run(self, chosen: Calibration) -> Run:
        plan, model = self.plan, self.model.fused(chosen.fusion)
        corpus, snippets = plan.corpus, _example_snippets(plan.corpus, model.streams)
        readout = model.readout(
            corpus.classes, corpus.sampling.grid, plan.geometry, plan.candidates
        )
        footage = Footage.of(corpus.training, corpus.validation) if model.encoders else Footage()
        return Run(
            model,
            corpus.sampling,
            readout,
            chosen.thresholds,
            snippets,
            footage,
            corpus.split_record,
        )


def train(plan: Plan, folder: RunFolder, team: Team | None = None) -> Trained:
    """Actionness, TAG, the sparse step and the dense step: those that the plan has, and are due."""
    keep_freed_memory()
    shop = Workshop(plan, folder, team or Team.alone())
    if "sparse" not in plan.recipe.training:
        inputs = shop.frozen_inputs
    else:
        proposals = make_proposals(shop)
        model, inputs = train_sparse(shop, Lesson.ssn(plan), proposals.of, proposals.id)
        if "dense" not in plan.recipe.training:
            validator = functools.partial(Validator, plan, model, shop.store(model), proposals.of)
            if tag := proposals.actionness:
                model = SSN(model.encoders + tag.encoders, model.branches, (), tag.branches)
            return Trained(plan, model, validator)
    model = train_dense(shop, inputs)
    return Trained(plan, model, functools.partial(Validator, plan, model, shop.store(model)))


def _example_snippets(corpus: Corpus, streams: tuple[str, ...]) -> np.ndarray:
    """Consecutive snippets, or rows of features, that run a little past the end of an action."""
    clip = next(clip for clip in corpus.validation + corpus.training if len(clip.actions))
    stop = max(_EXAMPLE_SNIPPETS, int(clip.actions.spans[:, 1].min()) + _EXAMPLE_SNIPPETS // 4)
    if isinstance(clip.source, FeatureFile):
        return clip.source[stop - _EXAMPLE_SNIPPETS : stop]
    samples = itertools.islice(clip.shard.read(flow="flow" in streams), stop)
    snippets = make_snippets(samples, cast(Sampling, corpus.sampling), streams)
    return np.stack([own.pixels for own in collections.deque(snippets, _EXAMPLE_SNIPPETS)])
