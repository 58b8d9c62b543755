"""The guest's main loop: take a cell, run it, say what it came to."""

from __future__ import annotations

import asyncio
import builtins
import contextlib
import inspect
import os
import pprint
import pwd
import queue  # noqa: F401  Imported before the clock is replaced: threads time their waits by the real one.
import re
import shutil
import signal
import socket
import sys
import tempfile
import traceback
from collections import Counter
from collections.abc import Callable, Iterable
from types import CodeType, FrameType, ModuleType
from typing import Any, NoReturn

from ferrule.core.codec import TAG, Json
from ferrule.sandbox.guest import chance, clock, loop, source
from ferrule.sandbox.guest.docs import doc
from ferrule.sandbox.guest.errors import format_error, format_position
from ferrule.sandbox.guest.handles import UNSTARTED
from ferrule.sandbox.guest.link import LINK, CellEnded
from ferrule.sandbox.guest.loop import LOOP
from ferrule.sandbox.guest.values import CODEC, FIELDS
from ferrule.sandbox.output import Output, clip
from ferrule.sandbox.wire import MAX_ERROR, OUT_OF_MEMORY, frame

_REHEARSALS = 16
_WORD = re.compile(r"\w+")


def return_result(result: Any = None, **fields: Any) -> NoReturn:
    """Finish with this result. Nothing after it runs."""
    if fields and result is not None:
        raise TypeError("return_result() takes one value, or its fields by keyword, but not both")
    data = CODEC.encode(fields or result)
    FIELDS.settle()
    LINK.send(["returned", data])
    LINK.ended = True
    LINK.flush()
    raise CellEnded


def show(*values: Any) -> None:
    """Look at an image, a sound, a video or a file."""
    LINK.ask("show", args=[CODEC.encode(value) for value in values])


def _display(value: Any) -> None:
    if value is not None:
        print(value if isinstance(value, str) else repr(value))


def _account(uid: int, look_up: Callable[[int], pwd.struct_passwd] = pwd.getpwuid) -> pwd.struct_passwd:
    """The jail hides the system's accounts, and some libraries will not import without a home folder."""
    try:
        return look_up(uid)
    except KeyError:
        return pwd.struct_passwd(("sandbox", "x", uid, os.getgid(), "", tempfile.gettempdir(), ""))


def _if_allowed(copy: Callable[..., None]) -> Callable[..., None]:
    """The jail refuses every change of mode or time, which would fail `shutil.copy` after its work."""

    def tried(*args: Any, **kwargs: Any) -> None:
        with contextlib.suppress(PermissionError):
            copy(*args, **kwargs)

    return tried


