"""Objects that stay on the host, and calls of their methods."""

from __future__ import annotations

from collections.abc import AsyncIterator, Coroutine, Generator, Iterator
from dataclasses import dataclass, field
from typing import Any

from ferrule.core.codec import Json
from ferrule.sandbox.guest.fields import Fields
from ferrule.sandbox.guest.link import LINK
from ferrule.sandbox.guest.loop import LOOP
from ferrule.sandbox.wire import MAX_NAME

UNSTARTED: dict[Call, None] = {}
"""Calls of async methods that this cell made and has not awaited."""


@dataclass(slots=True)
class Remote:
    fields: Fields
    ref: str
    type: str = "object"
    methods: dict[str, str] = field(default_factory=dict)


class Handle:
    __slots__ = ("__remote__",)
    __remote__: Remote

    def __init__(self, remote: Remote) -> None:
        object.__setattr__(self, "__remote__", remote)

    def __getattr__(self, name: str) -> Any:
        remote = _owner_of(self, name)
        if name in remote.methods:
            return Method(remote.fields, remote.ref, name, remote.methods[name])
        # Python looks for a missing name on `self` while it writes the cell's traceback.
        if LINK.ended:
            raise AttributeError(name)
        try:
            return remote.fields.get(remote.ref, name)
        except AttributeError as error:
            error.obj = self  # Left unset, Python 3.12 adds a guess of its own to the host's.
            raise

    def __setattr__(self, name: str, value: Any) -> None:
        remote = _owner_of(self, name)
        remote.fields.set(remote.ref, name, value)

    def __delattr__(self, name: str) -> None:
        remote = _owner_of(self, name)
        remote.fields.delete(remote.ref, name)

    def __dir__(self) -> list[str]:
        return list(self.__remote__.methods)

    def __hash__(self) -> int:
        return hash(self.__remote__.ref)

    def __repr__(self) -> str:
        return f"<{self.__remote__.type} object; doc() describes it>"

    def __copy__(self) -> Handle:
        return self

    def __deepcopy__(self, memo: object) -> Handle:
        return self


def _owner_of(handle: Handle, name: str) -> Remote:
    if name.startswith("_") or len(name) > MAX_NAME:
        raise AttributeError(f"{handle.__remote__.type!r} object has no attribute {name[:MAX_NAME]!r}")
    return handle.__remote__


@dataclass(frozen=True, slots=True, repr=False)
class Method:
    fields: Fields = field(compare=False)
    ref: str
    name: str
    mode: str

    @property
    def __name__(self) -> str:
        return self.name

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        encode = self.fields.codec.encode
        arguments = [encode(arg) for arg in args], {name: encode(arg) for name, arg in kwargs.items()}
        if self.mode == "sync":
            return self.call_now(arguments)
        return (Stream if self.mode == "stream" else Call)(self, arguments)

    def call_now(self, arguments: tuple[Json, Json]) -> Any:
        self.fields.settle()
        try:
            return self.fields.codec.decode(LINK.ask("call", self.ref, self.name, *arguments))
        finally:
            LINK.calls_answered += 1

    def __repr__(self) -> str:
        return f"<{self.mode} method {self.name}>"


class Call(Coroutine[Any, Any, Any]):
    """Like any coroutine, it does nothing until it is awaited."""

    def __init__(self, method: Method, arguments: tuple[Json, Json]) -> None:
        self.method, self._arguments = method, arguments
        self._steps = self._run()
        self._finished = False
        UNSTARTED[self] = None

    def _run(self) -> Generator[Any, None, Any]:
        UNSTARTED.pop(self, None)
        self._finished = True
        method, future = self.method, LOOP.create_future()

        def receive(value: Json, error: BaseException | None) -> None:
            LINK.calls_answered += 1
            if not future.done():
                future.set_result((value, error))

        method.fields.settle()
        LINK.start(receive, "call", method.ref, method.name, *self._arguments)
        value, error = yield from future
        if error:
            raise error
        return method.fields.codec.decode(value)

    def __await__(self) -> Generator[Any, None, Any]:
        if self._finished:
            raise RuntimeError(f"this call of {self.method.name}() has already been awaited")
        return self._steps

    def send(self, value: None) -> Any:
        if self._finished and not self._steps.gi_frame:  # type: ignore[attr-defined]
            raise RuntimeError(f"this call of {self.method.name}() has already been awaited")
        return self._steps.send(value)

    def throw(self, *error: Any) -> Any:
        return self._steps.throw(*error)

    def close(self) -> None:
        self._steps.close()

    def __repr__(self) -> str:
        return f"<coroutine {self.method.name}(); await it>"


class Stream(Call):
    """The items of a generator method: by `async for`, by `for`, or awaited as a list."""

    async def __aiter__(self) -> AsyncIterator[Any]:
        if not self._finished:
            for item in await self:
                yield item

    def __iter__(self) -> Iterator[Any]:
        if not self._finished:
            UNSTARTED.pop(self, None)
            self._finished = True
            yield from self.method.call_now(self._arguments)
