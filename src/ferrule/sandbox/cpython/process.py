"""The host's hold on the forkserver, and on each guest process that it forks."""

from __future__ import annotations

import asyncio
import atexit
import contextlib
import errno
import os
import socket
import subprocess
import sys
import tempfile
import threading
import time

from ferrule.core.descriptors import allow_many_descriptors
from ferrule.core.errors import ConfigError, Unavailable
from ferrule.sandbox.contract import SandboxSpec
from ferrule.sandbox.jail.description import python_command
from ferrule.sandbox.jail.temp import remove_temp
from ferrule.sandbox.messages import Inbox
from ferrule.sandbox.wire import LAST_WORDS, NEW_CELL, RENEWAL_S, frame

START_S = 60.0

# Before Python 3.12, hash(None) is an address, so sets only repeat their order if addresses do.
_FIX_ADDRESSES = (
    "import ctypes, os, sys; ctypes.CDLL(None).personality(0x40000); os.execv(sys.argv[1], sys.argv[1:])"
)


class ForkserverProcess:
    """One for each host process, shared by its threads and loops. It exits when its socket closes."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._running: tuple[subprocess.Popen[bytes], socket.socket] | None = None

    def start(self) -> socket.socket:
        with self._lock:
            if self._running and self._running[0].poll() is not None:
                self.stop()
            if self._running is None:
                self._running = self._launch()
            return self._running[1]

    def send(self, *sockets: socket.socket) -> bool:
        """Pass a new sandbox's sockets on, or say that it must be tried again."""
        with self._lock:
            try:
                socket.send_fds(self.start(), [b"+"], [each.fileno() for each in sockets])
            except ConnectionError:
                self.stop()
                return False
            except OSError as error:
                # Its queue is full, or the user has too many descriptors in flight.
                if error.errno in (errno.EAGAIN, errno.ETOOMANYREFS):
                    return False
                raise
            return True

    def stop(self) -> None:
        with self._lock:
            if self._running:
                (process, control), self._running = self._running, None
                control.close()
                process.terminate()
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(5)

    def disown(self) -> None:
        """A fork of the host must not keep the forkserver alive, and starts its own."""
        self._lock = threading.RLock()
        if self._running:
            (process, control), self._running = self._running, None
            process.returncode = 0
            control.close()

    def _launch(self) -> tuple[subprocess.Popen[bytes], socket.socket]:
        allow_many_descriptors()
        command = python_command("ferrule.sandbox.cpython.forkserver")
        if sys.platform == "linux" and sys.version_info < (3, 12):
            command = [sys.executable, "-S", "-P", "-c", _FIX_ADDRESSES, *command]
        environment = {name: os.environ[name] for name in ("LD_LIBRARY_PATH", "TZ") if name in os.environ}
        ours, theirs = socket.socketpair()
        with theirs:
            process = subprocess.Popen(
                command,
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                cwd="/",
                env={**environment, "PYTHONHASHSEED": "0", "MALLOC_ARENA_MAX": "1"},
                start_new_session=True,
            )
        ours.setblocking(False)
        return process, ours


FORKSERVER = ForkserverProcess()
atexit.register(FORKSERVER.stop)
os.register_at_fork(after_in_child=FORKSERVER.disown)


class GuestProcess:
    """Tied to no loop between calls. If it is dropped, its lifeline closes and the forkserver kills it."""

    def __init__(self, channel: socket.socket, lifeline: socket.socket) -> None:
        self.channel = channel
        self.pid = 0
        self._lifeline = lifeline
        self._temp = ""
        self._renewed = time.monotonic()
        self._status: int | None = None
        self._reaping = asyncio.Lock()

    @classmethod
    async def start(cls, spec: SandboxSpec) -> GuestProcess:
        try:
            async with asyncio.timeout(START_S):
                # The second try is for a forkserver that died with the first order in its queue.
                for _ in range(2):
                    if guest := await cls._order(spec):
                        return guest
        except TimeoutError:
            raise Unavailable(f"the sandbox did not start within {START_S:g} s") from None
        except OSError as error:
            fix = ". Raise `ulimit -n`, or run fewer agents at once" if error.errno == errno.EMFILE else ""
            raise Unavailable(f"the sandbox could not start: {error}{fix}") from error
        raise Unavailable("the sandbox's forkserver died; see its error output, or run ferrule doctor")

    @classmethod
    async def _order(cls, spec: SandboxSpec) -> GuestProcess | None:
        with contextlib.ExitStack() as on_failure:
            channel, far_channel = map(on_failure.enter_context, socket.socketpair())
            lifeline, far_lifeline = map(on_failure.enter_context, socket.socketpair())
            channel.setblocking(False)
            lifeline.setblocking(False)
            lifeline.sendall(_order_for(spec))
            while not FORKSERVER.send(far_channel, far_lifeline):
                await asyncio.sleep(0.005)
            far_channel.close()
            far_lifeline.close()
            inbox = Inbox()
            while not (greeting := inbox.take()):
                if not (data := await _receive(channel)):
                    return None
                inbox.add(data)
            kind, first, second = greeting[0]
            if kind == "refused":
                raise ConfigError(second) if first else Unavailable(f"the sandbox could not start: {second}")
            guest = cls(channel, lifeline)
            guest.pid, guest._temp = first, second
            on_failure.pop_all()
            return guest

    def renew_time(self) -> None:
        if (now := time.monotonic()) > self._renewed + RENEWAL_S:
            self._renewed = now
            with contextlib.suppress(OSError):
                self._lifeline.send(NEW_CELL)

    def ask_last_words(self) -> None:
        with contextlib.suppress(OSError):
            self._lifeline.send(LAST_WORDS)

    def kill(self) -> None:
        with contextlib.suppress(OSError):
            self._lifeline.shutdown(socket.SHUT_WR)

    async def reap(self) -> int | None:
        """Kill it and wait until it is gone. Its exit status is unknown if the forkserver died first."""
        self.kill()
        async with self._reaping:
            if self._lifeline.fileno() >= 0:
                if status := await _receive(self._lifeline):
                    self._status = int(status)
                else:
                    remove_temp(self._temp)
                self._lifeline.close()
        return self._status


async def _receive(source: socket.socket) -> bytes:
    try:
        return await asyncio.get_running_loop().sock_recv(source, 65536)
    except ConnectionError:
        return b""


def _order_for(spec: SandboxSpec) -> bytes:
    def absolute(path: os.PathLike[str]) -> str:
        return os.path.abspath(os.path.expanduser(path))

    return frame(
        {
            "confine": spec.confine,
            "read": [absolute(path) for path in spec.read],
            "write": [absolute(path) for path in spec.write],
            "home": absolute(spec.home) if spec.home else None,
            # Where the code has folders, a relative path means what it means to the host.
            "folder": os.getcwd() if spec.read or spec.write or not spec.confine else None,
            "temp": tempfile.gettempdir(),
            "seed": hex(spec.seed),
            "timeout_s": min(spec.timeout_s, sys.float_info.max),
            "memory_mb": int(spec.memory_mb),
            "max_stdout": spec.max_stdout,
            "max_stderr": spec.max_stderr,
        }
    )
