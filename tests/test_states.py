"""Bouts, states and the classes' relations, on responses that are written by hand."""

import pickle

import numpy as np
import pytest

from ssn_tf.core.anchors import AnchorGrid
from ssn_tf.core.bouts import BoutLimits
from ssn_tf.core.grid import Grid, choose_pooling
from ssn_tf.core.pyramid import Pyramid
from ssn_tf.core.relations import Relations
from ssn_tf.core.segments import Segments
from ssn_tf.runtime.layout import HeadLayout
from ssn_tf.runtime.reporter import Reporter

EXCLUSIVE, COINCIDING = Relations(exclusive=True), Relations([("a", "b")])
BOX = 0.1, 0.2, 0.3, 0.8


def actions(*rows):
    classes, *borders = np.array(rows, float).T
    return Segments(np.column_stack(borders), classes.astype(int), np.ones(len(rows)))


def every(label, start, end, count=10):
    return [(label, start + 100 * n, end + 100 * n) for n in range(count)]


def test_the_labels_give_each_class_its_longest_bout_and_its_pauses():
    rows = [*every(0, 0, 60), *every(1, 0, 5), *every(1, 5.5, 9), (2, 0, 8)]
    assert BoutLimits.of([actions(*rows)], 3, 75) == BoutLimits(
        [60, 3.5, 8], [75, 10, 16], [20, 0, 37.5]
    )


@pytest.mark.parametrize(
    ("lengths", "pauses", "expected"),
    [([30] * 40, [], 3), ([90] * 30 + [8] * 10, [], 2), ([90] * 40, [4] * 9, 2), ([5], [], 1)],
)
def test_rows_are_pooled_as_far_as_the_short_actions_and_pauses_allow(lengths, pauses, expected):
    assert choose_pooling(np.array(lengths), np.array(pauses)) == expected


def responses_to(length, *rows):
    """A model that knows each snippet's classes, and takes 8 of them for a whole action."""
    present = np.zeros((length, 2))
    for label, start, end in rows:
        present[start:end, label] = 1
    logits = np.hstack([np.zeros((length, 1)), 10 * present - 5])
    return np.hstack([logits, np.zeros((length, 6)), logits])


def reporter(mode="stream", relations=EXCLUSIVE, pauses=(5, 5), start_threshold=None, **rest):
    thresholds, longest = rest.pop("thresholds", {"a": 0.8, "b": 0.8}), rest.pop("longest", 16)
    bias = np.array([0, 0, 0, 2, 2, 0, 0, 0, 0.0])
    learnt = {"relations": relations, "bouts": BoutLimits([8, 8], [longest] * 2, pauses)}
    layout = HeadLayout(
        ("a", "b"), Grid(1), AnchorGrid(8, longest, 4, 2), Pyramid((1,), False), 1, bias, **learnt
    )
    return Reporter("v", 0, layout, thresholds, start_threshold, mode, **rest)


def follow(follower, responses, chunks=1, subjects=None):
    reports = []
    for rows in np.array_split(np.arange(len(responses)), chunks):
        reports += follower.push(
            responses[rows], rows + 1.0, None if subjects is None else subjects[rows]
        )
    return reports + follower.finish()


def spans(reports, label="a"):
    return [(each.start_s, each.end_s) for each in reports if each.label == label]


@pytest.mark.parametrize("mode", ["stream", "offline"])
def test_a_state_is_one_event_through_a_short_lapse_but_not_through_a_pause(mode):
    responses = responses_to(700, (0, 20, 150), (0, 153, 300), (0, 310, 700))
    assert spans(follow(reporter(mode), responses, 30)) == [(20, 300), (310, 700)]


def test_a_short_rival_action_is_not_taken_for_a_lapse():
    responses = responses_to(700, (0, 20, 300), (1, 300, 307), (0, 307, 600))
    found = follow(reporter(pauses=(8, 8)), responses, 30)
    np.testing.assert_allclose(
        spans(found) + spans(found, "b"), [(20, 300), (307, 600), (300, 307)], atol=1
    )


def test_a_state_under_its_threshold_is_neither_started_nor_ended():
    responses = responses_to(200, (0, 20, 200)).clip(max=0.5)
    assert follow(reporter(start_threshold=0.9), responses) == []


def test_repetitions_are_not_joined_into_a_state():
    responses = responses_to(200, *((0, start, start + 8) for start in range(20, 150, 10)))
    assert spans(follow(reporter("offline"), responses)) == [(20, 148)]
    found = spans(follow(reporter("offline", pauses=(0, 0)), responses))
    np.testing.assert_allclose(sorted(found)[::6], [(20, 28), (80, 88), (140, 148)], atol=1)


@pytest.mark.parametrize("mode", ["stream", "offline"])
def test_a_class_inside_a_state_is_found_only_if_the_two_coincide(mode):
    responses = responses_to(400, (0, 20, 300), (1, 100, 108))
    together = follow(reporter(mode, COINCIDING), responses, 40)
    assert spans(together) == [(20, 300)]
    np.testing.assert_allclose(spans(together, "b"), [(100, 108)], atol=1)
    responses[100:108, -1] = 0  # Snippet by snippet, the state wins.
    responses[100:108, 2] = 9
    assert [each.label for each in follow(reporter(mode), responses, 40)] == ["a"]


@pytest.mark.parametrize("start_threshold", [0.9, 1.0], ids=["warned of early", "too unsure"])
@pytest.mark.parametrize("end", [300, 400], ids=["it ends", "the video ends"])
def test_a_state_is_started_once_and_ended_once(start_threshold, end):
    follower = reporter(start_threshold=start_threshold)
    started, ended = follow(follower, responses_to(400, (0, 20, end)), 400)
    assert (started.state, ended.state, started.id) == ("started", "ended", ended.id)
    assert started.emitted_s < 40 and ended.emitted_s <= end + 6
    assert spans([ended]) == [(20, end)]


