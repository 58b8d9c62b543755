"""Turns each agent's placeholders into `${VAR}` and back. No variable's value is ever looked up."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from ferrule.mcp.configs.agents import Agent
from ferrule.mcp.servers import Stdio, Transport

_T = TypeVar("_T", bound=Transport)
_NAME = r"[A-Za-z_][A-Za-z0-9_]*+"
PLACEHOLDER = re.compile(rf"\$\{{({_NAME})(?::-([^{{}}]*+))?\}}")
_FOREIGN = re.compile(
    rf"(?:\$?\{{env:|\$\{{process\.env\.)(?P<env>{_NAME}(?::-[^{{}}]*+)?)\}}"
    r"|(?P<outside>(?:\$\{input|\$?\{file):(?P<label>[^{}]++)\})"
    r"|\$\{(?P<editor>workspaceFolder|workspaceFolderBasename|userHome|pathSeparator|/|CLAUDE_PLUGIN_ROOT)\}"
    rf"|\$(?P<bare>{_NAME})"
)


def normalised(text: str, agent: str | None, root: Path | None, warn: Callable[[str], None]) -> str:
    """`root` is the project's folder, which editors refer to as if it were a variable."""
    places = {"userHome": "${HOME}", "pathSeparator": os.sep, "/": os.sep}
    if root:
        places |= {
            "workspaceFolder": str(root),
            "workspaceFolderBasename": root.name,
            "CLAUDE_PLUGIN_ROOT": str(root),
        }

    def ours(found: re.Match[str]) -> str:
        if found["env"]:
            return f"${{{found['env']}}}"
        if found["bare"]:
            return f"${{{found['bare']}}}" if agent in ("gemini", "qwen") else found[0]
        if found["editor"]:
            return places.get(found["editor"], found[0])
        label = re.split(r"[/\\]", found["label"])[-1]
        name = re.sub(r"[^A-Z0-9]+", "_", label.upper()).strip("_")
        name = name if name[:1].isalpha() else f"INPUT_{name}"
        warn(f"{found[0]!r:.100} becomes the variable {name}, since ferrule neither prompts nor reads files")
        return f"${{{name}}}"

    return _FOREIGN.sub(ours, text)


def spelt(text: str, agent: Agent, note: Callable[[str], None]) -> str:
    """With the agent's own placeholders. `note` is told of whatever the agent cannot express."""

    def theirs(found: re.Match[str]) -> str:
        name, default = found.groups()
        if agent.placeholder is None:
            note(f"{agent.title} has no placeholder for this, so ${{{name}}} is written but not expanded")
            return found[0]
        editors = agent.name in ("vscode", "cursor") and name.startswith("workspaceFolder")
        if editors or agent.name in ("claude-code", "codebuddy"):
            return found[0]
        if default is not None:
            note(f"{agent.title} has no defaults for variables, so {name} must be set")
        return agent.placeholder.replace("VAR", name)

    if agent.name in ("gemini", "qwen") and re.search(r"\$[A-Za-z_]", text):
        note(f"{agent.title} will take a $ that comes before a letter for a variable")
    return PLACEHOLDER.sub(theirs, text)


def rewritten(transport: _T, change: Callable[[str], str]) -> _T:
    """With `change` applied to every text that may hold a placeholder."""
    if isinstance(transport, Stdio):
        env = {name: change(value) for name, value in transport.env.items()}
        cwd = transport.cwd and change(transport.cwd)
        args = [*map(change, transport.args)]
        return replace(transport, command=change(transport.command), args=args, env=env, cwd=cwd)
    headers = {name: change(value) for name, value in transport.headers.items()}
    return replace(transport, url=change(transport.url), headers=headers)


def variables_in(transport: Transport, spelling: re.Pattern[str] = PLACEHOLDER) -> tuple[str, ...]:
    if isinstance(transport, Stdio):
        texts = [transport.command, *transport.args, *transport.env.values(), transport.cwd or ""]
    else:
        texts = [transport.url, *transport.headers.values()]
    return tuple(sorted({found[1] for text in texts for found in spelling.finditer(text)}))
