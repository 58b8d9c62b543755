"""Managed MCP servers. Writes are journaled, so whatever may be a secret is a `SecretStr`."""

from __future__ import annotations

import builtins
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, SecretStr

from ferrule.catalog.marks import tool
from ferrule.core.errors import Conflict, Denied, FerruleError, InvalidCall
from ferrule.core.principal import DEFAULT_TENANT
from ferrule.gate.ambient import CALLER
from ferrule.gate.gate import Gate
from ferrule.mcp import oauth
from ferrule.mcp.accounts import Account
from ferrule.mcp.entries import transport_of
from ferrule.mcp.managed import editing, gateway, importing, pins, syncing, variables
from ferrule.mcp.managed.importing import Imported
from ferrule.mcp.managed.pins import Change
from ferrule.mcp.managed.pool import Pool
from ferrule.mcp.managed.records import Launch, Managed, State
from ferrule.mcp.managed.syncing import Synced
from ferrule.mcp.managed.table import Table
from ferrule.mcp.managed.trial import try_out, try_unsaved
from ferrule.mcp.managed.views import ServerInfo, TestResult, result_view, server_view
from ferrule.mcp.servers import Ask, Login, Remote

Text = Annotated[str, Field(min_length=1, max_length=4096, pattern=r"^[^\x00]*$")]
Texts = Annotated[tuple[Text, ...], Field(max_length=10_000)]


class MaybeSecret(SecretStr):
    """Stored encrypted, but not masked in other text: it may be a folder, or a word such as `production`."""

    scrubbed = False


