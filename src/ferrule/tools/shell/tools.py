"""The shell's operations. Their docstrings are written for the model."""

from __future__ import annotations

import asyncio
import os
import re
import threading
import weakref
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from contextlib import AbstractContextManager, suppress
from itertools import groupby
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field

from ferrule.catalog.signature import renamed_by
from ferrule.core.bridge import Latch, wait
from ferrule.core.errors import ConfigError, InvalidCall
from ferrule.gate.ambient import current_call
from ferrule.gate.governed import Governed, tool
from ferrule.tools.shell import edits
from ferrule.tools.shell.document import Document
from ferrule.tools.shell.files import MAX_FILE, Entry, TooLarge
from ferrule.tools.shell.folders import Folder, Folders
from ferrule.tools.shell.grep import Search, search_in
from ferrule.tools.shell.results import FileWrite, Match, ShellChunk, ShellResult
from ferrule.tools.shell.session import Session, Turn
from ferrule.tools.shell.state import State

MAX_COMMAND = 1_000_000
Seconds = Annotated[float, Field(gt=0, le=86_400)]

# Each edit reads, changes and replaces a file, and two shells may share a folder.
_editing = threading.Lock()


class ShellTools(Governed):
    """One bash session, and edits to files. `cd` and `export` persist, and paths follow its folder."""

    def __init__(
        self,
        cwd: Folder = ".",
        init_command: str | None = None,
        *,
        read: Iterable[Folder] = (),
        write: Iterable[Folder] = (),
        env: Mapping[str, str] | None = None,
        network: bool = True,
        confine: bool = True,
    ) -> None:
        for name, value in (env or {}).items():
            if not re.fullmatch(r"[A-Za-z_]\w*", name, re.A) or not isinstance(value, str) or "\0" in value:
                raise ConfigError(f"ShellTools: env must map names of variables to text; see {name!r}")
        self._adopt(Session(Folders(cwd, read, write, confine), init_command, dict(env or {}), network))

    @property
    def cwd(self) -> str:
        """The folder that the shell is in."""
        return str(self._session.folder)

    @tool(destructive=True)
    async def run(self, command: str, *, stdin: str | None = None, timeout: Seconds = 30.0) -> ShellResult:
        """Run a bash command. It has no terminal, and no input but `stdin`.

        The result is a str, the stripped stdout, with .stdout, .stderr, .returncode, .success and .timed_out;
        print it to see them. After a plain `grep -n` or `rg -n`, .matches is a list of Match for `replace`.
        """
        call, turn = current_call(), None
        _check(command, stdin)
        try:
            async with self._session.running(call.run, command, stdin, timeout) as turn:
                await wait(turn.command.done, timeout=turn.remaining)
        except asyncio.CancelledError:
            if turn is None:
                call.dispatched = False
            elif turn.bash.jailed:
                call.cut_off = turn.result()
            raise
        result = call.cut_off = turn.result()
        if stdin is None and (search := search_in(command)):
            result.matches = await self._matches(search, turn)
        return result

    @tool(destructive=True)
    async def run_stream(self, command: str, timeout: Seconds = 30.0) -> AsyncIterator[ShellChunk]:
        """Run a command, and yield chunks with .kind (stdout or stderr) and .text as it prints.

        The last has the kind `done`, with .returncode and .timed_out.
        """
        call, turn = current_call(), None
        _check(command, None)
        try:
            async with self._session.running(call.run, command, None, timeout, streamed=True) as turn:
                while not turn.command.done.is_set and turn.remaining:
                    turn.command.progress = progress = Latch()
                    for chunk in _chunks(turn):
                        yield chunk
                    await wait(progress, turn.command.done, timeout=turn.remaining)
        except asyncio.CancelledError:
            call.dispatched = turn is not None
            if turn is None or not turn.bash.jailed:
                raise
            # Its reader has left, and all of it is dead: the record says so, and the run goes on.
            if task := asyncio.current_task():
                task.uncancel()
        for chunk in _chunks(turn):
            yield chunk
        for kind, output in turn.command.output.items():
            if output.unstreamed:
                yield ShellChunk(kind, output.unstreamed)
        result = turn.result()
        yield ShellChunk("done", result.note, result.returncode, result.timed_out)

    @tool(effect="read")
    async def read(self, path: str | Path, lines: tuple[int, int] | None = None) -> Match:
        """Read a text file, or its lines (first, last), counted from 1 and inclusive.

        A Match has .path, .start, .end, .text and .numbered, and m[a:b] narrows it to file lines a to b.
        """
        await self._session.settle(current_call().run)

        def read() -> Match:
            document = self._load(path)
            total = len(document.lines)
            first, last = lines or (1, total)
            if lines and not 1 <= first <= min(last, max(total, 1)):
                raise ValueError(f"{path} has {total} lines, counted from 1, so no lines {first} to {last}")
            return document.match(first, min(last, total))

        return await asyncio.to_thread(read)

    @tool(destructive=True)
    @renamed_by(edits.named_truly)
    async def replace(
        self,
        path: Match | str | Path | None = None,
        old: str | None = None,
        new: str | None = None,
        *,
        match: Match | None = None,
    ) -> FileWrite:
        """Edit a file, in either of two ways. The result has .message and .diff.

        replace(match, new) replaces the whole lines of a Match from `read` or `.matches`. Edit from the
        bottom of a file up, since a Match whose lines have moved is refused.
        replace(path, old, new) replaces the text `old`, which must occur exactly once.
        """
        if match is not None and path not in (None, match.path):
            raise InvalidCall("replace takes a match or a path, not both")
        edit = edits.Replacement.of(match or (str(path) if isinstance(path, Path) else path), old, new)
        return await self._edit(edit.path, edit.apply, edit.new, create=False)

    @tool(destructive=True)
    async def write_file(self, path: str | Path, content: str) -> FileWrite:
        """Create or overwrite a text file, and any folders that it needs."""
        return await self._edit(path, lambda old: edits.overwritten(old, content), content, create=True)

    @tool(effect="idempotent")
    async def close(self) -> None:
        """End bash and its background jobs. The next command starts it again, with its folder and exports."""
        await self._session.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    def __ferrule_save__(self) -> Any:
        return self._session.state.saved

    def __ferrule_restore__(self, data: Any) -> None:
        self._session.restore(State.restored(data))

    def __deepcopy__(self, memo: object) -> Self:
        twin, old = object.__new__(type(self)), self._session
        vars(twin).update(vars(self))
        twin._adopt(Session(old.folders, old.init_command, old.env, old.network, old.state))
        return twin

    def _adopt(self, session: Session) -> None:
        self._session = session
        weakref.finalize(self, session.drop)

    async def _matches(self, search: Search, turn: Turn) -> list[Match] | None:
        stdout, stderr = turn.command.output["stdout"], turn.command.output["stderr"]
        failed = not stdout.text and (turn.command.returncode > 1 or stderr.text)
        if turn.stopped or failed or not stdout.whole:
            return None
        folder = Path(turn.command.report.folder) if turn.command.report else self._session.folder
        with suppress(OSError, ValueError):
            return await asyncio.to_thread(
                search.matches, stdout.text, folder, lambda name: self._load(folder / name)
            )
        return None

    def _entry(self, name: str | Path, **how: bool) -> tuple[Path, AbstractContextManager[Entry]]:
        session = self._session
        path = Path(os.path.realpath(session.folder / name))
        temp = session.bash.temp if session.bash and not session.bash.ended.is_set else None
        return path, session.folders.entry(path, session.admit(current_call().run), temp, **how)

    def _load(self, name: str | Path) -> Document:
        path, opening = self._entry(name)
        with opening as entry:
            return Document.decode(str(path), entry.read())

    async def _edit(
        self, name: str | Path, change: Callable[[Document], Document], new_text: str, *, create: bool
    ) -> FileWrite:
        await self._session.settle(current_call().run)

        def edit() -> FileWrite:
            path, opening = self._entry(name, writing=True, create=create)
            if len(new_text) > MAX_FILE:
                raise TooLarge(path)
            with _editing, opening as entry:
                try:
                    before, verb = Document.decode(str(path), entry.read()), "Changed"
                except (FileNotFoundError, ValueError) as error:
                    if not create:
                        raise
                    before = Document(str(path))
                    verb = "Overwrote" if isinstance(error, ValueError) else "Created"
                if (after := change(before)) == before and verb == "Changed":
                    return FileWrite(str(path), f"{name} already had this text", "", new_text)
                diff = edits.diff(before, after, str(name))
                entry.write(after.encode())
            return FileWrite(str(path), f"{verb} {name}, now {len(after.lines)} lines", diff, new_text)

        return await asyncio.to_thread(edit)


def _check(command: str, stdin: str | None) -> None:
    if "\0" in command:
        raise InvalidCall("a command cannot hold a NUL character; write it as \\0 for printf")
    if len(command) > MAX_COMMAND or len(stdin or "") > MAX_FILE:
        raise InvalidCall(f"the limits are {MAX_COMMAND:,} characters of command and {MAX_FILE:,} of stdin")


def _chunks(turn: Turn) -> list[ShellChunk]:
    pieces = turn.command.pieces
    taken = [pieces.popleft() for _ in range(len(pieces))]
    return [
        ShellChunk(kind, "".join(text for _, text in run)) for kind, run in groupby(taken, lambda p: p[0])
    ]
