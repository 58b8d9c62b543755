"""Posts JSON, and moves files. The connections are on the background loop, so no caller has to close any.

A `Client` owns its connections, and closes them. Bindings are built for every request and never closed, so
they share the process's, with no cookies to carry from one caller to the next.
"""

from __future__ import annotations

import asyncio
import io
import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from ferrule.bindings.request import AwaitingApproval
from ferrule.bindings.retries import Transient
from ferrule.core import loop
from ferrule.core.errors import Denied, OutcomeUnknown, ToolFailed, Unavailable
from ferrule.core.secrets import scrub

if TYPE_CHECKING:
    from aiohttp import ClientResponse, ClientSession

MAX_REPLY_BYTES = 256 * 1024 * 1024
# Below the server's, so that no request is sent down a connection that it is just closing.
KEEP_ALIVE_S = 2.0

_sessions: dict[asyncio.AbstractEventLoop, ClientSession] = {}


@dataclass(frozen=True, slots=True)
class Post:
    what: str
    """Names the request in an error."""
    url: str
    headers: Mapping[str, str]
    body: bytes | None
    """With none, it is a GET."""
    timeout_s: float | None


async def post(request: Post) -> dict[str, Any]:
    """The reply's JSON object. Raises `Transient` for what might go better another time."""
    return _document(request.what, *await loop.on_loop(partial(_exchange, request)))


async def fetch(request: Post) -> bytes:
    response, body = await loop.on_loop(partial(_exchange, request))
    if response.status != 200:
        _document(request.what, response, body)  # which raises
    return bytes(body)


async def _exchange(request: Post) -> tuple[ClientResponse, bytearray]:
    import aiohttp

    what, url, headers = request.what, request.url, {"Content-Type": "application/json", **request.headers}
    method, data = ("GET", None) if request.body is None else ("POST", io.BytesIO(request.body))
    try:
        async with asyncio.timeout(request.timeout_s):
            # A redirect would take the token to a server that nobody named.
            sending = _session().request(method, url, data=data, headers=headers, allow_redirects=False)
            async with sending as response:
                body = await _body_of(response, what)
    except aiohttp.ClientConnectorError as error:
        raise Transient(Unavailable(f"{what}: cannot reach {url}: {error.os_error}")) from None
    except TimeoutError:
        late = f"{what} took longer than {request.timeout_s} s to answer, and may have taken effect"
        raise Transient(OutcomeUnknown(late)) from None
    except (aiohttp.ClientError, OSError) as error:
        lost = f"{what} lost its connection ({type(error).__name__}), and may have taken effect"
        raise Transient(OutcomeUnknown(lost)) from None
    return response, body


async def _body_of(response: ClientResponse, what: str) -> bytearray:
    body = bytearray()
    async for chunk in response.content.iter_any():
        body += chunk
        if len(body) > MAX_REPLY_BYTES:
            raise ToolFailed(f"{what}: the reply is over {MAX_REPLY_BYTES >> 20} MiB")
    return body


def _document(what: str, response: ClientResponse, body: bytearray) -> dict[str, Any]:
    from ferrule.models.failures import retry_after

    try:
        document = json.loads(body)
    except (ValueError, RecursionError):
        document = None
    if (status := response.status) == 200 and isinstance(document, dict):
        return document
    said = document.get("error") if isinstance(document, dict) else None
    said = said.get("message") if isinstance(said, dict) else said
    why = scrub(f"{what}: HTTP {status} from {response.url}" + (f": {said!s:.1000}" if said else ""))
    if status == 202:
        raise AwaitingApproval(f"{what} waits for a person; repeat it once they have decided")
    if status in (429, 503):
        raise Transient(Unavailable(why), retry_after(response.headers))
    if status in (502, 504):
        raise Transient(OutcomeUnknown(f"{why}; it may have taken effect"), retry_after(response.headers))
    raise (Denied if status in (401, 403) else ToolFailed)(why + ", which is not JSON" * (status == 200))


def _session() -> ClientSession:
    import aiohttp

    if (running := asyncio.get_running_loop()) not in _sessions:
        connector = aiohttp.TCPConnector(limit=0, keepalive_timeout=KEEP_ALIVE_S)
        _sessions[running] = aiohttp.ClientSession(
            connector=connector, cookie_jar=aiohttp.DummyCookieJar(), timeout=aiohttp.ClientTimeout()
        )
        loop.closers.add(_sessions[running].close)
    return _sessions[running]
