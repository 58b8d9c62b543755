"""The secrets that services attach to what they send. A value goes in and never comes out."""

from __future__ import annotations

import builtins
import re
from typing import Annotated

from pydantic import Field, SecretStr

from ferrule.catalog.marks import tool
from ferrule.core.errors import InvalidCall, NotFound, nearest
from ferrule.gate.ambient import CALLER
from ferrule.gate.gate import Gate
from ferrule.services import credentials
from ferrule.services.credentials import MAX_LENGTH, NAME, Credential


class Credentials:
    def __init__(self, gate: Gate) -> None:
        self._journal = gate.journal

    @tool(effect="idempotent")
    async def set(self, name: Annotated[str, Field(pattern=NAME)], value: SecretStr) -> Credential:
        """Store a credential for the tenant, in place of any of that name."""
        # Files and clipboards add these, and no service would take them as part of a key.
        text = value.get_secret_value().removeprefix("\ufeff").strip()
        if not 0 < len(text) <= MAX_LENGTH:
            raise InvalidCall(f"a credential has from 1 to {MAX_LENGTH:,} characters, got {len(text):,}")
        if re.search("[\ud800-\udfff]", text):
            raise InvalidCall("a credential must be text in UTF-8; encode other bytes, as with base64")
        return await credentials.store(self._journal, CALLER.get().tenant, name, text)

    @tool(effect="read")
    async def list(self) -> builtins.list[Credential]:
        """The names of the tenant's credentials."""
        return credentials.listed(self._journal, CALLER.get().tenant)

    @tool(effect="idempotent", destructive=True)
    async def remove(self, name: str) -> Credential:
        """Delete a credential."""
        stored = {each.name: each for each in credentials.listed(self._journal, CALLER.get().tenant)}
        if name not in stored:
            raise NotFound(f"there is no credential {name[:100]}{nearest(name, stored)}")
        await credentials.remove(self._journal, CALLER.get().tenant, name)
        return stored[name]
