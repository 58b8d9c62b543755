"""Captured text that keeps its two ends, in bounded memory."""

from __future__ import annotations

import io
from typing import Any


def clip(text: str, limit: int, length: int | None = None) -> str:
    """At most `limit` characters. `length` is that of the whole, if `text` has already lost its middle."""
    length = length or len(text)
    if length <= limit:
        return text
    keep = max(0, limit - len(f"\n... {length:,} characters left out ...\n")) // 2
    gap = f"\n... {length - 2 * keep:,} characters left out ...\n"
    return (text[:keep] + gap + text[len(text) - keep :])[:limit]


class Output(io.TextIOBase):
    encoding = "utf-8"

    def __init__(self) -> None:
        self.limit = 0
        self.buffer = _Bytes(self)
        self._parts: list[str] = []
        self._held = self._length = 0

    def writable(self) -> bool:
        return True

    def close(self) -> None:
        """Later cells write here too."""

    def write(self, text: str) -> int:
        if not isinstance(text, str):
            raise TypeError(f"write() argument must be str, not {type(text).__name__}")
        size = len(text)
        if size:
            self._parts.append(text if size <= 2 * self.limit else self._ends(text))
            self._length += size
            self._held += size
            if self._held > 4 * self.limit:
                self._parts = [self._ends("".join(self._parts))]
                self._held = 2 * self.limit
        return size

    def take(self) -> str:
        text = clip("".join(self._parts), self.limit, self._length)
        self._parts, self._held, self._length = [], 0, 0
        return text

    def _ends(self, text: str) -> str:
        return text[: self.limit] + text[len(text) - self.limit :]


class _Bytes(io.RawIOBase):
    def __init__(self, output: Output) -> None:
        self._output = output

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self._output.write(bytes(data).decode(errors="replace"))
        return len(data)
