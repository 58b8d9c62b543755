"""The client's HTTP. It lives on the background loop, so any thread or loop can share its connections."""

from __future__ import annotations

import asyncio
import json
import random
import time
from collections.abc import AsyncGenerator, Mapping
from dataclasses import dataclass, field
from typing import Any

import aiohttp
from yarl import URL

from ferrule.core import loop
from ferrule.core.errors import TimedOut, Unavailable

CONNECT_S = 10.0
SILENCE_S = 60.0
"""Four of the server's heartbeats."""
MAX_DELAY_S = 5.0
_TRY_AGAIN = (429, 502, 503, 504)
_UNSENT = (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError)


@dataclass(frozen=True, slots=True)
class Ask:
    method: str
    path: str
    body: bytes | None = None
    headers: Mapping[str, str] = field(default_factory=dict)
    timeout_s: float | None = None
    repeatable: bool = True
    """Whether it may be sent again when it might have arrived."""


@dataclass(frozen=True, slots=True)
class Reply:
    status: int
    document: dict[str, Any]


class Unanswered(Exception):
    """The request may have arrived, and no answer did."""

    def __init__(self, why: str, *, timed_out: bool = False) -> None:
        super().__init__(why)
        self.timed_out = timed_out

    def as_error(self) -> Exception:
        return TimedOut(str(self)) if self.timed_out else Unavailable(str(self))


class Wire:
    def __init__(self, base_url: str, token: str | None, retry_s: float) -> None:
        self._base_url, self._retry_s = base_url, retry_s
        self._headers = {"content-type": "application/json"} | (
            {"authorization": f"Bearer {token}"} if token else {}
        )
        self._session: aiohttp.ClientSession | None = None

    async def close(self) -> None:
        loop.closers.discard(self.close)
        session, self._session = self._session, None
        if session:
            await session.close()

    async def exchange(self, ask: Ask) -> Reply:
        tries = _Tries(self._base_url, self._retry_s, ask.repeatable)
        try:
            async with asyncio.timeout(ask.timeout_s):
                while True:
                    try:
                        async with self._request(ask, {}, None) as response:
                            if not await tries.after_reply(response):
                                return await self._reply(response, tries)
                    except (aiohttp.ClientError, OSError) as error:
                        await tries.after_error(error)
        except TimeoutError:
            raise Unanswered(
                f"{self._base_url} did not answer within {ask.timeout_s:g} s", timed_out=True
            ) from None

    async def frames(self, ask: Ask) -> AsyncGenerator[dict[str, Any] | Reply]:
        """Up to the `__result__` frame, reconnecting where it left off. A refusal comes as a `Reply`."""
        tries, resume = _Tries(self._base_url, self._retry_s, ask.repeatable), dict[str, str]()
        while True:
            try:
                async with self._request(ask, resume, SILENCE_S) as response:
                    if await tries.after_reply(response):
                        continue
                    if response.content_type != "text/event-stream":
                        yield await self._reply(response, tries)
                        return
                    async for id, frame in _events(response):
                        if id:
                            resume["last-event-id"], tries.repeatable = id, True
                        tries.progressed()
                        if frame is not None:
                            yield frame
                            if frame["type"] == "__result__":
                                return
                raise aiohttp.ClientPayloadError("the stream ended early")
            except (aiohttp.ClientError, OSError) as error:
                await tries.after_error(error)

    def _request(self, ask: Ask, more: Mapping[str, str], silence_s: float | None) -> Any:
        if self._session is None:
            # The server refuses what is too much. A queue here would time out calls that were never sent.
            self._session = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=0), cookie_jar=aiohttp.DummyCookieJar()
            )
            loop.closers.add(self.close)
        return self._session.request(
            ask.method,
            URL(self._base_url + ask.path, encoded=True),
            data=ask.body,
            headers={**self._headers, **ask.headers, **more},
            allow_redirects=False,
            timeout=aiohttp.ClientTimeout(sock_connect=CONNECT_S, sock_read=silence_s),
        )

    async def _reply(self, response: aiohttp.ClientResponse, tries: _Tries) -> Reply:
        try:
            document = json.loads(await response.read())
        except ValueError:
            document = None
        ours = isinstance(document, dict) and (response.status < 300 or "code" in document)
        if not ours or response.status == 500:
            raise Unanswered(
                f"{self._base_url} answered {response.status}, and not as a working ferrule server does"
            )
        if tries.in_doubt and response.status not in (200, 202, 422):  # it says nothing of the earlier try
            raise Unanswered(f"{self._base_url} was lost, and then said: {document['error']}")
        return Reply(response.status, document)


class _Tries:
    """Waits between the tries of one request, until `retry_s` have passed with no progress."""

    def __init__(self, base_url: str, retry_s: float, repeatable: bool) -> None:
        self._base_url, self._retry_s = base_url, retry_s
        self.repeatable, self.in_doubt = repeatable, False
        self.progressed()

    def progressed(self) -> None:
        self._delay_s, self._deadline = 0.05, 0.0

    async def after_reply(self, response: aiohttp.ClientResponse) -> bool:
        """Whether to try again."""
        if response.status not in _TRY_AGAIN:
            return False
        asked = response.headers.get("retry-after", "")
        self.in_doubt |= response.status in (502, 504)
        return await self._pause(float(asked) if asked.isdecimal() else 0)

    async def after_error(self, error: Exception) -> None:
        self.in_doubt |= not isinstance(error, _UNSENT)
        if not await self._pause(0):
            why = getattr(error, "strerror", None) or str(error) or type(error).__name__
            if self.in_doubt:
                raise Unanswered(f"the connection to {self._base_url} was lost: {why}") from None
            raise Unavailable(
                f"cannot reach {self._base_url}; is `ferrule serve` running there? {why}"
            ) from None

    async def _pause(self, asked_s: float) -> bool:
        self._deadline = self._deadline or time.monotonic() + self._retry_s
        if (left := self._deadline - time.monotonic()) <= 0 or (self.in_doubt and not self.repeatable):
            return False
        await asyncio.sleep(min(max(asked_s, self._delay_s * random.uniform(0.5, 1)), MAX_DELAY_S, left))
        self._delay_s = min(2 * self._delay_s, 1)
        return True


async def _events(response: aiohttp.ClientResponse) -> AsyncGenerator[tuple[str, dict[str, Any] | None]]:
    """Each whole event's id and data. A heartbeat has neither."""
    pending = bytearray()
    async for chunk in response.content.iter_any():
        searched = max(len(pending) - 1, 0)
        pending += chunk
        if (end := pending.rfind(b"\n\n", searched)) < 0:
            continue
        for event in bytes(pending[:end]).split(b"\n\n"):
            fields = {
                name: value for name, _, value in (line.partition(b": ") for line in event.split(b"\n"))
            }
            yield fields.get(b"id", b"").decode(), json.loads(fields[b"data"]) if b"data" in fields else None
        del pending[: end + 2]
