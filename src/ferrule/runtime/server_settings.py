"""The `[server]` table of `ferrule.toml`: where `serve` listens, which fronts are on, and its limits."""

from __future__ import annotations

import ipaddress
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from ferrule.core.errors import ConfigError, nearest

FRONTS = {"mcp": "/mcp", "mcp-agent": "/mcp-agent", "rest": "/v1", "bindings": "/mcp/v1", "console": "/"}
"""Each front's name, and the path under which it answers."""

_HOST = r"(?:[a-z0-9_](?:[a-z0-9_.-]*[a-z0-9_])?|\[[0-9a-f:.]+\])"
_ENTRIES = {
    "hosts": (_HOST, 'names with no port, such as ["tools.example.com"]'),
    "origins": (
        rf"[a-z][a-z0-9+.-]*://{_HOST}(?::\d{{1,5}})?",
        'origins such as ["https://app.example.com"]',
    ),
}
_SECONDS = ("read_timeout_s", "patience_s", "grace_s")


@dataclass(frozen=True, slots=True, kw_only=True)
class ServerSettings:
    host: str = "127.0.0.1"
    port: int = 8765
    fronts: Mapping[str, bool] = field(default_factory=dict)
    """A front that is not named here is on only when the server listens on loopback."""
    hosts: Sequence[str] = ()
    """The names by which clients may reach the server, besides `localhost` and bare addresses."""
    origins: Sequence[str] = ()
    """The other sites whose pages may call the server."""
    max_body_bytes: int = 4 * 1024 * 1024
    max_nesting: int = 64
    requests_per_s: int = 20_000
    """For each token."""
    concurrency: int = 512
    """Requests in progress, for each token."""
    total_concurrency: int = 2048
    read_timeout_s: float = 30
    """For a request's headers to arrive, again for its body, and for a client to take more of its reply."""
    patience_s: float = 2
    """How long a call waits for a person before it is answered."""
    grace_s: float = 10
    """How long work in progress has to finish when the server is stopped."""

    @property
    def loopback(self) -> bool:
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"

    def serves(self, front: str) -> bool:
        return self.fronts.get(front, self.loopback)


KEYS = tuple(each.name for each in fields(ServerSettings))


def check_front(name: str) -> str:
    if name not in FRONTS:
        hint = nearest(name, FRONTS) or f"; the fronts are {', '.join(FRONTS)}"
        raise ConfigError(f"there is no front {name[:60]}{hint}")
    return name


def check_setting(key: str, value: Any) -> Any:
    """The value as `ServerSettings` holds it."""
    number = value if type(value) in (int, float) and abs(value) < 2**63 else -1
    if key == "host":
        fits, wanted = isinstance(value, str) and bool(value.strip()), 'an address such as "127.0.0.1"'
        value = value.strip().strip("[]").lower() if fits else value
    elif key == "port":
        fits, wanted = type(value) is int and 0 <= value <= 65535, "a whole number from 0 to 65535"
    elif key == "fronts":
        fits = isinstance(value, dict) and all(
            type(on) is bool for name, on in value.items() if check_front(name)
        )
        wanted = "a table such as { mcp = true, rest = false }"
    elif key in _ENTRIES:
        pattern, example = _ENTRIES[key]
        given = [value] if isinstance(value, str) else value if isinstance(value, list) else [None]
        entries = tuple(
            each.strip().lower().removesuffix("/") if isinstance(each, str) else "" for each in given
        )
        fits, wanted = all(re.fullmatch(pattern, each) for each in entries), f"a list of {example}"
        value = entries if fits else value
    elif key in _SECONDS:
        fits, wanted = number > 0 or (number == 0 and key != "read_timeout_s"), "a number of seconds"
    else:
        fits, wanted = type(value) is int and number > 0, "a whole number above 0"
    if not fits:
        raise ConfigError(f"{key} must be {wanted}, got {value!r:.60}")
    return value
