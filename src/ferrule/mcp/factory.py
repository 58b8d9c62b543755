"""Connects to a server that code names."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from typing import Any

from ferrule.core.bridge import block
from ferrule.core.errors import ConfigError, nearest
from ferrule.core.spelling import spellings
from ferrule.mcp.connection import Connection
from ferrule.mcp.entries import PROJECT_FILE, placeholders_in, read_entries, transport_of
from ferrule.mcp.operations import OnProgress, reading_operations
from ferrule.mcp.servers import Ask, Login, OAuthConfig, Server, Tool
from ferrule.mcp.tool import MCPTool

File = str | os.PathLike[str]
Entries = Mapping[str, Mapping[str, Any]]

_IF_MANAGED = "; for one that `ferrule mcp` stores, use MCPManager.managed(name)"


class MCPManager:
    """Makes an `MCPTool` from arguments, or from an entry of `./.mcp.json`."""

    @staticmethod
    def create_from_server(
        server_name: str,
        command: File | None = None,
        args: Sequence[File] | None = None,
        env: Mapping[str, str] | None = None,
        url: str | None = None,
        headers: Mapping[str, str] | None = None,
        transport: str | None = None,
        oauth_client_id: str | None = None,
        oauth_redirect_uri: str | None = None,
        oauth_scope: str | None = None,
        oauth_open_browser: bool | None = None,
        oauth_manual: bool | None = None,
        oauth_code_prompt: Callable[[str], Any] | None = None,
        oauth_browser_open: Callable[[str], Any] | None = None,
        oauth_timeout: float | None = None,
        mcp_file: File | None = None,
        servers: Entries | None = None,
        tool_call_timeout: timedelta | float = timedelta(seconds=60),
        **options: Any,
    ) -> MCPTool:
        """Connect, and wait until the server has listed its tools. It works inside a running loop too.

        Arguments beat the entry in `servers`, which beats the one in `mcp_file`. `options` are `cwd`,
        `trusted`, `ask`, `only`, `without`, `on_progress`, `connect_timeout`, `oauth` (an `OAuthConfig`),
        `oauth_client_secret` and `oauth_client_metadata_url`.
        """
        known = {**({} if server_name in (servers or {}) else read_entries(mcp_file)), **(servers or {})}
        if server_name not in known and command is None and url is None:
            raise ConfigError(
                f"there is no MCP server {server_name} in {mcp_file or PROJECT_FILE}, and no command or url "
                f"was given{nearest(str(server_name), known) or _IF_MANAGED}"
            )
        given: dict[str, Any] = {
            "command": command,
            "args": args,
            "env": env,
            "url": url,
            "headers": headers,
            "transport": transport,
            "tool_call_timeout": tool_call_timeout,
            "oauth_client_id": oauth_client_id,
            "oauth_redirect_uri": oauth_redirect_uri,
            "oauth_scope": oauth_scope,
            "oauth_open_browser": oauth_open_browser,
            "oauth_manual": oauth_manual,
            "oauth_code_prompt": oauth_code_prompt,
            "oauth_browser_open": oauth_browser_open,
            "oauth_timeout": oauth_timeout,
        }
        return block(_create(server_name, known.get(server_name, {}), **given, **options))

    @staticmethod
    async def create_stdio_server(
        server_name: str,
        command: File,
        args: Sequence[File] | None = None,
        env: Mapping[str, str] | None = None,
        **options: Any,
    ) -> MCPTool:
        """Start a program, without holding up the caller's loop. No file is read."""
        return await _create(server_name, {}, command=command, args=args, env=env, **options)

    @staticmethod
    async def create_url_server(
        server_name: str, url: str, *, headers: Mapping[str, str] | None = None, **options: Any
    ) -> MCPTool:
        """Connect to a URL, without holding up the caller's loop. No file is read."""
        return await _create(server_name, {}, url=url, headers=headers, **options)

    @staticmethod
    def managed(server_name: str) -> MCPTool:
        """A server that `ferrule mcp` stores, with its stored settings. It starts with its first call."""
        from ferrule.mcp.managed.tool import managed_tool

        return managed_tool(server_name)

    @staticmethod
    def list_servers(mcp_file: File | None = None, servers: Entries | None = None) -> list[str]:
        """The names that `create_from_server` would find. Nothing is started."""
        return list({**read_entries(mcp_file), **(servers or {})})


