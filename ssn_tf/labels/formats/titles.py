"""What a column's title says: its role, and the unit of its times."""

import re
import unicodedata
from collections.abc import Collection, Sequence

from ssn_tf.core.errors import listing, require
from ssn_tf.labels.formats.cells import Row, Sheet
from ssn_tf.labels.groups import is_trait
from ssn_tf.labels.raters import is_rater
from ssn_tf.labels.times import FRAMES, UNIT_WORDS

TIMES = ("start", "end", "duration")
NOT_UNDERSTOOD = "?"  # As a unit.

# Each role's titles, from the surest to the least sure.
_NAMES = {
    role: [tier.split() for tier in tiers]
    for role, tiers in {
        "video": ("video", "file filename clip path recording media movie"),
        "start": ("start", "begin onset from starts started beginning"),
        "end": ("end", "stop offset to finish ends ended ending"),
        "duration": ("duration", "length dur"),
        "label": (
            "label",
            "action class behaviour behavior activity",
            "event annotation",
            "labels phase gesture step category code",
            "marker",
        ),
        "subset": ("subset", "split"),
        "group": ("group",),
        "fps": ("fps", "framerate"),
    }.items()
}
ROLES = tuple(_NAMES)
_NOTES = {"comment", "comments", "note", "notes", "remark", "remarks", "description", "date"}
_NAMING = {"id", "name"}
_TIME_WORDS = {"time", "timestamp", "timecode", "tc", "t"}
_TIME_FILLER = {*_TIME_WORDS, "in", "at", "of", "smpte", "relative", "rel", "elapsed"}
_OF_A_FRAME = {"id", "idx", "index", "no", "nr", "num", "number"}
# What may begin or end, as in `action_start`.
_SUBJECTS = {
    *(name for role in ("video", "label") for tier in _NAMES[role] for name in tier),
    *("segment", "seg", "temporal", "bout", "episode", "interval", "gt", "offset"),
}
# These count something whose length no title gives.
_COUNTS = {
    *("sample", "samples", "tick", "ticks", "pts", "image", "images", "img", "bin", "bins"),
    *("epoch", "tenth", "tenths", "hundredths", "cs", "ns", "mmss", "hhmmss", *_OF_A_FRAME),
}
_CLOCKS = {
    ("h", "min"): "hh:mm",
    ("min", "s"): "mm:ss",
    ("min", "s", "ms"): "mm:ss",
    ("min", "s", FRAMES): "mm:ss",
    ("s", "ms"): "s",  # ELAN's ss.msec.
}
_SPELT_TOGETHER = re.compile(
    r"(t|time|frame)?(start|begin|end|stop)(time|frame|ms|secs?|seconds?|mins?|minutes?)?"
)
_IN_AND_OUT = re.compile(r"(?i)(?:time|tc|timecode|mark)?[\W_]*(in|out)(?:[\W_]*(?:time|point))?")
# In a title that is otherwise taken whole, these hint at a unit.
_HINT = re.compile("min|frame|milli|bild|cuadro|кадр|帧|幀|分|毫秒|フレーム|프레임")
_OBSERVERS = {"hms": ["hh", "mm", "ss"], "hmsf": ["hh", "mm", "ss", "fff"]}


def words_of(title: str) -> list[str]:
    words: list[str] = []
    title = re.sub(
        r"(?i)frames?[\W_]*(rate|per second)", "fps", unicodedata.normalize("NFKC", title)
    )
    if point := _IN_AND_OUT.fullmatch(title):
        return ["start" if point[1].lower() == "in" else "end"]
    for word in re.findall(r"[^\W_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", title).casefold()):
        joined = _SPELT_TOGETHER.fullmatch(word)
        words += filter(None, joined.groups()) if joined else _OBSERVERS.get(word, [word])
    return words


def stated_above(sheet: Sheet, header: Row) -> dict[str, str]:
    """What the lines above a header say, by the words of their first cells."""
    return {" ".join(words_of(row[0])): row[1] for row in sheet.top if row.number < header.number}


def fit(title: str, role: str) -> tuple[int, ...] | None:
    """How well a title fits a role. Less is better, and None is not at all."""
    return _time_fit(words_of(title), role) if role in TIMES else _name_fit(title, role)


