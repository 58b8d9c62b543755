"""The `Agent` base class."""

from __future__ import annotations

import copy
import functools
import inspect
import warnings
from collections import deque
from collections.abc import Callable, Mapping
from types import FunctionType
from typing import TYPE_CHECKING, Any, Self

from ferrule.agents.cascade import TAKES_LLM, client_for, model_for_call
from ferrule.agents.decorators import redecorated
from ferrule.agents.records import duplicate
from ferrule.agents.settings import ExecutionConfig, RenderConfig, Settings, TruncationConfig
from ferrule.agents.window.blocks import BLOCKS, ContextBlocks, as_data
from ferrule.catalog.generation import is_generation, warn_if_it_lacks_async
from ferrule.catalog.marks import RAW
from ferrule.core.errors import ConfigError
from ferrule.gate.governed import Governed, governed
from ferrule.skills.skill import Skill

if TYPE_CHECKING:
    from ferrule.agents.history import History
    from ferrule.agents.hooks import Hooks
    from ferrule.agents.strategies import Strategy
    from ferrule.agents.window.query import EventQuery
    from ferrule.models.contract import LLMClient

_NO_STORAGE = (
    "storage= is ignored: the journal records every run. Name one with "
    "`await ferrule.run(agent.method, ..., run_id=...)`, and the same id resumes it and restores the "
    "agent's fields. FERRULE_HOME or Runtime(home=) says where it is kept"
)


