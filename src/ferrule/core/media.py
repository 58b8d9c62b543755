"""Images, audio, video and documents, as values that go to a model or come from a tool.

The sandbox imports this module, so it uses the standard library alone.
"""

from __future__ import annotations

import base64
import hashlib
import os
import re
import stat
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

from ferrule.core.codec import Portable

MAX_BYTES = 20 * 1024 * 1024
MAX_URL_LENGTH = 8192
MAX_NAME_LENGTH = 255

_MEDIA_TYPE = re.compile(r"[\w.+-]{1,127}/[\w.+-]{1,127}", re.ASCII)
_WEB_ADDRESS = re.compile(r"https?://[^\s/?#\x00-\x1f][^\s\x00-\x1f]*", re.IGNORECASE)
_NOT_IN_TEXT = re.compile(rb"[\x00-\x06\x0e-\x19]")
_ALIASES = {"image/jpg": "image/jpeg", "audio/mp3": "audio/mpeg", "audio/x-wav": "audio/wav"}
_SIGNATURES = {
    rb"\x89PNG\r\n": "image/png",
    rb"\xff\xd8\xff": "image/jpeg",
    rb"GIF8[79]a": "image/gif",
    rb"RIFF....WEBP": "image/webp",
    rb"RIFF....WAVE": "audio/wav",
    rb"%PDF-": "application/pdf",
}
# `mimetypes` reads the system's tables, which differ between machines and which a sandbox cannot open.
_EXTENSIONS = {
    **{name: f"image/{name}" for name in ("png", "jpeg", "gif", "webp", "bmp", "tiff", "heic", "avif")},
    **{name: f"audio/{name}" for name in ("wav", "ogg", "flac", "aac", "opus", "aiff")},
    **{name: f"video/{name}" for name in ("mp4", "webm", "mpeg")},
    **{name: f"text/{name}" for name in ("csv", "html", "xml", "css")},
    **dict.fromkeys(("txt", "log", "py", "toml", "yaml", "yml", "tsv", "sql"), "text/plain"),
    "jpg": "image/jpeg",
    "tif": "image/tiff",
    "svg": "image/svg+xml",
    "mp3": "audio/mpeg",
    "m4a": "audio/mp4",
    "mov": "video/quicktime",
    "avi": "video/x-msvideo",
    "mkv": "video/x-matroska",
    "md": "text/markdown",
    "json": "application/json",
    "pdf": "application/pdf",
}


