"""Turns the output of a plain grep into Matches. Each is checked against its file, so none is a guess."""

from __future__ import annotations

import functools
import glob
import os
import re
import shlex
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from ferrule.tools.shell.document import Document
from ferrule.tools.shell.results import Match

MAX_COMMAND = 20_000

_PROGRAMS = ("grep", "egrep", "fgrep", "rg")
_QUIET = re.compile(r"\s2>\s*/dev/null(?=\s|$)")
# With these, a line of output is not one whole matching line.
_UNFIT = set("oclLABCPzZqb0123456789")
_UNFIT_LONG = """only-matching count count-matches files files-with-matches files-without-match after-context
    before-context context perl-regexp pcre2 null null-data quiet byte-offset json replace vimgrep column
    heading pretty multiline passthru no-line-number"""
_VALUED = {"grep": "efmdD", "rg": "efmdgtTjME"}
_VALUED_LONG = "regexp file max-count include exclude exclude-dir glob iglob type type-not max-depth sort"
# With other arguments, they would cut a line in two or print some other file.
_WHOLE_LINES = re.compile(r"(head|tail)( (-n ?|--lines[= ]|-)[-+]?[0-9]+)?")
_NUMBER = re.compile(r":([0-9]{1,9})(?=:)")
_LONGEST_PATH = 4096
_UNSURE = re.compile(r"[^ -~]+")
_BINARY = re.compile(r"Binary file .* matches$|.*binary file matches")


@dataclass(frozen=True, slots=True)
class Search:
    operands: list[str]
    named: bool | None
    """Whether each line starts with its file's name, if an option says."""

    def matches(self, stdout: str, folder: Path, load: Callable[[str], Document]) -> list[Match] | None:
        """None unless every line is accounted for, in just one way."""

        @functools.lru_cache(maxsize=4)
        def document(name: str) -> Document | None:
            try:
                return load(name)
            except (OSError, ValueError):
                return None

        found, only = [], None if self.named else self._only_file(folder)
        if self.named is False and not only:
            return None
        for line in stdout.split("\n")[:-1]:
            fitting = [
                file.match(number, number)
                for name, number, text in _readings(line, only)
                if os.path.isfile(folder / name)
                and (file := document(name))
                and 0 < number <= len(file.lines)
                and _same(file.lines[number - 1], text)
            ]
            if len(fitting) > 1 or not (fitting or _BINARY.match(line)):
                return None
            found += fitting
        return found

    def _only_file(self, folder: Path) -> str | None:
        """Given one file, grep leaves its name out."""
        if len(self.operands) != 1:
            return None
        if (folder / self.operands[0]).is_file():
            return self.operands[0]
        names = list(islice(glob.iglob(self.operands[0], root_dir=folder), 2))
        return names[0] if len(names) == 1 and (folder / names[0]).is_file() else None


def search_in(command: str) -> Search | None:
    """The search that the command is, if it is a plain one that shows line numbers."""
    if len(command) > MAX_COMMAND or ("grep" not in command and "rg" not in command):
        return None
    if not (stages := _pipeline(command)):
        return None
    (program, *words), *filters = stages
    if (program := Path(program).name) not in _PROGRAMS or not all(map(_keeps_lines, filters)):
        return None
    flags, operands = _options(words, _VALUED["rg" if program == "rg" else "grep"])
    unfit = _UNFIT | set(_UNFIT_LONG.split()) | (set("rUpN") if program == "rg" else set())
    if flags & unfit or not flags & {"n", "line-number"}:
        return None
    named = bool(flags & {"H", "with-filename"})
    bare = bool(flags & {"I" if program == "rg" else "h", "no-filename"})
    if named and bare:
        return None
    files = operands if flags & {"e", "f", "regexp", "file"} else operands[1:]
    return Search(files, named if named or bare else None)


def _keeps_lines(stage: list[str]) -> bool:
    return bool(_WHOLE_LINES.fullmatch(" ".join(stage)))


def _pipeline(command: str) -> list[list[str]] | None:
    """The words of each stage, after any `cd x &&`."""
    pieces = re.findall(
        r"""(?:[^\s'"\\|&;<>()`]|\\.|'[^']*'|"(?:[^"\\]|\\.)*")+|&&|[^ \t]""", _QUIET.sub("", command).strip()
    )
    while pieces[:1] == ["cd"] and pieces[2:3] == ["&&"]:
        del pieces[:3]
    stages: list[list[str]] = [[]]
    for piece in pieces:
        if piece == "|":
            stages.append([])
        elif piece == "&&" or piece in "&;<>()`'\"\\" or piece.isspace():
            return None
        else:
            stages[-1] += shlex.split(piece)
    return stages if all(stages) else None


def _options(words: list[str], valued: str) -> tuple[set[str], list[str]]:
    flags: set[str] = set()
    operands: list[str] = []
    rest = iter(words)
    for word in rest:
        if word == "--":
            operands += rest
        elif word.startswith("--"):
            flags.add(word[2:].partition("=")[0])
            if word[2:] in _VALUED_LONG.split():
                next(rest, None)
        elif word.startswith("-"):
            for position, letter in enumerate(word[1:], 2):
                flags.add(letter)
                if letter in valued:
                    if position == len(word):
                        next(rest, None)
                    break
        else:
            operands.append(word)
    return flags, operands


def _readings(line: str, only: str | None) -> Iterator[tuple[str, int, str]]:
    """A file's name may hold colons too."""
    if only:
        if bare := _NUMBER.match(f":{line}"):
            yield only, int(bare[1]), line[bare.end() :]
        if not line.startswith(f"{only}:"):  # BSD's `grep -r` names even one file
            return
    for each in _NUMBER.finditer(line, 0, _LONGEST_PATH):
        yield line[: each.start()], int(each[1]), line[each.end() + 1 :]


def _same(line: str, printed: str) -> bool:
    """grep prints bytes, so the two may differ in endings, a byte order mark and the encoding."""
    return _UNSURE.sub("", line) == _UNSURE.sub("", printed)
