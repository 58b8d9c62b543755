"""The agents whose files ferrule knows: where each keeps its servers, and how it spells them."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from ferrule.core.errors import ConfigError, nearest


@dataclass(frozen=True)
class Agent:
    name: str
    title: str
    user: tuple[str, ...]
    """Sync writes the first that exists, or else the first. `@` is the system's folder for settings."""
    project: tuple[str, ...] = ()
    key: tuple[str, ...] = ("mcpServers",)
    placeholder: str | None = None
    """How it refers to the variable `VAR`, if it can."""
    aliases: tuple[str, ...] = ()
    read_only: tuple[str, ...] = ()
    """Other files of the user's that may hold servers."""


@dataclass(frozen=True)
class ConfigFile:
    agent: str
    path: Path
    scope: Literal["user", "project"]


_DESKTOP = "Claude/claude_desktop_config.json"
_STORE = "AppData/Local/Packages/Claude_pzs8sxrjxfjjc/LocalCache/Roaming"
_ALL = (
    Agent(
        "claude-code",
        "Claude Code",
        (".claude.json",),
        (".mcp.json",),
        placeholder="${VAR}",
        aliases=("claude",),
    ),
    Agent("claude-desktop", "Claude Desktop", (f"@/{_DESKTOP}", f"{_STORE}/{_DESKTOP}")),
    Agent(
        "vscode",
        "VS Code",
        ("@/Code/User/mcp.json",),
        (".vscode/mcp.json",),
        ("servers",),
        "${env:VAR}",
        ("code", "copilot"),
        ("@/Code/User/settings.json", "@/Code/User/profiles/*/mcp.json", "@/Code - Insiders/User/mcp.json"),
    ),
    Agent("cursor", "Cursor", (".cursor/mcp.json",), (".cursor/mcp.json",), placeholder="${env:VAR}"),
    Agent("codex", "Codex", (".codex/config.toml",), (".codex/config.toml",), ("mcp_servers",)),
    Agent(
        "gemini", "Gemini CLI", (".gemini/settings.json",), (".gemini/settings.json",), placeholder="${VAR}"
    ),
    Agent(
        "windsurf",
        "Windsurf",
        (
            ".codeium/windsurf/mcp_config.json",
            ".config/devin/mcp_config.json",
            "AppData/Roaming/devin/mcp_config.json",
        ),
        placeholder="${env:VAR}",
        aliases=("devin",),
    ),
    Agent(
        "zed",
        "Zed",
        ("@/Zed/settings.json" if sys.platform == "win32" else ".config/zed/settings.json",),
        (".zed/settings.json",),
        ("context_servers",),
    ),
    Agent(
        "opencode",
        "OpenCode",
        (".config/opencode/opencode.json", ".config/opencode/opencode.jsonc"),
        ("opencode.json", "opencode.jsonc"),
        ("mcp",),
        "{env:VAR}",
    ),
    Agent("qwen", "Qwen Code", (".qwen/settings.json",), (".qwen/settings.json",), placeholder="${VAR}"),
    Agent("codebuddy", "CodeBuddy", (".codebuddy/mcp.json", ".codebuddy/.mcp.json"), placeholder="${VAR}"),
    Agent("nomi", "Nomi", ("@/nomi/config.toml",), (".nomi.toml",), ("mcp", "servers"), aliases=("nomifun",)),
)
AGENTS: Mapping[str, Agent] = {agent.name: agent for agent in _ALL}


def agent_named(name: str) -> Agent:
    """By short name, alias or title, in any case."""
    for agent in _ALL:
        if _plain(name) in map(_plain, (agent.name, agent.title, *agent.aliases)):
            return agent
    hint = nearest(name, [*AGENTS, "claude"]) or f"; the agents are {', '.join(AGENTS)}"
    raise ConfigError(f"no agent is called {name!r:.60}{hint}")


def agent_at(path: Path) -> Agent | None:
    """The agent that keeps a file at such a path."""
    for agent in _ALL:
        places = (*agent.user, *agent.project, *agent.read_only)
        if any(path.absolute().match(place.removeprefix("@/")) for place in places):
            return agent
    return None


def detect(home: Path, project: Path | None = None) -> list[ConfigFile]:
    """The config files that exist: the user's, then the project's. None is opened."""
    found = [
        ConfigFile(agent.name, path, "user")
        for agent in _ALL
        for path in _paths(agent, home, agent.user + agent.read_only)
    ]
    if project is not None:
        found += [
            ConfigFile(agent.name, project / place, "project") for agent in _ALL for place in agent.project
        ]
    distinct: dict[str, ConfigFile] = {}
    for file in found:
        if os.path.isfile(file.path):
            distinct.setdefault(os.path.realpath(file.path), file)
    return list(distinct.values())


def user_file(agent: Agent, home: Path) -> Path:
    paths = _paths(agent, home, agent.user)
    return next(filter(os.path.lexists, paths), paths[0])


def _paths(agent: Agent, home: Path, places: tuple[str, ...]) -> list[Path]:
    # The environment describes this user's home, and must not lead out of any other.
    environ = os.environ if home == Path.home() else {}
    if agent.name == "codex" and environ.get("CODEX_HOME"):
        return [Path(environ["CODEX_HOME"], "config.toml")]
    if agent.name == "claude-code" and environ.get("CLAUDE_CONFIG_DIR"):
        return [Path(environ["CLAUDE_CONFIG_DIR"], ".claude.json")]
    xdg = Path(environ.get("XDG_CONFIG_HOME") or home / ".config")
    settings = {
        "darwin": home / "Library/Application Support",
        "win32": Path(environ.get("APPDATA") or home / "AppData/Roaming"),
    }.get(sys.platform, xdg)
    paths = []
    for place in places:
        first, _, rest = place.partition("/")
        root = {"@": settings, ".config": xdg}.get(first, home / first)
        paths += sorted(root.glob(rest)) if "*" in rest else [root / rest]
    if agent.name == "opencode" and environ.get("OPENCODE_CONFIG"):
        paths.insert(0, Path(environ["OPENCODE_CONFIG"]))
    return paths


def _plain(name: str) -> str:
    return re.sub(r"[-_\s]", "", name.lower())
