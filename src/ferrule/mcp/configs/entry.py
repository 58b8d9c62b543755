"""A server as a config file describes it, in the same terms whichever agent the file belongs to."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ferrule.mcp.configs.placeholders import variables_in
from ferrule.mcp.servers import Transport


@dataclass(frozen=True)
class Entry:
    name: str
    transport: Transport | None = field(repr=False)
    """With placeholders spelt `${VAR}` or `${VAR:-default}`. None if it cannot be imported."""
    reason: str | None = None
    """Why there is no transport."""
    enabled: bool = True
    timeout_s: float | None = None
    connect_timeout_s: float | None = None
    only: tuple[str, ...] | None = None
    """The tools to keep, or None for all."""
    without: tuple[str, ...] = ()
    """The tools to switch off. This beats `only`."""
    raw: Any = field(default=None, repr=False, compare=False)
    """The entry as written, in JSON's types. It may hold secrets."""

    @property
    def variables(self) -> tuple[str, ...]:
        """The names of the variables that the transport refers to."""
        return variables_in(self.transport) if self.transport else ()


@dataclass(frozen=True)
class Config:
    path: Path
    agent: str | None
    """None if neither the caller, the path nor the content says whose file it is."""
    servers: tuple[Entry, ...]
    """In the file's order, with those that cannot be imported."""
    warnings: tuple[str, ...]
    """Each names the file, and none holds a secret."""
