"""Skills in a chat: those that enter every session, and their /commands."""

from __future__ import annotations

import logging
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from ferrule.agents.interactive_queues import SLASH_COMMANDS
from ferrule.agents.skills.commands import SkillCommand, commands_of, run_slash_command
from ferrule.agents.skills.held import registry_of, skills_of
from ferrule.agents.skills.registry import SkillRegistry
from ferrule.cli import output
from ferrule.cli.chat.commands import BUILT_IN, Command
from ferrule.core.errors import NotFound
from ferrule.runtime.chats.chat import Chat
from ferrule.runtime.chats.turns import Turn
from ferrule.skills.library.library import Library
from ferrule.skills.skill_file import SkillFile
from ferrule.skills.text_skill import TextSkill, id_for

if TYPE_CHECKING:
    from ferrule.cli.chat.front import Front

log = logging.getLogger("ferrule")


def equip(chat: Chat) -> None:
    """Gives the agent the auto-injected skills and the project's, unless it has taken them itself."""
    agent, library = chat.agent, _library(chat)
    held = skills_of(agent, hidden_too=True).values()
    taken = {each._file.path.resolve() for each in held if isinstance(each, TextSkill)}
    registry = registry_of(agent) or SkillRegistry(agent)
    for each in library.list():
        if (each.auto_inject or each.source == "project") and each.skill.path.resolve() not in taken:
            registry._adopt(each.skill)
    for problem in library.problems():
        log.warning("%s", problem.message)
    if chat.unfinished and (last := chat.last):
        for given in last.notification.get(SLASH_COMMANDS, ()):
            if isinstance(given, dict):
                _load(chat, given.get("command", ""))
    for name in commands_of(agent).keys() & {*BUILT_IN, "skills"}:
        log.warning("/%s is the chat's own command, so a skill's of that name cannot be given", name)


def table_for(chat: Chat) -> dict[str, Command]:
    own = {**BUILT_IN, "skills": Command("List the agent's skills", _list)}
    held = {
        name: _command(each) for name, each in commands_of(chat.agent).items() if each.skill.user_invocable
    }
    installed = {
        name: Command(file.description, partial(_load_and_give, name), file.argument_hint or "")
        for name, file in _not_loaded(chat).items()
        if file.user_invocable
    }
    return own | {name: each for name, each in (held | installed).items() if name not in own}


async def refuse_if_withheld(chat: Chat, line: str) -> None:
    """Says why, where "there is no such command" would puzzle the skill's author."""
    name = line.split()[0].lower()
    found = _load(chat, name[1:]) if name[0] == "/" and name[1:] not in (*BUILT_IN, "skills") else None
    if found and not found.skill.user_invocable:
        await run_slash_command(chat.agent, name)


def _library(chat: Chat) -> Library:
    runtime = chat.runtime
    return Library(runtime.home, runtime.tenant, runtime.gate.root, database=runtime.journal.db)


def _not_loaded(chat: Chat) -> dict[str, SkillFile]:
    """The installed skills as they are now, by command. The agent's own commands keep their names."""
    taken = commands_of(chat.agent)
    return {name: each.skill for each in _library(chat).list() if (name := id_for(each.name)) not in taken}


def _load(chat: Chat, name: str) -> SkillCommand | None:
    """An installed skill costs a session nothing until its command is given."""
    if (file := _not_loaded(chat).get(name)) and (registry := registry_of(chat.agent)):
        registry._adopt(file, for_user=True)
    return commands_of(chat.agent).get(name)


async def _load_and_give(name: str, front: Front, typed: str) -> None:
    if (command := _load(front.chat, name)) is None:
        raise NotFound(f"the skill of /{name} is no longer installed")
    await _give(command, front, typed)


def _command(command: SkillCommand) -> Command:
    mark = command.mark
    return Command(command.help, partial(_give, command), mark.argument_hint, lambda _: mark.completions)


async def _give(command: SkillCommand, front: Front, typed: str) -> None:
    """As part of a turn, so that its call can be approved, and stopped with Ctrl-C."""
    chat, for_agent = front.chat, command.mark.output_to_agent

    async def taking(*, wait: bool) -> Turn | None:
        options = front.runtime.options(wait=wait)
        options = replace(options, principal=replace(front.runtime.gate.principal, session=chat.id))
        result = await run_slash_command(chat.agent, f"/{command.mark.name} {typed}", options=options)
        if for_agent:
            return await chat.respond(wait=wait)
        front.screen.note(*output.value_lines(result.text))
        return None

    if for_agent:
        await front.make_way()
    await front.take(taking)


async def _list(front: Front, _: str) -> None:
    for name, skill in skills_of(front.chat.agent).items():
        front.screen.note([(f"{name}  ", "bold"), skill._summary])
