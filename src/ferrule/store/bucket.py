"""`Objects` in an S3-compatible store. Nothing that this module says or raises holds a credential."""

from __future__ import annotations

import asyncio
import os
import re
from collections.abc import AsyncGenerator, AsyncIterable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import cached_property
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from ferrule.core import secrets
from ferrule.core.errors import ConfigError, NotFound, Unavailable
from ferrule.core.extras import require
from ferrule.store.quotas import TooLarge

if TYPE_CHECKING:
    from obstore.store import S3Store

VARIABLE = "FERRULE_FILES_URL"
PIECE = 1024 * 1024
PART = 8 * 1024 * 1024
MAX_PARTS = 10_000
"""S3's limit for one upload."""
ABORT_S = 10
"""How long an upload that has failed or been cancelled may take to give its parts up."""
_URL = re.compile(r"(?i:s3)://(?P<bucket>[a-z0-9][a-z0-9._-]{1,62})(?P<prefix>(?:/[\w=-][\w.=-]*)*)/?")
_CUT_SHORT = "the end of the file's content is no longer stored"
_KEYS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")
_ROLES = (
    ("AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_ROLE_ARN"),
    ("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",),
    ("AWS_CONTAINER_CREDENTIALS_FULL_URI", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"),
    ("AWS_METADATA_ENDPOINT",),
)
_ENDPOINTS = ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT")


class Bucket:
    def __init__(self, url: str) -> None:
        require("cluster", f"an object store ({VARIABLE})")
        if not (parts := _URL.fullmatch(url)):
            raise ConfigError(
                f"{VARIABLE} must look like s3://bucket or s3://bucket/prefix. The server and the keys go in "
                "AWS_ENDPOINT_URL, AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
            )
        self.url, self._name, self._prefix = url, parts["bucket"], parts["prefix"].strip("/")
        self._options = _options()

    async def put(self, key: str, chunks: AsyncIterable[bytes]) -> None:
        """The chunks are drawn here, and not by obstore, which would hide the errors that they raise."""
        import obstore

        pieces, first = _within_parts(chunks), bytearray()
        async for chunk in pieces:
            first += chunk
            if len(first) >= PART:
                break
        else:
            return await asyncio.to_thread(self.write, key, bytes(first))
        queue: asyncio.Queue[bytes | None] = asyncio.Queue(2)

        async def queued() -> AsyncGenerator[bytes, None]:
            yield bytes(first)
            while chunk := await queue.get():
                yield chunk
            if chunk is None:  # on which obstore takes back the parts that it has sent
                raise EOFError

        async def send() -> None:
            with self._explained(writing=True):
                await obstore.put_async(self._store, key, queued(), chunk_size=PART, max_concurrency=2)

        async def offer(chunk: bytes | None) -> None:
            offering = asyncio.ensure_future(queue.put(chunk))
            try:
                await asyncio.wait((offering, sending), return_when=asyncio.FIRST_COMPLETED)
            finally:
                offering.cancel()
            if sending.done():
                sending.result()

        sending = asyncio.ensure_future(send())
        try:
            async for chunk in pieces:
                if chunk:
                    await offer(chunk)
            await offer(b"")
            await asyncio.shield(sending)
        except (Exception, asyncio.CancelledError):
            with suppress(Exception):
                async with asyncio.timeout(ABORT_S):
                    await offer(None)
                    await sending
            raise
        finally:
            sending.cancel()

    async def get(self, key: str, offset: int, length: int) -> AsyncGenerator[bytes, None]:
        """A request for each part, so that a slow reader holds no connection and meets no timeout."""
        end = offset + length
        for start in range(offset, end, PART):
            size = min(PART, end - start)
            with self._explained():
                part = memoryview(await self._store.get_range_async(key, start=start, length=size))
            if len(part) < size:
                raise NotFound(_CUT_SHORT)
            for at in range(0, size, PIECE):
                yield bytes(part[at : at + PIECE])

    async def delete(self, key: str) -> None:
        await asyncio.to_thread(self.remove, key)

    def write(self, key: str, data: bytes) -> None:
        with self._explained(writing=True):
            self._store.put(key, data, chunk_size=PART, max_concurrency=2)

    def read(self, key: str) -> bytes:
        with self._explained():
            return bytes(self._impatient.get(key).bytes())

    def remove(self, key: str) -> None:
        with suppress(NotFound), self._explained():
            self._store.delete(key)

    def check(self) -> None:
        """Write, read and delete an object."""
        key, data = f"check-{os.urandom(8).hex()}", os.urandom(16)
        self.write(key, data)
        try:
            same = self.read(key) == data
        except NotFound:
            raise Unavailable(f"the bucket {self._name} keeps nothing") from None
        self.remove(key)
        if not same:
            raise Unavailable(f"{self.url} gave back other bytes than it was given")

    @cached_property
    def _store(self) -> S3Store:
        return self._client(silence_s=60, retry_s=45)

    @cached_property
    def _impatient(self) -> S3Store:
        """`read` may be holding an event loop."""
        return self._client(silence_s=5, retry_s=5)

    def _client(self, silence_s: int, retry_s: int) -> S3Store:
        """`retry_s` counts from a request's start, so it has to cover the time that sending a part takes."""
        from obstore.store import S3Store

        client = {"connect_timeout": "3s", "read_timeout": f"{silence_s}s", "timeout": "120s"}
        plain = self._options.get("endpoint", "").startswith("http:")
        return S3Store(
            self._name,
            prefix=self._prefix or None,
            config=self._options,  # type: ignore[arg-type]
            client_options=client | {"allow_http": plain},  # type: ignore[arg-type]
            retry_config={"max_retries": 3, "retry_timeout": timedelta(seconds=retry_s)},
        )

    @contextmanager
    def _explained(self, *, writing: bool = False) -> Iterator[None]:
        from obstore.exceptions import BaseError, NotFoundError

        try:
            yield
        except (FileNotFoundError, NotFoundError) as error:
            if writing:
                gone = (
                    "the upload was aborted" if "NoSuchUpload" in str(error) else "the bucket does not exist"
                )
                raise Unavailable(f"cannot use the object store at {self.url}: {gone}") from None
            raise NotFound(f"the content is not in {self.url}") from None
        except (BaseError, OSError) as error:
            said = " ".join(str(error).partition("Debug source")[0].split())
            code = re.search(r"<Code>(\w+)</Code>", said)
            if code and code[1] == "InvalidRange":
                raise NotFound(_CUT_SHORT) from None
            reason = code[1] if code else secrets.scrub(said)[:300]
            raise Unavailable(f"cannot use the object store at {self.url}: {reason}") from None


async def _within_parts(chunks: AsyncIterable[bytes]) -> AsyncGenerator[bytes, None]:
    size = 0
    async for chunk in chunks:
        if (size := size + len(chunk)) > MAX_PARTS * PART:
            raise TooLarge(f"a file in an object store may have {MAX_PARTS * PART:,} bytes")
        yield chunk


def _options() -> dict[str, str]:
    """obstore reads the environment too, and takes a blank variable for a value."""
    env = {name: text for name, value in os.environ.items() if (text := value.strip())}
    _check_credentials(env)
    for name in ("AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"):
        secrets.remember(env.get(name, ""))
    options = {name.lower(): env[name] for name in (*_KEYS, "AWS_SESSION_TOKEN") if name in env}
    options["region"] = env.get("AWS_REGION") or env.get("AWS_DEFAULT_REGION", "us-east-1")
    options["disable_bulk_delete"] = "true"  # not every store has DeleteObjects
    for name in [name for name in _ENDPOINTS if name in env][:1]:
        if not re.fullmatch(r"https?://[^\s@/]+(/\S*)?", env[name]) or not _has_host(env[name]):
            raise ConfigError(f"{name} must look like https://host:port, with no password in it")
        options["endpoint"] = options["aws_endpoint_url_s3"] = env[name].rstrip("/")
    return options


def _check_credentials(env: dict[str, str]) -> None:
    """With none, or half of a role's, obstore would turn to the machine's metadata address by itself."""
    ways = [_KEYS] if any(name in env for name in _KEYS) else _ROLES
    if not any(env.keys() >= set(way) for way in ways):
        roles = ", or ".join(" with ".join(way) for way in _ROLES)
        raise ConfigError(f"{VARIABLE} needs {' and '.join(_KEYS)}, or for a role {roles}")


def _has_host(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
