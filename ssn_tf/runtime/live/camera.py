"""A source to follow, and the settings that all share."""

import dataclasses
from typing import Annotated

from ssn_tf.core.errors import require
from ssn_tf.core.secrets import masked
from ssn_tf.runtime.live.feed import Feed
from ssn_tf.video.addresses import Source, is_device, is_url, source_name
from ssn_tf.video.decode import TIMEOUT_S, Crop
from ssn_tf.video.sampling import check_crop


@dataclasses.dataclass(frozen=True)
class Camera:
    """A URL, a /dev/video device, a file, or a `Feed`.

    `crop` replaces the bundle's. `realtime` plays a file at its own speed, as if it were live.
    """

    source: Source | Feed = dataclasses.field(repr=False)  # It may hold a password.
    name: str = ""  # By default the source's, without secrets.
    crop: Crop | None = None
    realtime: bool = False

    def __post_init__(self) -> None:
        unnamed = "feed" if isinstance(self.source, Feed) else source_name(self.source)
        object.__setattr__(self, "name", masked(source_name(self.name)) or unnamed)
        if self.crop is not None:
            check_crop(self.crop, f"The crop of {self.name}")

    @classmethod
    def of(cls, source: "Camera | Source | Feed") -> "Camera":
        return source if isinstance(source, Camera) else cls(source)

    @property
    def is_file(self) -> bool:
        source = self.source
        return not (isinstance(source, Feed) or is_url(source) or is_device(source))

    @property
    def is_live(self) -> bool:
        """A URL may yet turn out to be a recording."""
        return self.realtime or not self.is_file


@dataclasses.dataclass(frozen=True, kw_only=True)
class Limits:
    """Each is a flag of `detect`."""

    max_lag_s: Annotated[float, "Live: a frame that has waited this long is dropped."] = 1.0
    timeout_s: Annotated[float, "Live: a source that is silent this long is lost."] = TIMEOUT_S
    blind_s: Annotated[float, "Live: a picture black or frozen this long is reported."] = 30.0
    reconnect: Annotated[bool, "Live: goes on trying a lost source. On by default."] = True

    def __post_init__(self) -> None:
        for name in ("max_lag_s", "timeout_s", "blind_s"):
            require(0 < getattr(self, name) < 1e6, f"--{name} must be a number above 0.")
