"""Who is calling."""

from __future__ import annotations

from dataclasses import dataclass

DEFAULT_TENANT = "default"


@dataclass(frozen=True, slots=True, kw_only=True)
class Principal:
    tenant: str = DEFAULT_TENANT
    companion: str = ""
    session: str = ""
    front: str = "python"
    """The way in: `python`, `cli`, or one of the server's fronts."""
    scopes: frozenset[str] = frozenset({"tools"})
    person: str = ""
    """Who answers for the call. Only a principal with a person may decide an approval."""
