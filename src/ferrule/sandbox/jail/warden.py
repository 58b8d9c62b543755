"""The process behind `Jail.command`. It stays outside the jail, and nothing in the jail outlives it."""

from __future__ import annotations

import contextlib
import json
import os
import select
import signal
import socket
import sys
import tempfile
from typing import NoReturn

from ferrule.core.errors import ConfigError
from ferrule.sandbox.jail.confinement import (
    Confinement,
    adopt_orphans,
    die_with,
    drop_capabilities,
    set_limits,
)
from ferrule.sandbox.jail.description import CROWDED, Jail
from ferrule.sandbox.jail.headcount import Crowded, Headcount
from ferrule.sandbox.jail.metadata import answer_one
from ferrule.sandbox.jail.temp import remove_temp

# As a shell reports them.
CANNOT_RUN, NOT_FOUND, SIGNALLED = 126, 127, 128
_AT_A_TIME = 64
_ENDING = (signal.SIGTERM, signal.SIGHUP)


def main() -> NoReturn:
    description, host, *argv = sys.argv[1:]
    signals = _signals_as_bytes()
    temp = os.path.realpath(tempfile.mkdtemp(prefix="ferrule-"))
    try:
        # Not the parent-death signal, which is sent when the thread that started this process ends.
        host_ended = os.pidfd_open(int(host))
        jail = Jail(**json.loads(description))
        count = Headcount(jail.processes) if jail.processes else None
        program, listener = _start(argv, jail, temp, count)
        status = _watch(program, listener, signals, host_ended, [*map(str, jail.write), temp], count)
    except Crowded:
        status = CROWDED
    except (ConfigError, OSError) as error:
        print(f"ferrule: cannot run {argv[0]} in the jail: {error}", file=sys.stderr, flush=True)
        status = CANNOT_RUN
    finally:
        _kill_descendants()
        remove_temp(temp)
    if status == CROWDED:
        os.kill(os.getpid(), signal.SIGKILL)
    os._exit(status)


def _signals_as_bytes() -> int:
    signals, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    # A terminal sends SIGINT to the program too, which decides what it means.
    for number in (*_ENDING, signal.SIGCHLD, signal.SIGINT):
        signal.signal(number, lambda *_: None)
    return signals


def _start(argv: list[str], jail: Jail, temp: str, count: Headcount | None) -> tuple[int, int | None]:
    confinement = Confinement(jail, temp, warden=True)
    adopt_orphans()
    warden = os.getpid()
    ours, theirs = socket.socketpair()
    program = os.fork()
    if not program:
        ours.close()
        _become(argv, jail, confinement, temp, warden, theirs)
    theirs.close()
    confinement.close()
    if count:
        count.follow(program)
    # What the warden does on the program's behalf, it does with the program's rights.
    drop_capabilities()
    with ours:
        listeners = socket.recv_fds(ours, 1, 1)[1]
    # The caller must see the end of a pipe when the program closes it.
    null = os.open(os.devnull, os.O_RDWR)
    for standard in range(3):
        os.dup2(null, standard)
    return program, listeners[0] if listeners else None


def _become(
    argv: list[str], jail: Jail, confinement: Confinement, temp: str, warden: int, back: socket.socket
) -> NoReturn:
    status = CANNOT_RUN
    try:
        die_with(warden)
        # As the caller passed it, without what Python adds at start-up.
        with open("/proc/self/environ", "rb") as file:
            environment = dict(entry.partition(b"=")[::2] for entry in file.read().split(b"\0") if entry)
        for ignored in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(ignored, signal.SIG_DFL)
        listener = confinement.enter()
        socket.send_fds(back, [b"+"], [listener])
        os.close(listener)
        # Only now: a send is refused if the user has more descriptors in flight than the sender may open.
        set_limits(jail)
        back.recv(1)  # the warden hangs up once it is watching
        os.execvpe(argv[0], argv, {**environment, b"TMPDIR": os.fsencode(temp)})
    except OSError as error:
        print(f"ferrule: cannot run {argv[0]} in the jail: {error.strerror}", file=sys.stderr, flush=True)
        status = NOT_FOUND if isinstance(error, FileNotFoundError) else CANNOT_RUN
    finally:
        os._exit(status)


def _watch(
    program: int,
    listener: int | None,
    signals: int,
    host_ended: int,
    writable: list[str],
    count: Headcount | None,
) -> int:
    poll = select.poll()
    for descriptor in filter(None, (listener, signals, host_ended)):
        poll.register(descriptor, select.POLLIN)
    while True:
        for descriptor, events in poll.poll():
            if descriptor == listener:
                if events & select.POLLIN:
                    answer_one(descriptor, writable)
                else:
                    poll.unregister(descriptor)
            elif descriptor == host_ended or not set(os.read(signals, 4096)).isdisjoint(_ENDING):
                return SIGNALLED + signal.SIGTERM
            elif (status := _reap(program, count)) is not None:
                return status


def _reap(program: int, count: Headcount | None) -> int | None:
    for _ in range(_AT_A_TIME):
        if not (ended := os.waitpid(-1, os.WNOHANG))[0]:
            return None
        if count and os.WIFSTOPPED(ended[1]):
            count.resume(*ended)
        elif ended[0] == program:
            code = os.waitstatus_to_exitcode(ended[1])
            return code if code >= 0 else SIGNALLED - code
    signal.raise_signal(signal.SIGCHLD)  # the rest come next, so that a busy jail cannot put off its end
    return None


def _kill_descendants() -> None:
    """One generation at a time: orphans become children, and an unreaped child's id is never reused."""
    with contextlib.suppress(ChildProcessError):
        while True:
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
            children = [int(name) for name in os.listdir("/proc") if name.isdigit() and _is_child(name)]
            for child in children:
                os.kill(child, signal.SIGKILL)
            if children:  # whichever ends first, since a traced process outlasts its unreaped threads
                os.waitpid(-1, 0)


def _is_child(pid: str) -> bool:
    try:
        with open(f"/proc/{pid}/stat", "rb") as file:
            return int(file.read().rpartition(b")")[2].split()[1]) == os.getpid()
    except (OSError, IndexError):
        return False
