"""The operations of `files`. Content that is too large for a call's arguments goes by `streams`."""

from __future__ import annotations

import builtins
import unicodedata
from typing import Annotated

from pydantic import Field
from typing_extensions import TypedDict

from ferrule.catalog.marks import tool
from ferrule.core.errors import InvalidCall
from ferrule.core.plain import digest
from ferrule.gate.ambient import current_call
from ferrule.journal.views import moment
from ferrule.services._filing import (
    AT_HAND,
    MAX_NAME,
    Encoding,
    FilesSettings,
    bytes_of,
    carried,
    checked_name,
    checked_type,
    whole,
)
from ferrule.services.base import Service
from ferrule.store.files import FileStore, StoredFile
from ferrule.store.quotas import TooLarge

MAX_INLINE = 4 * 1024 * 1024
"""A call's arguments and result are held in memory and kept in the journal."""

Id = Annotated[str, Field(max_length=64, pattern=r"^[ -~]*$")]


class FileInfo(TypedDict):
    file_id: str
    filename: str
    content_type: str
    size: int
    sha256: str
    created_at: str


class FileContent(FileInfo):
    content: str | bytes
    encoding: Encoding


class FileList(TypedDict):
    files: list[FileInfo]
    next: str | None


class Deleted(TypedDict):
    deleted: bool


class Files(Service[FilesSettings]):
    """Store files, and get them back by id. A file never changes, and several may have one name."""

    name = "files"
    settings_type = FilesSettings

    @tool(effect="idempotent")
    async def upload(
        self,
        filename: str,
        content: str | bytes | None = None,
        content_type: str = "text/plain",
        encoding: Encoding = "text",
        staged: Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")] | None = None,
    ) -> FileInfo:
        """Store a new file of up to 4 MiB.

        Args:
            filename: A relative name, such as `reports/may.csv`.
            content: Text, or bytes.
            encoding: `base64` if `content` is text that encodes bytes.
            staged: Leave it out. A streamed upload gives its content's SHA-256 here, in place of `content`.
        """
        name, content_type = checked_name(filename), checked_type(content_type)
        if (content is None) == (staged is None):
            raise InvalidCall("files.upload needs content" + ", or staged, but not both" * bool(staged))
        store, id = self._store(), digest(current_call().idempotency_key)
        if stored := store.find(id):
            return info(stored)
        data = AT_HAND.get() if content is None else bytes_of(content, encoding)
        if data is not None:
            if content is not None and len(data) > MAX_INLINE:
                raise TooLarge(
                    f"one call carries {MAX_INLINE:,} bytes of content; stream a larger file to /v1/files"
                )
            staged = await store.stage(whole(data), self._settings.limits, len(data))
        assert staged is not None
        return info(await store.keep(staged, id, name, content_type))

    @tool(effect="read")
    async def download(
        self,
        file_id: Id,
        offset: Annotated[int, Field(ge=0)] = 0,
        length: Annotated[int, Field(ge=0, le=MAX_INLINE)] | None = None,
        encoding: Encoding = "text",
    ) -> FileContent:
        """Get a file's content. Where `encoding` comes back as `base64` it is bytes, or in JSON their base64.

        Args:
            offset: The first byte to get.
            length: How many bytes at most. A file of over 4 MiB is read in such parts.
            encoding: `base64` to get bytes even if the file is text.
        """
        store = self._store()
        file = store.get(file_id)
        if length is None and file.size - offset > MAX_INLINE:
            raise TooLarge(
                f"the file has {file.size:,} bytes, and one call carries {MAX_INLINE:,}. "
                f"Read it in parts with offset and length, or stream it from /v1/files/{file.id}"
            )
        content: str | bytes
        content = data = b"".join([chunk async for chunk in store.read(file, offset, length)])
        if encoding == "text":
            content, encoding = carried(data, file.content_type)
        return {**info(file), "content": content, "encoding": encoding}

    @tool(effect="read")
    async def list(
        self,
        prefix: Annotated[str, Field(max_length=MAX_NAME, pattern=r"^[^\x00]*$")] | None = None,
        limit: Annotated[int, Field(ge=1, le=1000)] = 1000,
        after: Annotated[str, Field(max_length=2 * MAX_NAME, pattern=r"^[^\x00]*$")] | None = None,
    ) -> FileList:
        """List files by name.

        Args:
            prefix: Only names that start with exactly this.
            after: The `next` of the page before. That is null on the last page.
        """
        id, _, name = (after or "").partition(":")
        found = self._store().listed(unicodedata.normalize("NFC", prefix or ""), (name, id), limit + 1)
        page: builtins.list[StoredFile] = found[:limit]
        more = f"{page[-1].id}:{page[-1].name}" if len(found) > limit else None
        return {"files": [info(each) for each in page], "next": more}

    @tool(effect="idempotent", destructive=True)
    async def delete(self, file_id: Id) -> Deleted:
        """Remove a file for good. `deleted` is false if there was none with that id."""
        return {"deleted": await self._store().delete(file_id)}

    def _store(self) -> FileStore:
        return self._gate.journal.files(self._caller.tenant)


def info(file: StoredFile) -> FileInfo:
    return {
        "file_id": file.id,
        "filename": file.name,
        "content_type": file.content_type,
        "size": file.size,
        "sha256": file.sha256,
        "created_at": moment(file.created_at).isoformat(),
    }
