"""Checks `train`'s intervals and budgets against the truth, which generated features can give.

Each seed trains on a few generated people. Its finished model then meets many new ones.

python scripts/check_intervals.py --seeds=30
"""

import dataclasses
import logging
import tempfile
from pathlib import Path
from typing import Annotated

import numpy as np

import ssn_tf
from ssn_tf.cli.command import run_command
from ssn_tf.core.errors import log
from ssn_tf.labels.schema import Action, LabelledVideo
from ssn_tf.runtime.postprocess import find_events
from ssn_tf.runtime.responses import Chunk
from ssn_tf.scoring.ranking import WHOLE_CURVE_SCORE
from ssn_tf.scoring.selection import Selection
from ssn_tf.scoring.summary import format_table, scores_json

_ROWS, _FEATURES = 300, 8  # At one row a second.
_PEOPLE, _FRESH_PEOPLE = 12, 200
_FIGURES = "average_map", "precision", "recall", "false_events_per_hour"
_BUDGETS = 20, 5, 1


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options:
    seeds: Annotated[int, "How many times to train."] = 30
    first_seed: Annotated[int, "The others follow it."] = 0


def main(options: Options) -> None:
    log.setLevel(logging.ERROR)
    trials = []
    for seed in range(options.first_seed, options.first_seed + options.seeds):
        trials.append(_trial(seed))
        print(f"seed {seed}: {' '.join(trials[-1])}", flush=True)
    names = [*_FIGURES, *(f"--false_per_hour={budget}" for budget in _BUDGETS)]
    places = "below", "inside", "above"
    columns = zip(names, zip(*trials, strict=True), strict=True)
    rows = [[name, *map(column.count, places)] for name, column in columns]
    print(format_table([["the truth lay", *places], *rows]))


def _trial(seed: int) -> list[str]:
    """Where each figure for new people lies, against its interval or its budget."""
    rng = np.random.default_rng(seed)
    with tempfile.TemporaryDirectory() as scratch:
        folder, rows = Path(scratch), ["video,start,end,label"]
        for number in range(_PEOPLE):
            video, features = _person(str(number), rng)
            np.save(folder / f"{number}.npy", features)
            rows += [f"{number},{a.start_s},{a.end_s},{a.label}" for a in video.actions]
        (folder / "labels.csv").write_text("\n".join(rows))
        flags = {"snippet_rate": 1, "steps": 200, "channels": 16, "learning_rate": 0.01}
        run = ssn_tf.fit(folder / "labels.csv", features=folder, run=folder / "run", **flags)

    videos, features = zip(*(_person(str(n), rng) for n in range(_FRESH_PEOPLE)), strict=True)
    state = np.zeros((_FRESH_PEOPLE, *run.model.state_shape), np.float32)
    responses = run.model.step(np.stack(features), state)[0].numpy() @ run.model.response_kernel()
    found = {}
    for video, of_video in zip(videos, responses, strict=True):
        chunks = [Chunk(of_video, np.arange(1.0, _ROWS + 1))]
        found[video.name] = list(find_events(chunks, run.layout, "stream", WHOLE_CURVE_SCORE))
    usual = run.thresholds["stream"]
    fresh = Selection(videos, found, usual, "stream", dict.fromkeys(found, _ROWS))
    truth, intervals = scores_json(fresh.score()), run.validation["stream"]["intervals"]
    pairs = [(truth[name], intervals[name]) for name in _FIGURES]
    for budget in _BUDGETS:
        thresholds = run.curves["stream"].within(budget, usual)
        counts = dataclasses.replace(fresh, thresholds=thresholds).score().counts
        pairs.append((counts.false_per_hour, (0, budget)))
    return ["below" if x < low else "above" if x > high else "inside" for x, (low, high) in pairs]


def _person(name: str, rng: np.random.Generator) -> tuple[LabelledVideo, np.ndarray]:
    """One video. Each person has a way of doing each class, and makes moves that resemble them."""
    ways = np.eye(2, _FEATURES) * rng.uniform(0.8, 1.6) + rng.normal(0, 0.2, (2, _FEATURES))
    features, actions = rng.normal(0, 1, (_ROWS, _FEATURES)), list[Action]()
    for earliest in range(0, _ROWS, 37)[:-1]:
        start, label = earliest + int(rng.integers(2, 18)), int(rng.integers(2))
        end, is_real = start + int(rng.integers(8, 17)), not actions or rng.random() < 0.7
        features[start:end] += ways[label] * (1 if is_real else 0.4)
        actions += [Action("xy"[label], start, end)] * is_real
    return LabelledVideo(name, tuple(actions)), features.astype(np.float32)


if __name__ == "__main__":
    run_command(main, Options)
