"""How a generation method is carried out, and with which settings."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeVar

from ferrule.core.errors import ConfigError

if TYPE_CHECKING:
    from ferrule.agents.generation import Generation
    from ferrule.models.contract import LLMClient

F = TypeVar("F", bound=Callable[..., Any])

STRATEGY = "__ferrule_strategy__"
MODEL = "__ferrule_llm__"


@dataclass(frozen=True, kw_only=True)
class CodeActConfig:
    max_iterations: int | None = None
    """Model turns in one call. With none, only the run's limits apply."""
    max_retries: int = 3
    """How often a result that does not fit, or a malformed reply, is sent back to the model."""
    max_consecutive_text_only: int = 3
    cell_timeout: float | None = None
    """Seconds that one cell may compute or sleep; 30 with none. Waiting for calls does not count."""
    max_tokens: int | None = None
    temperature: float | None = None
    preconditions: Sequence[Callable[..., Any]] = ()
    """Each takes `(agent)` or `(agent, call)`, and raises to refuse the call."""
    postconditions: Sequence[Callable[..., Any]] = ()
    """Each takes `(result)`, `(agent, result)` or `(agent, result, call)`; `InvariantError` retries."""
    executor: Literal["cpython", "monty"] | None = None
    confine: bool = True
    read: Sequence[str | os.PathLike[str]] = ()
    write: Sequence[str | os.PathLike[str]] = ()
    memory_mb: int = 1024

    def __post_init__(self) -> None:
        _check(
            self, ("max_iterations", "max_consecutive_text_only", "cell_timeout", "max_tokens", "memory_mb")
        )
        for name in ("read", "write", "preconditions", "postconditions"):
            given = getattr(self, name)
            single = isinstance(given, str | os.PathLike) or callable(given)
            object.__setattr__(self, name, (given,) if single else tuple(given))
        for name in ("preconditions", "postconditions"):
            if not all(map(callable, getattr(self, name))):
                raise ConfigError(f"CodeActConfig: {name} must be functions, got {getattr(self, name)!r:.60}")


@dataclass(frozen=True, kw_only=True)
class PredictConfig:
    max_retries: int = 10
    max_param_chars: int = 200_000
    """The model sees only the prompt, so a longer argument is refused rather than cut."""
    max_tokens: int | None = None
    temperature: float | None = None

    def __post_init__(self) -> None:
        _check(self, ("max_param_chars", "max_tokens"))


def _check(config: Any, positive: Sequence[str]) -> None:
    for name in (*positive, "max_retries"):
        value = getattr(config, name)
        number = isinstance(value, int | float) and not isinstance(value, bool)
        if name == "max_retries" and not (number and value >= 0):
            raise ConfigError(f"{type(config).__name__}: max_retries must be 0 or more, got {value!r}")
        if name != "max_retries" and value is not None and not (number and value > 0):
            raise ConfigError(f"{type(config).__name__}: {name} must be a number above 0, got {value!r}")


class Strategy(Protocol):
    def opening(self, generation: Generation) -> tuple[str, str]:
        """The system prompt and the task."""

    async def carry_out(self, generation: Generation) -> Any: ...


@dataclass(frozen=True)
class CodeActStrategy:
    """The model writes Python that runs in a sandbox, with the agent as `self`."""

    config: CodeActConfig = field(default_factory=CodeActConfig)

    def opening(self, generation: Generation) -> tuple[str, str]:
        from ferrule.agents.prompt import for_code

        return for_code(generation, self.config)

    async def carry_out(self, generation: Generation) -> Any:
        from ferrule.agents.codeact import CodeAct

        return await CodeAct(generation, self.config).result()


@dataclass(frozen=True)
class PredictStrategy:
    """One structured reply, with no tools."""

    config: PredictConfig = field(default_factory=PredictConfig)

    def opening(self, generation: Generation) -> tuple[str, str]:
        from ferrule.agents.prompt import for_prediction

        return for_prediction(generation, self.config)

    async def carry_out(self, generation: Generation) -> Any:
        from ferrule.agents.predict import predict

        return await predict(generation, self.config)


def strategy(
    chosen: Strategy | type[Strategy] | None = None,
    /,
    *,
    llm: LLMClient | str | Callable[[Any], LLMClient] | None = None,
) -> Callable[[F], F]:
    """Choose a generation method's strategy, its model, or both. `llm` may be `lambda self: ...`."""
    if isinstance(chosen, type):
        chosen = chosen()
    if chosen is not None and not hasattr(chosen, "carry_out"):
        raise ConfigError(
            f"@strategy takes a strategy, as in @strategy(PredictStrategy()), got {chosen!r:.60}"
        )

    def mark(function: F) -> F:
        vars(function).update({STRATEGY: chosen, MODEL: llm})
        return function

    return mark
