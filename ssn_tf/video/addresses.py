"""What kind of place a video comes from, and how to name it without giving away a secret."""

import os
import re

from ssn_tf.core.secrets import public_name

Source = str | os.PathLike[str]

_DEVICE = re.compile(r"/dev/(video\d+|v4l/.+)")


def is_url(source: Source) -> bool:
    return isinstance(source, str) and "://" in source


def is_device(source: Source) -> bool:
    """A Video4Linux camera."""
    return bool(_DEVICE.fullmatch(os.fspath(source)))


def source_name(source: Source) -> str:
    """How a source is named in output."""
    return public_name(str(source)) if is_url(source) else str(source)
