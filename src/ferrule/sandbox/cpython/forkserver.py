"""A clean interpreter that holds nothing of the host's, and forks, kills and reaps the guests.

For each sandbox the host passes two sockets. The channel goes to the guest. The lifeline stays here and
brings an order, then single bytes (`NEW_CELL`, `LAST_WORDS`). When it closes, the guest is killed; once
the guest is reaped, its exit status goes back.

The host times each cell, but takes the guest's word that it is waiting. So this also limits the
processor time from one cell's start to the next, which stops a thread that was left spinning.
"""

from __future__ import annotations

import contextlib
import functools
import gc
import hashlib
import json
import os
import resource
import selectors
import signal
import socket
import sys
from dataclasses import dataclass
from pathlib import Path
from time import clock_gettime, monotonic  # Bound before the session replaces the clock.
from typing import Any, NoReturn

from ferrule.core.errors import ConfigError
from ferrule.sandbox.guest.session import Session
from ferrule.sandbox.jail.confinement import Confinement, die_with, set_limits
from ferrule.sandbox.jail.description import Jail
from ferrule.sandbox.jail.temp import remove_temp
from ferrule.sandbox.wire import HEADER, LAST_WORDS, NEW_CELL, OUT_OF_TIME, RENEWAL_S, frame

FILE_MB = 1024
OPEN_FILES = 256
_CONTROL, _CHANNEL = 0, 3
_PATROL_S = 1.0


@dataclass(slots=True)
class _Guest:
    pid: int
    lifeline: int
    temp: str
    allowance_s: float
    used_before_s: float = 0.0
    overran: bool = False
    killed: bool = False

    def used_s(self) -> float:
        """Linux gives each process a clock whose id is made from its own."""
        try:
            return clock_gettime(~self.pid << 3 | 2) if sys.platform == "linux" else 0.0
        except OSError:
            return 0.0


