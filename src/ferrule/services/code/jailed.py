"""One script's life in the jail. However it ends, nothing that it started is left running."""

from __future__ import annotations

import asyncio
import codecs
import os
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from ferrule.core.errors import InvalidCall
from ferrule.sandbox.jail import Jail
from ferrule.sandbox.jail.description import CROWDED
from ferrule.sandbox.output import Output
from ferrule.services.base import NotSetUp
from ferrule.services.code.settings import CodeSettings
from ferrule.services.code.usage import Limit, exceeded

WORK = "work"
TIMED_OUT, KILLED = 124, 137
NOT_STARTED = (126, 127)
WATCH_S = 0.1
OPEN_FILES = 256
_DRAIN_S = 2.0


@dataclass(frozen=True, slots=True)
class Ending:
    stdout: str
    stderr: str
    exit_code: int
    limit: Limit | None


async def run(
    code: str,
    language: Literal["python", "bash"],
    scratch: Path,
    home: Path,
    limits: CodeSettings,
    timeout_s: float,
) -> Ending:
    work, temp, script = (
        scratch / WORK,
        scratch / "temp",
        scratch / ("main.py" if language == "python" else "main.sh"),
    )
    work.mkdir()
    temp.mkdir()
    try:
        script.write_bytes(code.removeprefix("\ufeff").replace("\r\n", "\n").encode())
    except UnicodeEncodeError:
        raise InvalidCall("code.execute: code is not valid text") from None
    jail = Jail(
        read=[script],
        write=[work, temp],
        home=home,
        programs=True,
        memory_mb=limits.memory_mb,
        file_mb=limits.disk_mb,
        open_files=OPEN_FILES,
        processes=limits.processes or None,
    )
    program = [sys.executable, "-P"] if language == "python" else ["bash"]
    transport, process = await asyncio.get_running_loop().subprocess_exec(
        lambda: _Process(limits.max_output),
        *jail.command(*program, str(script)),
        cwd=work,
        env=_environment(work, temp),
        stdin=asyncio.subprocess.DEVNULL,
        start_new_session=True,
    )
    try:
        limit = await _watch(process, transport.get_pid(), scratch, limits, time.monotonic() + timeout_s)
    finally:
        if not process.exited.done():
            with suppress(ProcessLookupError):
                transport.terminate()  # the warden kills all that is in the jail, and then leaves
        await asyncio.wait([process.exited])
        await asyncio.wait([process.drained], timeout=_DRAIN_S)
        transport.close()
    if limit is None and transport.get_returncode() == CROWDED:
        limit = "processes"
    status = transport.get_returncode() if limit is None else TIMED_OUT if limit == "time" else KILLED
    assert status is not None
    ending = Ending(process.text(1), process.text(2), status, limit)
    _check_started(ending, program[0])
    return ending


def _check_started(ending: Ending, program: str) -> None:
    """The warden's own failure must not read as the script's."""
    said = ending.stderr.partition("\n")[0]
    why = said.removeprefix(f"ferrule: cannot run {program} in the jail: ")
    if ending.exit_code in NOT_STARTED and why != said and not ending.stdout:
        advice = ". Allow ptrace, or set processes = 0 under [services.code] to go without that limit"
        raise NotSetUp(f"code cannot run {program} in the jail: {why[:300]}{advice * ('ptrace' in why)}")


async def _watch(
    process: _Process, warden: int, scratch: Path, limits: CodeSettings, end: float
) -> Limit | None:
    while True:
        await asyncio.wait([process.exited], timeout=max(min(WATCH_S, end - time.monotonic()), 0))
        if process.exited.done():
            return None
        if time.monotonic() >= end:
            return "time"
        if limit := await asyncio.to_thread(exceeded, warden, scratch, limits):
            return limit


def _environment(work: Path, temp: Path) -> dict[str, str]:
    return {
        "PATH": os.pathsep.join([os.path.dirname(sys.executable), "/usr/local/bin", "/usr/bin", "/bin"]),
        "LANG": "C.UTF-8",
        "HOME": str(temp),
        # The warden makes the script's own TMPDIR here, where the script cannot swap it for a link.
        "TMPDIR": str(temp.parent),
        "PYTHONPATH": str(work),  # the warden is started isolated, and does not read it
        "PYTHONUNBUFFERED": "1",
        "PYTHONDONTWRITEBYTECODE": "1",
        # Numerical libraries start a thread for each core, which on a large machine is over the limit.
        "OMP_NUM_THREADS": "1",
    }


class _Process(asyncio.SubprocessProtocol):
    def __init__(self, limit: int) -> None:
        loop = asyncio.get_running_loop()
        self.exited: asyncio.Future[None] = loop.create_future()
        self.drained: asyncio.Future[None] = loop.create_future()
        self._streams = {fd: (Output(), codecs.getincrementaldecoder("utf-8")("replace")) for fd in (1, 2)}
        for output, _ in self._streams.values():
            output.limit = limit

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        output, decoder = self._streams[fd]
        output.write(decoder.decode(data))

    def process_exited(self) -> None:
        self.exited.set_result(None)

    def connection_lost(self, exc: Exception | None) -> None:
        self.drained.set_result(None)

    def text(self, fd: int) -> str:
        output, decoder = self._streams[fd]
        output.write(decoder.decode(b"", final=True))
        return output.take()
