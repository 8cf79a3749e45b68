"""Reads labels in any supported format."""

from pathlib import Path

from ssn_tf.core.errors import InputError
from ssn_tf.labels.activitynet import parse_activitynet
from ssn_tf.labels.labels import LabelledVideo
from ssn_tf.labels.table import parse_table
from ssn_tf.labels.text import read_text
from ssn_tf.labels.thumos import read_class_files


def read_labels(path: Path) -> list[LabelledVideo]:
    """The videos of a table, ActivityNet JSON or a folder of THUMOS14's files, in order of name."""
    if path.is_dir():
        videos = read_class_files(path)
    elif path.is_file():
        text = read_text(path)
        parse = parse_activitynet if path.suffix.lower() == ".json" else parse_table
        videos = parse(text, path) if text.strip() else []
    else:
        raise InputError(f"{path} is not a file. Give a CSV table or ActivityNet JSON of labels.")
    if not videos:
        raise InputError(f"{path} lists no videos. Add a row an action: video, start, end, label.")
    return sorted(videos, key=lambda video: video.name)
