import shutil

import numpy as np
import pytest
from helpers import ssn, write_scenes

from ssn_tf import InputError
from ssn_tf.data.augment import augment_video
from ssn_tf.data.cache import FeatureCache, View
from ssn_tf.data.dataset import Dataset
from ssn_tf.data.shards import ShardSet, update_shards
from ssn_tf.labels.schema import Action, LabelledVideo
from ssn_tf.labels.split import Split
from ssn_tf.video.sampling import MODALITY_CHANNELS, Sampling, make_snippets, sample_video

pytestmark = pytest.mark.slow


@pytest.fixture
def folder(tmp_path):
    write_scenes(tmp_path, ["training", "training", "validation"], duration_s=6)
    return tmp_path


def prepare(folder, **flags):
    files = {"annotations": folder / "labels.csv", "videos": folder / "videos"}
    return ssn("prepare", **files, shards=folder / "shards", **flags)


def append_row(folder, row):
    with (folder / "labels.csv").open("a") as file:
        file.write(f"\n{row}")


def test_only_what_changed_is_decoded_again(folder, caplog):
    assert prepare(folder) == 0
    assert "chosen for actions that typically last" in caplog.text
    append_row(folder, "box_0,0,0.2,blink,training")  # This would have changed the chosen rate.
    assert prepare(folder) == 0
    shutil.copy(folder / "videos/box_0.mp4", folder / "videos/box_1.mp4")
    assert prepare(folder) == 0
    assert prepare(folder, snippet_rate=2) == 0
    decoded = [message.split()[1] for message in caplog.messages if message.startswith("Decoded")]
    assert decoded == ["3", "0", "1", "3"]
    assert len(list((folder / "shards").iterdir())) == 1 + 2 * 7


def test_training_and_serving_see_the_same_snippets_but_for_jpeg(folder):
    sampling, video = Sampling(15, 112, flow=True, framing=True), folder / "videos/box_0.mp4"
    shard = update_shards(folder / "shards", {"a": video}, sampling).videos["a"]
    stored, served = (
        np.stack(
            [snippet.pixels[0] for snippet in make_snippets(samples, sampling, MODALITY_CHANNELS)]
        )
        for samples in (shard.read(flow=True), sample_video(video, sampling))
    )
    error = np.abs(stored.astype(int) - served)
    assert error[..., :3].mean() < 1
    assert error[..., 3:6].mean() < 1.5
    assert error[..., 6:16].mean() < 0.5
    assert error[..., 16:].mean() < 3


def test_the_index_finds_each_record(folder):
    assert prepare(folder, flow=True) == 0
    shard = ShardSet.load(folder / "shards").videos["box_0"]
    in_order, wanted = list(shard.read(flow=True)), [shard.snippets - 1, 0, 7]
    for index, sample in zip(wanted, shard.read_at(wanted, flow=True), strict=True):
        np.testing.assert_equal(vars(sample), vars(in_order[index]))


@pytest.mark.parametrize("rate_hz", [4, 15, 30])
def test_every_view_keeps_the_videos_length(folder, rate_hz):
    sampling = Sampling(rate_hz, 32)
    samples = list(sample_video(folder / "videos/box_0.mp4", sampling))
    for number in range(1, 13):
        for count in (1, 2, 7, len(samples)):
            view = augment_video(
                samples[:count], sampling.grid, number, np.random.default_rng(number)
            )
            assert len(list(view)) == count


def test_a_bad_video_is_named_and_the_others_are_kept(folder, caplog):
    good = (folder / "videos/box_1.mp4").read_bytes()
    (folder / "videos/box_1.mp4").write_bytes(good[:500])
    assert prepare(folder) == 1
    assert "box_1.mp4 cannot be decoded" in caplog.text
    with pytest.raises(InputError, match="not a finished set of shards"):
        ShardSet.load(folder / "shards")
    (folder / "videos/box_1.mp4").write_bytes(good)
    assert prepare(folder) == 0
    assert "Decoded 1 videos" in caplog.text


