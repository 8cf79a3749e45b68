"""Finds actions in videos, folders of videos and live cameras. Prints one JSON object an event.

ssn_tf detect --model=bundles/first video.mp4
ssn_tf detect --model=bundles/first hall=rtsp://camera/live door=/dev/video0
"""

from typing import cast

from ssn_tf.cli.command import run_command
from ssn_tf.cli.delivery import Delivery
from ssn_tf.cli.detect_options import DetectOptions as Options
from ssn_tf.cli.detect_options import expand_folders, read_inputs
from ssn_tf.cli.detection import Detection
from ssn_tf.core.errors import log, require
from ssn_tf.outputs.files import check_place, check_replaceable
from ssn_tf.outputs.formats import SUFFIXES
from ssn_tf.runtime.detector import Detector
from ssn_tf.runtime.layout import Mode
from ssn_tf.video.decode import Crop


def main(options: Options) -> None:
    crop = cast(Crop | None, options.crop)
    shared = {"crop": crop, "realtime": options.realtime, "ca_file": options.ca_file}
    cameras = read_inputs(options.inputs, options.cameras, shared)
    mode = _mode(options, any(camera.is_live for camera in cameras))
    if options.output:
        check_place("output", options.output, SUFFIXES)
    if options.jsonl:
        check_place("jsonl", options.jsonl, (".jsonl", ".ndjson", ".log"))
        read = options.proposal_file, options.annotations, options.cameras
        check_replaceable({options.jsonl: lambda _: True}, read, False)  # It is only appended to.
    options.check_report()
    delivery = Delivery(options)
    try:
        with Detector.load(options.model, options.backend, options.precision) as detector:
            log.info(f"Back end: {detector.backend.name}, {detector.backend.precision}.")
            cameras = expand_folders(cameras, detector.bundle.sampling.find)
            failures = Detection(options, detector, delivery, mode).run(cameras)
    finally:
        for line in (undelivered := delivery.close()):
            log.warning(line)
    require(not failures, "\n".join(failures))
    require(not undelivered, "Not every message was delivered.")


def _mode(options: Options, is_live: bool) -> Mode:
    mode = options.mode or ("stream" if is_live or options.early_warning else "offline")
    require(
        mode == "offline" or not options.proposal_file, "--proposal_file is for --mode=offline."
    )
    require(mode == "stream" or not options.early_warning, "--early_warning is for --mode=stream.")
    require(
        not options.metrics_port or (is_live and mode == "stream"),
        "--metrics_port is for live sources. To play a file as one, add --realtime.",
    )
    return mode


if __name__ == "__main__":
    run_command(main, Options)
