"""Who is calling."""

from __future__ import annotations

import json
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import Literal, TypeAlias

from ferrule.core.errors import InvalidCall
from ferrule.core.texts import NOT_TEXT

DEFAULT_TENANT = "default"
GRANTS = ("connectors:licensed", "connectors:ext")
"""Scopes that open more to a token than `tools` does."""

Mode: TypeAlias = Literal["tools", "code"]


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
    token: str = ""
    """The id of its token, which owns its runs. A derived token's id starts with its parent's."""
    patterns: tuple[tuple[str, ...], ...] = ()
    """A group of globs for each time it was narrowed. A tool's name must match one of every group."""
    mode: Mode = "tools"
    chain: tuple[str, ...] = ()
    """The agents that the call has come through, the first caller first."""
    run: str = ""
    """Of a run token: the run that it was minted for."""
    expires_at: float | None = None

    def covers(self, name: str) -> bool:
        return all(any(fnmatchcase(name, glob) for glob in group) for group in self.patterns)

    def stored(self) -> dict[str, object]:
        """What a run keeps of its caller, so that it is resumed with no more rights than it began with."""
        for text in (self.companion, self.session, self.run, *self.chain, *sum(self.patterns, ())):
            if NOT_TEXT.search(text):  # PostgreSQL could read no caller's record that is stored beside it
                raise InvalidCall(f"a caller's names and patterns must be plain text, got {text!a:.60}")
        narrowed = {name: getattr(self, name) for name in ("token", "patterns", "chain", "run")}
        narrowed["grants"] = sorted(self.scopes.intersection(GRANTS))
        named = {"companion": self.companion, "session": self.session, "front": self.front}
        return {**named, **{name: value for name, value in narrowed.items() if value}}

    def as_stored_in(self, text: str) -> Principal:
        """The caller of a run of this tenant, from the run's record."""
        fields = json.loads(text)
        patterns, chain = tuple(map(tuple, fields.get("patterns", ()))), tuple(fields.get("chain", ()))
        scopes = self.scopes.union(fields.pop("grants", ()))
        return replace(self, **fields | {"patterns": patterns, "chain": chain, "scopes": scopes})
