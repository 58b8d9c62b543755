import ast
import warnings
from dataclasses import dataclass
from decimal import Decimal
from enum import Enum
from types import SimpleNamespace
from typing import Annotated

import httpx
import pytest
from pydantic import BaseModel, Field, SecretStr

from ferrule.catalog.doc import doc
from ferrule.catalog.marks import hidden, spec
from ferrule.catalog.overview import overview, search_members
from ferrule.core.operation import Operation


class Status(Enum):
    PAID = "paid"


class Order(BaseModel):
    """A purchase."""

    total: Decimal = Field(gt=0, description="In euros.")
    status: Status = Status.PAID
    cost: Annotated[int, hidden] = 0


class Shell:
    """Runs commands."""

    async def run(self, command: str, *, timeout: float = 30.0) -> str:
        """Run a command in bash."""


class Support:
    """Answers refund requests."""

    greeting = "classified"

    def __init__(self, limit: Decimal = Decimal(5)):
        self.shell = Shell()
        self.limit = limit
        self.last = None
        self.pin: Annotated[str, hidden] = "classified"

    @property
    def open_orders(self) -> int:
        """How many wait."""
        raise AssertionError("a property was run")

    def order(self, order_id: str, token: SecretStr = "classified") -> Order | None:
        """Look an order up.

        Old ones too.
        """

    @hidden
    def purge(self): ...


PAGE = '''\
class Support:
    """Answers refund requests."""
    greeting: str
    open_orders: int  # How many wait; read-only
    shell: Shell
    limit: Decimal
    last: Any | None
    def order(self, order_id: str, token: SecretStr = ...) -> Order | None:
        """Look an order up.

        Old ones too.
        """

class Shell:
    """Runs commands."""
    async def run(self, command: str, *, timeout: float = 30.0) -> str:
        """Run a command in bash."""

class Order:
    """A purchase."""
    total: Decimal  # > 0; In euros
    status: Status = Status.PAID

class Status(Enum):
    PAID = 'paid\''''


def test_an_object_is_shown_with_its_tools_and_types():
    assert doc(Support()) == doc(Support) == PAGE
    ast.parse(PAGE)


def test_the_page_does_not_change_with_values():
    support = Support()
    support.last, support.limit = "A-1", 7
    assert doc(support) == overview(support) == PAGE


def test_options_shorten_the_page():
    assert "Old ones" not in doc(Support(), concise=True)
    assert "class Order" not in doc(Support(), inline_depth=0)
    assert "class Status" not in doc(Support(), inline_depth=1)
    assert doc(Support().order, Order).count("class Order") == 1
    assert doc(Shell().run).startswith("async def run(command: str, *, timeout: float = 30.0) -> str:")


def test_a_dataclass_does_not_give_its_values_away():
    @dataclass
    class Login:
        user: str = "classified"
        pin: Annotated[str, hidden] = "classified"

    assert doc(Login()) == "class Login:\n    user: str = ..."
    assert "pin" not in doc(Login)


def test_a_function_attribute_needs_hints_and_is_warned_about_once():
    class Desk: ...

    def tax(amount: int) -> int: ...

    desk = Desk()
    desk.tax, desk.guess = tax, lambda x: x
    with pytest.warns(UserWarning, match=r"Desk\.guess is a function with no type hints"):
        assert doc(desk) == "class Desk:\n    def tax(self, amount: int) -> int: ..."
    with warnings.catch_warnings(action="error"):
        doc(desk)


def test_an_object_may_write_its_own_page_and_tools_may_hold_each_other():
    class Guide:
        def __ferrule_doc__(self):
            return "Be brief."

    support = Support()
    support.guide, support.shell.owner = Guide(), support
    assert doc(support.guide) == "Be brief."
    assert "# self.guide\nBe brief." in doc(support)
    assert doc(support).count("class Support") == 1


def test_a_librarys_client_gets_a_pointer_instead_of_its_whole_manual():
    with httpx.Client() as client:
        page = overview(holding(client))
    assert "doc(self.tools) lists them all" in page and "Old ones too." in page and len(page) < 1200


def foreign(schema):
    signature = SimpleNamespace(input_schema=schema, output_schema=schema)
    return Operation(name="walk", handler=print, signature=signature, description="Walk a tree.")


def test_r11_a_schema_that_refers_to_itself_has_a_finite_page():
    reference = {"$ref": "#/$defs/Folder"}
    folder = {"type": "object", "properties": {"folders": {"type": "array", "items": reference}}}
    depth = {"type": ["integer", "null"], "default": 2, "description": "How far."}
    schema = {
        "properties": {"depth": depth, "root": reference},
        "required": ["root"],
        "$defs": {"Folder": folder},
    }
    page = doc(foreign(schema))
    assert "async def walk(root: Folder, depth: int | None = 2) -> WalkResult:" in page
    assert "depth: How far." in page
    assert page.count("class Folder(TypedDict):\n    folders: NotRequired[list[Folder]]") == 1


def _fanning_out(levels):
    definitions = {
        f"n{i}": {"prefixItems": [{"$ref": f"#/$defs/n{i + 1}"}] * 30, "type": "array"} for i in range(levels)
    }
    return {"properties": {"a": {"$ref": "#/$defs/n0"}}, "$defs": definitions}


@pytest.mark.parametrize(
    "schema",
    [
        {"$ref": "#"},
        {"properties": {"a": {"$ref": "#"}, "b": {"$ref": "https://example.com/x"}, "c": True}},
        {"properties": {"a": {"anyOf": [{"$ref": "#/properties/a"}]}, "b": {"type": 3, "enum": 1}}},
        {"properties": [], "required": "a"},
        _fanning_out(10),
    ],
)
def test_a_strange_schema_still_gives_a_short_page(schema):
    page = doc(foreign(schema))
    assert "async def walk(" in page and len(page) < 20_000


def toolbox(count):
    def make(number):
        def method(self, query: str) -> str: ...

        method.__doc__ = f"Look up the ledger of branch b{number}."
        return method

    return type("Toolbox", (), {f"ledger_{number}": make(number) for number in range(count)})()


def holding(tools):
    support = Support()
    support.tools = tools
    return support


@pytest.mark.parametrize("arrange", [lambda tools: tools, holding])
def test_the_overview_does_not_grow_from_200_to_2000_tools(arrange):
    small, large = (overview(arrange(toolbox(count))) for count in (200, 2000))
    assert small == large and len(small) < 1000
    assert 'search_tools("words")' in small and "doc(self." in small


@pytest.mark.parametrize("budget", [200, 300, 600, 1500, 4000])
def test_the_overview_keeps_to_its_budget(budget):
    for subject in (Support(), toolbox(30), toolbox(200)):
        assert len(overview(subject, budget)) <= budget


def test_the_overview_and_the_search_follow_changes_to_an_instance():
    support = Support()
    assert overview(support) is overview(Support())
    assert search_members(support, "bash") == (
        "await self.shell.run(command: str, *, timeout: float = 30.0) -> str  # Run a command in bash."
    )
    spec(support, "shell", hidden=True)
    assert "shell" not in overview(support).lower()
    assert search_members(support, "bash purge").startswith("No tool matches")


def test_search_finds_one_tool_among_many():
    found = search_members(holding(toolbox(500)), "ledger of b321", limit=3).splitlines()
    assert len(found) == 3 and found[0].startswith("self.tools.ledger_321(query: str) -> str")
