"""Measures the camera's own motion between two pictures, so that it can be taken out."""

import functools

import cv2
import numpy as np

_GRID = 8  # Points along each side.
_TRACKING = {
    "winSize": (11, 11),
    "maxLevel": 2,
    "criteria": (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 8, 0.02),
    "minEigThreshold": 3e-4,
}
_STILL_PIXELS, _AGREEING_PIXELS = 0.08, 0.4
_FEWEST_AGREEING = 12
_STILL_SHARE, _AGREEING_SHARE = 0.35, 0.35  # Of the points that could be tracked.
_CLEAR_GAIN, _BETTER_PER_WORSE = 2, 2.0  # In grey levels, and in pixels.
_LEAST_SPREAD = 0.55  # Of each side.


def camera_motion(before: np.ndarray, after: np.ndarray) -> np.ndarray | None:
    """The similarity [2, 3] that moves one small grey picture onto the next, by Lucas-Kanade.

    None if the camera stood still, or if that cannot be told. Points must agree from all over the
    picture, or a subject in front of a bare wall would be taken for the background.
    """
    points = _grid(*before.shape)
    moved, is_tracked, _ = cv2.calcOpticalFlowPyrLK(before, after, points, None, **_TRACKING)  # type: ignore[call-overload]
    points, moved = (each[is_tracked.ravel() > 0] for each in (points, moved))
    still = np.count_nonzero(np.hypot(*(moved - points).T) < _STILL_PIXELS)
    if len(points) < _FEWEST_AGREEING or still >= _STILL_SHARE * len(points):
        return None
    motion, agrees = cv2.estimateAffinePartial2D(
        points, moved, ransacReprojThreshold=_AGREEING_PIXELS, maxIters=60
    )
    agreeing = points[agrees.ravel() > 0]
    if motion is None or len(agreeing) < max(_FEWEST_AGREEING, _AGREEING_SHARE * len(points)):
        return None
    is_all_over = (np.ptp(agreeing, axis=0) >= _LEAST_SPREAD * _sides(before)).all()
    return motion if is_all_over and _steadies(motion, before, after) else None


def _steadies(motion: np.ndarray, before: np.ndarray, after: np.ndarray) -> bool:
    """A change of exposure also moves the points, but taking that out makes no pixel stiller."""
    steadied = moved_onto(after, before, motion, before)
    gains = cv2.absdiff(after, before).astype(np.int16) - cv2.absdiff(after, steadied)
    better, worse = np.count_nonzero(gains > _CLEAR_GAIN), np.count_nonzero(gains < -_CLEAR_GAIN)
    return bool(better > _BETTER_PER_WORSE * worse)


def moved_onto(
    after: np.ndarray, before: np.ndarray, motion: np.ndarray | None, measured_on: np.ndarray
) -> np.ndarray:
    """`before` as the camera would now see it. What it did not show is taken from `after`."""
    if motion is None:
        return before
    scale = _sides(before) / _sides(measured_on)
    # A pixel's coordinates are those of its centre.
    enlarging = np.array([[scale[0], 0, scale[0] / 2 - 0.5], [0, scale[1], scale[1] / 2 - 0.5]])
    motion = enlarging @ _square(motion) @ _square(cv2.invertAffineTransform(enlarging))
    size = before.shape[1::-1]
    return cv2.warpAffine(before, motion, size, after.copy(), borderMode=cv2.BORDER_TRANSPARENT)


def _square(affine: np.ndarray) -> np.ndarray:
    return np.vstack([affine, (0, 0, 1)])


def _sides(picture: np.ndarray) -> np.ndarray:
    return np.array(picture.shape[1::-1])


@functools.lru_cache
def _grid(height: int, width: int) -> np.ndarray:
    shares = (np.arange(_GRID) + 0.5) / _GRID
    return np.stack(np.meshgrid(shares * width, shares * height), -1).reshape(-1, 2).astype("f")
