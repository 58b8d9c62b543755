"""The classes that can be reached from an annotation."""

from __future__ import annotations

from collections.abc import Iterator
from enum import Enum
from typing import Any, NotRequired, Required

from ferrule.catalog import hints
from ferrule.catalog.layout import layout_of
from ferrule.core.codec import Portable
from ferrule.core.records import is_record


def is_typed_dict(cls: type) -> bool:
    return issubclass(cls, dict) and hasattr(cls, "__required_keys__")


def is_required_key(cls: Any, name: str, annotation: Any) -> bool:
    """`__required_keys__` alone is wrong when annotations are postponed."""
    if hints.has_note(annotation, NotRequired):
        return False
    return hints.has_note(annotation, Required) or name in cls.__required_keys__


def is_data_type(cls: type) -> bool:
    """Whether it is a record, an enum or a TypedDict: a class that callers build values of."""
    return not issubclass(cls, Portable) and (is_record(cls) or issubclass(cls, Enum) or is_typed_dict(cls))


def field_types(cls: type, with_hidden: bool = False) -> dict[str, Any]:
    """The declared fields of a record or TypedDict."""
    if is_typed_dict(cls):
        return {name: hints.unqualified(each) for name, each in hints.class_annotations(cls).items()}
    layout = layout_of(cls)
    return {
        name: field.annotation
        for name, field in layout.fields.items()
        if not field.is_property and (with_hidden or name not in layout.hidden)
    }


def classes_named(annotation: Any, aliases: tuple[Any, ...] = ()) -> Iterator[type]:
    """The classes in the annotation itself, looking through aliases but not into fields."""
    for part in hints.parts(annotation):
        if isinstance(part, type):
            yield part
        elif part not in aliases:
            for inner in ("__value__", "__supertype__", "__bound__"):
                if inner in dir(part):
                    yield from classes_named(getattr(part, inner), (*aliases, part))


def reachable(*annotations: Any, with_hidden: bool = False) -> list[type]:
    """Every class in the annotations, and in the fields of the records among them, nearest first."""
    found: dict[type, None] = {}
    pending = list(annotations)
    for annotation in pending:
        for cls in classes_named(annotation):
            if cls not in found:
                found[cls] = None
                if is_data_type(cls) and not issubclass(cls, Enum):
                    pending.extend(field_types(cls, with_hidden).values())
    return list(found)


def holds_secret(annotation: Any) -> bool:
    return any(
        hasattr(cls, "get_secret_value") and not isinstance(cls, hints.Unresolved)
        for cls in reachable(annotation, with_hidden=True)
    )


def field_names_in(annotation: Any) -> list[str]:
    """The visible field names of every record in reach, among which to look for a misspelt one."""
    return [name for cls in reachable(annotation) if is_data_type(cls) for name in field_types(cls)]
