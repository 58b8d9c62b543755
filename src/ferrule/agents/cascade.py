"""The model that is used: the call's, the method's, the agent's, its caller's, or the runtime's."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from ferrule.core.errors import ConfigError

if TYPE_CHECKING:
    from ferrule.gate.call import Call
    from ferrule.models.contract import LLMClient

TAKES_LLM = "__ferrule_takes_llm__"
"""On a generation method with no parameter of its own named `llm`."""

CHOSEN: ContextVar[Any] = ContextVar("ferrule.llm", default=None)
"""The `llm=` of the call that is about to start."""
INHERITED: ContextVar[Any] = ContextVar("ferrule.inherited_llm", default=None)
"""The model of the generation method that this code runs under."""


@contextmanager
def model_for_call(method: Any, kwargs: dict[str, Any]) -> Iterator[None]:
    """Takes `llm=` out of the arguments: it is no part of what the method is asked."""
    token = CHOSEN.set(kwargs.pop("llm", None) if getattr(method, TAKES_LLM, False) else None)
    try:
        yield
    finally:
        CHOSEN.reset(token)


def choose(agent: Any, call: Call, for_call: Any, for_method: Any) -> LLMClient:
    if for_call is None and callable(for_method) and not hasattr(for_method, "complete"):
        for_method = for_method(agent)
    callers = (_model_of(above.operation.owner) for above in call.ancestors())
    chosen = (
        for_call or for_method or _model_of(agent) or INHERITED.get() or next(filter(None, callers), None)
    )
    chosen = chosen or call.run.gate.model()
    if chosen is None:
        raise ConfigError(
            f"{call.name} has no model. Set FERRULE_MODEL (such as anthropic/NAME or openai/NAME), "
            f'put model = "..." in ferrule.toml, or pass llm= to {type(agent).__name__}'
        )
    return client_for(chosen)


def _model_of(owner: Any) -> Any:
    """By way of `llm`, which a subclass may have made a field of its own."""
    return owner.llm if hasattr(owner, "_ferrule_llm") else None


def client_for(chosen: Any) -> LLMClient:
    if isinstance(chosen, str):
        return _named(chosen)
    if not hasattr(chosen, "complete"):
        raise ConfigError(
            f'llm must be a client or a name such as "openai/gpt-5", got a {type(chosen).__name__}'
        )
    client: LLMClient = chosen
    return client


@lru_cache(maxsize=64)
def _named(name: str) -> LLMClient:
    from ferrule.models.client import get_llm_client

    return get_llm_client(name)
