"""One truth for each video, where several people have labelled it."""

import collections
import functools
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from ssn_tf.core.errors import InputError, listing, log, require
from ssn_tf.labels.classes import background_labels, class_key
from ssn_tf.labels.entries import Entry, Files
from ssn_tf.labels.options import ALL_RATERS, LabelOptions
from ssn_tf.video.discovery import video_id

_TITLE = re.compile(
    r"[\W_]*(rater|coder|scorer|observer|annotator|reviewer|labell?er|(rated|coded|scored|labell?ed)[\W_]*by)"
    r"[\W_]*(id|name|initials|no|nr|number|\d)?[\W_]*"
)
_SAME_MOMENT_S = 0.5  # Of two raters' point events.


def is_rater(title: str) -> bool:
    return bool(_TITLE.fullmatch(title.casefold()))


@functools.lru_cache(4096)
def _words(name: str) -> str:
    """The same for every spelling of it, with a space on each side of each word."""
    return " ".join(["", *re.findall(r"[^\W_]+", class_key(name)), ""])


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
        any(kept.values()) or not kept,
        f"No labels are by {listing(wanted)}. --rater takes {listing(names, 20)}.",
    )
    aside = {
        (video, *each)
        for video in kept
        if kept[video]
        for each in raters[video].keys() - kept[video]
    }
    if aside:
        log.info(f"Left out the labels by {listing(sorted({_name(*each[1:]) for each in aside}))}.")
    return {
        file: [each for each in entries if (video_id(each.video), file, each.rater) not in aside]
        for file, entries in files.items()
    }


def _chosen(raters: Sequence[tuple[Path, str]], wanted: Iterable[str]) -> set[tuple[Path, str]]:
    """A word of a name will do: `ann` means BORIS's observation `cage1_Ann`."""
    for words in map(_words, wanted):
        whole = [each for each in raters if words == _words(each[1] or each[0].stem)]
        in_name = [each for each in raters if words in _words(each[1] or each[0].name)]
        if meant := whole or in_name or [each for each in raters if words in _words(_name(*each))]:
            return {*meant, *((file, "") for file, _ in meant)}  # With the rows that name nobody.
    return set()


def _name(file: Path, rater: str) -> str:
    return rater or str(file)


def refuse_stacked(files: Mapping[Path, Sequence[Entry]], options: LabelOptions) -> None:
    """Raters may have shared the work, as long as no two have labelled one action."""
    raters = {(file, entry.rater) for file, entries in files.items() for entry in entries}
    if len(raters) < 2 or options.raters == (ALL_RATERS,):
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
            spelt = [name for key in alike if key[0] == video for _, name in alike[key]]
            names = sorted({_words(name): name for name in reversed(spelt)}.values())
            raise InputError(
                f"{twice.place}: '{video}' has {len(names)} raters, whose labels of "
                f"'{twice.label}' overlap: {listing(names)}. Choose one with --rater. If each has "
                f"labelled another subject, give --rater={ALL_RATERS}."
            )


def _labelled_twice(actions: Iterable[tuple[Entry, str]]) -> Entry | None:
    reached_s: dict[str, float] = {}  # By rater.
    for entry, spelt in sorted(actions, key=lambda action: action[0].start_s):
        rater = _words(spelt)
        if any(end_s > entry.start_s for name, end_s in reached_s.items() if name != rater):
            return entry
        end_s = entry.end_s if entry.end_s > entry.start_s else entry.end_s + _SAME_MOMENT_S
        reached_s[rater] = max(reached_s.get(rater, end_s), end_s)
    return None
