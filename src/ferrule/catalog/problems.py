"""Words for what is wrong with a value, fit for a person or a model: short, complete, and free of secrets."""

from __future__ import annotations

import datetime as dt
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from ferrule.core.errors import nearest
from ferrule.core.secrets import MASK, MIN_LENGTH, scrub

CHOICE = "\0choice "
"""Starts the step that a union adds to an error's location."""
MAX_PROBLEMS = 20
MAX_SHOWN = 60
MAX_MESSAGE = 300
_MAX_READ = 500

_SECRET_NAME = re.compile(r"(?i)(^|_)(password|passwd|passphrase|secret|token|api_?key|private_key)$")
_WANTED = {
    "int": "an integer",
    "float": "a number",
    "decimal": "a number",
    "string": "a string",
    "bool": "true or false",
    "bytes": "bytes or a string",
    "list": "a list",
    "tuple": "a list",
    "set": "a list",
    "frozen_set": "a list",
    "dict": "an object",
    "model_attributes": "an object",
    "date": "a date such as 2030-01-31",
    "date_from_datetime": "a date such as 2030-01-31",
    "datetime": "a date and time such as 2030-01-31T09:30:00Z",
    "datetime_from_date": "a date and time such as 2030-01-31T09:30:00Z",
    "time": "a time such as 09:30:00",
    "time_delta": "a duration, in seconds or such as PT1H30M",
    "uuid": "a UUID",
}
_UNKNOWN = ("extra_forbidden", "unexpected_keyword_argument")

Path = tuple[str | int, ...]


@dataclass(frozen=True, slots=True)
class _Problem:
    path: Path
    kind: str
    text: str
    value: Any


def looks_secret(name: object) -> bool:
    return isinstance(name, str) and _SECRET_NAME.search(name) is not None


def shown(value: Any) -> str:
    """A short rendering of a wrong value. What is inside a container or an object is never shown."""
    if value is None or isinstance(value, bool):
        return json.dumps(value)
    if isinstance(value, str):
        text = scrub(value)
        cut = json.dumps(text[:MAX_SHOWN], ensure_ascii=False).encode(errors="replace").decode()
        return cut if len(text) <= MAX_SHOWN else f'{cut[:-1]}…" ({len(value):,} characters)'
    if isinstance(value, int) and value.bit_length() > 128:
        return "a huge integer"
    if isinstance(value, int | float | Decimal | dt.date | dt.time):
        return clipped(str(value), MAX_SHOWN)
    if isinstance(value, Mapping):
        return "an object"
    if isinstance(value, list | tuple | set | frozenset):
        return f"a list of {len(value):,} item{'s' * (len(value) != 1)}"
    return f"a value of type {type(value).__name__}"


def clipped(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def describe(
    errors: list[Any], *, root: str, is_secret: Callable[[Path], bool], known: Callable[[Path], Iterable[str]]
) -> str:
    """One line for pydantic's errors. `root` names the whole value, and is empty for a call's arguments."""
    problems = _merged([_problem(error) for error in errors[:_MAX_READ]])
    lines = [_line(each, root, is_secret, known) for each in problems[:MAX_PROBLEMS]]
    if more := len(problems) - len(lines) + max(0, len(errors) - _MAX_READ):
        lines.append(f"and {more:,} more")
    return scrub("; ".join(lines))


def _problem(error: Mapping[str, Any]) -> _Problem:
    kind, context = error["type"], error.get("ctx", {})
    base = re.sub(r"_(type|parsing|from_float)$", "", kind)
    if base in _WANTED:
        text = f"must be {_WANTED[base]}"
    elif kind in ("model_type", "dataclass_type"):
        text = f"must be an object with the fields of {context['class_name']}"
    elif kind == "union_tag_invalid":
        text = f"must have {context['discriminator']} set to one of {context['expected_tags']}"
    elif kind == "recursion_loop":
        text = "must not hold itself or be nested so deeply"
    elif match := re.match(r"\w+ should (.*)", error["msg"], re.DOTALL):
        text = f"must {match[1].replace(' after validation', '')}"
    else:
        text = "is invalid: " + re.sub(r"^(Value error|Assertion failed), ", "", error["msg"])
    return _Problem(error["loc"], kind, text, error.get("input"))


def _merged(problems: list[_Problem]) -> list[_Problem]:
    """Each choice of a union fails in its own way. Keep the nearest miss, or list what would do."""
    slots: list[_Problem | Path] = []
    unions: dict[Path, dict[Any, list[_Problem]]] = {}
    for problem in problems:
        path = problem.path
        at = next((i for i, step in enumerate(path) if str(step).startswith(CHOICE)), None)
        if at is None:
            slots.append(problem)
            continue
        if path[:at] not in unions:
            slots.append(path[:at])
        inner = _Problem(path[:at] + path[at + 1 :], problem.kind, problem.text, problem.value)
        unions.setdefault(path[:at], {}).setdefault(path[at], []).append(inner)
    merged = []
    for slot in slots:
        if isinstance(slot, _Problem):
            merged.append(slot)
            continue
        choices = [_merged(each) for each in unions[slot].values()]
        if entered := [each for each in choices if len(each[0].path) > len(slot)]:
            closest = min(entered, key=len)
            merged.extend(closest)
        else:
            first, *others = dict.fromkeys(each[0].text for each in choices)
            text = " or ".join([first, *(each.removeprefix("must be ") for each in others)])
            merged.append(_Problem(slot, "union", text, choices[0][0].value))
    return merged


def _line(
    problem: _Problem, root: str, is_secret: Callable[[Path], bool], known: Callable[[Path], Iterable[str]]
) -> str:
    path = problem.path
    where = _place(path) or root
    if problem.kind.startswith("missing"):
        return f"{where} is required"
    if problem.kind in _UNKNOWN:
        noun = "argument" if len(path) == 1 and not root else "field"
        return f"unknown {noun} {where}{nearest(str(path[-1]), known(path[:-1]))}"
    text = problem.text
    secret = is_secret(path) or any(map(looks_secret, path))
    if secret:
        # A validator of the user's own may quote what it was given.
        for part in _texts_in(problem.value):
            text = text.replace(part, MASK) if len(part) >= MIN_LENGTH or part is problem.value else text
    text = clipped(scrub(text), MAX_MESSAGE)
    if secret or text.startswith("is invalid") or problem.kind in ("too_short", "too_long"):
        return f"{where} {text}".lstrip()
    return f"{where} {text}, got {shown(problem.value)}".lstrip()


def _place(path: Path) -> str:
    steps = [
        f"[{step}]"
        if isinstance(step, int)
        else " (as a key)"
        if step == "[key]"
        else f".{clipped(step, 40)}"
        for step in path
    ]
    return clipped("".join(steps).removeprefix("."), 200).encode(errors="replace").decode()


def _texts_in(value: Any, depth: int = 0) -> Iterator[str]:
    if isinstance(value, str) and value:
        yield value
    elif hasattr(type(value), "get_secret_value"):
        yield from _texts_in(value.get_secret_value())
    elif isinstance(value, dict | list | tuple) and depth < 8:
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts_in(item, depth + 1)
