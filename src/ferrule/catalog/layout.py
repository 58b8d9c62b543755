"""What a class declares: its methods, its fields and its marks. Worked out once per class."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import sys
import types
import typing
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal
from weakref import WeakKeyDictionary

from ferrule.catalog import hints, marks
from ferrule.catalog.assignments import CONSTRUCTORS, assignments_in
from ferrule.core.records import is_model

Mode = Literal["sync", "async", "stream"]

PROPERTIES = (property, functools.cached_property)
_FUNCTIONS = (
    types.FunctionType,
    types.MethodType,
    types.BuiltinFunctionType,
    types.MethodDescriptorType,
    types.ClassMethodDescriptorType,
    staticmethod,
    classmethod,
    functools.partial,
    functools.partialmethod,
    functools.singledispatchmethod,
)
_FRAMEWORKS = frozenset({"pydantic", "pydantic_settings", "typing", "abc", "enum"})


@dataclass(frozen=True, slots=True, kw_only=True)
class Field:
    """A field or property. It never holds the value."""

    name: str
    annotation: Any = Any
    """The declared type, which an assignment must fit."""
    inferred: Any = Any
    """The declared type, or else a guess from the constructor that is good enough to show."""
    is_property: bool = False
    settable: bool = True
    description: str = ""


@dataclass(eq=False)
class Layout:
    """Hidden members are listed too, since one instance may reveal them."""

    stamp: list[int]
    methods: dict[str, Mode] = field(default_factory=dict)
    fields: dict[str, Field] = field(default_factory=dict)
    hidden: frozenset[str] = frozenset()
    unsaved: frozenset[str] = frozenset()
    frozen: bool = False


_layouts: WeakKeyDictionary[type, Layout] = WeakKeyDictionary()


def layout_of(cls: type) -> Layout:
    # The stamp notices members that were added to a class after its first use.
    stamp = [len(base.__dict__) for base in cls.__mro__]
    layout = _layouts.get(cls)
    if layout is None or layout.stamp != stamp:
        layout = _layouts[cls] = _Reader(cls, stamp).read()
    return layout


def class_attribute(cls: type, name: str) -> Any:
    """The attribute as its class holds it, with no descriptor run."""
    for base in cls.__mro__:
        if name in base.__dict__:
            return base.__dict__[name]
    return None


def is_function(value: Any) -> bool:
    if isinstance(value, _FUNCTIONS):
        return True
    # What `functools.cache` and its like leave, and functions compiled by Cython.
    wraps = (
        callable(value) and not isinstance(value, type) and "__wrapped__" in getattr(value, "__dict__", ())
    )
    return wraps or (callable(value) and inspect.ismethoddescriptor(value))


def mode_of(function: Any) -> Mode:
    function = marks.function_under(function)
    while isinstance(function, functools.partialmethod | functools.partial):
        function = function.func
    if inspect.iscoroutinefunction(function):
        return "async"
    if inspect.isasyncgenfunction(function):
        return "stream"
    # A plain decorator around an async function hands back its coroutine.
    original = hints.original_of(function)
    return "async" if original is not function and inspect.iscoroutinefunction(original) else "sync"


def is_framework(cls: type) -> bool:
    """Whether the class is machinery to inherit from, whose members are nobody's tools."""
    return cls is object or str(cls.__module__).partition(".")[0] in _FRAMEWORKS


def is_standard(cls: type) -> bool:
    package = str(cls.__module__).partition(".")[0]
    if package == "builtins":
        # A class that `exec` made with bare globals claims this module too.
        return not any(isinstance(member, types.FunctionType) for member in vars(cls).values())
    return package in sys.stdlib_module_names


def hiding_in(annotation: Any) -> bool | None:
    """True if the annotation hides its field, False if it reveals it, and None if it says neither."""
    for note in reversed(hints.notes_on(annotation)):
        if note is marks.hidden or isinstance(note, marks.Spec):
            return note.hidden if isinstance(note, marks.Spec) else True
    return None


