"""Writes one page of stubs: the subjects, then the types and tools that they mention, each once."""

from __future__ import annotations

import dataclasses
import inspect
import sys
import warnings
from collections.abc import Collection, Iterable
from enum import Enum
from inspect import Parameter
from types import MethodType, ModuleType
from typing import Any, get_origin

from ferrule.catalog import hints, stubs
from ferrule.catalog.layout import Field, is_framework, is_function, is_standard
from ferrule.catalog.marks import unwrap
from ferrule.catalog.members import View
from ferrule.catalog.nesting import held_value, is_tool_class, method_signature
from ferrule.catalog.python import function_operation, inherited_description
from ferrule.catalog.reach import classes_named, is_data_type, is_required_key, is_typed_dict
from ferrule.catalog.schema_stubs import SchemaTypes
from ferrule.catalog.signature import FunctionSignature
from ferrule.core.operation import Operation
from ferrule.core.records import is_model

DEFAULT_DEPTH = 3
MAX_NESTED_METHODS = 40
MAX_MENTIONED_CHARS = 20_000

_warned: set[tuple[str, str]] = set()


class Page:
    def __init__(
        self, *, concise: bool, depth: int, docstring: bool = True, records_as_data: bool = False
    ) -> None:
        self._records_as_data = records_as_data
        self._concise, self._depth, self._docstring = concise, depth, docstring
        self._schemas = SchemaTypes()
        self._pending: list[tuple[Any, int, str]] = []
        self._level = 0
        self._home = {"ferrule"}

    def render(self, subjects: Iterable[Any]) -> str:
        self._pending = [(unwrap(each), 0, "self") for each in subjects]
        self._home.update(_package(_class_behind(each)) for each, _, _ in self._pending)
        parts: dict[str, None] = {}
        mentioned = 0
        seen: dict[int, Any] = {}
        for subject, level, path in self._pending:
            if id(subject) in seen or level > self._depth:
                continue
            seen.update({id(subject): subject, id(type(subject)): subject})
            self._level = level
            if mentioned > MAX_MENTIONED_CHARS:
                parts["# More types and tools are left out; doc() describes each of them."] = None
                break
            text = self._subject(subject, path)
            parts[text] = None
            mentioned += len(text) if level else 0
        classes = self._schemas.classes() if self._depth else ()
        return "\n\n".join(filter(None, [*parts, *classes]))

    def _subject(self, subject: Any, path: str) -> str:
        if isinstance(subject, Operation):
            return self._operation(subject.name, subject, own=False)
        if not isinstance(subject, type) and hasattr(type(subject), "__ferrule_doc__"):
            text = str(subject.__ferrule_doc__())
            return f"# {path}\n{text}" if self._level else text
        if not isinstance(subject, type) and hasattr(type(subject), "__ferrule_guide__"):
            return "" if self._level else self._guide(subject, path)  # a skill is read only on demand
        if is_function(subject):
            name = getattr(hints.original_of(subject), "__name__", "function")
            if isinstance(subject, MethodType):
                name = getattr(subject, "__name__", name)
            standing_for = getattr(subject, "__ferrule_operation__", None)
            return self._operation(name, standing_for or function_operation(subject, name), own=False)
        if get_origin(subject) is not None:
            self._mention(subject)
            return stubs.type_text(subject)
        view = View(subject)
        if issubclass(view.cls, Enum):
            lines = [f"{name} = {each.value!r}" for name, each in view.cls.__members__.items()]
            return stubs.block(f"class {view.cls.__name__}(Enum)", [*self._heading(view), *lines])
        if is_typed_dict(view.cls):
            return self._typed_dict(view)
        return self._object(view, path)

    def _guide(self, skill: Any, path: str) -> str:
        text, api = skill.__ferrule_guide__()
        text = stubs.summary(text) if self._concise else text
        if api is None:
            return str(text)
        stub = self._object(View(api), path) if api is skill else self._subject(api, path)
        return f"{text}\n\n{stub}".lstrip()

    def _mention(self, annotation: Any) -> None:
        for cls in classes_named(annotation):
            if is_data_type(cls) or (is_tool_class(cls) and not self._is_bulky(View(cls))):
                self._pending.append((cls, self._level + 1, ""))

    def _is_bulky(self, view: View) -> bool:
        """Whether it would fill the page with methods that nobody asked about, as a library's client does."""
        return _is_library(view.cls, self._home) or len(view.methods()) > MAX_NESTED_METHODS

    def _heading(self, view: View) -> list[str]:
        if not self._level and not self._docstring:
            return []
        return stubs.docstring_lines(description_of(view), self._concise)

    def _typed_dict(self, view: View) -> str:
        lines = self._heading(view)
        for name, annotation in hints.class_annotations(view.cls).items():
            self._mention(annotation)
            text = stubs.type_text(hints.unqualified(annotation))
            text = text if is_required_key(view.cls, name, annotation) else f"NotRequired[{text}]"
            lines.append(_commented(f"{name}: {text}", stubs.remark_on(annotation)))
        return stubs.block(f"class {view.cls.__name__}(TypedDict)", lines)

    def _object(self, view: View, path: str) -> str:
        # A record that is only mentioned reaches its reader as data, without its behaviour.
        mentioned = self._level > 0 or (self._records_as_data and view.obj is view.cls)
        as_data = mentioned and is_data_type(view.cls) and not is_tool_class(view.cls)
        fields = [each for each in view.fields().values() if not (as_data and each.is_property)]
        methods = {} if as_data else view.methods()
        lines = self._heading(view)
        if isinstance(view.obj, ModuleType):
            exported = getattr(view.obj, "__all__", methods)
            fields, methods = [], {name: mode for name, mode in methods.items() if name in exported}
        if self._level and methods and self._is_bulky(view):
            lines = stubs.docstring_lines(description_of(view), concise=True)
            lines.append(f'# search_tools("words") finds its methods, and doc({path}) lists them all.')
        else:
            lines.extend(self._field(view, each, path) for each in fields)
            supplied = view.supplied()
            for name in methods:
                if name in supplied:
                    lines.append(self._operation(name, supplied[name], own=True))
                elif is_documented(view, name):
                    signature = method_signature(view, name)
                    text = signature.description or inherited_description(view.cls, name)
                    lines.append(self._function(name, signature, text, own=True))
        name = view.obj.__name__ if isinstance(view.obj, ModuleType) else view.cls.__name__
        return stubs.block(f"class {name}", lines)

    def _field(self, view: View, field: Field, path: str) -> str:
        value = None if field.is_property else held_value(view, field.name)
        annotation = shown_type(view, field)
        if value is not None and is_tool_class(type(value)):
            self._pending.append((value, self._level + 1, f"{path or 'self'}.{field.name}"))
        self._mention(annotation)
        default = _default_of(view.cls, field.name)
        if default is not Parameter.empty and view.obj is not view.cls:
            default = Ellipsis  # on an instance, the default may well be the value
        text = f"{field.name}: {stubs.type_text(annotation)}"
        text += stubs.default_text(field.name, annotation, default)
        access = "read-only" if field.is_property and not field.settable else ""
        return _commented(text, stubs.remark_on(annotation, stubs.summary(field.description), access))

    def _operation(self, name: str, operation: Operation, own: bool) -> str:
        signature = operation.signature
        if isinstance(signature, FunctionSignature):
            return self._function(name, signature, operation.description, own)
        parameters, remarks = self._schemas.parameters(signature.input_schema)
        output = signature.output_schema
        returns = f" -> {self._schemas.text(output, output, f'{name} result')}" if output else ""
        return self._def(
            operation.mode, name, ["self"] * own + parameters, returns, operation.description, remarks
        )

    def _function(self, name: str, signature: FunctionSignature, description: str, own: bool) -> str:
        for annotation in (*(each.annotation for each in signature.parameters.values()), signature.returns):
            self._mention(annotation)
        parameters = ["self"] * own + stubs.parameters_text(signature)
        remarks = stubs.parameter_remarks(signature)
        return self._def(
            signature.mode, name, parameters, stubs.returns_text(signature), description, remarks
        )

    def _def(
        self, mode: str, name: str, parameters: list[str], returns: str, text: str, remarks: list[str]
    ) -> str:
        head = f"{'def' if mode == 'sync' else 'async def'} {name}({', '.join(parameters)}){returns}"
        text = "\n\n".join(filter(None, [text, "" if self._concise else "\n".join(remarks)]))
        return stubs.block(head, stubs.docstring_lines(text, self._concise))


