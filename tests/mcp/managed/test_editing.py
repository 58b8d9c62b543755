import asyncio

import pytest

from ferrule import ConfigError, Conflict, InvalidCall


async def test_a_namesake_is_kept_unless_replaced_and_its_successor_inherits_no_grant(stored):
    await stored.add(env={"A": "${A}"}, allow=["A"], trusted=True, ask="all")
    await stored.add(env={"A": "${A}"})
    with pytest.raises(Conflict, match="different MCP server named mock"):
        await stored("add", "mock", command="other")
    assert (await stored("show", "mock")).trusted
    new = await stored("add", "mock", command="other", env={"A": "${A}"}, replace=True)
    assert (new.state, new.trusted, new.variables, new.ask) == ("available", False, {"A": False}, "all")


async def test_of_namesakes_that_are_added_at_once_one_wins(stored):
    adding = (stored("add", "x", command=f"c{n}") for n in range(8))
    assert (
        sum(not isinstance(each, Conflict) for each in await asyncio.gather(*adding, return_exceptions=True))
        == 1
    )


@pytest.mark.parametrize(
    ("name", "given", "said"),
    [
        ("x", {}, "either a command or a url"),
        ("x", {"url": "ftp://host"}, "must start with http"),
        ("x", {"command": "c", "headers": {"A": "b"}}, "headers with a url"),
        ("x", {"command": "c", "transport": "pigeon"}, "stdio, sse or"),
        ("x", {"command": "c", "env": {"A": "${TOKEN}"}, "allow": ["TOKN"]}, "did you mean TOKEN"),
        ("a\nb", {"command": "c"}, "printable"),
    ],
)
async def test_a_bad_server_is_refused_and_not_stored(stored, name, given, said):
    with pytest.raises((InvalidCall, ConfigError), match=said):
        await stored("add", name, **given)
    assert await stored("list") == []


async def test_a_misspelt_tool_changes_nothing(stored):
    await stored.add()
    with pytest.raises(Conflict, match="test it first"):
        await stored("configure", "mock", tools_off=["echo"])
    await stored("test", "mock")
    with pytest.raises(InvalidCall, match="did you mean echo"):
        await stored("configure", "mock", tools_off=["ecko"], trusted=True)
    assert not (await stored("show", "mock")).trusted
