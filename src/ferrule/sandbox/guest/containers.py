"""The lists, dicts and sets that a field is read as. Each tells its `Node` when it is changed."""

from __future__ import annotations

import collections
from collections.abc import Callable
from typing import Any, Self


class Tracked:
    __slots__ = ()
    _node: Any
    _plain: Any

    def _change(self, method: str, *args: Any) -> Any:
        return self._apply(method, args, lambda: getattr(self._plain, method)(self, *args))

    def _replace(self, method: str, *args: Any, **kwargs: Any) -> Any:
        """For what the host cannot repeat, such as a sort by a key function: it gets the outcome."""
        return self._apply("__replace__", (), lambda: getattr(self._plain, method)(self, *args, **kwargs))

    def _apply(self, method: str, args: tuple[Any, ...], action: Callable[[], Any]) -> Any:
        node = getattr(self, "_node", None)
        return node.change(method, args, action) if node else action()

    def __reduce_ex__(self, protocol: object) -> Any:
        """A copy is the code's own."""
        return self._plain, (self._plain(self),)


def _sent(method: str) -> Any:
    return lambda self, *args: self._change(method, *args)


def _replaced(method: str) -> Any:
    return lambda self, *args, **kwargs: self._replace(method, *args, **kwargs)


class List(Tracked, list[Any]):
    __slots__ = ("_node",)
    _plain = list
    append, insert, pop, clear, reverse = map(_sent, ("append", "insert", "pop", "clear", "reverse"))
    sort, __imul__ = map(_replaced, ("sort", "__imul__"))

    def remove(self, item: Any) -> None:
        # By position, because the host's items need not compare as their stand-ins do.
        del self[self.index(item)]

    def extend(self, items: Any) -> None:
        self._change("extend", list(items))

    def __iadd__(self, items: Any) -> Self:  # type: ignore[misc]
        self.extend(items)
        return self

    def __setitem__(self, index: Any, item: Any) -> None:
        (self._replace if isinstance(index, slice) else self._change)("__setitem__", index, item)

    def __delitem__(self, index: Any) -> None:
        (self._replace if isinstance(index, slice) else self._change)("__delitem__", index)


class Dict(Tracked, dict[Any, Any]):
    __slots__ = ("_node",)
    _plain = dict
    __setitem__, __delitem__, pop, popitem, clear = map(
        _sent, ("__setitem__", "__delitem__", "pop", "popitem", "clear")
    )

    def setdefault(self, key: Any, default: Any = None) -> Any:
        if key not in self:
            self[key] = default
        return self[key]

    def update(self, *args: Any, **kwargs: Any) -> None:
        self._change("update", dict(*args, **kwargs))

    def __ior__(self, other: Any) -> Self:  # type: ignore[misc]
        self.update(other)
        return self


class Counter(Dict, collections.Counter[Any]):
    _plain: Any = collections.Counter
    update, __ior__ = collections.Counter.update, collections.Counter.__ior__


class DefaultDict(Dict):
    __slots__ = ("default_factory",)

    def __init__(self, default_factory: Any, items: Any) -> None:
        super().__init__(items)
        self.default_factory = default_factory

    def __missing__(self, key: Any) -> Any:
        self[key] = value = TRACKED.get(self.default_factory, self.default_factory)()
        return value

    def __reduce_ex__(self, protocol: object) -> Any:
        return collections.defaultdict, (self.default_factory, dict(self))


class Set(Tracked, set[Any]):
    __slots__ = ("_node",)
    _plain = set
    add, discard, remove, clear = map(_sent, ("add", "discard", "remove", "clear"))
    pop, difference_update, intersection_update, symmetric_difference_update = map(
        _replaced, ("pop", "difference_update", "intersection_update", "symmetric_difference_update")
    )
    __iand__, __isub__, __ixor__ = map(_replaced, ("__iand__", "__isub__", "__ixor__"))

    def update(self, *others: Any) -> None:
        self._change("update", set().union(*others))

    def __ior__(self, other: Any) -> Self:  # type: ignore[misc]
        self.update(other)
        return self

    def __repr__(self) -> str:
        return repr(set(self))


TRACKED: dict[type, type] = {list: List, dict: Dict, set: Set, collections.Counter: Counter}

# Error messages and `type(x).__name__` should read as they do in plain Python.
for _class in (List, Dict, Set):
    _class.__name__ = _class.__qualname__ = _class._plain.__name__
    _class.__module__ = "builtins"
