"""Labels and pictures are put on the video's own clock."""

import json
import shlex
import shutil
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
from helpers import assert_same_events, ssn

from ssn_tf import InputError
from ssn_tf.data.dataset import Dataset
from ssn_tf.data.shards import ShardSet
from ssn_tf.labels.context import Context
from ssn_tf.labels.options import LabelOptions
from ssn_tf.labels.read import read_labels
from ssn_tf.labels.split import Split
from ssn_tf.video.decode import measure_duration_s, upright_frames
from ssn_tf.video.discovery import LIVE_MARK, add_mark, find_videos
from ssn_tf.video.encode import video_writer, write_video
from ssn_tf.video.frame_clock import FrameClock
from ssn_tf.video.generated import Scene
from ssn_tf.video.untimed import give_rate

GREY = np.full((48, 64, 3), 128, np.uint8)


def read(path, content=None, videos=(), **options):
    if content is not None:
        path.write_text(content)
    return read_labels(path, Context(LabelOptions(**options), videos))


def spans_s(videos):
    return [(round(a.start_s, 3), round(a.end_s, 3)) for video in videos for a in video.actions]


def encode(path, pictures, codec="libx264", rate=20, prepare=lambda stream: None, **opening):
    with av.open(str(path), "w", **opening) as output:
        stream = output.add_stream(codec, rate, width=pictures[0].shape[1], height=len(pictures[0]))
        stream.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        prepare(stream)
        for picture in pictures:
            output.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "rgb24")))
        output.mux(stream.encode())
    return path


def test_every_case_of_labels_gives_its_answer(shared, tmp_path, monkeypatch, caplog):
    for name, case in json.loads((shared / "timing/answers.json").read_bytes()).items():
        _, command, *flags = shlex.split(case["command"])
        if command == "check":
            monkeypatch.chdir(shared / "timing" / name)
            status = ssn("check", *flags, f"--output={tmp_path / name}.json")
            assert status == ("segments" not in case), name
            videos = [] if status else read_labels(tmp_path / f"{name}.json")
            found = [[v.name, a.label, a.start_s, a.end_s] for v in videos for a in v.actions]
            assert found == [pytest.approx(row, abs=0.01) for row in case.get("segments", ())], name
            assert [list(span) for v in videos for span in v.labelled] == [case.get("labelled")] * (
                "labelled" in case
            )
    assert "3 raters" in caplog.text and "give it as --unlabelled" in caplog.text


@pytest.mark.parametrize("name", ["raw_rate", "mirror", "extension", "two_tracks"])
def test_every_case_of_pictures_gives_its_events(shared, bundle, capsys, caplog, name):
    folder = shared / "timing" / name / "videos"
    if name == "raw_rate":
        assert ssn("detect", folder, model=bundle) == 1 and "states no frame rate" in caplog.text
    assert ssn("detect", folder, model=bundle, fps=20) == 0
    events = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    found = [(each["start"], each["end"]) for each in events if each["video"] != "other"]
    np.testing.assert_allclose(sorted(found), [(2.4, 3.9), (5.0, 6.9), (8.0, 10.2)], atol=0.4)
    assert ("2 video tracks" in caplog.text) == (name == "two_tracks")


@pytest.mark.parametrize("ending", [".mp4", ".mkv", ".ts"])
@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("video,start_frame,end_frame,label\na,15,30,x", {}),
        ("video,start_frame,end_frame,label\na,15,29,x", {"inclusive_end": True}),
        ("video,start_frame,duration_frames,label\na,15,15,x", {}),
        ("video,frame,x\n" + "".join(f"a,{n},{int(15 <= n < 30)}\n" for n in range(40)), {}),
    ],
)
def test_frame_numbers_are_looked_up_where_frames_were_dropped(tmp_path, ending, content, options):
    times_s = [n / 10 for n in range(50) if not 20 <= n < 40 or n % 2]
    with av.open(str(tmp_path / f"a{ending}"), "w") as output:
        stream = output.add_stream("libx264", 10, {"bf": "0"}, width=64, height=48)
        for time_s in times_s:
            frame = av.VideoFrame.from_ndarray(GREY, "rgb24")
            frame.pts, frame.time_base = round(time_s * 10), Fraction(1, 10)
            output.mux(stream.encode(frame))
        output.mux(stream.encode())
    assert spans_s(read(tmp_path / "x.csv", content, [tmp_path], **options)) == [(1.5, 4)]


