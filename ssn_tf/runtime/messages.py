"""What a detector tells other software: reports of actions, and the status of its sources."""

import dataclasses
import datetime
from typing import Any, Literal

from ssn_tf.core.io import fingerprint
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
    zones: tuple[str, ...] | None = None  # Those that it is in, if its camera has any.
    snapshot: str | None = None  # The paths of its picture and its video, if they are recorded.
    clip: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.zones, list):  # As JSON gives it.
            object.__setattr__(self, "zones", tuple(self.zones))

    @classmethod
    def of(
        cls, video: str, event: Event, state: State = "ended", utc_offset_s: float | None = None
    ) -> "Report":
        """A recording's ids are the same on every run."""
        times = [round(time_s or 0, 3) for time_s in (event.start_s, event.end_s, utc_offset_s)]
        name = fingerprint(video, event.label, state, times, *event.box or ())
        return cls(**vars(event), id=name, video=video, state=state, utc_offset_s=utc_offset_s)

    def to_json(self) -> dict[str, Any]:
        end_s = self.end_s if self.state == "ended" else None
        times = _times(self.utc_offset_s, start=self.start_s, end=end_s, emitted=self.emitted_s)
        what = {"video": self.video, "label": self.label, "score": round(self.score, 6)}
        optional = {name: getattr(self, name) for name in ("box", "zones", "snapshot", "clip")}
        where = {name: value for name, value in optional.items() if value is not None}
        return {**what, **times, **where, "id": self.id, "state": self.state}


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
        name: None if time_s is None else round(time_s, 3) for name, time_s in times_s.items()
    }
    if utc_offset_s is not None:
        for name, time_s in times_s.items():
            fields[f"{name}_utc"] = None if time_s is None else _utc(time_s + utc_offset_s)
    return fields


def _utc(unix_s: float) -> str:
    moment = datetime.datetime.fromtimestamp(unix_s, datetime.timezone.utc)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")
