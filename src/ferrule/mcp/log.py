"""What a server says outside the protocol: its stderr, stray lines on its stdout, and its log messages."""

from __future__ import annotations

import logging
import re
from collections.abc import Iterable
from urllib.parse import parse_qsl

from ferrule.core import secrets
from ferrule.mcp.servers import Stdio, Transport

MAX_TAIL_BYTES = 8192
_SECRET_NAME = re.compile(r"key|token|secret|passw|auth|cookie|credential", re.IGNORECASE)

log = logging.getLogger("ferrule.mcp")


class ServerLog:
    """Keeps the last few kilobytes. All of it goes to the `ferrule.mcp` logger, at debug level."""

    def __init__(self, name: str, transport: Transport, also: Iterable[str] = ()) -> None:
        self._name = name
        self._tail = b""
        if isinstance(transport, Stdio):
            given = list(transport.env.items())
        else:
            given = [*transport.headers.items(), *parse_qsl(transport.url.partition("?")[2])]
        given += [
            (key, value.split()[-1]) for key, value in given if re.match(r"(?i)(bearer|basic) +\S", value)
        ]
        values = {each for each in (*(value for _, value in given), *also) if len(each) >= secrets.MIN_LENGTH}
        self._values = sorted(values, key=len, reverse=True)
        # Masking every value everywhere would garble results that mention a folder or "production".
        for key, value in given:
            if _SECRET_NAME.search(key):
                secrets.remember(value)

    def add(self, data: bytes) -> None:
        self._tail = (self._tail + data[-2 * MAX_TAIL_BYTES :])[-2 * MAX_TAIL_BYTES :]
        if log.isEnabledFor(logging.DEBUG):
            log.debug("%s: %s", self._name, self.masked(data.decode(errors="replace")).rstrip())

    def clear(self) -> None:
        self._tail = b""

    @property
    def tail(self) -> str:
        """Masked before it is cut, so that the cut cannot leave half a secret."""
        return self.masked(self._tail.decode(errors="replace"))[-MAX_TAIL_BYTES:].strip()

    def masked(self, text: str) -> str:
        for value in self._values:
            text = text.replace(value, secrets.MASK)
        return secrets.scrub(text)
