"""Files of any size. The gate records a call that names the content; the bytes go round the journal."""

from __future__ import annotations

import time
from collections.abc import AsyncGenerator, AsyncIterable, Awaitable, Callable
from typing import Any

from ferrule.core.errors import FerruleError
from ferrule.gate.call import Call
from ferrule.gate.gate import Gate
from ferrule.gate.inbox import Waiting
from ferrule.services._filing import checked_name, checked_type
from ferrule.services.files.service import FileInfo

Caller = Callable[..., Awaitable[Any]]
"""Calls an operation through the gate as somebody of the tenant, the way `Runtime.call` does."""


class Streams:
    def __init__(self, gate: Gate, tenant: str, call: Caller) -> None:
        self._store, self._call = gate.journal.files(tenant), call
        self._quota = gate.runtime.services.settings("files").limits

    async def upload(
        self, filename: str, chunks: AsyncIterable[bytes], content_type: str, size: int = 0
    ) -> FileInfo:
        """Each run takes one staged copy, which it keeps while it waits. A repeat's copy is dropped."""
        arguments = {"filename": checked_name(filename), "content_type": checked_type(content_type)}
        staged = await self._store.stage(chunks, self._quota, size)
        began, runs = time.time(), set[float]()

        def observe(call: Call) -> None:
            runs.add(call.run.record.created_at)

        try:
            file: FileInfo = await self._call(
                "files.upload", arguments | {"staged": staged}, observer=observe
            )
        except Waiting as waiting:
            if any(each.created_at.timestamp() < began for each in waiting.approvals):
                await self._store.unstage(staged)
            raise
        except FerruleError:
            for _ in range(1 + any(created < began for created in runs)):  # the joined run's copy too
                await self._store.unstage(staged)
            raise
        if not any(created >= began for created in runs):
            await self._store.unstage(staged)
        return file

    async def open(self, file_id: str) -> FileInfo:
        """Ask the gate. Only with its answer can `read` be called."""
        return await self._call("files.download", {"file_id": file_id, "length": 0})  # type: ignore[no-any-return]

    def read(self, file: FileInfo, offset: int = 0, length: int | None = None) -> AsyncGenerator[bytes, None]:
        return self._store.read(self._store.get(file["file_id"]), offset, length)
