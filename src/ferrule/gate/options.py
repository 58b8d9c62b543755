"""What the caller of a run chooses."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any

from ferrule.core.errors import ConfigError
from ferrule.core.principal import Principal
from ferrule.journal.budgets import Dollars, cap_in
from ferrule.journal.records import check_id

if TYPE_CHECKING:
    from ferrule.gate.call import Call
    from ferrule.gate.delivery import Delivery
    from ferrule.gate.inbox import Waiting
    from ferrule.gate.recording import Recording
    from ferrule.gate.run import Run
    from ferrule.journal.records import CallRecord


@dataclass(frozen=True, slots=True, kw_only=True)
class Limits:
    """A run that reaches one is `capped`, and goes on when it is resumed under a higher one."""

    turns: int = 500
    tokens: int = 20_000_000
    """Input and output together, over all of the run's model calls."""
    seconds: float = 3600
    """Of work since the run was started or resumed. Waiting for a person does not count."""

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if isinstance(value, bool) or not (isinstance(value, int | float) and value > 0):
                raise ConfigError(f"the limit on {field.name} must be a number above 0, got {value!r}")


@dataclass(frozen=True, slots=True, kw_only=True)
class RunOptions:
    id: str | None = None
    """The same id resumes the run, or returns its result."""
    principal: Principal | None = None
    wait: bool = True
    """False raises `Waiting` where the caller would wait for a person."""
    kind: str | None = None
    """`run` or `call`. With none, a flow is a run and anything else a one-call run."""
    join: bool = True
    """Whether a call with no id may join an equal one that waits, or whose result nobody has had."""
    on_join: Callable[[str], None] | None = None
    """Is given the id of the run that it joins."""
    attended: Callable[[], bool] | None = None
    """Whether the caller is still there. If not, the result is kept for an equal call to join."""
    delivery: Delivery | None = None
    """The reply that will hold the result, for a caller in another process."""
    follow: bool = False
    """Wait for the run while another caller or process carries it out, even if not for a person."""
    detached: bool = False
    """Its caller needs it only to be recorded. If it is handed to a worker, `RunOwned` is raised at once."""
    placed: bool = False
    """For a worker: one stretch only, which ends in `Waiting` even if the run is only asleep."""
    joinable: str | None = None
    """For a named run that its caller looks for by itself, with `runs.to_join`."""
    factory: str | None = None
    resuming: bool = False
    """The arguments come from the journal, so they are not compared with it."""
    limits: Limits | None = None
    budget: str | None = None
    """The durable budget that it spends from, which other runs and processes may share."""
    max_cost: Dollars | None = None
    """Sets the cap of that budget, or of the one that the run has already, or else of one of its own."""
    observer: Callable[[Call], None] | None = None
    """Is shown each call when it starts, and again when `call.record.finish` is set."""
    on_open: Callable[[Run], None] | None = None
    """Is called whenever this process has become the run's owner."""
    on_wait: Callable[[Waiting], None] | None = None
    """For a caller that waits: is told what for, perhaps more than once."""
    on_item: Callable[[Any], None] | None = None
    recording: Callable[[Run, list[CallRecord]], Recording] | None = None
    """Replaces the usual way of replaying what was recorded."""

    def __post_init__(self) -> None:
        if self.id is not None:
            check_id("a run id", self.id)
        if self.max_cost is not None:
            cap_in(self.max_cost)


DEFAULTS = RunOptions()
