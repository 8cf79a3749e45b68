"""One truth for each video, where several people have labelled it."""

import collections
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from ssn_tf.core.errors import InputError, listing, require
from ssn_tf.labels.classes import background_labels, class_key
from ssn_tf.labels.entries import Entry, Files
from ssn_tf.labels.options import ALL_RATERS, LabelOptions
from ssn_tf.video.discovery import video_id

_TITLE = re.compile(
    r"[\W_]*(rater|coder|scorer|observer|annotator|labell?er|(rated|coded|scored|labell?ed)[\W_]*by)"
    r"[\W_]*(id|name|initials)?[\W_]*"
)
_SAME_MOMENT_S = 0.5  # Of two raters' point events.


def is_rater(title: str) -> bool:
    return bool(_TITLE.fullmatch(title.casefold()))


def is_meant(rater: str, wanted: str) -> bool:
    """A word of a name will do: `ann` means BORIS's observation `cage1_Ann`."""
    return bool(re.search(rf"(?<![^\W_]){re.escape(wanted)}(?![^\W_])", rater, re.IGNORECASE))


def of_chosen_raters(files: Files, options: LabelOptions) -> Files:
    """In each video, the first of --rater who has labelled it puts the others aside."""
    if not (wanted := options.raters) or wanted == (ALL_RATERS,):
        return files
    raters = collections.defaultdict[str, dict[tuple[Path, str], None]](dict)
    for file, entries in files.items():
        for entry in entries:
            raters[video_id(entry.video)][file, entry.rater] = None
    kept = {video: _chosen(list(each), wanted) for video, each in raters.items()}
    names = dict.fromkeys(_name(*rater) for each in raters.values() for rater in each)
    require(
        any(kept.values()),
        f"No labels are by {listing(wanted)}. --rater takes {listing(names, 20)}.",
    )
    return {
        file: [
            e
            for e in entries
            if (file, e.rater) in (kept[video := video_id(e.video)] or raters[video])
        ]
        for file, entries in files.items()
    }


def _chosen(raters: Sequence[tuple[Path, str]], wanted: Iterable[str]) -> set[tuple[Path, str]]:
    for name in wanted:
        named = [each for each in raters if _name(*each).casefold() == name.casefold()]
        if meant := named or [each for each in raters if is_meant(_name(*each), name)]:
            return {*meant, *((file, "") for file, _ in meant)}  # With the rows that name nobody.
    return set()


def _name(file: Path, rater: str) -> str:
    return rater or str(file)


def refuse_stacked(files: Mapping[Path, Sequence[Entry]], options: LabelOptions) -> None:
    """Raters may have shared the work, as long as no two have labelled one action."""
    if options.raters == (ALL_RATERS,):
        return
    alike = collections.defaultdict[tuple[str, object], list[tuple[Entry, str]]](list)
    for file, entries in files.items():
        has_raters = any(entry.rater for entry in entries)
        nothing = background_labels({entry.label or "" for entry in entries}, options.background)
        for entry in entries:
            is_action = entry.label and not (entry.marks_labelled or entry.label in nothing)
            if is_action and (entry.rater or not has_raters):
                kind = class_key(entry.label or ""), *entry.traits.values()
                alike[video_id(entry.video), kind].append((entry, _name(file, entry.rater)))
    for (video, _), actions in alike.items():
        if twice := _labelled_twice(actions):
            names = {name: None for key in alike if key[0] == video for _, name in alike[key]}
            raise InputError(
                f"{twice.place}: '{video}' has {len(names)} raters, whose labels of "
                f"'{twice.label}' overlap: {listing(names)}. Choose one with --rater. If each has "
                f"labelled another subject, give --rater={ALL_RATERS}."
            )


def _labelled_twice(actions: Iterable[tuple[Entry, str]]) -> Entry | None:
    reached_s: dict[str, float] = {}  # By rater.
    for entry, rater in sorted(actions, key=lambda action: action[0].start_s):
        if any(end_s > entry.start_s for name, end_s in reached_s.items() if name != rater):
            return entry
        end_s = entry.end_s if entry.end_s > entry.start_s else entry.end_s + _SAME_MOMENT_S
        reached_s[rater] = max(reached_s.get(rater, end_s), end_s)
    return None
