"""`new`: the first file of a tool or of a plugin."""

from __future__ import annotations

import keyword
import re
from pathlib import Path
from typing import Annotated

import typer

from ferrule.cli import invocation, output
from ferrule.core.errors import ConfigError, Conflict

app = typer.Typer()
new = typer.Typer(help="Start a tool or a plugin. No file is ever overwritten.")
app.add_typer(new, name="new")

_TOOL = '''\
from ferrule import BaseTool, tool


class {cls}(BaseTool):
    @property
    def name(self) -> str:
        return "{name}"

    async def setup(self) -> None:
        """Open connections here, and close them in `shutdown`."""

    def get_interface_description(self) -> str:
        return "Greets people. Say here what {name} is for: models and AI_CONTEXT.md show it."

    @tool(effect="read")
    async def greet(self, who: str = "world") -> str:
        """Say hello."""
        return f"Hello, {{who}}!"
'''

_PLUGIN = '''\
from ferrule import BasePlugin


class {cls}(BasePlugin):
    def __init__(self, logger):
        """Each parameter is given the tool of that name. AI_CONTEXT.md lists them."""
        self._logger = logger

    async def execute(self, who: str = "world") -> str:
        """Say hello, and log it."""
        self._logger.info(f"greeted {{who}}")
        return f"Hello, {{who}}!"
'''


@new.command()
def tool(name: Annotated[str, typer.Argument(metavar="NAME")]) -> None:
    """Write tools/NAME/NAME_tool.py."""
    from ferrule.kernel.container import RESERVED

    name = _snake_case(name, "a tool")
    if name in RESERVED:
        raise ConfigError(f"a tool cannot be named {name}; choose another name")
    text = _TOOL.format(cls=_class_name(name, "Tool"), name=name)
    _write(Path("tools", name, f"{name}_tool.py"), text, f"{name}.greet")


@new.command()
def plugin(
    domain: Annotated[str, typer.Argument(metavar="DOMAIN")],
    name: Annotated[str, typer.Argument(metavar="NAME")],
) -> None:
    """Write domains/DOMAIN/plugins/NAME_plugin.py."""
    domain, name = _snake_case(domain, "a domain"), _snake_case(name, "a plugin").removesuffix("_plugin")
    cls = _class_name(name, "Plugin")
    path = Path("domains", domain, "plugins", f"{name}_plugin.py")
    _write(path, _PLUGIN.format(cls=cls), f"{domain}.{cls}.execute")


def _snake_case(typed: str, what: str) -> str:
    name = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|[- ]", "_", typed.strip()).lower()
    if not re.fullmatch(r"[a-z][a-z0-9_]{0,63}", name) or keyword.iskeyword(name):
        raise ConfigError(
            f"the name of {what} has up to 64 letters, digits and underscores, starts with a letter "
            f"and is no Python keyword; got {typed[:80]!r}"
        )
    return name


def _class_name(name: str, ending: str) -> str:
    return "".join(word.capitalize() for word in name.split("_")).removesuffix(ending) + ending


def _write(relative: Path, text: str, operation: str) -> None:
    from ferrule.runtime.project import find_project

    root = find_project(invocation.project).root
    path = root / relative
    if path.exists():
        raise Conflict(f"{path} exists already, so nothing was written")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise ConfigError(f"cannot write {path}: {error.strerror}") from None
    command = invocation.command_line("call", operation, within=str(root))
    output.result({"file": path, "operation": operation}, [f"Wrote {path}. Try:", f"  {command}"])
