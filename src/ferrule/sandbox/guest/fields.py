"""Keeping the code's copies of the host's fields in step with the host.

A tracked container or a record sends each change as it is made. Others cannot: a list that the code made
and then assigned, or one that `heapq` changes from C. So every container in a field has a shadow, and
`settle` sends what differs from it before the next request and at the end of the cell.
"""

from __future__ import annotations

import operator
from collections import deque
from collections.abc import Callable, Iterable
from typing import Any

from ferrule.core.codec import Codec, Json
from ferrule.sandbox.guest.containers import Tracked
from ferrule.sandbox.guest.link import LINK
from ferrule.sandbox.guest.records import Record

_CONTAINERS = (list, dict, set, deque, tuple, Record)
# These mean the same whatever else the container holds by now.
_BLIND = frozenset({"append", "extend", "add", "update", "discard", "clear", "__setattr__"})
_MISSING = object()
_LARGE = 100


class Fields:
    """The latest copy of each field that the code has read or assigned."""

    def __init__(self, codec: Codec, tracking: Codec) -> None:
        self.codec, self._tracking = codec, tracking
        self._latest: dict[tuple[str, str], Field] = {}

    def get(self, ref: str, name: str) -> Any:
        field = self._latest.get((ref, name))
        # Otherwise a loop of `self.rows.append(row)` would fetch all the rows again for each one.
        if field and field.changed_at == LINK.activity and len(field.root.shadow) > _LARGE:
            return field.value
        self.settle()
        data = LINK.ask("get", ref, name)
        # While the host's value is the same, so is the object, as it would be in plain Python.
        if field and (data == field.data or data == self._encode_quietly(field.value)):
            field.data, field.seen = data, LINK.calls_answered
            return field.value
        value = self._tracking.decode(data)
        self._watch(ref, name, value, data)
        return value

    def set(self, ref: str, name: str, value: Any) -> None:
        self.settle()
        field = self._latest.get((ref, name))
        # `self.items += [1]` has sent its change already.
        if field and field.value is value and field.current:
            return
        LINK.ask("set", ref, name, [self.codec.encode(value)])
        self._release(ref, name)
        self._watch(ref, name, value, _MISSING)

    def delete(self, ref: str, name: str) -> None:
        self.settle()
        LINK.ask("delete", ref, name)
        self._release(ref, name)

    def settle(self) -> None:
        LINK.check_may_ask()
        for field in list(self._latest.values()):
            for node in [node for node in field.nodes.values() if node.differs()]:
                node.settle()

    def is_latest(self, field: Field) -> bool:
        return self._latest.get((field.ref, field.name)) is field

    def _watch(self, ref: str, name: str, value: Any, data: Json) -> None:
        if isinstance(value, _CONTAINERS):
            self._latest[ref, name] = Field(self, ref, name, value, data)
        else:
            self._latest.pop((ref, name), None)

    def _release(self, ref: str, name: str) -> None:
        """The field's old value is now the code's own."""
        if field := self._latest.pop((ref, name), None):
            field.released = True

    def _encode_quietly(self, value: Any) -> Json:
        try:
            return self.codec.encode(value)
        except TypeError:
            return _MISSING


class Field:
    def __init__(self, fields: Fields, ref: str, name: str, value: Any, data: Json) -> None:
        self.fields, self.ref, self.name, self.value, self.data = fields, ref, name, value, data
        self.seen = LINK.calls_answered
        self.released = False
        self.nodes: dict[int, Node] = {}
        self.changed_at = -1
        self.adopt(value, None, None)
        self.root = self.nodes[id(value)]

    @property
    def current(self) -> bool:
        return self.seen == LINK.calls_answered and self.fields.is_latest(self)

    def adopt(self, value: Any, parent: Node | None, key: Any) -> None:
        if not isinstance(value, _CONTAINERS):
            return
        if node := self.nodes.get(id(value)):
            node.parent, node.key = parent, key
            node.shadow = _copy(node.contents)
        else:
            node = self.nodes[id(value)] = Node(self, value, parent, key)
        if isinstance(value, Tracked | Record):
            object.__setattr__(value, "_node", node)
        for inner, item in _children(node.contents):
            self.adopt(item, node, inner)


