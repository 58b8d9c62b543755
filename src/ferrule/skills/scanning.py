"""Finds the skills under a folder. A file is read again only when it has changed."""

from __future__ import annotations

import os
import threading
import time
from collections import deque
from dataclasses import dataclass
from pathlib import Path

from ferrule.core.errors import ConfigError
from ferrule.skills.skill_file import FILE_NAME, SkillFile, file_in, read_file, read_skill

MAX_DEPTH = 6
MAX_FOLDERS = 50_000
MAX_REMEMBERED_SCANS = 64
LITTER = frozenset(
    {".git", ".hg", ".svn", ".venv", "node_modules", "__pycache__", "__MACOSX", ".DS_Store", "Thumbs.db"}
)
_ABOUT_THE_FOLDER = frozenset(
    {"readme", "license", "licence", "changelog", "contributing", "code_of_conduct", "agents", "claude"}
)
# File times are coarse: a second write within one tick of the clock would leave the same stamp.
_SETTLED_NS = 50_000_000

_Memory = dict[str, tuple[tuple[int, ...], SkillFile]]
_memories: dict[str, _Memory] = {}
_remembering = threading.Lock()


@dataclass(frozen=True, slots=True)
class Problem:
    path: str
    message: str
    """Complete by itself: it names the path."""


@dataclass(frozen=True, slots=True)
class Scan:
    skills: tuple[SkillFile, ...] = ()
    """Each file once. Two files may declare the same name."""
    problems: tuple[Problem, ...] = ()
    """What could not be read."""


def scan_folder(folder: str | os.PathLike[str], *, plain_files: bool = True) -> Scan:
    """Every folder under it that has a SKILL.md, and the markdown files directly in it. Links are followed.

    Args:
        plain_files: Whether such a markdown file counts when its front matter has no description.
    """
    root = os.path.abspath(os.path.expanduser(folder))
    if not os.path.lexists(root):
        return Scan()
    walk = _Walk(_memories.get(root, {}))
    walk.run(root)
    with _remembering:
        _memories.pop(root, None)
        _memories[root] = walk.memory
        if len(_memories) > MAX_REMEMBERED_SCANS:
            del _memories[next(iter(_memories))]
    skills = (s for s in walk.skills if plain_files or s.folder or "description" in s.front_matter)
    return Scan(tuple(skills), tuple(walk.problems))


def find_skills(path: Path) -> Scan:
    """Whatever the path holds: a markdown file, a skill's folder, or a tree of them."""
    try:
        if not os.path.isdir(path) or file_in(str(path)):
            return Scan((read_skill(path),))
    except ConfigError as error:
        return Scan(problems=(Problem(str(path), str(error)),))
    return scan_folder(path, plain_files=False)


class _Walk:
    def __init__(self, earlier: _Memory) -> None:
        self.skills: list[SkillFile] = []
        self.problems: list[Problem] = []
        self.memory: _Memory = {}
        self._earlier = earlier
        self._seen: set[tuple[int, int] | str] = set()
        self._settled = time.time_ns() - _SETTLED_NS

    def run(self, root: str) -> None:
        waiting, entered = deque([(root, 0)]), 0
        while waiting:
            folder, depth = waiting.popleft()
            if (entered := entered + 1) > MAX_FOLDERS:
                self._report(root, f"{root} has over {MAX_FOLDERS:,} folders; the rest were not searched")
                return
            for entry in self._entries(folder):
                try:
                    if entry.is_dir():
                        if not self._take_folder(entry.path) and depth + 1 < MAX_DEPTH:
                            waiting.append((entry.path, depth + 1))
                    elif entry.is_symlink() and not entry.is_file():
                        self._report_link(entry.path)
                    elif depth == 0 and _is_markdown(entry.name):
                        self._take(entry.path, None, entry.stat())
                except OSError as error:
                    self._report(entry.path, f"cannot read {entry.path}: {error.strerror}")
                except ConfigError as error:
                    self._report(entry.path, str(error))

    def _entries(self, folder: str) -> list[os.DirEntry[str]]:
        """Links come last, so that a skill is known by its own place rather than by a link to it."""
        try:
            if (real := os.path.realpath(folder)) in self._seen:
                return []
            self._seen.add(real)
            with os.scandir(folder) as entries:
                kept = [entry for entry in entries if entry.name not in LITTER]
        except OSError as error:
            self._report(folder, f"cannot read {folder}: {error.strerror}")
            return []
        return sorted(kept, key=lambda entry: (entry.is_symlink(), entry.name))

    def _take_folder(self, folder: str) -> bool:
        file = f"{folder}{os.sep}{FILE_NAME}"
        try:
            status = os.stat(file)
        except OSError:
            if not (found := file_in(folder)):
                return False
            if os.path.islink(found) and not os.path.exists(found):
                self._report_link(found)
                return True
            file, status = found, os.stat(found)
        self._take(file, folder, status)
        return True

    def _take(self, file: str, folder: str | None, status: os.stat_result) -> None:
        identity = status.st_dev, status.st_ino
        # Hard links are separate skills: tools that save space make them of equal files.
        key = identity if status.st_nlink == 1 else os.path.realpath(file)
        if key in self._seen:
            return
        self._seen.add(key)
        stamp = (*identity, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        known = self._earlier.get(file)
        if not known or known[0] != stamp:
            path = Path(file)
            known = stamp, read_file(path, path.parent if folder else None)
        if status.st_ctime_ns < self._settled:
            self.memory[file] = known
        self.skills.append(known[1])

    def _report_link(self, path: str) -> None:
        self._report(path, f"{path} is a dangling link, to {os.readlink(path)}")

    def _report(self, path: str, message: str) -> None:
        self.problems.append(Problem(path, message))


def _is_markdown(name: str) -> bool:
    lower = name.lower()
    hidden = lower.startswith((".", "~"))
    return (
        lower.endswith((".md", ".markdown")) and not hidden and lower.split(".")[0] not in _ABOUT_THE_FOLDER
    )