class Forkserver:
    def __init__(self) -> None:
        self._pid = os.getpid()
        self._control = socket.socket(fileno=os.dup(_CONTROL))
        self._null = os.open(os.devnull, os.O_RDWR)
        self._guests: dict[int, _Guest] = {}
        self._next_patrol = 0.0
        # Where Python lacks close_range, a guest closes its inherited descriptors one by one up to here.
        self._highest_descriptor = 32
        self._session = Session(_CHANNEL)
        self._signals, wake = os.pipe()
        os.set_blocking(wake, False)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.signal(signal.SIGTERM, lambda *_: None)
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._control, selectors.EVENT_READ)
        self._selector.register(self._signals, selectors.EVENT_READ)

    def serve(self) -> NoReturn:
        try:
            while self._step():
                pass
        finally:
            for guest in self._guests.values():
                os.kill(guest.pid, signal.SIGKILL)
            self._reap(0)
        os._exit(0)

    def _step(self) -> bool:
        ready = [key for key, _ in self._selector.select(_PATROL_S if self._guests else None)]
        # Lifelines come first, because reaping closes them and their numbers are used again.
        for key in ready:
            if key.data:
                self._heed(key.data)
        for key in ready:
            if key.fd == self._signals:
                if signal.SIGTERM in os.read(self._signals, 4096):
                    return False
                self._reap(os.WNOHANG)
            elif key.fileobj is self._control:
                alive, sockets, _, _ = socket.recv_fds(self._control, 1, 2)
                if not alive:
                    return False
                self._open(sockets)
        if monotonic() >= self._next_patrol:
            self._patrol()
        return True

    def _patrol(self) -> None:
        self._next_patrol = monotonic() + _PATROL_S
        for guest in self._guests.values():
            if guest.used_s() - guest.used_before_s > guest.allowance_s:
                guest.overran = True
                os.kill(guest.pid, signal.SIGKILL)

    def _heed(self, guest: _Guest) -> None:
        with contextlib.suppress(OSError):
            if told := os.read(guest.lifeline, 64):
                if NEW_CELL in told:
                    guest.used_before_s = guest.used_s()
                if LAST_WORDS in told:
                    os.kill(guest.pid, signal.SIGUSR1)
                return
        os.kill(guest.pid, signal.SIGKILL)
        guest.killed = True
        self._selector.unregister(guest.lifeline)

    def _reap(self, flags: int) -> None:
        while self._guests:
            pid, status = os.waitpid(-1, flags)
            if not pid:
                return
            guest = self._guests.pop(pid)
            remove_temp(guest.temp)
            if not guest.killed:
                self._selector.unregister(guest.lifeline)
            code = OUT_OF_TIME if guest.overran else os.waitstatus_to_exitcode(status)
            with contextlib.suppress(OSError):
                os.write(guest.lifeline, b"%d" % code)
            os.close(guest.lifeline)

    def _open(self, sockets: list[int]) -> None:
        try:
            channel, lifeline = sockets
            size = int.from_bytes(os.read(lifeline, HEADER))
            self._fork(json.loads(os.read(lifeline, size)), channel, lifeline)
            sockets.remove(lifeline)
        except Exception as error:
            with contextlib.suppress(OSError, IndexError):
                os.write(sockets[0], frame(["refused", isinstance(error, ConfigError), str(error)]))
        for descriptor in sockets:
            os.close(descriptor)

    def _fork(self, order: dict[str, Any], channel: int, lifeline: int) -> None:
        describe = _jail if order["read"] or order["write"] else _jail_without_grants
        jail = describe(tuple(order["read"]), tuple(order["write"]), order["home"], order["memory_mb"])
        temp = _make_temp(order["temp"], order["seed"])
        self._highest_descriptor = max(self._highest_descriptor, channel, lifeline)
        confinement = None
        try:
            if order["confine"]:
                confinement = Confinement(jail, temp)
            pid = os.fork()
            if not pid:
                self._become_guest(order, channel, jail, confinement, temp)
        except BaseException:
            remove_temp(temp)
            raise
        finally:
            if confinement:
                confinement.close()
        self._guests[pid] = _Guest(pid, lifeline, temp, order["timeout_s"] + 2 * RENEWAL_S)
        self._selector.register(lifeline, selectors.EVENT_READ, self._guests[pid])

    def _become_guest(
        self, order: dict[str, Any], channel: int, jail: Jail, confinement: Confinement | None, temp: str
    ) -> NoReturn:
        try:
            try:
                die_with(self._pid)
                signal.set_wakeup_fd(-1)
                for standard in range(3):
                    os.dup2(self._null, standard)
                os.dup2(channel, _CHANNEL)
                os.chdir(order["folder"] or temp)
                if confinement:
                    confinement.enter()
                set_limits(jail)
                os.closerange(_CHANNEL + 1, self._highest_descriptor + 1)
            except Exception as error:
                os.write(channel, frame(["refused", False, str(error)]))
            else:
                self._session.serve(order["seed"], temp, order["max_stdout"], order["max_stderr"])
        finally:
            os._exit(1)


def _jail(read: tuple[str, ...], write: tuple[str, ...], home: str | None, memory_mb: int) -> Jail:
    jail = Jail(
        read=[Path(path) for path in read],
        write=[Path(path) for path in write],
        home=Path(home) if home else None,
        memory_mb=memory_mb,
        file_mb=FILE_MB,
        open_files=OPEN_FILES,
    )
    for folder in (*jail.read, *jail.write):
        if jail.home and folder.is_relative_to(jail.home):
            raise ConfigError(f"cannot grant {folder}: it is in ferrule's home; move it out of {jail.home}")
    return jail


_jail_without_grants = functools.lru_cache(maxsize=32)(_jail)


def _make_temp(parent: str, seed: str) -> str:
    """Named after the seed where possible, so that a replay passes the same paths to its calls."""
    name = hashlib.sha256(f"temp {seed}".encode()).hexdigest()[:16]
    while True:
        try:
            os.mkdir(path := f"{parent}/ferrule-{name}", 0o700)
            return path
        except FileExistsError:
            name = hashlib.sha256(os.urandom(16)).hexdigest()[:16]


def main() -> NoReturn:
    kept = {name: os.environ[name] for name in ("TZ",) if name in os.environ}
    os.environ.clear()
    # For C libraries alone: a thread for every core would use up the address space.
    for name, value in {**kept, "OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}.items():
        os.putenv(name, value)
    sys.argv[:] = [""]
    sys.dont_write_bytecode = True
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    # Without a jail, the sandbox that needs one is told why.
    with contextlib.suppress(ConfigError):
        Confinement(Jail()).close()
    forkserver = Forkserver()
    gc.collect()
    gc.freeze()
    forkserver.serve()
