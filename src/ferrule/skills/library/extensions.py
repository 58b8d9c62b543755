"""Skills that extensions bring: folders with a manifest, and installed packages with an entry point."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from ferrule.core.errors import ConfigError
from ferrule.core.response import describe
from ferrule.core.texts import read_text
from ferrule.skills.scanning import Problem, Scan, find_skills
from ferrule.skills.skill_file import SkillFile, checked_name, one_line, read_skill

ENTRY_POINTS = "ferrule.skills"
MANIFESTS = ("ferrule-extension.json", "nomi-extension.json")
MAX_MANIFEST_BYTES = 1024 * 1024
RESERVED_PREFIXES = ("ferrule-", "nomi-", "internal-", "builtin-", "system-")


def from_manifests(folder: Path) -> Iterator[tuple[str, Scan]]:
    """Each extension in the folder, by name. A manifest's `lifecycle` hooks are never run."""
    for name in sorted(os.listdir(folder)) if os.path.isdir(folder) else ():
        if path := next(filter(os.path.isfile, (folder / name / each for each in MANIFESTS)), None):
            try:
                yield _extension(path)
            except ConfigError as error:
                yield name, Scan(problems=(Problem(str(path), str(error)),))
        elif os.path.isdir(stray := folder / name) and not name.startswith((".", "_")):
            message = f"{stray} is left out: it has no {MANIFESTS[0]}"
            yield name, Scan(problems=(Problem(str(stray), message),))


def from_packages() -> Iterator[tuple[str, Scan]]:
    # Installing a package changes the folder that it goes into.
    sites = (each for each in sys.path if each and os.path.isdir(each))
    for name, found in _packages(tuple((site, os.stat(site).st_mtime_ns) for site in sites)):
        yield name, find_skills(found) if isinstance(found, Path) else Scan(problems=(found,))


def _extension(path: Path) -> tuple[str, Scan]:
    try:
        manifest = json.loads(read_text(path, MAX_MANIFEST_BYTES))
    except (json.JSONDecodeError, RecursionError) as error:
        raise ConfigError(f"{path} is not valid JSON: {error}") from None
    for key in ("name", "version"):
        if not (isinstance(manifest, dict) and isinstance(manifest.get(key), str) and manifest[key]):
            raise ConfigError(f"{path} needs a {key}, as text")
    if manifest["name"].lower().startswith(RESERVED_PREFIXES):
        raise ConfigError(f"{path}: a name may not start with {', '.join(RESERVED_PREFIXES)}")
    contributes = manifest.get("contributes", {})
    listed = contributes.get("skills", []) if isinstance(contributes, dict) else None
    if not isinstance(listed, list):
        raise ConfigError(f"{path}: contributes.skills must be a list")
    skills, problems = [], []
    for number, entry in enumerate(listed, 1):
        try:
            skills.append(_contributed(path.parent, entry))
        except ValueError as error:
            problems.append(Problem(str(path), f"{path}, skill {number}: {error}"))
    return manifest["name"], Scan(tuple(skills), tuple(problems))


def _contributed(folder: Path, entry: Any) -> SkillFile:
    """The manifest's name and description win over the file's."""
    if not (isinstance(entry, dict) and isinstance(entry.get("path"), str)):
        raise ValueError("it needs a path")
    path, root = folder / entry["path"].replace("\\", "/"), os.path.realpath(folder)
    inside = Path(os.path.realpath(path)).is_relative_to(root)
    if not inside or not (skill := read_skill(path)).path.resolve().is_relative_to(root):
        raise ValueError(f"the path {entry['path'][:200]} leaves the extension's folder")
    return replace(
        skill,
        name=checked_name(str(entry.get("name") or skill.name)),
        description=one_line(str(entry.get("description") or skill.description)),
        warnings=skill.warnings if skill.front_matter or not entry.get("name") else (),
    )


@lru_cache(maxsize=1)
def _packages(sites: object) -> list[tuple[str, Path | Problem]]:
    from importlib.metadata import entry_points

    found: list[tuple[str, Path | Problem]] = []
    for point in sorted(entry_points(group=ENTRY_POINTS), key=lambda point: point.name):
        try:
            found.append((point.name, _folder_of(point)))
        except Exception as error:
            message = f"the entry point {point.name} = {point.value} gives no folder: {describe(error)}"
            found.append((point.name, Problem(point.value, message)))
    return found


def _folder_of(point: Any) -> Path:
    """`package.folder` is found without importing it. `module:name` is a path, or a function for one."""
    from importlib.util import find_spec

    if point.attr:
        value = point.load()
        return Path(value() if callable(value) else value)
    top, *rest = point.module.split(".")
    spec = find_spec(top)
    for place in (spec and spec.submodule_search_locations) or ():
        if (folder := Path(place, *rest)).is_dir():
            return folder
    raise ConfigError(f"there is no package {point.module}")
