"""Tagging and removing."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ferrule.core.errors import ConfigError, Conflict, NotFound
from ferrule.skills.library import workspaces
from ferrule.skills.library.library import Installed, Library
from ferrule.skills.library.shelf import Shelf
from ferrule.skills.scanning import scan_folder
from ferrule.skills.skill_file import SkillFile, one_line, slug


@dataclass(frozen=True, slots=True, kw_only=True)
class Removed:
    name: str
    path: str
    unlinked: tuple[str, ...]
    """The links to it that `materialize` had made."""


def tag(
    library: Library, name: str, audience: Sequence[str] | None, scenario: Sequence[str] | None
) -> Installed:
    """Tags are kept beside the skills, so that any skill can have them and no SKILL.md is rewritten."""
    with library.shelf.changing():
        name, tags = library.get(name).name, library.shelf.read("tags")
        for kind, given in (("audience", audience), ("scenario", scenario)):
            if given is not None:
                tags.setdefault(name, {})[kind] = list(dict.fromkeys(filter(None, map(one_line, given))))
        library.shelf.write("tags", tags)
    return library.get(name)


def remove(library: Library, name: str) -> Removed:
    """Of a linked skill only the link goes. An entry that cannot be read is removed by its file's name."""
    shelf = library.shelf
    with shelf.changing() as scratch:
        scan = scan_folder(shelf.custom)
        broken = (Path(problem.path) for problem in scan.problems)
        entries = {part for path in broken for part in (path, path.parent) if part.parent == shelf.custom}
        if skill := next((each for each in scan.skills if each.name == slug(name) and "/" not in name), None):
            name, entry = skill.name, own_entry(shelf, skill)
        elif (entry := shelf.custom / name) not in entries or any(
            each.path.is_relative_to(entry) for each in scan.skills
        ):
            raise _not_custom(library, name)
        tags = shelf.read("tags")
        unlinked = workspaces.unlink_everywhere(shelf, entry)
        entry.rename(scratch / "removed")
        if name in tags and all(each.name != name for each in library.list()):
            shelf.write("tags", {other: kept for other, kept in tags.items() if other != name})
    return Removed(name=name, path=str(entry), unlinked=tuple(unlinked))


def own_entry(shelf: Shelf, skill: SkillFile) -> Path:
    """What may be deleted for a custom skill. Whatever lies behind a link is somebody's original."""
    for above in skill.location.parents:
        if above == shelf.custom:
            break
        if os.path.islink(above):
            raise ConfigError(f"{skill.name} comes through the link {above}; change it at its source")
    return skill.location


def _not_custom(library: Library, name: str) -> Conflict | NotFound:
    try:
        found = library.get(name)
    except NotFound as error:
        return error
    advice = {
        "builtin": "is builtin; import a skill of that name to override it",
        "extension": f"belongs to the extension {found.extension}; uninstall that",
    }.get(found.source, f"belongs to the project; delete {found.skill.location}")
    return Conflict(f"only a custom skill can be removed, and {found.name} {advice}")
