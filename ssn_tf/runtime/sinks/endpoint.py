"""A receiver's URL, taken apart once so that its secrets go nowhere else."""

import dataclasses
import urllib.parse
from collections.abc import Sequence

from ssn_tf.core.errors import InputError


@dataclasses.dataclass(frozen=True, repr=False)
class Endpoint:
    scheme: str
    host: str
    port: int | None
    path: str
    query: str
    login: tuple[str, str] | None

    @classmethod
    def parse(cls, url: str, flag: str, schemes: Sequence[str]) -> "Endpoint":
        try:
            parts = urllib.parse.urlsplit(url.strip())
            # With a raw / ? or # in it, part of a password would be taken for the host.
            stray = "@" in parts.path + parts.query + parts.fragment and ":" in parts.netloc
            if parts.scheme not in schemes or not parts.hostname or (stray and not parts.username):
                raise ValueError
            user, password = (
                urllib.parse.unquote(own or "") for own in (parts.username, parts.password)
            )
            host, login = (
                parts.hostname.encode("idna").decode(),
                (user, password) if user or password else None,
            )
            return cls(parts.scheme, host, parts.port, parts.path, parts.query, login)
        except ValueError:
            raise InputError(
                f"--{flag} must be like {schemes[0]}://host:port/path. Write any @ / ? or # in a "
                "password or a path as %40, %2F, %3F or %23."
            ) from None

    @property
    def origin(self) -> str:
        """Safe to show. A webhook's path is often its secret."""
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{self.scheme}://{host}{f':{self.port}' if self.port else ''}"
