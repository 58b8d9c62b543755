"""A call may narrow what is called beneath it. That only ever refuses: what passes still meets policy.

An owner with `__ferrule_narrow__(call)` gives the checks for one of its calls. They are worked out from the
call's arguments each time that it is entered, so they hold again after a resume.
"""

from __future__ import annotations

from ferrule.core.operation import POLICED_KINDS
from ferrule.gate.ambient import enclosing_call
from ferrule.gate.call import Call


def narrow(call: Call) -> None:
    """Raises `Denied`."""
    above = call.parent or (enclosing_call() if call.run.outer else None)
    # What is called beneath a model call is the author's own context blocks and middleware.
    if above and above.narrowed and call.operation.kind != "model":
        call.narrowed = above.narrowed
        if call.operation.kind in POLICED_KINDS and not call.resumed:
            for check in call.narrowed:
                check(call)
    if own := getattr(type(call.operation.owner), "__ferrule_narrow__", None):
        call.narrowed = (*call.narrowed, *own(call.operation.owner, call))
