"""The /commands. Those of the agent's skills are added to this table."""

from __future__ import annotations

import json
import re
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ferrule.cli import output
from ferrule.cli.chat.screen import chat_table
from ferrule.core.errors import NotFound, nearest
from ferrule.core.plain import plain
from ferrule.runtime.chats import turns
from ferrule.runtime.chats.chat import Chat

if TYPE_CHECKING:
    from ferrule.cli.chat.front import Front

MAX_HELP = 72
"""A skill's description is written for a model, and may be a paragraph."""

_COMMAND = re.compile(r"/([\w-]+)(?:\s+(.*))?", re.DOTALL)


@dataclass(frozen=True, slots=True)
class Command:
    help: str
    run: Callable[[Front, str], Awaitable[None]]
    """Is given the rest of the line. What it puts on the agent's queues starts a turn."""
    argument_hint: str = ""
    completions: Callable[[Front], Iterable[str]] = lambda _: ()


def find(commands: Mapping[str, Command], line: str) -> tuple[Command, str] | None:
    """None for a message, which may well start with a path such as /etc/hosts."""
    if not (found := _COMMAND.fullmatch(line)):
        return None
    if (name := found[1].lower()) not in commands:
        raise NotFound(f"there is no command /{name[:60]} (// sends it as text){nearest(name, commands)}")
    return commands[name], found[2] or ""


async def _help(front: Front, _: str) -> None:
    names = {f"/{name} {each.argument_hint}": each.help for name, each in front.commands.items()}
    width = max(map(len, names)) + 2
    for name, text in names.items():
        brief = text if len(text) <= MAX_HELP else f"{text[: MAX_HELP - 1]}…"
        front.screen.note([(name.ljust(width), "bold"), brief])
    front.screen.note("Ctrl-C stops a turn, Ctrl-D leaves, Alt-Enter starts a new line, Tab completes.")


async def _new(front: Front, _: str) -> None:
    await front.switch(None)


async def _chats(front: Front, _: str) -> None:
    front.screen.note(*chat_table(Chat.recent(20, runtime=front.runtime)))


async def _open(front: Front, id: str) -> None:
    if not id or not turns.runs_of(front.runtime, front.runtime.tenant, id):
        raise NotFound(f"there is no chat {id[:64]!r}{nearest(id, _chat_ids(front))}. See /chats")
    await front.switch(id)


def _chat_ids(front: Front) -> list[str]:
    return [each.id for each in Chat.recent(runtime=front.runtime)]


async def _history(front: Front, _: str) -> None:
    front.screen.show_turns(front.chat.turns)


async def _retry(front: Front, _: str) -> None:
    await front.take(front.chat.resume)


async def _vars(front: Front, _: str) -> None:
    held = plain(front.runtime.journal.values().encode(front.chat.agent.vars))
    lines = [
        f"{name} = {json.dumps(output.jsonable(v), ensure_ascii=False)}" for name, v in dict(held).items()
    ]
    front.screen.note(*(lines or ["The agent keeps no variables."]))


async def _steps(front: Front, _: str) -> None:
    front.screen.verbose = not front.screen.verbose
    front.screen.note(
        "The code and every step are shown." if front.screen.verbose else "Only calls are shown."
    )


async def _exit(front: Front, _: str) -> None:
    raise EOFError


BUILT_IN: Mapping[str, Command] = {
    "help": Command("List the commands", _help),
    "new": Command("Start another chat with this agent", _new),
    "chats": Command("List the project's chats", _chats),
    "open": Command("Reopen a chat", _open, "ID", _chat_ids),
    "history": Command("Show this chat from its start", _history),
    "retry": Command("Carry on a turn that stopped at an outage or a limit", _retry),
    "vars": Command("Show the variables that the agent keeps", _vars),
    "steps": Command("Show or hide the code and every step", _steps),
    "exit": Command("Leave", _exit),
}
