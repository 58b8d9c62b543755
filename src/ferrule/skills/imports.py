"""A library that is offered as a skill. The sandbox imports a copy of its own, so the host lends nothing."""

from __future__ import annotations

import functools
import inspect
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ferrule.core.codec import TAG, Json
from ferrule.core.errors import ConfigError


@dataclass(frozen=True, slots=True)
class Import:
    module: str
    name: str
    """Of a class or function in it. Empty for the module itself."""
    file: str | None
    """Of its top-level package, if that is not installed."""

    @property
    def value(self) -> Any:
        path = filter(None, self.name.split("."))
        return functools.reduce(getattr, path, sys.modules[self.module])

    @property
    def encoded(self) -> Json:
        parts = {"module": self.module, "name": self.name, "file": self.file}
        return {TAG: "import", **{key: text for key, text in parts.items() if text}}

    @property
    def source(self) -> Path | None:
        """What the sandbox must be let read: a package's folder, or a lone module's file."""
        if self.file is None:
            return None
        file = Path(self.file)
        return file.parent if file.stem == "__init__" else file


def import_of(value: Any) -> Import | None:
    """None for an object that lives on the host."""
    if inspect.ismodule(value):
        module, name = value.__name__, ""
    elif inspect.isclass(value) or inspect.isroutine(value):
        module, name = getattr(value, "__module__", None) or "", value.__qualname__
    else:
        return None
    package = module.partition(".")[0]
    file = getattr(sys.modules.get(package), "__file__", None)
    places = [file] if file else getattr(sys.modules.get(package), "__path__", ())
    installed = package in sys.stdlib_module_names or any(
        {"site-packages", "dist-packages"} & set(Path(place).parts) for place in places
    )
    found = Import(module, name, str(Path(file).resolve()) if file and not installed else None)
    if package == "__main__" or not (installed or file) or not _leads_to(found, value):
        raise ConfigError(
            f"Skill({name or module}): the sandbox could not import it. Give a module, or a class or "
            "function at the top of one that is not the main script; a package needs an __init__.py"
        )
    return found


def _leads_to(found: Import, value: Any) -> bool:
    try:
        return found.value is value
    except (AttributeError, KeyError):
        return False