def _class_behind(subject: Any) -> Any:
    """Whatever has the `__module__` that the subject was written in."""
    if isinstance(subject, Operation):
        subject = subject.handler
    subject = hints.original_of(subject) if is_function(subject) else subject
    return subject if isinstance(subject, type) or inspect.isfunction(subject) else type(subject)


def _commented(line: str, remark: str) -> str:
    return f"{line}  # {remark}" if remark else line


def shown_type(view: View, field: Field) -> Any:
    """What the class says where it can, so that the page stays the same while values change."""
    if field.inferred is not Any or field.is_property:
        return field.inferred
    value = held_value(view, field.name)
    return Any if value is None else type(value)


def _package(cls: type) -> str:
    return str(cls.__module__).partition(".")[0]


def _is_library(cls: type, home: Collection[str]) -> bool:
    """Whether it belongs to an installed package other than those in `home`."""
    file = str(getattr(sys.modules.get(cls.__module__), "__file__", ""))
    return _package(cls) not in home and ("site-packages" in file or "dist-packages" in file)


def description_of(view: View) -> str:
    """The docstring of the object's class, or of the nearest base that its author wrote."""
    if isinstance(view.obj, ModuleType):
        return inspect.cleandoc(view.obj.__doc__ or "")
    for base in view.cls.__mro__:
        foreign = is_framework(base) or is_standard(base) or base.__module__.startswith("ferrule.")
        foreign = foreign or _is_library(base, [_package(view.cls)])
        text = vars(base).get("__doc__")
        # Dataclasses and named tuples make up a docstring that lists every field with its default.
        if isinstance(text, str) and not text.startswith(f"{base.__name__}("):
            return inspect.cleandoc(text) if base is view.cls or not foreign else ""
    return ""


def is_documented(view: View, name: str) -> bool:
    """A function attribute with no hints says nothing of use, so it is left out, with one warning."""
    held = view.own.get(name)
    bare = name not in view.layout.methods and inspect.isfunction(held)
    if not bare and getattr(inspect.getattr_static(view.cls, name, None), "__name__", "") != "<lambda>":
        return True
    if isinstance(view.obj, ModuleType) or method_signature(view, name).has_hints:
        return True
    key = (f"{view.cls.__module__}.{view.cls.__qualname__}", name)
    if key not in _warned:
        _warned.add(key)
        warnings.warn(
            f"{view.cls.__name__}.{name} is a function with no type hints, so models are not told about it; "
            "give it hints, or start its name with an underscore",
            stacklevel=2,
        )
    return False


def _default_of(cls: Any, name: str) -> Any:
    if is_model(cls):
        return cls.__pydantic_fields__.get(name, Parameter.empty)
    if field := getattr(cls, "__dataclass_fields__", {}).get(name):
        if field.default is not dataclasses.MISSING:
            return field.default
        return Parameter.empty if field.default_factory is dataclasses.MISSING else Ellipsis
    return getattr(cls, "_field_defaults", {}).get(name, Parameter.empty)
