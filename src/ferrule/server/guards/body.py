"""A request's body is read whole before a front sees it: within a size, a depth and a time."""

from __future__ import annotations

import asyncio
from array import array
from collections.abc import Mapping
from itertools import accumulate

from starlette.types import Message, Receive

from ferrule.runtime.server_settings import ServerSettings
from ferrule.server.replies import Refusal

UPLOAD = "/v1/files"
UPLOADS = (UPLOAD, "/knowledge/upload", "/skills/-/upload")
"""The routes that read their own bodies, within limits of their own, once they know who is sending."""

_CLOSE = (b"connection", b"close")
_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_IGNORED = bytes(byte for byte in range(256) if byte not in b'[]{}"')


class Disconnected(Exception):
    """The client left before it had sent its request."""


async def read_body(receive: Receive, headers: Mapping[bytes, bytes], settings: ServerSettings) -> bytes:
    limit, declared = settings.max_body_bytes, headers.get(b"content-length", b"")
    if declared.isdigit() and (len(declared) > 18 or int(declared) > limit):
        raise _too_large(limit)
    parts, size, more = [], 0, True
    try:
        async with asyncio.timeout(settings.read_timeout_s):
            while more:
                message = await receive()
                if message["type"] != "http.request":
                    raise Disconnected
                parts.append(message.get("body", b""))
                size, more = size + len(parts[-1]), message.get("more_body", False)
                if size > limit:
                    raise _too_large(limit)
    except TimeoutError:
        why = f"the body did not arrive within {settings.read_timeout_s:g} s (read_timeout_s)"
        raise Refusal(408, "too_slow", why, _CLOSE) from None
    return b"".join(parts)


def paced(receive: Receive, settings: ServerSettings) -> Receive:
    """An upload may take any time, so long as more of it keeps arriving."""

    async def more() -> Message:
        try:
            async with asyncio.timeout(settings.read_timeout_s):
                message = await receive()
        except TimeoutError:
            why = f"none of the body arrived for {settings.read_timeout_s:g} s (read_timeout_s)"
            raise Refusal(408, "too_slow", why, _CLOSE) from None
        if message["type"] != "http.request":
            raise Disconnected
        return message

    return more


def check_nesting(body: bytes, limit: int) -> None:
    """Before anything parses it as JSON, since parsers and validators recurse."""
    if body.count(b"[") + body.count(b"{") > limit and depth_of(body) > limit:
        raise Refusal(413, "too_deep", f"the body is nested more than {limit} levels deep (max_nesting)")


def depth_of(body: bytes) -> int:
    marks = body.replace(b"\\\\", b"").replace(b'\\"', b"").translate(_STEPS, _IGNORED).replace(b'""', b"")
    return max(accumulate(array("b", b"".join(marks.split(b'"')[::2]))), default=0)


def replaying(body: bytes, receive: Receive) -> Receive:
    """So that a front can be any ASGI app, and read the body in the usual way."""
    unread: list[Message] = [{"type": "http.request", "body": body}]

    async def again() -> Message:
        return unread.pop() if unread else await receive()

    return again


def _too_large(limit: int) -> Refusal:
    return Refusal(413, "too_large", f"the body is larger than {limit:,} bytes (max_body_bytes)")
