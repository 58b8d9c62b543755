"""Lints a skill against the Agent Skills specification (agentskills.io/specification).

What the specification requires gives an error, and what it recommends gives a warning.
"""

from __future__ import annotations

import os
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from ferrule.core.errors import NotFound, nearest
from ferrule.skills.front_matter import NOT_YAML
from ferrule.skills.library.library import Library
from ferrule.skills.scanning import Scan, find_skills
from ferrule.skills.skill_file import FILE_NAME, NO_FRONT_MATTER, SkillFile

LENGTHS = {"name": 64, "description": 1024, "compatibility": 500}
MAX_LINES = 500
SPECIFIED = ("name", "description", "license", "compatibility", "metadata", "allowed-tools")
ALSO_READ = ("user-invocable", "argument-hint", "disable-model-invocation")
CLAUDE_CODES = ("model", "effort", "context", "agent", "hooks")

_CODE = re.compile(r"^ *```.*?(?:^ *```|\Z)|`[^`\n]*`", re.M | re.S)
_LINK = re.compile(r"\]\((?![\w+.-]+:|[#/<])([^()\s#?]+)[^()\n]{0,500}\)")


@dataclass(frozen=True, slots=True, kw_only=True)
class Checked:
    name: str
    path: str
    errors: tuple[str, ...]
    warnings: tuple[str, ...] = ()


def check(library: Library, targets: Sequence[str] = ()) -> list[Checked]:
    """A target is a path if there is one like it, and otherwise a name or a glob. With none: the library."""
    everything = () if targets else [each.skill for each in library.list()]
    scans = [_scan(library, each) for each in targets] or [Scan(tuple(everything), tuple(library.problems()))]
    unread = (problem for scan in scans for problem in scan.problems)
    return [
        *(check_skill(skill) for scan in scans for skill in scan.skills),
        *(
            Checked(name=os.path.basename(each.path), path=each.path, errors=(each.message,))
            for each in unread
        ),
    ]


def check_skill(skill: SkillFile) -> Checked:
    errors, warnings = tuple(_errors(skill)), tuple(_warnings(skill))
    return Checked(name=skill.name, path=str(skill.path), errors=errors, warnings=warnings)


def _scan(library: Library, target: str) -> Scan:
    path = Path(os.path.abspath(os.path.expanduser(target)))
    scan = find_skills(path) if os.path.exists(path) else Scan()
    if scan.skills or scan.problems:
        return scan
    if os.sep in target or target.startswith("."):
        raise NotFound(f"there is no skill at {path}")
    return Scan(tuple(each.skill for each in library.select([target])))


def _errors(skill: SkillFile) -> Iterator[str]:
    values = skill.front_matter
    if skill.path.name != FILE_NAME:
        yield f"the file must be named {FILE_NAME}, in a folder of its own"
    if any(warning.startswith(NO_FRONT_MATTER) for warning in skill.warnings):
        yield "the file must start with front matter that gives a name and a description"
        return
    yield from (warning for warning in skill.warnings if warning.startswith(NOT_YAML))
    for key, most in LENGTHS.items():
        if key not in values:
            yield from () if key == "compatibility" else (f"{key} is required",)
        elif not 0 < (length := len(values[key].strip())) <= most:
            yield f"{key} must have 1 to {most:,} characters, and has {length:,}"
    if name := unicodedata.normalize("NFKC", values.get("name", "").strip()):
        if name != name.lower() or not all(word.isalnum() for word in name.split("-")):
            yield f"name must be lower-case letters and digits with single hyphens between, not {name[:80]!r}"
        if skill.folder and name != unicodedata.normalize("NFKC", skill.folder.name):
            yield f"name must be that of its folder, {skill.folder.name}, not {name[:80]!r}"
    metadata = values.get("metadata") or {}
    if not isinstance(metadata, dict) or not all(isinstance(value, str) for value in metadata.values()):
        yield "metadata must be a map from text to text"


def _warnings(skill: SkillFile) -> Iterator[str]:
    values = skill.front_matter
    yield from (each for each in skill.warnings if each.startswith(("user-invocable", "YAML takes")))
    for key in values:
        if key in CLAUDE_CODES:
            yield f"{key} is not a key of the specification; Claude Code reads it, and ferrule does not"
        elif key not in SPECIFIED + ALSO_READ:
            hint = nearest(key.lower(), SPECIFIED + ALSO_READ) or "; it could go under metadata"
            yield f"{key[:60]} is not a key of the specification{hint}"
    tools = values.get("allowed-tools", "")
    if not isinstance(tools, str) or "," in re.sub(r"\([^()]*\)", "", tools):
        yield "allowed-tools should be one line of names with spaces between"
    if not values.get("name", "").isascii():
        yield "some agents take only a-z, 0-9 and hyphens in a name"
    if not skill.body:
        yield "there are no instructions after the front matter"
    if (lines := skill.body.count("\n") + 1) >= MAX_LINES:
        yield f"the body has {lines:,} lines; keep it under {MAX_LINES} by moving detail into other files"
    for link in dict.fromkeys(_LINK.findall(_CODE.sub("", skill.body))):
        if os.path.normpath(unquote(link)).split(os.sep)[0] == "..":
            yield f"the link to {link[:200]} leaves the skill's folder"
        elif not os.path.exists(skill.path.parent / unquote(link)):
            yield f"the link to {link[:200]} leads to no file"
