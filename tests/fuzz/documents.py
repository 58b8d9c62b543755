"""A document as text, CSV, Markdown and HTML: it is refused with a reason, or chunked with nothing lost.

Chunks are within their size and hold all that was read, in order. Text keeps every character, Markdown every
word, and HTML every word of the text that is not hidden.
"""

import re
from contextlib import suppress

from lxml import etree

from ferrule.services.knowledge.chunks import MAX_BYTES, chunks_of
from ferrule.services.knowledge.formats import _read_text
from ferrule.services.knowledge.formats.parsed import Unreadable

MODULES = [f"ferrule.services.knowledge.formats.{name}" for name in ("text", "csv", "markdown", "html")]
SEEN = (
    "//text()[not(ancestor::*[@hidden or @role='navigation' or self::script or self::style or self::template"
    " or self::svg or self::nav or self::select or self::title])]"
)


def check(data):
    text = data.decode(errors="replace")
    with suppress(Unreadable):
        read(text, "csv")
    plain, _ = read(text, "text")
    if text.isascii() and re.sub(r"[\n\t]", "", text).isprintable():
        assert squeezed(plain) == squeezed(text)
        assert_kept(text, "".join(read(text, "markdown")))
        try:
            page = "".join(read(text, "html"))
        except Unreadable:
            return
        root = etree.fromstring(text.encode(), etree.HTMLParser(encoding="utf-8", huge_tree=True))
        assert_kept("" if root is None else " ".join(root.xpath(SEEN)), page)


def read(text, format):
    """The chunks' text, and their headings."""
    _, parsed = _read_text(text, format)
    chunks = list(chunks_of(parsed.blocks))
    assert all(chunk.text.strip() and len(chunk.text.encode()) <= MAX_BYTES for chunk in chunks)
    whole = "".join(chunk.text for chunk in chunks)
    assert squeezed(whole) == squeezed("".join(block.text for block in parsed.blocks))
    return whole, "".join(chunk.heading or "" for chunk in chunks)


def assert_kept(source, kept):
    kept = squeezed(kept)
    assert not [word for word in re.findall("[A-Za-z0-9]+", source) if word not in kept]


def squeezed(text):
    return "".join(text.split())


SEEDS = [
    b"---\ntitle: Leave\n---\n# Leave\n\nSick\n----\n\n```py\n# code\n```\n> quote\n\n## Bare\n## Last ##",
    b"<html><head><title>T</title></head><body><nav>menu</nav><h1>One<br>two</h1><p>a <b>b</b><pre>c</pre>",
    b"<table><caption>Pay</caption><tr><th>Name<th>Sum<tr><td>Ada<td>12</table><p hidden>gone</p>tail",
    b"<html><body>one</body></html><p>two</p>",
    b'sep=;\nname;note\nAda;"tea; milk"\n',
    b"A sentence of some words. " * 80 + b"x" * 1600,
    "\u4f11\u6687\u3002".encode() * 300,
]
