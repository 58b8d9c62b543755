"""Runs one of a skill's scripts in the jail."""

from __future__ import annotations

import asyncio
import functools
import logging
import os
import re
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ferrule.core.errors import InvalidCall, OutcomeUnknown
from ferrule.gate.call import Call
from ferrule.sandbox.jail import Jail, jail_status, toolchains

log = logging.getLogger("ferrule")

MAX_OUTPUT = 30_000
MAX_ARGUMENTS = 100_000
MEMORY_MB, FILE_MB = 2048, 1024
TIMED_OUT = 124
_DRAIN_S = 2.0
_BY_SUFFIX = {".sh": "bash", ".bash": "bash", ".rb": "ruby", ".pl": "perl"}
_BY_SUFFIX |= dict.fromkeys((".js", ".mjs", ".cjs"), "node")
# The model chooses, and any other program would make a shell of `run_script`.
_INTERPRETER = re.compile(r"python[\d.]*|(ba|da|z)?sh|node|bun|tsx|ruby|perl|php|lua|Rscript|pwsh")


@dataclass(frozen=True, slots=True, kw_only=True)
class Grants:
    read: Sequence[Path]
    write: Sequence[Path]
    network: bool
    confine: bool


def command_for(script: Path, interpreter: str | None, args: Sequence[str]) -> list[str]:
    if any("\0" in each for each in args) or sum(len(os.fsencode(each)) + 1 for each in args) > MAX_ARGUMENTS:
        raise InvalidCall(f"a script's arguments may have {MAX_ARGUMENTS:,} bytes, and no NUL character")
    if interpreter and not _INTERPRETER.fullmatch(os.path.basename(interpreter)):
        raise InvalidCall(f"interpreter must be one such as python, bash or node, got {interpreter[:60]!r}")
    if interpreter == "python" or (not interpreter and script.suffix.lower() == ".py"):
        interpreter = sys.executable
    return [*([interpreter] if interpreter else _interpreter_of(script)), str(script), *args]


def _interpreter_of(script: Path) -> list[str]:
    """Its first line is read here, because a download often loses the right to be run."""
    with script.open("rb") as file:
        first = file.readline(256).removeprefix(b"\xef\xbb\xbf")
    if first.startswith(b"#!") and (words := os.fsdecode(first[2:]).split()):
        return words
    if known := _BY_SUFFIX.get(script.suffix.lower()):
        return [known]
    if os.access(script, os.X_OK):
        return []
    raise InvalidCall(f"{script.name} does not say what runs it; pass interpreter=")


async def run(call: Call, argv: list[str], folder: Path, grants: Grants, timeout: float) -> str:
    environment = toolchains.environment() | {"PYTHONDONTWRITEBYTECODE": "1", "PYTHONUNBUFFERED": "1"}
    if jailed := grants.confine and jail_status().available:
        argv = _jail(call.run.gate.journal.home, folder, grants, environment["PATH"]).command(*argv)
    elif grants.confine:
        _warn_of_no_jail()
    transport, process = await asyncio.get_running_loop().subprocess_exec(
        _Process, *argv, cwd=folder, env=environment, stdin=asyncio.subprocess.DEVNULL, start_new_session=True
    )

    async def end() -> None:
        with suppress(ProcessLookupError, PermissionError):
            if not jailed:
                os.killpg(transport.get_pid(), signal.SIGKILL)
            elif not process.exited.done():
                transport.terminate()  # the warden kills all that is in the jail, and then leaves
        await asyncio.wait([process.exited])
        await asyncio.wait([process.drained], timeout=_DRAIN_S)
        transport.close()

    try:
        finished, _ = await asyncio.wait([process.exited], timeout=timeout)
    except asyncio.CancelledError:
        await end()
        if jailed:
            call.cut_off = process.report("[stopped]", transport.get_returncode())
        raise
    await end()
    if finished:
        return process.report("", transport.get_returncode())
    if not jailed:
        raise OutcomeUnknown(f"{call.name} took over {timeout:g} s, and what it started may still be running")
    return process.report(f"[timed out after {timeout:g} s]", TIMED_OUT)


def _jail(home: Path, folder: Path, grants: Grants, path: str) -> Jail:
    programs = toolchains.readable(f"{os.path.dirname(sys.executable)}{os.pathsep}{path}", grants.write)
    return Jail(
        read=[folder, *grants.read, *(each for each in programs if not each.is_relative_to(home))],
        write=grants.write,
        home=home,
        network=grants.network,
        programs=True,
        memory_mb=MEMORY_MB,
        file_mb=FILE_MB,
    )


@functools.cache
def _warn_of_no_jail() -> None:
    log.warning(
        "skills' scripts run with all your rights, because %s. `ferrule doctor` explains; "
        "TextSkill(confine=False) opts out",
        jail_status().detail,
    )


class _Ends:
    """Both ends of a stream, in constant memory."""

    def __init__(self) -> None:
        self._kept, self._dropped = bytearray(), 0

    def add(self, data: bytes) -> None:
        self._kept += data
        if (extra := len(self._kept) - MAX_OUTPUT) > 0:
            del self._kept[MAX_OUTPUT // 2 : MAX_OUTPUT // 2 + extra]
            self._dropped += extra

    @property
    def text(self) -> str:
        gap = f"\n[… {self._dropped:,} bytes left out …]\n".encode() if self._dropped else b""
        half = MAX_OUTPUT // 2
        return (self._kept[:half] + gap + self._kept[half:]).decode(errors="replace").rstrip()


class _Process(asyncio.SubprocessProtocol):
    def __init__(self) -> None:
        loop = asyncio.get_running_loop()
        self.exited: asyncio.Future[None] = loop.create_future()
        self.drained: asyncio.Future[None] = loop.create_future()
        self._streams = {1: _Ends(), 2: _Ends()}

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        self._streams[fd].add(data)

    def process_exited(self) -> None:
        self.exited.set_result(None)

    def connection_lost(self, exc: Exception | None) -> None:
        self.drained.set_result(None)

    def report(self, note: str, code: int | None) -> str:
        stdout, stderr = (each.text for each in self._streams.values())
        parts = [stdout, stderr and f"[stderr]\n{stderr}", note, f"[exit code: {code}]" if code else ""]
        return "\n".join(filter(None, parts))
