"""Stand-ins for the host's classes: records, enums and TypedDicts. Each KEY has one class."""

from __future__ import annotations

import copy
import json
import reprlib
from collections.abc import Iterator
from typing import Any, ClassVar, Self

from ferrule.core.errors import nearest
from ferrule.sandbox.output import clip

MAX_FIELD_REPR = 2_000

_classes: dict[tuple[type, str], Any] = {}


def class_for(base: Any, key: str) -> Any:
    if (base, key) not in _classes:
        name = key.rpartition(":")[2].rpartition(".")[2]
        body = {"_key": key, "_members": {}, "__module__": "__main__"}
        _classes[base, key] = type(base)(name, (base,), body)
    return _classes[base, key]


class StandIn:
    __slots__ = ()
    _key: ClassVar[str]

    def __class_getitem__(cls, parameters: Any) -> Any:
        return cls


class TypedDict(StandIn):
    def __new__(cls, *args: Any, **fields: Any) -> Any:
        return dict(*args, **fields)


class Record(StandIn):
    """Its `__dict__` holds its fields and nothing else. The host validates them when they get there."""

    __slots__ = ("__dict__", "__weakref__", "_node", "_origin")
    _names: ClassVar[list[str] | None] = None
    _defaults: ClassVar[dict[str, Any]] = {}
    _tuple: ClassVar[bool] = False

    def __init__(self, /, *args: Any, **fields: Any) -> None:
        title, names = type(self).__name__, self._names
        if len(args) > len(names or ()):
            raise TypeError(f"{title}() takes {len(names or ())} positional arguments, not {len(args)}")
        for name, value in zip(names or (), args, strict=False):
            if name in fields:
                raise TypeError(f"{title}() got multiple values for {name!r}")
            fields[name] = value
        self._check_names(fields, TypeError)
        for name in fields if names is None else names:
            if name in fields:
                vars(self)[name] = fields[name]
            elif name in self._defaults:
                vars(self)[name] = copy.deepcopy(self._defaults[name])

    def _check_names(self, given: Any, error: type[Exception]) -> None:
        for name in given if self._names is not None else ():
            if name not in (known := self._names or []) and name not in vars(self):
                hint = nearest(name, known) or f"; its fields are {', '.join(known)}"
                raise error(f"{type(self).__name__} has no field {name!r}{hint}")

    @classmethod
    def _restore(cls, fields: dict[str, Any], origin: Any) -> Self:
        record = object.__new__(cls)
        vars(record).update(fields)
        if origin is not None:
            object.__setattr__(record, "_origin", origin)
        return record

    @classmethod
    def _become_tuple(cls) -> None:
        cls._tuple = True
        for name, method in _TUPLE_METHODS.items():
            setattr(cls, name, method)

    def __setattr__(self, name: str, value: Any) -> None:
        if self._tuple:
            raise AttributeError(f"{type(self).__name__} is a tuple and cannot change; use _replace()")
        if "_key" in vars(type(self)):
            self._check_names([name], AttributeError)
        if node := getattr(self, "_node", None):
            node.change("__setattr__", (name, value), lambda: vars(self).update({name: value}))
        else:
            vars(self)[name] = value

    def __delattr__(self, name: str) -> None:
        raise AttributeError(f"a field of {type(self).__name__} cannot be deleted; assign to it instead")

    def __eq__(self, other: object) -> bool:
        if self._tuple and isinstance(other, tuple):
            return tuple(vars(self).values()) == other
        return vars(self) == vars(other) if type(other) is type(self) else NotImplemented

    def __hash__(self) -> int:
        return hash(tuple(vars(self).values()))

    @reprlib.recursive_repr()
    def __repr__(self) -> str:
        fields = (f"{name}={clip(repr(value), MAX_FIELD_REPR)}" for name, value in vars(self).items())
        return f"{type(self).__name__}({', '.join(fields)})"

    def __reduce__(self) -> Any:
        return self._restore, (dict(vars(self)), getattr(self, "_origin", None))

    @classmethod
    def model_validate(cls, data: Any) -> Self:
        return data if isinstance(data, cls) else cls(**data)

    def model_dump(
        self, *, mode: str = "python", include: Any = None, exclude: Any = (), exclude_none: bool = False
    ) -> Any:
        data = {
            name: _dump(value)
            for name, value in vars(self).items()
            if (include is None or name in include)
            and name not in (exclude or ())
            and not (exclude_none and value is None)
        }
        return json.loads(json.dumps(data, default=_as_json)) if mode == "json" else data

    def model_dump_json(self, *, indent: int | None = None, **options: Any) -> str:
        return json.dumps(self.model_dump(**options), default=_as_json, indent=indent, ensure_ascii=False)

    def model_copy(self, *, update: dict[str, Any] | None = None, deep: bool = False) -> Self:
        self._check_names(update or {}, TypeError)
        record = copy.deepcopy(self) if deep else copy.copy(self)
        vars(record).update(update or {})
        return record


_TUPLE_METHODS: dict[str, Any] = {
    "__iter__": lambda self: iter(vars(self).values()),
    "__len__": lambda self: len(vars(self)),
    "__getitem__": lambda self, index: tuple(self)[index],
    "__lt__": lambda self, other: tuple(self) < tuple(other),
    "__le__": lambda self, other: tuple(self) <= tuple(other),
    "_asdict": lambda self: dict(vars(self)),
    "_replace": lambda self, **fields: self.model_copy(update=fields),
}


def _dump(value: Any) -> Any:
    if isinstance(value, Record):
        return tuple(map(_dump, vars(value).values())) if value._tuple else Record.model_dump(value)
    if isinstance(value, dict):
        return {key: _dump(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_dump(item) for item in value]
    if isinstance(value, set):
        return set(value)
    return tuple(map(_dump, value)) if type(value) is tuple else value


def _as_json(value: Any) -> Any:
    if isinstance(value, Member):
        return value.value
    if isinstance(value, set | frozenset):
        return list(value)
    return value.isoformat() if hasattr(value, "isoformat") else str(value)


class _EnumType(type):
    """Unlike a real enum, it gains members as they are met."""

    _members: dict[str, Any]

    def __call__(cls, value: Any) -> Any:
        for member in cls._members.values():
            if member is value or member.value == value:
                return member
        raise ValueError(f"{value!r} is not a valid {cls.__name__}; use one of {[m.value for m in cls]}")

    def __iter__(cls) -> Iterator[Any]:
        return iter(cls._members.values())

    def __len__(cls) -> int:
        return len(cls._members)

    def __bool__(cls) -> bool:
        return True

    def __getitem__(cls, name: str) -> Any:
        return cls._members[name]

    @property
    def __members__(cls) -> dict[str, Any]:
        return dict(cls._members)


class Member(StandIn, metaclass=_EnumType):
    """A member of an enum. One whose value is a `str` or an `int` is also that value."""

    name: str
    value: Any

    @classmethod
    def _member(cls, name: str, value: Any) -> Any:
        if name not in cls._members:
            plain: Any = type(value)
            if plain in (str, int):
                body = {"__hash__": plain.__hash__, "__str__": lambda self: str(self.value)}
                member = plain.__new__(_EnumType(cls.__name__, (cls, plain), body), value)
            else:
                member = object.__new__(cls)
            member.name, member.value = name, value
            cls._members[name] = member
            setattr(cls, name, member)
        return cls._members[name]

    def __hash__(self) -> int:
        return hash(self.name)

    def __repr__(self) -> str:
        return f"<{type(self).__name__}.{self.name}: {self.value!r}>"

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self