def test_a_frames_time_and_its_number_are_inverses():
    rng = np.random.default_rng(0)
    clock = FrameClock.of([0, *rng.uniform(0.01, 0.2, 50).cumsum()], 30)
    frames = rng.uniform(-5, 60, 200)
    np.testing.assert_allclose([clock.frame_at(clock.start_s(each)) for each in frames], frames)


@pytest.mark.parametrize("hour", ["01", "00"])
def test_timecodes_count_from_the_videos_own_or_from_0(tmp_path, hour):
    def stamp(stream):
        stream.metadata["timecode"] = "01:00:00:00"

    encode(tmp_path / "a.mov", [GREY] * 100, prepare=stamp)
    table = f"video,start,end,label\na,{hour}:00:01:10,{hour}:00:03:00,x"
    assert spans_s(read(tmp_path / "x.csv", table, [tmp_path])) == [(1.5, 3)]


def test_timecodes_that_fit_two_origins_are_asked_about(tmp_path):
    encode(
        tmp_path / "a.mov",
        [GREY] * 100,
        prepare=lambda s: s.metadata.update(timecode="00:00:01:00"),
    )
    (path := tmp_path / "x.csv").write_text("video,start,end,label\na,00:00:02:00,00:00:03:00,x")
    with pytest.raises(InputError, match="--first_timecode"):
        read(path, None, [tmp_path])
    for first, span_s in {"own": (1, 2), "00:00:00:00": (2, 3), "23:59:59:00": (3, 4)}.items():
        assert spans_s(read(path, None, [tmp_path], first_timecode=first)) == [span_s]


@pytest.mark.parametrize(("others", "labelled"), [({}, ((40, 100),)), ({"b": [0, 0]}, ((0, 150),))])
def test_boris_counts_its_interval_without_the_time_offset(tmp_path, others, labelled):
    def observation(interval, start_s):
        return {
            "type": "MEDIA",
            "file": {"1": ["a.mp4"]},
            "time offset": 3600,
            "observation time interval": interval,
            "media_info": {"length": {"a.mp4": 150}},
            "events": [[3600 + start_s + n, "", "x", ""] for n in (0, 5)],
        }

    project = {
        "behaviors_conf": {"0": {"type": "State event", "code": "x"}},
        "observations": {"a": observation([40, 100], 50)}
        | {name: observation(interval, 120) for name, interval in others.items()},
    }
    [video] = read(tmp_path / "p.boris", json.dumps(project))
    assert video.labelled == labelled and video.actions[0].start_s == 50


def test_minus_1_is_not_1_and_an_unmet_name_is_told(tmp_path, caplog):
    table = "video,start,end,label\na,1,5,1\na,10,50,-1"
    assert spans_s(read(tmp_path / "x.csv", table, unlabelled=("-1", "skp"))) == [(1, 5)]
    assert "No label is 'skp'" in caplog.text


def test_raters_may_take_turns_and_be_named_once(tmp_path):
    coders = {0: "Ann", 10: "Ben"}
    rows = "".join(f"{n},{coders.get(n, '')},{int(5 <= n < 15)}\n" for n in range(20))
    assert spans_s(read(tmp_path / "a.csv", f"frame,coder,x\n{rows}", label_fps=10)) == [(0.5, 1.5)]


def test_without_a_header_a_column_of_ends_tells_spans_from_frames(tmp_path):
    options = {"video_column": "1", "start_column": "2", "label_column": "4", "time_unit": "s"}
    spans = "".join(f"a,{n},{n + 4},x\n" for n in range(0, 50, 10))
    assert spans_s(read(tmp_path / "x.csv", spans, **options))[:2] == [(0, 4), (10, 14)]
    frames = "".join(f"a,{n / 20},0.5,{'x' if 20 <= n < 30 else 'none'}\n" for n in range(40))
    assert spans_s(read(tmp_path / "x.csv", frames, **options)) == [(1, 1.5)]


