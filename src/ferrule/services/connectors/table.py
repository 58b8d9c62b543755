"""Each tenant's connectors."""

from __future__ import annotations

import os
from dataclasses import dataclass

from ferrule.core.errors import Conflict
from ferrule.services.connectors.manifest import Manifest
from ferrule.store.database import Database
from ferrule.store.writer import Transaction

_ONE = "tenant = :tenant AND id = :id"


@dataclass(frozen=True, slots=True)
class Connector:
    manifest: Manifest
    credential: str | None
    version: str
    """Changes with every write, so that every process knows when its copy is stale."""


def versions(db: Database, tenant: str) -> dict[str, str]:
    rows = db.read(
        "SELECT id, version FROM connectors WHERE tenant = :tenant ORDER BY id", {"tenant": tenant}
    )
    return {row["id"]: row["version"] for row in rows}


def get(db: Database, tenant: str, id: str) -> Connector | None:
    sql = f"SELECT manifest, credential, version FROM connectors WHERE {_ONE}"
    for row in db.read(sql, {"tenant": tenant, "id": id}):
        return Connector(Manifest.model_validate_json(row["manifest"]), row["credential"], row["version"])
    return None


async def put(
    db: Database, tenant: str, manifest: Manifest, credential: str | None, *, replace: bool
) -> None:
    row = {
        "tenant": tenant,
        "id": manifest.id,
        "version": os.urandom(8).hex(),
        "credential": credential,
        "manifest": manifest.stored(),
    }
    update = "UPDATE SET version = :version, credential = :credential, manifest = :manifest"
    sql = (
        "INSERT INTO connectors (tenant, id, version, credential, manifest) "
        "VALUES (:tenant, :id, :version, :credential, :manifest) "
        f"ON CONFLICT (tenant, id) DO {update if replace else 'NOTHING'} RETURNING id"
    )

    def write(tx: Transaction) -> None:
        if not tx.execute(sql, row).fetchall():
            raise Conflict(f"there is already a connector {manifest.id}; use --replace, or another --id")

    await db.announce(write)


async def remove(db: Database, tenant: str, id: str) -> None:
    await db.announce(
        lambda tx: tx.execute(f"DELETE FROM connectors WHERE {_ONE}", {"tenant": tenant, "id": id})
    )
