"""A text file as a model sees it, with LF endings, and the way back to the very bytes that it had."""

from __future__ import annotations

import codecs
import re
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cached_property
from itertools import accumulate

from ferrule.tools.shell.results import Match, checksum, lines_of

# Aligning two texts takes quadratic time at worst.
MAX_ALIGNED = 2000

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)
_STRAY = re.compile("[\ud800-\udfff]")


def with_lf(text: str) -> str:
    return text.replace("\r\n", "\n")


def legible(text: str) -> str:
    """Bytes that fit no character are held as surrogates, which can be neither printed nor sent."""
    return text if text.isascii() else _STRAY.sub("\ufffd", text)


@dataclass(frozen=True)
class Document:
    path: str
    raw: str = ""
    encoding: str = "utf-8"
    mark: bytes = b""

    @classmethod
    def decode(cls, path: str, data: bytes) -> Document:
        mark, encoding = next((each for each in _MARKS if data.startswith(each[0])), (b"", ""))
        encoding = encoding or _guess_encoding(data)
        try:
            raw = data[len(mark) :].decode(encoding, _errors(encoding))
        except UnicodeDecodeError as error:
            raise ValueError(f"{path} starts as {encoding} but is damaged at byte {error.start}") from None
        if "\0" in raw:
            raise ValueError(f"{path} holds NUL bytes: it is binary, or UTF-16 with no byte order mark")
        return cls(path, raw, encoding, mark)

    def encode(self) -> bytes:
        try:
            return self.mark + self.raw.encode(self.encoding, _errors(self.encoding))
        except UnicodeEncodeError as error:
            raise ValueError(
                f"{self.path} is in {self.encoding}, which has no {error.object[error.start]!r}; "
                "write it as an escape, or convert the file with iconv"
            ) from None

    @cached_property
    def ending(self) -> str:
        """The usual one."""
        if "\n" not in self.raw:
            return "\r" if "\r" in self.raw else "\n"
        return "\r\n" if self.raw.count("\r\n") * 2 > self.raw.count("\n") else "\n"

    @cached_property
    def unified(self) -> str:
        return self.raw.replace("\r", "\n") if self.ending == "\r" else with_lf(self.raw)

    @cached_property
    def text(self) -> str:
        return legible(self.unified)

    @cached_property
    def lines(self) -> list[str]:
        return lines_of(self.text)

    @cached_property
    def _checksums(self) -> list[int]:
        return list(accumulate(self.lines, lambda earlier, line: checksum(line, earlier), initial=0))

    def match(self, start: int, end: int) -> Match:
        text, above = "".join(self.lines[start - 1 : end]), self._checksums[start - 1]
        return Match(self.path, start, end, text, above, len(self.lines))

    def spliced(self, first: int, last: int, text: str) -> Document:
        """With `text` in place of `lines[first:last]`. A line that stays the same keeps its bytes."""
        if self.ending == "\r":
            raw = [line.replace("\n", "\r") for line in lines_of(self.unified)]
        else:
            raw = lines_of(self.raw)
        new, parts = lines_of(text), raw[:first]
        for same, start, stop, begin, end in align(self.lines[first:last], [legible(line) for line in new]):
            if same:
                parts += raw[first + start : first + stop]
                continue
            for offset, line in enumerate(new[begin:end]):
                replaced = raw[first + min(start + offset, stop - 1)] if stop > start else ""
                parts.append(line.replace("\n", self._ending_of(replaced)))
        return Document(self.path, "".join(parts + raw[last:]), self.encoding, self.mark)

    def _ending_of(self, line: str) -> str:
        return next((each for each in ("\r\n", "\n") if line.endswith(each)), self.ending)


def align(old: list[str], new: list[str]) -> list[tuple[bool, int, int, int, int]]:
    """Stretches of the two lists in order: whether they are the same, and their bounds in each."""
    head, tail, shortest = 0, 0, min(len(old), len(new))
    while head < shortest and old[head] == new[head]:
        head += 1
    while tail < shortest - head and old[-1 - tail] == new[-1 - tail]:
        tail += 1
    stop, end = len(old) - tail, len(new) - tail
    middle = [(False, head, stop, head, end)]
    if min(stop, end) - head <= MAX_ALIGNED:
        steps = SequenceMatcher(None, old[head:stop], new[head:end]).get_opcodes()
        middle = [(tag == "equal", head + a, head + b, head + c, head + d) for tag, a, b, c, d in steps]
    return [(True, 0, head, 0, head), *middle, (True, stop, len(old), end, len(new))]


def _guess_encoding(data: bytes) -> str:
    """UTF-8, even with stray bytes, unless nothing beyond ASCII fits it. Either way no byte is lost."""
    return "cp1252" if not data.isascii() and data.decode(errors="ignore").isascii() else "utf-8"


def _errors(encoding: str) -> str:
    return "surrogateescape" if encoding in ("utf-8", "cp1252") else "surrogatepass"
