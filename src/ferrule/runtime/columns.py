"""Turns a row's fields into a run's id and its method's arguments."""

from __future__ import annotations

import difflib
from collections.abc import Mapping
from typing import Any

from ferrule.core.errors import ConfigError, InvalidCall, nearest
from ferrule.core.operation import Operation
from ferrule.journal.views import printable
from ferrule.runtime.cells import read_cell, types_of
from ferrule.runtime.rows import MAX_COLUMNS, Row, field_key


class Columns:
    def __init__(self, operation: Operation, id_field: str, shared: Mapping[str, Any]) -> None:
        schema = operation.signature.input_schema
        self._name, self._id_field, self._id_key = operation.name, id_field, field_key(id_field)
        self._shared = dict(shared)
        self._types = {name: types_of(each, schema) for name, each in schema.get("properties", {}).items()}
        self._required = schema.get("required", [])
        self._takes_any = bool(schema.get("additionalProperties"))
        self._by_key = {field_key(name): name for name in self._types}
        self._seen: dict[str, str | None] = {}
        """Each field that the rows have, and the parameter that it fills."""
        self._ids: set[str] = set()
        for name in shared:
            if name not in self._types and not self._takes_any:
                raise ConfigError(f"{self._name} takes no argument {name[:60]}{nearest(name, self._types)}")

    @property
    def ignored(self) -> list[str]:
        return [field for field, fills in self._seen.items() if fills is None and field not in self._ids]

    def id_of(self, row: Row) -> str:
        """Takes note of the row's fields, too."""
        for field in row.fields:
            if field not in self._seen:
                self._note(field)
        filled = [name for field in row.fields if (name := self._seen[field])]
        if len(set(filled)) < len(filled):
            raise InvalidCall(f"two fields give {max(filled, key=filled.count)}")
        id = row.fields.get(self._id_field, next((row.fields[f] for f in row.fields if f in self._ids), None))
        if id is None or (isinstance(id, str) and not id.strip()):
            raise InvalidCall(f"{self._id_field} is missing")
        if isinstance(id, bool) or not isinstance(id, str | int):
            raise InvalidCall(f"{self._id_field} must be text or a whole number, got {id!r:.60}")
        return str(id).strip()

    def check(self, source: str) -> None:
        """Once every row has been seen. A misspelt column would give each of them a default instead."""
        unfilled = [name for name in self._types if name not in self._seen.values()]
        for field in self.ignored:
            if meant := difflib.get_close_matches(field[:200].lower(), unfilled, n=1, cutoff=0.8):
                shown = printable(field[:60])
                raise ConfigError(f"{source}: {self._name} takes no {shown}; did you mean {meant[0]}?")
        if missing := [name for name in unfilled if name in self._required and name not in self._shared]:
            raise ConfigError(
                f"{source}: {self._name} needs {', '.join(missing)}, which neither the rows nor the shared "
                f"arguments give. The rows have {printable(', '.join(self._seen)[:300])}"
            )

    def arguments(self, row: Row) -> dict[str, Any]:
        """A row's own value comes before a shared one, which comes before the method's default."""
        arguments = dict(self._shared)
        for field, value in row.fields.items():
            if (name := self._seen[field]) is None:
                continue
            types = self._types.get(name, set())
            if row.delimiter is None:
                numbered = field in self._ids and types == {"string"}
                arguments[name] = str(value) if numbered else value
            elif value:
                arguments[name] = read_cell(f"{self._name}: {name}", value, types, row.delimiter)
            elif name in self._required and "null" in types:
                arguments.setdefault(name, None)
        return arguments

    def _note(self, field: str) -> None:
        if not isinstance(field, str):
            raise InvalidCall(f"a field's name must be text, got {field!r:.60}")
        if len(self._seen) >= MAX_COLUMNS:
            raise InvalidCall(f"the rows may have up to {MAX_COLUMNS:,} different fields")
        key = field_key(field)
        name = field if field in self._types else self._by_key.get(key)
        if key == self._id_key:
            self._ids.add(field)
        self._seen[field] = name or (field if self._takes_any and key != self._id_key else None)
