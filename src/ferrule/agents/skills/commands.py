"""The /commands of an agent's skills: finding them, carrying one out, and what it means for the turn."""

from __future__ import annotations

import inspect
import logging
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from ferrule.agents.interactive_queues import SLASH_COMMANDS
from ferrule.agents.preview import clip, preview
from ferrule.agents.skills.held import registry_of, skills_of
from ferrule.catalog.marks import mark_of
from ferrule.catalog.members import View, prefix_of
from ferrule.catalog.python import bound_method, function_operation
from ferrule.catalog.signature import signature_of
from ferrule.catalog.stubs import summary
from ferrule.core.errors import Denied, NotFound, nearest
from ferrule.core.secrets import scrub
from ferrule.gate.ambient import current
from ferrule.gate.call import Call
from ferrule.gate.options import DEFAULTS, RunOptions
from ferrule.skills.skill import Skill
from ferrule.skills.slash import MARK, Mark, SlashCommandResult, arguments_for, filled_in

log = logging.getLogger("ferrule")

MAX_TEXT = 50_000


@dataclass(frozen=True, slots=True)
class SkillCommand:
    mark: Mark
    help: str
    field: str
    skill: Skill
    method: str | None
    """None where the command is the skill's guide."""


def commands_of(agent: object) -> dict[str, SkillCommand]:
    """Those of its active skills and of `cmd.*`, even where the user may not give them. The first wins."""
    registry, active = registry_of(agent), skills_of(agent)
    always = registry._command_fields() if registry else ()
    found: dict[str, SkillCommand] = {}
    for field, skill in skills_of(agent, hidden_too=True).items():
        if field in active or field in always:
            for command in _commands_in(field, skill):
                found.setdefault(command.mark.name, command)
    return found


def _commands_in(field: str, skill: Skill) -> Iterator[SkillCommand]:
    from ferrule.skills.text_skill import TextSkill

    if isinstance(skill, TextSkill):
        mark = Mark(skill.id, skill._file.argument_hint or "", (), output_to_agent=True)
        yield SkillCommand(mark, skill.description, field, skill, None)
    for name in View(skill).layout.methods:
        method = inspect.getattr_static(skill, name)
        if marked := mark_of(method, MARK):
            yield SkillCommand(marked, summary(inspect.getdoc(method) or skill._summary), field, skill, name)


async def run_slash_command(agent: Any, line: str, *, options: RunOptions = DEFAULTS) -> SlashCommandResult:
    """Carry out `/name args` for the user, and put the result on the `slash_commands` queue if it is for
    the agent. A method is called through the gate."""
    name, typed = [*line.strip().removeprefix("/").split(None, 1), "", ""][:2]
    commands = commands_of(agent)
    if (command := commands.get(name := name.lower())) is None:
        offered = [each for each in commands if commands[each].skill.user_invocable]
        raise NotFound(f"there is no command /{name[:60]}{nearest(name, offered)}")
    if not command.skill.user_invocable:
        raise Denied(f"/{name} is for the agent alone: its skill has user-invocable: false")
    value, text = await _outcome(command, typed, options)
    text = clip(scrub(text), MAX_TEXT)
    result = SlashCommandResult(name, typed, value, text, _limit(agent, command), command.field)
    if command.mark.output_to_agent:
        agent.queue_manager.get_channel(SLASH_COMMANDS).put(result)
    return result


async def _outcome(command: SkillCommand, typed: str, options: RunOptions) -> tuple[Any, str]:
    skill = command.skill
    if command.method is None:
        return None, filled_in(skill._file.body, typed)
    method = bound_method(View(skill), command.method)
    operation = function_operation(method, f"{prefix_of(skill)}.{command.method}", skill)
    args, kwargs = arguments_for(command.mark.name, signature_of(operation.handler), typed)
    value = await current().call(operation, args, kwargs, options)
    return value, "" if value is None else value if isinstance(value, str) else preview(value, MAX_TEXT)[0]


def _limit(agent: object, command: SkillCommand) -> tuple[str, ...] | None:
    if (written := command.skill.allowed_tools) is None:
        return None
    from ferrule.agents.skills.allowed import unmatched
    from ferrule.skills.skill_file import tools_in

    entries = tools_in(written if isinstance(written, str) else list(written))
    if idle := unmatched(agent, entries):
        log.warning("/%s: allowed-tools names no tool of this agent: %s", command.mark.name, ", ".join(idle))
    return (*entries, f"{prefix_of(command.skill)}.{'*' if command.method else 'read_file'}")


def given_in(arguments: Mapping[str, Any]) -> list[SlashCommandResult]:
    notification = arguments.get("notification")
    items = notification.get(SLASH_COMMANDS, ()) if isinstance(notification, dict) else ()
    return [each for each in items if isinstance(each, SlashCommandResult)]


def commands_block(arguments: Mapping[str, Any]) -> str:
    """For the task, whose preview of the notification would cut a guide short."""
    return "".join(
        f"\n\n# The user's command: {f'/{each.command} {each.args}'.strip()}"
        + (f"\nIts skill is self.{each.skill}." if each.skill else "")
        + (
            f"\nIn this turn you may call only: {', '.join(each.allowed_tools)}."
            if each.allowed_tools
            else ""
        )
        + f"\n{each.text}"
        for each in given_in(arguments)
    )


def begin_turn(agent: object, call: Call) -> list[Callable[[Call], None]]:
    """Puts the commands' skills in reach, and gives the checks for all that the turn calls."""
    given = given_in(call.arguments)
    if (registry := registry_of(agent)) and not any(_is_turn(agent, each) for each in call.ancestors()):
        registry._lend(each.skill for each in given)
    if not (
        limits := [(each.command, each.allowed_tools) for each in given if each.allowed_tools is not None]
    ):
        return []
    from ferrule.agents.skills.allowed import Allowed

    return [Allowed(command, entries) for command, entries in limits]


def _is_turn(agent: object, call: Call) -> bool:
    return call.operation.owner is agent and "notification" in call.supplied
