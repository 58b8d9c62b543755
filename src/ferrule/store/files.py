"""The `files` table. Content is staged first, and becomes a file when it is given an id and a name.

Every stored byte has a row that counts it against the quota. A row is removed only by expiring, and only
after its bytes, so a process that dies at any step leaves nothing that a later sweep does not find.
"""

from __future__ import annotations

import asyncio
import hashlib
import os
import time
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator
from dataclasses import dataclass
from functools import partial

from ferrule.core.errors import NotFound, Unavailable
from ferrule.store import quotas
from ferrule.store.database import Database, Row
from ferrule.store.objects import CHUNK, Objects
from ferrule.store.quotas import Quota, TooLarge
from ferrule.store.writer import Transaction

STALLED_S = 3600.0
STAGED_S = 7 * 86400.0
"""Staged content may be waiting for a person to approve its upload."""

_COLUMNS = "id, name, content_type, size, sha256, created_at, expires_at, key"
_LIVE = "tenant = :tenant AND (expires_at IS NULL OR expires_at > :now)"
_STAGED = f"{_LIVE} AND id IS NULL AND sha256 = :sha256"
_ONE_STAGED = f"{_STAGED} AND key = (SELECT key FROM files WHERE {_STAGED} ORDER BY created_at LIMIT 1)"
_DROP = "UPDATE files SET id = NULL, name = NULL, expires_at = 0"


@dataclass(frozen=True, slots=True)
class StoredFile:
    id: str
    name: str
    content_type: str
    size: int
    sha256: str
    created_at: float
    expires_at: float | None
    key: str


