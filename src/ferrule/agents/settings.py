"""An agent's settings. Those of an instance beat its class's, which beat those of the base classes."""

from __future__ import annotations

from dataclasses import dataclass, field, fields, replace
from typing import TYPE_CHECKING, Any, Literal

from ferrule.core.errors import ConfigError

if TYPE_CHECKING:
    from ferrule.agents.window.query import EventQuery


@dataclass(frozen=True, kw_only=True)
class TruncationConfig:
    max_block_chars: int = 20_000
    max_context_tokens: int | None = None
    """For all context blocks together. The longest are cut first."""
    max_event_tokens: int | None = None
    """For the history, which is summarised beyond it."""
    max_stdout_chars: int = 50_000
    max_stderr_chars: int = 2_000
    max_preview_chars: int = 4_000
    max_tools_chars: int = 4_000
    """For the agent's methods in the system prompt, which has an index of them beyond it."""

    def __post_init__(self) -> None:
        check_positive(self)


@dataclass(frozen=True, kw_only=True)
class ExecutionConfig:
    max_nesting_depth: int = 10

    def __post_init__(self) -> None:
        check_positive(self)


@dataclass(frozen=True, kw_only=True)
class RenderConfig:
    block_format: Literal["xml", "markdown"] = "xml"

    def __post_init__(self) -> None:
        if self.block_format not in ("xml", "markdown"):
            raise ConfigError(
                f"RenderConfig: block_format must be xml or markdown, got {self.block_format!r}"
            )


@dataclass(frozen=True, kw_only=True)
class Settings:
    truncation: TruncationConfig = field(default_factory=TruncationConfig)
    execution: ExecutionConfig = field(default_factory=ExecutionConfig)
    render_config: RenderConfig = field(default_factory=RenderConfig)
    event_query: EventQuery | None = None

    def under(self, **given: Any) -> Settings:
        """These, with what is given laid over them field by field. A field at its default is not given."""
        changes = {}
        for name, value in given.items():
            if value is not None and name == "event_query":
                from ferrule.agents.window.query import EventQuery

                changes[name] = expect(name, value, EventQuery)
            elif value is not None:
                below = getattr(self, name)
                own, usual = vars(expect(name, value, type(below))), vars(type(below)())
                changes[name] = replace(below, **{key: own[key] for key in usual if own[key] != usual[key]})
        return replace(self, **changes) if changes else self


def expect(name: str, value: Any, cls: type) -> Any:
    if value is not None and not isinstance(value, cls):
        raise ConfigError(f"{name} must be a ferrule.{cls.__name__}, got {value!r:.60}")
    return value


def check_positive(config: Any, zero: tuple[str, ...] = ()) -> None:
    for each in fields(config):
        value, least = getattr(config, each.name), 0 if each.name in zero else 1
        if not (value is each.default or (type(value) is int and value >= least)):
            raise ConfigError(
                f"{type(config).__name__}: {each.name} must be a whole number, {least} or more, got {value!r}"
            )
