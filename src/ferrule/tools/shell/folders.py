"""Where a shell may read and write. Its commands are held to that by the jail, and its file methods here."""

from __future__ import annotations

import logging
import os
import sys
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from functools import cached_property
from pathlib import Path

from ferrule.core.errors import ConfigError
from ferrule.sandbox.jail import Jail, jail_status, toolchains
from ferrule.tools.shell.files import Entry, entry_at

log = logging.getLogger("ferrule")

Folder = str | os.PathLike[str]

OWN_CODE = "a command could change the code or policy that the next run loads, outside the jail"
_PROJECT_CODE = ("tools", "domains", "skills")
_warned: set[str] = set()


class Folders:
    def __init__(self, root: Folder, read: Iterable[Folder], write: Iterable[Folder], confine: bool) -> None:
        self.root, self.confine = _existing("cwd", root), confine
        if not self.root.is_dir():
            raise ConfigError(f"ShellTools: cwd must be a folder, and {self.root} is a file")
        self.environment = toolchains.environment()
        # A grant inside a writable folder adds nothing, and could be swapped for a link to somewhere else.
        writable = list(dict.fromkeys([self.root, *_all_existing("write", write)]))
        self.write = [each for each in writable if not _within(each.parent, writable) or each == each.parent]
        self._granted = [each for each in _all_existing("read", read) if not _within(each, self.write)]

    @cached_property
    def read(self) -> list[Path]:
        return [*self._granted, *toolchains.readable(self.environment["PATH"], self.write)]

    def jail(self, home: Path, *, network: bool) -> Jail | None:
        if not self.confine or not jail_status().available:
            return None
        read = [each for each in self.read if each.exists() and not each.is_relative_to(home)]
        return Jail(read=read, write=self.write, home=home, programs=True, network=network)

    def check(self, home: Path, project: Path) -> None:
        """Refuse to reach into the home, and warn of what confinement cannot prevent."""
        if not self.confine:
            return
        for each in (*self.write, *self._granted):
            if each.is_relative_to(home) or (each in self.write and home.is_relative_to(each)):
                raise ConfigError(
                    f"ShellTools: {each} overlaps ferrule's home, {home}; "
                    "give the shell a narrower folder, or move the home with FERRULE_HOME"
                )
        if not (status := jail_status()).available:
            _warn_once(f"shell commands run with all your rights, because {status.detail}")
        script = getattr(sys.modules.get("__main__"), "__file__", None)
        code = [project, *([Path(os.path.realpath(script))] if script else [])]
        for folder in self.write:
            if any(_within(each, [folder]) for each in code) or _within(
                folder, [project / name for name in _PROJECT_CODE]
            ):
                _warn_once(f"the shell's folder, {folder}, holds the project's own code: {OWN_CODE}")

    def entry(
        self, path: Path, home: Path, temp: Path | None, *, writing: bool = False, create: bool = False
    ) -> AbstractContextManager[Entry]:
        """`path` has had its links resolved."""
        if not self.confine:
            return entry_at(next((each for each in path.parents if each.is_dir()), path), path, create=create)
        if path.is_relative_to(home):
            raise PermissionError(f"{path} is in ferrule's home, which no shell may use")
        for root in (*self.write, *([temp] if temp else []), *(() if writing else self.read)):
            if path.is_relative_to(root):
                return entry_at(root.parent if path == root else root, path, create=create)
        verb = "write" if writing else "read"
        raise PermissionError(
            f"{path} is outside the folders that this shell may {verb} ({self._listed(writing)}). "
            f"Its author can widen them with ShellTools({verb}=[{str(path.parent)!r}])"
        )

    @property
    def advice(self) -> str:
        return (
            f"This shell is confined: it writes only in {self._listed(True)} and $TMPDIR, and reads little "
            "else. If that is the cause, its author can widen it with ShellTools(read=[…], write=[…])."
        )

    def _listed(self, writing: bool) -> str:
        return ", ".join(map(str, self.write if writing else [*self.write, *self._granted]))


def _within(path: Path, folders: Sequence[Path]) -> bool:
    return any(map(path.is_relative_to, folders))


def _existing(name: str, path: Folder) -> Path:
    try:
        return Path(os.path.realpath(os.path.expanduser(path), strict=True))
    except OSError as error:
        raise ConfigError(
            f"ShellTools: {name} names {path}: {error.strerror}; create it or correct it"
        ) from None


def _all_existing(name: str, paths: Iterable[Folder]) -> list[Path]:
    return [_existing(name, each) for each in ([paths] if isinstance(paths, str | os.PathLike) else paths)]


def _warn_once(text: str) -> None:
    if text not in _warned:
        _warned.add(text)
        log.warning("%s. `ferrule doctor` explains; ShellTools(confine=False) opts out", text)