_REACH = ("command", "args", "env", "cwd", "url", "headers", "transport")
_OAUTH = {
    **{f"oauth_{name}": name for name in ("client_id", "client_secret", "client_metadata_url", "scope")},
    **{f"oauth_{name}": name for name in ("redirect_uri", "open_browser", "manual", "code_prompt")},
    "oauth_browser_open": "browser_open",
    "oauth_timeout": "timeout_s",
}
_OAUTH_IN_FILES = ("oauth_client_id", "oauth_redirect_uri", "oauth_scope")


async def _create(
    name: str,
    entry: object,
    /,
    *,
    trusted: bool = False,
    ask: Ask = "none",
    only: Collection[str] | None = None,
    without: Collection[str] = (),
    on_progress: OnProgress | None = None,
    tool_call_timeout: timedelta | float = 60.0,
    connect_timeout: timedelta | float = 30.0,
    oauth: OAuthConfig | None = None,
    **given: Any,
) -> MCPTool:
    try:
        if stray := next((key for key in given if key not in (*_REACH, *_OAUTH)), None):
            known = [*_REACH, *_OAUTH, *_create.__kwdefaults__]  # type: ignore[misc]
            raise ConfigError(f"there is no option {stray}{nearest(stray, known)}")
        if not isinstance(entry, Mapping):
            raise ConfigError("its entry must be an object with a command or a url")
        transport = transport_of(entry, {key: given.get(key) for key in _REACH})
        server = Server(name, transport, trusted, ask, _seconds(tool_call_timeout), _seconds(connect_timeout))
    except ConfigError as error:
        raise ConfigError(f"MCP server {name}: {error}") from None
    if placeholders := placeholders_in(transport):
        note = f"MCP server {name}: {', '.join(placeholders)} is not expanded; pass the value as an argument"
        warnings.warn(note, stacklevel=2)

    def withhold(tool: Tool) -> str | None:
        off = _among(tool["name"], without) or (only is not None and not _among(tool["name"], only))
        return "it is switched off" if off else None

    connection = Connection(server, login=_login(entry, given, oauth))
    try:
        await connection.open()
        _check_names(connection, [*_listed(only or ()), *_listed(without)])
    except BaseException:
        await connection.close()
        raise
    return MCPTool(
        connection, withhold=withhold if only is not None or without else None, on_progress=on_progress
    )


def _login(entry: Mapping[str, Any], given: Mapping[str, Any], config: OAuthConfig | None) -> Login:
    login = Login(**{_OAUTH[key]: entry[key] for key in _OAUTH_IN_FILES if isinstance(entry.get(key), str)})
    if config:
        login = Login(
            client_id=config.client_id,
            client_secret=config.client_secret,
            redirect_uri=config.redirect_uri,
            scope=config.scope,
            timeout_s=config.timeout,
            endpoints=config,
        )
    return replace(
        login, **{field: given[key] for key, field in _OAUTH.items() if given.get(key) is not None}
    )


def _check_names(connection: Connection, names: list[str]) -> None:
    """A misspelt name would leave switched on the very tool that was meant to be off."""
    known = [tool["name"] for tool in connection.tools]
    known += [each.name.rpartition(".")[2] for each in reading_operations(connection)]
    for name in names:
        if not any(_among(tool, [name]) for tool in known):
            raise ConfigError(f"MCP server {connection.server.name} has no tool {name}{nearest(name, known)}")


def _among(tool: str, names: Collection[str]) -> bool:
    return not spellings(tool).isdisjoint(each.replace("-", "_") for each in _listed(names))


def _listed(names: Collection[str]) -> Collection[str]:
    return [names] if isinstance(names, str) else names


def _seconds(limit: timedelta | float) -> float:
    return limit.total_seconds() if isinstance(limit, timedelta) else limit