def test_a_type_is_not_the_label_beside_other_words(tmp_path):
    with pytest.raises(InputError, match="--label_column"):
        read(
            tmp_path / "x.csv", "video,start,end,Name,Marker Type\na,1,2,x,Comment\na,3,4,y,Comment"
        )


@pytest.mark.parametrize("ending", ["png", "jpg", "tif"])
def test_small_pictures_are_all_read_and_a_missing_one_keeps_its_time(tmp_path, ending):
    numbers = [*range(1, 6), *range(8, 12)]
    for number in numbers:
        cv2.imwrite(str(tmp_path / f"{number}_cam1.{ending}"), GREY)
    cv2.imwrite(str(tmp_path / "background.png"), GREY)
    give_rate([tmp_path], 10)
    times_s = [frame.time_s for frame in upright_frames(tmp_path)]
    assert times_s == pytest.approx([(number - 1) / 10 for number in numbers])
    assert measure_duration_s(tmp_path) == pytest.approx(1.1)


@pytest.mark.parametrize("kind", ["mjpeg", "mpjpeg"])
def test_a_raw_stream_can_be_given_any_rate(tmp_path, kind):
    path = encode(tmp_path / "a.mjpg", [GREY] * 30, "mjpeg", format=kind)
    give_rate([path], 120)
    assert list(upright_frames(path))[-1].end_s == pytest.approx(0.25) == measure_duration_s(path)


def test_an_unlabelled_label_is_neither_an_action_nor_background(tmp_path, caplog):
    table = (
        "video,start,end,label\na,0,9,labelled\na,1,2,x\na,3,6,Not seen\na,4,5,x\nb,0,9,not seen"
    )
    write_video(tmp_path / "b.mp4", [GREY] * 90, 10)
    [video] = read(tmp_path / "x.csv", table, [tmp_path], unlabelled=("not_seen",))
    assert video.labelled == ((0, 3), (4, 5), (6, 9)) and len(video.actions) == 2
    assert "Left out b, of which nothing is labelled" in caplog.text
    rows = "frame,background,x\n" + "".join(
        f"{n},{int(n < 30)},{int(n >= 30)}\n" for n in range(40)
    )
    [video] = read(tmp_path / "fly.csv", rows, label_fps=10, unlabelled=("background",))
    assert video.labelled == ((3, 4),)
    read(tmp_path / "fly.csv", label_fps=10)
    assert "3.0 s, 75% of the time that has a label" in caplog.text


def test_raters_who_overlap_are_named_and_one_is_taken(tmp_path):
    rows = ["a,Ann,1,3,x", "a,Ben,1.2,3,x", "a,BEN.,5,6,x", "b,Ben,1,2,x", "b,Cy,4,5,x"]
    (path := tmp_path / "x.csv").write_text("\n".join(["video,Coded by,start,end,label", *rows]))
    with pytest.raises(InputError, match=r"'a' has 2 raters.*Ann, Ben.*--rater"):
        read(path)
    with pytest.raises(InputError, match="No labels are by Dee"):
        read(path, rater=("Dee",))
    assert spans_s(read(path, rater=("ann",))) == [(1, 3), (1, 2), (4, 5)]
    assert spans_s(read(path, rater=("Cy", "Ben"))) == [(1.2, 3), (5, 6), (4, 5)]
    assert len(spans_s(read(path, rater=("all",)))) == 5


def test_a_file_for_each_rater_is_not_stacked_either(tmp_path):
    for name, start_s in {"cage_ann": 1, "cage_ben": 1.5}.items():
        (tmp_path / f"{name}.csv").write_text(f"video,start,end,label\ncage,{start_s},3,x")
    with pytest.raises(InputError, match=r"cage_ann.csv, .*cage_ben.csv"):
        read(tmp_path)
    assert spans_s(read(tmp_path, rater=("ben",))) == [(1.5, 3)]


