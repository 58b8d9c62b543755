"""What the shell's methods return. The sandbox imports this module, and what it sends back is untrusted."""

from __future__ import annotations

from binascii import crc32
from dataclasses import dataclass
from types import NoneType
from typing import Any, Self

from ferrule.core.codec import Portable
from ferrule.tools.shapes import expect

TIMED_OUT, INTERRUPTED = 124, 130


def lines_of(text: str) -> list[str]:
    """With their ends. As for grep, and unlike `splitlines`, a form feed or U+2028 ends no line."""
    *whole, rest = text.split("\n")
    return [f"{line}\n" for line in whole] + ([rest] if rest else [])


def checksum(text: str, earlier: int = 0) -> int:
    return crc32(text.encode(errors="replace"), earlier)


@dataclass(frozen=True, repr=False)
class Match(Portable):
    """Lines `start` to `end` of a file, counted from 1. `m[a:b]` narrows it to file lines a to b."""

    path: str
    start: int
    end: int
    text: str
    above: int | None = None
    """A checksum of the lines before these. With `total`, it tells whether they have moved."""
    total: int | None = None
    """How many lines the file had."""

    def __post_init__(self) -> None:
        for name, kind in (("path", str), ("start", int), ("end", int), ("text", str)):
            expect("Match", name, getattr(self, name), kind)
        for name in ("above", "total"):
            expect("Match", name, getattr(self, name), int, NoneType)
        if self.start < 1 or self.end - self.start + 1 != len(lines_of(self.text)):
            raise ValueError(f"a Match's text must be its lines {self.start} to {self.end}, counted from 1")

    @property
    def numbered(self) -> str:
        lines, width = enumerate(lines_of(self.text), self.start), len(str(self.end))
        return "".join(f"{number:>{width}}| {line}" for number, line in lines).removesuffix("\n")

    def __getitem__(self, key: int | slice) -> Match:
        first, last, step = (key.start, key.stop, key.step) if isinstance(key, slice) else (key, key, None)
        first, last = self.start if first is None else first, self.end if last is None else last
        if type(first) is not int or type(last) is not int or step is not None:
            raise TypeError("a Match is indexed by line numbers, as in m[10:20]; its text is m.text")
        if not self.start <= first <= min(last, self.end):
            raise IndexError(f"lines {first} to {last} are not among lines {self.start} to {self.end}")
        lines, last = lines_of(self.text), min(last, self.end)
        skipped = first - self.start
        above = None if self.above is None else checksum("".join(lines[:skipped]), self.above)
        return Match(
            self.path, first, last, "".join(lines[skipped : last - self.start + 1]), above, self.total
        )

    # Or Python would iterate from line 0, and find nothing.
    __iter__ = None

    def __contains__(self, text: str) -> bool:
        return text in self.text

    def __repr__(self) -> str:
        return f"{self.path}:{self.start}-{self.end}\n{self.numbered}"


@dataclass(frozen=True, repr=False)
class FileWrite(Portable):
    """A change that was made to a file. `new_text` is the text that was put in."""

    path: str
    message: str
    diff: str
    new_text: str

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            expect("FileWrite", name, value, str)

    def __repr__(self) -> str:
        return f"{self.message}\n{self.diff}".rstrip("\n")


@dataclass(frozen=True)
class ShellChunk(Portable):
    """Some `text` of kind `stdout` or `stderr`. The last is `done`, with the status and any note."""

    kind: str
    text: str = ""
    returncode: int | None = None
    timed_out: bool = False

    def __post_init__(self) -> None:
        for name, kind in (("kind", str), ("text", str), ("timed_out", bool)):
            expect("ShellChunk", name, getattr(self, name), kind)
        expect("ShellChunk", "returncode", self.returncode, int, NoneType)


_RESULT_FIELDS: dict[str, dict[str, Any]] = {
    "stdout": {"type": "string"},
    "stderr": {"type": "string"},
    "returncode": {"type": "integer"},
    "timed_out": {"type": "boolean"},
    "matches": {"type": ["array", "null"], "items": {"type": "object"}},
    "note": {"type": "string"},
    "background": {"type": "string"},
}


class ShellResult(str, Portable):
    """A command's stripped stdout, with the rest of what came of it."""

    stdout: str
    stderr: str
    returncode: int
    timed_out: bool
    matches: list[Match] | None
    note: str
    """What ferrule has to say: that the shell lost some state, or how to widen it."""
    background: str
    """What background jobs printed since the command before."""

    # `doc()` would otherwise spend pages on the methods of `str`.
    __ferrule_hidden__ = frozenset({*dir(str), *dir(Portable)})

    def __new__(
        cls,
        stdout: str = "",
        stderr: str = "",
        returncode: int = 0,
        timed_out: bool = False,
        matches: list[Match] | None = None,
        note: str = "",
        background: str = "",
    ) -> Self:
        texts = {"stdout": stdout, "stderr": stderr, "note": note, "background": background}
        for name, text in texts.items():
            expect("ShellResult", name, text, str)
        expect("ShellResult", "returncode", returncode, int)
        expect("ShellResult", "timed_out", timed_out, bool)
        expect("ShellResult", "matches", matches, list, NoneType, of=Match)
        result = super().__new__(cls, stdout.strip())
        vars(result).update(texts, returncode=returncode, timed_out=timed_out, matches=matches)
        return result

    @property
    def success(self) -> bool:
        return self.returncode == 0

    def __repr__(self) -> str:
        rare = {name: getattr(self, name) for name in ("timed_out", "note", "background")}
        more = "".join(f", {name}={value!r}" for name, value in rare.items() if value)
        return (
            f"BashOutput(stdout={self.stdout!r}, stderr={self.stderr!r}, return_code={self.returncode}{more})"
        )

    # Printing it must not hide a failure, while a command that is built from it needs the bare text.
    __str__ = __repr__

    def __format__(self, spec: str) -> str:
        return format(self.stdout.strip(), spec)

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: Any) -> Any:
        from pydantic_core import core_schema

        def read(value: Any) -> ShellResult:
            if isinstance(value, cls):
                return value
            try:
                if isinstance(value, dict) and value.get("matches"):
                    value = value | {"matches": [Match(**each) for each in value["matches"]]}
                return cls(value) if isinstance(value, str) else cls(**value)
            except TypeError as error:
                raise ValueError(f"not a ShellResult: {error}") from None

        write = core_schema.plain_serializer_function_ser_schema(cls.to_fields, when_used="json")
        return core_schema.no_info_plain_validator_function(read, serialization=write)

    @classmethod
    def __get_pydantic_json_schema__(cls, schema: Any, handler: Any) -> dict[str, Any]:
        return {"title": cls.__name__, "type": "object", "properties": dict(_RESULT_FIELDS)}
