"""The proposals of the sparse step: from TAG, sliding windows or a file."""

import dataclasses
from collections.abc import Callable
from pathlib import Path

import numpy as np
import tensorflow as tf

from ssn_tf.core.files import appearing_whole, fingerprint, sha256
from ssn_tf.core.grid import with_gaps, without_gaps
from ssn_tf.core.lazy import Computed
from ssn_tf.core.log import log
from ssn_tf.core.progress import progress
from ssn_tf.core.proposals import sliding_windows, tag_proposals
from ssn_tf.core.segments import Event
from ssn_tf.data.corpus import Clip
from ssn_tf.model.network import SSN
from ssn_tf.scoring.recall import average_recall
from ssn_tf.scoring.results import UNLABELLED, read_proposals, write_proposals
from ssn_tf.training.sparse import Lesson, train_sparse
from ssn_tf.training.workshop import Workshop

_PROPOSALS_FOR_RECALL = 200


@dataclasses.dataclass(frozen=True)
class Proposals:
    of: Callable[[Clip], np.ndarray]  # Spans [N, 2] on the grid.
    id: object  # Changes when they would.
    actionness: SSN | None = None


def make_proposals(shop: Workshop) -> Proposals:
    recipe, corpus, longest = shop.plan.recipe, shop.plan.corpus, shop.plan.geometry.longest
    grid = corpus.sampling.grid
    if path := recipe.proposal_file:
        spans_s = read_proposals(path, [clip.labels.name for clip in corpus.clips])
        return Proposals(
            lambda clip: without_gaps(grid.snippets(spans_s[clip.labels.name]), clip.source.gaps),
            sha256(path),
        )
    windows = Proposals(
        lambda clip: sliding_windows(clip.source.snippets, longest, grid),
        ("sliding", recipe.longest_s),
    )
    if recipe.proposals == "sliding":
        return windows
    actionness, inputs = train_sparse(shop, Lesson.actionness(shop.plan), windows.of, windows.id)
    return _grouped(shop, actionness, [each.id for each in inputs])


def _grouped(shop: Workshop, actionness: SSN, trained: object) -> Proposals:
    """Runs TAG on each video that has no file of spans and scores [N, 3] yet."""
    corpus = shop.plan.corpus
    folder = shop.folder.step_folder(shop.folder.checkpoints, "tag", shop.key(trained))

    def path(clip: Clip) -> Path:
        return folder / f"{fingerprint(clip.identity)}.npy"

    store, missing = (
        shop.store(actionness),
        [
            own
            for own in (corpus.clips if shop.team.is_chief else corpus.training)
            if not path(own).exists()
        ],
    )
    classify = tf.function(
        SSN(actionness.encoders, actionness.branches, (), actionness.branches).actionness_logits,
        [tf.TensorSpec((None, actionness.feature_size))],
        autograph=False,
    )
    for clip in progress("TAG", len(missing), "video", iterable=missing):
        found = tag_proposals(np.concatenate([classify(rows) for rows in store.read(clip)]))
        with appearing_whole(path(clip)) as draft:
            np.save(draft, np.column_stack([found.spans, found.scores]))
    if shop.team.is_chief:
        _report(shop, lambda clip: np.load(path(clip)))
    return Proposals(lambda clip: np.load(path(clip))[:, :2], trained, actionness)


def _report(shop: Workshop, proposals: Callable[[Clip], np.ndarray]) -> None:
    """Writes the validation videos' proposals into the run, and says how well they cover."""
    clips, seconds = shop.plan.corpus.validation, shop.plan.corpus.sampling.grid.seconds
    truth = {clip.labels.name: clip.labels.actions for clip in clips}

    def events_of(clip: Clip) -> list[Event]:
        found = proposals(clip)
        rows = np.column_stack([with_gaps(found[:, :2], clip.source.gaps), found[:, 2]]).tolist()
        return [
            Event(UNLABELLED, score, seconds(start), seconds(end)) for start, end, score in rows
        ]

    found = Computed({clip.labels.name: clip for clip in clips}, events_of)
    write_proposals(shop.folder.proposals, found)
    if any(truth.values()):
        count = sum(len(proposals(clip)) for clip in clips) / len(clips)
        recall = np.average(
            [
                average_recall({name: own}, found, _PROPOSALS_FOR_RECALL).of_each_videos_best
                for name, own in truth.items()
                if own
            ],
            weights=[len(own) for own in truth.values() if own],
        )
        log.info(
            f"TAG: {count:.0f} proposals a validation video. The best {_PROPOSALS_FOR_RECALL} have "
            f"an average recall of {recall:.1%}."
        )
