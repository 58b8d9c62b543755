"""Markdown, kept as it is written and divided where its blocks are."""

from __future__ import annotations

import re
from itertools import pairwise

from markdown_it import MarkdownIt

from ferrule.services.knowledge.formats.parsed import Parsed
from ferrule.services.knowledge.formats.text import add_paragraphs

_FRONT_MATTER = re.compile(r"---[ \t]*\n(\w[\w -]*:.*?\n)(?:---|\.\.\.)[ \t]*(?:\n|$)", re.S)
_TITLE = re.compile(r"^title:[ \t]*(.+)$", re.M)


def read(text: str, parsed: Parsed) -> None:
    lines, done = text.split("\n"), 0
    if front := _FRONT_MATTER.match(text):  # its closing line would make a heading of it
        if title := _TITLE.search(front[1]):
            parsed.title = title[1].strip("\"' \t")
        add_paragraphs(parsed, front[1].split("\n"), 2)
        done = front[1].count("\n") + 2
        text = "\n" * done + text[front.end() :]
    # Quotations are read as paragraphs: their own rule takes quadratic time when lines go in and out of one.
    tokens = MarkdownIt("commonmark").disable(["inline", "blockquote"]).parse(text)
    for token, following in pairwise([*tokens, None]):
        if token is None or token.level or not token.map or token.type not in ("heading_open", "fence"):
            continue
        start, end = token.map
        if token.type == "heading_open" and any(line.lstrip().startswith(">") for line in lines[start:end]):
            continue  # a rule under a quotation
        add_paragraphs(parsed, lines[done:start], done + 1)
        if token.type == "fence":
            parsed.add("\n".join(lines[start:end]), lines=(start + 1, end))
        elif following:
            parsed.heading(int(token.tag[1]), following.content, (start + 1, end))
            parsed.title = parsed.title or (following.content if token.tag == "h1" else "")
        done = end
    add_paragraphs(parsed, lines[done:], done + 1)
