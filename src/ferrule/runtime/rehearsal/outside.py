"""Calls that would start a run of their own during a replay. None is carried out."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from ferrule.core.codec import Json, dumps
from ferrule.core.errors import ConfigError
from ferrule.core.operation import Operation
from ferrule.runtime.rehearsal.comparison import key_of
from ferrule.runtime.rehearsal.report import Difference, Kind, Step

if TYPE_CHECKING:
    from ferrule.gate.call import Call
    from ferrule.gate.entry import Entry
    from ferrule.gate.options import RunOptions
    from ferrule.runtime.rehearsal.strict import Strict

THREADS_S = 5.0
_POOLS = ("asyncio_", "ThreadPoolExecutor", "AnyIO worker")


class Outside:
    """A child run is answered with its recorded outcome. Anything else has none, and is refused."""

    options: RunOptions | None = None
    """Those of the replay itself, which is the one run that may start."""
    recording: Strict | None = None
    refusal: ConfigError | None = None

    def __init__(self, document: Json) -> None:
        self._children: list[Json] = list(document.get("children", ()))
        self._calls = document["calls"]

    async def enter(self, entry: Entry) -> Any:
        if entry.options is self.options:
            return await entry.result()
        recording = self.recording
        if recording and entry.outer and entry.outer.run is recording.run:
            return await self._child(entry, entry.outer, recording)
        name = entry.target.name if isinstance(entry.target, Operation) else "an agent"
        refusal = ConfigError(
            f"the run cannot be replayed: {name} is called outside it, as from a constructor, an import or a "
            "thread, so the recording has no answer. The call was not made. Make it in a flow, or replay "
            "with an agent that is built already"
        )
        if not (recording and recording.run.ended.is_set):
            self.refusal = self.refusal or refusal
        raise refusal

    def missed(self) -> Difference | None:
        """A child run that was not started again, unless a tool that is not a flow may have started it."""
        tools = [call for call in self._calls if call["effect"] != "flow"]
        for child in self._children:
            at = child["started_at"]
            if self.recording and not any(
                t["started_at"] <= at <= (t.get("finished_at") or at) for t in tools
            ):
                message = (
                    f"the recording has a child run of {child['name']}, which today's code does not start"
                )
                return Difference(kind="missing", message=message, within=[], recorded=self._step(child))
        return None

    async def _child(self, entry: Entry, outer: Call, recording: Strict) -> Any:
        operation = entry.target if isinstance(entry.target, Operation) else entry.target()
        signature, name, compare = operation.signature, operation.name, recording.compare
        given = signature.bind(name, entry.args, entry.kwargs)
        final = signature.validate(name, given)
        arguments = compare.today({key: value for key, value in final.items() if key in given})
        namesakes = [child for child in self._children if child["name"] == name]
        equal = [c for c in namesakes if key_of(compare.masked(c["arguments"])) == key_of(arguments)]
        child = next((c for c in equal if c["id"] == entry.options.id), equal[0] if equal else None)
        if child is None and (namesakes or self._calls[0]["status"] in ("completed", "failed")):
            kind: Kind = "arguments" if namesakes else "added"
            how = "with other arguments" if namesakes else "that the recording does not have"
            recording.report(
                Difference(
                    kind=kind,
                    message=f"today's code starts a child run of {name} {how}",
                    within=[call.name for call in reversed([outer, *outer.ancestors()])],
                    recorded=self._step(namesakes[0]) if namesakes else None,
                    today=compare.call(name, arguments),
                )
            )
        if child:
            self._children.remove(child)
            if entry.options.on_open:
                entry.options.on_open(recording.run)
            if child.get("error"):
                raise recording.run.values.read_error(dumps(child["error"]))
            if child["status"] == "completed":
                return recording.run.values.decode(child.get("result"))
        await recording.hold(outer)

    def _step(self, child: Json) -> Step:
        assert self.recording is not None
        return self.recording.compare.call(child["name"], self.recording.compare.masked(child["arguments"]))


@contextmanager
def threads_seen_out() -> Iterator[None]:
    """A plain thread has no context, so once the replay is over its calls would reach the real gate."""
    before = set(threading.enumerate())
    try:
        yield
    finally:
        deadline = time.monotonic() + THREADS_S
        for thread in set(threading.enumerate()) - before:
            if isinstance(thread, threading.Timer):
                thread.cancel()
            elif not (thread.daemon or thread.name.startswith(_POOLS)) and thread.is_alive():
                thread.join(max(deadline - time.monotonic(), 0))
