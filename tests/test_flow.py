import cv2
import numpy as np
import pytest

from ssn_tf.video.encode import write_video
from ssn_tf.video.flow import mirror_flow
from ssn_tf.video.sampling import Sampling, sample_video

SIDES_PER_S = np.array([0.5, -0.25])


def write_pan(path, fps, mirrored=False):
    """A texture that moves to the right and up for one second, and then rests for one."""
    texture = cv2.resize(
        np.random.default_rng(0).integers(0, 256, (32, 32, 3), np.uint8), (256, 256)
    )
    shifts = (128 * SIDES_PER_S * min(frame / fps, 1) - 64 for frame in range(2 * fps))
    moves = (np.array([[1, 0, x], [0, 1, y]]) for x, y in shifts)
    pictures = (cv2.warpAffine(texture, move, (128, 128)) for move in moves)
    write_video(path, (cv2.flip(picture, 1) if mirrored else picture for picture in pictures), fps)
    return path


@pytest.mark.parametrize(("fps", "rate_hz", "size"), [(25, 5, 112), (60, 5, 56), (30, 15, 224)])
def test_flow_measures_speed_at_any_frame_rate_and_size(tmp_path, fps, rate_hz, size):
    video = write_pan(tmp_path / "a.mp4", fps)
    samples = list(sample_video(video, Sampling(rate_hz, size, flow=True)))
    moving, resting = (np.median(samples[at].flow, (0, 1)) - 128 for at in (rate_hz - 2, -2))
    np.testing.assert_allclose(moving, np.tile(SIDES_PER_S * 127 / 2.4, 5), atol=3)
    np.testing.assert_allclose(resting, 0, atol=1)


@pytest.mark.parametrize(("fps", "rate_hz"), [(8, 15), (30, 1), (25, 30)])
def test_flow_changes_nothing_else_about_the_samples(tmp_path, fps, rate_hz):
    video = write_pan(tmp_path / "a.mp4", fps)
    plain, with_flow = (
        sample_video(video, Sampling(rate_hz, 32, flow=flow)) for flow in (False, True)
    )
    for expected, actual in zip(plain, with_flow, strict=True):
        np.testing.assert_equal(vars(actual) | {"flow": None}, vars(expected))


def test_mirrored_flow_is_the_flow_of_the_mirrored_video(tmp_path):
    flow, expected = (
        list(
            sample_video(write_pan(tmp_path / "a.mp4", 25, mirrored), Sampling(5, 112, flow=True))
        )[3].flow
        for mirrored in (False, True)
    )
    assert np.abs(mirror_flow(flow).astype(int) - expected).mean() < 1.5
