"""The host's side of one cell: each time Monty pauses, this works out what it resumes with."""

from __future__ import annotations

import datetime as dt
import itertools
from typing import Any

import pydantic_monty as monty

from ferrule.core.codec import Json, type_key
from ferrule.sandbox.contract import Answer, Request, SandboxSpec
from ferrule.sandbox.messages import Breach, request_from
from ferrule.sandbox.monty.changes import changes
from ferrule.sandbox.monty.requests import Requests
from ferrule.sandbox.monty.values import compute, inward, outward
from ferrule.sandbox.monty.worker import Worker
from ferrule.sandbox.output import Output

_FOREVER_S = 1e9
_ENDED: Any = {"exc_type": "BaseException", "message": "the cell has ended"}


class Exchange:
    def __init__(self, worker: Worker, spec: SandboxSpec, requests: Requests) -> None:
        self.requests = requests
        self.stdout, self.stderr = Output(), Output()
        self.stdout.limit, self.stderr.limit = spec.max_stdout, spec.max_stderr
        self.returned = False
        self.value: Json = None
        self._worker = worker
        self._numbers = itertools.count()
        self._futures: dict[int, tuple[int, bool]] = {}
        """For each request that is awaited: Monty's number for it, and whether it is a sleep."""

    async def feed(self, code: str, **inputs: Any) -> Any:
        step = self._worker.step
        self._futures.clear()
        paused = await step(self._worker.feed, code, inputs, self._print)
        while not isinstance(paused, monty.MontyComplete):
            self.requests.check()
            if isinstance(paused, monty.FutureSnapshot):
                paused = await step(paused.resume, await self._next_answer(paused.pending_call_ids))
            elif isinstance(paused, monty.FunctionSnapshot) and (reply := await self._reply(paused)):
                paused = await step(paused.resume, reply)
            else:
                paused = await step(paused.resume_auto)
        return paused.output

    def _print(self, stream: str, text: str) -> None:
        (self.stderr if stream == "stderr" else self.stdout).write(text)

    async def _next_answer(self, pending: list[int]) -> dict[int, Any]:
        """One at a time, so that the code's course follows their order and not their timing."""
        awaited = set(pending)
        wanted = {number for number, (future, _) in self._futures.items() if future in awaited}
        if self.returned or not wanted:
            return dict.fromkeys(pending, _ENDED)
        number, answer = await self.requests.take(wanted.__contains__)
        future, sleep = self._futures.pop(number)
        return {future: {"return_value": None if sleep else _for_code(answer)}}

    async def _reply(self, paused: monty.FunctionSnapshot) -> Any:
        if paused.is_os_function:
            return _ENDED if self.returned else await self._system(paused)
        if paused.function_name != "_host":
            return None
        if self.returned:
            return _ENDED
        try:
            return await self._serve(paused.call_id, *paused.args)
        except Exception as error:
            bases = [type_key(base) for base in type(error).__mro__[1:-1]]
            message = f"the sandbox made {error}" if isinstance(error, Breach) else str(error)
            return {"return_value": [None, [type_key(type(error)), inward(message), bases]]}

    async def _serve(self, future: int, kind: str, *parts: Any) -> Any:
        if kind == "local" and parts[0] == "returned":
            self.value, self.returned = outward(parts[1]), True
            return {"return_value": [None, None]}
        if kind == "local":
            return {"return_value": [compute(*parts), None]}
        if kind == "change":
            return {"return_value": _for_code(await self._change(*outward(list(parts))))}
        request = request_from([*outward(list(parts)), [], ""])
        if kind == "start":
            return self._start(future, request)
        return {"return_value": _for_code(await self._ask(request))}

    async def _system(self, paused: monty.FunctionSnapshot) -> Any:
        """The clock and timers. Files are left to the mounts."""
        name, args, zone = paused.function_name, paused.args, self._worker.zone
        if name in ("time.sleep", "asyncio.sleep"):
            request = Request("sleep", args=[max(0.0, min(float(args[0]), _FOREVER_S))], path=[])
            if name == "asyncio.sleep":
                return self._start(paused.call_id, request)
            await self._ask(request)
            return {"return_value": None}
        if name == "time.time":
            return {"return_value": self.requests.read_clock()}
        if name not in ("datetime.now", "date.today"):
            return None
        now = dt.datetime.fromtimestamp(self.requests.read_clock(), zone)
        if name == "date.today":
            return {"return_value": now.date()}
        return {"return_value": now.astimezone(args[0]) if args and args[0] else now.replace(tzinfo=None)}

    def _start(self, future: int, request: Request) -> Any:
        self.requests.start(number := next(self._numbers), request)
        self._futures[number] = future, request.action == "sleep"
        return {"future": ...}

    async def _ask(self, request: Request) -> Answer:
        self.requests.start(number := next(self._numbers), request)
        return (await self.requests.take(number.__eq__))[1]

    async def _change(self, ref: str, name: str, old: Json, new: Json, current: bool) -> Answer:
        found = list(changes(old, new, []))
        if not current and (aimed := [change for change in found if not change.blind]):
            there = await self._ask(request_from(["get", ref, name, [], {}, [], ""]))
            if there.error:
                return there
            if not all(change.fits(old, there.value) for change in aimed):
                raise RuntimeError(f"{name} has changed since this value was read from it; read it again")
        for change in found:
            answer = await self._ask(
                request_from(["change", ref, name, change.args, {}, change.path, change.method])
            )
            if answer.error:
                return answer
        return Answer()


def _for_code(answer: Answer) -> Any:
    error = answer.error
    return inward([answer.value, error and [error.type, error.message, list(error.bases)]])