class Agent(Governed):
    """Public methods are tools. An `async def` that ends in `...` is carried out by a model."""

    __ferrule_hidden__ = frozenset({"llm", "events", "event_manager", "context"})
    _ferrule_llm: Any = None
    _ferrule_strategy: Strategy | None = None
    """For its generation methods that name none."""
    _ferrule_defaults: dict[str, Any] = {}
    _ferrule_blocks: dict[str, Any] = {}
    _ferrule_settings = Settings()
    _ferrule_skills: tuple[Skill, ...] = ()
    _ferrule_summarizers: tuple[Any, ...] = ()

    def __init_subclass__(
        cls,
        llm: LLMClient | str | None = None,
        *,
        truncation: TruncationConfig | None = None,
        execution: ExecutionConfig | None = None,
        render_config: RenderConfig | None = None,
        context: Mapping[str, Any] | None = None,
        event_query: EventQuery | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init_subclass__(**kwargs)
        if llm is not None:
            cls._ferrule_llm = llm
        cls._ferrule_settings = cls._ferrule_settings.under(
            truncation=truncation, execution=execution, render_config=render_config, event_query=event_query
        )
        if context is not None:
            cls._ferrule_blocks = cls._ferrule_blocks | as_data(context)
        cls._ferrule_defaults = _mutable_defaults(cls)
        held = {name: value for base in reversed(cls.__mro__) for name, value in vars(base).items()}
        cls._ferrule_skills = tuple(value for value in held.values() if issubclass(type(value), Skill))

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        agent = super().__new__(cls)
        # `notes: list[str] = []` declares a field, and runs must not share one list.
        vars(agent).update({name: duplicate(value) for name, value in cls._ferrule_defaults.items()})
        if cls._ferrule_blocks:
            vars(agent)[BLOCKS] = duplicate(cls._ferrule_blocks)
        for skill in cls._ferrule_skills:
            _exchange(agent, None, skill)
        return agent

    if not TYPE_CHECKING:

        def __setattr__(self, name: str, value: Any) -> None:
            _exchange(self, self.__dict__.get(name), value)
            super().__setattr__(name, value)

        def __delattr__(self, name: str) -> None:
            _exchange(self, self.__dict__.get(name), None)
            super().__delattr__(name)

    def __init__(
        self,
        llm: LLMClient | str | None = None,
        *,
        truncation: TruncationConfig | None = None,
        execution: ExecutionConfig | None = None,
        render_config: RenderConfig | None = None,
        context: Mapping[str, Any] | None = None,
        event_query: EventQuery | None = None,
        storage: object = None,
    ) -> None:
        if llm is not None:
            self.llm = llm
        settings = self._ferrule_settings.under(
            truncation=truncation, execution=execution, render_config=render_config, event_query=event_query
        )
        if settings is not self._ferrule_settings:
            vars(self)["_ferrule_settings"] = settings
        if context is not None:
            ContextBlocks(self).update(context)
        if storage is not None:
            warnings.warn(_NO_STORAGE, stacklevel=2)

    @property
    def context(self) -> ContextBlocks:
        """Notes that go with every request to the model."""
        return ContextBlocks(self)

    @context.setter
    def context(self, value: object) -> None:
        raise ConfigError(
            f"{type(self).__name__}.context holds the context blocks: set one with "
            'self.context["name"] = value, or give your own field another name'
        )

    @property
    def llm(self) -> Any:
        """The agent's own model, if it or its class names one."""
        return None if self._ferrule_llm is None else client_for(self._ferrule_llm)

    @llm.setter
    def llm(self, chosen: LLMClient | str | None) -> None:
        vars(self).pop("_ferrule_llm", None)
        if chosen is not None:
            vars(self)["_ferrule_llm"] = chosen if isinstance(chosen, str) else client_for(chosen)

    @property
    def events(self) -> History:
        """What has passed between this agent and its model."""
        if "_ferrule_history" not in vars(self):
            from ferrule.agents.history import History

            vars(self).setdefault("_ferrule_history", History())
        history: History = vars(self)["_ferrule_history"]
        return history

    @property
    def event_manager(self) -> Hooks:
        """Observes the agent's events, and wraps its steps in middleware."""
        from ferrule.agents.hooks import Hooks

        return Hooks(self)

    def __getstate__(self) -> Any:
        """A copy starts with the same history, and then has its own."""
        state: Any = super().__getstate__()
        own, slots = state if isinstance(state, tuple) else (state, None)
        if own and "_ferrule_history" in own:
            own = own | {"_ferrule_history": copy.copy(self.events)}
        if own and BLOCKS in own:
            own = own | {BLOCKS: duplicate(own[BLOCKS])}
        return (own, slots) if slots else own

    def __ferrule_recall__(self, note: Any) -> None:
        self.events.recall(note)

    @classmethod
    def _ferrule_govern(cls, name: str, member: Any) -> Any:
        if isinstance(member, staticmethod | classmethod) and is_generation(member):
            raise ConfigError(f"{cls.__name__}.{name}: a generation method takes self; it cannot be static")
        is_function = isinstance(member, FunctionType) or (
            callable(member) and hasattr(member, "__wrapped__")
        )
        if is_function and not name.startswith("_"):
            warn_if_it_lacks_async(member, f"{cls.__name__}.{name}")
        if not is_function or not is_generation(member):
            return super()._ferrule_govern(name, member)
        if hasattr(member, TAKES_LLM):
            return member
        return _generation_method(member, name)


def _exchange(agent: Agent, old: object, new: object) -> None:
    """A skill is told when a field of the agent starts or ceases to hold it."""
    if old is not new and (isinstance(old, Skill) or isinstance(new, Skill)):
        from ferrule.agents.skills.held import attach, detach

        if isinstance(old, Skill):
            detach(agent, old)
        if isinstance(new, Skill):
            attach(agent, new)


def _generation_method(member: FunctionType, name: str) -> Callable[..., Any]:
    original = inspect.unwrap(member)

    @functools.wraps(original)
    async def generate(self: Agent, /, *args: Any, **kwargs: Any) -> Any:
        from ferrule.agents.generation import generate

        return await generate(self, method, args, kwargs)

    raw = redecorated(member, original, generate)
    for function in (generate, raw):
        vars(function).update({k: v for k, v in vars(member).items() if k not in (RAW, "__wrapped__")})
        vars(function).update(__ferrule_generation__=True, __ferrule_original__=original)
    gated = governed(raw, name, takes_self=True)

    @functools.wraps(gated)
    async def method(*args: Any, **kwargs: Any) -> Any:
        with model_for_call(method, kwargs):
            return await gated(*args, **kwargs)

    code = original.__code__
    takes_llm = "llm" not in code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    vars(method).update({"__wrapped__": raw, TAKES_LLM: takes_llm})
    return method


def _mutable_defaults(cls: type) -> dict[str, Any]:
    annotations: dict[str, Any] = {}
    values: dict[str, Any] = {}
    for base in reversed(cls.__mro__):
        if base is not Agent:
            annotations |= inspect.get_annotations(base)
            values |= vars(base)
    return {
        name: values[name]
        for name, annotation in annotations.items()
        if isinstance(values.get(name), list | dict | set | deque) and "ClassVar" not in str(annotation)
    }
