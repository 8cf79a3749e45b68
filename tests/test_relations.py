"""Which classes coincide and which exclude each other, as the labels or a flag say."""

import numpy as np
import pytest
from helpers import ssn

import ssn_tf
from ssn_tf.core.relations import Relations
from ssn_tf.labels.relations import find_relations
from ssn_tf.labels.schema import Action, LabelledVideo

EXCLUSIVE = Relations(exclusive=True)


def every(label, start, end, count=10):
    return [(label, start + 100 * n, end + 100 * n) for n in range(count)]


@pytest.mark.parametrize(
    ("videos", "expected"),
    [
        pytest.param([every("a", 0, 52) + every("b", 48, 90)], EXCLUSIVE, id="sloppy borders"),
        pytest.param([every("a", 0, 50), every("b", 0, 50)], Relations(), id="never in one video"),
        pytest.param(
            [[*every("a", 0, 50), *every("b", 50, 90), ("b", 10, 20)]], EXCLUSIVE, id="one slip"
        ),
        pytest.param(
            [[*every("a", 0, 50), *every("b", 50, 90), ("a", 0, 900)]],
            EXCLUSIVE,
            id="one end that is mistyped",
        ),
        pytest.param(
            [[("a", 0, 900), *every("b", 10, 20)], every("c", 0, 50)],
            Relations((("a", "b"), ("a", "c"), ("b", "c"))),
            id="many inside a class's only action",
        ),
        pytest.param(
            [every("a", 0, 50) + every("b", 10, 20) + every("c", 50, 90)],
            Relations((("a", "b"),), True),
            id="one inside another, and a third apart",
        ),
        pytest.param(
            [[*every("a", 0, 50), *every("b", 10, 20), ("c", 60, 61)]],
            Relations((("a", "b"), ("a", "c"), ("b", "c"))),
            id="a third that is too rare to tell",
        ),
    ],
)
def test_the_labels_show_which_classes_coincide_or_exclude(videos, expected):
    labels = [
        LabelledVideo(str(number), tuple(Action(*row) for row in rows))
        for number, rows in enumerate(videos)
    ]
    assert find_relations(labels, "abc").relations == expected


@pytest.fixture
def labels(tmp_path):
    """80 actions of four classes in turn, and a stray one."""
    rows = [f"v{n % 2},{10 * (n // 2)},{10 * (n // 2) + 2},{'abcd'[n // 2 % 4]}" for n in range(80)]
    (path := tmp_path / "labels.csv").write_text(
        "\n".join(["video,start,end,label", *rows, "v1,10.5,11.5,c"])
    )
    return path


def test_check_names_a_slip_and_takes_the_flag(labels, capsys, caplog):
    assert ssn("check", annotations=labels) == 0
    said = capsys.readouterr().out
    assert "all classes exclude each other" in said
    assert "not to coincide, with 1 overlap: c 10.5-11.5 s within b 10-12 s in v1." in said
    assert ssn("check", annotations=labels, coinciding="C + b, a+d") == 0
    assert "a+d, b+c coincide. The others exclude each other." in capsys.readouterr().out
    assert ssn("check", annotations=labels, coinciding="a+e") == 1
    assert "a+e is not two of the classes" in caplog.text


@pytest.mark.slow
@pytest.mark.parametrize(("flag", "pairs"), [(None, ()), ("c+b", (("b", "c"),))])
def test_a_slip_does_not_change_the_model_and_the_flag_does(labels, tmp_path, caplog, flag, pairs):
    for seed in range(2):
        np.save(tmp_path / f"v{seed}.npy", np.random.default_rng(seed).normal(size=(400, 2)))
    flags = {"snippet_rate": 1, "steps": 2, "folds": 1, "offline_model": False, "coinciding": flag}
    labels.write_text(labels.read_text().replace("v1,10.5", "v0,10.5,11.5,c\nv1,10.5"))
    run = ssn_tf.fit(labels, features=tmp_path, run=tmp_path / "run", **flags)
    assert run.layout.relations == Relations(pairs, True)
    assert "c 10.5-11.5 s within b 10-12 s in v" in caplog.text
