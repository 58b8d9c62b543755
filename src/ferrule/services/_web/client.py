"""Sends a request within the allow-list and the limits, never twice, and says truly what became of it."""

from __future__ import annotations

import asyncio
from dataclasses import dataclass, replace
from types import SimpleNamespace

import aiohttp
from yarl import URL

import ferrule
from ferrule.core.errors import FerruleError, InvalidCall, OutcomeUnknown, TimedOut, ToolFailed, Unavailable
from ferrule.services._web.allowed import AllowList, NotAllowed, origin_of, parsed_url, web_address
from ferrule.services._web.messages import SAFE_METHODS, Reply, Request, decoded
from ferrule.services._web.resolving import CheckedResolver
from ferrule.services._web.settings import WebSettings

MAX_REDIRECTS = 10
MAX_CONNECTIONS = 100

_REDIRECTS = (301, 302, 303, 307, 308)
# Any other header may be a secret of the caller's, meant for the host that the caller named.
_FOR_ANY_HOST = {"accept", "accept-language", "content-type", "user-agent"}


class _Broken(Exception):
    """Hides a lost connection from aiohttp, which would send a GET, PUT or DELETE again."""


@dataclass
class _Progress:
    connected: bool = False
    """From then on, the request may have arrived."""


class WebClient:
    """Belongs to the event loop on which it is first used."""

    def __init__(self, settings: WebSettings) -> None:
        self._settings, self._allowed = settings, AllowList(settings.allow)
        self._sessions: dict[bool, aiohttp.ClientSession] = {}

    async def send(self, request: Request) -> Reply:
        """Raises `OutcomeUnknown` only for a `once` request that was sent and whose answer was lost."""
        if request.body and len(request.body) > self._settings.max_bytes:
            raise InvalidCall(f"the body is {self._over_the_limit()}")
        deadline = asyncio.get_running_loop().time() + self._settings.timeout_s
        hop, acted = request, None
        try:
            for _ in range(MAX_REDIRECTS + 1):
                reply, location = await self._exchange(hop, request, deadline)
                if location is None:
                    return reply
                if hop.method not in SAFE_METHODS and reply.status < 307:
                    acted = reply
                hop = _redirected(hop, request, reply.status, location)
            raise ToolFailed(f"{request.url.host} redirected more than {MAX_REDIRECTS} times")
        except FerruleError as error:
            why = request.masked(str(error))
            if acted:  # a failure would invite the caller to do it again
                return replace(acted, note=f"its redirect was not followed: {why}")
            raise type(error)(why if hop is request else f"after a redirect: {why}") from None

    async def close(self) -> None:
        while self._sessions:
            await self._sessions.popitem()[1].close()

    async def _exchange(self, hop: Request, first: Request, deadline: float) -> tuple[Reply, str | None]:
        """The reply, and where it redirects to."""
        _, host, port = origin_of(hop.url)
        self._allowed.check_host(host, port, vouched=hop.vouched)
        url, headers = hop.credential.onto(hop.url, hop.headers) if hop.credential else (hop.url, hop.headers)
        progress = _Progress()
        try:
            async with (
                asyncio.timeout_at(deadline),
                self._session(hop.once).request(
                    hop.method,
                    url,
                    headers=headers,
                    data=hop.body,
                    allow_redirects=False,
                    trace_request_ctx=progress,
                ) as response,
            ):
                location = response.headers.get("location") if response.status in _REDIRECTS else None
                data = b"" if location else await self._read(response)
        except (_Broken, aiohttp.ClientError, OSError) as error:
            raise self._failure(hop, progress, error) from None
        note = None if data is not None else f"the answer of {host} is {self._over_the_limit()}"
        if note and first.method in SAFE_METHODS:
            raise ToolFailed(note)
        return _reply(first, hop.url, response, data or b"", note), location

    async def _read(self, response: aiohttp.ClientResponse) -> bytes | None:
        """Counts what comes out of the decompressor. None if that is too much."""
        data = bytearray()
        async for chunk in response.content.iter_chunked(64 * 1024):
            data += chunk
            if len(data) > self._settings.max_bytes:
                response.close()
                return None
        return bytes(data)

    def _failure(self, hop: Request, progress: _Progress, error: Exception) -> FerruleError:
        late = isinstance(error, TimeoutError)
        why = f"it took longer than {self._settings.timeout_s:g} s" if late else str(error)[:300]
        if not progress.connected:
            return Unavailable(f"cannot reach {hop.url.host}, so nothing was sent: {why}")
        lost = f"the request to {hop.url.host} was sent, but no whole answer came: {why}"
        return OutcomeUnknown(lost) if hop.once else TimedOut(lost) if late else ToolFailed(lost)

    def _over_the_limit(self) -> str:
        return f"larger than the limit of {self._settings.max_bytes:,} bytes (`max_bytes` in [services.http])"

    def _session(self, once: bool) -> aiohttp.ClientSession:
        """A kept connection may have been closed unnoticed, which would leave a `once` call in doubt."""
        if once not in self._sessions:
            tracing = aiohttp.TraceConfig()
            tracing.on_connection_create_end.append(_note_connection)
            tracing.on_connection_reuseconn.append(_note_connection)
            self._sessions[once] = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(
                    resolver=CheckedResolver(self._allowed),
                    use_dns_cache=False,
                    force_close=once,
                    limit=MAX_CONNECTIONS,
                ),
                cookie_jar=aiohttp.DummyCookieJar(),
                headers={"User-Agent": f"ferrule/{ferrule.__version__}", "Accept-Encoding": "gzip, deflate"},
                timeout=aiohttp.ClientTimeout(),
                middlewares=[_without_retry],
                trace_configs=[tracing],
                max_field_size=32 * 1024,
            )
        return self._sessions[once]


