"""The one driver of all sources: a thread reads each, and one more scores them in shared batches.

source -> Reader -> Inbox -> encoder -> Track -> temporal graph -> Reporter -> the caller
"""

import collections
import contextlib
import ctypes
import functools
import os
import platform
import queue
import threading
import time
from collections.abc import Callable, Generator, Sequence
from pathlib import Path

import numpy as np

from ssn_tf.core.errors import InputError, listing, log, require
from ssn_tf.runtime.backends import Backend
from ssn_tf.runtime.bundle import Bundle
from ssn_tf.runtime.layout import Mode
from ssn_tf.runtime.live.reader import Reader
from ssn_tf.runtime.live.recorder import Recorder
from ssn_tf.runtime.live.sources import Camera, Limits
from ssn_tf.runtime.live.track import NewReporter, Track
from ssn_tf.runtime.live.view import View
from ssn_tf.runtime.messages import Message, Report, Status
from ssn_tf.runtime.reporter import Rules
from ssn_tf.runtime.responses import Blocks, SnippetEncoder
from ssn_tf.video.sampling import Sampling

_FEATURE_BATCH = 128  # Rows. Without an encoder, the fixed cost of a round is most of the work.
_SNIPPETS_A_CAMERA = 8
_FRAMED_AT_ONCE = min(4, max(1, (os.cpu_count() or 1) // 2))
_POLL_S = 0.1
_LAST_WAIT_S = 2.0  # For the sources to hand over what they hold, after `stop`.
_TRIM_S = 30.0
_MOST_UNREAD = 10_000  # Messages. Scoring waits for a caller that is further behind.


class Watch:
    """Iterate over it once, for every source's reports and statuses as they occur.

    It ends when all the sources have, or after `stop`. If one was given up, it then raises.
    """

    def __init__(
        self,
        bundle: Bundle,
        backend: Backend,
        sources: Sequence[tuple[Camera, Rules]],
        mode: Mode,
        new_reporter: NewReporter,
        limits: Limits,
        fps: float | None,
        clips: Path | None,
    ) -> None:
        counts = collections.Counter(camera.name for camera, _ in sources)
        twice = [name for name, count in counts.items() if count > 1]
        require(not twice, f"Two sources would both be {listing(twice)}. Give each a name.")
        self._backend, self._limits, self._encode = (
            backend,
            limits,
            SnippetEncoder(backend.encode),
        )
        self._wake, self._stop_readers = threading.Event(), threading.Event()
        self._stopping = self._abandoned = False
        self._batch = backend.batch if bundle.image_shape else _FEATURE_BATCH
        self._offline = bundle.layout.offline if mode == "offline" else None
        settings = (
            self._batch,
            fps,
            self._wake,
            self._stop_readers,
            threading.Semaphore(_FRAMED_AT_ONCE),
        )
        self._recorder = clips and Recorder(clips, list(counts), bundle, limits)
        buffers = self._recorder.buffers if self._recorder else {}
        crop = bundle.sampling.crop if isinstance(bundle.sampling, Sampling) else None
        self.views = {camera.name: View(rules, camera.crop or crop) for camera, rules in sources}
        self._readers = [
            Reader(
                camera,
                self.views[camera.name],
                buffers.get(camera.name),
                bundle,
                limits,
                camera.is_live and mode == "stream",
                *settings,
            )
            for camera, _ in sources
        ]
        new_blocks = None
        if self._offline:
            new_blocks = functools.partial(Blocks, backend.respond_offline, self._offline.reach)
        self._tracks = [Track(reader, new_reporter, new_blocks) for reader in self._readers]
        self._unread: queue.Queue[Message | Exception | None] = queue.Queue(_MOST_UNREAD)
        self._snippet_s = 0.0  # What one has lately cost.
        self._scorer = threading.Thread(target=self._run, name="ssn_tf scorer", daemon=True)
        self.health = {reader.camera.name: reader.health for reader in self._readers}
        self.on_progress: Callable[[], object] = lambda: None  # Called in the caller's thread.

    def stop(self) -> None:
        """Ends the iteration, after the pending events. Safe in any thread or signal handler."""
        self._stopping = True

    def start(self) -> None:
        """Begins to read and to score before anyone iterates. Then iterate, or call `close`."""
        require(not self._abandoned, "This watch has ended. Call `watch` again for a new one.")
        if not self._scorer.ident:
            for thread in (*(reader.thread for reader in self._readers), self._scorer):
                thread.start()
            if self._recorder:
                self._recorder.folder.thread.start()

    @property
    def is_busy(self) -> bool:
        return self._scorer.is_alive()

    def __iter__(self) -> Generator[Message, None, None]:
        yield from self._messages()
        failures = [health.failure for health in self.health.values() if health.failure]
        require(not failures, "\n".join(failures))

    def _messages(self) -> Generator[Message, None, None]:
        self.start()
        try:
            while (message := self._next()) is not None:
                if isinstance(message, Exception):
                    raise message
                if isinstance(message, Status):
                    self._log(message)
                elif self._recorder:
                    message = self._recorder.record(message)
                yield message
        finally:
            self.close()

    def follow(self, send: Callable[[Message], object], keeps_reports: bool) -> list[Report]:
        """Sends every message on. A failure is left in its source's `health`, and not raised."""
        reports = []
        try:
            with contextlib.closing(self._messages()) as messages:
                for message in messages:
                    send(message)
                    reports += [message] if keeps_reports and isinstance(message, Report) else []
        except InputError as error:  # The back end's, which has ended them all.
            for health in self.health.values():
                health.failure = "\n".join(filter(None, [health.failure, str(error)]))
        return reports

    def close(self) -> None:
        """Ends it at once, without its pending events."""
        if self._abandoned:
            return
        self._abandoned = True
        self._stop_readers.set()
        self._wake.set()
        for reader in self._readers:
            reader.inbox.abandon()
        while self._scorer.is_alive():  # The back end must not be closed under it.
            while not self._unread.empty():
                self._unread.get()
            self._scorer.join(_POLL_S)
        deadline_s = time.monotonic() + _LAST_WAIT_S
        for reader in self._readers:  # One that waits for a silent source ends at its timeout.
            if reader.thread.ident:
                reader.thread.join(max(0.0, deadline_s - time.monotonic()))
        if self._recorder:
            self._recorder.finish_clips(is_last=True)
            self._recorder.folder.close()

    def _next(self) -> Message | Exception | None:
        while True:
            if self._recorder:
                self._recorder.finish_clips()
            try:
                return self._unread.get(timeout=_POLL_S)
            except queue.Empty:
                pass
            finally:
                self.on_progress()

    def _log(self, status: Status) -> None:
        if status.status != "failed":
            is_good = status.status in ("connected", "visible")
            (log.info if is_good else log.warning)(f"{status.video}: {status.detail}")
        elif any(
            each.camera.name == status.video and not each.is_given_up for each in self._readers
        ):
            log.warning(status.detail)
        elif len(self._readers) > 1:
            log.warning(f"{status.detail} Going on with the others.")

    def _run(self) -> None:
        is_last, trimmed_s = False, time.monotonic()
        try:
            while not (is_last or self._abandoned):
                self._wake.clear()
                if self._stopping:
                    self._stop_readers.set()
                is_last = not any(map(self._has_more, self._readers))
                if ready := [track for track in self._tracks if track.reader.inbox.is_ready]:
                    self._score(ready)
                for track in self._tracks:
                    if track.reader.crash:
                        raise track.reader.crash
                    for message in track.messages(is_last):
                        self._unread.put(message)
                if not (ready or is_last):
                    self._wake.wait(_POLL_S)
                if time.monotonic() - trimmed_s > _TRIM_S:
                    trimmed_s = time.monotonic()
                    release_freed_memory()
            self._unread.put(None)
        except Exception as error:
            self._unread.put(error)

    def _has_more(self, reader: Reader) -> bool:
        is_between_stretches = self._stopping and reader.inbox.open_stretch is None
        return not (reader.has_ended or is_between_stretches) or len(reader.inbox) > 0

    def _score(self, tracks: Sequence[Track]) -> None:
        """One round, which gives each source an equal share and takes half the lag allowed."""
        began_s, patience_s = time.monotonic(), self._limits.max_lag_s / 2
        capacity = self._batch
        if any(reader.is_live for reader in self._readers):
            # A few of each camera's, once it is behind: most of a call's cost is fixed.
            capacity = max(capacity, _SNIPPETS_A_CAMERA * len(tracks))
            capacity = min(capacity, int(patience_s / max(self._snippet_s, 1e-9)))
        share = max(1, capacity // len(tracks))
        taken = [track.reader.inbox.take(share, patience_s) for track in tracks]
        encoded, count = self._encode([snippet for snippets in taken for snippet in snippets]), 0
        for track, snippets in zip(tracks, taken, strict=True):
            track.add(snippets, encoded.take(slice(count, count := count + len(snippets))))
        while tracks := [track for track in tracks if track.pending]:
            by_length = collections.defaultdict(list)  # Those of one length share a call.
            for track in tracks:
                by_length[len(track.pending[0].snippets)].append(track)
            for group in by_length.values():
                inputs = zip(*(track.next_input() for track in group), strict=True)
                outputs = tuple(map(np.concatenate, inputs))
                if not self._offline:  # Whose graph each track runs for itself, in blocks.
                    outputs = self._backend.respond(*outputs)
                shares = (np.split(output, len(group)) for output in outputs)
                for track, responses, state in zip(group, *shares, strict=True):
                    track.advance(responses, state)
        self._snippet_s += ((time.monotonic() - began_s) / count - self._snippet_s) / 2


def release_freed_memory() -> None:
    """glibc keeps the holes that packets and each connection's decoder leave, and so creeps up."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
