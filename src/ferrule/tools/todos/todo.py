"""One todo. The sandbox imports this module, and there a todo is a copy that refuses to be changed."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NoReturn, Self
from weakref import WeakValueDictionary

from ferrule.core.codec import Portable
from ferrule.tools.shapes import expect

STATUSES = ("open", "done")
OWNERS: WeakValueDictionary[str, Any] = WeakValueDictionary()
"""The list that holds each id, so that a todo from the journal behaves as the original did."""

_TEXTS = ("id", "title", "status", "notes", "created_at")


@dataclass(frozen=True)
class TodoComment(Portable):
    body: str
    created_at: str

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            expect("TodoComment", name, value, str)


def _refuse(*_: object, **__: object) -> NoReturn:
    raise TypeError("a todo cannot be changed in place; use its list's set_var, add_dep or comment")


def _sealed(base: type, changes: str) -> Any:
    members: dict[str, Any] = dict.fromkeys(changes.split(), _refuse)
    return type(base.__name__, (base,), members | {"__reduce_ex__": lambda self, _: (base, (base(self),))})


_List = _sealed(list, "append extend insert remove pop clear sort reverse __setitem__ __delitem__ __iadd__")
_Dict = _sealed(dict, "update setdefault pop popitem clear __setitem__ __delitem__ __ior__")


def _frozen(value: Any) -> Any:
    if isinstance(value, dict):
        return _Dict({key: _frozen(item) for key, item in value.items()})
    if isinstance(value, list):
        return _List(map(_frozen, value))
    if isinstance(value, tuple):
        return tuple(map(_frozen, value))
    return frozenset(value) if isinstance(value, set) else value


class Todo(Portable):
    """A todo. `t.v.x` is `t.vars["x"]`."""

    id: str
    title: str
    status: str
    deps: list[str]
    vars: dict[str, Any]
    notes: str
    comments: list[TodoComment]
    created_at: str

    _row: dict[str, Any]
    _owner: Any

    def __init__(
        self,
        id: str,
        title: str,
        status: str = "open",
        deps: list[str] | None = None,
        vars: dict[str, Any] | None = None,
        notes: str = "",
        comments: list[TodoComment] | None = None,
        created_at: str = "",
    ) -> None:
        row: dict[str, Any] = dict(zip(_TEXTS, (id, title, status, notes, created_at), strict=True))
        for name, value in row.items():
            expect("Todo", name, value, str)
        if status not in STATUSES:
            raise ValueError(f"a todo's status is open or done, got {status[:40]!r}")
        row |= {"deps": deps or [], "vars": vars or {}, "comments": comments or []}
        for name, kind, item in (("deps", list, str), ("vars", dict, str), ("comments", list, TodoComment)):
            expect("Todo", name, row[name], kind, of=item)
        self.__dict__.update(_row=row, _owner=None)

    @property
    def v(self) -> Any:
        return _Variables(self)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in self._row:
            raise AttributeError(f"a Todo has no attribute {name!r}")
        return _frozen(self._latest()[name])

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in ("title", "status", "notes"):
            raise AttributeError(f"a todo's {name} cannot be assigned; use a method of its list")
        self._list(f"update({self.id!r}, {name}=…)").update(self.id, **{name: value})

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Todo) and self._latest() == other._latest()

    def __hash__(self) -> int:
        return hash(self.id)

    def __repr__(self) -> str:
        shown = {name: value for name, value in self._latest().items() if value and name != "created_at"}
        return f"Todo({', '.join(f'{name}={value!r}' for name, value in shown.items())})"

    def to_fields(self) -> dict[str, Any]:
        return dict(self._row if self._owner is None else self._latest())

    @classmethod
    def _of(cls, owner: Any, row: dict[str, Any]) -> Self:
        todo = cls.__new__(cls)
        todo.__dict__.update(_row=row, _owner=owner)
        return todo

    def _holder(self) -> Any:
        owner = OWNERS.get(self._row["id"]) if self._owner is None else self._owner
        return owner if owner is not None and self._row["id"] in owner._rows else None

    def _latest(self) -> dict[str, Any]:
        owner = self._holder()
        return self._row if owner is None else owner._rows.get(self._row["id"], self._row)

    def _list(self, instead: str) -> Any:
        if (owner := self._holder()) is None:
            raise TypeError(f"this todo is a copy, so the change would be lost; call its list's {instead}")
        return owner

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: Any) -> Any:
        from pydantic_core import core_schema

        write = core_schema.plain_serializer_function_ser_schema(cls.to_fields, when_used="json")
        return core_schema.no_info_plain_validator_function(as_todo, serialization=write)

    @classmethod
    def __get_pydantic_json_schema__(cls, schema: Any, handler: Any) -> dict[str, Any]:
        kinds = dict.fromkeys(_TEXTS, "string") | {"deps": "array", "vars": "object", "comments": "array"}
        return {"title": "Todo", "type": "object", "properties": {n: {"type": k} for n, k in kinds.items()}}


def as_todo(value: Any) -> Todo:
    """From its plain form, in which comments are dicts."""
    if isinstance(value, Todo):
        return value
    try:
        return Todo(**value | {"comments": [TodoComment(**each) for each in value.get("comments", [])]})
    except (AttributeError, TypeError) as error:
        raise ValueError(f"not a todo: {error}") from None


class _Variables:
    _todo: Todo

    def __init__(self, todo: Todo) -> None:
        self.__dict__["_todo"] = todo

    def __getattr__(self, name: str) -> Any:
        if name == "_todo" or name not in (held := self._todo.vars):
            raise AttributeError(f"the todo has no variable {name!r}")
        return held[name]

    def __setattr__(self, name: str, value: Any) -> None:
        self._todo._list(f"set_var({self._todo.id!r}, {name!r}, value)").set_var(self._todo.id, name, value)

    def __delattr__(self, name: str) -> None:
        self._todo._list(f"del_var({self._todo.id!r}, {name!r})").del_var(self._todo.id, name)

    def __contains__(self, name: str) -> bool:
        return name in self._todo.vars

    def __repr__(self) -> str:
        return repr(self._todo.vars)