async def _note_connection(session: object, context: SimpleNamespace, details: object) -> None:
    context.trace_request_ctx.connected = True


async def _without_retry(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    try:
        return await send(request)
    except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError) as error:
        raise _Broken(str(error)) from None


def _redirected(hop: Request, first: Request, status: int, location: str) -> Request:
    try:
        url = web_address(str(hop.url.join(parsed_url(location))))
    except ValueError as error:
        raise NotAllowed(f"{hop.url.host} redirected to an address that is not followed: {error}") from None
    hop, elsewhere = replace(hop, url=url), origin_of(url) != origin_of(hop.url)
    if status < 307 and hop.method not in SAFE_METHODS and (status == 303 or hop.method == "POST"):
        headers = {name: value for name, value in hop.headers.items() if name.lower() != "content-type"}
        hop = replace(hop, method="GET", body=None, headers=headers)
    if origin_of(url) != origin_of(first.url) and first.masked(location) != location:
        raise NotAllowed(f"the redirect to {url.host} has the credential in its address")
    if not elsewhere:
        return hop
    if hop.body and first.vouched:
        raise NotAllowed(f"the redirect would take the request's body to another host, {url.host}")
    headers = {name: value for name, value in hop.headers.items() if name.lower() in _FOR_ANY_HOST}
    return replace(hop, headers=headers, credential=None, vouched=False)


def _reply(
    first: Request, url: URL, response: aiohttp.ClientResponse, data: bytes, note: str | None
) -> Reply:
    headers: dict[str, str] = {}
    for raw_name, raw_value in response.raw_headers:
        name, value = (first.masked(each.decode(errors="replace")) for each in (raw_name, raw_value))
        name = name.lower()
        headers[name] = f"{headers[name]}, {value}" if name in headers else value
    body = decoded(data, headers.get("content-type", ""))
    if first.credential:
        headers.pop("set-cookie", None)  # a session that the credential opened is as good as the credential
        body = first.masked(body) if isinstance(body, str) else first.credential.mask_bytes(body)
    return Reply(status=response.status, url=first.masked(str(url)), headers=headers, body=body, note=note)
