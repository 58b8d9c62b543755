"""The `Agent` base class."""

from __future__ import annotations

import copy
import functools
import inspect
from collections.abc import Callable
from types import FunctionType
from typing import TYPE_CHECKING, Any, Self

from ferrule.agents.cascade import TAKES_LLM, client_for, model_for_call
from ferrule.catalog.generation import is_generation
from ferrule.core.errors import ConfigError
from ferrule.gate.governed import RAW, Governed, governed, is_wrapper

if TYPE_CHECKING:
    from ferrule.agents.history import History
    from ferrule.models.contract import LLMClient


class Agent(Governed):
    """Public methods are tools. An `async def` that ends in `...` is carried out by a model."""

    __ferrule_hidden__ = frozenset({"llm", "events"})
    _ferrule_llm: Any = None
    _ferrule_defaults: dict[str, Any] = {}

    def __init_subclass__(cls, llm: LLMClient | str | None = None, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if llm is not None:
            cls._ferrule_llm = llm
        annotations = inspect.get_annotations(cls)
        own = {
            name: value
            for name, value in vars(cls).items()
            if type(value) in (list, dict, set) and name in annotations
            if "ClassVar" not in str(annotations[name])
        }
        cls._ferrule_defaults = {n: v for n, v in cls._ferrule_defaults.items() if n not in vars(cls)} | own

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        agent = super().__new__(cls)
        # `notes: list[str] = []` declares a field, and runs must not share one list.
        vars(agent).update({name: copy.copy(value) for name, value in cls._ferrule_defaults.items()})
        return agent

    def __init__(self, llm: LLMClient | str | None = None) -> None:
        if llm is not None:
            self.llm = llm

    @property
    def llm(self) -> Any:
        """The agent's own model, if it or its class names one."""
        return None if self._ferrule_llm is None else client_for(self._ferrule_llm)

    @llm.setter
    def llm(self, chosen: LLMClient | str | None) -> None:
        self._ferrule_llm = chosen if chosen is None or isinstance(chosen, str) else client_for(chosen)

    @property
    def events(self) -> History:
        """What has passed between this agent and its model."""
        if "_ferrule_history" not in vars(self):
            from ferrule.agents.history import History

            vars(self).setdefault("_ferrule_history", History())
        history: History = vars(self)["_ferrule_history"]
        return history

    def __ferrule_recall__(self, note: Any) -> None:
        self.events.recall(note)

    @classmethod
    def _ferrule_govern(cls, name: str, member: Any) -> Any:
        if isinstance(member, staticmethod | classmethod) and is_generation(member):
            raise ConfigError(f"{cls.__name__}.{name}: a generation method takes self; it cannot be static")
        if not isinstance(member, FunctionType) or not is_generation(member):
            return super()._ferrule_govern(name, member)
        if TAKES_LLM in vars(member):
            return member
        return _generation_method(member, name)


def _generation_method(member: FunctionType, name: str) -> Callable[..., Any]:
    original = inspect.unwrap(member)

    @functools.wraps(original)
    async def generate(self: Agent, /, *args: Any, **kwargs: Any) -> Any:
        from ferrule.agents.generation import generate

        return await generate(self, method, args, kwargs)

    raw = _inside_decorators(member, original, generate)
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


def _inside_decorators(member: Any, original: Any, generate: Callable[..., Any]) -> Any:
    """A user's decorator has closed over a function whose body is `...`. It is handed the real one."""
    layers, layer = [], member
    while layer is not original:
        if not is_wrapper(layer):
            layers.append(layer)
        layer = layer.__wrapped__
    if not layers:
        return generate
    for cell in getattr(layers[-1], "__closure__", None) or ():
        if cell.cell_contents is layers[-1].__wrapped__:
            cell.cell_contents = generate
            return layers[0]
    raise ConfigError(
        f"{original.__qualname__}: this decorator cannot wrap a generation method; "
        "put it on an ordinary method that calls this one"
    )
