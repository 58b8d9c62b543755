"""Writes skills out, to a folder or a zip. Nothing that is there is overwritten."""

from __future__ import annotations

import os
import shutil
import zipfile
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from ferrule.core.errors import ConfigError, Conflict
from ferrule.skills.library import contents
from ferrule.skills.skill_file import SkillFile


@dataclass(frozen=True, slots=True)
class Exported:
    name: str
    path: str


def export_skills(skills: Sequence[SkillFile], target: Path, *, link: bool = False) -> list[Exported]:
    """All of them, or none."""
    zipped = target.suffix.lower() in (".zip", ".skill")
    if zipped and link:
        raise ConfigError("a zip cannot hold links to skills; name a folder")
    places = [target if zipped else target / skill.name for skill in skills]
    if taken := next(filter(os.path.lexists, places), None):
        raise Conflict(f"{taken} already exists, so nothing was exported")
    files = [{} if link else contents.files_of(skill) for skill in skills]
    try:
        with ExitStack() as undo:
            (target.parent if zipped else target).mkdir(parents=True, exist_ok=True)
            if zipped:
                with zipfile.ZipFile(target, "x", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
                    undo.callback(target.unlink)
                    for skill, own in zip(skills, files, strict=True):
                        for name, path in own.items():
                            archive.write(path, f"{skill.name}/{name}")
            else:
                for skill, own, place in zip(skills, files, places, strict=True):
                    if link:
                        contents.link(skill, place)
                    else:
                        place.mkdir()
                    undo.callback(os.unlink if place.is_symlink() else shutil.rmtree, place)
                    contents.copy(own, place)
            undo.pop_all()
    except OSError as error:
        raise ConfigError(f"cannot export to {target}: {error.strerror}") from None
    return [Exported(skill.name, str(place)) for skill, place in zip(skills, places, strict=True)]
