"""Writes a snapshot and a clip for each live event, before its message is sent.

So an alarm is not held up for the seconds after its event, and a power cut leaves it with a clip.
Once those seconds have come, the clip is written again with them.
"""

import dataclasses
import datetime
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np

from ssn_tf.core.errors import InputError, log
from ssn_tf.outputs.files import safe_name
from ssn_tf.outputs.render import colours, outline
from ssn_tf.runtime.bundle import Bundle
from ssn_tf.runtime.live.retention import ClipFolder
from ssn_tf.runtime.live.sources import Limits
from ssn_tf.runtime.reporter import Report
from ssn_tf.video.buffer import Packet, PacketBuffer, write_packets
from ssn_tf.video.decode import picture_at
from ssn_tf.video.encode import jpeg

_LEAST_HELD_S = 60.0
_HELD_CANDIDATES = 4  # An event is reported within so many of the longest, from its start.
_SNAPSHOT_SIDE = 1280
_MIDDLE = 0.35  # A key frame within this share of an event from its middle is the snapshot.
_OVERHEAD_BYTES, _PACKET_BYTES = 2000, 40  # Of an MP4 file, at most.
_FAILURES = (OSError, av.FFmpegError, InputError)


class _Written(NamedTuple):
    report: Report  # With its files.
    first_s: float  # Of its clip.
    last_s: float


class Recorder:
    """The readers' threads fill its `buffers`. The rest is done in the caller's."""

    def __init__(
        self, folder: Path, cameras: Sequence[str], bundle: Bundle, limits: Limits
    ) -> None:
        layout, self._margin_s = bundle.layout, limits.clip_margin_s
        held_s = max(_LEAST_HELD_S, _HELD_CANDIDATES * layout.grid.seconds(layout.anchors.longest))
        self.buffers = {name: PacketBuffer(held_s + self._margin_s) for name in cameras}
        self.folder = ClipFolder(folder, 1e6 * limits.clips_max_mb, 86_400 * limits.clips_max_days)
        self._colours: Mapping[str, str] = colours(layout.classes)
        self._started: dict[str, _Written] = {}  # By id, until they have ended.
        self._unfinished: dict[str | None, _Written] = {}  # By clip, until its margin has come.
        self._is_failing = False

    def record(self, report: Report) -> Report:
        """Returns it with its files, or with those that could be written."""
        started = self._started.pop(report.id, None)
        if report.state == "cancelled" and started:
            return dataclasses.replace(
                report, snapshot=started.report.snapshot, clip=started.report.clip
            )
        packets = self._cut(report)
        # A long action's beginning has left the buffer, so the files of its `started` stay.
        goes_on = started and packets and packets[0].time_s <= max(started.first_s, report.start_s)
        clip = (
            Path(started.report.clip or "")
            if started and goes_on
            else self._path(report, "_end" * bool(started))
        )
        try:
            self._write_clip(clip, packets)
            report = dataclasses.replace(report, clip=str(clip))
            written = _Written(report, packets[0].time_s, packets[-1].time_s)
            self._unfinished[report.clip] = written
            self._write_snapshot(report, clip, packets)
        except _FAILURES as error:
            self._warn(error)
            return report
        report, self._is_failing = (
            dataclasses.replace(report, snapshot=str(clip.with_suffix(".jpg"))),
            False,
        )
        if report.state == "started":
            self._started[report.id] = written._replace(report=report)
        return report

    def finish_clips(self, is_last: bool = False) -> None:
        """Those whose margin has come, or never will."""
        for clip, (report, first_s, last_s) in list(self._unfinished.items()):
            buffer = self.buffers[report.video]
            if is_last or not buffer.is_open or buffer.last_s > report.end_s + self._margin_s:
                del self._unfinished[clip]
                packets = self._cut(report)
                if not packets or first_s <= report.start_s < packets[0].time_s:
                    continue  # Its beginning is worth more than its margin.
                try:
                    if packets[-1].time_s > last_s:
                        self._write_clip(Path(str(clip)), packets)
                except _FAILURES as error:
                    self._warn(error)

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

    def _write_snapshot(self, report: Report, clip: Path, packets: Sequence[Packet]) -> None:
        """From the middle of the event, or a key frame near it, which needs no other decoded."""
        middle_s, reach_s = (
            (report.start_s + report.end_s) / 2,
            _MIDDLE * (report.end_s - report.start_s),
        )
        keys_s = (each.time_s for each in packets if each.is_key)
        near_s = [key_s for key_s in keys_s if abs(key_s - middle_s) <= reach_s]
        time_s = min(near_s, key=lambda key_s: abs(key_s - middle_s), default=middle_s)
        origin_s = min(packet.time_s for packet in packets)
        if (picture := picture_at(clip, max(0.0, time_s - origin_s), _SNAPSHOT_SIDE)) is None:
            raise OSError("its video cannot be decoded")
        if report.box:
            colour = tuple(bytes.fromhex(self._colours[report.label][1:]))
            outline(picture, np.array(report.box), colour, 1 + max(picture.shape) // 320)
        data = jpeg(picture)
        with self.folder.writing(clip.with_suffix(".jpg"), len(data) + _OVERHEAD_BYTES) as draft:
            draft.write_bytes(data)

    def _warn(self, error: Exception) -> None:
        if not self._is_failing:
            log.warning(
                f"An event cannot be recorded in {self.folder.path} ({error.__cause__ or error}). "
                "Its message is sent all the same."
            )
        self._is_failing = True
