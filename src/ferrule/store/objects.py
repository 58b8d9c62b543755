"""Where files' bytes are kept. Keys are ferrule's own random names, never a caller's text."""

from __future__ import annotations

import asyncio
import os
from collections.abc import AsyncGenerator, AsyncIterable
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, Protocol

from ferrule.core.errors import NotFound
from ferrule.store.home import sync_folder

if TYPE_CHECKING:
    from ferrule.store.bucket import Bucket

CHUNK = 1024 * 1024


class Objects(Protocol):
    async def put(self, key: str, chunks: AsyncIterable[bytes]) -> None:
        """Durable once it returns. If it raises, what is under the key is only fit to be deleted."""

    def get(self, key: str, offset: int, length: int) -> AsyncGenerator[bytes, None]:
        """Exactly that range, in pieces of about `CHUNK` at most. Raises `NotFound` if it is not there."""

    async def delete(self, key: str) -> None:
        """It need not exist."""


def configured_bucket() -> Bucket | None:
    if not (url := os.environ.get("FERRULE_FILES_URL", "").strip()):
        return None
    from ferrule.store.bucket import Bucket

    return Bucket(url)


def objects_of(home: Path, bucket: Bucket | None) -> Objects:
    folder = Folder(home / "files")
    return _BucketAfterFolder(bucket, folder) if bucket else folder


class _BucketAfterFolder:
    """What the home held before it had a bucket is still read from there."""

    def __init__(self, bucket: Bucket, folder: Folder) -> None:
        self._bucket, self._folder = bucket, folder

    async def put(self, key: str, chunks: AsyncIterable[bytes]) -> None:
        await self._bucket.put(key, chunks)

    def get(self, key: str, offset: int, length: int) -> AsyncGenerator[bytes, None]:
        return (self._folder if self._folder.holds(key) else self._bucket).get(key, offset, length)

    async def delete(self, key: str) -> None:
        await self._folder.delete(key)
        await self._bucket.delete(key)


class Folder:
    def __init__(self, root: Path) -> None:
        self._root = root

    async def put(self, key: str, chunks: AsyncIterable[bytes]) -> None:
        path = self._path(key)
        for folder in (self._root, path.parent):
            folder.mkdir(mode=0o700, exist_ok=True)
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            async for chunk in chunks:
                await asyncio.to_thread(file.write, chunk)
            await asyncio.to_thread(_sync, file, path.parent)

    async def get(self, key: str, offset: int, length: int) -> AsyncGenerator[bytes, None]:
        try:
            with self._path(key).open("rb", buffering=0) as file:
                file.seek(offset)
                while length and (chunk := await asyncio.to_thread(file.read, min(length, CHUNK))):
                    length -= len(chunk)
                    yield chunk
        except FileNotFoundError:
            raise NotFound("the file's content is no longer stored") from None
        if length:
            raise NotFound("the end of the file's content is no longer stored")

    async def delete(self, key: str) -> None:
        await asyncio.to_thread(self._path(key).unlink, missing_ok=True)

    def holds(self, key: str) -> bool:
        return self._path(key).exists()

    def _path(self, key: str) -> Path:
        return self._root / key[:2] / key


def _sync(file: BinaryIO, folder: Path) -> None:
    file.flush()
    os.fsync(file.fileno())
    for each in (folder, folder.parent):  # its folder may be new too
        sync_folder(each)
