"""The public way to find actions in a video."""

import collections
import contextlib
import functools
import numbers
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np

from ssn_tf.core import nvidia
from ssn_tf.core.errors import InputError, listing, log, require
from ssn_tf.core.grid import Grid
from ssn_tf.core.io import content_id
from ssn_tf.core.segments import Event
from ssn_tf.labels.identity import Identity
from ssn_tf.runtime.backends import Backend, OnnxRuntimeBackend, SavedModelBackend
from ssn_tf.runtime.bundle import Bundle, Precision
from ssn_tf.runtime.layout import MODES, Mode
from ssn_tf.runtime.live.sources import AnySource, Camera, Health, Limits
from ssn_tf.runtime.live.watch import Watch
from ssn_tf.runtime.messages import Report, State
from ssn_tf.runtime.reporter import Reporter, Rules
from ssn_tf.runtime.tensorrt.backend import open_tensorrt
from ssn_tf.runtime.zones import Zone
from ssn_tf.scoring.ranking import Ranking
from ssn_tf.scoring.results import Results
from ssn_tf.scoring.thresholds import MinScore, choose_thresholds
from ssn_tf.video.sampling import SUBJECT
from ssn_tf.video.untimed import give_rate, is_untimed

Spans = Sequence[tuple[float, float]] | np.ndarray
BackendName = Literal["auto", "tensorrt", "onnxruntime", "savedmodel"]


class Detections(list[Event]):
    """One video's events, with what `ssn_tf.score` needs to know of how they were found."""

    settings: Results  # The mode, the thresholds, and the videos that the model learnt from.
    duration_s: float
    gaps_s: list[tuple[float, float]]
    identity: Identity
    ranking: Ranking
    as_found: frozenset[Event]  # Once the list has been edited, the ranking no longer fits it.


