"""Whole commands in new processes: how soon they start, and how they grow with their input."""

import itertools
import shutil
import statistics
from collections.abc import Iterator
from pathlib import Path

import av

from benchmarks.measure import Row, command, duration
from ssn_tf.core.io import write_text
from ssn_tf.video.discovery import find_videos

_FEW_VIDEOS = 15


def start(model: Path, short_video: Path, rounds: int) -> Iterator[Row]:
    times_s = [command("detect", f"--model={model}", short_video)[0] for _ in range(rounds)]
    yield (
        f"detect on {short_video.stem}, start to exit",
        duration(statistics.median(times_s)),
        "",
        "",
    )


def growth(model: Path, video: Path, videos: Path, work: Path) -> Iterator[Row]:
    longer = _repeated(video, work / "longer.mp4", 10)
    costs = [
        command("detect", f"--model={model}", "--mode=stream", path) for path in (longer, video)
    ]
    yield from _rows("detect, a video ten times as long", *costs)
    costs = [_prepare(videos, work / f"{times}-fold", times * _FEW_VIDEOS) for times in (10, 1)]
    yield from _rows("prepare, ten times the videos", *costs)


def _rows(work: str, large: tuple[float, float], small: tuple[float, float]) -> Iterator[Row]:
    yield (
        f"{work}: time",
        duration(large[0]),
        duration(small[0]),
        f"{large[0] / small[0]:.1f} times",
    )
    yield (
        f"{work}: memory",
        f"{large[1]:.0f} MB",
        f"{small[1]:.0f} MB",
        f"{large[1] / small[1]:.2f} times",
    )


def _repeated(video: Path, path: Path, times: int) -> Path:
    with av.open(str(video)) as first, av.open(str(path), "w") as output:
        stream = output.add_stream_from_template(first.streams.video[0])
        ticks = first.streams.video[0].duration
        for shift in range(0, times * (ticks or 1), ticks or 1):
            with av.open(str(video)) as source:
                for packet in source.demux(video=0):
                    if packet.pts is not None and packet.dts is not None:
                        packet.pts = packet.pts + shift
                        packet.dts = packet.dts + shift
                        packet.stream = stream
                        output.mux(packet)
    return path


def _prepare(videos: Path, folder: Path, count: int) -> tuple[float, float]:
    shutil.rmtree(folder, ignore_errors=True)
    write_text(
        folder / "labels.csv",
        "video,start,end,label\n" + "".join(f"{n},0,1,a\n" for n in range(count)),
    )
    files = itertools.cycle(list(find_videos(videos).values())[:_FEW_VIDEOS])
    for number, file in zip(range(count), files, strict=False):
        (folder / f"{number}{file.suffix}").symlink_to(file.absolute())
    flags = {"annotations": folder / "labels.csv", "videos": folder, "shards": folder / "shards"}
    return command("prepare", *(f"--{name}={value}" for name, value in flags.items()))
