"""Answers the sandbox: every call and every assignment that the code makes goes through the gate."""

from __future__ import annotations

import asyncio
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ferrule.agents import assignments, sealed
from ferrule.agents.crossing import Crossing
from ferrule.agents.failures import raised
from ferrule.agents.preview import media_in
from ferrule.agents.prompt import describe
from ferrule.agents.toolbox import Toolbox
from ferrule.catalog.checks import types_of
from ferrule.catalog.marks import OVERRIDES
from ferrule.catalog.members import View, field_of, members, prefix_of
from ferrule.catalog.nesting import held_tools
from ferrule.catalog.overview import overview, search_members
from ferrule.catalog.python import function_operation, operation_of, property_operation
from ferrule.core.codec import TAG, CodecError, Json, dumps
from ferrule.core.errors import InvalidCall, NotFound, ToolFailed, nearest
from ferrule.core.media import Media
from ferrule.core.operation import VERBATIM, Effect, Operation
from ferrule.core.tracing import span
from ferrule.gate.ambient import current
from ferrule.gate.call import Call
from ferrule.gate.paths import attributes_of
from ferrule.gate.routes import prefix_for
from ferrule.gate.stages import through_the_gate
from ferrule.gate.timers import sleep
from ferrule.journal.values import LostValue
from ferrule.sandbox import Answer, Cell, Request
from ferrule.skills.skill import Skill

if TYPE_CHECKING:
    from ferrule.agents.agent import Agent

MAX_SHOWN = 20
MAX_DOC_CHARS = 30_000
_FUNCTIONS = "module"
_TIMER = Operation(name="sleep", handler=sleep, signature=VERBATIM, effect=Effect.READ, kind="timer")


