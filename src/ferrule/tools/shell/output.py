"""A stream of any length in constant memory: its start, its end, and how much lay between."""

from __future__ import annotations

import codecs

MAX_CHARS = 30_000
MAX_STREAMED = 1_000_000
_END = MAX_CHARS // 2 - 40  # leaves room for the line between the two ends


def both_ends(text: str) -> str:
    return text if len(text) <= MAX_CHARS else text[:_END] + _gap(len(text) - 2 * _END) + text[-_END:]


def _gap(count: int) -> str:
    return f"\n[… {count:,} characters left out …]\n"


class Output:
    def __init__(self) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._head = self._tail = ""
        self._length = 0

    def add(self, data: bytes) -> str:
        """Give the part of it that may be streamed. No data means the end."""
        text, before = self._decoder.decode(data, final=not data), self._length
        self._length += len(text)
        self._head += text[: MAX_CHARS - len(self._head)]
        self._tail = (self._tail + text[-_END:])[-_END:]
        return text[: max(MAX_STREAMED - before, 0)]

    @property
    def whole(self) -> bool:
        return self._length <= MAX_CHARS

    @property
    def text(self) -> str:
        return self._head if self.whole else self._head[:_END] + _gap(self._length - 2 * _END) + self._tail

    @property
    def unstreamed(self) -> str:
        """The end of what `add` held back."""
        if (count := self._length - MAX_STREAMED) <= 0:
            return ""
        return self._tail[-count:] if count <= _END else _gap(count - _END) + self._tail
