"""One tenant's part of the home. It is plain files, so a person can drop a skill in or back it all up."""

from __future__ import annotations

import hashlib
import json
import os
import re
import shutil
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

from ferrule.core.errors import ConfigError, Conflict, Unavailable
from ferrule.core.texts import read_text
from ferrule.skills.library.mirror import Mirror, warn_once
from ferrule.store.database import Database

LOCK_WAIT_S = 60
FETCH_WAIT_S = 5
EDITS_S = 2.0
"""How often a mirror is searched for changes made by hand."""
MAX_RECORD_BYTES = 64 * 1024 * 1024


class _Held(threading.local):
    roots: frozenset[Path] = frozenset()


_held = _Held()
_looked_at: dict[Path, float] = {}


def _folder_name(name: str) -> str:
    """A name is any text, and some file systems ignore case."""
    plain = re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,63}", name)
    return name if plain else "_" + hashlib.sha256(name.encode()).hexdigest()[:32]


@contextmanager
def locked(root: Path, wait_s: float | None = None) -> Iterator[Path]:
    """Keeps this machine's other writers out of a shelf, and gives its scratch folder."""
    import filelock

    scratch, wait_s = root / "scratch", LOCK_WAIT_S if wait_s is None else wait_s
    try:
        held = filelock.FileLock(root / "lock").acquire(timeout=wait_s)
    except filelock.Timeout:
        raise Unavailable(f"another process has been changing {root} for {wait_s:g} s") from None
    with held:
        shutil.rmtree(scratch, ignore_errors=True)  # what a killed process left
        scratch.mkdir(exist_ok=True)
        _held.roots |= {root}
        try:
            yield scratch
        finally:
            _held.roots -= {root}
            shutil.rmtree(scratch, ignore_errors=True)


class Shelf:
    """With a shared `database`, the folder is a mirror of what that holds."""

    def __init__(self, home: Path, tenant: str, database: Database | None = None) -> None:
        self.home, self.shared = home, database is not None and database.dialect != "sqlite"
        # Apart from the home's own skills, which joining a cluster must neither publish nor overwrite.
        self.root = home / ("shared-skills" if self.shared else "skills") / _folder_name(tenant)
        self._mirror = Mirror(database, self.root) if database and self.shared else None
        self.custom = self.root / "custom"
        self.extensions = self.root / "extensions"

    def of_companion(self, name: str) -> Path:
        """The skills that are one companion's alone."""
        return self.root / "companions" / _folder_name(name)

    def prepare(self) -> None:
        self.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        for folder in (self.custom, self.extensions):
            folder.mkdir(parents=True, exist_ok=True)

    @contextmanager
    def changing(self) -> Iterator[Path]:
        """Keeps other writers out, and gives a scratch folder from which a rename reaches the library."""
        self.prepare()
        with (
            locked(self.root) as scratch,
            self._mirror.holding(LOCK_WAIT_S) if self._mirror else nullcontext(),
        ):
            yield scratch

    def refresh(self) -> None:
        """Fetch other machines' changes, and send those made here by hand. In an outage the folder serves."""
        if self._mirror is None or self.root in _held.roots:
            return
        try:
            if self._mirror.is_behind():
                self.prepare()
                with locked(self.root, FETCH_WAIT_S):
                    self._mirror.fetch()
            if time.monotonic() - _looked_at.get(self.root, -EDITS_S) >= EDITS_S:
                _looked_at[self.root] = time.monotonic()
                if self._mirror.is_ahead():
                    with locked(self.root, 0), self._mirror.holding(0):
                        pass
        except (Unavailable, Conflict, FileNotFoundError):  # a file may go while it is looked at
            pass
        except OSError as error:
            warn_once(f"{self.root} is out of step with other machines: {error}")

    def read(self, record: str) -> dict[str, Any]:
        if not (path := self.root / f"{record}.json").exists():
            return {}
        try:
            data = json.loads(read_text(path, MAX_RECORD_BYTES))
        except json.JSONDecodeError as error:
            raise ConfigError(f"{path} is damaged ({error}); mend or delete it") from None
        if not isinstance(data, dict) or not all(isinstance(each, dict) for each in data.values()):
            raise ConfigError(f"{path} is damaged; mend or delete it")
        return data

    def write(self, record: str, data: dict[str, Any]) -> None:
        """Inside `changing`."""
        with tempfile.NamedTemporaryFile("w", dir=self.root / "scratch", delete=False) as file:
            json.dump(data, file, indent=1)
            file.flush()
            os.fsync(file.fileno())
        os.replace(file.name, self.root / f"{record}.json")
