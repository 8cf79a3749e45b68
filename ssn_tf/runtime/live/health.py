"""What is counted of each source."""

import collections
import dataclasses

_RECENT_LAGS = 1000


@dataclasses.dataclass
class Health:
    """Each count has one writer, so none needs a lock."""

    connected: bool = False
    blind: bool = False  # The picture is black or frozen.
    time_s: float = 0.0  # The stream's, as far as it has been scored.
    frames: int = 0
    dropped_frames: int = 0  # Not decoded in time.
    damaged_frames: int = 0
    snippets: int = 0
    dropped_snippets: int = 0  # Not encoded in time.
    reconnects: int = 0
    reports: collections.Counter[tuple[str, str]] = dataclasses.field(  # By label and state.
        default_factory=collections.Counter
    )
    lags_s: collections.deque[float] = dataclasses.field(  # From a frame's arrival to its score.
        default_factory=lambda: collections.deque(maxlen=_RECENT_LAGS)
    )
    failure: str | None = None  # Why it was given up.
