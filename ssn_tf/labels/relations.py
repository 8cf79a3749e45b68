"""What the labels show of the classes' relations, and the rows that show it."""

import collections
import dataclasses
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Annotated, NamedTuple

import numpy as np

from ssn_tf.core.errors import counted, listing, require
from ssn_tf.core.relations import Relations
from ssn_tf.core.segments import spans_of
from ssn_tf.labels.classes import class_key
from ssn_tf.labels.schema import Action, LabelledVideo

Coinciding = Annotated[
    tuple[str, ...] | None,
    "The classes that can happen at the same time, as in walk+talk,sit+drink, or `all` or `none`. "
    "Other pairs then exclude each other. By default, as the labels show.",
]
Pair = tuple[str, str]  # Of classes, in order.

_SLIPS, _SLIPS_SHARE = 2, 0.02  # So many of a class's actions may overlap another's by mistake.
_TELLING = 3.0  # Where chance would give this many coincidences, their absence is no accident.


class Overlap(NamedTuple):
    """One's middle lies in the other, so sloppy borders are none."""

    video: str
    inner: Action
    outer: Action

    def __str__(self) -> str:
        inner, outer = (f"{a.label} {a.start_s:g}-{a.end_s:g} s" for a in (self.inner, self.outer))
        return f"{inner} within {outer} in {self.video}"


@dataclasses.dataclass(frozen=True)
class FoundRelations:
    relations: Relations
    classes: Sequence[str]
    overlaps: dict[Pair, list[Overlap]]
    is_asked: bool

    def __str__(self) -> str:
        """For the user. Empty if there is only one class."""
        if len(self.classes) < 2:
            return ""
        relations, lines = self.relations, []
        pairs = [(first, second) for first, second in relations.coinciding]
        coinciding = listing(map("+".join, pairs), 20)
        if len(pairs) == len(self.classes) * (len(self.classes) - 1) // 2:
            summary = "all classes coincide"
        else:
            summary = f"{coinciding} coincide. The others" if pairs else "all classes"
            summary += " exclude each other" if relations.exclusive else " compete, but may overlap"
        source = "as --coinciding asks" if self.is_asked else "--coinciding changes them"
        for pair, overlaps in sorted(self.overlaps.items()):
            verdict = "coincide" if pair in pairs else "are taken not to coincide"
            rows = f"{counted(len(overlaps), 'overlap')}: {listing(overlaps, 3)}"
            lines.append(f"  {pair[0]} and {pair[1]} {verdict}, with {rows}.")
        if not self.is_asked and (rare := [pair for pair in pairs if pair not in self.overlaps]):
            lines.append(f"  Too rare to show that they do not: {listing(map('+'.join, rare))}.")
        return "\n".join([f"Relations ({source}): {summary}.", *lines])


def find_relations(
    videos: Sequence[LabelledVideo], classes: Sequence[str], asked: Sequence[str] | None = None
) -> FoundRelations:
    """Two classes coincide if more actions of each overlap the other's than slips would explain."""
    overlaps = collections.defaultdict[Pair, list[Overlap]](list)
    for overlap in itertools.chain.from_iterable(map(_overlaps, videos)):
        first, second = sorted([overlap.inner.label, overlap.outer.label])
        overlaps[first, second].append(overlap)
    pairs = list(itertools.combinations(classes, 2))
    if asked:
        return FoundRelations(Relations(_asked(asked, pairs), True), classes, overlaps, True)
    totals = collections.Counter(action.label for video in videos for action in video.actions)

    def is_beyond_slips(pair: Pair) -> bool:
        # By actions, since one that is far too long overlaps many.
        actions = {(video, action) for video, *both in overlaps[pair] for action in both}
        counts = collections.Counter(action.label for _, action in actions)
        share = _SLIPS_SHARE * min(totals[label] for label in pair)
        return all(counts[label] > max(share, min(_SLIPS, totals[label] // 2)) for label in pair)

    together, chances = set(filter(is_beyond_slips, overlaps)), _by_chance(videos)
    if together:  # Then any pair may, unless it had its chances.
        together |= {pair for pair in pairs if chances(pair) < _TELLING}
    is_exclusive = sum(chances(pair) for pair in pairs if pair not in together) >= _TELLING
    return FoundRelations(
        Relations(tuple(sorted(together)), is_exclusive), classes, overlaps, False
    )


def _overlaps(video: LabelledVideo) -> Iterator[Overlap]:
    """Of two classes. Each two actions count once."""
    actions = sorted(video.actions, key=lambda action: action.start_s + action.end_s)
    spans_s, seen = spans_of(actions), set[frozenset[int]]()
    middles_s = spans_s.mean(axis=1)
    for outer in np.argsort(spans_s[:, 0] - spans_s[:, 1], kind="stable").tolist():
        start_s, end_s = spans_s[outer]
        for inner in range(middles_s.searchsorted(start_s, "right"), middles_s.searchsorted(end_s)):
            both = frozenset([inner, outer])
            if actions[inner].label != actions[outer].label and both not in seen:
                seen.add(both)
                yield Overlap(video.name, actions[inner], actions[outer])


def _by_chance(videos: Sequence[LabelledVideo]) -> Callable[[Pair], float]:
    """How many of one class's middles would lie in the other, if each video's were shuffled."""
    expected = collections.defaultdict[Pair, float](float)
    for video in (video for video in videos if video.actions):
        length_s = video.labelled_s(video.duration_s or max(a.end_s for a in video.actions))
        counts = collections.Counter(action.label for action in video.actions)
        for outer in counts:
            filled_s = sum(action.length_s for action in video.actions if action.label == outer)
            for inner, count in counts.items():
                expected[inner, outer] += count * min(1, filled_s / max(length_s, 1e-9))
    return lambda pair: max(expected[pair], expected[pair[1], pair[0]])


def _asked(texts: Sequence[str], pairs: Sequence[Pair]) -> tuple[Pair, ...]:
    def key(text: str) -> str:
        return class_key(text).replace(" ", "")

    known = {key("+".join(order)): [pair] for pair in pairs for order in (pair, pair[::-1])}
    known |= {"all": list(pairs), "none": []}
    for text in texts:
        require(
            key(text) in known,
            f"--coinciding={text} is not two of the classes with a + between them, or all or none.",
        )
    return tuple(sorted({pair for text in texts for pair in known[key(text)]}))
