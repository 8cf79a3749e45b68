"""Finds when actions start and end in untrimmed video, with Structured Segment Networks."""

import importlib
import os
from typing import TYPE_CHECKING

# Both libraries report on their use unless told not to, and read this only as they are imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

from ssn_tf.core.errors import InputError
from ssn_tf.core.segments import Event
from ssn_tf.runtime.detector import Detector
from ssn_tf.runtime.live.sources import Camera, Feed
from ssn_tf.runtime.messages import Report, Status

if TYPE_CHECKING:
    from ssn_tf.api import Run, fit, score

__all__ = [
    "Camera",
    "Detector",
    "Event",
    "Feed",
    "InputError",
    "Report",
    "Run",
    "Status",
    "fit",
    "score",
]


def __getattr__(name: str) -> object:
    """Imports the label readers and the rest of training only for a program that uses them."""
    if name not in __all__:
        raise AttributeError(f"module 'ssn_tf' has no attribute '{name}'")
    return getattr(importlib.import_module("ssn_tf.api"), name)


def __dir__() -> list[str]:
    return __all__