class Detector:
    """A trained model, ready to run. It keeps no state between videos.

    detector = ssn_tf.Detector.load("bundle")
    for event in detector.stream("rtsp://camera/live"):
        print(event.label, event.start_s, event.end_s)
    """

    def __init__(self, bundle: Bundle, backend: Backend) -> None:
        self.bundle = bundle
        self.backend = backend
        self._is_closed = False

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        backend: BackendName = "auto",
        precision: Precision | None = None,
    ) -> "Detector":
        """Opens a bundle: by default on TensorRT if there is a GPU, or else on onnxruntime."""
        bundle = Bundle.load(Path(path))
        return cls(bundle, open_backend(bundle, backend, precision))

    def close(self) -> None:
        """Frees the back end's memory, on the GPU too."""
        self._is_closed = True
        self.backend.close()

    def __enter__(self) -> "Detector":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def classes(self) -> tuple[str, ...]:
        return self.bundle.layout.classes

    def thresholds(
        self, mode: Mode, min_score: MinScore | None = None, false_per_hour: float | None = None
    ) -> dict[str, float]:
        """Each class's: the calibrated one, unless either argument asks for another."""
        require(mode in MODES, f"mode must be one of {MODES}, not {mode!r}.")
        calibrated = self.bundle.variant(self.backend.precision).thresholds[mode]
        return choose_thresholds(
            calibrated, self.bundle.curves.get(mode), min_score, false_per_hour
        )

    def new_results(
        self, mode: Mode, min_score: MinScore | None, false_per_hour: float | None
    ) -> Results:
        calibrated, applied = (
            self.thresholds(mode),
            self.thresholds(mode, min_score, false_per_hour),
        )
        results = Results({}, mode, calibrated, split=self.bundle.split)
        results.curve = self.bundle.curves.get(mode)
        results.relations = self.bundle.layout.relations
        if min_score is not None or false_per_hour is not None:
            results.min_score = applied if len({*applied.values()}) > 1 else min(applied.values())
        return results

    def detect(
        self,
        source: AnySource,
        *,
        mode: Mode = "offline",
        min_score: MinScore | None = None,
        false_per_hour: float | None = None,
        fps: float | None = None,
        proposals_s: Spans | None = None,
    ) -> Detections:
        """Every event of a recording, in order of start. The arguments are those of `stream`."""
        camera, settings = Camera.of(source, fps), self.new_results(mode, min_score, false_per_hour)
        ranking = Ranking()
        watch = self.watch(
            camera,
            mode=mode,
            min_score=settings.applied,
            fps=fps,
            proposals_s=proposals_s,
            rankings={camera.name: ranking},
        )
        found = Detections(sorted(_events(watch, ["ended"]), key=lambda event: event.start_s))
        health, file = watch.health[camera.name], camera.stored
        found.settings, found.ranking, found.as_found = settings, ranking, frozenset(found)
        found.duration_s, found.gaps_s = health.time_s, health.gaps_s
        found.identity = Identity(content_id(file) if file else None, health.trace)
        return found

    def scores(
        self, source: AnySource, *, mode: Mode = "offline", fps: float | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The middle of each snippet [time], and each of `classes`' scores there [time, classes].

        A score is that of the best detection over that moment, from 0 to 1. So it reaches the
        threshold wherever `detect` would report an event.
        """
        camera, ranking = Camera.of(source, fps), Ranking(whole=True)
        watch = self.watch(camera, mode=mode, fps=fps, rankings={camera.name: ranking})
        collections.deque(watch, maxlen=0)
        return self.scores_of(ranking, watch.health[camera.name])

    def scores_of(self, ranking: Ranking, health: Health) -> tuple[np.ndarray, np.ndarray]:
        """The same, from the whole ranking that a `watch` has left. Pooled rows each get one."""
        grid = Grid(self.bundle.sampling.rate_hz)
        return ranking.over_time(self.classes, grid, health.time_s, health.gaps_s)

    def stream(
        self,
        source: AnySource,
        *,
        mode: Mode = "stream",
        min_score: MinScore | None = None,
        false_per_hour: float | None = None,
        fps: float | None = None,
        proposals_s: Spans | None = None,
    ) -> Iterator[Event]:
        """Yields one source's events as they are found. A live one is followed through outages.

        On a live source, an action that goes on for long comes twice under one `id`: with the
        `state` "started" within 10 s, and with "ended" once it is over.

        Args:
            source: A video file, a URL that FFmpeg can open, a /dev/video device, a `Camera` or a
                `Feed`. Or frames: uint8 RGB [time, H, W, 3], or an iterable of [H, W, 3]. Or a .npy
                file, if the model was trained on features.
            mode: "stream" reports an action soon after its end. "offline" sees the future too.
            min_score: In place of the calibrated thresholds: one number, or some by class.
            false_per_hour: Picks the thresholds for at most this many false events, in all classes.
            fps: The rate of frames in memory, of a video that states none, or behind features.
            proposals_s: Starts and ends to score, in place of the model's own candidates. Offline.
        """
        thresholds: dict[str, Any] = {"min_score": min_score, "false_per_hour": false_per_hour}
        watch = self.watch(source, mode=mode, fps=fps, proposals_s=proposals_s, **thresholds)
        return _events(watch, ["started", "ended"])

    def watch(
        self,
        *sources: AnySource,
        mode: Mode = "stream",
        min_score: MinScore | None = None,
        false_per_hour: float | None = None,
        fps: float | None = None,
        proposals_s: Spans | None = None,
        early_warning: bool = False,
        start_score: float | None = None,
        rankings: Mapping[str, Ranking] | None = None,
        clips: str | os.PathLike[str] | None = None,
        **limits: Any,
    ) -> Watch:
        """Follows many sources at once. Iterate over it for their reports and statuses.

        Args:
            sources: As for `stream`, like the next five. A `Camera` gives one its own settings.
            early_warning: Also reports `started` while an action is under way, and `cancelled`.
            start_score: The threshold for `started`, in place of the calibrated one.
            rankings: By a source's name, where to keep its weaker detections too.
            clips: A folder for a snapshot and a clip of each event. Every source must be live.
            limits: The fields of `Limits`, which are also flags of `detect`.
        """
        require(not self._is_closed, "This detector has been closed. Load it again.")
        check_start_score(start_score)
        thresholds = self.thresholds(mode, min_score, false_per_hour)
        require(proposals_s is None or mode == "offline", "Proposals are for offline mode.")
        require(not early_warning or mode == "stream", "Early warnings are for stream mode.")
        cameras = [Camera.of(source, fps) for source in sources]
        files = (Path(str(each.source)) for each in cameras if each.is_file)
        give_rate(filter(is_untimed, files), fps)
        layout = self.bundle.layout
        proposals = None
        for camera in cameras:
            require(
                mode == "stream" or not camera.cannot_wait,
                f"{camera.name} is live, so it can be read only in stream mode.",
            )
            require(
                not clips or (camera.is_live and mode == "stream"),
                f"`clips` is for live sources, and {camera.name} is read as a recording.",
            )
        if proposals_s is not None:
            spans_s = np.array(proposals_s if len(proposals_s) else np.zeros((0, 2)), float)
            require(
                spans_s.shape[1:] == (2,) and (np.diff(spans_s) >= 0).all(),
                "proposals_s must be pairs of a start and a later end, such as [(2.1, 4.4)].",
            )
            proposals = layout.grid.snippets(spans_s)
        rules = [
            (camera, self._rules(camera, mode, thresholds, early_warning, start_score))
            for camera in cameras
        ]
        new_reporter = functools.partial(
            Reporter, layout=layout, mode=mode, proposals=proposals, rankings=rankings
        )
        return Watch(
            self.bundle,
            self.backend,
            rules,
            mode,
            new_reporter,
            Limits(**limits),
            fps,
            Path(clips) if clips else None,
        )

    def _rules(
        self,
        camera: Camera,
        mode: Mode,
        thresholds: Mapping[str, float],
        warns: bool,
        start_score: float | None,
    ) -> Rules:
        """The run's, with what the camera has of its own."""
        try:
            check_start_score(camera.start_score)
            curve = self.bundle.curves.get(mode)
            thresholds = choose_thresholds(
                thresholds, curve, camera.min_score, camera.false_per_hour
            )
        except InputError as error:
            raise InputError(f"{camera.name}: {str(error).replace('--', '')}") from None
        given = start_score if camera.start_score is None else camera.start_score
        starts = self._start_thresholds(mode, thresholds) if given is None else given
        require(
            isinstance(areas := camera.zones or {}, Mapping),
            f'The zones of {camera.name} need names, as in {{"bed": [0.5, 0, 1, 1]}}.',
        )
        require(
            not areas or SUBJECT in self.bundle.modalities,
            f"{camera.name} has zones, but this model's events have no box. Train one with "
            "--streams=subject, or give the camera a crop.",
        )
        zones = [Zone.read(*pair, camera.name, self.classes) for pair in areas.items()]
        return Rules(thresholds, starts if warns else None, zones)

    def _start_thresholds(self, mode: Mode, thresholds: Mapping[str, float]) -> list[float]:
        """Where a class's threshold was raised, this goes the same share of the way to 1.

        Otherwise a stricter run would raise every alarm as before, and only cancel more of them.
        """
        variant = self.bundle.variant(self.backend.precision)
        start, usual = variant.start_threshold, variant.thresholds[mode]
        shares = (
            max(0, thresholds[name] - usual[name]) / max(1 - usual[name], 1e-9)
            for name in self.classes
        )
        return [start + share * (1 - start) for share in shares]


def check_start_score(score: object) -> None:
    is_share = isinstance(score, numbers.Real) and 0 <= float(score) <= 1
    require(score is None or is_share, "--start_score must be from 0 to 1.")


def _events(watch: Watch, states: Sequence[State]) -> Iterator[Event]:
    """Those of a live source, or of one with zones, are `Report`s, which say more."""
    with contextlib.closing(iter(watch)) as messages:
        reports = (message for message in messages if isinstance(message, Report))
        for report in (report for report in reports if report.state in states):
            fields = report.label, report.score, report.start_s, report.end_s, report.emitted_s
            is_plain = report.utc_offset_s is None and report.zones is None
            yield Event(*fields, report.box) if is_plain else report


def open_backend(bundle: Bundle, name: BackendName, precision: Precision | None) -> Backend:
    """Only "auto" falls back, and it says so. Without a precision: fp16 on a GPU, else fp32."""
    names = get_args(BackendName)
    require(name in names, f"There is no back end '{name}'. Choose one of {listing(names)}.")
    bundle.variant(precision or "fp32")
    if name == "tensorrt" or (name == "auto" and nvidia.driver().has_gpu):
        try:
            return open_tensorrt(bundle, precision or bundle.precision_for_gpus)
        except InputError as error:
            if name == "tensorrt":
                raise
            log.warning(f"There is a GPU, but the CPU will be used. {error}")
    if name == "savedmodel":
        require(precision in (None, "fp32"), "The savedmodel back end runs only fp32.")
        return SavedModelBackend(bundle)
    return OnnxRuntimeBackend(bundle, precision or "fp32")