class Session:
    """Made once in the forkserver, so that each fork finds it ready."""

    def __init__(self, channel: int) -> None:
        self._module = ModuleType("__main__")
        self._stdout, self._stderr = Output(), Output()
        self._imports: dict[str, Json] = {}
        clock.install()
        loop.install()
        signal.signal(signal.SIGUSR1, self._interrupted)
        vars(shutil).update(copymode=_if_allowed(shutil.copymode), copystat=_if_allowed(shutil.copystat))
        vars(pwd)["getpwuid"] = _account
        vars(builtins).update(
            {
                source.RETURN: return_result,
                source.DISPLAY: _display,
                source.AWAITABLE: loop.awaitable,
                source.CHECK: LINK.check_running,
                source.CLASS: chance.repeatable,
            },
            asyncio=asyncio,
            doc=doc,
            pprint=pprint.pp,
            show=show,
            return_result=return_result,
            help=lambda *objects: print(doc(*objects)),
            exit=sys.exit,
            quit=sys.exit,
        )
        self._rehearse()
        LINK.descriptor = channel

    def _rehearse(self) -> None:
        """Python adapts its code and fills its caches on first use. Done here, every fork shares that."""
        code = "x = await self.a(1)\nprint(x, self.b(n=[x]))\nreturn x"
        names = {"self": {TAG: "handle", "ref": "rehearsal", "methods": {"a": "async", "b": "sync"}}}
        streams = sys.stdout, sys.stderr
        host, guest = socket.socketpair()
        LINK.descriptor = guest.fileno()
        asyncio._set_running_loop(LOOP)
        with host, guest:
            for number in range(0, 2 * _REHEARSALS, 2):
                answers = [["answer", each, 1, None, 0] for each in (number, number + 1)]
                host.sendall(b"".join(map(frame, [["run", code, names, 0], *answers])))
                self._take_cell()
                host.recv(65536)
        asyncio._set_running_loop(None)
        sys.stdout, sys.stderr = streams
        del vars(self._module)["x"], vars(self._module)["self"]
        LINK.cell = 0

    def serve(self, seed: str, temp: str, max_stdout: int, max_stderr: int) -> NoReturn:
        sys.modules["__main__"] = self._module
        tempfile.tempdir = temp
        self._stdout.limit, self._stderr.limit = max_stdout, max_stderr
        chance.install()
        chance.seed(seed)
        asyncio._set_running_loop(LOOP)
        LINK.send(["ready", os.getpid(), temp])
        LINK.flush()
        try:
            while True:
                self._take_cell()
        except MemoryError as error:
            vars(self._module).clear()
            self._die(traceback.walk_tb(error.__traceback__), OUT_OF_MEMORY)

    def _take_cell(self) -> None:
        error = self._run(*LINK.next_cell())
        LINK.send(["done", self._stdout.take(), self._stderr.take(), error])
        LINK.flush()

    def _run(self, code: str, names: dict[str, Json], now: float) -> str | None:
        sys.stdout, sys.stderr = self._stdout, self._stderr
        clock.CLOCK.advance(now)
        try:
            self._define(names, code)
            failure = LOOP.run_until_complete(self._evaluate(source.compile_cell(code, LINK.cell)))
        except BaseException as error:
            failure = error
        if isinstance(failure, MemoryError):
            raise failure
        returned = LINK.ended
        if not returned:
            try:
                FIELDS.settle()
            except Exception as error:
                failure = failure or error
        LINK.ended = True
        self._clear_up(quietly=returned or failure is not None)
        if returned or failure is None or (isinstance(failure, SystemExit) and not failure.code):
            return None
        return clip(format_error(failure), MAX_ERROR)

    async def _evaluate(self, code: CodeType) -> BaseException | None:
        try:
            result = eval(code, vars(self._module))
            if code.co_flags & inspect.CO_COROUTINE:
                await result
        except BaseException as error:
            return error
        return None

    def _define(self, names: dict[str, Json], code: str) -> None:
        """An import waits for the first cell that names it: it may be slow, or out of the jail's reach."""
        variables = vars(self._module)
        for name, data in names.items():
            self._imports.pop(name, None)
            if type(data) is dict and data.get(TAG) == "import":
                self._imports[name] = data
                variables.pop(name, None)
            else:
                variables[name] = CODEC.decode(data)
        for name in [name for name in self._imports if name in code and name in _WORD.findall(code)]:
            try:
                if name not in variables:
                    variables[name] = CODEC.decode(self._imports[name])
                del self._imports[name]
            except Exception as error:
                self._stderr.write(f"{name} cannot be imported in the sandbox: {error}\n")

    def _clear_up(self, quietly: bool) -> None:
        with contextlib.suppress(SystemExit, KeyboardInterrupt):
            if (left := LOOP.unwind()) and not quietly:
                self._stderr.write(f"{left} unfinished task(s) were cancelled at the end of the cell.\n")
        if UNSTARTED:
            for name, count in Counter(call.method.name for call in UNSTARTED).items():
                times = f" {count} times" if count > 1 else ""
                self._stderr.write(f"{name}() was called{times} but never awaited, so it did not run.\n")
            UNSTARTED.clear()

    def _interrupted(self, number: int, top: FrameType | None) -> None:
        self._die(reversed(list(traceback.walk_stack(top))), 1)

    def _die(self, frames: Iterable[tuple[FrameType, int]], status: int) -> NoReturn:
        try:
            LINK.send(["dying", self._stdout.take(), self._stderr.take(), format_position(frames)])
            LINK.flush()
        finally:
            os._exit(status)
