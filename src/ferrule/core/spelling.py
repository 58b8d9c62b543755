"""What Python code calls a tool that somebody else named."""

from __future__ import annotations

import keyword
import re


def identifier(name: str) -> str:
    word = re.sub(r"\W", "_", name, flags=re.ASCII)
    return word if word[:1].isalpha() else f"tool_{word.lstrip('_')}"


def is_reserved(name: str) -> bool:
    return keyword.iskeyword(name) or name == "close"


def spellings(tool: str) -> set[str]:
    """The names by which a person may mean it: its server's, and its method's."""
    method = identifier(tool)
    return {tool, tool.replace("-", "_"), method + "_" * is_reserved(method)}
