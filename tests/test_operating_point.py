"""From a ranking to events, the thresholds, and whether intervals and budgets hold."""

import dataclasses
import itertools
import math

import numpy as np
import pytest

from ssn_tf import Event, InputError
from ssn_tf.core.relations import ONE_SOFTMAX, Relations
from ssn_tf.labels.schema import Action, LabelledVideo
from ssn_tf.scoring.ranking import EventFilter, Ranking, events_of, most_kept, tail_of, with_tail
from ssn_tf.scoring.selection import Selection
from ssn_tf.scoring.summary import format_scores, scores_json
from ssn_tf.scoring.thresholds import Curve, choose_thresholds

USUAL = {"fall": 0.4, "sit, down": 0.5}


@pytest.mark.parametrize(
    ("mode", "second", "expected"),
    [
        pytest.param("stream", (1, 12), [(0, 10)], id="a stream cannot take the first back"),
        pytest.param("offline", (1, 12), [(1, 12)], id="offline, the better one stays"),
        pytest.param("stream", (9, 20), [(0, 10), (10, 20)], id="the next action is cut back"),
        pytest.param("offline", (9, 20), [(0, 9), (9, 20)], id="the worse is cut back"),
    ],
)
def test_two_detections_that_overlap(mode, second, expected):
    ranking = [Event("x", 0.5, 0, 10, 11), Event("x", 0.9, *second, 21)]
    events = events_of(ranking, {"x": 0.3}, mode, ONE_SOFTMAX)
    assert [(event.start_s, event.end_s) for event in events] == expected
    assert events_of(ranking, {"x": 0.01}, mode, ONE_SOFTMAX) == ranking


@pytest.mark.parametrize("mode", ["stream", "offline"])
@pytest.mark.parametrize("relations", [ONE_SOFTMAX, Relations([("y", "z")], exclusive=True)])
@pytest.mark.parametrize("seed", range(6))
def test_rivals_never_overlap_however_the_ranking_is_chunked(mode, relations, seed):
    rng, thresholds = np.random.default_rng(seed), {"x": 0.6, "y": 0.1, "z": 0.3}
    ranking = [
        Event(str(rng.choice([*"xyz"])), rng.random(), end - rng.uniform(1, 9), end, math.ceil(end))
        for end in np.sort(rng.uniform(10, 400, 400))
    ]
    expected = events_of(ranking, thresholds, mode, relations)
    assert 30 < len(expected) < sum(each.score >= thresholds[each.label] for each in ranking)
    pairs = itertools.permutations(expected, 2)
    together = {a.label + b.label for a, b in pairs if a.start_s < b.end_s and b.start_s < a.end_s}
    assert together == {"yz", "zy"} | (set() if relations.exclusive else {"xy", "yx", "xz", "zx"})
    follower, events = EventFilter(thresholds, mode, relations), []
    for now_s in range(402):
        new = [each for each in ranking if each.emitted_s == now_s]
        events += follower.push(new, lambda _, settled_s=now_s - 10: settled_s)
    assert len(events) > 0.8 * len(expected)  # They did not wait for the end.
    assert {*events, *follower.push([])} == {*expected}
    assert sorted(with_tail(expected, tail_of(ranking, expected)), key=lambda e: e.end_s) == ranking


def test_a_ranking_is_bounded_and_keeps_the_best():
    ranking = Ranking(Event("x", score, 0, 1) for score in np.linspace(0, 1, 100_001))
    assert len(ranking.best(10**6)) <= 2 * most_kept(1e9) == 40_000
    assert [each.score for each in ranking.best(2)] == [1, pytest.approx(0.99999)]


@pytest.mark.parametrize(
    ("min_score", "expected"),
    [
        (0.3, [0.3, 0.3]),
        ("0.3, Fall = .6", [0.6, 0.3]),
        ("sit, down=0.2;fall=1", [1, 0.2]),
        ("fall=0.6,0.3", [0.6, 0.3]),
        ({"fall": 0.6}, [0.6, 0.5]),
    ],
)
def test_a_threshold_for_each_class(min_score, expected):
    assert list(choose_thresholds(USUAL, None, min_score, None).values()) == expected


@pytest.mark.parametrize(
    ("min_score", "budget", "message"),
    [
        *((wrong, None, "from 0 to 1") for wrong in ("0,3", "fall", "fall=60", "nan", "", [0.1])),
        ("fell=0.6", None, "the classes are fall"),
        (0.3, 1, "not both"),
        (None, 0, "above 0"),
        (None, 1, "this model has none"),
    ],
)
def test_thresholds_that_cannot_be_meant_are_refused(min_score, budget, message):
    with pytest.raises(InputError, match=message):
        choose_thresholds(USUAL, None, min_score, budget)


def one_video(duration_s, **scores):
    """For each class, the scores of its hits and of its false events."""
    actions, found, starts_s = [], [], itertools.count(0, 2)
    for label, (hits, misses) in scores.items():
        for number, (score, at_s) in enumerate(zip([*hits, *misses], starts_s, strict=False)):
            found.append(Event(label, score, at_s, at_s + 1, at_s + 2))
            actions += [Action(label, at_s, at_s + 1)] * (number < len(hits))
    video = LabelledVideo("a", tuple(actions))
    return Selection([video], {"a": found}, mode="stream", durations_s={"a": duration_s})


def test_a_rare_class_takes_the_shared_threshold():
    chosen = one_video(
        600, bold=([0.9] * 20, [0.7] * 20), shy=([0.3] * 10, [0.1]), rare=([0.2], [])
    )
    thresholds = Curve.measure(chosen, ["bold", "shy", "rare", "unseen"]).best_thresholds()
    assert thresholds == {"bold": 0.81, "shy": 0.25, "rare": 0.81, "unseen": 0.81}


