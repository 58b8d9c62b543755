"""One bash process. Threads watch it, so it belongs to no event loop.

Commands go to its stdin, each inside an `eval`. After each it writes a report to a pipe of its own, so
nothing that a command prints is ever parsed, and a background job that holds stdout delays nothing.
"""

from __future__ import annotations

import os
import secrets
import selectors
import shlex
import shutil
import signal
import subprocess
import tempfile
import threading
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ferrule.core.bridge import Latch
from ferrule.core.errors import ConfigError
from ferrule.sandbox.jail import Jail
from ferrule.tools.shell.output import Output

MAX_REPORT = 4 * 1024 * 1024
# A longer command goes by file, so that writing to the pipe never blocks.
_INLINE = 2048
_CHUNK = 1 << 16
_PIPE_CHUNKS = 16  # the most that a pipe can be made to hold

# Its own stdout and stderr lead nowhere, so that `set -x` traces the commands alone.
_SET_UP = r"""exec 61>&1 62>&2 >/dev/null 2>&1
__ferrule_report() {{
    builtin printf '\0{token}\0%s\0%s\0%s\0' "$1" "$2" "${{PWD-}}"
    builtin declare -px
    builtin printf '\0{token}.'
}} >&{reports} 2>/dev/null
trap '{{ __ferrule_report exit "$?"; }} 2>/dev/null' EXIT
shopt -s expand_aliases
export HOME="${{HOME-$TMPDIR}}"
"""
# With no warden, this ends the process group when the host's end of a pipe closes, however the host dies.
_LIFELINE = '( { trap "" INT TERM; read -r -u %d; rm -rf "$TMPDIR"; kill -KILL 0; } 61>&- 62>&- & )\n'


@dataclass(frozen=True, slots=True)
class Report:
    folder: str
    exports: bytes
    """As `declare -px` lists them."""


class Command:
    def __init__(self, *, streamed: bool = False) -> None:
        self.output = {"stdout": Output(), "stderr": Output()}
        self.pieces: deque[tuple[str, str]] = deque()
        self.progress, self.done = Latch(), Latch()
        self.returncode = 0
        self.report: Report | None = None
        self.background = ""
        self.files: list[Path] = []
        self._streamed = streamed

    def add(self, kind: str, data: bytes) -> None:
        if (text := self.output[kind].add(data)) and self._streamed:
            self.pieces.append((kind, text))
            self.progress.set()

    def finish(self, returncode: int) -> None:
        for kind in self.output:
            self.add(kind, b"")
        for file in self.files:
            with suppress(OSError):
                file.unlink()
        self.returncode = returncode
        self.done.set()


