"""Gives detections the classes that a classifier of whole videos has found."""

import dataclasses
import json
import math
from collections.abc import Mapping
from pathlib import Path

from ssn_tf.core.errors import InputError, listing, require
from ssn_tf.core.segments import Event
from ssn_tf.scoring.matching import Found
from ssn_tf.video.library import match_names, video_id

_SHAPE = '{"results": {"video": [{"label": "Diving", "score": 0.9}]}}'


def apply_video_scores(found: Found, path: Path, top: int) -> dict[str, list[Event]]:
    """Keeps each video's `top` classes, and multiplies its detections' scores by theirs.

    A detection whose class the file does not know, such as `action`, is given each of them.
    """
    scores = _read(path)
    known = {label for own in scores.values() for label in own}
    keys = match_names(found, scores)
    missing = [video for video, events in found.items() if events and video not in keys]
    require(not missing, f"{path} has no scores for {listing(missing)}. Add them.")
    rescored = {}
    for video, events in found.items():
        own = scores[keys[video]] if events else {}
        best = sorted(own, key=lambda label: -own[label])[:top]
        rescored[video] = [
            dataclasses.replace(event, label=label, score=event.score * own[label])
            for event in events
            for label in best
            if event.label == label or event.label not in known
        ]
    return rescored


def _read(path: Path) -> Mapping[str, Mapping[str, float]]:
    try:
        scores = {
            video_id(video): {str(item["label"]): float(item["score"]) for item in items}
            for video, items in json.loads(path.read_bytes())["results"].items()
        }
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(f"{path}: {error!r}. Video scores must look like {_SHAPE}") from error
    for video, own in scores.items():
        require(
            all(0 <= value < math.inf for value in own.values()),
            f"{path}, video '{video}': scores are multiplied, so give probabilities, not logits.",
        )
    return scores
