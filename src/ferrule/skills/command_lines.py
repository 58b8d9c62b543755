"""Whether a line of bash is one plain command that an entry of `allowed-tools` lets through.

Only a small part of bash's grammar is accepted, so whatever is not understood here is refused.
"""

from __future__ import annotations

import re
import shlex
from collections.abc import Sequence
from fnmatch import fnmatchcase

MAX_CHARS = 100_000

_QUOTED = r"""'[^']*+'|"(?:[^"$`\\]|\\[^\n])*+"|\\[^\n]"""
# A word that starts with `#` begins a comment, in which quotes mean nothing.
_WORD = rf"""(?!#)(?:[^\s\x00-\x1f;&|<>()$`'"\\]++|{_QUOTED})++"""
_PLAIN = re.compile(rf"{_WORD}(?:[ \t]++{_WORD})*+")
_ACTIONS = {
    "find": ("-exec", "-ok", "-delete", "-fprint", "-fls"),
    "rg": ("--pre", "--hostname-bin"),
}
"""The options with which a search runs a program, or writes."""


def words_of(line: str) -> list[str] | None:
    """None unless it is one command: no list, pipe, redirection, substitution, variable or comment."""
    line = line.strip(" \t\n")
    return shlex.split(line) if len(line) <= MAX_CHARS and _PLAIN.fullmatch(line) else None


def fits(pattern: str, words: Sequence[str]) -> bool:
    """`git:*` and `git *` are git with any arguments, or none. Elsewhere `*` is any text."""
    if pattern.endswith(":*"):
        stem = pattern.removesuffix(":*")
        return fits(f"{stem} *", words) or (" " in stem.strip() and _matches(pattern, words))
    return _matches(pattern, words) or (pattern.endswith(" *") and _matches(pattern[:-2], words))


def _matches(pattern: str, words: Sequence[str]) -> bool:
    try:
        wanted = "\0".join(shlex.split(pattern))
    except ValueError:
        return False
    return fnmatchcase("\0".join(words), re.sub(r"([?[])", r"[\1]", wanted))


def only_looks(line: str, programs: Sequence[str]) -> bool:
    """Whether it is one of these programs, with no option that makes it act."""
    if not (words := words_of(line)) or words[0] not in programs:
        return False
    if actions := _ACTIONS.get(words[0]):
        expands = re.search(r"[*?[{]", re.sub(_QUOTED, "", line))  # into an option, perhaps
        return not expands and not any(word.startswith(actions) for word in words)
    return True
