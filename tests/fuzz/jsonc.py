"""JSON with comments reads as `json` reads plain JSON, and an edit changes one member and no other byte.

The first byte chooses the edit, and the rest is the document.
"""

import json

from ferrule.mcp.configs import jsonc

MODULES = ["ferrule.mcp.configs.jsonc"]
SEEDS = [
    bytes([choice]) + text
    for choice in range(0, 32, 3)
    for text in (
        b"",
        b"// nothing yet",
        b'{"a": 1, "b": {"c": [1, "//", "/*"], "d": {}}, "a": null}',
        b'{\r\n\t// one\r\n\t"a": {"b": 1, /* two */}, // three\r\n\t"c": "\\"}," /* four */ ,\r\n}\r\n',
        b'/* a\n b */ {\n  "mcpServers": {\n    "x": {"args": ["a",],}\n  } // end\n}\n',
    )
]
VALUES = [7, "é // /* ,}", {"k": [1, {}]}, {}]


def check(data: bytes) -> None:
    choice, text = data[0] if data else 0, data[1:].decode(errors="replace")
    try:
        values = jsonc.loads(text)
    except (ValueError, RecursionError):
        assert not _is_plain(text)
        return
    if _is_plain(text):
        assert _same(json.loads(text), values)
    if isinstance(values, dict) and text.count("{") + text.count("[") < 64:
        _edit(text, values, choice)


def _edit(text, values, choice):
    places = [*_places(values, [])]
    holder, path = places[choice // 3 % len(places)]
    value, key = VALUES[choice % len(VALUES)], path[-1]
    is_new, old = key not in holder, holder.get(key)
    if is_new or choice % 3:
        holder[key], edited = value, jsonc.put(text, path, value)
    else:
        del holder[key]
        edited = jsonc.drop(text, path)
    assert _same(jsonc.loads(edited), values), edited
    if _is_plain(text):
        assert _is_plain(edited), edited
    if is_new:
        assert _is_within(text, edited), edited
    elif key not in holder:
        assert _is_within(edited, text), edited
        assert _is_within(_comments(edited), _comments(text)), edited
    elif not isinstance(old, dict | list):
        assert _comments(edited) == _comments(text), edited
        assert jsonc.put(edited, path, 0) == jsonc.put(text, path, 0), edited


def _places(holder, path):
    yield holder, [*path, "new"]
    for key, value in holder.items():
        yield holder, [*path, key]
        if isinstance(value, dict):
            yield from _places(value, [*path, key])


def _same(one, other):
    return json.dumps(one) == json.dumps(other)


def _is_plain(text):
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True


def _comments(text):
    return [found[0] for found in jsonc.TOKEN.finditer(text) if found["comment"]]


def _is_within(part, whole):
    rest = iter(whole)
    return all(each in rest for each in part)
