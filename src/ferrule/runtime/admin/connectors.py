"""A tenant's connectors."""

from __future__ import annotations

import asyncio
import builtins
from dataclasses import dataclass, field
from typing import Annotated

from pydantic import Field

from ferrule.catalog.marks import tool
from ferrule.core.errors import InvalidCall, NotFound, nearest
from ferrule.gate.ambient import CALLER
from ferrule.gate.gate import Gate
from ferrule.services import credentials
from ferrule.services._web.allowed import web_address
from ferrule.services.connectors import reading, table
from ferrule.services.connectors.manifest import Auth, Manifest, Tier


@dataclass(frozen=True, slots=True, kw_only=True)
class ConnectorInfo:
    id: str
    description: str
    tier: str
    base_url: str
    token_url: str | None
    credential: str | None
    """The name of the stored credential that it sends."""
    ready: bool
    """False while that credential is missing."""
    operations: dict[str, str]
    """Each one's effect, by its name in the catalog."""
    skipped: dict[str, str] = field(default_factory=dict)
    """When it is added: the document's operations that were left out, and why."""


class Connectors:
    def __init__(self, gate: Gate) -> None:
        self._journal, self._root = gate.journal, gate.root

    @tool(effect="idempotent")
    async def add(
        self,
        source: str | None = None,
        document: str | None = None,
        id: str | None = None,
        tier: Tier | None = None,
        credential: Annotated[str, Field(pattern=credentials.NAME)] | None = None,
        base_url: str | None = None,
        token_url: str | None = None,
        only: builtins.list[str] | None = None,
        replace: bool = False,
    ) -> ConnectorInfo:
        """Add a connector. Its host may then be reached, with the credential.

        Args:
            source: `slack`, `clickup`, `gmail`, `github`, or the path of a manifest or an OpenAPI document.
            document: The text of one, in place of `source`.
            credential: The name of a stored credential; by default, the connector's id.
            only: Globs for the operations to keep.
        """
        if (source is None) == (document is None):
            raise InvalidCall("give either source or document")
        given = {"id": id, "tier": tier, "base_url": base_url}

        def read() -> tuple[Manifest, dict[str, str]]:
            text = document if document is not None else reading.text_of(source or "", self._root)
            chosen = {name: value for name, value in given.items() if value is not None}
            return reading.read_manifest(text, source or "the document", chosen, only or ())

        manifest, skipped = await asyncio.to_thread(read)
        if token_url or (credential and not manifest.auth):
            manifest = _with_auth(manifest, token_url)
        credential = (credential or manifest.id) if manifest.auth else None
        await table.put(self._journal.db, CALLER.get().tenant, manifest, credential, replace=replace)
        return self._view(manifest, credential, skipped)

    @tool(effect="read")
    async def list(self) -> builtins.list[ConnectorInfo]:
        """The tenant's connectors."""
        return [self._stored(id) for id in table.versions(self._journal.db, CALLER.get().tenant)]

    @tool(effect="idempotent", destructive=True)
    async def remove(self, id: Annotated[str, Field(max_length=200, pattern=r"^[^\x00]*$")]) -> ConnectorInfo:
        """Remove a connector. Its credential stays."""
        removed = self._stored(id)
        await table.remove(self._journal.db, CALLER.get().tenant, id)
        return removed

    def _stored(self, id: str) -> ConnectorInfo:
        db, tenant = self._journal.db, CALLER.get().tenant
        if (found := table.get(db, tenant, id)) is None:
            raise NotFound(f"there is no connector {id[:60]}{nearest(id, table.versions(db, tenant))}")
        return self._view(found.manifest, found.credential, {})

    def _view(self, manifest: Manifest, credential: str | None, skipped: dict[str, str]) -> ConnectorInfo:
        stored = [each.name for each in credentials.listed(self._journal, CALLER.get().tenant)]
        return ConnectorInfo(
            id=manifest.id,
            description=manifest.description,
            tier=manifest.tier,
            base_url=manifest.base_url,
            token_url=manifest.auth.token_url if manifest.auth else None,
            credential=credential,
            ready=credential is None or credential in stored,
            operations={
                f"{manifest.prefix}.{name}": each.true_effect for name, each in manifest.operations.items()
            },
            skipped=skipped,
        )


def _with_auth(manifest: Manifest, token_url: str | None) -> Manifest:
    """A document that names no scheme is taken to mean a bearer token."""
    own = manifest.auth.model_dump() if manifest.auth else {}
    checked = token_url and str(web_address(token_url))
    return manifest.model_copy(update={"auth": Auth.model_validate(own | {"token_url": checked})})
