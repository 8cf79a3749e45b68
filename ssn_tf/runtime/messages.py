"""What a detector tells other software: reports of actions, and the status of its sources."""

import dataclasses
import datetime
from typing import Any, Literal

from ssn_tf.core.files import fingerprint
from ssn_tf.core.segments import Event

State = Literal["started", "ended", "cancelled"]
Condition = Literal[
    "connected", "disconnected", "gap", "overloaded", "black", "frozen", "visible", "failed"
]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Report(Event):
    """An event, and whose it is. Until an action has ended, `end_s` is how far it has been seen."""

    id: str  # The same for an action's `started`, and its `ended` or `cancelled`.
    video: str
    state: State
    utc_offset_s: float | None = None  # Of a live source: added to its times, it gives Unix time.

    @classmethod
    def of(
        cls, video: str, event: Event, state: State = "ended", utc_offset_s: float | None = None
    ) -> "Report":
        """A recording's ids are the same on every run."""
        times = [round(own or 0, 3) for own in (event.start_s, event.end_s, utc_offset_s)]
        name = fingerprint(video, event.label, state, times)
        return cls(**vars(event), id=name, video=video, state=state, utc_offset_s=utc_offset_s)

    def to_json(self) -> dict[str, Any]:
        end_s = self.end_s if self.state == "ended" else None
        times = _times(self.utc_offset_s, start=self.start_s, end=end_s, emitted=self.emitted_s)
        what = {"video": self.video, "label": self.label, "score": round(self.score, 6)}
        return {**what, **times, "id": self.id, "state": self.state}


@dataclasses.dataclass(frozen=True)
class Status:
    """News of a live source. Only a gap has an end."""

    video: str
    status: Condition
    detail: str  # For people.
    utc_offset_s: float
    start_s: float
    end_s: float | None = None

    @property
    def id(self) -> str:
        return fingerprint(*vars(self).values())

    def to_json(self) -> dict[str, Any]:
        times = _times(self.utc_offset_s, start=self.start_s, end=self.end_s)
        what = {"video": self.video, "status": self.status, "detail": self.detail}
        return {**what, **times, "id": self.id}


Message = Report | Status


def _times(utc_offset_s: float | None, **times_s: float | None) -> dict[str, float | str | None]:
    fields: dict[str, float | str | None] = {
        name: None if own is None else round(own, 3) for name, own in times_s.items()
    }
    if utc_offset_s is not None:
        for name, own in times_s.items():
            fields[f"{name}_utc"] = None if own is None else _utc(own + utc_offset_s)
    return fields


def _utc(unix_s: float) -> str:
    moment = datetime.datetime.fromtimestamp(unix_s, datetime.timezone.utc)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")
