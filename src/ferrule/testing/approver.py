"""A scripted person, who answers whatever waits in a test's home."""

from __future__ import annotations

import contextvars
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import Any, Literal, TypeAlias

from ferrule.core.bridge import block
from ferrule.core.errors import ConfigError, Conflict, Unavailable
from ferrule.core.response import describe
from ferrule.journal import approvals
from ferrule.journal.views import Approval, summary
from ferrule.runtime.runtime import Runtime

POLL_S = 0.05
PERSON = "the test's script"

Match: TypeAlias = str | Callable[[Approval], object]
"""A glob over tool names, or a function that says whether it means this request."""


@dataclass(frozen=True, slots=True)
class Answer:
    match: Match
    action: Literal["approve", "reject", "resolve", "hold"]
    details: dict[str, Any]

    def __post_init__(self) -> None:
        if not (isinstance(self.match, str) or callable(self.match)):
            raise ConfigError(
                f"{self.action} takes a glob over tool names or a function, got {self.match!r:.60}"
            )

    def covers(self, request: Approval) -> bool:
        if self.action != "hold" and (self.action == "resolve") != (request.kind == "unknown"):
            return False
        if self.action == "approve" and request.kind == "question":
            return False
        if isinstance(self.match, str):
            return fnmatchcase(request.tool, self.match)
        return bool(self.match(request))


class Approver:
    """It belongs to no event loop: it answers on the thread that asks, or on its own."""

    def __init__(self, runtime: Runtime) -> None:
        self.script: list[Answer] = []
        self.asked: dict[str, Approval] = {}
        self.failures: list[str] = []
        self._runtime = runtime
        self._lock = threading.RLock()
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._watch, name="ferrule-approver", daemon=True)
        # At once, so that what a run comes to under `wait=False` does not depend on timing.
        runtime.gate.ask = lambda request, _: contextvars.Context().run(self._answer, request)
        self._thread.start()

    def requests(self) -> list[Approval]:
        with self._lock:
            return list(self.asked.values())

    def close(self) -> None:
        self._stopped.set()
        self._thread.join()

    def _watch(self) -> None:
        """For the runtimes and processes that the code under test opens on the same home."""
        db = self._runtime.journal.db
        while not self._stopped.wait(POLL_S):
            with suppress(Unavailable):
                for tenant in approvals.waiting_tenants(db):
                    for request in block(self._runtime.approvals(tenant=tenant)):
                        self._answer(request)

    def _answer(self, request: Approval) -> None:
        with self._lock:
            if request.id in self.asked:
                return
            self.asked[request.id] = request
            answer = self._scripted(request)
            if answer.action != "hold":
                who = {"id": request.id, "tenant": request.tenant, "by": PERSON}
                with suppress(Conflict):  # it has expired, or the test has answered it itself
                    self.asked[request.id] = block(
                        self._runtime.admin(f"approvals.{answer.action}", **who, **answer.details)
                    )

    def _scripted(self, request: Approval) -> Answer:
        call, verbs = summary(request.tool, request.arguments), "resolve"
        try:
            if answer := next((each for each in reversed(self.script) if each.covers(request)), None):
                return answer
            what = f"the outcome of {call} is unknown ({request.rule})"
            if request.kind == "approval":
                what, verbs = f"{call} asked for approval", "approve, reject"
            elif request.kind == "question":
                what, verbs = f"{call} asked for input", "reject"
            failure = f'{what}, and the test has no answer. Call {verbs} or hold with "{request.tool}" first'
        except BaseException as error:  # pytest's own failures are not Exceptions
            failure = f"the test's function failed on {call}: {describe(error)}"
        self.failures.append(failure)
        refusal = Answer("*", "reject", {"reason": failure[:4000]})
        if request.kind != "unknown":
            return refusal
        return replace(refusal, action="resolve", details={"outcome": "failed", **refusal.details})
