"""A file as the body of a request or a reply, a piece at a time. Each transfer is one call at the gate."""

from __future__ import annotations

import re
from collections.abc import AsyncIterator
from contextlib import aclosing
from typing import TYPE_CHECKING, Annotated, Any
from urllib.parse import quote

from pydantic import BaseModel, Field

from ferrule.core.errors import Denied, code_of
from ferrule.core.response import describe
from ferrule.gate.inbox import Waiting
from ferrule.server.replies import Header, Refusal, send_json
from ferrule.server.rest import outcomes
from ferrule.server.rest.request import Request
from ferrule.store.quotas import TooLarge

if TYPE_CHECKING:
    from ferrule.services.files.service import FileInfo
    from ferrule.services.files.streams import Streams

_RANGE = re.compile(r"bytes=(\d{0,18})-(\d{0,18})")
_CLOSE = (b"connection", b"close")
# A stored page must not run as one of this server's own.
_INERT = [
    (b"x-content-type-options", b"nosniff"),
    (b"content-security-policy", b"sandbox; default-src 'none'"),
    (b"cache-control", b"no-store"),
]


class Naming(BaseModel):
    filename: Annotated[str, Field(description="A relative name, such as `reports/may.csv`.")]


async def upload_file(request: Request) -> None:
    await request.access.find("files.upload")  # before a byte is taken
    kind, size = request.header(b"content-type") or "", request.header(b"content-length") or "0"
    if kind.lower().startswith("multipart/form-data"):
        raise Refusal(
            415, "bad_request", "send the file itself as the body, as curl --data-binary does", _CLOSE
        )
    if kind in ("", "application/x-www-form-urlencoded"):  # which is what curl claims
        kind = "application/octet-stream"
    try:
        file = await _streams(request).upload(request.query.filename, _body(request), kind, int(size))
    except TooLarge as error:
        raise Refusal(413, "too_large", describe(error), _CLOSE) from None
    except (Waiting, Denied) as error:
        return await _not_yet(request, error)
    await send_json(
        request.send, 200, {"result": file}, [(b"location", f"/v1/files/{file['file_id']}".encode())]
    )


async def download_file(request: Request) -> None:
    streams = _streams(request)
    try:
        file = await streams.open(request.subject)
    except (Waiting, Denied) as error:
        return await _not_yet(request, error)
    part = _part(request, file["size"])
    start, end = part or (0, file["size"])
    headers = [*_about(file), (b"content-length", b"%d" % (end - start))]
    if part:
        headers.append((b"content-range", b"bytes %d-%d/%d" % (start, end - 1, file["size"])))
    gone = request.hang_up()
    try:
        async with aclosing(streams.read(file, start, end - start)) as chunks:
            chunk = await anext(chunks, b"")  # while a failure can still be told
            await request.send(
                {"type": "http.response.start", "status": 206 if part else 200, "headers": headers}
            )
            while chunk and not gone.done():
                await request.send({"type": "http.response.body", "body": chunk, "more_body": True})
                chunk = await anext(chunks, b"")
        await request.send({"type": "http.response.body"})
    finally:
        gone.cancel()


def _streams(request: Request) -> Streams:
    from ferrule.services.files.streams import Streams

    key, access = request.key(), request.access

    async def call(name: str, arguments: dict[str, Any], **hooks: Any) -> Any:
        result = await access.call(
            name, arguments, key=key, patience_s=request.patience_s(), detach=True, **hooks
        )
        request.scope["called"] = name, "ok"
        return result

    return Streams(request.runtime.gate, access.principal.tenant, call)


async def _body(request: Request) -> AsyncIterator[bytes]:
    more = True
    while more:
        message = await request.receive()
        more = message.get("more_body", False)
        yield message.get("body", b"")


async def _not_yet(request: Request, error: Waiting | Denied) -> None:
    if isinstance(error, Denied):
        raise Refusal(403, code_of(error), describe(error))
    outcome = outcomes.failed(error, None, request)
    await send_json(request.send, outcome.status, outcome.document)


def _part(request: Request, size: int) -> tuple[int, int] | None:
    """Any other kind of range may be ignored, and is."""
    found = _RANGE.fullmatch(request.header(b"range") or "")
    if not found or not any(found.groups()):
        return None
    first, last = found.groups()
    start = int(first) if first else max(size - int(last), 0)
    end = min(int(last) + 1, size) if first and last else size
    if start >= end:
        raise Refusal(
            416, "bad_range", f"the file has {size:,} bytes", (b"content-range", b"bytes */%d" % size)
        )
    return start, end


def _about(file: FileInfo) -> list[Header]:
    name = quote(file["filename"].rpartition("/")[2], safe="")
    return [
        (b"content-type", file["content_type"].encode()),
        (b"content-disposition", f"attachment; filename*=UTF-8''{name}".encode()),
        (b"etag", f'"{file["sha256"]}"'.encode()),
        (b"accept-ranges", b"bytes"),
        *_INERT,
    ]
