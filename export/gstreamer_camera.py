"""Detects in the frames of a GStreamer pipeline, such as one with a Jetson's hardware decoder.

    python export/gstreamer_camera.py --model=BUNDLE --pipeline='rtspsrc location=rtsp://camera/live
        ! rtph264depay ! h264parse ! nvv4l2decoder ! nvvidconv'

Copy it as a start for your own program. It ends when the pipeline does.
"""

import dataclasses
import json
from pathlib import Path
from typing import Annotated, Any

import numpy as np

from ssn_tf import Camera, Detector, Feed, InputError, Report
from ssn_tf.cli.command import run_command, stopping_on_signals


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options:
    model: Annotated[Path, "The bundle."]
    pipeline: Annotated[
        str, "Up to an element that scales and converts colours, as nvvidconv does."
    ]
    name: Annotated[str, "The camera's name in the events."] = "camera"


def main(options: Options) -> None:
    import gi

    gi.require_version("Gst", "1.0")
    from gi.repository import GLib, Gst

    Gst.init(None)
    # Scaled in hardware to 256 pixels, so the CPU never touches a whole frame. Rows of RGBA at this
    # width have no padding.
    caps = "video/x-raw,format=RGBA,width=256,height=256"
    try:
        pipeline = Gst.parse_launch(
            f"{options.pipeline} ! {caps} ! appsink name=frames emit-signals=true"
        )
    except GLib.Error as error:
        raise InputError(f"--pipeline: {error.message}") from None
    feed, errors = Feed(), []

    def on_frame(sink: Any) -> Any:
        buffer = sink.emit("pull-sample").get_buffer()
        pixels = np.frombuffer(buffer.extract_dup(0, buffer.get_size()), np.uint8)
        if not feed.closed:
            feed.push(pixels.reshape(256, 256, 4), buffer.pts / Gst.SECOND)
        return Gst.FlowReturn.OK

    def on_message(_: Any, message: Any) -> Any:
        if message.type == Gst.MessageType.ERROR:
            errors.append(message.parse_error()[0].message)
        if message.type in (Gst.MessageType.ERROR, Gst.MessageType.EOS):
            feed.close()
        return Gst.BusSyncReply.DROP

    pipeline.get_by_name("frames").connect("new-sample", on_frame)
    pipeline.get_bus().set_sync_handler(on_message)
    with Detector.load(options.model) as detector:
        watch = detector.watch(Camera(feed, options.name))
        pipeline.set_state(Gst.State.PLAYING)
        try:
            with stopping_on_signals(watch.stop):
                for report in (message for message in watch if isinstance(message, Report)):
                    print(json.dumps(report.to_json()), flush=True)
        finally:
            pipeline.set_state(Gst.State.NULL)
    if errors:
        raise InputError(f"The pipeline failed: {errors[0]}")


if __name__ == "__main__":
    run_command(main, Options)
