"""Finds tools and plugins: in the project's folders, and in installed packages."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

from ferrule.core.errors import ConfigError
from ferrule.core.frames import located
from ferrule.core.modules import execute_module
from ferrule.kernel.base import BasePlugin, BaseTool
from ferrule.kernel.container import name_of


@dataclass(frozen=True, slots=True)
class Source:
    """A file or an entry point, not yet imported."""

    where: str
    folder: str
    """A tool's folder or a plugin's domain; for an entry point, its name."""
    load: Callable[[], Any]
    path: Path | None = None


@dataclass(frozen=True, slots=True)
class Found:
    name: str
    source: Source
    value: Any = None
    """A tool, built but not set up; or a plugin's class."""
    problem: str | None = None


@dataclass(frozen=True, slots=True)
class Sources:
    tools: list[Source]
    plugins: list[Source]

    def __bool__(self) -> bool:
        return bool(self.tools or self.plugins)


def sources_in(root: Path) -> Sources:
    return Sources(
        [*_files(root, "tools/*/*_tool.py"), *_installed("ferrule.tools")],
        [*_files(root, "domains/*/plugins/*_plugin.py"), *_installed("ferrule.plugins")],
    )


def find_tools(sources: Sources) -> Iterator[Found]:
    for found in _classes(sources.tools, BaseTool):
        if found.problem is None:
            try:
                tool = found.value()
                found = replace(found, name=name_of(tool), value=tool)
            except (Exception, SystemExit) as error:
                found = replace(found, value=None, problem=located(error))
        yield found


def find_plugins(sources: Sources) -> Iterator[Found]:
    for found in _classes(sources.plugins, BasePlugin):
        own = found.value.__name__ if found.value else Path(found.source.where).stem
        yield replace(found, name=f"{found.source.folder}.{own}")


def _classes(sources: list[Source], base: type) -> Iterator[Found]:
    for source in sources:
        try:
            loaded = source.load()
            classes = _defined_in(loaded, base) if isinstance(loaded, ModuleType) else [loaded]
            if not classes or not all(isinstance(cls, type) and issubclass(cls, base) for cls in classes):
                raise ConfigError(f"{source.where} defines no subclass of ferrule.{base.__name__}")
        except (Exception, SystemExit) as error:
            yield Found(source.folder, source, problem=located(error))
        else:
            yield from (Found(source.folder, source, cls) for cls in classes)


def _defined_in(module: ModuleType, base: type) -> list[type]:
    """Without those that are there only for another of them to inherit from."""
    values = (each for each in vars(module).values() if isinstance(each, type) and issubclass(each, base))
    own = list(dict.fromkeys(cls for cls in values if cls.__module__ == module.__name__))
    return [cls for cls in own if not any(cls in other.__mro__[1:] for other in own)]


def _files(root: Path, pattern: str) -> Iterator[Source]:
    for path in sorted(root.glob(pattern)):
        relative = path.relative_to(root)
        # Such as the `._x_tool.py` that macOS leaves, or a folder that is parked as `_old`.
        if not any(part.startswith((".", "_")) for part in relative.parts):
            yield Source(relative.as_posix(), relative.parts[1], partial(_import, root, relative), path)


def _installed(group: str) -> Iterator[Source]:
    from importlib.metadata import entry_points

    for entry in sorted(entry_points(group=group), key=lambda entry: entry.name):
        yield Source(f"{entry.value} (installed)", entry.name.partition(".")[0], entry.load)


def _import(root: Path, relative: Path) -> ModuleType:
    """Under the name that the project's other files import it by, so that its classes exist only once."""
    name, path = ".".join(relative.with_suffix("").parts), root / relative
    if getattr(sys.modules.get(name), "__file__", None) == str(path):
        return sys.modules[name]
    if str(root) not in sys.path:
        sys.path.insert(0, str(root))
    return execute_module(path, name)
