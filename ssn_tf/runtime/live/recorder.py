"""Writes a snapshot and a clip for each live event, before its message is sent.

So an alarm is not held up for the seconds after its event, and a power cut leaves it with a clip.
Once those seconds have come, the clip is written again with them.
"""

import contextlib
import dataclasses
import datetime
from collections.abc import Iterator, Sequence
from pathlib import Path

import av
import numpy as np

from ssn_tf.core.errors import InputError, log
from ssn_tf.outputs.files import safe_name
from ssn_tf.outputs.render import as_rgb, colours, outline
from ssn_tf.runtime.bundle import Bundle
from ssn_tf.runtime.live.retention import ClipFolder
from ssn_tf.runtime.live.sources import Limits
from ssn_tf.runtime.messages import Report
from ssn_tf.video.buffer import Packet, PacketBuffer, write_packets
from ssn_tf.video.decode import picture_at
from ssn_tf.video.encode import jpeg

_LEAST_HELD_S = 60.0
_HELD_CANDIDATES = 4  # An event is reported within so many of the longest, from its start.
_SNAPSHOT_SIDE = 1280
_MIDDLE = 0.35  # A key frame within this share of an event from its middle is the snapshot.
_OVERHEAD_BYTES, _PACKET_BYTES = 2000, 40  # Of an MP4 file, at most.


@dataclasses.dataclass
class _Files:
    report: Report
    clip: Path
    first_s: float  # Of the clip's packets.
    last_s: float
    snapshot: Path | None = None

    def named_in(self, report: Report) -> Report:
        snapshot = str(self.snapshot) if self.snapshot else None
        return dataclasses.replace(report, snapshot=snapshot, clip=str(self.clip))


class Recorder:
    """The readers' threads fill its `buffers`. The rest is done in the caller's."""

    def __init__(
        self, folder: Path, cameras: Sequence[str], bundle: Bundle, limits: Limits
    ) -> None:
        layout, self._margin_s = bundle.layout, limits.clip_margin_s
        held_s = max(_LEAST_HELD_S, _HELD_CANDIDATES * layout.grid.seconds(layout.anchors.longest))
        self.buffers = {name: PacketBuffer(held_s + self._margin_s) for name in cameras}
        self.folder = ClipFolder(folder, 1e6 * limits.clips_max_mb, 86_400 * limits.clips_max_days)
        self._colours = colours(layout.classes)
        self._started: dict[str, _Files] = {}  # By id, until they have ended.
        self._unfinished: dict[Path, _Files] = {}  # By clip, until its margin has come.
        self._is_failing = False

    def record(self, report: Report) -> Report:
        """Returns it with its files, or with those that could be written."""
        files = started = self._started.pop(report.id, None)
        if report.state != "cancelled":
            packets = self._cut(report)
            # If a long action's beginning has left the buffer, the files of its `started` stay.
            if started and packets and packets[0].time_s <= max(started.first_s, report.start_s):
                clip = started.clip
            else:
                clip = self._path(report, "_end" if started else "")
            with self._warning_of_failure():
                self._write_clip(clip, packets)
                files = _Files(report, clip, packets[0].time_s, packets[-1].time_s)
                self._unfinished[clip] = files
                files.snapshot = self._write_snapshot(report, clip, packets)
        if files and report.state == "started":
            self._started[report.id] = files
        return files.named_in(report) if files else report

    def finish_clips(self, is_last: bool = False) -> None:
        """Those whose margin has come, or never will."""
        for clip, files in list(self._unfinished.items()):
            report, buffer = files.report, self.buffers[files.report.video]
            if is_last or not buffer.is_open or buffer.last_s > report.end_s + self._margin_s:
                del self._unfinished[clip]
                packets = self._cut(report)
                if not packets or files.first_s <= report.start_s < packets[0].time_s:
                    continue  # Its beginning is worth more than its margin.
                if packets[-1].time_s > files.last_s:
                    with self._warning_of_failure():
                        self._write_clip(clip, packets)

    def _cut(self, report: Report) -> list[Packet]:
        return self.buffers[report.video].cut(report.start_s, report.end_s, self._margin_s)

    def _path(self, report: Report, ending: str) -> Path:
        unix_s = report.start_s + (report.utc_offset_s or 0)
        began = datetime.datetime.fromtimestamp(unix_s, datetime.timezone.utc)
        name = f"{began:%Y-%m-%d_%H-%M-%S}Z_{safe_name(report.label)}_{report.id[:6]}{ending}.mp4"
        return self.folder.path / safe_name(report.video) / name

    def _write_clip(self, clip: Path, packets: Sequence[Packet]) -> None:
        if not packets:
            raise OSError("none of its video is held")
        size = _OVERHEAD_BYTES + sum(len(packet.data) + _PACKET_BYTES for packet in packets)
        with self.folder.writing(clip, size) as draft:
            write_packets(draft, packets)

    def _write_snapshot(self, report: Report, clip: Path, packets: Sequence[Packet]) -> Path:
        """From the middle of the event, or a key frame near it, which needs no other decoded."""
        middle_s = (report.start_s + report.end_s) / 2
        reach_s = _MIDDLE * (report.end_s - report.start_s)
        keys_s = (each.time_s for each in packets if each.is_key)
        near_s = [key_s for key_s in keys_s if abs(key_s - middle_s) <= reach_s]
        time_s = min(near_s, key=lambda key_s: abs(key_s - middle_s), default=middle_s)
        origin_s = min(packet.time_s for packet in packets)
        if (picture := picture_at(clip, max(0.0, time_s - origin_s), _SNAPSHOT_SIDE)) is None:
            raise OSError("its video cannot be decoded")
        if report.box:
            colour = as_rgb(self._colours[report.label])
            outline(picture, np.array(report.box), colour, 1 + max(picture.shape) // 320)
        data, snapshot = jpeg(picture), clip.with_suffix(".jpg")
        with self.folder.writing(snapshot, len(data) + _OVERHEAD_BYTES) as draft:
            draft.write_bytes(data)
        return snapshot

    @contextlib.contextmanager
    def _warning_of_failure(self) -> Iterator[None]:
        """Once, until something has been written again."""
        try:
            yield
            self._is_failing = False
        except (OSError, av.FFmpegError, InputError) as error:
            if not self._is_failing:
                log.warning(
                    f"An event cannot be recorded in {self.folder.path} "
                    f"({error.__cause__ or error}). Its message is sent all the same."
                )
            self._is_failing = True