def test_actions_back_to_back_take_the_lowest_threshold_that_is_nearly_the_best():
    curve = Curve.measure(one_video(600, x=([0.9] * 20, [0.35] * 9), y=([0.8] * 20, [])), "xy")
    assert curve.generous_thresholds("offline") == {"x": 0.38, "y": 0.38}
    curve = Curve.measure(one_video(600, x=([0.9] * 20, [])), "x")
    assert [curve.generous_thresholds(mode)["x"] for mode in ("stream", "offline")] == [0.25, 0.2]


def test_three_falls_in_24_seconds_promise_little():
    scores = one_video(24, fall=([0.9] * 3, [])).score()
    intervals = scores_json(scores)["intervals"]
    assert intervals["precision"] == pytest.approx((0.526, 1), abs=1e-3)  # Wilson's.
    assert intervals["false_events_per_hour"] == pytest.approx((0, 406), abs=0.5)
    assert "under 406" in format_scores(scores) and "3 actions in 0.4 minutes" in format_scores(
        scores
    )


def test_a_budget_that_the_footage_cannot_vouch_for_is_strict_and_says_so(caplog):
    curve = Curve.measure(one_video(3600, x=([0.5, 0.7, 0.95], [0.1, 0.2, 0.3, 0.6])), ["x"])
    chosen = [curve.within(budget, {"x": 0.4})["x"] for budget in (5, 3, 1, 1 / 24)]
    assert 0.3 < chosen[0] <= 0.5 and 0.6 < chosen[1] <= 0.7 < chosen[2] < chosen[3]
    assert "Recall was 67% (x 2 of 3), against 100%" in caplog.text
    assert "at least 64.9 hours" in caplog.text


def people(rng, count):
    """Two videos of each. Some people are much harder than others, and give more false events."""
    videos, found = [], {}
    for person, ease in enumerate(rng.normal(0, 1, count)):
        for name in (f"{person} a", f"{person} b"):
            actions = [Action(str(rng.choice([*"xy"])), at, at + 10) for at in range(0, 200, 50)]
            spans = [(a.label, 0.7 + 0.5 * ease, a.start_s + rng.normal(0, 2)) for a in actions]
            false = rng.poisson(4 * np.exp(-0.5 * ease))
            spans += [(str(rng.choice([*"xy"])), -1.5, 210 + 15 * n) for n in range(false)]
            found[name] = [
                Event(label, 1 / (1 + np.exp(-rng.normal(logit))), at, at + 10, at + 11)
                for label, logit, at in spans
            ]
            videos.append(LabelledVideo(name, tuple(actions), group=str(person)))
    return Selection(videos, found, {"x": 0.4, "y": 0.4}, "stream", dict.fromkeys(found, 600))


@pytest.fixture(scope="module")
def everyone():
    return people(np.random.default_rng(1000), 1500)


@pytest.mark.parametrize("count", [4, 16])
def test_intervals_cover_the_figures_for_fresh_people_about_nine_times_in_ten(everyone, count):
    truth, covered = scores_json(everyone.score()), []
    names = "average_map", "precision", "recall", "false_events_per_hour", "median_delay_s"
    for seed in range(100):
        intervals = scores_json(people(np.random.default_rng(seed), count).score())["intervals"]
        covered.append([intervals[name][0] <= truth[name] <= intervals[name][1] for name in names])
    assert np.mean(covered, axis=0) == pytest.approx(0.91, abs=0.075)


def test_a_budget_is_kept_on_fresh_people(everyone):
    fresh, kept = (
        Curve.measure(dataclasses.replace(everyone, videos=everyone.videos[:600]), "xy"),
        [],
    )
    rates = np.sum(list(fresh.false_events.values()), axis=0) / fresh.hours
    for seed in range(30):
        curve = Curve.measure(people(np.random.default_rng(seed), 6), "xy")
        for budget in (8, 3, 0.5):
            threshold = curve.within(budget, everyone.thresholds)["x"]
            kept.append(np.interp(threshold, fresh.thresholds, rates) / budget)
    assert np.mean(np.array(kept) <= 1) >= 0.9 and np.median(kept) > 0.1


def test_a_larger_budget_buys_only_recall_and_a_smaller_one_never_loosens():
    curve = Curve.measure(one_video(3 * 3600, x=([0.95] * 3, [0.55, 0.56, 0.58, 0.6])), ["x"])
    chosen = [curve.within(budget, {"x": 0.4})["x"] for budget in (50, 5, 1, 0.9, 0.5, 0.01)]
    assert chosen == sorted(chosen) and 0.6 < chosen[0] < 0.95


def test_videos_of_one_person_are_said_to_be():
    everyone = people(np.random.default_rng(0), 2)
    assert "one group" not in format_scores(everyone.score())
    alone = dataclasses.replace(everyone, videos=everyone.videos[:2])
    assert "2 videos of one group" in format_scores(alone.score())


def test_an_ensemble_moves_only_the_hopeful_ends():
    alone = one_video(3600, x=([0.9] * 10, [0.9] * 10))
    together = dataclasses.replace(alone, is_for_ensemble=True)
    before, after = (each.score().counts.intervals for each in (alone, together))
    low, high = before["false_events_per_hour"]
    assert after["false_events_per_hour"] == (low / 2, high)
    assert before["precision"] == pytest.approx((0.327, 0.673), abs=1e-3)
    assert after["precision"] == pytest.approx((0.327, 0.804), abs=1e-3)