def test_cvat_for_video_has_no_tags_and_writes_loose_shapes_as_tracks(tmp_path):
    def export(kind, frames):
        tracks = "".join(
            f'<track label="x"><box frame="{n}" outside="0"/><box frame="{n + 1}" outside="1"/>'
            "</track>"
            for n in frames
        )
        labels = f"<labels><label><name>x</name><type>{kind}</type></label></labels>"
        meta = f"<meta><task>{labels}<source>a.mp4</source></task></meta>"
        return read(tmp_path / "a.xml", f"<annotations>{meta}{tracks}</annotations>", label_fps=10)

    assert spans_s(export("any", range(10, 15))) == [(1, 1.5)]
    assert spans_s(export("rectangle", ())) == []
    for kind in ("tag", "any"):
        with pytest.raises(InputError, match="CVAT for images"):
            export(kind, ())


@pytest.mark.parametrize(("end_s", "warns"), [(4.4, False), (4.6, True)])
def test_less_than_a_frame_past_the_end_is_no_fault(tmp_path, caplog, end_s, warns):
    write_video(tmp_path / "a.mp4", [GREY] * 8, 2)
    (labels := tmp_path / "x.csv").write_text(f"video,start,end,label\na,3,{end_s},x")
    assert ssn("check", annotations=labels, videos=tmp_path) == 0
    assert ("run past their video" in caplog.text) == warns


@pytest.mark.parametrize(
    "content",
    [
        "video,start,end,Behaviour Type\na,1,2,x\na,3,4,x",
        "video,start,end,Marker Name\na,1,2,x\na,3,4,x",
        "video,start,end,Behaviour Type,Behaviour\na,1,2,state,x\na,3,4,state,x",
        "video,start,end,label\na,1,2,x\n ,3,4,x",
        "video,Marker Name,Description,In,Out\na,x,hm,1,2\na,x,so,3,4",
    ],
)
def test_more_ordinary_tables(tmp_path, content):
    [video] = read(tmp_path / "x.csv", content)
    assert [(a.label, a.start_s) for a in video.actions] == [("x", 1), ("x", 3)]


def test_spaces_in_a_name_do_not_matter_and_it_is_one_in_every_output(bundle, video, tmp_path):
    shutil.copy(video, tmp_path / "Hall  at 9.41\u202fAM.mp4")
    for ending in ("json", "csv"):
        assert ssn("detect", tmp_path, model=bundle, output=tmp_path / f"out/found.{ending}") == 0
    [name] = json.loads((tmp_path / "out/found.json").read_bytes())["results"]
    assert (tmp_path / "out/found.csv").read_text("utf-8").splitlines()[1].startswith(f"{name},")
    assert ssn("check", annotations=tmp_path / "out/found.csv", videos=tmp_path) == 0


def test_a_new_video_has_its_folder_in_every_output(bundle, footage, video, tmp_path, capsys):
    (folder := tmp_path / "day2").mkdir()
    shutil.copy(video, folder / "box_0.mp4")
    flags = {"annotations": footage / "labels.csv", "output": tmp_path / "draft.csv"}
    assert ssn("detect", folder, footage / "videos/box_1.mp4", model=bundle, **flags) == 0
    printed = {json.loads(line)["video"] for line in capsys.readouterr().out.splitlines()}
    assert (
        printed == {each.name for each in read_labels(flags["output"])} == {"day2/box_0", "box_1"}
    )


@pytest.mark.parametrize("kind", ["a.mjpeg", "frames"])
def test_a_video_without_a_rate_is_given_one(detector, bundle, tmp_path, caplog, kind):
    pictures = list(Scene.random(7, 12).pictures(20))
    (path := tmp_path / "videos" / kind).parent.mkdir()
    if kind == "frames":
        path.mkdir()
        for number, picture in enumerate(pictures, 1):
            cv2.imwrite(str(path / f"img{number}.png"), picture[..., ::-1])
    else:
        encode(path, pictures, "mjpeg", prepare=lambda stream: setattr(stream, "bit_rate", 10**8))
    assert ssn("detect", path.parent, model=bundle) == 1 and "--fps" in caplog.text
    assert_same_events(detector.detect(path, fps=20), detector.detect(pictures, fps=20), 0.15)
    assert measure_duration_s(path) == pytest.approx(12)
    outputs = {"report": tmp_path / "a.html", "clips": tmp_path / "clips"}
    assert ssn("detect", path, model=bundle, fps=20, **outputs, output=tmp_path / "a.csv") == 0
    assert b'id="preview-0"' in outputs["report"].read_bytes() and any(outputs["clips"].iterdir())
    flags = {
        "annotations": tmp_path / "a.csv",
        "videos": path.parent,
        "shards": tmp_path / "shards",
    }
    for fps in (20, 10):
        assert ssn("prepare", **flags, fps=fps, snippet_rate=2, image_size=32) == 0
        [shard] = json.loads((tmp_path / "shards/shards.json").read_bytes())["videos"].values()
        assert shard["duration_s"] == pytest.approx(240 / fps)


