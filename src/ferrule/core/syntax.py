"""Parses Python from any thread."""

from __future__ import annotations

import ast
from contextlib import suppress
from typing import Any

_RETRIES = 10


def parse(source: str, filename: str = "<unknown>", mode: str = "exec") -> Any:
    """`ast.parse`, which before Python 3.11.8 fails if another thread parses during a garbage collection."""
    for _ in range(_RETRIES):
        with suppress(SystemError):
            return ast.parse(source, filename, mode)
    return ast.parse(source, filename, mode)
