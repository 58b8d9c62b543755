"""The `change` requests that turn a field's old value into its new one."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ferrule.core.codec import TAG, Json, dumps


@dataclass(frozen=True, slots=True)
class Change:
    path: list[Json]
    method: str
    args: list[Json]

    @property
    def blind(self) -> bool:
        """Whether it means the same whatever else a call has done to the field."""
        return self.method in ("append", "extend", "add", "discard") and int not in map(type, self.path)

    def fits(self, old: Json, there: Json) -> bool:
        """Whether what it changes is, on the host, still what the code saw."""
        keyed = self.method in ("__setitem__", "__delitem__", "__setattr__")
        path = [*self.path, self.args[0]] if keyed else self.path
        for key in path:
            old, there = _children(old).get(dumps(key)), _children(there).get(dumps(key))
            if type(key) is int:
                break
        return bool(_content(old) == _content(there))


def changes(old: Json, new: Json, path: list[Json]) -> Iterator[Change]:
    kind, before, after = _kind(new), _children(old), _children(new)
    keys = {dumps(key): key for key, _ in (*_items(old), *_items(new))}
    if kind == "set":
        yield from (Change(path, "discard", [keys[key]]) for key in before if key not in after)
        yield from (Change(path, "add", [keys[key]]) for key in after if key not in before)
    elif kind in ("list", "deque") and len(after) > len(before) and before == {k: after[k] for k in before}:
        added = list(after.values())[len(before) :]
        yield Change(path, "append", added) if len(added) == 1 else Change(path, "extend", [added])
    else:
        altered = [key for key in after if key not in before or before[key] != after[key]]
        # Several items that differ may have moved, and the host must check them as a whole.
        moved = len(altered) > 1 and not all(_same_thing(before.get(key), after[key]) for key in altered)
        if kind in ("list", "deque") and (len(after) != len(before) or moved):
            yield Change(path, "__replace__", [new])
            return
        yield from (Change(path, "__delitem__", [keys[key]]) for key in before if key not in after)
        for key in altered:
            if _same_thing(before.get(key), after[key]):
                yield from changes(before[key], after[key], [*path, keys[key]])
            else:
                yield Change(
                    path, "__setattr__" if kind == "record" else "__setitem__", [keys[key], after[key]]
                )


def _kind(data: Json) -> Any:
    if isinstance(data, dict):
        return data.get(TAG, "dict")
    return "list" if isinstance(data, list) else None


def _same_thing(old: Json, new: Json) -> bool:
    """Whether `new` is best described as `old`, changed within."""
    kind = _kind(new)
    if kind != _kind(old):
        return False
    if kind == "record":
        origins = [(each["type"], each.get("origin"), list(each["fields"])) for each in (old, new)]
        return origins[0] == origins[1] and not new.get("tuple")
    return kind in ("list", "deque", "dict", "set")


def _items(data: Json) -> list[tuple[Json, Json]]:
    match _kind(data):
        case "list":
            return list(enumerate(data))
        case "tuple" | "deque":
            return list(enumerate(data["v"]))
        case "set":
            return [(item, item) for item in data["v"]]
        case "record":
            return _items(data["fields"])
        case "dict":
            return [(key, item) for key, item in (data["v"] if TAG in data else data.items())]
    return []


def _children(data: Json) -> dict[str, Json]:
    return {dumps(key): item for key, item in _items(data)}


def _content(data: Json) -> Any:
    """Without what only one side says, such as a record's origin or a handle's methods."""
    if _kind(data) == "handle":
        return data["ref"]
    if _kind(data) in ("list", "tuple", "deque", "record", "dict"):
        return {key: _content(item) for key, item in _children(data).items()}
    return data
