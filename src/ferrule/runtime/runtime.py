"""A runtime reads the settings, wires the journal, the catalog and the gate together, and closes them."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Self

from ferrule.agents.cascade import model_for_call
from ferrule.catalog.catalog import Catalog
from ferrule.companions.authentication import Authentication
from ferrule.core.bridge import block
from ferrule.core.errors import ConfigError, Conflict, NotFound
from ferrule.core.operation import Effect, Operation
from ferrule.core.principal import DEFAULT_TENANT, Principal
from ferrule.gate.ambient import GATE, OPEN_GATES
from ferrule.gate.entry import Target
from ferrule.gate.gate import Gate
from ferrule.gate.options import Limits, RunOptions
from ferrule.gate.rules import Policy, Rule
from ferrule.journal.budgets import Dollars
from ferrule.journal.journal import Journal
from ferrule.journal.records import check_id
from ferrule.journal.views import Approval
from ferrule.mcp.managed.pool import Pool
from ferrule.runtime import factories
from ferrule.runtime.access.access import Access
from ferrule.runtime.access.builtin import is_per_tenant, tenant_operation
from ferrule.runtime.access.listings import Listings
from ferrule.runtime.administering import Administering
from ferrule.runtime.background import Background
from ferrule.runtime.booting import SERVED, Booting
from ferrule.runtime.handle import RunHandle
from ferrule.runtime.project import Project, find_project
from ferrule.runtime.reloading import Settings
from ferrule.runtime.resuming import resume
from ferrule.runtime.telemetry import set_up_telemetry
from ferrule.services.running import Services
from ferrule.store.home import find_home

if TYPE_CHECKING:
    from ferrule.kernel.kernel import Kernel
    from ferrule.kernel.member import Member
    from ferrule.models.contract import LLMClient
    from ferrule.retrieval.retrieval import Retrieval
    from ferrule.runtime.batch import Batch, Rows
    from ferrule.runtime.batch_sheet import RowOutcome

Folder = str | os.PathLike[str]
MAX_CLIENTS = 64


class Runtime(Administering):
    """`async with Runtime(...)` makes it the one that agents use, and closes it afterwards.

    Args:
        home: Where data is kept. With none: `FERRULE_HOME`, or else the user's data folder.
        database: A PostgreSQL URL, or `""` to keep all in the home. With none: `FERRULE_DATABASE_URL`.
        model: A client or `provider/name`, for agents that name none. With none: `FERRULE_MODEL`,
            or else the project's.
        policy: Rules that apply as well as the project's.
        project: The folder whose `ferrule.toml` applies, and to which run ids are scoped.
        services: Settings by service, each in place of the project's `[services.NAME]`.
        ask: Is told of each approval or unknown outcome that starts to wait. It must not block.
    """

    def __init__(
        self,
        *,
        home: Folder | None = None,
        database: str | None = None,
        model: LLMClient | str | None = None,
        policy: Iterable[Rule | Mapping[str, Any]] = (),
        project: Folder | Project | None = None,
        limits: Limits | None = None,
        services: Mapping[str, Any] | None = None,
        ask: Callable[[Approval], None] | None = None,
        tenant: str = DEFAULT_TENANT,
        front: str = "python",
    ) -> None:
        super().__init__()
        check_id("a tenant", tenant)
        if isinstance(policy, str | Mapping | Rule):
            raise ConfigError('policy must be a list of rules, such as [{"tool": "shop.*", "then": "ask"}]')
        self.project = project if isinstance(project, Project) else find_project(project)
        rules = Policy([*self.project.rules, *policy])
        configured = self.project.services.overridden(services) if services else self.project.services
        set_up_telemetry()
        self.home = find_home(home)
        self._model = model
        self._clients: dict[str, LLMClient] = {}
        self._served: dict[str, Any] | None = None
        self._targets: dict[str, tuple[Target, str | None]] = {}
        self._closed = False
        self._retrieval: Retrieval | None = None
        self.journal = Journal(self.home, database)
        try:
            name = self.project.name_in(self.journal.db)
        except BaseException:
            self.journal.close()
            raise
        self.servers = Pool(self.journal)
        self.authentication = Authentication(self.journal)
        self.gate = Gate(
            journal=self.journal,
            project=name,
            root=self.project.root,
            policy=rules,
            principal=Principal(tenant=tenant, front=front),
            revoked=self.authentication.revoked,
            limits=limits or self.project.limits,
            approval_expires_s=self.project.approval_expires_s,
            ask=ask and (lambda approval, waits: ask(approval)),
            model=self._client,
            prices=self.project.prices,
            runtime=self,
        )
        self.settings = Settings(self)
        self.listings = Listings(self)
        self.background = Background(self)
        self._booting = Booting(self.gate)
        self.gate.catalog.searcher = lambda: self.retrieval.tools
        self.services = Services(self.gate, configured)

    def __enter__(self) -> Self:
        if self._closed:
            raise Conflict("this runtime has been closed; make a new one")
        OPEN_GATES.append(self.gate)
        self._outer = GATE.get()
        GATE.set(self.gate)
        return self

    def __exit__(self, *_: object) -> None:
        GATE.set(self._outer)
        self.close()

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, *_: object) -> None:
        GATE.set(self._outer)
        await self.aclose()

    async def aclose(self, grace_s: float = 0) -> None:
        """Background runs have `grace_s` to finish. The rest are interrupted, and can be resumed."""
        try:
            await self.background.close(grace_s)
            await self._booting.close()
            await self.services.close()
            await self.servers.close()
            for client in self._clients.values():
                await client.aclose()
        finally:
            self.close()

    def close(self) -> None:
        block(self._booting.close())  # first, since its hooks may still make calls
        block(self.services.close())
        OPEN_GATES[:] = [gate for gate in OPEN_GATES if gate is not self.gate]
        if not self._closed:
            self._closed = True
            self.background.abandon()
            if self.servers.in_use:
                block(self.servers.close())
            if self._retrieval:
                self._retrieval.models.close()
            self.journal.close()

    @property
    def model_name(self) -> str | None:
        chosen = self._model or os.environ.get("FERRULE_MODEL", "").strip() or self.project.model
        return chosen if chosen is None or isinstance(chosen, str) else chosen.model

    @property
    def retrieval(self) -> Retrieval:
        """Tool search, the stored index, and the models that they share."""
        if self._retrieval is None:
            from ferrule.retrieval.retrieval import Retrieval

            self._retrieval = Retrieval(self.journal.db, self.project.search, self.project.root)
        return self._retrieval

    @property
    def kernel(self) -> Kernel:
        """The project's tools and plugins, booted when this is first used."""
        return block(self._booting.kernel())

    def service(self, name: str) -> Any:
        """What an agent or a plugin holds for a service, or for the project's own tool of that name."""
        if self._served is None:
            block(self._booting.operations(self.project.serve))
        return (
            self.kernel.container.get(name)
            if name in self._booting.tools
            else self.services.member(name).proxy
        )

    def members(self) -> list[Member]:
        """The kernel's tools and plugins and the services, as far as this process has built them."""
        return list(dict.fromkeys([*self._booting.members(), *self.services.built()]))

    async def load(self) -> Catalog:
        """As `catalog`, but the caller's loop goes on while the kernel boots."""
        if self._served is None:
            await self._booting.operations(self.project.serve)
        return self.catalog

    @property
    def catalog(self) -> Catalog:
        """What the project serves. Its code is imported, and its kernel booted, when this is first used."""
        booted = block(self._booting.operations(self.project.serve)) if self._served is None else []
        with self._loading:
            if self._served is None:
                loaded, served = Catalog(), {}
                for operation in booted:
                    loaded.add(operation)
                for entry in (each for each in self.project.serve if not each.startswith(SERVED)):
                    factory, method = factories.load_target(entry, self.project.root)
                    if method:
                        raise ConfigError(f"serve takes a class or a factory, not a method: {entry}")
                    for operation in loaded.add_object(factories.build(factory, self.gate)):
                        served[operation.name] = factory
                for operation in loaded:
                    self.gate.catalog.add(operation)
                taken = self._booting.tools | {operation.name.rpartition(".")[0] for operation in loaded}
                for name in (each for each in self.services.names if each not in taken):
                    self.gate.catalog.add_service(name, partial(self.services.operations, name))
                self._served = served
        return self.gate.catalog

    def options(self, *, tenant: str | None = None, **chosen: Any) -> RunOptions:
        """For `gate.call`."""
        if tenant is not None:
            check_id("a tenant", tenant)
        return RunOptions(principal=replace(self.gate.principal, tenant=tenant or self.tenant), **chosen)

    def target(self, factory: Any, method: str | None) -> tuple[Target, str | None]:
        """What the gate runs for a factory's method, or for a function; and how a resume finds it again."""
        reference = factories.reference_to(factory, method, self.project.root)
        target = factories.builder(factory, method) if method else factories.operation_for(factory)
        return target, reference.dumps() if reference else None

    async def run(
        self,
        method: Callable[..., Any],
        /,
        *args: Any,
        run_id: str | None = None,
        wait: bool = True,
        tenant: str | None = None,
        limits: Limits | None = None,
        max_cost: Dollars | None = None,
        **kwargs: Any,
    ) -> Any:
        """Call a method as a run. The same `run_id` resumes it, or returns its result."""
        target, reference = self.target(method, None)
        options = self.options(
            id=run_id,
            wait=wait,
            tenant=tenant,
            limits=limits,
            max_cost=max_cost,
            kind="run",
            factory=reference,
        )
        with model_for_call(method, kwargs):
            return await self.gate.call(target, args, kwargs, options)

    def start(
        self,
        factory: Callable[[], Any],
        method: str | Callable[..., Any],
        args: Mapping[str, Any] | Iterable[Any] = (),
        *,
        run_id: str | None = None,
        tenant: str | None = None,
        limits: Limits | None = None,
        max_cost: Dollars | None = None,
    ) -> RunHandle:
        """Start a run with an agent of its own. Await the handle to know that it has been recorded."""
        name = method if isinstance(method, str) else method.__name__
        return self.background.start(
            factory, name, args, self.options(id=run_id, tenant=tenant, limits=limits, max_cost=max_cost)
        )

    async def run_each(
        self,
        factory: Callable[..., Any],
        method: str | None,
        rows: Rows,
        *,
        id_field: str = "id",
        args: Mapping[str, Any] | None = None,
        concurrency: int = 4,
        max_cost: Dollars | None = None,
        name: str | None = None,
        tenant: str | None = None,
        on_row: Callable[[RowOutcome], None] | None = None,
    ) -> Batch:
        """Start a run for each row of a CSV or JSON Lines file, or each dict. Finished ones are skipped."""
        from ferrule.runtime.batch import Batch

        def check() -> Batch:
            return Batch(self, factory, method, rows, id_field=id_field, args=args, name=name, tenant=tenant)

        # A large file would hold the loop, while an iterable, such as a cursor, may be tied to this thread.
        batch = await asyncio.to_thread(check) if isinstance(rows, str | os.PathLike) else check()
        await batch.run(concurrency, max_cost, on_row)
        return batch

    def handle(self, run_id: str, *, tenant: str | None = None) -> RunHandle:
        """A handle on a run that was started earlier, by any process."""
        record = self.journal.find(tenant or self.tenant, self.gate.project, run_id)
        if record.project != self.gate.project:
            raise NotFound(f"run {record.id} belongs to the project in {record.project}")
        return RunHandle(self, record.id, record.tenant, self.background.carry)

    def carry_on(self) -> None:
        """From now on, resume the project's runs as they are decided on, or left by a process that ends."""
        self.background.watch(everything=True)

    async def resume(
        self, /, run_id: str, *, wait: bool = True, tenant: str | None = None, **chosen: Any
    ) -> Any:
        """Carry a run on from where it was, with a new agent from its factory, and return its result."""
        return await resume(self, self.options(id=run_id, wait=wait, tenant=tenant, **chosen))

    async def call(
        self,
        name: str,
        args: Mapping[str, Any] | None = None,
        *,
        idempotency_key: str | None = None,
        wait: bool = True,
        tenant: str | None = None,
        **chosen: Any,
    ) -> Any:
        """Call what the project serves, or a tool of one of the tenant's `everywhere` MCP servers."""
        whose, served = tenant or self.tenant, await self.load()
        operation = tenant_operation(self, whose, name) or await self.servers.find(whose, name, served)
        target, factory = self.entry_for(operation)
        options = self.options(id=idempotency_key, wait=wait, tenant=tenant, factory=factory, **chosen)
        return await self.gate.call(target, (), args or {}, options)

    def entry_for(self, operation: Operation) -> tuple[Target, str | None]:
        """As `target`, for an operation of the catalog. A served flow gets an agent of its own."""
        name = operation.name
        if factory := (self._served or {}).get(name):
            if name not in self._targets:
                self._targets[name] = self.target(factory, name.rpartition(".")[2])
            own, reference = self._targets[name]
            return own if operation.effect is Effect.FLOW else operation, reference
        if name in self._booting.offered or self.gate.catalog.is_service(operation) or is_per_tenant(name):
            return operation, factories.Reference(SERVED, None, name, None).dumps()
        return operation, None

    def for_call(self, operation: Operation) -> Operation:
        """As `entry_for`, for a call inside a run."""
        target, _ = self.entry_for(operation)
        return target if isinstance(target, Operation) else target()

    def authenticate(self, bearer: str, front: str = "rest") -> Principal:
        """Whom a token stands for. Raises `Denied`."""
        return self.authentication.principal(bearer, front)

    def access(self, principal: Principal) -> Access:
        """What the principal may list, call and look at. It is cheap: make one for each request."""
        return Access(self, self.listings, principal)

    def _client(self) -> LLMClient | None:
        if self._model is not None and not isinstance(self._model, str):
            return self._model
        return self.client_named(name) if (name := self.model_name) else None

    def client_named(self, name: str) -> LLMClient:
        """With the project's options for its provider. Callers choose names, so only so many are kept."""
        if (client := self._clients.get(name)) is None:
            from ferrule.models.client import get_llm_client

            client = get_llm_client(name, **self.project.options_for(name))
            if len(self._clients) < MAX_CLIENTS:
                self._clients[name] = client
        return client
