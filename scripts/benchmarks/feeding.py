"""End-to-end training's input pipeline alone, against the model's step alone."""

import collections
import functools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from benchmarks.measure import Row, race, share
from ssn_tf.labels.read import read_labels
from ssn_tf.labels.split import Split
from ssn_tf.run.folder import RunFolder
from ssn_tf.training.fit import Experiment

_VIDEOS, _BATCH, _STEPS, _WANTED_IMAGES_PER_S = 4, 16, 6, 5000


def feeding(annotations: Path, videos: Path, work: Path, rounds: int) -> Iterator[Row]:
    """With the default encoder and size, which is the quickest step, and so the hardest to feed."""
    import tensorflow as tf

    from ssn_tf.training.loop import Task, batches, step_function
    from ssn_tf.training.plan import Plan
    from ssn_tf.training.sparse import SparseConfig, make_proposals, train_sparse
    from ssn_tf.training.trainer import Trainer

    tasks: list[Task] = []

    class Collecting(Trainer):
        def fit(self, name: str, task: Task, *settings: object) -> str:
            tasks.append(task)
            return name

    options = Experiment(
        annotations=(annotations,),
        videos=(videos,),
        training=("sparse",),
        streams=("rgb", "difference", "flow"),
        proposals="sliding",
        standardise=False,
    )
    labels, folder = read_labels(annotations), RunFolder(work / "feeding")
    dataset = options.prepare(labels, Split(labels[:_VIDEOS], []), folder.shards, flow=True)
    trainer = Collecting(Plan.make(options, dataset), folder)
    sparse = SparseConfig.ssn(trainer.plan)
    train_sparse(trainer, sparse, make_proposals(trainer))
    for stream, task in zip(trainer.plan.modalities, tasks, strict=True):
        with trainer.strategy.scope():
            optimizer = task.optimizer()
            optimizer.build(task.variables)
        step = step_function(trainer.strategy, task, optimizer, _BATCH)
        dataset = batches(
            task.example, range(_STEPS), _BATCH, task.decodes, tf.distribute.InputContext()
        )
        ways: dict[str, Callable[[], object]] = {
            "input": functools.partial(collections.deque, dataset, 0),
            "model": functools.partial(_each, step, list(dataset)),
        }
        reading, learning = race(ways, rounds)
        images = _STEPS * _BATCH * sparse.segments
        cores = _WANTED_IMAGES_PER_S * reading.cpu_s / images
        yield share(
            f"training input, an image of {stream}; the model's step",
            reading.wall_s / images,
            learning.wall_s / images,
        )
        yield (
            f"cores for {_WANTED_IMAGES_PER_S} images of {stream} a second",
            f"{cores:.1f}",
            "",
            "",
        )


def _each(step: Callable[[Any], Any], batches: list[Any]) -> object:
    return [float(step(batch)["total"]) for batch in batches]