def test_an_action_that_the_video_cuts_off_is_not_cancelled():
    responses = responses_to(40, (0, 30, 40))
    responses[:, 3] = -9  # No candidate is complete.
    started, ended = follow(reporter(start_threshold=0.9), responses)
    assert (ended.state, ended.id, ended.end_s) == ("ended", started.id, 40)


@pytest.mark.parametrize("mode", ["stream", "offline"])
@pytest.mark.parametrize("chunks", [1, 40, 400])
@pytest.mark.parametrize("start", [24, 100], ids=["before it is a state", "after"])
def test_a_state_under_its_threshold_keeps_out_no_rival(mode, chunks, start):
    responses = responses_to(400, (0, 20, 300)).clip(max=0.5)
    responses[start : start + 8, 2] = 9
    found = follow(reporter(mode, thresholds={"a": 0.8, "b": 0.7}), responses, chunks)
    assert not spans(found) and found[0].score == pytest.approx(0.88, abs=0.01)
    np.testing.assert_allclose(spans(found, "b"), [(start, start + 8)], atol=1.5)


def test_rivals_that_the_video_cuts_off_do_not_overlap():
    responses = responses_to(40, (0, 24, 34), (1, 30, 40))
    responses[30:34, [1, -2]], responses[30:34, [2, -1]] = 5, 7
    responses[:, 4] = -9  # No candidate of b is complete.
    found = follow(reporter(start_threshold=0.5, thresholds={"a": 0.5, "b": 0.5}), responses, 40)
    ended = [report for report in found if report.state == "ended"]
    [(_, end_of_a)], [(start_of_b, _)] = spans(ended), spans(ended, "b")
    assert end_of_a <= start_of_b


@pytest.mark.parametrize(("longest", "within_s", "due_s"), [(16, 60, 37), (200, 10, 30)])
def test_a_live_action_that_goes_on_is_started_in_time(longest, within_s, due_s):
    responses = responses_to(400, (0, 20, 300), (1, 340, 348))
    started, ended, short = follow(reporter(longest=longest, within_s=within_s), responses, 400)[:3]
    assert (started.state, started.start_s, started.emitted_s) == ("started", 20, due_s)
    assert (ended.state, ended.id, ended.end_s) == ("ended", started.id, 300)
    assert short.label == "b" and (short.state == "ended" or within_s < 12)


def test_a_live_action_is_started_in_time_inside_a_rivals_weak_bout():
    responses = responses_to(400, (0, 20, 150)).clip(max=0.5)
    responses[50:58, 2] = 9
    follower = reporter(longest=200, within_s=15, thresholds={"a": 0.8, "b": 0.7})
    started, ended = follow(follower, responses, 400)
    assert (started.label, started.state, ended.state) == ("b", "started", "ended")
    assert started.emitted_s <= 66 < 150 < ended.emitted_s and started.id == ended.id


def test_a_state_has_its_subjects_box():
    responses, subjects = np.zeros((200, 4, 12)), np.zeros((200, 4, 5))
    responses[:] = responses_to(200, (0, 20, 150))[:, None]  # The unused slots too.
    subjects[:, 2] = *BOX, 1
    [event] = follow(reporter(), responses, 7, subjects)
    assert (event.start_s, event.end_s, event.box) == (20, 150, BOX)


def test_a_state_keeps_its_id_when_its_subject_walks_off_at_the_end():
    responses, subjects = np.zeros((1300, 4, 12)), np.zeros((1300, 4, 5))
    responses[:, 1], subjects[:, 1] = responses_to(1300, (0, 20, 1200)), (*BOX, 1)
    subjects[1180:, 1, [0, 2]] += 0.7
    started, ended = follow(reporter(start_threshold=0.9), responses, 50, subjects)
    assert (ended.state, ended.id) == ("ended", started.id)


@pytest.mark.parametrize("mode", ["stream", "offline"])
@pytest.mark.parametrize("relations", [EXCLUSIVE, COINCIDING])
@pytest.mark.parametrize("seed", range(3))
def test_reports_do_not_depend_on_the_chunks(mode, relations, seed):
    rng = np.random.default_rng(seed)
    starts = np.sort(rng.integers(0, 480, 22))
    rows = [(rng.integers(2), start, start + rng.choice([3, 9, 14, 40])) for start in starts]
    responses = responses_to(500, *rows)
    responses += rng.normal(0, 1, responses.shape) * [*[2] * 5, *[0.3] * 4, *[3] * 3]

    def reports(chunks):
        follower = reporter(mode, relations, start_threshold=0.9 if mode == "stream" else None)
        found = follow(follower, responses, chunks)
        return sorted(
            (r.state, r.label, r.emitted_s, round(r.start_s, 6), round(r.score, 6)) for r in found
        )

    expected = reports(1)
    assert len(expected) > 6 and reports(500) == reports(37) == expected


@pytest.mark.parametrize("mode", ["stream", "offline"])
def test_a_state_that_goes_on_takes_no_more_memory(mode):
    follower, sizes, inside = reporter(mode, COINCIDING), [], []
    pattern = responses_to(100, (0, 0, 100), (1, 40, 50))
    for repeat in range(40):
        inside += follower.push(pattern, 100.0 * repeat + np.arange(1, 101))
        sizes.append(len(pickle.dumps(follower)))
    assert sizes[-1] <= sizes[5] + 32 and len(spans(inside, "b")) >= 38
    assert spans(inside + follower.finish()) == [(0, 4000)]