@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
@pytest.mark.parametrize("hflip", [False, True])
def test_the_picture_is_turned_and_mirrored_as_its_matrix_says(tmp_path, degrees, hflip):
    stored = GREY.copy()
    stored[:16, :16] = 255

    def turn(stream):
        stream.set_display_rotation(degrees, hflip=hflip)

    if not hasattr(av.VideoStream, "set_display_rotation"):
        pytest.skip("needs a newer PyAV to write a display matrix")
    frames = upright_frames(encode(tmp_path / "a.mp4", [stored] * 2, prepare=turn))
    expected = np.rot90(stored, degrees // 90)[:, :: -1 if hflip else 1]
    assert np.abs(next(frames).picture().astype(int) - expected).mean() < 3


def test_a_folder_gives_every_video_and_names_what_it_does_not_know(tmp_path, caplog):
    for name in ("a.mp4", "live.mp4", "cut.mp4"):
        with video_writer(tmp_path / name, 10) as write:
            write(GREY, 0)
    add_mark(tmp_path / "live.mp4", f"{LIVE_MARK} 1")
    add_mark(tmp_path / "cut.mp4", "clip of 1")
    for name in ("MOV001.MOD", "pi.264", "odd.r3d"):
        (tmp_path / name).write_bytes(bytes(20_000))
    assert set(find_videos(tmp_path)) == {"a", "live", "MOV001", "pi"} and "odd.r3d" in caplog.text


def test_one_bad_packet_does_not_end_a_recording(tmp_path):
    """This decoder answers it with EPERM."""
    whole = encode(tmp_path / "whole.avi", list(Scene.random(1, 4).pictures(20)), "msmpeg4v2")
    for seed in range(6):
        with av.open(str(whole)) as source, av.open(str(tmp_path / "a.avi"), "w") as output:
            stream = output.add_stream_from_template(source.streams.video[0], opaque=True)
            for number, packet in enumerate(p for p in source.demux(video=0) if p.size):
                if number == 25:
                    packet.update(np.random.default_rng(seed).bytes(packet.size))
                packet.stream = stream
                output.mux(packet)
        assert list(upright_frames(tmp_path / "a.avi"))[-1].end_s > 3.8


def test_a_video_may_be_named_in_any_of_its_rows(tmp_path):
    rows = "video,start,end,label\na,1,2,x\na,3,4,x\n ,5,6,x\nb,7,8,x\n ,9,10,x"
    assert [len(video.actions) for video in read(tmp_path / "x.csv", rows)] == [3, 2]


@pytest.mark.slow
def test_a_labelled_span_after_the_end_is_refused_unless_it_is_only_the_rest(tmp_path, caplog):
    write_video(tmp_path / "videos/a.mp4", [GREY] * 40, 10)
    labels = tmp_path / "x.csv"
    flags = {"annotations": labels, "shards": tmp_path / "shards", "image_size": 32}
    labels.write_text("video,start,end,label\na,1,2,x\na,0,3,labelled\na,50,60,labelled")
    assert ssn("prepare", **flags, videos=tmp_path / "videos") == 1
    assert "begins after its end" in caplog.text
    labels.write_text("video,start,end,label\na,1,2,x\na,3,4,skip")
    [video] = read(labels, unlabelled=("skip",))  # Without its length.
    shards = ShardSet.load(flags["shards"])
    dataset = Dataset.join(Split([video], []), shards.sampling, shards.videos)
    assert video.labelled[-1][0] == 4 and len(dataset.actions.spans) == 1
