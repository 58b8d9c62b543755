"""Reads annotations, postponed or not. A name that cannot be found never stops the reading."""

from __future__ import annotations

import functools
import inspect
import re
import sys
import types
import typing
from collections.abc import Iterator
from typing import Annotated, Any, get_args, get_origin

from ferrule.catalog import marks, scopes

_QUALIFIERS = (typing.ClassVar, typing.Final, typing.Required, typing.NotRequired)
_MARKS = {"hidden": marks.hidden, "nosnapshot": marks.nosnapshot}
_MAX_MISSING_NAMES = 100


class Unresolved(type):
    """Stands for a name that does not exist at run time. It accepts any value."""

    def __getattr__(cls, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return unresolved(f"{cls.__name__}.{name}")

    def __getitem__(cls, _: Any) -> Any:
        return cls

    def __get_pydantic_core_schema__(cls, source: Any, handler: Any) -> Any:
        return {"type": "any"}


def unresolved(name: str) -> Any:
    return Unresolved(name, (), {})


def resolve(annotation: Any, subject: Any) -> Any:
    """Evaluate an annotation that was written in `subject`, a function or class."""
    if annotation is inspect.Parameter.empty:
        return Any
    if annotation is None:
        return type(None)
    if not any(isinstance(part, str | typing.ForwardRef) for part in parts(annotation)):
        return annotation
    names, module = scopes.locals_of(subject), scopes.globals_of(subject)
    # As a class's annotation, it may be a ClassVar or Final.
    holder = type("Holder", (), {"__annotations__": {"it": annotation}})
    for _ in range(_MAX_MISSING_NAMES):
        try:
            return typing.get_type_hints(holder, module, names, include_extras=True)["it"]
        except NameError as error:
            if not error.name or error.name in names:
                break
            names[error.name] = find_name(subject, error.name)
        except Exception:
            break
    # A field stays hidden even if the rest of its annotation is beyond reading.
    text = annotation if isinstance(annotation, str) else repr(annotation)
    kept = [mark for name, mark in _MARKS.items() if re.search(rf"\b{name}\b", text)]
    return Annotated[(unresolved(text), *kept)] if kept else unresolved(text)


def find_name(subject: Any, name: str) -> Any:
    """What a name that is missing from the module most likely means."""
    if name in _MARKS:
        return _MARKS[name]
    if found := scopes.local_class(subject, name):
        return found
    return getattr(typing, name) if name in typing.__all__ else unresolved(name)


def parts(annotation: Any) -> Iterator[Any]:
    """The annotation and all that it is made of, without `Literal` values or `Annotated` notes."""
    yield annotation
    origin = get_origin(annotation)
    if origin is Annotated:
        yield from parts(annotation.__origin__)
    elif origin is not typing.Literal:
        if origin is not None:
            yield origin
        for argument in annotation if isinstance(annotation, list) else get_args(annotation):
            yield from parts(argument)


def is_union(annotation: Any) -> bool:
    return get_origin(annotation) in (typing.Union, types.UnionType)


def notes_on(annotation: Any) -> list[Any]:
    """What `Annotated` says about the value as a whole, with any `ClassVar`, `Final` and the like."""
    origin = get_origin(annotation)
    if origin is Annotated:
        return [*notes_on(annotation.__origin__), *annotation.__metadata__]
    if origin in _QUALIFIERS:
        return [origin, *notes_on(get_args(annotation)[0])]
    if is_union(annotation):
        return [note for choice in get_args(annotation) for note in notes_on(choice)]
    if type(annotation).__name__ == "TypeAliasType" and not isinstance(annotation.__value__, str):
        return notes_on(annotation.__value__)
    return [annotation] if any(annotation is each for each in _QUALIFIERS) else []


def has_note(annotation: Any, wanted: Any) -> bool:
    return any(note is wanted for note in notes_on(annotation))


def unqualified(annotation: Any) -> Any:
    """The type inside `ClassVar`, `Final`, `Required` or `NotRequired`."""
    origin = get_origin(annotation)
    if origin in _QUALIFIERS:
        return unqualified(get_args(annotation)[0])
    if origin is Annotated and get_origin(annotation.__origin__) in _QUALIFIERS:
        return Annotated[(unqualified(annotation.__origin__), *annotation.__metadata__)]
    return Any if any(annotation is each for each in _QUALIFIERS) else annotation


def class_annotations(cls: type) -> dict[str, Any]:
    """The resolved annotations that this very class declares."""
    return {name: resolve(written, cls) for name, written in _written(cls).items()}


def original_of(function: Any) -> Any:
    """The function that the user wrote, under any wrappers."""
    while True:
        if isinstance(function, functools.partial | functools.partialmethod):
            function = function.func
        elif isinstance(function, types.MethodType):
            function = function.__func__
        elif isinstance(function, type) or not callable(function):
            return function
        elif inner := _wrapped_by(function):
            function = inner
        elif not inspect.isroutine(function):
            function = type(function).__call__
        else:
            return function


def _wrapped_by(function: Any) -> Any:
    notes = getattr(function, "__dict__", {})
    inner = notes.get("__ferrule_original__") or notes.get("__wrapped__")
    return None if inner is function else inner


if sys.version_info >= (3, 14):
    import annotationlib

    def _written(cls: type) -> dict[str, Any]:
        return annotationlib.get_annotations(cls, format=annotationlib.Format.FORWARDREF)

    def written_signature(function: Any) -> inspect.Signature:
        return inspect.signature(function, annotation_format=annotationlib.Format.FORWARDREF)

else:

    def _written(cls: type) -> dict[str, Any]:
        written = vars(cls).get("__annotations__")
        return written if isinstance(written, dict) else {}

    def written_signature(function: Any) -> inspect.Signature:
        return inspect.signature(function)
