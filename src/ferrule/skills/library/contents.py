"""The files that make up a skill. They are listed and judged before the first one is copied."""

from __future__ import annotations

import os
import shutil
import stat
from collections.abc import Iterator, Mapping
from pathlib import Path

from ferrule.core.errors import ConfigError
from ferrule.skills.scanning import LITTER
from ferrule.skills.skill_file import FILE_NAME, SkillFile

MAX_BYTES = 50 * 1024 * 1024
MAX_FILES = 2000
MAX_DEPTH = 20
MAX_PATH_BYTES = 1024


def files_of(skill: SkillFile) -> dict[str, Path]:
    """By their names inside the skill. Of its links, only SKILL.md itself may lead out of its folder."""
    files, size = {FILE_NAME: skill.path}, 0
    if skill.folder is None:
        return files
    try:
        for count, (path, status) in enumerate(_walk(skill.folder, (skill.folder.resolve(),), skill.path), 1):
            if stat.S_ISREG(status.st_mode):
                files[name := path.relative_to(skill.folder).as_posix()] = path
                if len(os.fsencode(name)) > MAX_PATH_BYTES:
                    raise ConfigError(f"{path} has a path longer than the limit of {MAX_PATH_BYTES:,} bytes")
                size += status.st_size
            if count > MAX_FILES:
                raise ConfigError(f"{skill.folder} has more than the limit of {MAX_FILES:,} files")
            if size > MAX_BYTES:
                raise ConfigError(f"{skill.folder} is larger than the limit of {MAX_BYTES >> 20} MiB")
    except OSError as error:
        raise ConfigError(f"cannot read {error.filename}: {error.strerror}") from None
    return files


def same(ours: SkillFile, theirs: SkillFile) -> bool:
    if ours.location.resolve() == theirs.location.resolve():
        return True
    try:
        a, b = files_of(ours), files_of(theirs)
        return a.keys() == b.keys() and all(a[name].read_bytes() == b[name].read_bytes() for name in a)
    except (ConfigError, OSError):
        return False


def copy(files: Mapping[str, Path], folder: Path) -> None:
    """Of a file's mode, only whether it can be run is kept."""
    for name, path in files.items():
        (target := folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, target)
        if path.stat().st_mode & stat.S_IXUSR:
            target.chmod(0o755)


def link(skill: SkillFile, folder: Path) -> Path:
    """Makes `folder` the skill, and gives the link. Agents look for folders, so a lone file gets one."""
    if skill.folder:
        folder.symlink_to(skill.folder, target_is_directory=True)
        return folder
    folder.mkdir()
    (folder / FILE_NAME).symlink_to(skill.path)
    return folder / FILE_NAME


def _walk(folder: Path, above: tuple[Path, ...], guide: Path) -> Iterator[tuple[Path, os.stat_result]]:
    if len(above) > MAX_DEPTH:
        raise ConfigError(f"{folder} is deeper than the limit of {MAX_DEPTH} folders")
    for path in sorted(folder.iterdir()):
        if path.name in LITTER or path.name.startswith("._") or path == guide:
            continue
        if not (real := Path(os.path.realpath(path))).is_relative_to(above[0]):
            raise ConfigError(f"{path} is a link that leaves the skill's folder")
        if real not in above and os.path.exists(real):
            yield path, (status := path.stat())
            if stat.S_ISDIR(status.st_mode):
                yield from _walk(path, (*above, real), guide)
