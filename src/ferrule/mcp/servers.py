"""How to reach an MCP server, and how far to trust it. Plain values, which need no extra."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias
from urllib.parse import urlsplit

from ferrule.core.errors import ConfigError

Ask: TypeAlias = Literal["none", "destructive", "all"]
Tool: TypeAlias = dict[str, Any]
"""A tool's definition as its server sends it: `name`, `description`, `inputSchema`, `annotations`, …"""

MAX_NAME_LENGTH = 128
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)


@dataclass(frozen=True)
class Stdio:
    """A program to start. It gets a minimal environment, plus `env`."""

    command: str
    args: Sequence[str] = ()
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    cwd: str | None = None
    type: Literal["stdio"] = "stdio"

    def __post_init__(self) -> None:
        if not _is_text(self.command) or not self.command.strip():
            raise ConfigError("command must be the name or path of a program")
        if not isinstance(self.args, list | tuple) or not all(map(_is_text, self.args)):
            raise ConfigError("args must be a list of strings")
        if self.cwd is not None and not _is_text(self.cwd):
            raise ConfigError("cwd must be the path of a folder")
        object.__setattr__(self, "args", tuple(self.args))
        object.__setattr__(self, "env", _texts("env", self.env))
        if wrong := [name for name in self.env if not name or "=" in name]:
            raise ConfigError(f"env: {wrong[0].partition('=')[0]!r} must be a variable's name, with no =")

    @property
    def shown(self) -> str:
        """For messages. Arguments are left out, since they may hold a secret."""
        return self.command


@dataclass(frozen=True, repr=False)
class Remote:
    """A server at a URL. `http` is streamable HTTP, and `sse` the transport that came before it."""

    url: str
    headers: Mapping[str, str] = field(default_factory=dict)
    type: Literal["http", "sse"] = "http"
    guessed: bool = field(default=False, compare=False)
    """Nobody named its type, so the other one is tried if the server turns this one away."""

    def __post_init__(self) -> None:
        if self.type not in ("http", "sse"):
            raise ConfigError(f"a server at a URL has the type http or sse, not {self.type!r}")
        if not _is_text(self.url) or not re.match(r"https?://[^/?#\s]", self.url, re.IGNORECASE):
            raise ConfigError("url must start with http:// or https:// and a host")
        object.__setattr__(self, "headers", _texts("headers", self.headers))
        for name, value in self.headers.items():
            if not _HEADER_NAME.fullmatch(name):
                raise ConfigError(f"headers: {name.partition(':')[0][:60]!r} must be a header's name alone")
            if not (value.isascii() and value.strip().isprintable()):
                raise ConfigError(f"headers: the value of {name} must be one line of ASCII text")

    @property
    def shown(self) -> str:
        """For messages. The user part and the query are left out, since they may hold a secret."""
        return re.sub(r"(?<=//)[^/]*@|[?#].*", "", self.url)

    @property
    def has_credentials(self) -> bool:
        """Whether it brings its own, so that OAuth does not apply."""
        return "authorization" in map(str.lower, self.headers) or "@" in urlsplit(self.url).netloc

    def __repr__(self) -> str:
        return f"Remote(url={self.shown!r}, type={self.type!r})"


Transport: TypeAlias = Stdio | Remote


@dataclass(frozen=True)
class Server:
    """A named server. Policy knows its tools as `name.tool`."""

    name: str
    transport: Transport
    trusted: bool = False
    """Whether its annotations may make a tool `read` or `idempotent`. Otherwise every tool is `once`."""
    ask: Ask = "none"
    """Which of its tools need approval. One with no annotations counts as destructive."""
    timeout_s: float = 60.0
    """For one call. Time spent waiting for a person does not count."""
    connect_timeout_s: float = 30.0
    """For starting it, the handshake and listing its tools."""

    def __post_init__(self) -> None:
        name = self.name
        if not (isinstance(name, str) and name.strip() and name.isprintable()) or len(name) > MAX_NAME_LENGTH:
            raise ConfigError(f"a server's name must be 1 to {MAX_NAME_LENGTH} printable characters")
        if self.ask not in ("none", "destructive", "all"):
            raise ConfigError(f"ask must be none, destructive or all, not {self.ask!r}")
        for limit in (self.timeout_s, self.connect_timeout_s):
            if isinstance(limit, bool) or not isinstance(limit, int | float) or not 0 < limit < math.inf:
                raise ConfigError(f"a timeout must be a positive number of seconds, not {limit!r}")


@dataclass(frozen=True)
class OAuthConfig:
    """The endpoints of an authorization server that cannot be discovered, and the client to be there."""

    authorization_endpoint: str
    token_endpoint: str
    client_id: str | None
    redirect_uri: str
    scope: str | None = None
    client_secret: str | None = field(default=None, repr=False)
    registration_endpoint: str | None = None
    timeout: float = 300.0


@dataclass(frozen=True, kw_only=True)
class Login:
    """How a person logs in to a server. With no `client_id`, ferrule registers itself."""

    client_id: str | None = None
    client_secret: str | None = field(default=None, repr=False)
    client_metadata_url: str | None = None
    """The URL of a Client ID Metadata Document, for servers that take one as a client's id."""
    redirect_uri: str | None = None
    scope: str | None = None
    open_browser: bool = True
    """If false, the address is only printed."""
    manual: bool = False
    """Have the person paste the code, or the address that their browser ended on."""
    code_prompt: Callable[[str], Any] | None = None
    """Is given the address to visit, and returns what was pasted. Sync or async; implies `manual`."""
    browser_open: Callable[[str], Any] | None = None
    """Opens an address, in place of the system's browser. Sync or async."""
    timeout_s: float = 120.0
    endpoints: OAuthConfig | None = None


def _is_text(value: object) -> bool:
    return isinstance(value, str) and "\0" not in value


def _texts(what: str, given: object) -> dict[str, str]:
    if not isinstance(given, Mapping):
        raise ConfigError(f"{what} must map names to strings")
    for name, value in given.items():
        if not (_is_text(name) and _is_text(value)):
            raise ConfigError(f"{what}: the value of {name!s:.60} must be a string")
    return dict(given)
