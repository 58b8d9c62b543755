"""pydantic's validator and JSON Schema for one annotation, made fit for callers that cannot be trusted."""

from __future__ import annotations

import sys
import types
import warnings
from collections.abc import Callable
from decimal import Decimal
from typing import Any, Generic, Literal, NotRequired, Required, get_args

import typing_extensions
from pydantic import ConfigDict, PydanticUndefinedAnnotation, PydanticUserError, TypeAdapter
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import PydanticCustomError, PydanticKnownError, SchemaError, SchemaValidator, core_schema

from ferrule.catalog import hints, scopes
from ferrule.catalog.layout import layout_of
from ferrule.catalog.problems import CHOICE, looks_secret
from ferrule.catalog.reach import field_types, holds_secret, is_required_key, is_typed_dict, reachable
from ferrule.core.records import is_model

MAX_DECIMAL_EXPONENT = 1000
UNBUILDABLE = (PydanticUserError, PydanticUndefinedAnnotation, SchemaError, TypeError)

_CONFIG = ConfigDict(arbitrary_types_allowed=True, extra="forbid", defer_build=True)
_NOT_SCHEMAS = frozenset({"default", "metadata", "serialization", "expected", "members", "config"})
_NUMBER_ERRORS: dict[str, Any] = {"int": "int_type", "float": "float_type", "timedelta": "time_delta_type"}
# JSON has no such values, so even a strict model takes them as text or lists, as it does from JSON.
_NOT_IN_JSON = frozenset({"date", "datetime", "time", "timedelta", "uuid", "decimal", "enum", "tuple", "set"})
_TWIN = "__get_pydantic_core_schema__"


class Validator:
    def __init__(self, annotation: Any, subject: Any = None, *, quiet: bool = False) -> None:
        """`subject` is the function that the annotation belongs to. Raises one of `UNBUILDABLE`."""
        classes = reachable(annotation, with_hidden=True)
        for cls in classes:
            _prepare(cls)
        # Inside a tuple, a model or dataclass at the top may be given a config too.
        self._adapter: TypeAdapter[Any] = TypeAdapter(tuple[annotation], config=_CONFIG)
        names = scopes.locals_of(subject) | {cls.__name__: cls for cls in classes if _is_local(cls)}
        missing = [cls.__name__ for cls in classes if isinstance(cls, hints.Unresolved)]
        while True:
            try:
                self._adapter.rebuild(force=True, _types_namespace=names)
                break
            except PydanticUndefinedAnnotation as error:
                if error.name in names:
                    raise
                names[str(error.name)] = hints.find_name(subject, str(error.name))
        if missing and not quiet:
            listed = ", ".join(dict.fromkeys(missing))
            warn(
                subject,
                f"cannot find {listed} at run time, so any value passes; import it outside TYPE_CHECKING",
            )
        self._core = _unwrapped(self._adapter.core_schema)
        config = core_schema.CoreConfig(hide_input_in_errors=True)
        # A model's own validator would not have the changes that `_hardened` makes.
        validator = SchemaValidator(_hardened(self._core), config, _use_prebuilt=False)
        self.validate: Callable[..., Any] = validator.validate_python

    @classmethod
    def lenient(cls, annotation: Any, subject: Any = None) -> Validator:
        """Accepts anything, with a warning, if the annotation is beyond pydantic."""
        return cls(checkable(annotation, subject), subject)

    def schema(self, mode: Literal["validation", "serialization"] = "validation") -> dict[str, Any]:
        return _Schemas().generate(self._core, mode)


def output_schema(annotation: Any, subject: Any) -> dict[str, Any] | None:
    """A tool's result is described and never checked, so what cannot be described needs no warning."""
    try:
        return Validator(annotation, subject, quiet=True).schema("serialization") or None
    except UNBUILDABLE:
        return None


def checkable(annotation: Any, subject: Any) -> Any:
    try:
        Validator(annotation, subject, quiet=True)
    except UNBUILDABLE as error:
        warn(subject, f"cannot check {annotation}, so any value passes: {str(error).splitlines()[0]}")
        return Any
    return annotation


def warn(subject: Any, message: str) -> None:
    code = getattr(subject, "__code__", None)
    if code is None:
        warnings.warn(message, stacklevel=2)
    else:
        text = f"{subject.__qualname__}: {message}"
        warnings.warn_explicit(text, UserWarning, code.co_filename, code.co_firstlineno, registry=_warned)


_warned: dict[Any, Any] = {}


def _is_local(cls: type) -> bool:
    return isinstance(cls, hints.Unresolved) or scopes.globals_of(cls).get(cls.__name__) is not cls


def _unwrapped(schema: Any) -> Any:
    if schema["type"] == "definitions":
        return {**schema, "schema": _unwrapped(schema["schema"])}
    return schema["items_schema"][0]


def _prepare(cls: Any) -> None:
    """Teach pydantic the classes that it would refuse."""
    if _TWIN in vars(cls):
        return
    if is_typed_dict(cls) and type(cls).__module__ == "typing" and sys.version_info < (3, 12):
        _give_twin(cls)
    elif is_model(cls) and not cls.__pydantic_complete__:
        names = {each.__name__: each for each in reachable(cls, with_hidden=True)}
        cls.model_rebuild(raise_errors=False, _types_namespace=scopes.locals_of(cls) | names)


