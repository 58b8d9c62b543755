"""Markdown from models, tools and skills. It can add no HTML, load nothing, and link only to the web."""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING

from markupsafe import Markup

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

MAX_MARKDOWN = 100_000
"""Characters. Anything longer is shown as plain text, which costs nothing to parse."""


@cache
def parser() -> MarkdownIt:
    from markdown_it import MarkdownIt

    class WebLinksOnly(MarkdownIt):
        def validateLink(self, url: str) -> bool:
            return url.lower().startswith(("https://", "http://", "mailto:"))

    return WebLinksOnly("commonmark", {"html": False}).enable(["table", "strikethrough"]).disable("image")


def markdown(text: str) -> Markup:
    if len(text) > MAX_MARKDOWN:
        return Markup('<pre class="code">{}</pre>').format(text)
    tokens = parser().parse(text)
    for token in tokens:
        token.attrs.pop("style", None)  # a column's alignment, which the content security policy refuses
        if token.type in ("heading_open", "heading_close"):
            token.tag = f"h{min(int(token.tag[1]) + 2, 6)}"  # below the page's own headings
        for inner in token.children or ():
            if inner.type == "link_open":
                inner.attrs |= {"rel": "noopener noreferrer nofollow", "target": "_blank"}
    return Markup(f'<div class="prose">{parser().renderer.render(tokens, parser().options, {})}</div>')
