"""Classes that coincide and states of any length, from training on generated features."""

import csv

import numpy as np
import pytest
from helpers import ssn

import ssn_tf
from ssn_tf.core.segments import iou, spans_of

pytestmark = pytest.mark.slow

RATE_HZ, DURATION_S = 10, 300
LENGTHS_S = {"rest": (6, 20), "chew": (2, 6)}
STATE_S = 40, 250


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The two classes come and go independently. In the video `long`, one rest lasts 210 s."""
    folder, rng = tmp_path_factory.mktemp("behaviour"), np.random.default_rng(0)
    subsets = dict.fromkeys("abcde", "training") | {"f": "validation", "g": "test", "long": "test"}
    rows, times_s = ["video,start,end,label,subset"], np.arange(0.05, DURATION_S, 1 / RATE_HZ)
    for name, subset in subsets.items():
        features = rng.normal(0, 0.3, (len(times_s), 4))
        for channel, (label, lengths_s) in enumerate(LENGTHS_S.items()):
            spans_s = (
                rng.uniform(*zip((3, 15), lengths_s, strict=True), (50, 2)).cumsum().reshape(-1, 2)
            )
            for start_s, end_s in [STATE_S] if (name, label) == ("long", "rest") else spans_s:
                if end_s < DURATION_S:
                    features[(start_s <= times_s) & (times_s < end_s), channel] += 1
                    rows.append(f"{name},{start_s},{end_s},{label},{subset}")
        np.save(folder / f"{name}.npy", features)
    (folder / "labels.csv").write_text("\n".join(rows))
    flags = {"snippet_rate": RATE_HZ, "steps": 250, "channels": 16, "learning_rate": 0.01}
    run = ssn_tf.fit(folder / "labels.csv", features=folder, run=folder / "run", **flags)
    run.export(folder / "bundle")
    return folder


@pytest.fixture(scope="module")
def detector(folder):
    return ssn_tf.Detector.load(folder / "bundle")


def test_the_labels_choose_the_pooling_the_reach_and_the_relations(folder, detector):
    flags = (folder / "run/train.flags").read_text().split()
    assert {"--snippet_rate=10.0", "--feature_pooling=5", "--dilations=1,2,4,8,16"} <= {*flags}
    assert detector.bundle.layout.relations.coinciding == (("chew", "rest"),)


@pytest.mark.parametrize("mode", ["stream", "offline"])
def test_coinciding_classes_are_each_found_and_a_long_state_is_one_event(folder, detector, mode):
    found = {name: detector.detect(folder / f"{name}.npy", mode=mode) for name in ("g", "long")}
    assert ssn_tf.score(folder / "labels.csv", found).figures["f1_at_50"] >= 0.95
    [overlap] = iou(spans_of(e for e in found["long"] if e.label == "rest"), np.array(STATE_S))
    assert overlap >= 0.95


def test_live_a_long_state_is_started_once_and_ended_once(folder, detector):
    reports = detector.watch(folder / "long.npy", early_warning=True)
    started, ended = (report for report in reports if report.label == "rest")
    assert (started.state, ended.state, started.id) == ("started", "ended", ended.id)
    assert started.emitted_s < STATE_S[0] + 5 and ended.emitted_s < STATE_S[1] + 10


def test_detect_writes_a_summary_and_each_rows_scores(folder, detector, tmp_path, caplog):
    def table(path):
        return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))

    def detect(**flags):
        return ssn("detect", folder / "long.npy", model=folder / "bundle", **flags)

    summary, scores = tmp_path / "summary.csv", tmp_path / "scores"
    assert detect(summary=summary, scores=scores) == 0
    figures = [table(summary)[1][title] for title in ("count", "total_s", "share", "first_s")]
    assert list(map(float, figures)) == pytest.approx([1, 210, 0.7, 40], rel=0.03)
    written = np.array([list(row.values()) for row in table(scores / "long.csv")], float)
    assert list(table(scores / "long.csv")[0]) == ["time_s", "chew", "rest"]
    np.testing.assert_allclose(
        written, np.column_stack(detector.scores(folder / "long.npy")), atol=1e-4
    )
    assert len(written) == RATE_HZ * DURATION_S
    assert written[410:2490, 2].min() > 0.8 > 0.2 > written[2600:, 2].max()

    assert detect(scores=scores) == 0  # Its own are replaced.
    (scores / "long.csv").write_text("time_s,mine")
    assert detect(scores=scores) == detect(summary=summary) == 1
    assert caplog.text.count("may hold someone's work") == 2
    assert detect(summary=tmp_path / "a.csv", output=tmp_path / "a.csv") == 1
    assert detect(summary_bin_s=60) == 1
    assert "Two outputs" in caplog.text and "needs --summary" in caplog.text
