"""Validation fills in a model's defaults, and a factory such as `uuid4` gives another value each time.

What it fills in is no part of what the caller said, and a call that is resumed keeps what it was first given.
"""

from __future__ import annotations

from typing import Any

from ferrule.core.codec import CodecError, Json
from ferrule.core.errors import ConfigError
from ferrule.core.plain import fingerprint
from ferrule.gate.call import Call
from ferrule.journal.values import Values


class _Said(Values):
    """Writes one argument without the fields that were not given. One that was given as None stays."""

    def __init__(self, call: Call, name: str) -> None:
        super().__init__(call.run.gate.journal.vault, call.run.read_blob)
        self._built_by_caller = True
        self.classes: set[type] = set()
        try:
            self.encode(call.supplied.get(name))
        except CodecError:
            return
        self._built_by_caller = self.defaulted or self.unkept > 0

    def encode_record(self, value: Any, depth: int) -> Json:
        self.classes.add(type(value))
        data = super().encode_record(value, depth)
        for name in data.get("unset", ()):
            # Two orders that the caller built are two, even if only their default ids tell them apart.
            if not self._built_by_caller or self._is_as_declared(value, name, data["fields"][name]):
                del data["fields"][name]
        return data

    def _is_as_declared(self, model: Any, name: str, encoded: Json) -> bool:
        if (field := type(model).__pydantic_fields__.get(name)) is None:
            return False
        return bool(
            encoded in ([], {}) if field.default_factory else encoded == self.encode(field.default, 1)
        )


def as_said(call: Call, arguments: dict[str, Any]) -> Json:
    """Validated arguments, in the form by which a repeated call is recognised."""
    return {name: _Said(call, name).encode(value) for name, value in arguments.items()}


def keep_first(call: Call) -> None:
    """Otherwise a resumed call would no longer be the one that was approved, or that was cut off."""
    values = call.run.values
    try:
        lost, first = values.lost, values.read_result(call.record.arguments)
    except (CodecError, ConfigError):
        return
    for name in first.keys() & call.arguments.keys() if values.lost == lost else ():
        then, now = first[name], call.arguments[name]
        differs = fingerprint(values.encode(then)) != fingerprint(values.encode(now))
        if differs and _gist(call, name, then) == _gist(call, name, now):
            call.arguments[name] = then
            call.encoded = values.encode(call.arguments)


def _gist(call: Call, name: str, value: Any) -> tuple[tuple[str, str], set[type]]:
    said = _Said(call, name)
    return fingerprint(said.encode(value)), said.classes
