"""Word documents, by heading."""

from __future__ import annotations

import io
import re
import zipfile
from collections.abc import Iterator
from typing import Any

import docx
from docx.oxml import parse_xml
from docx.oxml.ns import qn

from ferrule.services.knowledge.formats.parsed import Parsed, Unreadable, labelled

MAX_UNPACKED = 256 * 1024 * 1024
MAX_PARTS = 10_000

_OLE = b"\xd0\xcf\x11\xe0"
_HEADING = re.compile(r"heading (\d)", re.I)
_SPACES = tuple(map(qn, ("w:tab", "w:br", "w:cr", "w:p")))
_FALLBACK = "{http://schemas.openxmlformats.org/markup-compatibility/2006}Fallback"


def read(data: bytes, parsed: Parsed) -> None:
    notes = _checked(data)
    document = docx.Document(io.BytesIO(data))
    body = document.element.body
    for repeat in list(body.iter(_FALLBACK, qn("w:moveFrom"))):  # each holds text that is also elsewhere
        repeat.getparent().remove(repeat)
    _add(body, {style.style_id: style.name or "" for style in document.styles}, parsed)
    for heading, xml in notes.items():
        if texts := [text for note in parse_xml(xml) if (text := _text(note))]:
            parsed.heading(1, heading)
            parsed.add("\n".join(texts))


def _checked(data: bytes) -> dict[str, bytes]:
    """Gives its notes. No part unpacks to more than the size that the archive declares for it."""
    if data.startswith(_OLE):
        if "EncryptedPackage".encode("utf-16-le") in data:
            raise Unreadable("the Word document is encrypted; save a copy without its password")
        raise Unreadable("it is in an old Office format, or encrypted; save it as .docx with no password")
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        parts, names = archive.infolist(), archive.namelist()
        if (size := sum(part.file_size for part in parts)) > MAX_UNPACKED or len(parts) > MAX_PARTS:
            raise Unreadable(
                f"it is too large: it unpacks to {size:,} bytes in {len(parts):,} parts, "
                f"and the limits are {MAX_UNPACKED:,} and {MAX_PARTS:,}"
            )
        if any(part.flag_bits & 1 for part in parts):
            raise Unreadable("the archive is encrypted; save a copy without its password")
        if not any(name.startswith("word/") for name in names):
            raise Unreadable("it is a zip archive, and not a Word document")
        wanted = {"Footnotes": "word/footnotes.xml", "Endnotes": "word/endnotes.xml"}
        return {heading: archive.read(name) for heading, name in wanted.items() if name in names}


def _add(container: Any, styles: dict[str, str], parsed: Parsed) -> None:
    """By element, since the library's own walk leaves out content controls and tracked insertions."""
    for element in container:
        if element.tag == qn("w:tbl"):
            rows = [[_text(cell) for cell in _own(row, "w:tc")] for row in _own(element, "w:tr")]
            header = rows[0] if len(rows) > 1 and len(rows[0]) > 2 else []
            for cells in rows[1:] if header else rows:
                parsed.add(labelled(header, cells) if header else ": ".join(filter(None, cells)))
        elif element.tag != qn("w:p"):
            _add(element, styles, parsed)
        elif heading := _HEADING.fullmatch(styles.get(element.style, "")):
            parsed.heading(int(heading[1]), _text(element))
        else:
            parsed.add(_text(element))
            if styles.get(element.style) == "Title":
                parsed.title = parsed.title or _text(element)


def _own(parent: Any, tag: str) -> Iterator[Any]:
    """Its rows or cells, also those that a content control wraps."""
    for child in parent:
        yield from [child] if child.tag == qn(tag) else _own(child, tag)


def _text(element: Any) -> str:
    found = element.iter(qn("w:t"), qn("w:noBreakHyphen"), *_SPACES)
    parts = (
        " " if each.tag in _SPACES else (each.text or "") if each.tag == qn("w:t") else "-" for each in found
    )
    return " ".join("".join(parts).split())