class Node:
    """One container within a field."""

    __slots__ = ("contents", "field", "key", "parent", "shadow", "value")

    def __init__(self, field: Field, value: Any, parent: Node | None, key: Any) -> None:
        self.field, self.value, self.parent, self.key = field, value, parent, key
        self.contents = _contents(value)
        self.shadow = _copy(self.contents)

    def differs(self) -> bool:
        try:
            return bool(self.contents != self.shadow)
        except ValueError:  # A numpy array has no single truth value.
            return True

    def change(self, method: str, args: tuple[Any, ...], action: Callable[[], Any]) -> Any:
        """Make a change here and on the host, or in neither place."""
        if self._lineage() is None:
            return action()
        LINK.check_may_ask()
        self.settle()
        try:
            result = action()
        except BaseException:
            _refill(self.contents, self.shadow)
            raise
        self._send(method, args)
        return result

    def settle(self) -> None:
        if self.parent:
            self.parent.settle()
        if not self.differs():
            return
        if self._lineage() is None:
            self.field.nodes.pop(id(self.value), None)
        elif isinstance(self.value, Record):
            for name, item in list(self.contents.items()):
                if self.shadow.get(name, _MISSING) is not item:
                    self._send("__setattr__", (name, item))
        else:
            self._send("__replace__", ())

    def _send(self, method: str, args: tuple[Any, ...]) -> None:
        field, encode = self.field, self.field.fields.codec.encode
        try:
            data = [encode(arg) for arg in ((self.value,) if method == "__replace__" else args)]
            path = [encode(key) for key in self._path_on_host(method)]
            LINK.ask("change", field.ref, field.name, data, path=path, method=method)
        except BaseException:
            _refill(self.contents, self.shadow)
            raise
        field.data, field.changed_at = _MISSING, LINK.activity
        if not field.fields.is_latest(field):
            LINK.calls_answered += 1
        if method == "append":
            self.shadow.append(args[0])
            field.adopt(args[0], self, len(self.contents) - 1)
            return
        before, self.shadow = self.shadow, _copy(self.contents)
        if method in ("__setitem__", "__setattr__", "insert"):
            field.adopt(args[1], self, args[0])
        elif method in ("extend", "update", "__replace__"):
            known = {id(item) for _, item in _children(before)}
            for key, item in _children(self.contents):
                if id(item) not in known:
                    field.adopt(item, self, key)

    def _lineage(self) -> list[Node] | None:
        """The nodes from below the root down to this one; None if it has left the field."""
        if self.parent is None:
            return None if self.field.released else []
        siblings = self.parent.contents
        if _at(siblings, self.key) is not self.value:
            self.key = next((key for key, item in _children(siblings) if item is self.value), _MISSING)
        above = None if self.key is _MISSING else self.parent._lineage()
        return None if above is None else [*above, self]

    def _path_on_host(self, method: str) -> list[Any]:
        """A call may have moved things since the field was read, and a change must not hit another item."""
        field, lineage = self.field, self._lineage() or []
        blind = method in _BLIND or (method == "__setitem__" and isinstance(self.value, dict))
        if field.current or (blind and not any(_is_sequence(node.parent) for node in lineage)):
            return [node.key for node in lineage]
        there = field.fields.codec.decode(LINK.ask("get", field.ref, field.name))
        path = []
        for node in lineage:
            path.append(node._key_in(there) if _is_sequence(node.parent) else node.key)
            there = _at(_contents(there), path[-1])
        if there is _MISSING or not (blind or _snapshot(there, {}) == _snapshot(self.value, field.nodes)):
            raise RuntimeError(f"{field.name} has changed since this value was read from it; read it again")
        return path

    def _key_in(self, there: Any) -> Any:
        assert self.parent
        if not isinstance(there, list | tuple | deque):
            return _MISSING
        known = _snapshot(self.value, self.field.nodes)
        if _snapshot(_at(there, self.key), {}) == known:
            return self.key
        equal = [index for index, item in enumerate(there) if _snapshot(item, {}) == known]
        if len(equal) == 1:
            return equal[0]
        # With nothing like it and the same length, the host changed this very item.
        return self.key if not equal and len(there) == len(self.parent.contents) else _MISSING


def _snapshot(value: Any, nodes: dict[int, Node]) -> Any:
    """For comparing: `value` at every depth, without the changes that its `nodes` have yet to send."""
    if not isinstance(value, _CONTAINERS):
        return value
    contents = nodes[id(value)].shadow if id(value) in nodes else _contents(value)
    if isinstance(contents, set):
        return contents
    return {key: _snapshot(item, nodes) for key, item in _children(contents)}


def _is_sequence(node: Node | None) -> bool:
    return node is not None and not isinstance(node.contents, dict)


def _contents(value: Any) -> Any:
    return vars(value) if isinstance(value, Record) else value


def _copy(contents: Any) -> Any:
    kind = _kind(contents)
    return contents if kind is tuple else kind(contents)


def _kind(contents: Any) -> Any:
    return next(kind for kind in _CONTAINERS if isinstance(contents, kind))


def _refill(contents: Any, shadow: Any) -> None:
    kind = _kind(contents)
    kind.clear(contents)
    (kind.update if kind in (dict, set) else kind.extend)(contents, shadow)


def _children(contents: Any) -> Iterable[tuple[Any, Any]]:
    if isinstance(contents, dict):
        return contents.items()
    return () if isinstance(contents, set) else enumerate(contents)


def _at(contents: Any, key: Any) -> Any:
    if isinstance(contents, dict):
        return contents.get(key, _MISSING)
    try:
        return operator.getitem(contents, key)
    except (LookupError, TypeError):
        return _MISSING
