"""Training, export and evaluation from Python. Each takes its command's flags as keywords."""

import copy
import dataclasses
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, cast

from ssn_tf.core.errors import require
from ssn_tf.core.flags import from_keywords
from ssn_tf.core.segments import Event
from ssn_tf.run.saved import SavedRun
from ssn_tf.runtime.bundle import PRECISIONS, Precision
from ssn_tf.runtime.detector import Detections, Detector
from ssn_tf.scoring.evaluation import Evaluation, EvaluationConfig, evaluate
from ssn_tf.scoring.results import Results, read_results
from ssn_tf.training.fit import FitConfig, train_run

PathLike = str | os.PathLike[str]
Paths = PathLike | Sequence[PathLike]


class Run(SavedRun):
    """A trained model. `fit` returns one, and `Run.load` opens one."""

    def export(self, output: PathLike, **flags: Any) -> Detector:
        """Writes a bundle, as `ssn_tf export` does, and opens it."""
        config = from_keywords(ExportConfig, output=output, **flags)
        self.write_bundle(config)
        return Detector.load(config.output)

    def write_bundle(self, config: "ExportConfig") -> dict[str, float]:
        """Returns each back end's largest difference from Keras."""
        from ssn_tf.deploy.bundle import export_bundle  # Training alone may lack ONNX.

        most = config.validation_snippets or (4_000 if self.folds else 20_000)
        return export_bundle(self, config.output, config.precisions, most)


@dataclasses.dataclass(frozen=True, kw_only=True)
class ExportConfig:
    output: Annotated[Path, "The bundle's folder. An earlier bundle there is replaced."]
    precisions: Annotated[
        tuple[Precision, ...], "The encoder's, for TensorRT. `fp32` is always there."
    ] = PRECISIONS
    validation_snippets: Annotated[
        int | None,
        "Each precision is scored on held-out videos that have about this many at most. By default "
        "20,000, or 4,000 if the run was cross-validated.",
    ] = None

    def __post_init__(self) -> None:
        most = self.validation_snippets
        require(most is None or most > 0, "--validation_snippets must be above 0.")


def fit(annotations: Paths | None = None, **flags: Any) -> Run:
    """Trains a detector, as `ssn_tf train` does. Of several workers, only the chief gets a run.

    run = ssn_tf.fit("labels.csv", videos="videos", run="runs/first", seed=1)
    """
    config = from_keywords(FitConfig, annotations=annotations, **flags)
    return cast(Run, train_run(config) and Run.load(config.run))


def score(
    annotations: Paths, detections: Mapping[str, Iterable[Event]] | PathLike, **flags: Any
) -> Evaluation:
    """Scores each video's events, or a file of them, as `ssn_tf evaluate` does.

    result = ssn_tf.score("labels.csv", {"new": detector.detect("new.mp4")}, subset="test")
    """
    config = from_keywords(EvaluationConfig, annotations=annotations, **flags)
    if isinstance(detections, str | os.PathLike):
        return evaluate(config, read_results(Path(detections)))
    require(isinstance(detections, Mapping), 'Give the events by video, as {"name": events}.')
    settings = [found.settings for found in detections.values() if isinstance(found, Detections)]
    require(
        all(other == settings[0] for other in settings),
        "Find every video's events with one detector, in one mode and with the same thresholds.",
    )
    results = copy.deepcopy(settings[0]) if settings else Results({})
    for name, found in detections.items():
        results.events[str(name)] = events = list(found)
        require(all(isinstance(e, Event) for e in events), f"{name} needs a list of ssn_tf.Event.")
        if isinstance(found, Detections):
            results.add(str(name), found.duration_s, found.gaps_s, found.identity)
            if found.as_found == set(events):
                results.add_tail(str(name), found.ranking)
    return evaluate(config, results)