class AgentHost:
    def __init__(self, agent: Agent) -> None:
        self._agent = agent
        self._functions: dict[str, Operation] = {}
        self._methods: dict[tuple[str, str], Operation] = {}
        self.crossing = Crossing(agent)

    def begin(self, cell: Call) -> None:
        self._cell = cell
        self._effects: list[Call] = []
        self.shown: list[Media] = []

    def remarks(self, cell: Cell) -> list[str]:
        """After a failure the model cannot tell which of its calls were made, and might make them again."""
        made = [
            call for call in self._effects if hasattr(call, "record") and call.record.status == "completed"
        ]
        if cell.error is None or not made:
            return []
        names = ", ".join(call.name for call in made[:20]) + (", …" if len(made) > 20 else "")
        return [f"These calls of the cell did take effect, so do not repeat them: {names}."]

    def function(self, name: str, function: Any) -> Json:
        """Offer a function of the agent's module to the code."""
        mode = "sync"
        if function is not None:
            self._functions[name] = function_operation(function, f"{prefix_for(function)}.{name}")
            mode = self._functions[name].mode
        return {TAG: "function", "ref": _FUNCTIONS, "name": name, "mode": mode}

    async def answer(self, request: Request) -> Answer:
        made: list[Call] = []
        try:
            value, error = await self._carry_out(request, made), None
        except Exception as failure:
            value, error = None, raised(failure, self._known_types())
        record = getattr(made[0], "record", None) if made else None
        return Answer(value, error, record.finished_at if record else None)

    def _known_types(self) -> list[type]:
        return [*self.crossing.types, *types_of(self._agent).values()]

    async def _carry_out(self, request: Request, made: list[Call]) -> Json:
        receive = self.crossing.receive
        if request.action == "doc":
            return self._doc(request)
        if request.action == "show":
            return self._show(receive(list(request.args)))
        if request.action == "sleep":
            await self._call(_TIMER, (), {"seconds": request.args[0]}, made)
            return None
        if request.action == "call":
            return await self._call_method(request, made)
        target = self.crossing.object_at(request.ref)
        if request.action == "get":
            return await self._get(target, request.name, made)
        if sealed.PLACEHOLDER_END in dumps(request.args):
            raise InvalidCall(
                f"{request.name} holds objects that the code was not given, and would lose them"
            )
        args, path = receive(list(request.args)), receive(list(request.path))
        operation, arguments = assignments.operation_for(target, request, args, path)
        await self._call(operation, (), arguments, made)
        return None

    async def _call_method(self, request: Request, made: list[Call]) -> Json:
        receive = self.crossing.receive
        args, kwargs = receive(list(request.args)), {k: receive(v) for k, v in request.kwargs.items()}
        if request.ref == _FUNCTIONS and request.name == "search_tools":
            return str(await self._call(_search_of(self._agent), args, kwargs, made))
        operation = self._operation(request.ref, request.name)
        with span(f"method_call.{request.name}"):
            result = await self._call(operation, args, kwargs, made)
        self._show_quietly(result)
        listed = request.ref != _FUNCTIONS and isinstance(self.crossing.object_at(request.ref), Toolbox)
        try:
            return self._as_data(result) if listed else self.crossing.encode(result)
        except CodecError as error:
            problem = f"{operation.name} did run, but its result cannot be given to the code: {error}"
            raise ToolFailed(problem) from None

    def _operation(self, ref: str, name: str) -> Operation:
        if ref == _FUNCTIONS and name in self._functions:
            return self._functions[name]
        target = self.crossing.object_at(ref)
        # A tool may replace or hide a method on its own object, and an MCP server may change its list.
        own = attributes_of(target)
        if (ref, name) in self._methods and name not in own and OVERRIDES not in own:
            return self._methods[ref, name]
        try:
            operation = operation_of(target, name)
        except NotFound:
            raise _no_attribute(target, name) from None
        if isinstance(target, Toolbox):
            return target._ferrule_for_call(operation)
        if name not in own and not hasattr(type(target), "__ferrule_operations__"):
            self._methods[ref, name] = operation
        return operation

    async def _call(self, operation: Operation, args: Any, kwargs: dict[str, Any], made: list[Call]) -> Any:
        cell = self._cell
        call = Call(cell.run, cell, operation, operation.signature.bind(operation.name, args, kwargs))
        call.positional = len(args)
        made.append(call)
        if operation.effect is not Effect.READ and operation.kind != "field":
            self._effects.append(call)
        return await through_the_gate(call)

    async def _get(self, target: Any, name: str, made: list[Call]) -> Json:
        if isinstance(target, LostValue):
            getattr(target, name)
        if (found := field_of(target, name)) is None:
            raise _no_attribute(target, name)
        if found.is_property:
            value = await self._call(property_operation(target, name), (), {}, made)
        else:
            value = object.__getattribute__(target, name)
        if isinstance(value, LostValue):
            bool(value)
        try:
            return self.crossing.encode_field(value, offered=found.is_property)
        except CodecError as error:
            raise ToolFailed(f"{prefix_of(target)}.{name} cannot be given to the code: {error}") from None

    def _as_data(self, result: Any) -> Json:
        """A live object's methods would be more than the toolbox lists."""
        return self.crossing.encode_data(result)

    def _doc(self, request: Request) -> str:
        subjects = [self._subject(data) for data in request.args] or [self._agent]
        text = describe(*subjects, **self.crossing.receive(dict(request.kwargs)))
        if len(text) <= MAX_DOC_CHARS:
            return text
        # An index of a skill would leave out its guide.
        if len(subjects) == 1 and not callable(subjects[0]) and not isinstance(subjects[0], Skill):
            return overview(subjects[0], MAX_DOC_CHARS)
        return text[:MAX_DOC_CHARS] + "\n# cut short; ask for less at a time"

    def _subject(self, data: Json) -> Any:
        if isinstance(data, dict) and data.get(TAG) == "function":
            if data.get("ref") == _FUNCTIONS and data.get("name") == "search_tools":
                return _search_tools
            operation = self._operation(data["ref"], data["name"])
            return operation.handler if hasattr(operation.signature, "returns") else operation
        if isinstance(data, str):  # a name, as in doc("refund")
            name = data.removeprefix("self.")
            if name == "self" or (held := self._tool_in(name)) is not None:
                return self._agent if name == "self" else held
            return self._subject({TAG: "function", "ref": "self", "name": name})
        return self.crossing.receive(data)

    def _tool_in(self, name: str) -> Any:
        return next((view.obj for field, view in held_tools(View(self._agent)) if field == name), None)

    def _show(self, values: list[Any]) -> None:
        found = media_in({"values": values})
        if not found:
            raise InvalidCall("show() takes an Image, Audio, Video or File; print() anything else")
        # The provider fetches an address, so one of the code's own would take data out past the gate.
        if any(media.url and media.url not in self.crossing.addresses for media in found):
            raise InvalidCall("show() takes media at an address only as a tool or a variable gave it to you")
        if len(self.shown) + len(found) > MAX_SHOWN:
            raise InvalidCall(f"a cell may show at most {MAX_SHOWN} things")
        self.shown += [media for media in found if media not in self.shown]

    def _show_quietly(self, result: Any) -> None:
        """A tool that returns a picture means it to be looked at."""
        if isinstance(result, Media) and result.kind == "image" and len(self.shown) < MAX_SHOWN:
            self.shown += [result] * (result not in self.shown)


def _search_tools(agent: object, /, query: str, limit: int = 8) -> str:
    """The methods of `self` and of its tools that best match some words."""
    return search_members(agent, str(query), min(int(limit), 50), current().catalog.searcher())


def _search_of(agent: object) -> Operation:
    """It is recorded, since another embedder or a changed server would give a replayed cell other matches."""

    async def search_tools(query: str, limit: int = 8) -> str:
        return await asyncio.to_thread(_search_tools, agent, query, limit)

    return replace(function_operation(search_tools, "search_tools"), effect=Effect.READ, kind="lookup")


def _no_attribute(target: Any, name: str) -> AttributeError:
    """A hidden member is reported exactly as a missing one is."""
    visible = members(target)
    hint = nearest(name, [*visible.methods, *visible.fields])
    return AttributeError(f"{type(target).__name__!r} object has no attribute {name[:100]!r}{hint}")