def _give_twin(cls: Any) -> None:
    """Before Python 3.12 pydantic takes only the TypedDict of `typing_extensions`, so it is shown a copy."""
    declared = hints.class_annotations(cls)
    fields = {}
    for name, annotation in field_types(cls).items():
        fields[name] = (Required if is_required_key(cls, name, declared[name]) else NotRequired)[annotation]
    body = {"__annotations__": fields, "__module__": cls.__module__, "__doc__": cls.__doc__}
    parameters = getattr(cls, "__parameters__", ())
    generic: Any = Generic
    bases = (typing_extensions.TypedDict, *([generic[parameters]] if parameters else []))
    twin: Any = types.new_class(cls.__name__, bases, exec_body=lambda names: names.update(body))

    def schema(source: Any, handler: Any) -> Any:
        return handler.generate_schema(twin[get_args(source)] if get_args(source) else twin)

    setattr(cls, _TWIN, staticmethod(schema))


def _hardened(node: Any) -> Any:
    """A copy of a core schema that refuses True as a number, NaN, infinity and absurd decimals."""
    if isinstance(node, list | tuple):
        return type(node)(_hardened(item) for item in node)
    if not isinstance(node, dict):
        return node
    kind = node.get("type")
    if not isinstance(kind, str):  # fields by their names
        return {key: _hardened(item) for key, item in node.items()}
    schema: Any = {key: item if key in _NOT_SCHEMAS else _hardened(item) for key, item in node.items()}
    if kind in _NOT_IN_JSON:
        schema["strict"] = False
    if kind == "dataclass" and "generic_origin" in schema:
        schema["revalidate_instances"] = "always"  # any `Box` is an instance of `Box[int]`
    if kind == "union":
        choices = [each[0] if isinstance(each, tuple) else each for each in schema["choices"]]
        schema["choices"] = [(each, f"{CHOICE}{index}") for index, each in enumerate(choices)]
    elif kind in ("model", "dataclass") and (keys := _hidden_keys(schema["cls"])):
        return core_schema.no_info_before_validator_function(
            _without(keys), schema, ref=schema.pop("ref", None)
        )
    elif kind == "generator":
        # It would be checked only as it is consumed, after the call was recorded and approved.
        schema["type"] = "list"
    elif kind == "decimal":
        return core_schema.no_info_after_validator_function(_modest, schema, ref=schema.pop("ref", None))
    elif kind in _NUMBER_ERRORS:
        if kind == "float":
            schema.setdefault("allow_inf_nan", False)
        check = _not_boolean(_NUMBER_ERRORS[kind])
        return core_schema.no_info_before_validator_function(check, schema, ref=schema.pop("ref", None))
    return schema


class Vouched(dict[str, Any]):
    """A record's fields, among which the hidden ones come from the host and not from a caller."""


def _hidden_keys(cls: Any) -> set[Any]:
    infos = getattr(cls, "__pydantic_fields__", {})
    names = {*layout_of(cls).hidden, *(n for n in getattr(cls, "__dataclass_fields__", ()) if n[0] == "_")}
    aliases = [getattr(infos.get(name), "validation_alias", None) for name in names]
    choices = [each for alias in aliases if alias for each in getattr(alias, "choices", [alias])]
    return names | {getattr(each, "path", [each])[0] for each in choices}


def _without(keys: set[Any]) -> Any:
    def check(value: Any) -> Any:
        if isinstance(value, dict) and type(value) is not Vouched and (given := keys.intersection(value)):
            raise ValueError(f"unknown field {min(given)}")
        return value

    return check


def _not_boolean(error: Any) -> Any:
    def check(value: Any) -> Any:
        if value is True or value is False:
            raise PydanticKnownError(error)
        return _modest(value) if type(value) is Decimal else value

    return check


def _modest(value: Decimal) -> Decimal:
    # "1e999999999" is a few bytes, and comparing it with an integer takes minutes.
    if value.is_finite() and abs(value.adjusted()) > MAX_DECIMAL_EXPONENT:
        raise PydanticCustomError(
            "decimal_size", f"Input should have an exponent within ±{MAX_DECIMAL_EXPONENT}"
        )
    return value


class _Schemas(GenerateJsonSchema):
    ignored_warning_kinds = {"skipped-choice", "non-serializable-default", "skipped-discriminator"}

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def sort(self, value: Any, parent_key: str | None = None) -> Any:
        return value

    def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> dict[str, Any]:
        name = getattr(schema.get("cls"), "__name__", None)
        return {"description": f"A Python {name} object."} if name else {}

    def decimal_schema(self, schema: Any) -> dict[str, Any]:
        # The pattern for the text form costs many tokens, and some providers refuse its look-ahead.
        written = super().decimal_schema(schema)
        for choice in written.get("anyOf", [written]):
            choice.pop("pattern", None)
        return written

    def model_schema(self, schema: Any) -> dict[str, Any]:
        return self._discreet(super().model_schema(schema), schema["cls"])

    def dataclass_schema(self, schema: Any) -> dict[str, Any]:
        return self._discreet(super().dataclass_schema(schema), schema["cls"])

    def _discreet(self, written: dict[str, Any], cls: Any) -> dict[str, Any]:
        secret = {name for name, each in field_types(cls).items() if holds_secret(each)}
        for name, entry in written.get("properties", {}).items():
            if name in secret or looks_secret(name) or entry.get("format") == "password":
                entry.pop("default", None)
        for name in layout_of(cls).hidden:
            info = getattr(cls, "__pydantic_fields__", {}).get(name)
            for key in (name, getattr(info, "alias", None), getattr(info, "serialization_alias", None)):
                written.get("properties", {}).pop(key, None)
                if key in written.get("required", ()):
                    written["required"].remove(key)
        return written
