"""Detection in many recordings: several at once on this machine, or on Apache Beam."""

import collections
import contextlib
import dataclasses
import functools
import json
import math
import os
from collections.abc import Callable, Generator, Iterator, Sequence
from pathlib import Path
from typing import Any

from ssn_tf.core.beam import run_on_beam
from ssn_tf.core.errors import InputError
from ssn_tf.core.io import write_json
from ssn_tf.core.segments import Event
from ssn_tf.runtime.bundle import Precision
from ssn_tf.runtime.detector import BackendName, Detector
from ssn_tf.runtime.live.sources import Camera, Health
from ssn_tf.runtime.messages import Message, Report
from ssn_tf.scoring.ranking import Ranking, most_kept

_CORES = os.cpu_count() or 1
_AT_ONCE = min(8, max(2, _CORES))  # With more, they only wait for Python's lock.
_MOST_AHEAD = 4 * _AT_ONCE  # They wait for a long one, and an interruption would lose them.
_OF_HEALTH = "time_s", "gaps_s", "trace", "failure"


@dataclasses.dataclass(frozen=True)
class Outcome:
    health: Health
    reports: list[Report]
    ranking: Ranking | None

    def to_json(self, is_whole: bool = False) -> dict[str, Any]:
        count = 2**62 if is_whole else most_kept(self.health.time_s)
        ranking = self.ranking and [list(vars(each).values()) for each in self.ranking.best(count)]
        health = {name: getattr(self.health, name) for name in _OF_HEALTH}
        return {**health, "reports": list(map(vars, self.reports)), "ranking": ranking}

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "Outcome":
        health = Health(**{name: saved[name] for name in _OF_HEALTH if name in saved})
        reports, rows = [Report(**fields) for fields in saved["reports"]], saved["ranking"]
        return cls(
            health, reports, None if rows is None else Ranking((Event(*r) for r in rows), True)
        )


@dataclasses.dataclass(frozen=True)
class Job:
    """One recording, and all that decides its events but the model."""

    camera: Camera
    settings: dict[str, Any]  # Of `Detector.watch`.
    keeps_ranking: bool = False
    is_ranking_whole: bool = False
    keeps_reports: bool = True  # Without them, a stream can run for ever.


class Reading:
    """One job. Once it is started, its messages wait until it is finished."""

    def __init__(self, job: Job, detector: Detector) -> None:
        self._job, name = job, job.camera.name
        self._ranking = Ranking(whole=job.is_ranking_whole) if job.keeps_ranking else None
        rankings = {name: self._ranking} if self._ranking else None
        self.watch = detector.watch(job.camera, rankings=rankings, **job.settings)
        self.health = self.watch.health[name]

    def finish(self, send: Callable[[Message], object] = lambda _: None) -> Outcome:
        reports = self.watch.follow(send, self._job.keeps_reports)
        return Outcome(self.health, reports, self._ranking)


def read_together(
    jobs: Sequence[Job], detector: Detector, on_progress: Callable[[Health], object]
) -> Generator[Reading, None, None]:
    """Yields each to be finished in turn, while the next files are read beside it."""
    waiting, begun = collections.deque(_sharing_the_cores(jobs)), collections.deque[Reading]()

    def top_up() -> None:
        while waiting and len(begun) < _MOST_AHEAD:
            busy = sum(each.watch.is_busy for each in begun)
            if busy >= _AT_ONCE or (begun and not waiting[0].camera.is_file):
                break
            try:
                reading = Reading(waiting[0], detector)
            except InputError:  # It is raised again in its own turn.
                if begun:
                    break
                raise
            waiting.popleft()
            begun.append(reading)
            reading.watch.start()
        on_progress(begun[0].health)

    try:
        while waiting or begun:
            top_up()
            begun[0].watch.on_progress = top_up
            yield begun[0]
            begun.popleft()
    finally:
        with contextlib.ExitStack() as each:
            for reading in begun:
                each.callback(reading.watch.close)


def _sharing_the_cores(jobs: Sequence[Job]) -> Iterator[Job]:
    """A decoder's threads cost a tenth more time, so only a file that would run alone gets many."""
    sizes = [_size(job.camera) for job in jobs]
    later = sum(sizes)
    for job, size in zip(jobs, sizes, strict=True):
        later -= size
        threads = math.ceil(_CORES / _AT_ONCE) if later >= size * (_AT_ONCE - 1) > 0 else None
        threads = job.settings.get("decoder_threads") or threads
        yield dataclasses.replace(job, settings=job.settings | {"decoder_threads": threads})


def _size(camera: Camera) -> int:
    path = camera.source
    return path.stat().st_size if isinstance(path, Path) and path.is_file() else 0


@dataclasses.dataclass(frozen=True)
class _RemoteJob:
    job: Job
    model: tuple[Path, BackendName, Precision]
    outcome: Path

    def run(self) -> None:
        outcome = Reading(self.job, _loaded(*self.model)).finish()
        write_json(self.outcome, outcome.to_json(self.job.is_ranking_whole))


_loaded = functools.cache(Detector.load)  # Once for each of Beam's worker processes.


def read_on_beam(
    jobs: dict[Path, Job], model: tuple[Path, BackendName, Precision], flags: Sequence[str]
) -> Iterator[Outcome]:
    """Each job's outcome comes back in its file. A good one that is there is not made again."""

    def stored(path: Path) -> Outcome:
        return Outcome.from_json(json.loads(path.read_bytes()))

    for path in jobs:
        if path.exists() and stored(path).health.failure:
            path.unlink()
    missing = [_RemoteJob(job, model, path) for path, job in jobs.items() if not path.exists()]
    if missing:
        run_on_beam(flags, _RemoteJob.run, missing)
    for path, job in jobs.items():
        if not path.exists():
            raise InputError(f"{job.camera.name} was not read. Do the workers see {path.parent}?")
        yield stored(path)
