"""Boxes in a picture: left, top, right and bottom, as shares of its width and height."""

import numpy as np

Box = tuple[float, float, float, float]
WHOLE_PICTURE: Box = (0.0, 0.0, 1.0, 1.0)

_SHARED_BY_ONE_SUBJECT = 0.2  # Of the smaller box.


def centres(boxes: np.ndarray) -> np.ndarray:
    """[..., 4] to x and y [..., 2]."""
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def uncropped(boxes: np.ndarray, crop: Box) -> np.ndarray:
    """Boxes [..., 4] in a crop, as boxes in the picture that it was cut from."""
    left, top, right, bottom = crop
    return boxes * (2 * (right - left, bottom - top)) + 2 * (left, top)


def is_same_subject(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Of boxes [..., 4], broadcast against each other."""
    corners = np.maximum(first[..., :2], second[..., :2]), np.minimum(first, second)[..., 2:]
    shared = np.maximum(corners[1] - corners[0], 0).prod(axis=-1)
    areas = ((boxes[..., 2:] - boxes[..., :2]).prod(axis=-1) for boxes in (first, second))
    return shared >= _SHARED_BY_ONE_SUBJECT * np.minimum(*areas)


def box_moments(subjects: np.ndarray) -> np.ndarray:
    """Boxes with their motion [..., 5] to what `mean_boxes` needs the sums of, [..., 8].

    The last says whether there was a subject.
    """
    boxes, motion = np.split(subjects.astype(float), [4], axis=-1)
    moments = np.concatenate([boxes, centres(boxes) ** 2], axis=-1)
    return np.concatenate([moments * motion, motion, motion > 0], axis=-1)


def mean_boxes(sums: np.ndarray) -> np.ndarray:
    """[N, 8] to the mean boxes, weighted by motion, and widened by how far they travelled."""
    boxes, squares = np.split(sums[:, :6] / sums[:, 6:7], [4], axis=-1)
    # A steady walk reaches the root of 3 deviations to each side.
    reach = np.sqrt(3 * np.maximum(squares - centres(boxes) ** 2, 0))
    return np.clip(boxes + np.hstack([-reach, reach]), 0, 1)
