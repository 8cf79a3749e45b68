"""Times in labels: their units, their spellings, and whether they can lie in their videos."""

import numpy as np
import pytest
from helpers import ssn

from ssn_tf import InputError
from ssn_tf.labels.context import Context
from ssn_tf.labels.options import LabelOptions
from ssn_tf.labels.read import read_labels
from ssn_tf.labels.times import TimeReader
from ssn_tf.video.encode import write_video
from ssn_tf.video.frame_clock import FrameClock


def spans_s(tmp_path, titles, *rows, **options):
    lines = [f"video,{titles},label", *(f"a,{row},x" for row in rows)]
    (tmp_path / "x.csv").write_text("\n".join(lines), encoding="utf-8")
    [video] = read_labels(tmp_path / "x.csv", Context(LabelOptions(label_fps=25, **options)))
    return [(action.start_s, action.end_s) for action in video.actions]


@pytest.mark.parametrize(
    ("titles", "row"),
    [
        ("Start (minute),End (minute)", "1.25,1.5"),
        ("start [h],end [h]", "0.0208333333333,0.025"),
        ("Start (mm.ss),End (min.sec)", "1.15,1.3"),
        ("start (hh.mm.ss),end (hh.mm.ss)", "00.01.15,00.01.30"),
        ("start (mm:ss:ff),end (mm:ss:ff)", "01:15:00,01:30:00"),
        ("start (mm:ss:ms),end (mm:ss:ms)", "01:15:00,01:30:000"),
        ("start (mm:ss),end (mm:ss)", "01:15:00,01:30:00"),
        ("start_frm,end_frm", "1875,2250"),
        ("startframe,FrameEnd", "1875,2250"),
        ("start_frame_index,end_frame_index", "1875,2250"),
        ("start_us,end_\u00b5s", "75000000,90000000"),
        ("tstart,t_end", "75,90"),
        ("segment_start,segment_end", "75,90"),
        ("start_minute,start_second,end_minute,end_second", "1,15,1,30"),
        ("start_h,start_m,start_s,end_h,end_m,end_s", "0,1,15,,1,30"),
        ("start_min,start_sec,end_min,end_sec", "1.25,75,1.5,90"),
        ("start_s,start_ms,end_s,end_ms", "75,75000,90,90000"),
        ("start_idx,end_idx", "1:15,1:30"),
        ("start,end", "1m15s,1 min 30 sec"),
        ("start,end", "1'15,1\u201930\u201d"),
        ("start,end", "00:01:15:00,00:01:30:000"),
    ],
)
def test_each_unit_gives_the_same_times(tmp_path, titles, row):
    assert spans_s(tmp_path, titles, row) == [pytest.approx((75, 90), abs=1e-6)]


@pytest.mark.parametrize(
    ("titles", "row", "message"),
    [
        *(
            (f"{title},end", "1,2", "unit of .* is not clear")
            for title in ("start_idx", "tick_start", "Start (Bild)", "start (100 ms)", "start_id")
        ),
        ("start (mm:ss),end (mm:ss)", "1.15,1.30", "not written as mm:ss"),
        ("start (mm.ss),end (mm.ss)", "1.15,1.75", "not written as mm.ss"),
        ("start_min,start_sec,end", "5,75,400", "neither agree nor are parts"),
        ("start,end", "1 15,1 30", "is not a time"),
        ("start,end", "00:00:01:27,9", "no timecode at 25 frames a second"),
    ],
)
def test_a_unit_that_is_not_understood_is_refused(tmp_path, titles, row, message):
    with pytest.raises(InputError, match=message):
        spans_s(tmp_path, titles, row)


def test_sixty_seconds_in_one_row_leave_the_minutes_counted(tmp_path):
    titles = "start_min,start_sec,end_min,end_sec"
    assert spans_s(tmp_path, titles, "0,10,0,60", "1,5,1,45") == [(10, 60), (65, 105)]


def test_the_flag_gives_the_unit_that_no_title_does(tmp_path):
    assert spans_s(tmp_path, "start_idx,end_ms", "25,2000", time_unit="frames") == [(1, 2)]


def test_the_zeros_that_excel_adds_after_24_minutes_are_dropped(tmp_path):
    assert spans_s(tmp_path, "start,end", "23:50,24:05:00") == [(1430, 1445)]
    assert spans_s(tmp_path, "start,end", "59:50,1:01:00") == [(3590, 3660)]


def test_an_inclusive_end_adds_its_frame(tmp_path, caplog):
    table = "start_frame,end_frame", "0,24", "25,25", "26,49"
    assert spans_s(tmp_path, *table, inclusive_end=True) == [(0, 1), (1, 1.04), (1.04, 2)]
    assert "--inclusive_end" not in caplog.text
    assert spans_s(tmp_path, *table) == [(0, 0.96), (1.04, 1.96)]
    assert "--inclusive_end" in caplog.text
    assert spans_s(tmp_path, "start,end", "0,1", "1,00:00:01:24", inclusive_end=True) == [
        (0, 1),
        (1, 2),
    ]


@pytest.mark.parametrize(("nominal", "dropped"), [(30, 2), (60, 4)])
def test_drop_frame_timecode_numbers_every_frame_in_turn(nominal, dropped):
    codes = [
        f"00:{minute:02}:{second:02};{frame:02}"
        for minute in range(11)
        for second in range(60)
        for frame in range(dropped if minute % 10 and not second else 0, nominal)
    ][::7]
    rate = nominal / 1.001
    times_s = [TimeReader().seconds(code, "time", clock=lambda: FrameClock(rate)) for code in codes]
    np.testing.assert_allclose(times_s, np.arange(len(codes)) * 7 / rate, atol=1e-6)


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("1000,2000,x\n6500,7500,x", "may be milliseconds"),
        ("25,50,x\n150,200,x", "may be frame numbers"),
        ("00:02:00,00:04:00,x\n00:06:00,00:08:00,x", "--time_unit=mm:ss"),
        ("14:03:10,14:03:12,x\n14:03:15,14:03:17,x", "may be times of day"),
    ],
)
def test_one_file_of_labels_outside_its_video_names_their_unit(tmp_path, caplog, rows, cause):
    for name, body in ("a", rows), ("b", "1,2,x\n3,4,x\n5,6,x\n8,12,x"):
        write_video(tmp_path / f"{name}.mp4", [np.zeros((16, 16, 3), np.uint8)] * 45, 5)
        (tmp_path / f"{name}.csv").write_text(f"start,end,label\n{body}")
    assert ssn("prepare", annotations=tmp_path, videos=tmp_path, shards=tmp_path / "shards") == 1
    assert "a.csv: 2 of 2 actions lie outside" in caplog.text and cause in caplog.text
    assert not (tmp_path / "shards").exists()
    assert ssn("check", annotations=tmp_path / "b.csv", videos=tmp_path) == 0
