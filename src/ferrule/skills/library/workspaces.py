"""Links skills into a workspace for other agents, and takes back exactly what it made.

The record of that is kept in the home, where nothing that is checked out into a workspace can add to it.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, Literal

from ferrule.core.errors import ConfigError, NotFound, nearest
from ferrule.skills.library import contents
from ferrule.skills.library.backends import DEFAULT_BACKENDS, FOLDERS
from ferrule.skills.library.shelf import Shelf
from ferrule.skills.skill_file import FILE_NAME, SkillFile

Status = Literal["linked", "unchanged", "removed", "kept"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Link:
    name: str
    path: str
    source_path: str
    status: Status
    """`kept`: something that ferrule did not make is there, and was left alone."""


def materialize(
    shelf: Shelf, skills: Sequence[SkillFile], workspace: Path, backends: Sequence[str] = ()
) -> list[Link]:
    if not os.path.isdir(workspace):
        raise NotFound(f"there is no folder {workspace}")
    root, folders = workspace.resolve(), _folders(workspace, backends or DEFAULT_BACKENDS)
    for folder in folders:
        if not folder.is_relative_to(root):
            raise ConfigError(f"a link leads out of {root} to {folder}, so nothing was linked")
        if not os.path.isdir(blocker := next(filter(os.path.lexists, (folder, *folder.parents)))):
            raise ConfigError(f"{blocker} is not a folder, so nothing was linked")
    with shelf.changing(), _records(shelf) as records:
        made = _Made(records.setdefault(str(root), {}))
        return [made.link(skill, folder / skill.name) for folder in folders for skill in skills]


def undo(
    shelf: Shelf, workspace: Path, names: Sequence[str] = (), backends: Sequence[str] = ()
) -> list[Link]:
    """Takes back the links for these names or globs, and these backends. With none, all of them."""
    folders = _folders(workspace, backends)
    with shelf.changing(), _records(shelf) as records:
        made = _Made(records.get(os.path.realpath(workspace), {}))
        chosen = (
            place
            for place in map(Path, made.links)
            if (not folders or place.parent in folders)
            and (not names or any(fnmatchcase(place.name, name.lower()) for name in names))
        )
        return made.unlink(chosen)


def unlink_everywhere(shelf: Shelf, location: Path) -> list[str]:
    """For a skill that is leaving the library. Inside `Shelf.changing`."""
    links = []
    with _records(shelf) as records:
        for made in map(_Made, records.values()):
            links += made.unlink(Path(place) for place, to in made.links.items() if to == str(location))
    return [link.path for link in links if link.status == "removed"]


def _folders(workspace: Path, backends: Sequence[str]) -> list[Path]:
    for backend in backends:
        if backend not in FOLDERS and backend != "all":
            known = nearest(backend, FOLDERS) or f"; choose from {', '.join(sorted(FOLDERS))}, or all"
            raise ConfigError(f"there is no backend {backend[:60]}{known}")
    inside = (folder for each in (FOLDERS if "all" in backends else backends) for folder in FOLDERS[each])
    return list(dict.fromkeys(Path(os.path.realpath(workspace / folder)) for folder in inside))


@contextmanager
def _records(shelf: Shelf) -> Iterator[dict[str, Any]]:
    """Saved after a failure too, so that what was made up to then can be undone."""
    records = shelf.read("materialized")
    try:
        yield records
    except OSError as error:
        raise ConfigError(f"cannot change {error.filename2 or error.filename}: {error.strerror}") from None
    finally:
        shelf.write("materialized", {root: made for root, made in records.items() if any(made.values())})


class _Made:
    """The links and folders that ferrule made in one workspace."""

    def __init__(self, record: dict[str, Any]) -> None:
        self.links: dict[str, str] = record.setdefault("links", {})
        self._folders: list[str] = record.setdefault("folders", [])

    def link(self, skill: SkillFile, place: Path) -> Link:
        source = str(skill.location)
        if self._own_link(place) and self.links[str(place)] != source:
            self.unlink([place])  # another skill goes by this name now
        status: Status
        if os.path.lexists(place):
            there = os.path.realpath(place / (skill.path.name if skill.folder else FILE_NAME))
            status = "unchanged" if there == os.path.realpath(skill.path) else "kept"
        else:
            for folder in reversed([each for each in place.parents if not each.exists()]):
                folder.mkdir()
                self._folders.append(str(folder))
            if contents.link(skill, place) != place:
                self._folders.append(str(place))
            self.links[str(place)], status = source, "linked"
        return Link(name=skill.name, path=str(place), source_path=source, status=status)

    def unlink(self, places: Iterable[Path]) -> list[Link]:
        results = []
        for place in list(places):
            if link := self._own_link(place):
                link.unlink()
            status: Status = "removed" if link or not os.path.lexists(place) else "kept"
            source = self.links.pop(str(place))
            results.append(Link(name=place.name, path=str(place), source_path=source, status=status))
        for folder in sorted(set(self._folders), reverse=True):
            with suppress(OSError):  # it holds something
                os.rmdir(folder)
        self._folders[:] = filter(os.path.isdir, self._folders)
        return results

    def _own_link(self, place: Path) -> Path | None:
        """The link that was made for this place, if it is still as it was made."""
        link = place if place.is_symlink() else place / FILE_NAME
        return link if os.path.islink(link) and os.readlink(link) == self.links.get(str(place)) else None
