"""The `mcp_oauth` table: each tenant's OAuth tokens for each server URL, sealed with the home's key."""

from __future__ import annotations

import json
import re
import time
from dataclasses import dataclass

from ferrule.core.secrets import remember
from ferrule.gate.ambient import CALLER, current, enclosing_call
from ferrule.journal.journal import Journal
from ferrule.store.writer import Transaction

_SECRET = re.compile(r'"(?:access_token|refresh_token|client_secret)":"([^"]+)"')
_SELECT = "SELECT value FROM mcp_oauth WHERE key = :key AND (expires_at IS NULL OR expires_at > :now)"


@dataclass(frozen=True)
class Account:
    """A tenant in a home. It is also the SDK's `OAuthStore`, whose keys digest the tenant and the URL."""

    journal: Journal
    tenant: str

    async def get(self, key: object, /) -> str | None:
        rows = self.journal.db.read(_SELECT, {"key": str(key), "now": time.time()})
        if not rows:
            return None
        value = self.journal.vault.unseal(rows[0][0]).decode()
        for secret in _SECRET.findall(value):
            remember(secret)
        return value

    async def compare_and_set(
        self, key: object, expected: str | None, value: str | None, ttl: int | None, /
    ) -> bool:
        vault = self.journal.vault
        new = value and vault.seal(value.encode())

        def swap(tx: Transaction) -> bool:
            row = {"key": str(key), "now": time.time(), "value": new, "ttl": ttl}
            found = tx.execute(_SELECT, row).fetchall()
            if (vault.unseal(found[0][0]).decode() if found else None) != expected:
                return False
            tx.execute("DELETE FROM mcp_oauth WHERE key = :key OR expires_at <= :now", row)
            if new is not None:
                sql = "INSERT INTO mcp_oauth (key, value, expires_at) VALUES (:key, :value, :now + :ttl)"
                tx.execute(sql, row)
            return True

        # A refresh token may work only once, so losing its successor would log the person out.
        return await self.journal.db.write(swap, durable=True)

    async def issuer_of(self, url: str, client_id: str, named: str) -> str:
        """Where a client that was registered beforehand belongs: the first issuer `named` for it."""
        key = self._issuer_key(url)
        stored = await self.get(key)
        issuers: dict[str, str] = json.loads(stored or "{}")
        if client_id not in issuers:
            await self.compare_and_set(key, stored, json.dumps(issuers | {client_id: named}), None)
        return issuers.get(client_id, named)

    async def forget_issuers(self, url: str) -> None:
        key = self._issuer_key(url)
        await self.compare_and_set(key, await self.get(key), None, None)

    def _issuer_key(self, url: str) -> str:
        return "issuers:" + self.journal.vault.digest(json.dumps([self.tenant, url]).encode())


def current_account() -> Account:
    """That of the enclosing call or admin operation, or else of the runtime's own principal."""
    gate, call = current(), enclosing_call()
    return Account(gate.journal, (call.principal if call else CALLER.get(gate.principal)).tenant)
