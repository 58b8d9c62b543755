"""The skills that an agent holds in its fields, and the block of the prompt that lists them."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from ferrule.agents.strategies import STRATEGY, CodeActConfig
from ferrule.agents.window.blocks import ContextBlocks
from ferrule.catalog.layout import class_attribute
from ferrule.catalog.members import View
from ferrule.catalog.nesting import held_value
from ferrule.core.errors import ConfigError
from ferrule.sandbox import executor_for, jail_status
from ferrule.skills.skill import Skill

if TYPE_CHECKING:
    from ferrule.agents.skills.registry import SkillRegistry

REGISTRY = "_skill_registry"
"""The agent's field that holds its registry, by which path a resume finds it."""

_HEADING = """

# Skills
Before a task that one of these fits, read its guide: print(doc(self.name))."""


def attach(agent: object, skill: Skill, *, active: bool = True) -> None:
    if skill._import:
        _require_cpython(agent, skill._import.module)
    vars(skill)["_agent"] = agent
    skill.attach(agent)
    if active:
        show_block(agent, skill, True)


def detach(agent: object, skill: Skill) -> None:
    show_block(agent, skill, False)
    skill.detach()


def show_block(agent: object, skill: Skill, shown: bool) -> None:
    if (block := skill.context_block) is None:
        return
    if not (isinstance(block, tuple | list) and len(block) == 2):
        raise ConfigError(f'{type(skill).__name__}.context_block must be like ("key", "self.name.method()")')
    if shown:
        ContextBlocks(agent).set_dynamic(*block)
    else:
        ContextBlocks(agent).pop(block[0], None)


def registry_of(agent: object) -> SkillRegistry | None:
    return vars(agent).get(REGISTRY)


def skills_of(agent: object, *, hidden_too: bool = False) -> dict[str, Skill]:
    """By the field that holds each."""
    view = View(agent)
    held = ((name, held_value(view, name)) for name in [*view.layout.fields, *view.own_names()])
    return {n: each for n, each in held if isinstance(each, Skill) and (hidden_too or not view.hides(n))}


def skills_block(agent: object) -> str:
    registry = registry_of(agent)
    commands = registry._command_fields() if registry else ()
    lines = [
        f"\n- self.{name}: {skill._summary}{_advice(name, skill)}"
        for name, skill in skills_of(agent).items()
        if name not in commands
    ]
    return "".join([_HEADING, *lines]) if lines else ""


def _advice(name: str, skill: Skill) -> str:
    """In the code, a skill that wraps something is that thing, which does not know the guide."""
    return f' (its guide: doc("{name}"))' if skill._target is not None and skill._guide else ""


def sources_of(agent: object) -> list[Path]:
    """The project's own modules among the skills, which the sandbox must read to import them."""
    imports = (skill._import for skill in skills_of(agent, hidden_too=True).values())
    return [source for each in imports if each and (source := each.source)]


def _require_cpython(agent: object, module: str) -> None:
    """Some method of the agent must be able to import it."""
    cls = type(agent)
    members: list[Any] = [class_attribute(cls, name) for name in dir(cls)]
    configs = [
        getattr(getattr(each, STRATEGY, None), "config", CodeActConfig())
        for each in members
        if getattr(each, "__ferrule_generation__", False) is True
    ]
    coded = [each for each in configs if isinstance(each, CodeActConfig)] or [CodeActConfig()]
    status = jail_status()
    for config in coded:
        if executor_for(config.executor, config.confine) == "cpython" and (
            status.available or not config.confine
        ):
            return
    if status.available:
        raise ConfigError(f'{cls.__name__}: Skill({module}) needs executor="cpython"; monty cannot import it')
    raise ConfigError(
        f"{cls.__name__}: Skill({module}) is imported by model-written code, which cannot be confined here: "
        f'{status.detail}. To run it with no jail, set CodeActConfig(executor="cpython", confine=False)'
    )
