import json
import random
import re

import pytest

from ferrule.mcp.configs import jsonc

WORDS = ["a", "b", "é", "//x", "/*", '"},', "\\", ""]


def value_from(rng, depth):
    if depth and rng.random() < 0.6:
        return {key: value_from(rng, depth - 1) for key in rng.sample(WORDS, rng.randrange(4))}
    return rng.choice([*WORDS, 1, -2.5, True, None, [], ["]", {"a": 1}]])


def text_from(rng, value, loose):
    """With comments and trailing commas, if `loose`, wherever they may stand."""

    def gap():
        note = f"note{rng.randrange(10**9)}"
        comments = [f'// {note} "}},\n', f"/* {note}, */", f"/* {note}\n// */"] * loose
        return "".join(rng.choices(["", " ", "\n", "\n  ", "\r\n\t", *comments], k=rng.randrange(3)))

    if not isinstance(value, dict):
        return gap() + json.dumps(value) + gap()
    members = [
        f"{gap()}{json.dumps(key)}{gap()}:{text_from(rng, each, loose)}" for key, each in value.items()
    ]
    trailing = "," * bool(loose and members and rng.random() < 0.5)
    return f"{gap()}{{{','.join(members)}{trailing}{gap()}}}{gap()}"


@pytest.mark.parametrize("loose", [False, True])
def test_an_edit_changes_one_member_and_an_addition_only_inserts(loose):
    rng = random.Random(28)
    loads = jsonc.loads if loose else json.loads
    for _ in range(300):
        values = {"root": value_from(rng, 3)} if rng.random() < 0.9 else {}
        text = text_from(rng, values, loose)
        assert loads(text) == values
        for _ in range(5):
            holder, path = values, []
            while (
                isinstance(holder.get(key := rng.choice([*holder, *holder, "new"])), dict)
                and rng.random() < 0.8
            ):
                holder, path = holder[key], [*path, key]
            is_new, is_leaf = key not in holder, not isinstance(holder.get(key), dict)
            if is_new or rng.random() < 0.5:
                holder[key] = value_from(rng, 2)
                edited = jsonc.put(text, [*path, key], holder[key])
                assert not is_leaf or re.findall(r"note\d+", edited) == re.findall(r"note\d+", text)
            else:
                del holder[key]
                edited = jsonc.drop(text, [*path, key])
            assert json.dumps(loads(edited)) == json.dumps(values), text
            remaining = iter(edited)
            assert not is_new or all(character in remaining for character in text)
            text = edited


def test_removing_a_member_keeps_the_comments_around_it():
    text = '{\n  "a": 1, // one\n  // two\n  "b": {\n    "c": 2\n  }\n  // three\n}'
    assert jsonc.drop(text, ["b"]) == '{\n  "a": 1 // one\n  // two\n  // three\n}'


def test_of_a_repeated_key_the_last_is_set_and_all_are_removed():
    text = '{"a": 1, "b": 2, "a": 3}'
    assert jsonc.put(text, ["a"], 4) == '{"a": 1, "b": 2, "a": 4}'
    assert json.loads(jsonc.drop(text, ["a"])) == {"b": 2}


@pytest.mark.parametrize("text", ['/* off\n{"mcpServers": {}}', '{"a": 1} /*/'])
def test_a_comment_that_is_never_closed_is_an_error_and_hides_nothing(text):
    with pytest.raises(json.JSONDecodeError, match="Unterminated comment"):
        jsonc.loads(text)


def test_a_bare_carriage_return_ends_a_comment():
    text = '{\n"a": 1, // one\r"b": 2\n}'
    assert jsonc.loads(jsonc.put(text, ["c"], 3)) == {"a": 1, "b": 2, "c": 3}


def test_a_text_of_spaces_that_json_does_not_have_is_not_empty():
    with pytest.raises(json.JSONDecodeError):
        jsonc.loads("\x0b")
