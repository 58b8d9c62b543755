"""HTML: the text that a reader sees, without the site's navigation."""

from __future__ import annotations

from typing import Any

from lxml import etree  # type: ignore[import-untyped]

from ferrule.services.knowledge.formats.parsed import Parsed, Unreadable, labelled

_UNSEEN = ("script", "style", "template", "svg", "nav", "select", "title")
_HEADINGS = ("h1", "h2", "h3", "h4", "h5", "h6")
_BLOCKS = frozenset(
    {*_HEADINGS, "p", "div", "li", "ul", "ol", "dl", "dt", "dd", "pre", "blockquote", "table", "tr", "td"}
    | {"th", "caption", "section", "article", "main", "aside", "header", "footer", "figure", "figcaption"}
    | {"form", "fieldset", "legend", "details", "summary", "address", "hr", "body", "center", "button"}
)


def read(text: str, parsed: Parsed) -> None:
    parser = etree.HTMLParser(encoding="utf-8", remove_comments=True, remove_pis=True, huge_tree=True)
    root = etree.fromstring(text.encode(), parser)
    if fatal := parser.error_log.filter_from_fatals():
        raise Unreadable(f"its HTML cannot be read past line {fatal[0].line}: {fatal[0].message.strip()}")
    if root is None:
        return
    parsed.title = " ".join((root.findtext("head/title") or "").split())
    for element in root.xpath("//*[@hidden or @role='navigation']"):
        element.tag = "template"
    for part in (root, *root.itersiblings()):  # what follows `</html>` is a tree of its own
        etree.strip_elements(part, *_UNSEEN, with_tail=False)
        _Walk(parsed).through(part)


class _Walk:
    def __init__(self, parsed: Parsed) -> None:
        self._parsed = parsed
        self._text: list[str] = []

    def through(self, root: Any) -> None:
        walk = etree.iterwalk(root, events=("start", "end"))
        for event, element in walk:
            if element.tag in _BLOCKS or element.tag == "br":
                self._end_block()
            if event == "end":
                self._text.append(element.tail or "")
            elif self._took_whole(element):
                walk.skip_subtree()
            else:
                self._text.append(
                    f" {element.get('alt', '')} " if element.tag == "img" else element.text or ""
                )
        self._end_block()

    def _took_whole(self, element: Any) -> bool:
        if element.tag in _HEADINGS:
            text = _flat(element).rstrip(" ¶")
            self._parsed.heading(int(element.tag[1]), text)
            self._parsed.title = self._parsed.title or (text if element.tag == "h1" else "")
        elif element.tag == "pre":
            self._parsed.add("".join(element.itertext()))
        elif element.tag == "table" and (rows := _data_rows(element)):
            self._parsed.add(" ".join(_flat(each) for each in element.findall("caption")))
            for cells in rows[1:]:
                self._parsed.add(labelled(rows[0], cells))
            filled = {place for cells in rows[1:] for place, cell in enumerate(cells) if cell}
            self._parsed.add("; ".join(name for at, name in enumerate(rows[0]) if name and at not in filled))
        else:
            return False
        return True

    def _end_block(self) -> None:
        self._parsed.add(" ".join("".join(self._text).split()))
        self._text.clear()


def _data_rows(table: Any) -> list[list[str]]:
    """Its header and then its rows; none if it has no header, as when it only lays a page out."""
    if table.find(".//table") is not None or table.xpath(".//*[@rowspan > 1 or @colspan > 1]"):
        return []
    rows = [row.xpath("td | th") for row in table.iter("tr")]
    if len(rows) < 2 or not rows[0] or any(cell.tag != "th" for cell in rows[0]):
        return []
    parts = [*table.findall("caption"), *(cell for row in rows for cell in row)]
    if sum(map(_letters, parts)) != _letters(table):  # some text is in no cell, and would be lost
        return []
    return [[_flat(cell) for cell in row] for row in rows]


def _letters(element: Any) -> int:
    return sum(map(len, "".join(element.itertext()).split()))


def _flat(element: Any) -> str:
    for inner in element.iterdescendants("br", *_BLOCKS):
        inner.text, inner.tail = f" {inner.text or ''}", f" {inner.tail or ''}"
    return " ".join("".join(element.itertext()).split())
