"""What a Python function takes and gives. Each part is worked out on first use, once per function."""

from __future__ import annotations

import contextlib
import functools
import inspect
from collections import abc
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from inspect import Parameter
from types import FunctionType, MethodType
from typing import TYPE_CHECKING, Any, TypeVar, get_args, get_origin

from ferrule.catalog import hints
from ferrule.catalog.layout import Mode, mode_of
from ferrule.catalog.reach import holds_secret
from ferrule.core.errors import InvalidCall

if TYPE_CHECKING:
    from ferrule.catalog.arguments import Arguments

F = TypeVar("F")
Renaming = Callable[[dict[str, Any]], dict[str, Any]]

_CACHE = "__ferrule_signatures__"
_RENAMING = "__ferrule_renaming__"
_POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
_STREAMS = (abc.AsyncIterator, abc.AsyncIterable, abc.AsyncGenerator)
_ANYTHING = inspect.Signature(
    [Parameter("args", Parameter.VAR_POSITIONAL), Parameter("kwargs", Parameter.VAR_KEYWORD)]
)


def renamed_by(rename: Renaming) -> Callable[[F], F]:
    """For a function with several forms: policy and the approver then see each value under one name."""

    def mark(function: F) -> F:
        setattr(function, _RENAMING, rename)
        return function

    return mark


def signature_of(fn: Any, *, method: bool = False) -> FunctionSignature:
    """The signature of a callable. With `method`, a plain function is taken as if it were bound."""
    if isinstance(fn, MethodType):
        fn, method = fn.__func__, True
    if not isinstance(fn, FunctionType):
        return _foreign_signature(fn, method)
    # Kept on the function, so that both go together. `functools.wraps` copies it to other functions.
    cache: Any = fn.__dict__.get(_CACHE)
    if cache is None or cache[0] is not fn:
        cache = fn.__dict__[_CACHE] = (fn, {})
    if method not in cache[1]:
        cache[1][method] = FunctionSignature(fn, method)
    signature: FunctionSignature = cache[1][method]
    return signature


def _foreign_signature(fn: Any, method: bool) -> FunctionSignature:
    owner = getattr(fn, "__self__", None)
    if inspect.isbuiltin(fn) and inspect.ismethoddescriptor(
        unbound := getattr(type(owner), fn.__name__, None)
    ):
        return _shared_signature(unbound, True)
    with contextlib.suppress(TypeError):  # not hashable
        return _shared_signature(fn, method)
    return FunctionSignature(fn, method)


@functools.lru_cache(maxsize=512)
def _shared_signature(fn: Any, method: bool) -> FunctionSignature:
    return FunctionSignature(fn, method)


class FunctionSignature:
    """Arguments are one flat mapping: `*args` is a list under its name, and `**kwargs` are further keys."""

    def __init__(self, function: Any, method: bool) -> None:
        self._function, self._method = function, method
        self.original = hints.original_of(function)
        self.mode: Mode = mode_of(function)
        self.generates = getattr(function, "__ferrule_generation__", False) is True
        self._rename: Renaming | None = (
            vars(function).get(_RENAMING) if inspect.isfunction(function) else None
        )

    @cached_property
    def description(self) -> str:
        own = self._function.__doc__ if inspect.isroutine(self._function) else None
        written = self.original.__doc__ if own is None else own
        return inspect.cleandoc(written) if isinstance(written, str) else ""

    @cached_property
    def source(self) -> str:
        name = getattr(self.original, "__qualname__", type(self.original).__name__)
        code = getattr(self.original, "__code__", None)
        return f"{name} ({code.co_filename}:{code.co_firstlineno})" if code else name

    @cached_property
    def _written(self) -> inspect.Signature:
        try:
            written = hints.written_signature(self.original if self.generates else self._function)
        except (TypeError, ValueError):  # some functions written in C do not say
            return _ANYTHING
        parameters = list(written.parameters.values())
        if self._method and parameters and parameters[0].kind in _POSITIONAL:
            return written.replace(parameters=parameters[1:])
        return written

    @cached_property
    def parameters(self) -> dict[str, Parameter]:
        """With resolved annotations, and `Any` where there is none."""
        return {
            name: each.replace(annotation=hints.resolve(each.annotation, self.original))
            for name, each in self._written.parameters.items()
        }

    @cached_property
    def returns(self) -> Any:
        return hints.resolve(self._written.return_annotation, self.original)

    @cached_property
    def has_hints(self) -> bool:
        written = [
            self._written.return_annotation,
            *(p.annotation for p in self._written.parameters.values()),
        ]
        return any(each is not Parameter.empty for each in written)

    @cached_property
    def required_positional(self) -> int:
        return sum(self._written.parameters[name].default is Parameter.empty for name in self._positional)

    @cached_property
    def _positional(self) -> list[str]:
        return [name for name, each in self._written.parameters.items() if each.kind in _POSITIONAL]

    @cached_property
    def _rest(self) -> str | None:
        kinds = self._written.parameters.items()
        return next((name for name, each in kinds if each.kind is Parameter.VAR_POSITIONAL), None)

    @cached_property
    def _by_position(self) -> list[str]:
        """The parameters that cannot be passed by name. A decorator may need the others that way."""
        kinds = self._written.parameters
        return [n for n in self._positional if self._rest or kinds[n].kind is Parameter.POSITIONAL_ONLY]

    @cached_property
    def _arguments(self) -> Arguments:
        from ferrule.catalog.arguments import Arguments

        return Arguments(self.parameters, self.original)

    @cached_property
    def input_schema(self) -> dict[str, Any]:
        return self._arguments.schema(self.description)

    @cached_property
    def output_schema(self) -> dict[str, Any] | None:
        from ferrule.catalog.validator import output_schema

        returns = self.returns
        if self.mode == "stream" and get_origin(returns) in _STREAMS and get_args(returns):
            returns = list[get_args(returns)[0]]  # type: ignore[misc]
        return None if returns is Any else output_schema(returns, self.original)

    @cached_property
    def secret_parameters(self) -> frozenset[str]:
        return frozenset(name for name, each in self.parameters.items() if holds_secret(each.annotation))

    def bind(self, name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        named = self._named(name, args, kwargs)
        return self._rename(named) if self._rename else named

    def _named(self, name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        if not args:
            return dict(kwargs)
        named = dict(zip(self._positional, args, strict=False))
        if len(args) > len(named):
            if self._rest is None:
                most = f"{len(named)} positional argument{'s' * (len(named) != 1)}"
                listed = f" ({', '.join(named)})" if named else ""
                raise InvalidCall(f"{name}: takes {most}{listed}, got {len(args)}")
            named[self._rest] = list(args[len(named) :])
        for key, value in kwargs.items():
            if key in named:
                raise InvalidCall(f"{name}: {key} was given twice")
            named[key] = value
        return named

    def validate(self, name: str, supplied: Mapping[str, Any]) -> dict[str, Any]:
        if not supplied and not self._written.parameters:
            return {}
        return self._arguments.validate(name, supplied)

    def unbind(self, arguments: Mapping[str, Any]) -> tuple[Sequence[Any], Mapping[str, Any]]:
        if not self._by_position and self._rest is None:
            return (), arguments
        named = dict(arguments)
        args = [named.pop(name) for name in self._by_position]
        if self._rest:
            args.extend(named.pop(self._rest, ()))
        return args, named
