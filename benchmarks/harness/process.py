"""A probe's process, metered from outside so that ferrule and its peers are counted alike."""

import json
import subprocess
import tempfile
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import psutil

TIMEOUT_S = 300


class ProbeFailed(Exception):
    """A probe could not run, or gave a wrong answer."""


class Probe:
    """The process writes lines of JSON, and after each waits to be told to go on."""

    def __init__(self, command: Sequence[str], folder: Path, environment: Mapping[str, str]) -> None:
        self._log = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115
        pipe = subprocess.PIPE
        self._process = subprocess.Popen(
            command, cwd=folder, env=environment, stdin=pipe, stdout=pipe, stderr=self._log, text=True
        )
        self._paused = False
        self._deadline = threading.Timer(TIMEOUT_S, self._process.kill)
        self._deadline.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        if failure:
            self._process.kill()
        self._process.communicate()
        self._deadline.cancel()
        self._log.close()

    def next(self) -> Any:
        """Let the probe run until it next has something to tell."""
        assert self._process.stdin and self._process.stdout
        if self._paused:
            self._process.stdin.write("\n")
            self._process.stdin.flush()
        if line := self._process.stdout.readline():
            self._paused = True
            return json.loads(line)
        status = self._process.wait()
        if self._deadline.finished.is_set() or (status < 0 and not self._deadline.is_alive()):
            raise ProbeFailed(f"it was stopped after {TIMEOUT_S} s")
        self._log.seek(0)
        raise ProbeFailed(f"it ended with status {status}:\n{self._log.read()[-3000:].strip()}")

    def cpu_s(self) -> float:
        """Of the process and all its descendants, living or reaped."""
        total = 0.0
        for process in self._family():
            with suppress(psutil.NoSuchProcess):
                times = process.cpu_times()
                total += times.user + times.system + times.children_user + times.children_system
        return total

    def memory_mb(self) -> float:
        """PSS, which shares each page out among the processes that map it; USS where the OS has no PSS."""
        total = 0
        for process in self._family():
            with suppress(psutil.NoSuchProcess):
                memory = process.memory_full_info()
                total += getattr(memory, "pss", memory.uss)
        return total / 1e6

    def resident_mb(self) -> float:
        """RSS. Better for growth, as PSS moves when unrelated processes map the same files."""
        return float(sum(process.memory_info().rss for process in self._family())) / 1e6

    def _family(self) -> list[psutil.Process]:
        process = psutil.Process(self._process.pid)
        return [process, *process.children(recursive=True)]
