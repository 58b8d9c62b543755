"""A coding agent's kit. Names are imported on first use, since the sandbox loads the value classes alone."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ferrule.tools.shell.results import FileWrite, Match, ShellChunk, ShellResult
    from ferrule.tools.shell.tools import ShellTools
    from ferrule.tools.todos.todo import Todo, TodoComment
    from ferrule.tools.todos.tools import TodoManager

__all__ = [
    "FileWrite",
    "Match",
    "ShellChunk",
    "ShellResult",
    "ShellTools",
    "Todo",
    "TodoComment",
    "TodoManager",
]

_MODULE_OF = {
    **dict.fromkeys(("FileWrite", "Match", "ShellChunk", "ShellResult"), "shell.results"),
    **dict.fromkeys(("Todo", "TodoComment"), "todos.todo"),
    "ShellTools": "shell.tools",
    "TodoManager": "todos.tools",
}


def __getattr__(name: str) -> object:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)
