"""Reads what the user types: messages, with history and completion, and answers to questions."""

from __future__ import annotations

import asyncio
import sys
from collections.abc import Coroutine, Iterable, Iterator
from typing import TYPE_CHECKING, Any

from prompt_toolkit import PromptSession
from prompt_toolkit.completion import CompleteEvent, Completer, Completion, PathCompleter
from prompt_toolkit.document import Document
from prompt_toolkit.history import InMemoryHistory
from prompt_toolkit.input.typeahead import clear_typeahead
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.output import create_output

from ferrule.runtime.terminal import discard_typeahead

if TYPE_CHECKING:
    from ferrule.cli.chat.front import Front


class CtrlC(Exception):
    """In place of `KeyboardInterrupt`, which would end the event loop from inside a task."""


class Keyboard:
    def __init__(self, front: Front, history: Iterable[str]) -> None:
        keys = KeyBindings()
        keys.add("escape", "enter")(_new_line)
        self._output = create_output(sys.stderr)
        self._draft = ""
        self._messages: PromptSession[str] = PromptSession(
            [("bold ansicyan", "> ")],
            history=InMemoryHistory(list(history)),
            completer=_Completer(front),
            key_bindings=keys,
            reserve_space_for_menu=3,
            output=self._output,
            interrupt_exception=CtrlC,
        )

    async def message(self, unless: Coroutine[Any, Any, object]) -> str | None:
        """None if `unless` ends first. What was typed until then is there again at the next prompt."""
        draft, self._draft = self._draft, ""
        line = await _read(self._messages, draft, unless)
        if line is None:
            self._draft = self._messages.default_buffer.text
        return line

    async def answer(self, question: str, unless: Coroutine[Any, Any, object]) -> str | None:
        """What was typed before the question was shown is no answer to it."""
        session: PromptSession[str] = PromptSession(
            [("bold", question)], output=self._output, interrupt_exception=CtrlC
        )
        discard_typeahead()
        clear_typeahead(session.input)
        line = await _read(session, "", unless)
        return line and line.strip()


async def _read(session: PromptSession[str], draft: str, unless: Coroutine[Any, Any, object]) -> str | None:
    app, other = session.app, asyncio.create_task(unless)
    over = False

    def give_way(_: object) -> None:
        if not over and app.is_running and not app.is_done:
            app.erase_when_done = True
            app.exit(result=None)  # type: ignore[call-overload]

    app.erase_when_done = False
    try:
        return await session.prompt_async(
            default=draft,
            pre_run=lambda: other.add_done_callback(give_way),
            handle_sigint=False,
            set_exception_handler=False,
        )
    finally:
        over = True
        other.cancel()


def _new_line(event: KeyPressEvent) -> None:
    event.current_buffer.insert_text("\n")


class _Completer(Completer):
    """Commands and their arguments as they are typed, and paths on Tab."""

    def __init__(self, front: Front) -> None:
        self._front = front

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterator[Completion]:
        text = document.text_before_cursor
        commands = self._front.commands if text.startswith("/") else {}
        name, space, rest = text[1:].partition(" ")
        named = [each for each in commands if each.startswith(name)]
        if named and not space:
            for each in named:
                yield Completion(f"/{each}", -len(text), display_meta=commands[each].help)
        elif name in named:
            for each in commands[name].completions(self._front):
                if each.startswith(rest):
                    yield Completion(each, -len(rest))
        elif complete_event.completion_requested and (word := document.get_word_before_cursor(WORD=True)):
            yield from PathCompleter(expanduser=True).get_completions(Document(word), complete_event)
