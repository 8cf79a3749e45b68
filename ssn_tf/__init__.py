"""Finds when actions start and end in untrimmed video, with Structured Segment Networks."""

import os

# Both libraries report on their use unless told not to, and read this only as they are imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

from ssn_tf.core.errors import InputError
from ssn_tf.core.segments import Event
from ssn_tf.runtime.detector import Detector
from ssn_tf.runtime.live.sources import Camera, Feed
from ssn_tf.runtime.messages import Report, Status

__all__ = ["Camera", "Detector", "Event", "Feed", "InputError", "Report", "Status"]
