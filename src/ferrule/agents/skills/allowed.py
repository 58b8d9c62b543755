"""`allowed-tools`: which calls each entry, as other agents' skills write it, stands for here."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from ferrule.agents.interactive import InteractiveAgent, Variables
from ferrule.catalog.members import View
from ferrule.catalog.nesting import nested_tools
from ferrule.catalog.python import operations_of
from ferrule.core.errors import Denied
from ferrule.core.operation import Effect, Operation
from ferrule.gate.call import Call
from ferrule.skills.command_lines import fits, only_looks, words_of
from ferrule.skills.text_skill import TextSkill
from ferrule.tools.shell.tools import ShellTools
from ferrule.tools.todos.tools import TodoManager

_RUNS = ("run", "run_stream")
_METHODS = {"read": ("read",), "write": ("write_file",), "edit": ("replace",), "multiedit": ("replace",)}
_METHODS_OF_SHELL = {**_METHODS, "bash": _RUNS, "grep": _RUNS, "glob": _RUNS}
_SEARCHES = {"grep": ("grep", "egrep", "fgrep", "rg"), "glob": ("ls", "find")}
_INTERPRETERS = {".py": ("python", "python3"), ".sh": ("bash", "sh"), ".js": ("node",)}


@dataclass(frozen=True, slots=True)
class _Entry:
    name: str
    pattern: str | None
    """What is in its brackets."""

    @classmethod
    def of(cls, written: str) -> _Entry:
        name, bracket, rest = written.partition("(")
        pattern = rest.removesuffix(")").strip() if bracket else "*"
        return cls(name.strip(), None if pattern == "*" else pattern)

    @property
    def kind(self) -> str:
        return self.name.lower()

    def names(self, operation: Operation) -> bool:
        """Whether some call of the operation may pass."""
        owner, method = operation.owner, operation.name.rpartition(".")[2]
        if self.kind in _METHODS_OF_SHELL:
            if isinstance(owner, TextSkill):
                return (self.kind, method) in (("bash", "run_script"), ("read", "read_file"))
            return isinstance(owner, ShellTools) and method in (*_METHODS_OF_SHELL[self.kind], "cwd")
        if self.pattern is not None:
            return False
        if self.kind == "todowrite":
            return isinstance(owner, TodoManager)
        if found := re.fullmatch(r"mcp__(.+?)(?:__(.+))?|(.+)/(.+)", self.name):
            server, wanted = found[1] or found[3], found[2] or found[4] or "*"
            return _loose(server) == _loose(operation.server) and fnmatchcase(_loose(method), _loose(wanted))
        return fnmatchcase(operation.name, self.name) or method == self.name

    def allows(self, call: Call) -> bool:
        if not self.names(call.operation):
            return False
        owner, arguments = call.operation.owner, call.arguments
        if self.kind in _SEARCHES and "command" in arguments:
            return self.pattern is None and only_looks(arguments["command"], _SEARCHES[self.kind])
        if self.pattern is None or call.name.endswith(".cwd"):
            return True
        if isinstance(owner, TextSkill):
            return self.kind == "bash" and any(fits(self.pattern, each) for each in _script_lines(call))
        if self.kind == "bash":
            return (words := words_of(arguments["command"])) is not None and fits(self.pattern, words)
        return isinstance(owner, ShellTools) and _path_fits(self.pattern, owner, call)


class Allowed:
    """The check for the turn of one command."""

    def __init__(self, command: str, entries: Sequence[str]) -> None:
        self._command, self._written = command, entries
        self._entries = [_Entry.of(each) for each in entries]

    def __call__(self, call: Call) -> None:
        if _is_conversation(call.operation) or any(entry.allows(call) for entry in self._entries):
            return
        patterned = "command" in call.arguments and any(each.names(call.operation) for each in self._entries)
        compound = patterned and words_of(call.arguments["command"]) is None
        advice = ". A command must be plain: no ; && | > $ or backticks" if compound else ""
        raise Denied(
            f"{call.name} was denied by the allowed-tools of /{self._command}: "
            f"{', '.join(self._written)}{advice}"
        )


def unmatched(agent: object, entries: Sequence[str]) -> list[str]:
    """The entries that stand for none of the agent's tools."""
    holders = [agent, *(view.obj for _, view in nested_tools(View(agent)))]
    tools = [getattr(each, "_wrapped", None) or each for each in holders]
    operations = [each for held in tools for each in operations_of(held)]
    shell_only = [each for each in operations if not isinstance(each.owner, TextSkill)]
    return [
        written
        for written, entry in zip(entries, map(_Entry.of, entries), strict=True)
        if not any(map(entry.names, shell_only if entry.kind in _METHODS_OF_SHELL else operations))
    ]


def _is_conversation(operation: Operation) -> bool:
    """Thinking, speaking and remembering are no tools. What a flow calls is checked in its turn."""
    if operation.effect is Effect.FLOW or isinstance(operation.owner, Variables):
        return True
    return isinstance(operation.owner, InteractiveAgent) and operation.name.endswith((".message", ".vars"))


def _loose(name: str) -> str:
    return re.sub(r"[ -]", "_", name.lower())


def _script_lines(call: Call) -> list[list[str]]:
    """The commands with which a shell in the skill's folder would run the script."""
    name = call.arguments["name"].removeprefix("./").removeprefix("scripts/")
    if os.path.normpath(name) != name or name.startswith(".."):
        return []
    args, chosen = [str(each) for each in call.arguments.get("args", ())], call.arguments["interpreter"]
    usual = _INTERPRETERS.get(os.path.splitext(name)[1], ())
    leads = [[chosen]] if chosen else [[], *([each] for each in usual)]
    return [[*lead, f"{start}scripts/{name}", *args] for lead in leads for start in ("", "./")]


def _path_fits(pattern: str, shell: ShellTools, call: Call) -> bool:
    """The pattern starts from the shell's first folder, and the path from the one that it is in now."""
    given = call.arguments.get("match") or call.arguments.get("path")
    if given is None:
        return False
    path = os.path.realpath(os.path.join(shell.cwd, getattr(given, "path", given)))
    root = re.sub(r"([*?[])", r"[\1]", str(shell._session.folders.root))
    wanted = os.path.normpath(os.path.join(root, os.path.expanduser(pattern)))
    return fnmatchcase(path, wanted.replace("**/", "*"))
