"""Skills by name. Each is discovered, then loaded into a field of the agent, then active and visible."""

from __future__ import annotations

import keyword
import logging
import os
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import Any

from ferrule.agents.skills.held import REGISTRY, attach, detach, registry_of, show_block
from ferrule.catalog.marks import HIDDEN_NAMES, hidden, unwrap
from ferrule.core.errors import ConfigError, Conflict, NotFound, nearest
from ferrule.gate.fields import UNSAVED
from ferrule.gate.governed import Governed, tool
from ferrule.skills.python_files import skill_class_in
from ferrule.skills.scanning import find_skills
from ferrule.skills.skill import Skill
from ferrule.skills.skill_file import SkillFile, read_skill
from ferrule.skills.text_skill import TextSkill, library_in_use

log = logging.getLogger("ferrule")

Patterns = list[str] | str


@dataclass(slots=True)
class _Entry:
    build: Callable[..., Skill]
    summary: str = ""
    options: Mapping[str, Any] = field(default_factory=dict)
    skill: Skill | None = None
    field: str = ""
    active: bool = False


class SkillRegistry(Governed):
    """Your skills, by name. An active one is a field of `self`."""

    def __init__(self, agent: object) -> None:
        self._agent = agent = unwrap(agent)
        if registry_of(agent):
            raise Conflict(f"{type(agent).__name__} already has a SkillRegistry")
        self._entries: dict[str, _Entry] = {}
        self._restored: dict[str, bool] = {}
        self._lent: frozenset[str] = frozenset()
        # The fields that this manages are restored through it, and would otherwise count as lost.
        vars(agent).update({REGISTRY: self, UNSAVED: frozenset({HIDDEN_NAMES})})

    @hidden
    def register(self, name: str, skill_or_cls: Any = None, **kwargs: Any) -> Skill:
        """Load a skill as the field named by the last part of `name`. With none, the one discovered."""
        if skill_or_cls is None:
            entry = self._entry(name)
            if kwargs and entry.skill:
                raise Conflict(f"the skill {name} is loaded already, so it takes no arguments")
            entry.options = kwargs or entry.options
            return self._load(name)
        if name in self._entries:
            raise Conflict(f"there is already a skill {name}")
        if not _is_free(self._agent, wanted := _field_for(name)):
            raise Conflict(f"the skill {name} cannot be {type(self._agent).__name__}.{wanted}; rename it")
        self._entries[name] = _Entry(_builder(name, skill_or_cls, kwargs), options=kwargs)
        try:
            return self._load(name)
        except Exception:
            del self._entries[name]
            raise

    @hidden
    def discover_skills_dirs(self, dirs: Iterable[str | os.PathLike[str]]) -> None:
        """Load each SKILL.md as `cmd.<id>` and each Python file as `ext.<stem>`. The first wins."""
        for given in [dirs] if isinstance(dirs, str | os.PathLike) else dirs:
            if not (folder := Path(given).expanduser().absolute()).is_dir():
                continue
            scan = find_skills(folder)
            for problem in scan.problems:
                log.warning("%s", problem.message)
            for file in scan.skills:
                self._try(f"cmd.{TextSkill(path=file).id}", partial(TextSkill, path=file.path))
            for path in sorted(folder.glob("[!_.]*.py")):
                self._try(f"ext.{path.stem}", partial(_from_python, path))

    @hidden
    def discover_library(self, names: Patterns = "*", *, tenant: str | None = None, **options: Any) -> None:
        """Offer installed skills as `lib.<name>`. `options` are those of `TextSkill`."""
        for each in library_in_use(tenant).select(_listed(names)):
            self._offer(each.skill, options)

    @tool(effect="idempotent", inline=True)
    def load(self, patterns: Patterns) -> list[str]:
        """Get skills ready without showing them, by names or globs."""
        for name in (names := self._matching(patterns)):
            self._load(name)
        return names

    @tool(effect="idempotent", inline=True)
    def activate(self, patterns: Patterns) -> list[str]:
        """Turn skills on, by names or globs, with those that they require. `status` gives their fields."""
        names = self._matching(patterns)
        for name in names:  # it grows, and none is turned on unless all can be
            required = _listed(self._load(name).requires)
            try:
                names += [each for each in self._matching(required) if each not in names]
            except NotFound as error:
                raise NotFound(f"the skill {name} requires another, and {error}") from None
        self._set(dict.fromkeys(names, True))
        return names

    @tool(effect="idempotent", inline=True)
    def deactivate(self, patterns: Patterns) -> list[str]:
        """Turn skills off, by names or globs."""
        names = [name for name in self._matching(patterns) if self._entries[name].active]
        self._set(dict.fromkeys(names, False))
        return names

    @tool(effect="read", inline=True)
    def discovered(self) -> list[str]:
        return sorted(self._entries)

    @tool(effect="read", inline=True)
    def loaded(self) -> list[str]:
        return sorted(name for name, entry in self._entries.items() if entry.skill)

    @tool(effect="read", inline=True)
    def activated(self) -> list[str]:
        return sorted(name for name, entry in self._entries.items() if entry.active)

    @tool(effect="read", inline=True)
    def status(self) -> str:
        """A line for each skill: whether it is active, and what it is for."""
        lines = []
        for name, entry in sorted(self._entries.items()):
            state = (
                f"active as self.{entry.field}" if entry.active else "loaded" if entry.skill else "discovered"
            )
            lines.append(f"{name} ({state}): {entry.skill._summary if entry.skill else entry.summary}")
        return "\n".join(lines) or "There are no skills."

    @hidden
    async def reload(self, name: str | None = None) -> list[str]:
        """Build loaded skills again from their files. If one cannot be, all stay as they were."""
        entries = {each: self._entries[each] for each in self._matching(name or "*")}
        built = [(each, e, e.skill, e.build(**e.options)) for each, e in entries.items() if e.skill]
        for _, entry, old, new in built:
            detach(self._agent, old)
            attach(self._agent, new, active=entry.active)
            entry.skill = vars(self._agent)[entry.field] = new
        return [each for each, *_ in built]

    def __getitem__(self, name: str) -> Skill:
        if (entry := self._entries.get(name)) is None or entry.skill is None:
            raise KeyError(f"no skill {name} is loaded{nearest(name, self._entries)}")
        return entry.skill

    def __contains__(self, name: object) -> bool:
        return name in self._entries

    def __ferrule_save__(self) -> dict[str, bool]:
        return {name: entry.active for name, entry in self._entries.items() if entry.skill}

    def __ferrule_restore__(self, data: dict[str, bool]) -> None:
        self._restored = data
        self._set({name: active for name, active in data.items() if name in self._entries})

    def _adopt(self, file: SkillFile, *, for_user: bool = False) -> None:
        """A session's skill is active, unless it was turned off earlier or is for the user alone."""
        for_user |= str(file.front_matter.get("disable-model-invocation")).lower() == "true"
        name = self._offer(file, {}, "cmd" if for_user else "lib")
        self._set({name: self._restored.get(name, not for_user)})

    def _lend(self, fields: Iterable[str]) -> None:
        """The skill of a command is in reach for that turn, active or not."""
        self._lent = frozenset(fields)
        self._set({})

    def _command_fields(self) -> set[str]:
        return {
            entry.field for name, entry in self._entries.items() if name.startswith("cmd.") and entry.skill
        }

    def _offer(self, file: SkillFile, options: Mapping[str, Any], kind: str = "lib") -> str:
        entry = _Entry(partial(_from_library, file), file.description, options)
        self._entries.setdefault(name := f"{kind}.{file.name}", entry)
        return name

    def _try(self, name: str, build: Callable[..., Skill]) -> None:
        if name not in self._entries:
            self._entries[name] = _Entry(build)
            try:
                self._load(name)
            except Exception as error:
                del self._entries[name]
                log.warning("the skill %s is left out: %s", name, error)

    def _load(self, name: str) -> Skill:
        entry, held = self._entries[name], vars(self._agent)
        if entry.skill is None:
            skill, wanted = entry.build(**entry.options), _field_for(name)
            while not _is_free(self._agent, wanted):
                wanted = f"skill_{wanted}"
            attach(self._agent, skill, active=False)
            entry.skill, entry.field = skill, wanted
            held[UNSAVED] |= {wanted}
            held[HIDDEN_NAMES] = frozenset({*held.get(HIDDEN_NAMES, ()), wanted})
            held[wanted] = skill
        return entry.skill

    def _set(self, states: Mapping[str, bool]) -> None:
        for name, active in states.items():
            skill, entry = self._load(name), self._entries[name]
            if active != entry.active:
                show_block(self._agent, skill, active)
                entry.active = active
        inactive = {entry.field for entry in self._entries.values() if entry.skill and not entry.active}
        vars(self._agent)[HIDDEN_NAMES] = frozenset(inactive - self._lent)

    def _entry(self, name: str) -> _Entry:
        if name not in self._entries:
            raise NotFound(f"there is no skill {name[:100]}{nearest(name, self._entries)}")
        return self._entries[name]

    def _matching(self, patterns: Patterns) -> list[str]:
        """A glob may match nothing, but a name must be known."""
        found: list[str] = []
        for pattern in _listed(patterns):
            if not re.search(r"[*?[]", pattern):
                self._entry(pattern)
            found += sorted(name for name in self._entries if fnmatchcase(name, pattern))
        return list(dict.fromkeys(found))


def _listed(names: Iterable[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _field_for(name: str) -> str:
    return re.sub(r"\W", "_", name.rpartition(".")[2])


def _is_free(agent: object, name: str) -> bool:
    usable = name.isidentifier() and not keyword.iskeyword(name) and not name.startswith("_")
    return usable and name not in vars(agent) and not hasattr(type(agent), name)


def _builder(name: str, given: Any, kwargs: Mapping[str, Any]) -> Callable[..., Skill]:
    if isinstance(given, type) and issubclass(given, Skill):
        return given
    if kwargs:
        raise ConfigError(f"the skill {name} takes arguments only if it is given as a subclass of Skill")
    return partial(_read_again, given if isinstance(given, Skill) else Skill(given))


def _read_again(skill: Skill) -> Skill:
    if isinstance(skill, TextSkill):
        skill._use(read_skill(skill._file.path))
    return skill


def _from_python(file: Path, /, **options: Any) -> Skill:
    return skill_class_in(file)(**options)


def _from_library(file: SkillFile, /, **options: Any) -> Skill:
    return TextSkill(path=read_skill(file.path), id=file.name, **options)
