"""Keeps a folder in step with a shelf in a shared database, since scripts and other agents need real files.

The folder's record says how each file was when the two last agreed. So what has changed here since is sent,
what has changed there is fetched, and where both have, the database wins.
"""

from __future__ import annotations

import hashlib
import json
import logging
import os
import shutil
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

from ferrule.core.errors import Conflict, Unavailable
from ferrule.skills.library import stored
from ferrule.skills.library.contents import MAX_BYTES, MAX_DEPTH
from ferrule.skills.scanning import LITTER
from ferrule.store.database import Database

log = logging.getLogger("ferrule")

RECORD = "mirrored.json"
LOCAL = frozenset({"lock", "scratch", "materialized.json", RECORD})
"""What is about this machine alone."""
MAX_NAME_BYTES = 2048
"""A name is part of a primary key, which PostgreSQL keeps under 2,704 bytes."""


class Mirror:
    """All but `is_behind` and `is_ahead` need the folder's lock."""

    def __init__(self, db: Database, root: Path) -> None:
        self._db, self._root, self._shelf = db, root, root.name

    def is_behind(self) -> bool:
        return bool(stored.version(self._db, self._shelf) != self._record()["version"])

    def is_ahead(self) -> bool:
        stamps = {name: stamp for name, (_, stamp) in self._record()["files"].items()}
        return stamps != {name: _stamp(path) for name, path in files_in(self._root)}

    @contextmanager
    def holding(self, wait_s: float) -> Iterator[None]:
        """Keeps other machines out. What was changed meanwhile is sent, after a failure too."""
        holder, deadline = os.urandom(8).hex(), time.monotonic() + wait_s
        while not stored.hold(self._db, self._shelf, holder):
            if time.monotonic() > deadline:
                raise Unavailable(f"another machine has been changing the skill library for {wait_s:g} s")
            time.sleep(0.05)
        try:
            self.fetch()
            try:
                yield
            finally:
                self._send(holder)
        except BaseException:
            # Or every other machine would wait for the lease to run out.
            with suppress(Conflict, Unavailable):
                stored.release(self._db, self._shelf, holder, {})
            raise

    def fetch(self) -> None:
        record, version = self._record(), stored.version(self._db, self._shelf)
        if version == record["version"]:
            return
        known, theirs = record["files"], stored.digests(self._db, self._shelf)
        for name in known.keys() - theirs.keys():
            self._remove(name)
            del known[name]
        # A folder is no skill until it has its SKILL.md, so that comes last.
        for name in sorted(theirs, key=lambda name: name.lower().endswith("skill.md")):
            if theirs[name] != known.get(name, [""])[0] and (file := stored.get(self._db, self._shelf, name)):
                known[name] = file.digest, _stamp(self._write(name, file))
        self._keep(version, known)

    def _send(self, holder: str) -> None:
        known, files = self._record()["files"], {}
        changes: dict[str, stored.File | None] = {}
        for name, path in files_in(self._root):
            digest, was = known.get(name, ("", ""))
            if (stamp := _stamp(path)) != was and (file := read(path)).digest != digest:
                changes[name], digest = file, file.digest
            files[name] = digest, stamp
        changes |= dict.fromkeys(known.keys() - files.keys())
        self._keep(stored.release(self._db, self._shelf, holder, changes), files)

    def _write(self, name: str, file: stored.File) -> Path:
        path = self._root / name
        for above in reversed(path.relative_to(self._root).parents[:-1]):
            # Whatever lies behind a link is somebody's original.
            if (folder := self._root / above).is_symlink() or folder.is_file():
                folder.unlink()
            folder.mkdir(exist_ok=True)
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        (draft := self._root / "scratch" / "fetched").write_bytes(file.data)
        draft.chmod(0o755 if file.digest.endswith("x") else 0o644)
        return draft.replace(path)

    def _remove(self, name: str) -> None:
        path = self._root / name
        if path.parent.resolve() == (self._root.resolve() / name).parent:
            with suppress(OSError):  # it has gone already, or a folder holds something else
                path.unlink()
                for above in Path(name).parents[:-2]:
                    (self._root / above).rmdir()

    def _record(self) -> dict[str, Any]:
        try:
            return dict(json.loads((self._root / RECORD).read_bytes()))
        except (FileNotFoundError, ValueError):
            return {"version": "", "files": {}}

    def _keep(self, version: str, files: dict[str, Any]) -> None:
        (draft := self._root / "scratch" / RECORD).write_text(
            json.dumps({"version": version, "files": files})
        )
        draft.replace(self._root / RECORD)


def files_in(root: Path, *, follow: bool = False) -> Iterator[tuple[str, Path]]:
    """A shelf's shared files, by their names in it. Links stay here, unless they are followed."""

    def walk(folder: Path, above: tuple[Path, ...]) -> Iterator[tuple[str, Path]]:
        entries = []
        with suppress(FileNotFoundError):
            entries = sorted(folder.iterdir())
        for path in entries:
            if path.name in LITTER or (folder == root and path.name in LOCAL):
                continue
            if path.is_symlink() and not follow:
                warn_once(f"{path} is a link, so other machines do not see it")
            elif path.is_dir() and len(above) < 2 * MAX_DEPTH and path.resolve() not in above:
                yield from walk(path, (*above, path.resolve()))
            elif path.is_file():
                name = path.relative_to(root).as_posix()
                if reason := _why_not_shared(name, path):
                    warn_once(f"{str(path)!r} is not shared: {reason}")
                else:
                    yield name, path

    return walk(root, (root.resolve(),))


def _why_not_shared(name: str, path: Path) -> str | None:
    if name.encode(errors="replace").decode() != name:
        return "its name is not UTF-8"
    if len(name.encode()) > MAX_NAME_BYTES:
        return f"its path is longer than the limit of {MAX_NAME_BYTES:,} bytes"
    if path.stat().st_size > MAX_BYTES:
        return f"it is larger than the limit of {MAX_BYTES >> 20} MiB"
    return None


def read(path: Path) -> stored.File:
    data, runs = path.read_bytes(), path.stat().st_mode & stat.S_IXUSR
    return stored.File(hashlib.sha256(data).hexdigest() + ("x" if runs else ""), data)


def _stamp(path: Path) -> str:
    status = path.stat()
    return f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_mode}"


@cache
def warn_once(message: str) -> None:
    log.warning("%s", message)
