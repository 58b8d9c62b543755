"""What every call goes through, in order. A stage is `async def stage(call, proceed)`."""

from __future__ import annotations

from functools import partial

from ferrule.gate.call import Proceed
from ferrule.gate.stages.approval import approval
from ferrule.gate.stages.execute import execute
from ferrule.gate.stages.intent import intent
from ferrule.gate.stages.middleware import middleware
from ferrule.gate.stages.outcome import outcome
from ferrule.gate.stages.policy import policy
from ferrule.gate.stages.replay import replay
from ferrule.gate.stages.trace import trace
from ferrule.gate.stages.validate import validate

STAGES = (
    replay,  # a call that the journal has finished is answered from it, and goes no further
    trace,
    outcome,  # whatever comes back from here on is committed before the caller sees it
    validate,
    middleware,  # what it changes is validated again
    policy,
    approval,
    intent,  # is on disk before an effect starts
)


def _chain() -> Proceed:
    proceed: Proceed = execute
    for stage in reversed(STAGES):
        proceed = partial(stage, proceed=proceed)
    return proceed


through_the_gate = _chain()
