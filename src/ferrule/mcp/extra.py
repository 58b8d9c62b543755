"""The client's libraries are an extra, and are imported only when a server is used."""

from __future__ import annotations

from functools import cache
from importlib.util import find_spec

from ferrule.core.errors import ConfigError


@cache
def require_extra() -> None:
    if not all(find_spec(name) for name in ("mcp", "mcp_types", "jsonschema_rs", "psutil")):
        raise ConfigError("MCP servers need ferrule's `mcp` extra: pip install 'ferrule[mcp]'")
