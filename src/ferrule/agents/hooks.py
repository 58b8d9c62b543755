"""`agent.event_manager`: listeners that observe an agent's events, and middleware that wraps its steps."""

from __future__ import annotations

import inspect
import logging
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ferrule.agents.events import Event, TextDelta, type_name
from ferrule.core.errors import ConfigError, nearest

if TYPE_CHECKING:
    from ferrule.agents.agent import Agent

log = logging.getLogger("ferrule")

KINDS = ("agent_call", "llm_call", "execute_python")
_LISTENERS = "_ferrule_listeners"
_MIDDLEWARE = "_ferrule_middleware"


class Hooks:
    """What is registered lives on the agent, and is replaced rather than changed, so no reader locks."""

    def __init__(self, agent: Agent) -> None:
        self._agent = agent

    def on(self, type: type[Event] | str, listener: Callable[[Any], object]) -> Callable[[], None]:
        """Call `listener(event)` for each event of a type, or of any with "*". Gives a remover."""
        if not callable(listener) or inspect.iscoroutinefunction(listener):
            raise ConfigError("event_manager.on takes a plain function of one event; it is not awaited")
        return self._register(_LISTENERS, "*" if type == "*" else type_name(type), listener)

    def intercept(self, kind: str, middleware: Callable[[Any, Any], Any]) -> Callable[[], None]:
        """Wrap each step of a kind in `async middleware(ctx, nxt)`, the first outermost. Gives a remover."""
        if kind not in KINDS:
            raise ConfigError(f"intercept takes one of {', '.join(KINDS)}{nearest(str(kind), KINDS)}")
        if not callable(middleware):
            raise ConfigError("intercept takes `async def middleware(ctx, nxt)`")
        return self._register(_MIDDLEWARE, kind, middleware)

    def add(self, event: Event) -> str:
        """Put an event in the history, and tell the listeners. Gives its tag."""
        self._agent.events.add(event)
        emit(self._agent, event)
        return event.tag

    def _register(self, table: str, key: str, function: Callable[..., Any]) -> Callable[[], None]:
        own, removed = vars(self._agent), False

        def change(functions: Callable[[list[Any]], object]) -> None:
            found = list(own.get(table, {}).get(key, ()))
            functions(found)
            own[table] = own.get(table, {}) | {key: tuple(found)}

        def remove() -> None:
            nonlocal removed
            if not removed:
                removed = True
                change(lambda found: found.remove(function))

        change(lambda found: found.append(function))
        return remove


def emit(agent: Agent, event: Event) -> None:
    """A listener only observes, so its failure is not the run's."""
    if not (table := vars(agent).get(_LISTENERS)):
        return
    names = [cls.__name__ for cls in type(event).__mro__] + ([] if isinstance(event, TextDelta) else ["*"])
    for listener in (each for name in names for each in table.get(name, ())):
        try:
            listener(event)
        except Exception:
            log.exception("a listener for %s events failed", type(event).__name__)


def is_heard(agent: Agent, type: type[Event]) -> bool:
    return bool(vars(agent).get(_LISTENERS, {}).get(type.__name__))


def middleware_of(agent: Agent, kind: str) -> tuple[Any, ...]:
    chain: tuple[Any, ...] = vars(agent).get(_MIDDLEWARE, {}).get(kind, ())
    return chain