def _name_fit(title: str, role: str) -> tuple[int, ...] | None:
    """A note in brackets is passed over, as in `Label (Main)`."""
    bare = re.sub(r"[(\[].*", "", title)
    words = words_of(bare)
    passed_over = {"video", "hz"} if role == "fps" else _NAMING
    tiers = [_tier(word, role) for word in words if word not in passed_over]
    # Beside `Behavior`, a `Behavior type` says something else.
    is_type = role == "label" and words[-1:] == ["type"]
    if not (tiers := tiers[: -1 if is_type else None]) or None in tiers:
        return None
    return is_type, min(filter(None, tiers)), bare != title, words != [role], "id" in words


def _time_fit(words: list[str], role: str) -> tuple[int, ...] | None:
    tiers = list(filter(None, (_tier(word, role) for word in words)))
    core = _without_filler(words)
    others = [word for word in core if not _tier(word, role)]
    is_frames = _units(words) == (FRAMES,)
    if role == "duration" and any(_tier(word, "video") for word in others if word != "clip"):
        return None
    # "From" and "to" are too common to stand beside another word.
    if tiers and len(others) <= (not {"from", "to"} & {*core}):
        return 0, len(others), is_frames, min(tiers), words != [role]
    # A row's only time, as in a log. Observer writes it in several ways.
    is_timed = _TIME_WORDS & {*words} or any(word in UNIT_WORDS and word[2:] for word in words)
    if role == "start" and is_timed and {*core} <= {"recording", "video", "media"}:
        return 1, is_frames, "sf" not in words, "fff" not in words
    return None


def is_remark(title: str) -> bool:
    """Such a column may hold words, and never the classes."""
    return is_trait(title) or is_rater(title) or bool(_NOTES & {*words_of(title)})


def is_last_resort(title: str) -> bool:
    """It is the label's only where no other column could be."""
    return bool({"type", "marker"} & {*words_of(title)})


def is_lone_time(title: str) -> bool:
    """Such as `Time` or `Frame`, which no end need go with."""
    return (fit(title, "start") or (0,))[0] == 1


def _tier(word: str, role: str) -> int | None:
    return next((n for n, tier in enumerate(_NAMES[role], 1) if word in tier), None)


def _without_filler(words: Sequence[str]) -> list[str]:
    filler = _TIME_FILLER | _OF_A_FRAME if FRAMES in _units(words) else _TIME_FILLER
    return [word for word in words if word not in filler and word not in UNIT_WORDS]


def _units(words: Sequence[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(UNIT_WORDS[word] for word in words if word in UNIT_WORDS))


def is_unit(cell: str) -> bool:
    """As a cell in a row of units is."""
    return bool(_units(words := words_of(cell))) and not _without_filler(words)


def unit_of(title: str, subjects: Collection[str] = ()) -> str | None:
    """None if the title is silent. `subjects` are more words that say what begins or ends."""
    words = words_of(title)
    units, core = _units(words), _without_filler(words)
    named = [word for word in core if any(_tier(word, role) for role in TIMES)]
    unknown = [word for word in core if word not in (*named, *_SUBJECTS, *subjects)]
    # A title in another language is taken whole, but for a note in brackets.
    is_doubtful = not units and (named or re.search(r"[(\[\uff08]", title))
    if (not units and re.search("[%#]", title)) or any(map(_HINT.search, unknown)):
        return NOT_UNDERSTOOD
    if any(is_doubtful or word in _COUNTS or word[0].isdecimal() for word in unknown):
        return NOT_UNDERSTOOD
    if len(units) < 2:
        return units[0] if units else None
    if units[:3] == ("h", "min", "s"):
        return "hh:mm:ss"
    if (clock := _CLOCKS.get(units, NOT_UNDERSTOOD)) == "mm:ss" and title.count(":") == 2:
        return "mm:ss:ff" if FRAMES in units else "mm:ss:cc"
    is_dotted = re.search(r"(?i)m[a-z]*[.,]s", title) and units == ("min", "s")
    return "mm.ss" if is_dotted else clock


def choose_attribute(names: Sequence[str], hint: str | None, place: object) -> str | None:
    """Of a tool's attributes, the one that --label_column names, or one such as `action`."""
    if not hint:
        fits = {name: rank for name in names if (rank := fit(name, "label"))}
        return min(fits, key=fits.__getitem__, default=None)
    chosen = next((name for name in names if words_of(name) == words_of(hint)), None)
    require(
        chosen or hint.casefold() == "label",
        f"{place} has no attribute '{hint}'. It has {listing(map(repr, names), 20) or 'none'}.",
    )
    return chosen
