"""A Python file that defines a skill. Loading it runs it, so only an agent's author may ask for that."""

from __future__ import annotations

import linecache
import sys
from pathlib import Path
from types import ModuleType

from ferrule.core.errors import ConfigError
from ferrule.core.plain import digest
from ferrule.core.response import describe
from ferrule.skills.skill import Skill


def skill_class_in(file: Path) -> type[Skill]:
    """As the file is now: cached bytecode would miss an edit made within the same second."""
    module = ModuleType(f"skill_{digest(file.stem)[:8]}")
    module.__file__, earlier = str(file), sys.modules.get(module.__name__)
    sys.modules[module.__name__] = module
    linecache.checkcache(str(file))
    try:
        exec(compile(file.read_bytes(), file, "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as error:
        sys.modules[module.__name__] = earlier or module
        raise ConfigError(f"{file} cannot be loaded: {describe(error)}") from error
    defined = {
        each
        for each in vars(module).values()
        if isinstance(each, type) and issubclass(each, Skill) and each.__module__ == module.__name__
    }
    leaves = [each for each in defined if defined.isdisjoint(each.__subclasses__())]
    if len(leaves) != 1:
        raise ConfigError(f"{file} must define one subclass of Skill, and has {len(leaves)}")
    return leaves[0]