class _Reader:
    def __init__(self, cls: type, stamp: list[int]) -> None:
        self._cls = cls
        self._layout = Layout(stamp, frozen=_is_frozen(cls))
        self._hidden: dict[str, bool] = {}
        self._unsaved: set[str] = set()

    def read(self) -> Layout:
        for base in reversed(self._cls.__mro__):
            if not is_framework(base):
                self._read_class(base)
        layout = self._layout
        if is_model(self._cls):
            self._read_model(self._cls)
        layout.methods = {name: mode for name, mode in layout.methods.items() if name[:1] != "_"}
        layout.fields = {name: each for name, each in layout.fields.items() if name[:1] != "_"}
        layout.hidden = frozenset(name for name, hide in self._hidden.items() if hide and name[:1] != "_")
        layout.unsaved = frozenset(self._unsaved)
        return layout

    def _read_class(self, base: type) -> None:
        listed = vars(base).get(marks.HIDDEN_NAMES, ())
        self._hidden.update(dict.fromkeys([listed] if isinstance(listed, str) else listed, True))
        for name, annotation in hints.class_annotations(base).items():
            if not isinstance(annotation, dataclasses.InitVar):
                self._declare(name, annotation)
        for name, member in list(vars(base).items()):
            if name[:1] != "_":
                self._read_member(name, member)
        for name, function in _own_functions(base):
            for found in assignments_in(function, constructor=name in CONSTRUCTORS):
                if found.declared:
                    self._declare(found.name, found.annotation)
                elif found.name not in self._layout.methods:
                    self._infer(found.name, found.annotation)

    def _read_member(self, name: str, member: Any) -> None:
        layout = self._layout
        if isinstance(member, (*PROPERTIES, type)) or is_function(member):
            hide = marks.mark_of(member, marks.IS_HIDDEN)
            if hide is not None:
                self._hidden[name] = hide
        if is_function(member):
            layout.fields.pop(name, None)
            layout.methods[name] = mode_of(member)
            return
        layout.methods.pop(name, None)
        if isinstance(member, PROPERTIES):
            self._read_property(name, member)
        elif not isinstance(member, type):
            known = layout.fields.get(name)
            if known is None or known.is_property:
                layout.fields[name] = Field(name=name, settable=not layout.frozen)

    def _read_property(self, name: str, member: Any) -> None:
        getter = hints.original_of(marks.function_under(member))
        written = hints.written_signature(getter).return_annotation if inspect.isfunction(getter) else Any
        self._declare(name, hints.resolve(written, getter))
        self._layout.fields[name] = dataclasses.replace(
            self._layout.fields[name],
            is_property=True,
            settable=getattr(member, "fset", None) is not None,
            description=inspect.cleandoc(member.__doc__ or ""),
        )

    def _declare(self, name: str, annotation: Any) -> None:
        self._note(name, annotation)
        fixed = hints.has_note(annotation, typing.Final) or hints.has_note(annotation, typing.ClassVar)
        plain = hints.unqualified(annotation)
        self._layout.fields[name] = Field(
            name=name, annotation=plain, inferred=plain, settable=not (fixed or self._layout.frozen)
        )

    def _infer(self, name: str, annotation: Any) -> None:
        self._note(name, annotation)
        known = self._layout.fields.get(name) or Field(name=name, settable=not self._layout.frozen)
        if known.annotation is Any and not known.is_property:
            inferred = known.inferred if annotation is Any else annotation
            self._layout.fields[name] = dataclasses.replace(known, inferred=inferred)

    def _note(self, name: str, annotation: Any) -> None:
        if (hide := hiding_in(annotation)) is not None:
            self._hidden[name] = hide
        if hints.has_note(annotation, marks.nosnapshot):
            self._unsaved.add(name)

    def _read_model(self, model: Any) -> None:
        layout, decorators = self._layout, model.__pydantic_decorators__
        machinery = {"model_config", "model_post_init"}
        for kind in ("field_validators", "model_validators", "field_serializers", "model_serializers"):
            machinery.update(getattr(decorators, kind))
        for name in machinery:
            layout.methods.pop(name, None)
            layout.fields.pop(name, None)
        for name, info in model.__pydantic_fields__.items():
            # pydantic has filled in type parameters, and has seen the names around a local class.
            annotation = hints.resolve(info.rebuild_annotation(), model)
            self._note(name, annotation)
            layout.fields[name] = Field(
                name=name,
                annotation=annotation,
                inferred=annotation,
                settable=not (layout.frozen or info.frozen),
                description=info.description or "",
            )


def _own_functions(cls: type) -> Iterator[tuple[str, types.FunctionType]]:
    if is_standard(cls):
        return
    for name, member in list(vars(cls).items()):
        if isinstance(member, types.FunctionType):
            function = hints.original_of(member)
            if isinstance(function, types.FunctionType):
                yield name, function


def _is_frozen(cls: Any) -> bool:
    if is_model(cls):
        return bool(cls.model_config.get("frozen"))
    return issubclass(cls, tuple) or getattr(getattr(cls, "__dataclass_params__", None), "frozen", False)
