"""The operations on a list of todos.

A change is committed together with its call's outcome and exists nowhere else, so a call that is cut off
has left nothing behind and may run again.
"""

from __future__ import annotations

import secrets
import threading
from collections.abc import Callable
from datetime import UTC, datetime
from graphlib import CycleError, TopologicalSorter
from typing import Any, Literal

from ferrule.core.codec import Codec, CodecError, dumps
from ferrule.gate.governed import Governed, tool
from ferrule.tools.todos.todo import OWNERS, Todo, TodoComment, as_todo

# Below the size of field that a resume restores.
MAX_BYTES = 200_000

Row = dict[str, Any]

_reads = tool(effect="read", inline=True)
_changes = tool(effect="idempotent", inline=True)
_CODEC = Codec()
_changing = threading.RLock()


class TodoManager(Governed):
    """A list of todos. Each has .id, .title, .status, .deps, .vars, .notes and .comments.

    Change a todo through these methods. Those that take an id return None if there is no such todo.
    """

    def __init__(self, state: dict[str, Any] | None = None) -> None:
        self._rows: dict[str, Row] = {}
        """Neither it nor a row is changed in place, so readers need no lock."""
        if state is not None:
            self._load(state)

    @_changes
    def add(self, title: str, deps: list[str] | None = None, notes: str = "", **vars: Any) -> Todo:
        """Add a todo. `deps` are the ids of those to finish first, and other keywords become its vars."""
        with _changing:
            while (id := secrets.token_hex(4)) in self._rows:
                continue
            todo = Todo(id, title, "open", list(dict.fromkeys(deps or ())), _copy(vars), notes, [], _now())
            self._keep(self._rows | {id: todo.to_fields()})
            return Todo._of(self, self._rows[id])

    @_reads
    def get(self, id: str) -> Todo | None:
        """The todo with this id."""
        return Todo._of(self, row) if (row := self._rows.get(id)) else None

    @_changes
    def done(self, id: str) -> Todo | None:
        """Mark it done."""
        return self._change(id, lambda row: {"status": "done"})

    @_changes
    def reopen(self, id: str) -> Todo | None:
        """Mark it open again."""
        return self._change(id, lambda row: {"status": "open"})

    @_changes
    def update(
        self,
        id: str,
        *,
        title: str | None = None,
        status: Literal["open", "done"] | None = None,
        notes: str | None = None,
    ) -> Todo | None:
        """Change what is given."""
        given = {"title": title, "status": status, "notes": notes}
        return self._change(id, lambda row: {name: new for name, new in given.items() if new is not None})

    @_changes
    def add_dep(self, id: str, dep_id: str) -> Todo | None:
        """Make it wait for another todo. A cycle is refused."""
        return self._change(id, lambda row: {"deps": list(dict.fromkeys([*row["deps"], dep_id]))})

    @_changes
    def remove_dep(self, id: str, dep_id: str) -> Todo | None:
        """Stop it waiting for another todo."""
        return self._change(id, lambda row: _without(row, dep_id))

    @_changes
    def set_var(self, id: str, key: str, value: Any) -> Todo | None:
        """Keep some plain data on it."""
        return self._change(id, lambda row: {"vars": row["vars"] | {key: _copy(value)}})

    @_changes
    def del_var(self, id: str, key: str) -> Todo | None:
        """Remove one of its vars."""
        return self._change(id, lambda row: {"vars": {k: v for k, v in row["vars"].items() if k != key}})

    @_reads
    def get_var(self, id: str, key: str) -> Any:
        """A copy of one of its vars, or None."""
        return _copy(row["vars"].get(key)) if (row := self._rows.get(id)) else None

    @_changes
    def comment(self, id: str, body: str) -> TodoComment | None:
        """Add a comment to it."""
        comment = TodoComment(body, _now())
        return comment if self._change(id, lambda row: {"comments": [*row["comments"], comment]}) else None

    @_reads
    def comments(self, id: str) -> list[TodoComment]:
        """Its comments, oldest first, each with .body and .created_at."""
        return list(row["comments"]) if (row := self._rows.get(id)) else []

    @_changes
    def remove(self, id: str) -> bool:
        """Remove it, so that nothing waits for it. False if there was none."""
        with _changing:
            found = id in self._rows
            self._keep({key: row | _without(row, id) for key, row in self._rows.items() if key != id})
            return found

    @_changes
    def clear(self) -> None:
        """Remove every todo."""
        with _changing:
            self._keep({})

    @_reads
    def list_todos(self, status: Literal["open", "done", "blocked"] | None = None) -> list[Todo]:
        """Oldest first. `blocked` ones wait for an unfinished todo, and `open` ones can be started now."""
        rows = self._rows
        return [Todo._of(self, row) for row in rows.values() if status in (None, _standing(row, rows))]

    @_reads
    def status(self) -> str:
        """The whole list, to read."""
        rows = self._rows
        lines = [f"{sum(row['status'] == 'done' for row in rows.values())} of {len(rows)} todos done"]
        for row in rows.values():
            standing = _standing(row, rows)
            waits = f" (waits for {', '.join(_unfinished(row, rows))})" if standing == "blocked" else ""
            lines.append(f"[{standing}] {row['id']} {' '.join(row['title'].split())}{waits}")
        return "\n".join(lines) if rows else "No todos."

    @_reads
    def to_dict(self) -> dict[str, Any]:
        """A copy of the whole list, for `from_dict`."""
        return _copy(self.__ferrule_save__())  # type: ignore[no-any-return]

    @_changes
    def from_dict(self, data: dict[str, Any]) -> None:
        """Replace the whole list with one from `to_dict`."""
        self._load(data)

    def __ferrule_save__(self) -> Any:
        return _plain(self._rows)

    def __ferrule_restore__(self, data: Any) -> None:
        self._load(data)

    def _load(self, data: dict[str, Any]) -> None:
        if not isinstance(listed := data.get("todos", None if data else []), list):
            raise ValueError('a saved list of todos looks like {"todos": [...]}, as to_dict() gives it')
        todos = [as_todo(each).to_fields() for each in _copy(listed)]
        if len(rows := {row["id"]: row for row in todos}) < len(todos):
            raise ValueError("two of the saved todos have the same id")
        with _changing:
            self._keep(rows)

    def _change(self, id: str, change: Callable[[Row], Row]) -> Todo | None:
        with _changing:
            if (row := self._rows.get(id)) is None:
                return None
            self._keep(self._rows | {id: row | change(row)})
            return Todo._of(self, self._rows[id])

    def _keep(self, rows: dict[str, Row]) -> None:
        """Every change comes through here, so one that is refused leaves the list as it was."""
        for row in rows.values():
            if missing := [dep for dep in row["deps"] if dep not in rows]:
                raise ValueError(
                    f"there is no todo {missing[0][:80]!r} to wait for; deps are ids, as in t.id"
                )
        try:
            TopologicalSorter({id: row["deps"] for id, row in rows.items()}).prepare()
        except CycleError as error:
            chain = " waits for ".join(f"{id} ({rows[id]['title'][:40]})" for id in reversed(error.args[1]))
            raise ValueError(f"that would make a cycle: {chain}") from None
        if len(dumps(_CODEC.encode(_plain(rows)))) > MAX_BYTES:
            raise ValueError(
                f"the todos may take {MAX_BYTES:,} bytes; remove some, or keep long text in a file"
            )
        OWNERS.update(dict.fromkeys(rows.keys() - self._rows.keys(), self))
        self._rows = rows


def _plain(rows: dict[str, Row]) -> dict[str, Any]:
    return {"todos": [row | {"comments": [vars(each) for each in row["comments"]]} for row in rows.values()]}


def _copy(value: Any) -> Any:
    try:
        return _CODEC.decode(_CODEC.encode(value))
    except CodecError as error:
        raise ValueError(
            f"a todo holds only plain data, such as text, numbers, lists and dicts: {error}"
        ) from None


def _without(row: Row, dep_id: str) -> Row:
    return {"deps": [dep for dep in row["deps"] if dep != dep_id]}


def _unfinished(row: Row, rows: dict[str, Row]) -> list[str]:
    return [dep for dep in row["deps"] if rows[dep]["status"] != "done"]


def _standing(row: Row, rows: dict[str, Row]) -> str:
    return "blocked" if row["status"] == "open" and _unfinished(row, rows) else str(row["status"])


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
