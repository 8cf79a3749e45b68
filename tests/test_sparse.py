"""The sparse step's examples and losses."""

import collections
import dataclasses
from pathlib import Path

import numpy as np
import pytest
from helpers import write_scenes

from ssn_tf.core.grid import Grid
from ssn_tf.core.pyramid import Pyramid
from ssn_tf.core.segments import iou
from ssn_tf.data import records
from ssn_tf.data.dataset import VideoRecord
from ssn_tf.data.shards import update_shards
from ssn_tf.data.sparse import PixelReader, ProposalSampler, sort_proposals
from ssn_tf.labels.schema import Action, LabelledVideo
from ssn_tf.model.heads import Heads
from ssn_tf.model.losses import sparse_losses
from ssn_tf.model.stpp import STPP
from ssn_tf.training.distribute import Cluster
from ssn_tf.training.sparse import ohem
from ssn_tf.video.sampling import Sampling

pytestmark = pytest.mark.slow

MIX = ("positive", "background") + ("incomplete",) * 6
NONE = np.zeros((0, 2))


def record(snippets, *spans, shard=None):
    actions = tuple(Action("ab"[number % 2], *span) for number, span in enumerate(spans))
    source = shard or records.Shard(Path("a"), snippets, snippets)
    return VideoRecord.of(LabelledVideo("a", actions), source, Grid(20 if shard else 1), "ab")


def sampler(videos, proposals=NONE):
    return ProposalSampler(videos, lambda _: proposals, MIX, 9, Pyramid(), 99, seed=0)


def positions(_video, snippets, _rng):
    """A reader whose one feature is a snippet's place in its video."""
    return snippets[:, None] + 0.5


def test_proposals_are_sorted_as_the_paper_says():
    kinds = {
        (100, 170): "positive",
        (100, 169): None,
        (100, 129): "incomplete",
        (100, 130): None,
        (95, 120): "incomplete",
        (94, 120): None,
        (90, 101): None,
        (90, 100): "background",
    }
    pools = sort_proposals(record(300, (100, 200)), np.array(list(kinds), float))
    found = {tuple(span): kind for kind, pool in pools.items() for span in pool.spans}
    assert found == {(100, 200): "positive"} | {span: kind for span, kind in kinds.items() if kind}


def test_no_proposal_lies_between_two_labelled_spans():
    whole = record(300, (100, 200))
    labels = dataclasses.replace(whole.labels, labelled=((0, 20), (100, 220)))
    video = dataclasses.replace(whole, labels=labels, grid=Grid(1))
    for proposals in (NONE, np.array([[10.0, 50], [30, 90], [200, 260]])):
        background = sort_proposals(video, proposals)["background"].spans
        assert background[:, 1].tolist() == [20, 220] and background[1, 0] == 200


def test_a_long_busy_video_yields_every_kind_even_without_proposals():
    actions = [(start, start + 28) for start in range(0, 30_000, 30)]
    pools = sort_proposals(record(30_000, *actions, (10, 50)), NONE)
    assert [len(pool.spans) for pool in pools.values()] == [1001, 999, 4001]
    assert not iou(pools["background"].spans[:, None], pools["positive"].spans).any()


def test_every_eight_examples_are_one_to_one_to_six():
    drawn = sampler([record(300, (100, 200)), record(50)])
    examples = [drawn.example(positions, 1, 0, index) for index in range(16)]
    kinds = collections.Counter(
        (int(example["label"]), int(example["complete"])) for example in examples
    )
    assert kinds == {(1, 1): 2, (0, 0): 2, (1, 0): 12}


def test_a_set_without_background_is_named_and_still_sampled(caplog):
    assert sampler([record(10, (0, 10))]).example(positions, 1, 0, 1)["complete"]
    assert "No training video has a span that is background" in caplog.text


@pytest.mark.parametrize("action", [(100, 190), (9, 99), (160, 280)])
def test_nine_snippets_pool_to_what_all_of_them_do(action):
    drawn, stpp = sampler([record(300, action)]), STPP(Pyramid(), 99)
    examples = [drawn.example(positions, 1, 0.2, 8 * index) for index in range(400)]
    batch = {name: np.stack([example[name] for example in examples]) for name in examples[0]}
    sparse = stpp(batch["inputs"] * batch["keep"], batch["spans"], batch["borders"])
    dense = stpp(np.arange(300.0).reshape(1, -1, 1) + 0.5, np.array([[action]]))
    np.testing.assert_allclose(np.mean(sparse, axis=0), dense[0], atol=4, rtol=0.05)


@pytest.mark.parametrize(("stream", "decoded"), [("rgb", 9), ("flow", 9), ("difference", 18)])
def test_only_the_drawn_snippets_are_decoded(tmp_path, monkeypatch, stream, decoded):
    write_scenes(tmp_path, ["training"], duration_s=10)
    sampling, videos = Sampling(20, 32, flow=True), {"a": tmp_path / "videos/box_0.mp4"}
    shard, seen = update_shards(tmp_path / "s", videos, sampling).videos["a"], []
    decode = records._decode
    monkeypatch.setattr(records, "_decode", lambda *given: seen.append(given) or decode(*given))
    examples = sampler([record(0, (2.75, 7.25), shard=shard)])
    pixels = examples.example(PixelReader(sampling, stream, True), 1, 0, 0)["inputs"]
    assert pixels.shape == (9, 32, 32, 10 if stream == "flow" else 3)
    assert len(seen) == decoded


@pytest.mark.parametrize("classifiers", [2, 1])
def test_the_losses_on_a_batch_worked_by_hand(classifiers):
    """A positive of class 2, a background, and six incomplete of class 1."""
    labels, complete = np.array([2, 0] + [1] * 6), np.arange(8) == 0
    chances = np.array([[0.2, 0.3, 0.5]] * 7 + [[0.1, 0.6, 0.3]], "float32")
    completeness = np.array([0.8, 0.9, 0.1, 0.2, 0.7, 0.3, 0.4, 0.5], "float32")[:, None] * [1, 1]
    outputs = {
        "activity": np.log(chances),
        "completeness": np.log(completeness / (1 - completeness)).astype("float32"),
        "regression": np.zeros((8, 2, 2), "float32"),
    }
    targets, heads = np.full((8, 2), [0.1, 0.6], "float32"), Heads(2, 3, classifiers == 2)
    losses = Cluster.alone().strategy.run(
        lambda: sparse_losses(outputs, labels, complete, targets, heads, ohem)
    )
    expected = {"regression": [0.5**2 / 2 + 3 - 0.5] + [0] * 7}
    if classifiers == 2:
        expected["activity"] = -np.log([0.5, 0.2, 0.3, 0.3, 0.3, 0.3, 0.3, 0.6])
        expected["completeness"] = -np.log([0.8, 1, 1, 1, 1 - 0.7, 1, 1, 1])
    else:
        expected["activity"] = -np.log([0.5, 0.2, 1, 1, 1, 1, 1, 0.1])
    assert losses.keys() == expected.keys()
    for name, values in expected.items():
        np.testing.assert_allclose(losses[name], values, atol=1e-5)