class Bash:
    temp: Path | None = None
    """Its private temporary folder."""

    def __init__(self, folder: Path, environment: dict[str, str], jail: Jail | None) -> None:
        if not (bash := find_bash()):
            raise ConfigError("ShellTools needs bash; install it, or on Windows run ferrule in WSL")
        self.jailed, self.ended = jail is not None, Latch()
        self._token = f"r{secrets.token_hex(16)}".encode()  # after \0, printf would take a digit as octal
        self._lock = threading.Lock()
        self._command: Command | None = None
        self._between, self._unread = Output(), bytearray()
        argv = [bash, "--noprofile", "--norc", "-s"]
        if jail:
            argv = jail.command(*argv)
        else:
            self.temp = Path(os.path.realpath(tempfile.mkdtemp(prefix="ferrule-")))
            environment = environment | {"TMPDIR": str(self.temp)}
        self._reports, reports = _pipe()
        lifeline, self._lifeline = _pipe()
        try:
            # In a session of its own it has no terminal, so a program that wants one fails at once.
            self._process = subprocess.Popen(
                argv,
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                cwd=folder,
                env=environment,
                pass_fds=[reports] if jail else [reports, lifeline],
                start_new_session=True,
            )
        except BaseException:
            self._release()
            raise
        finally:
            os.close(reports)
            os.close(lifeline)
        self._host = os.getpid()
        self._set_up = _SET_UP.format(token=self._token.decode(), reports=reports)
        self._set_up += "" if jail else _LIFELINE % lifeline
        self._watcher = threading.Thread(target=self._watch, name="ferrule-shell", daemon=True)

    def start(self, command: Command, text: str, stdin: str | None = None) -> None:
        """One at a time. `command.done` is set when it has reported, or when the shell has ended."""
        quoted = shlex.quote(text)
        if len(quoted) > _INLINE:
            quoted = f'"$(<{self._file(command, text)})"'
        source = "/dev/null" if stdin is None else self._file(command, stdin)
        line = f'\\builtin eval -- {quoted} <{source} >&61 2>&62 61>&- 62>&-\n__ferrule_report done "$?"\n'
        data = (self._set_up + line).encode(errors="surrogateescape")
        with self._lock:
            if self.ended.is_set:
                return command.finish(self._status())
            command.background, self._between = self._between.text, Output()
            self._command = command
            if self._set_up:
                self._set_up = ""
                self._watcher.start()
            with suppress(BrokenPipeError):  # it has died, as the watcher will tell
                self._process.stdin.write(data)  # type: ignore[union-attr]

    def stop(self) -> None:
        """End it and all that it started. `ended` is set once they are gone."""
        if os.getpid() != self._host or self._process.returncode is not None:
            return
        if self.jailed:
            self._process.terminate()
            return
        for pid in (*_descendants(self._process.pid), -self._process.pid):
            with suppress(OSError):
                os.kill(pid, signal.SIGKILL)

    def _file(self, command: Command, text: str) -> str:
        assert self.temp is not None, "the first command, which finds it, is short"
        command.files.append(path := self.temp / f".ferrule-{secrets.token_hex(8)}")
        with path.open("xb") as file:
            file.write(text.encode(errors="surrogateescape"))
        return shlex.quote(str(path))

    def _watch(self) -> None:
        process = self._process
        assert process.stdin and process.stdout and process.stderr
        streams = {process.stdout.fileno(): "stdout", process.stderr.fileno(): "stderr"}
        exited, exiting = os.pipe()
        threading.Thread(target=self._reap, args=[exiting], name="ferrule-shell", daemon=True).start()
        try:
            with selectors.DefaultSelector() as selector:
                for each in (*streams, self._reports, exited):
                    os.set_blocking(each, False)
                    selector.register(each, selectors.EVENT_READ)
                while exited not in (ready := [key.fd for key, _ in selector.select()]):
                    for each in ready:
                        if self._pump(each, streams) == b"":
                            selector.unregister(each)
            self._drain([self._reports, *streams], streams)
        finally:
            with self._lock:
                for stream in (process.stdin, process.stdout, process.stderr):
                    stream.close()
                os.close(exited)
                self._release()
                self.ended.set()
                if command := self._command:
                    self._command = None
                    command.finish(self._status())

    def _reap(self, exiting: int) -> None:
        self._process.wait()
        if not self.jailed:  # the lifeline's process keeps the group's id from being reused
            with suppress(OSError):
                os.killpg(self._process.pid, signal.SIGKILL)
        os.write(exiting, b".")
        os.close(exiting)

    def _pump(self, source: int, streams: dict[int, str]) -> bytes | None:
        """None if nothing is waiting, and no bytes at the end."""
        try:
            data = os.read(source, _CHUNK)
        except BlockingIOError:
            return None
        if source == self._reports:
            self._take_report(data, streams)
        elif data:
            with self._lock:
                self._command.add(streams[source], data) if self._command else self._between.add(data)
        return data

    def _drain(self, sources: list[int], streams: dict[int, str]) -> None:
        """Read what is in the pipes by now. A background job may go on filling them for ever."""
        for source in sources:
            left = _PIPE_CHUNKS * _CHUNK
            while left > 0 and (data := self._pump(source, streams)):
                left -= max(len(data), 4096)

    def _take_report(self, data: bytes, streams: dict[int, str]) -> None:
        self._unread += data
        before, closed, rest = self._unread.partition(b"\0%b." % self._token)
        if not closed:
            del self._unread[:-MAX_REPORT]
            return
        self._unread = bytearray()
        fields = bytes(before).rpartition(b"\0%b\0" % self._token)[2].split(b"\0")
        if (command := self._command) and len(fields) == 4 and fields[1].isdigit():
            command.report = Report(os.fsdecode(fields[2]), fields[3])
            if fields[0] == b"done":
                self._drain(list(streams), streams)
                with self._lock:
                    self._command = None
                command.finish(int(fields[1][:3]))
        self._take_report(bytes(rest), streams)

    def _status(self) -> int:
        code = self._process.returncode or 0
        return code if code >= 0 else 128 - code

    def _release(self) -> None:
        os.close(self._reports)
        os.close(self._lifeline)
        if self.temp and not self.jailed:
            shutil.rmtree(self.temp, ignore_errors=True)


def find_bash() -> str | None:
    """The system's own comes first: a folder on the PATH may be one that commands can write."""
    return (shutil.which("bash", path=os.defpath) or shutil.which("bash")) if os.name == "posix" else None


def _pipe() -> tuple[int, int]:
    """With numbers that neither scripts nor `_SET_UP` use."""
    import fcntl

    low = os.pipe()
    try:
        return fcntl.fcntl(low[0], fcntl.F_DUPFD_CLOEXEC, 64), fcntl.fcntl(low[1], fcntl.F_DUPFD_CLOEXEC, 64)
    finally:
        for each in low:
            os.close(each)


def _descendants(root: int) -> list[int]:
    """Including those that have left its process group, as far as `ps` can tell."""
    try:
        listing = subprocess.run(["ps", "-A", "-o", "pid=", "-o", "ppid="], capture_output=True).stdout
    except OSError:
        return []
    pairs = [tuple(map(int, line.split())) for line in listing.splitlines()]
    found = [root]
    for parent in found:
        found += [pid for pid, above in pairs if above == parent and pid not in found]
    return found
