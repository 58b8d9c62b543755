"""Checks all the arguments of a Python function at once."""

from __future__ import annotations

import math
import typing
from collections.abc import Iterable, Mapping
from inspect import Parameter
from types import GenericAlias
from typing import Annotated, Any, NotRequired, get_args, get_origin

import typing_extensions
from pydantic import AllowInfNan, Field, ValidationError
from pydantic.fields import FieldInfo

from ferrule.catalog import hints, problems
from ferrule.catalog.reach import field_names_in, holds_secret, is_required_key
from ferrule.catalog.validator import UNBUILDABLE, Validator, checkable
from ferrule.core.errors import InvalidCall
from ferrule.core.records import is_record

_FURTHER = "**"
"""The field under which `**kwargs` are checked."""
_UNPACK = (typing.Unpack, typing_extensions.Unpack)


class Arguments:
    def __init__(self, parameters: Mapping[str, Parameter], function: Any) -> None:
        self._fields: dict[str, Any] = {}
        self._further: Any = None
        for parameter in parameters.values():
            self._add(parameter)
        try:
            self._validator = self._build(function)
        except UNBUILDABLE:
            # One parameter that pydantic cannot handle does not switch off the checks on the others.
            for name, parameter in parameters.items():
                if checkable(parameter.annotation, function) is Any:
                    self._add(parameters[name].replace(annotation=Any))
            self._validator = self._build(function)

    def _add(self, parameter: Parameter) -> None:
        name, annotation, default = parameter.name, parameter.annotation, parameter.default
        if parameter.kind is Parameter.VAR_KEYWORD and get_origin(annotation) in _UNPACK:
            (keys,) = get_args(annotation)
            for key, each in hints.class_annotations(keys).items():
                plain = hints.unqualified(each)
                self._fields[key] = plain if is_required_key(keys, key, each) else NotRequired[plain]
        elif parameter.kind is Parameter.VAR_KEYWORD:
            self._further = annotation
        elif parameter.kind is Parameter.VAR_POSITIONAL:
            self._fields[name] = Annotated[list[annotation], Field(default_factory=list)]  # type: ignore[valid-type]
        elif isinstance(default, FieldInfo):
            self._fields[name] = Annotated[annotation, default]
        elif default is Parameter.empty:
            self._fields[name] = annotation
        else:
            if default is None and annotation is not Any:
                annotation = _optional(annotation)
            elif annotation is float and isinstance(default, float) and not math.isfinite(default):
                annotation = Annotated[float, AllowInfNan()]
            self._fields[name] = Annotated[annotation, _default(default)]

    def _build(self, function: Any) -> Validator:
        make: Any = typing_extensions.TypedDict
        further = {} if self._further is None else {_FURTHER: GenericAlias(dict, (str, self._further))}
        return Validator(make("Arguments", self._fields | further), function)

    def validate(self, name: str, supplied: Mapping[str, Any]) -> dict[str, Any]:
        try:
            return self._checked(supplied)
        except ValidationError as error:
            errors = error.errors(include_url=False)
        for each in errors:
            if self._further is not None and each["loc"][:1] == (_FURTHER,):
                each["loc"] = each["loc"][1:]
        # Raised out here, so that pydantic's error, which holds the values, is not attached to it.
        text = problems.describe(errors, root="", is_secret=self._is_secret, known=self._known)
        raise InvalidCall(f"{name}: {text}")

    def _checked(self, supplied: Mapping[str, Any]) -> dict[str, Any]:
        if self._further is not None:
            further = {key: value for key, value in supplied.items() if key not in self._fields}
            supplied = {key: value for key, value in supplied.items() if key in self._fields}
            supplied[_FURTHER] = further
        final: dict[str, Any] = self._validator.validate(supplied, by_name=True)
        final.update(final.pop(_FURTHER, ()))
        return final

    def _is_secret(self, path: problems.Path) -> bool:
        return bool(path) and holds_secret(self._fields.get(str(path[0]), self._further))

    def _known(self, path: problems.Path) -> Iterable[str]:
        return field_names_in(self._fields.get(str(path[0]))) if path else self._fields

    def schema(self, docstring: str) -> dict[str, Any]:
        schema = self._validator.schema()
        schema.pop("title", None)
        if further := schema["properties"].pop(_FURTHER, None):
            schema["additionalProperties"] = further.get("additionalProperties", True)
            schema["required"].remove(_FURTHER)
        texts = _parameter_texts(docstring)
        for name, entry in schema["properties"].items():
            annotation = self._fields.get(name)
            if (
                problems.looks_secret(name)
                or holds_secret(annotation)
                or _is_not_finite(entry.get("default"))
            ):
                entry.pop("default", None)
            notes = [note for note in hints.notes_on(annotation) if isinstance(note, str)]
            if text := texts.get(name) or next(iter(notes), None):
                described = any(getattr(note, "description", None) for note in hints.notes_on(annotation))
                entry["description"] = entry["description"] if described and "description" in entry else text
        return schema


def _optional(annotation: Any) -> Any:
    """`name: str = None` takes None, though its annotation does not say so."""
    if get_origin(annotation) is Annotated:
        return Annotated[(_optional(annotation.__origin__), *annotation.__metadata__)]
    return typing.Optional[annotation]  # noqa: UP045 (not every annotation supports `|`)


def _default(value: Any) -> Any:
    # pydantic copies whatever cannot be hashed, and reads `...` as no default at all.
    if value is Ellipsis or (value.__hash__ is None and not _is_data(value)):
        return Field(default_factory=lambda: value)
    return Field(default=value)


def _is_data(value: Any) -> bool:
    return isinstance(value, list | dict | set | bytearray | typing.MutableSequence) or is_record(type(value))


def _is_not_finite(value: Any) -> bool:
    return isinstance(value, float) and not math.isfinite(value)


def _parameter_texts(docstring: str) -> dict[str, str]:
    if "\n" not in docstring:
        return {}
    import docstring_parser

    try:
        # The parser dedents by the lines after the first, which would flatten a leading `Args:`.
        parsed = docstring_parser.parse(f"\n{docstring}")
    except (docstring_parser.ParseError, IndexError):
        return {}
    return {
        each.arg_name.lstrip("\\*"): " ".join(each.description.split())
        for each in parsed.params
        if each.description
    }
