"""What is stored about a managed server."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

from ferrule.mcp.servers import Ask, Server, Tool, Transport

State: TypeAlias = Literal["off", "available", "everywhere"]


@dataclass(frozen=True, kw_only=True)
class Launch:
    """All that may hold a secret, which is stored sealed. Placeholders are kept, never their values."""

    transport: Transport = field(repr=False)
    raw: Any = field(default=None, repr=False, compare=False)
    """The entry that it was imported from, as written."""


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """How an attempt to connect ended."""

    success: bool
    at: float
    code: str | None = None
    error: str | None = None
    hint: str | None = None
    stderr: str = ""
    needs_auth: bool = False
    auth_method: str | None = None


@dataclass(frozen=True, kw_only=True)
class Managed:
    name: str
    launch: str = field(repr=False)
    """A sealed `Launch`. Equal ones seal alike."""
    state: State = "available"
    description: str = ""
    source: str | None = None
    """The file that it was imported from."""
    trusted: bool = False
    ask: Ask = "none"
    only: list[str] | None = None
    without: list[str] = field(default_factory=list)
    allowed: list[str] = field(default_factory=list)
    """The variables that it may be given."""
    timeout_s: float | None = None
    connect_timeout_s: float | None = None
    listed: list[Tool] | None = None
    """What it listed last. None until it has first answered."""
    pinned: dict[str, Tool] = field(default_factory=dict)
    """The definitions that may be used: its first list, and each change that a person has accepted."""
    capabilities: list[str] = field(default_factory=list)
    last_test: Outcome | None = None
    failure: Outcome | None = None
    """Of the last attempt to connect, by a test or for a call, if that failed."""
    failures: int = 0
    """How many attempts in a row have not succeeded."""
    tried_at: float = 0.0
    last_connected: float | None = None
    created_at: float
    updated_at: float

    def is_on(self, tool: str) -> bool:
        return tool not in self.without and (self.only is None or tool in self.only)

    def server(self, transport: Transport) -> Server:
        limits = self.timeout_s or Server.timeout_s, self.connect_timeout_s or Server.connect_timeout_s
        return Server(self.name, transport, self.trusted, self.ask, *limits)