Secret = Annotated[MaybeSecret, Field(max_length=65_536)]
Secrets = Annotated[dict[Text, Secret], Field(max_length=1000)]
Seconds = Annotated[float, Field(gt=0, le=86_400)]
SyncKind = Literal["servers", "gateway", "undo"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Session:
    name: str
    authenticated: bool
    scopes: tuple[str, ...] = ()


class Mcp:
    def __init__(self, gate: Gate) -> None:
        self._gate = gate

    @tool(effect="read")
    async def list(self) -> builtins.list[ServerInfo]:
        """The stored servers, by name. Nothing is started."""
        return [server_view(self._table, each) for each in self._table.all()]

    @tool(effect="read")
    async def show(self, name: Text) -> ServerInfo:
        """One server. Nothing is started."""
        return server_view(self._table, self._table.get(name))

    @tool(effect="read")
    async def problems(self) -> builtins.list[str]:
        """Why tools of the `everywhere` servers are missing from the catalog, or may not work."""
        tenant = self._table.tenant
        found = self._pool.catalog(tenant, self._gate.runtime.catalog)[1]
        for record in self._pool.everywhere(tenant):
            if failure := record.failure:
                found.append(f"MCP server {record.name}: {failure.error}. {failure.hint}")
            found += server_view(self._table, record).warnings
        return found

    @tool(effect="idempotent")
    async def add(
        self,
        name: Text,
        command: Text | None = None,
        args: Annotated[tuple[Secret, ...], Field(max_length=1000)] = (),
        env: Secrets | None = None,
        cwd: Text | None = None,
        url: Secret | None = None,
        headers: Secrets | None = None,
        transport: Text | None = None,
        description: Annotated[str, Field(max_length=4096)] = "",
        allow: Texts = (),
        replace: bool = False,
    ) -> ServerInfo:
        """Store a server, which is then `available`. Nothing is started.

        Args:
            transport: `stdio`, `http` or `sse`, where the rest does not say.
            allow: The variables that its `${VAR}` placeholders may be given at launch.
            replace: Overwrite a different server of the same name.
        """
        given = {"command": command, "args": args, "env": env, "cwd": cwd, "headers": headers}
        launch = _launch(name, given | {"transport": transport}, url, allow)
        settings = {"description": description, "allowed": sorted(set(allow))}
        status = await editing.add(self._table, name, launch, overwrite=replace, **settings)
        if status == "clash":
            raise Conflict(
                f"there is a different MCP server named {name}; replace it, or choose another name"
            )
        if status == "unchanged":
            return await self.configure(name, description=description or None, allow=allow)
        return await self._changed(name)

    @tool(effect="idempotent")
    async def configure(
        self,
        name: Text,
        state: State | None = None,
        ask: Ask | None = None,
        trusted: bool | None = None,
        tools_on: Texts = (),
        tools_off: Texts = (),
        allow: Texts = (),
        forbid: Texts = (),
        description: Annotated[str, Field(max_length=4096)] | None = None,
        timeout_s: Seconds | None = None,
        connect_timeout_s: Seconds | None = None,
    ) -> ServerInfo:
        """Change the settings that are given. They hold in every folder, and in processes that are running.

        Args:
            ask: Which of its tools need approval.
            trusted: Whether its annotations may make a tool `read` or `idempotent`.
            allow: Variables that it may be given from now on.
            forbid: Variables that it may no longer be given.
        """
        table = self._table
        record = table.get(name)
        if allow and CALLER.get().token and table.tenant != DEFAULT_TENANT:
            raise Denied("this machine's variables can be given to a server only by the person who runs it")
        variables.check_used(name, table.launch_of(record).transport, (*allow, *forbid))
        if (tools_on or tools_off) and record.listed is None:
            raise Conflict(f"the tools of MCP server {name} are not known yet; test it first")
        given = {"state": state, "ask": ask, "trusted": trusted, "description": description}
        limits = {"timeout_s": timeout_s, "connect_timeout_s": connect_timeout_s}

        def change(now: Managed) -> Managed:
            if now.launch != record.launch:
                raise Conflict(f"MCP server {name} has just been replaced; look at it again")
            now = editing.switched(editing.switched(now, tools_on, on=True), tools_off, on=False)
            return editing.configured(now, given | limits, allow, forbid)

        await table.update(name, change)
        return await self._changed(name)

    @tool(effect="idempotent")
    async def remove(self, name: Text) -> ServerInfo:
        """Forget a server, and log out of it unless another has the same URL."""
        record = self._table.get(name)
        removed = server_view(self._table, record)
        await self._table.write(name, lambda _: None)
        self._pool.release(self._table.tenant, name)
        with suppress(FerruleError):  # most have no login
            url = self._url(record)
            others = (self._table.launch_of(each).transport for each in self._table.all())
            if not any(isinstance(each, Remote) and each.url == url for each in others):
                await oauth.logout(url, account=self._account)
        return removed

    @tool(effect="idempotent")
    async def test(self, name: Text, timeout_s: Seconds | None = None) -> TestResult:
        """Connect with a throwaway client, and store the result and the tools."""
        outcome = await try_out(self._table, self._table.get(name), timeout_s)
        return result_view(await self.show(name), outcome)

    @tool(effect="idempotent")
    async def probe(
        self,
        name: Text,
        command: Text | None = None,
        args: Annotated[tuple[Secret, ...], Field(max_length=1000)] = (),
        env: Secrets | None = None,
        cwd: Text | None = None,
        url: Secret | None = None,
        headers: Secrets | None = None,
        transport: Text | None = None,
        allow: Texts = (),
    ) -> TestResult:
        """Test the server that `add` would store, and store nothing."""
        given = {"command": command, "args": args, "env": env, "cwd": cwd, "headers": headers}
        launch = _launch(name, given | {"transport": transport}, url, allow)
        return await try_unsaved(self._table, name, launch, [*allow])

    @tool(effect="read")
    async def changes(self, name: Text) -> builtins.list[Change]:
        """The tools that are held back, each with a diff from the definition that was accepted."""
        return pins.changes(self._table.get(name))

    @tool(effect="idempotent")
    async def accept(self, name: Text, tools: dict[str, str]) -> ServerInfo:
        """Let new and changed tools be used.

        Args:
            tools: For each, the `digest` of the change that the person saw.
        """
        if not CALLER.get().person:
            raise Denied("only a person can accept a changed tool")
        await self._table.update(name, lambda now: replace(pins.accepted(now, tools), updated_at=time.time()))
        return await self.show(name)

    @tool(effect="idempotent")
    async def login(
        self,
        name: Text,
        how: Literal["browser", "print", "paste"] = "browser",
        client_id: Text | None = None,
        client_secret: Secret | None = None,
        redirect_uri: Text | None = None,
        scope: Text | None = None,
        timeout_s: Seconds = 120,
    ) -> Session:
        """Have the person at this machine authorize ferrule with OAuth.

        Args:
            how: Open a browser, only print the address, or also have the code pasted.
        """
        login = Login(
            client_id=client_id,
            client_secret=client_secret.get_secret_value() if client_secret else None,
            redirect_uri=redirect_uri,
            scope=scope,
            open_browser=how == "browser",
            manual=how == "paste",
            timeout_s=timeout_s,
        )
        found = await oauth.login(self._url(self._table.get(name)), login, account=self._account)
        return await self._logged_in(name, found)

    @tool(effect="idempotent")
    async def begin_login(
        self,
        name: Text,
        client_id: Text | None = None,
        client_secret: Secret | None = None,
        redirect_uri: Text | None = None,
        scope: Text | None = None,
    ) -> str:
        """The address at which a person authorizes ferrule. `finish_login` takes the one that they end on."""
        secret = client_secret.get_secret_value() if client_secret else None
        login = Login(client_id=client_id, client_secret=secret, redirect_uri=redirect_uri, scope=scope)
        url = self._url(self._table.get(name))
        return await oauth.begin(url, login, CALLER.get().person, account=self._account)

    @tool(effect="idempotent")
    async def finish_login(self, name: Text, ended_on: Secret) -> Session:
        """Store the tokens of a login that the same person began."""
        url, person = self._url(self._table.get(name)), CALLER.get().person
        found = await oauth.finish(url, ended_on.get_secret_value(), person, account=self._account)
        return await self._logged_in(name, found)

    @tool(effect="idempotent")
    async def logout(self, name: Text) -> Session:
        """Forget a server's OAuth tokens, and revoke them where it allows that."""
        await oauth.logout(self._url(self._table.get(name)), account=self._account)
        self._pool.release(self._table.tenant, name)
        return Session(name=name, authenticated=False)

    @tool(effect="read")
    async def login_status(self, name: Text) -> Session:
        """What is stored. The server is not asked."""
        found = await oauth.status(self._url(self._table.get(name)), account=self._account)
        return Session(name=name, authenticated=found.authenticated, scopes=found.scopes)

    @tool(effect="read")
    async def plan_import(
        self, path: Text | None = None, agent: Text | None = None, only: Texts = ()
    ) -> Imported:
        """What `import` would do."""
        return importing.preview(self._table, importing.read(path, agent, only, self._project))

    @tool(effect="idempotent")
    async def import_(
        self, path: Text | None = None, agent: Text | None = None, only: Texts = (), replace: bool = False
    ) -> Imported:
        """Store the servers of a file, or of the agents' files. None is started, or allowed a variable.

        Args:
            agent: Whose file it is, or whose files to look for.
            only: The names of the servers to take.
            replace: Overwrite different servers of the same names.
        """
        found = importing.read(path, agent, only, self._project)
        return await importing.store(self._table, found, overwrite=replace)

    @tool(effect="read")
    async def plan_sync(self, agent: Text, how: SyncKind = "servers") -> Synced:
        """What `sync` would change, as a diff with secrets masked."""
        if how == "servers":
            return syncing.preview(self._table, agent)
        return gateway.planned(self._table, agent, self._project, undo=how == "undo").view

    @tool(effect="idempotent")
    async def sync(self, agent: Text, digest: Text, how: SyncKind = "servers") -> Synced:
        """Edit an agent's user-level file, and keep a backup.

        Args:
            digest: That of the plan which the person saw.
            how: `servers` writes every server that is not off. `gateway` replaces the entries that ferrule
                has with one that starts ferrule, and `undo` takes that back.
        """
        if how == "servers":
            return syncing.apply(self._table, agent, digest)
        return await gateway.planned(self._table, agent, self._project, undo=how == "undo").apply(digest)

    @property
    def _pool(self) -> Pool:
        return self._gate.runtime.servers  # type: ignore[no-any-return]

    @property
    def _table(self) -> Table:
        return self._pool.table(CALLER.get().tenant)

    @property
    def _account(self) -> Account:
        return Account(self._gate.journal, CALLER.get().tenant)

    @property
    def _project(self) -> Path:
        return self._gate.root

    async def _changed(self, name: str) -> ServerInfo:
        self._pool.release_if_stale(self._table.tenant, name)
        return await self.show(name)

    async def _logged_in(self, name: str, found: oauth.LoginStatus) -> Session:
        await self._table.update(name, lambda now: replace(now, failure=None, failures=0))
        return Session(name=name, authenticated=found.authenticated, scopes=found.scopes)

    def _url(self, record: Managed) -> str:
        transport = self._table.launch_of(record).transport
        if not isinstance(transport, Remote):
            raise InvalidCall(f"MCP server {record.name} is a program, and only one at a URL has a login")
        if transport.has_credentials:
            raise InvalidCall(f"MCP server {record.name} is given its own credentials, so it has no login")
        return variables.expanded(record, transport).url


def _launch(name: str, given: dict[str, Any], url: SecretStr | None, allow: Texts) -> Launch:
    if (given["command"] is None) == (url is None):
        raise InvalidCall(f"MCP server {name} needs either a command or a url")
    if (url and (given["args"] or given["env"] or given["cwd"])) or (given["command"] and given["headers"]):
        raise InvalidCall("args, env and cwd go with a command, and headers with a url")
    reach = transport_of({}, given | {"url": url and url.get_secret_value()})
    variables.check_used(name, reach, allow)
    return Launch(transport=editing.anchored(reach, Path.cwd()))
