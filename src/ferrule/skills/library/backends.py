"""Where other agents keep their skills, and what is there."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from ferrule.core.errors import NotFound
from ferrule.skills.library import contents
from ferrule.skills.library.library import Library
from ferrule.skills.scanning import find_skills

_NAMED = "agents claude codebuddy cursor gemini goose kimi nomi opencode qwen vibe windsurf"
FOLDERS = {
    **{backend: (f".{backend}/skills",) for backend in _NAMED.split()},
    "codex": (".codex/skills", ".agents/skills"),  # its older versions read the first
    "copilot": (".github/skills",),
    "droid": (".factory/skills",),
}
"""Inside a workspace."""
DEFAULT_BACKENDS = ("agents", "claude")
"""Between them, these reach nearly every agent."""
_ONLY_IN_THE_HOME = {
    "copilot": ".copilot/skills",
    "opencode": ".config/opencode/skills",
    "windsurf": ".codeium/windsurf/skills",
}
CODEX_SYSTEM = Path("/etc/codex/skills")


@dataclass(frozen=True, slots=True, kw_only=True)
class Found:
    name: str
    description: str
    path: str
    backend: str | None
    status: Literal["new", "installed", "differs", "unreadable"]
    """`differs`: the library has another skill of that name."""
    error: str | None = None


def discover(library: Library, folder: Path | None = None) -> list[Found]:
    """The skills under one folder, or in those of other agents. One that is linked about is listed once."""
    if folder and not os.path.exists(folder):
        raise NotFound(f"there is no folder {folder}")
    ours = {each.name: each.skill for each in library.list()}
    found: dict[str, Found] = {}
    places: list[tuple[str | None, Path]] = [(None, folder)] if folder else [*_places(library.project)]
    for backend, place in places:
        scan = find_skills(place)
        for skill in scan.skills:
            known = ours.get(skill.name)
            entry = Found(
                name=skill.name,
                description=skill.description,
                path=str(skill.location),
                backend=backend,
                status="new" if not known else "installed" if contents.same(known, skill) else "differs",
            )
            found.setdefault(os.path.realpath(skill.path), entry)
        for problem in scan.problems:
            name, path, error = os.path.basename(problem.path), problem.path, problem.message
            entry = Found(
                name=name, description="", path=path, backend=backend, status="unreadable", error=error
            )
            found.setdefault(path, entry)
    return list(found.values())


def _places(project: Path | None) -> Iterator[tuple[str, Path]]:
    home = Path.home()
    roots = [*(_up_to_the_repository(project) if project else ()), home]
    places = [(backend, root / folders[0]) for root in roots for backend, folders in FOLDERS.items()]
    places += [(backend, home / folder) for backend, folder in _ONLY_IN_THE_HOME.items()]
    for backend, variable in (("claude", "CLAUDE_CONFIG_DIR"), ("codex", "CODEX_HOME")):
        if moved := os.environ.get(variable):
            places.append((backend, Path(moved, "skills")))
    return ((backend, place) for backend, place in [*places, ("codex", CODEX_SYSTEM)] if os.path.isdir(place))


def _up_to_the_repository(project: Path) -> list[Path]:
    folders = [project, *project.parents]
    return folders[: next((n for n, each in enumerate(folders) if os.path.exists(each / ".git")), 0) + 1]