@dataclass(frozen=True, repr=False)
class Media(Portable):
    """Content that is not text: its bytes, or a web address that the model's provider fetches."""

    media_type: str
    data: bytes | None = None
    url: str | None = None
    name: str = ""

    kind: ClassVar[str] = "file"
    default_type: ClassVar[str] = "application/pdf"

    def __post_init__(self) -> None:
        object.__setattr__(self, "media_type", _normal_type(self.media_type))
        if problem := self._problem():
            raise ValueError(f"{type(self).__name__}{self._label()}: {problem}")

    @classmethod
    def from_file(cls, path: str | os.PathLike[str], *, media_type: str | None = None) -> Self:
        """Read a file now. Its type is told from its first bytes, or else from its extension."""
        path = os.path.expanduser(path)
        # Opening a pipe or a device could block, or never reach an end.
        if not stat.S_ISREG(os.stat(path).st_mode):
            raise ValueError(f"{cls.__name__}: {path} is not a regular file")
        with open(path, "rb") as file:
            data = file.read(MAX_BYTES + 1)
        name = os.path.basename(path)
        media_type = media_type or _by_signature(data) or _by_extension(name)
        if media_type is None and cls.kind != "file":
            raise ValueError(f"{cls.__name__}: cannot tell what type {path} is; pass media_type=")
        return cls._of(media_type or _text_or_binary(data), data, None, name)

    @classmethod
    def from_bytes(cls, data: bytes, *, media_type: str, name: str = "") -> Self:
        copied = bytes(data) if isinstance(data, bytearray | memoryview) else data
        return cls._of(media_type, copied, None, name)

    @classmethod
    def from_url(cls, url: str, *, media_type: str | None = None) -> Self:
        """Refer to a web address without downloading it, or decode a base64 `data:` URL."""
        if not isinstance(url, str):
            raise ValueError(f"{cls.__name__}: url must be an http(s) address, got {type(url).__name__}")
        if inline := re.match(r"data:([^,]*);base64,", url):
            return cls._of(media_type or inline[1], _from_base64(url[inline.end() :]), None, "")
        guess = _by_extension(re.split(r"[?#]", url, maxsplit=1)[0])
        if guess is None or not cls._takes(guess):
            guess = cls.default_type
        return cls._of(media_type or guess, None, url, "")

    @cached_property
    def sha256(self) -> str:
        """Of the bytes, or of the address when there are none."""
        content = self.data if self.data is not None else str(self.url).encode(errors="replace")
        return hashlib.sha256(content).hexdigest()

    def as_base64(self) -> str:
        if self.data is None:
            raise ValueError(f"{self!r} is a web address, and was not downloaded")
        return base64.b64encode(self.data).decode()

    def as_url(self) -> str:
        """The web address, or the bytes as a `data:` URL."""
        return self.url or f"data:{self.media_type};base64,{self.as_base64()}"

    def to_fields(self) -> dict[str, Any]:
        fields = {"media_type": self.media_type, "data": self.data, "url": self.url, "name": self.name}
        return {key: value for key, value in fields.items() if value}

    @classmethod
    def from_fields(cls, fields: dict[str, Any]) -> Self:
        """The inverse of `to_fields`. `data` may also be base64 text, as it is in JSON."""
        if not isinstance(fields, dict) or fields.keys() - {"media_type", "data", "url", "name"}:
            raise ValueError(f"{cls.__name__} takes media_type with data (base64) or url, and a name")
        media_type, data, url = fields.get("media_type"), fields.get("data"), fields.get("url")
        if data is None and isinstance(url, str):
            linked = cls.from_url(url, media_type=media_type)
            media_type, data, url = linked.media_type, linked.data, linked.url
        data = _from_base64(data) if isinstance(data, str) else data
        return cls._of(media_type, data, url, fields.get("name", ""))

    def __repr__(self) -> str:
        # An address's query and user part often hold a signature or a password.
        address = re.sub(r"//[^/]*@|[?#].*", lambda part: "//" * (part[0][0] == "/"), self.url or "")
        where = f"{len(self.data):,} bytes" if self.data else address[:80]
        return f"<{type(self).__name__}{self._label()} {self.media_type}, {where}>"

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: Any) -> Any:
        from pydantic_core import PydanticSerializationUnexpectedValue, core_schema

        def write(value: Any) -> dict[str, Any]:
            if not isinstance(value, cls):
                raise PydanticSerializationUnexpectedValue(f"expected {cls.__name__}")
            return value.to_fields() | ({"data": value.as_base64()} if value.data else {})

        return core_schema.no_info_plain_validator_function(
            lambda value: value if isinstance(value, cls) else cls.from_fields(value),
            serialization=core_schema.plain_serializer_function_ser_schema(write, when_used="json"),
        )

    @classmethod
    def __get_pydantic_json_schema__(cls, schema: Any, handler: Any) -> dict[str, Any]:
        return {
            "title": cls.__name__,
            "description": "Give either data with its media_type, or url.",
            "type": "object",
            "properties": {
                "media_type": {"type": "string", "examples": [cls.default_type]},
                "data": {"type": "string", "contentEncoding": "base64"},
                "url": {"type": "string"},
                "name": {"type": "string"},
            },
            "additionalProperties": False,
        }

    @classmethod
    def _of(cls, media_type: Any, data: Any, url: Any, name: Any) -> Self:
        """`Media` itself stands for whichever kind the type names."""
        chosen: Any = cls
        if cls is Media:
            chosen = next(
                kind for kind in (Image, Audio, Video, File) if kind._takes(_normal_type(media_type))
            )
        made: Self = chosen(media_type, data, url, name)
        return made

    @classmethod
    def _takes(cls, media_type: str) -> bool:
        return cls.kind == "file" or media_type.startswith(f"{cls.kind}/")

    def _label(self) -> str:
        return f" {self.name[:60]!r}" if self.name and isinstance(self.name, str) else ""

    def _problem(self) -> str | None:
        if not self._takes(self.media_type):
            return f"its type must be {self.kind}/…, got {self.media_type}"
        if not isinstance(self.name, str) or len(self.name) > MAX_NAME_LENGTH:
            return f"name must be text of at most {MAX_NAME_LENGTH} characters"
        if (self.data is None) == (self.url is None):
            return "give either data or url"
        if self.url is not None:
            fits = isinstance(self.url, str) and len(self.url) <= MAX_URL_LENGTH
            if fits and _WEB_ADDRESS.fullmatch(self.url):
                return None
            return f"url must be an http(s) address of at most {MAX_URL_LENGTH:,} characters"
        if not isinstance(self.data, bytes):
            return f"data must be bytes, got {type(self.data).__name__}"
        if len(self.data) > MAX_BYTES:
            return f"it is larger than {MAX_BYTES >> 20} MiB; shrink it, or pass its address to from_url"
        return None if self.data else "it is empty"


class Image(Media):
    """A picture."""

    kind = "image"
    default_type = "image/jpeg"


class Audio(Media):
    """A recording."""

    kind = "audio"
    default_type = "audio/wav"


class Video(Media):
    """A film."""

    kind = "video"
    default_type = "video/mp4"


class File(Media):
    """A document, such as a PDF or a text file."""


def _normal_type(media_type: object) -> str:
    if not isinstance(media_type, str):  # not quoted, since a sandbox could name an object with hidden parts
        raise ValueError(f"media_type must look like image/png, got a {type(media_type).__name__}")
    bare = media_type.partition(";")[0].strip().lower()
    if not _MEDIA_TYPE.fullmatch(bare):
        raise ValueError(f"media_type must look like image/png, got {media_type!r:.60}")
    return _ALIASES.get(bare, bare)


def _by_signature(data: bytes) -> str | None:
    return next((name for start, name in _SIGNATURES.items() if re.match(start, data, re.DOTALL)), None)


def _by_extension(name: str) -> str | None:
    return _EXTENSIONS.get(os.path.splitext(name)[1][1:].lower())


def _text_or_binary(data: bytes) -> str:
    """Source and settings files go by too many names to list."""
    is_text = data.startswith((b"\xff\xfe", b"\xfe\xff")) or not _NOT_IN_TEXT.search(data[:8192])
    return "text/plain" if is_text else "application/octet-stream"


def _from_base64(text: str) -> bytes:
    if len(text) > 2 * MAX_BYTES:
        raise ValueError(f"data is larger than {MAX_BYTES >> 20} MiB")
    try:
        return base64.b64decode("".join(text.split()), validate=True)
    except ValueError:
        raise ValueError("data is not valid base64") from None
