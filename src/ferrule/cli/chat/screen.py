"""What a chat shows: replies on stdout as they arrive, and a line on stderr for each call."""

from __future__ import annotations

import sys
import threading
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from ferrule.agents.events import TextDelta
from ferrule.agents.interactive_queues import SLASH_COMMANDS, USER_MESSAGES
from ferrule.cli import output, steps
from ferrule.cli.output import Line
from ferrule.gate.call import Call
from ferrule.journal.views import call_view, printable, summary
from ferrule.runtime.chats.turns import ChatInfo, Turn, text_of

STEP_WIDTH = 100
_JOINERS = "\u200c\u200d"


def prose(text: str) -> str:
    """As `printable`, but it keeps what writing needs: lines, tabs, fixed spaces and joiners.

    Each character is judged alone, so an escape sequence that is split over two pieces is caught too.
    """
    return "".join(
        c
        if c.isprintable() or c in "\n\t" or c in _JOINERS or unicodedata.category(c) == "Zs"
        else printable(c)
        for c in text.replace("\r", "")
    )


def chat_table(chats: Sequence[ChatInfo]) -> Iterable[Line]:
    rows = [
        [
            c.id,
            steps.status(c.status),
            str(c.turns),
            f"{c.updated_at.astimezone():%Y-%m-%d %H:%M}",
            c.agent,
            c.title,
        ]
        for c in chats
    ]
    headings = ["ID", "LAST TURN", "TURNS", "UPDATED", "AGENT", "FIRST MESSAGE"]
    return output.table(headings, rows) if rows else ["There are no chats."]  # type: ignore[arg-type]


class Screen:
    """Calls are shown to it from any thread."""

    def __init__(self, *, verbose: bool) -> None:
        self.verbose = verbose
        self._live = steps.Live()
        self._lock = threading.RLock()
        self._held: list[Callable[[], None]] | None = None
        self._mid_line = False
        self._streamed: str | None = None
        """The reply so far, while the turn's own model is writing one."""
        self._said: list[str] = []
        self._begun: set[Call] = set()

    def note(self, *lines: Line) -> None:
        self._do(partial(self._note, lines))

    def say(self, text: str) -> None:
        if text := text.strip("\n"):
            self._said.append(text.strip())
            self._do(self._end_line)
            self._do(partial(self._write, f"{text}\n"))

    def on_text(self, event: TextDelta) -> None:
        if self._streamed is not None and not self.verbose:
            piece = event.content if self._streamed.strip() else event.content.lstrip()
            self._streamed += event.content
            self._do(partial(self._write, piece))

    def on_call(self, call: Call) -> None:
        if call.parent is None or call.run.root is None:
            return
        prefix, ended = call.run.root.name.rpartition(".")[0], call.record.finish is not None
        if call.name == f"{prefix}.message" and call.record.error is None:
            if ended:
                self.say(str(call_view(call.run.values, call.record).arguments["text"]))
            return
        if self.verbose:
            self._do(partial(self._live, call))
        elif call.operation.kind in ("tool", "generation") and call.name != f"{prefix}.handle":
            self._step(call, ended)
        own = call.depth == 2 and call.parent.name == f"{prefix}.handle"
        if call.operation.kind == "model" and own:
            self._reply(call, ended)

    def begin_turn(self) -> None:
        self._streamed, self._said, self._begun = None, [], set()

    def end_turn(self, turn: Turn | None) -> None:
        """The explanation is the reply of an agent that has said nothing, or may be its question."""
        self._do(self._end_line)
        if turn and turn.explanation and turn.explanation.strip() not in self._said:
            if not self._said or turn.kind == "NEED_INPUT":
                self.say(turn.explanation)
            elif turn.kind == "WAIT":
                self.note([(f"Waiting: {turn.explanation}", "dim")])

    def show_turns(self, turns: Iterable[Turn]) -> None:
        for turn in turns:
            self.show_asked(turn)
            self.note(*(line for text in turn.replies for line in output.value_lines(text)))
            self.note(*([] if turn.status == "completed" else [[(f"({turn.status})", "dim")]]), "")

    def show_asked(self, turn: Turn) -> None:
        for text in turn.notification.get(USER_MESSAGES, ()):
            self.note(*([("> ", "bold cyan"), (line, "bold")] for line in output.value_lines(text)))
        for given in turn.notification.get(SLASH_COMMANDS, ()):
            if isinstance(given, dict) and "command" in given:
                self.note([("> ", "bold cyan"), (f"/{given['command']} {given.get('args', '')}", "bold")])

    @contextmanager
    def held(self) -> Iterator[None]:
        """Nothing is written over a question, or between it and the call that it is about."""
        with self._lock:
            self._end_line()
            self._held = []
        try:
            yield
        finally:
            with self._lock:
                waiting, self._held = self._held, None
                for write in waiting:
                    write()

    def _reply(self, call: Call, ended: bool) -> None:
        streamed, self._streamed = (self._streamed or "").strip(), None if ended else ""
        if ended and call.record.error is None:
            text = text_of(call_view(call.run.values, call.record))
            # It may come from the journal, or from another attempt than the one that was streamed.
            if text and streamed == text:
                self._said.append(text)
                self._do(self._end_line)
            else:
                self.say(text)

    def _step(self, call: Call, ended: bool) -> None:
        info = call_view(call.run.values, call.record)
        if call not in self._begun:
            earlier = "  (done earlier)" if call.replayed else ""
            given = {name: value for name, value in info.arguments.items() if name in call.supplied}
            self.note([(f"  · {summary(info.name, given, STEP_WIDTH)}{earlier}", "dim")])
        (self._begun.discard if ended else self._begun.add)(call)
        if ended and info.error:
            self.note([(f"    failed: {info.error[: 2 * STEP_WIDTH]}", "red")])

    def _do(self, write: Callable[[], None]) -> None:
        with self._lock:
            if self._held is None:
                write()
            else:
                self._held.append(write)

    def _note(self, lines: Iterable[Line]) -> None:
        self._end_line()
        output.note(*lines)

    def _end_line(self) -> None:
        if self._mid_line:
            self._write("\n")

    def _write(self, text: str) -> None:
        if text := prose(text):
            encoding, self._mid_line = sys.stdout.encoding, not text.endswith("\n")
            try:
                sys.stdout.write(text.encode(encoding, "backslashreplace").decode(encoding))
                sys.stdout.flush()
            except OSError:  # a turn does not fail because nobody reads it any more
                self._mid_line = False
