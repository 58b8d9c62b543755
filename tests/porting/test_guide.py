"""The porting guide sends its readers to operations that exist."""

import re
from pathlib import Path

GUIDE = (Path(__file__).parents[2] / "docs" / "porting.md").read_text(encoding="utf-8")


async def test_each_old_route_leads_to_an_operation_with_those_arguments(runtime):
    made = await runtime.admin("tokens.create", scopes=["admin"])
    offered = await runtime.access(runtime.authenticate(made.token)).operations()
    takes = {each.name: set(each.signature.input_schema.get("properties", ())) for each in offered}

    named = re.findall(r"`(admin\.[\w.]+)\((.*?)\)`", GUIDE)
    assert named
    for name, arguments in named:
        assert set(re.findall(r"\w+", arguments)) <= takes[name], name
