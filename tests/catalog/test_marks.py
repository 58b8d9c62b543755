import functools
import subprocess
import sys

import pytest

from ferrule.catalog.marks import hidden, spec, tool
from ferrule.catalog.members import methods_of, module_names
from ferrule.catalog.python import function_operation, operation_of, property_operation
from ferrule.core.errors import ConfigError


def test_tool_returns_the_function_itself():
    def plain(): ...

    assert tool(plain) is plain
    assert tool(effect="read")(plain) is plain
    assert function_operation(plain, "plain").effect == "read"


@pytest.mark.parametrize(
    ("facts", "message"),
    [
        ({"effect": "raed"}, "did you mean read"),
        ({"timeout": 3}, "did you mean timeout_s"),
        ({"timeout_s": 0}, "above 0"),
        ({"timeout_s": True}, "above 0"),
        ({"timeout_s": float("nan")}, "above 0"),
        ({"approval": " "}, "approval must be"),
        ({"approval": lambda: True}, "approval must be"),
        ({"inline": "yes"}, "True or False"),
        ({"reconcile": 3}, "a function or the name of a method"),
    ],
)
def test_a_wrong_fact_is_refused_at_once(facts, message):
    with pytest.raises(ConfigError, match=message):
        tool(**facts)


def test_a_fact_without_its_name_is_refused():
    with pytest.raises(ConfigError, match="facts are named"):
        tool("read")


def test_tool_works_on_either_side_of_other_decorators():
    class Shop:
        @tool(effect="read")
        @staticmethod
        def outer(x: int): ...

        @classmethod
        @tool(effect="read")
        def inner(cls, x: int): ...

        @tool(effect="read")
        @functools.cache  # noqa: B019
        def cached(self, x: int): ...

        @tool(effect="once")
        @property
        def ticket(self): ...

    for name in ("outer", "inner", "cached"):
        operation = operation_of(Shop(), name)
        assert (operation.effect, list(operation.signature.input_schema["properties"])) == ("read", ["x"])
    assert property_operation(Shop(), "ticket").effect == "once"


def test_an_override_keeps_the_facts_that_it_does_not_restate():
    class Base:
        @tool(approval=True, timeout_s=5)
        def pay(self):
            """Send money."""

    class Quiet(Base):
        def pay(self): ...

    class Slow(Quiet):
        @tool(timeout_s=60)
        def pay(self): ...

    class Free(Slow):
        @tool(approval=False)
        def pay(self): ...

    found = [operation_of(cls(), "pay") for cls in (Quiet, Slow, Free)]
    assert [(each.approval, each.timeout_s) for each in found] == [(True, 5), (True, 60), (False, 60)]
    assert found[0].description == "Send money."
    assert function_operation(Quiet().pay, "pay").approval is True


def test_an_override_of_a_hidden_method_stays_hidden_until_revealed():
    class Base:
        @hidden
        def pay(self): ...

    class Child(Base):
        def pay(self): ...

    class Open(Base):
        @spec(hidden=False)
        def pay(self): ...

    assert (methods_of(Child()), methods_of(Open())) == ({}, {"pay": "sync"})


def test_an_underscore_name_cannot_be_revealed():
    with pytest.raises(ConfigError, match="underscore"):
        spec(object, "_pay", hidden=False)


MODULE = """
from __future__ import annotations
import json, os
from typing import Annotated
from ferrule.catalog.marks import hidden
with hidden:
    import os
    from shutil import rmtree as remove
    with hidden:
        KEY = "k"
    def wipe(): ...
RATE = 2
TOKEN: Annotated[Missing, hidden] = "t"
_private = 1
@hidden
def purge(): ...
@hidden
class Vault: ...
class Safe(Vault): ...
"""


def test_a_module_shows_only_what_it_did_not_hide():
    names = {}
    exec(MODULE, names)
    assert set(module_names(names)) - {"Annotated", "hidden"} == {"json", "RATE", "Safe"}


def test_defining_and_listing_tools_imports_nothing_heavy():
    code = """
import sys
from ferrule.catalog import catalog, checks, doc, generation, marks, members, python
class Shop:
    @marks.tool(effect="read")
    async def order(self, order_id: str) -> dict: ...
generation.is_generation(Shop.order), python.operations_of(Shop()), doc.doc(Shop())
print([name for name in ("pydantic", "docstring_parser", "typing_extensions") if name in sys.modules])
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