def test_a_label_for_an_unknown_video_is_refused(folder, caplog):
    append_row(folder, "elsewhere.mp4,1,2,jump,training")
    assert prepare(folder) == 1
    assert "1 labelled videos are not in" in caplog.text and "elsewhere" in caplog.text
    assert prepare(folder, skip_missing=True) == 0
    assert (
        f"Skipping 1 of 4 labelled videos, which are not in {folder}/videos: elsewhere"
        in caplog.text
    )


def test_activitynets_files_may_keep_their_prefix(folder):
    (folder / "videos/box_0.mp4").rename(folder / "videos/v_box_0.mp4")
    assert prepare(folder) == 0
    assert "v_box_0" in ShardSet.load(folder / "shards").videos


def test_what_is_clipped_or_skipped_is_named(folder, caplog):
    shutil.copy(folder / "videos/box_0.mp4", folder / "videos/unlabelled.mp4")
    append_row(folder, "box_0,5.5,9,jump,training\nbox_0,7,9,jump,training")
    assert prepare(folder) == 0
    assert "Clipped 1 labels that run past their video: jump at 5.5 s in box_0" in caplog.text
    assert "Left 1 labels out of training" in caplog.text
    assert "do not mention: unlabelled" in caplog.text
    assert "unlabelled" not in ShardSet.load(folder / "shards").videos


@pytest.mark.parametrize(
    "damage", [lambda b: b[:-9], lambda b: b[:900] + b"oops" + b[904:], lambda b: b""]
)
def test_a_damaged_shard_is_named(folder, damage):
    assert prepare(folder) == 0
    shard = ShardSet.load(folder / "shards").videos["box_0"]
    shard.path.write_bytes(damage(shard.path.read_bytes()))
    with pytest.raises(InputError, match=f"{shard.path.name} is missing or damaged"):
        list(shard.read())


def test_other_settings_leave_the_shards_that_earlier_runs_need(folder):
    assert prepare(folder, snippet_rate=4) == 0
    before = ShardSet.load(folder / "shards").videos
    labels = (folder / "labels.csv").read_text()
    (folder / "labels.csv").write_text(labels.replace("box_1,", "box_0,"))
    assert prepare(folder, snippet_rate=2) == 0
    assert all(len(list(shard.read())) == 24 for shard in before.values())

    (folder / "labels.csv").write_text(labels)
    data = {"annotations": folder / "labels.csv", "shards": folder / "shards", "snippet_rate": 4}
    assert ssn("train", **data, run=folder / "run", steps=1, views=1, streams="rgb") == 0

    (folder / "labels.csv").write_text(labels.replace("box_1,", "box_0,"))
    assert prepare(folder, snippet_rate=2, overwrite=True) == 0
    assert [name for name, shard in before.items() if shard.path.exists()] == ["box_1"]


def test_videos_of_one_length_get_different_views(folder):
    sampling, video = Sampling(4, 32), folder / "videos/box_0.mp4"
    shards = update_shards(folder / "shards", {"a": video, "b": video}, sampling).videos
    videos = [LabelledVideo(name, (Action("x", 0, 1),)) for name in shards]
    twins = Dataset.join(Split(videos, []), sampling, shards).training
    cache = FeatureCache(
        folder, lambda _, pixels: pixels.mean(axis=(1, 2)), "", sampling, ("rgb",), 0
    )
    cache.fill([(video, View("near", n)) for video in twins for n in (0, 1)])
    assert np.array_equal(*(cache.load(video) for video in twins))
    assert not np.allclose(*(cache.load(video, View("near", 1)) for video in twins), atol=1)


def test_actions_too_short_for_the_grid_are_named(folder, caplog):
    append_row(folder, "box_0,0,0.2,jump,training")
    assert prepare(folder, snippet_rate=4) == 0
    assert "1 labels are too short for 4 snippets a second" in caplog.text
