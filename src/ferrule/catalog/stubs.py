"""The pieces of a Python stub: annotations, defaults, docstrings and `def` lines."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterable
from decimal import Decimal
from enum import Enum
from inspect import Parameter
from typing import Annotated, Any, Literal, get_args, get_origin

from ferrule.catalog import hints
from ferrule.catalog.problems import clipped, looks_secret
from ferrule.catalog.reach import holds_secret
from ferrule.catalog.signature import FunctionSignature
from ferrule.core.secrets import scrub

INDENT = "    "
MAX_DEFAULT_CHARS = 40
MAX_SUMMARY_CHARS = 200

_LIMITS = {"gt": ">", "ge": ">=", "lt": "<", "le": "<=", "min_length": "length >=", "max_length": "length <="}
_LIMITS |= {"multiple_of": "multiple of", "pattern": "matches"}
_STARS = {Parameter.VAR_POSITIONAL: "*", Parameter.VAR_KEYWORD: "**"}


def type_text(annotation: Any) -> str:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if annotation is None or annotation is type(None):
        return "None"
    if annotation is Ellipsis:
        return "..."
    if isinstance(annotation, list):
        return f"[{', '.join(map(type_text, annotation))}]"
    if origin is Annotated:
        return type_text(arguments[0])
    if origin is Literal:
        return f"Literal[{', '.join(_literal(each) or repr(each) for each in arguments)}]"
    if hints.is_union(annotation):
        return " | ".join(map(type_text, arguments))
    if origin is not None:
        return type_text(origin) + (f"[{', '.join(map(type_text, arguments))}]" if arguments else "")
    return str(getattr(annotation, "__name__", None) or getattr(annotation, "__forward_arg__", annotation))


def remark_on(annotation: Any, *further: Any) -> str:
    """The description and limits that `Annotated` and `Field` give a value."""
    notes, remarks = [*hints.notes_on(annotation), *further], []
    for note in notes:
        if isinstance(note, str):
            remarks.append(note)
        elif _is_field_info(note):
            remarks.append(note.description)
            notes.extend(note.metadata)
        elif type(note).__module__.startswith(("annotated_types", "pydantic")):
            limits = ((sign, getattr(note, name, None)) for name, sign in _LIMITS.items())
            remarks.extend(f"{sign} {limit}" for sign, limit in limits if limit is not None)
    return "; ".join(" ".join(each.split()).removesuffix(".") for each in dict.fromkeys(remarks) if each)


def _is_field_info(value: Any) -> bool:
    return type(value).__name__ == "FieldInfo" and hasattr(value, "metadata")


def default_text(name: str, annotation: Any, default: Any) -> str:
    """` = 3` for a plain default, ` = ...` for any other, and nothing where there is none."""
    if _is_field_info(default):
        default = Parameter.empty if default.is_required() else default.default
    if default is Parameter.empty:
        return ""
    secret = default is not None and (looks_secret(name) or holds_secret(annotation))
    text = None if secret else _literal(default)
    return f" = {text if text and len(text) <= MAX_DEFAULT_CHARS and scrub(text) == text else '...'}"


def _literal(value: Any) -> str | None:
    if isinstance(value, Enum):
        return f"{type(value).__name__}.{value.name}"
    plain = value is None or type(value) in (bool, int, float, str, Decimal)
    return repr(value) if plain or (type(value) in (list, dict, tuple) and not value) else None


def summary(docstring: str) -> str:
    """The first line, carried on to the end of its sentence if that was wrapped."""
    lines = re.split(r"\n\s*\n", docstring.strip(), maxsplit=1)[0].splitlines()
    text = lines[0].strip() if lines else ""
    for line in lines[1:]:
        if text.endswith((".", "!", "?", ":")) or not line.lstrip()[:1].islower():
            break
        text += f" {line.strip()}"
    return clipped(text, MAX_SUMMARY_CHARS)


def docstring_lines(text: str, concise: bool) -> list[str]:
    text = (summary(text) if concise else text.strip()).replace('"""', "'''")
    if not text:
        return []
    return [f'"""{text}\n"""' if "\n" in text or text.endswith(('"', "\\")) else f'"""{text}"""']


def block(head: str, body: Iterable[str], comment: str = "") -> str:
    text = textwrap.indent("\n".join(body), INDENT)
    comment = f"  # {comment}" if comment else ""
    return f"{head}:{comment}\n{text}" if text else f"{head}: ...{comment}"


def parameters_text(signature: FunctionSignature) -> list[str]:
    written, starred = [], False
    parameters = list(signature.parameters.values())
    for index, each in enumerate(parameters):
        if each.kind is Parameter.KEYWORD_ONLY and not starred:
            written.append("*")
        starred = starred or each.kind in (Parameter.KEYWORD_ONLY, Parameter.VAR_POSITIONAL)
        typed = "" if each.annotation is Any else f": {type_text(each.annotation)}"
        default = default_text(each.name, each.annotation, each.default)
        written.append(f"{_STARS.get(each.kind, '')}{each.name}{typed}{default}")  # type: ignore[call-overload]
        following = parameters[index + 1 : index + 2]
        if each.kind is Parameter.POSITIONAL_ONLY and not any(p.kind is each.kind for p in following):
            written.append("/")
    return written


def returns_text(signature: FunctionSignature) -> str:
    return "" if signature.returns is Any else f" -> {type_text(signature.returns)}"


def parameter_remarks(signature: FunctionSignature) -> list[str]:
    remarks = {
        name: remark_on(each.annotation, *([each.default] if _is_field_info(each.default) else []))
        for name, each in signature.parameters.items()
    }
    return [f"{name}: {remark}" for name, remark in remarks.items() if remark]
