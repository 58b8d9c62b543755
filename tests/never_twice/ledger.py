"""The world outside ferrule: a file of what really happened, and the points at which a process may die."""

import json
import os
import signal
import threading
from pathlib import Path


class Fuse:
    """Kills this process at the `at`-th point that it passes."""

    def __init__(self):
        self.at, self.passed = None, 0
        self._lock = threading.Lock()

    def point(self, name):
        with self._lock:
            self.passed += 1
            if self.passed == self.at:
                Ledger().add("killed", name)
                os.kill(os.getpid(), signal.SIGKILL)


FUSE = Fuse()


class Ledger:
    def __init__(self, folder="."):
        self._path = Path(folder, "ledger.jsonl")

    def add(self, kind, entry):
        with self._path.open("a") as file:
            file.write(json.dumps([kind, entry]) + "\n")

    def read(self, kind):
        lines = self._path.read_text().splitlines() if self._path.exists() else []
        return [entry for found, entry in map(json.loads, lines) if found == kind]

    def happen(self, kind, entry):
        FUSE.point(f"before {kind}")
        self.add(kind, entry)
        FUSE.point(f"after {kind}")
