"""What EthoVision's raw data say above their header: the video, and the trial's start in it."""

import re

from ssn_tf.core.errors import log
from ssn_tf.labels.formats.table import Table
from ssn_tf.labels.formats.titles import stated_above
from ssn_tf.video.discovery import video_id

_TIME = re.compile(r"(\d+)[:.](\d\d)[:.](\d\d(?:[.,]\d+)?) ?(?:([ap])\.? ?m\.?)?$", re.IGNORECASE)
_DAY_S = 86_400
_LATEST_START_S = 6 * 3600  # In a video whose length is not known.


def place_trial(table: Table) -> None:
    """Gives the table its video and its origin, if it is a trial's."""
    stated = stated_above(table.sheet, table.header) if table.header else {}
    if not stated.keys() >= {"video file", "start time", "video start time"}:
        return
    context, path = table.context, table.sheet.path
    if stated["video file"] and not context.has_video(table.video or path.stem):
        table.video = video_id(stated["video file"]).rpartition("/")[2]
    trial_s, video_s = _seconds(stated["start time"]), _seconds(stated["video start time"])
    origin_s = (
        None if trial_s is None or video_s is None else round((trial_s - video_s) % _DAY_S, 6)
    )
    if origin_s is None or origin_s > (
        context.length_s(table.video or path.stem) or _LATEST_START_S
    ):
        log.warning(f"{path} does not show where in its video the trial starts, so 0 is assumed.")
        origin_s = 0
    if "recording" in table.columns["start"][0].title.casefold():
        origin_s += _seconds(stated.get("recording after", "")) or 0
    table.origin_s = origin_s


def _seconds(cell: str) -> float | None:
    """Since midnight. The date is passed over, since its order depends on the country."""
    if not (time := _TIME.search(cell)):
        return None
    hours = int(time[1]) % 12 + 12 * (time[4].lower() == "p") if time[4] else int(time[1])
    return hours * 3600 + int(time[2]) * 60 + float(time[3].replace(",", "."))