class FileStore:
    """One tenant's files."""

    def __init__(self, db: Database, objects: Objects, tenant: str) -> None:
        self._db, self._objects, self._tenant = db, objects, tenant

    def find(self, id: str) -> StoredFile | None:
        rows = self._db.read(f"SELECT {_COLUMNS} FROM files WHERE {_LIVE} AND id = :id", self._with(id=id))
        return StoredFile(*rows[0]) if rows else None

    def get(self, id: str) -> StoredFile:
        if file := self.find(id):
            return file
        raise NotFound(f"there is no file with the id {id[:60]!r}; files.list gives the ids")

    def read(
        self, file: StoredFile, offset: int = 0, length: int | None = None
    ) -> AsyncGenerator[bytes, None]:
        left = max(file.size - offset, 0)
        return self._objects.get(
            file.key, min(offset, file.size), left if length is None else min(length, left)
        )

    def listed(self, prefix: str, after: tuple[str, str], limit: int) -> list[StoredFile]:
        """By name, and then by id."""
        rows = self._db.read(
            f"SELECT {_COLUMNS} FROM files WHERE {_LIVE} AND name >= :prefix AND name < :end"
            " AND (name, id) > (:name, :id) ORDER BY name, id LIMIT :limit",
            self._with(prefix=prefix, end=prefix + "\U0010ffff", name=after[0], id=after[1], limit=limit),
        )
        return [StoredFile(*row) for row in rows]

    async def stage(self, chunks: AsyncIterable[bytes], quota: Quota, size: int = 0) -> str:
        """Store content, and give its SHA-256. A `size` that is known is checked before anything is read."""
        await self.sweep()
        key, digest, held, seen = os.urandom(16).hex(), hashlib.sha256(), size, 0
        _check_size(size, quota)

        async def counted() -> AsyncIterator[bytes]:
            nonlocal held, seen
            async for chunk in _in_pieces(chunks):
                _check_size(seen := seen + len(chunk), quota)
                await self._db.write(partial(self._grow, key=key, more=max(seen - held, 0), quota=quota))
                held = max(held, seen)
                digest.update(chunk)
                yield chunk

        def finish(tx: Transaction) -> None:
            sql = "UPDATE files SET sha256 = :sha256, size = :size, expires_at = :end"
            row = self._with(key=key, sha256=digest.hexdigest(), size=seen, end=time.time() + STAGED_S)
            _check_alive(tx.execute(f"{sql} WHERE {_LIVE} AND key = :key", row).rowcount)
            quotas.give_back(tx, self._tenant, held - seen, 0)

        try:
            await self._db.write(partial(self._begin, key=key, size=size, quota=quota))
            await self._objects.put(key, counted())
            await self._db.write(finish)
        except BaseException:
            await asyncio.shield(self._drop("key = :key", key=key))
            raise
        return digest.hexdigest()

    async def unstage(self, sha256: str) -> None:
        """Equal content is interchangeable, so this and `keep` each take one copy, whoever staged it."""
        await self._drop(_ONE_STAGED, sha256=sha256)

    async def keep(
        self, sha256: str, id: str, name: str, content_type: str, lasts_s: float | None = None
    ) -> StoredFile:
        """Make a file of staged content."""
        end = None if lasts_s is None else time.time() + lasts_s
        row = self._with(sha256=sha256, id=id, name=name, type=content_type, end=end)
        sql = (
            "UPDATE files SET id = :id, name = :name, content_type = :type, created_at = :now,"
            f" expires_at = :end WHERE {_ONE_STAGED} RETURNING {_COLUMNS}"
        )
        if rows := await self._db.write(lambda tx: tx.execute(sql, row).fetchall(), durable=True):
            return StoredFile(*rows[0])
        raise NotFound("no content with that SHA-256 is staged; it may have expired, so send it again")

    async def expire(self, id: str, after_s: float) -> None:
        sql = f"UPDATE files SET expires_at = :end WHERE {_LIVE} AND id = :id"
        row = self._with(id=id, end=time.time() + after_s)
        await self._db.write(lambda tx: tx.execute(sql, row).rowcount)

    async def delete(self, id: str) -> bool:
        return await self._drop(f"{_LIVE} AND id = :id", id=id)

    async def sweep(self) -> None:
        """Remove what has expired, every tenant's. An outage leaves the rest to the next sweep."""
        sql = "SELECT key FROM files WHERE expires_at <= :now LIMIT 100"
        while expired := self._db.read(sql, {"now": time.time()}):
            try:
                for row in expired:
                    await self._objects.delete(row["key"])
            except Unavailable:
                return
            await self._db.write(partial(_forget, rows=expired))

    async def _drop(self, where: str, **given: object) -> bool:
        sql, row = f"{_DROP} WHERE {where}", self._with(**given)
        count = await self._db.write(lambda tx: tx.execute(sql, row).rowcount, durable=True)
        await self.sweep()
        return count > 0

    def _begin(self, tx: Transaction, key: str, size: int, quota: Quota) -> None:
        quotas.take(tx, self._tenant, quota, size, 1)
        tx.execute(
            "INSERT INTO files (key, tenant, size, created_at, expires_at)"
            " VALUES (:key, :tenant, :size, :now, :end)",
            self._with(key=key, size=size, end=time.time() + STALLED_S),
        )

    def _grow(self, tx: Transaction, key: str, more: int, quota: Quota) -> None:
        sql = f"UPDATE files SET size = size + :more, expires_at = :end WHERE {_LIVE} AND key = :key"
        _check_alive(tx.execute(sql, self._with(key=key, more=more, end=time.time() + STALLED_S)).rowcount)
        quotas.take(tx, self._tenant, quota, more, 0)

    def _with(self, **given: object) -> dict[str, object]:
        return {"tenant": self._tenant, "now": time.time(), **given}


def _forget(tx: Transaction, rows: list[Row]) -> None:
    for row in rows:
        sql = "DELETE FROM files WHERE key = :key RETURNING tenant, size"
        for gone in tx.execute(sql, {"key": row["key"]}).fetchall():
            quotas.give_back(tx, gone["tenant"], gone["size"], 1)


def _check_size(size: int, quota: Quota) -> None:
    if size > quota.file_bytes:
        raise TooLarge(
            f"a file may have {quota.file_bytes:,} bytes; max_size under [services.files] sets that"
        )


def _check_alive(rows: int) -> None:
    if not rows:
        raise Unavailable(f"the upload stood still for over {STALLED_S:g} s, and was dropped")


async def _in_pieces(chunks: AsyncIterable[bytes]) -> AsyncIterator[bytes]:
    """Each piece costs a commit, so small ones are joined."""
    piece = bytearray()
    async for chunk in chunks:
        piece += chunk
        if len(piece) >= CHUNK:
            yield bytes(piece)
            piece.clear()
    if piece:
        yield bytes(piece)
