"""A server as a Python object, with an async method for each of its tools."""

from __future__ import annotations

import weakref
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, Self

from ferrule.catalog.marks import hidden
from ferrule.core.bridge import block
from ferrule.core.errors import NotFound, nearest
from ferrule.core.operation import Operation
from ferrule.core.spelling import attribute_names
from ferrule.gate.ambient import current, run_cleanups
from ferrule.mcp.connection import Connection
from ferrule.mcp.operations import OnProgress, Withhold, operations_for, reading_operations
from ferrule.mcp.servers import Tool


class MCPTool:
    """The tools of an MCP server. Each returns text; `show(m)` displays what is in a result's `.media`."""

    def __init__(
        self,
        connection: Connection,
        *,
        withhold: Withhold | None = None,
        on_progress: OnProgress | None = None,
    ) -> None:
        self._connection, self._withhold, self._on_progress = connection, withhold, on_progress
        self._known: tuple[list[Tool] | None, dict[str, Operation]] = (None, {})
        weakref.finalize(self, connection.disconnect_soon).atexit = False
        if (cleanups := run_cleanups()) is not None:
            cleanups.append(connection.disconnect)

    def __ferrule_operations__(self, prefix: str = "") -> Mapping[str, Operation]:
        """By method name. They are named for the server, whatever attribute holds this object."""
        connection = self._connection
        if self._known[0] is not (tools := connection.tools):
            usable = [tool for tool in tools if not (self._withhold and self._withhold(tool))]
            own = operations_for(connection, usable, withhold=self._withhold, on_progress=self._on_progress)
            start = len(connection.server.name) + 1
            reading = {each.name[start:]: each for each in reading_operations(connection)}
            if self._withhold:
                reading = {name: each for name, each in reading.items() if not self._withhold({"name": name})}
            self._known = tools, by_method({each.name[start:]: each for each in own} | reading)
        return self._known[1]

    def __getattr__(self, name: str) -> Callable[..., Awaitable[Any]]:
        if name.startswith("_"):
            raise AttributeError(name)
        if (operation := self.__ferrule_operations__().get(name)) is None:
            raise AttributeError(self._missing(name))
        return self._method(name, operation)

    def __getitem__(self, name: str) -> Callable[..., Awaitable[Any]]:
        """A tool by the name that its server gives it."""
        for method, operation in self.__ferrule_operations__().items():
            if operation.name == f"{operation.server}.{name}":
                return self._method(method, operation)
        raise NotFound(self._missing(str(name)))

    # Or Python would iterate by asking for item 0.
    __iter__ = None

    def _method(self, name: str, operation: Operation) -> Callable[..., Awaitable[Any]]:
        async def method(*args: Any, **kwargs: Any) -> Any:
            # Looked up again, so that a method that is kept follows the server's changes, and keeps it alive.
            return await current().call(self.__ferrule_operations__().get(name, operation), args, kwargs)

        method.__name__ = method.__qualname__ = name
        method.__doc__ = operation.description
        vars(method)["__ferrule_operation__"] = operation
        return method

    def _missing(self, name: str) -> str:
        server = self._connection.server.name
        return f"MCP server {server} has no tool {name[:100]}{nearest(name, self.__ferrule_operations__())}"

    def __dir__(self) -> list[str]:
        return [*self.__ferrule_operations__(), "close"]

    def __repr__(self) -> str:
        return f"<MCPTool {self._connection.server.name}: {len(self.__ferrule_operations__())} tools>"

    @hidden
    async def close(self) -> None:
        """End the connection, and the server's processes, for good."""
        await self._connection.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        block(self.close())


def by_method(operations: dict[str, Operation]) -> dict[str, Operation]:
    methods = attribute_names(operations)
    return {methods[name]: operation for name, operation in operations.items()}
