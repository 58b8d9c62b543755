from __future__ import annotations

import functools
import sqlite3
from dataclasses import dataclass
from decimal import Decimal
from typing import TYPE_CHECKING, Annotated, Any, Final
from unittest.mock import AsyncMock

import pytest
from pydantic import BaseModel, field_validator

from ferrule.catalog.marks import hidden, nosnapshot, spec
from ferrule.catalog.members import field_of, hidden_names, members, method_of, methods_of, unsaved_names

if TYPE_CHECKING:
    import vaults


class Base:
    __ferrule_hidden__ = ("context",)

    def __init__(self):
        self.context = {}


class Shop(Base):
    __ferrule_hidden__ = ("events",)
    limit: Decimal = Decimal(5)
    currency: Final[str] = "EUR"
    key: Annotated[str, hidden] | None = "k"
    vault: Annotated[vaults.Vault[str], hidden]
    odd: Annotated[Decimal.no_such_thing, hidden] = 1
    cache: Annotated[dict, nosnapshot]

    def __init__(self):
        super().__init__()
        self.events, self._pool = [], None
        self.count = 0
        self.notes: list[str] = []
        self.pin: Annotated[str, hidden] = "1234"

    def order(self): ...
    async def refund(self): ...
    def _pay(self): ...

    def connect(self):
        self.session: Annotated[Any, hidden] = object()

    async def watch(self):
        yield 1

    @property
    def total(self) -> int:
        raise AssertionError("a property was run")

    @hidden
    @property
    def margin(self): ...

    def __getattr__(self, name):
        raise AssertionError("__getattr__ was run")


def test_members_are_the_public_methods_and_fields():
    found = members(Shop())
    assert found.methods == {"order": "sync", "refund": "async", "connect": "sync", "watch": "stream"}
    assert set(found.fields) == {"limit", "currency", "cache", "count", "notes", "total"}


HIDDEN = {"context", "events", "key", "vault", "odd", "pin", "session", "margin"}


@pytest.mark.parametrize("name", [*sorted(HIDDEN), "_pay", "_pool", "__class__", "__init__", "", "nothing"])
def test_a_hidden_name_is_neither_method_nor_field(name):
    shop = Shop()
    shop.connect()
    assert (method_of(shop, name), field_of(shop, name)) == (None, None)


def test_marked_names_are_listed():
    assert hidden_names(Shop) == hidden_names(Shop()) == HIDDEN
    assert unsaved_names(Shop()) == {"cache"}


def test_a_field_has_its_declared_type_and_a_guess_never_binds():
    shop = Shop()
    assert field_of(shop, "limit").annotation is Decimal
    assert field_of(shop, "notes").annotation == list[str]
    assert (field_of(shop, "count").annotation, field_of(shop, "count").inferred) == (Any, int)
    total = field_of(shop, "total")
    assert (total.annotation, total.is_property, total.settable) == (int, True, False)
    assert not field_of(shop, "currency").settable


def test_spec_changes_one_instance_only():
    shop, other = Shop(), Shop()
    spec(shop, "context", hidden=False)
    spec(shop, "order", hidden=True)
    assert field_of(shop, "context") and not field_of(other, "context")
    assert "order" in methods_of(other) and "order" not in methods_of(shop)


def test_an_instance_may_add_replace_and_shadow_methods():
    shop = Shop()
    shop.extra, shop.order, shop.refund = functools.partial(int, base=2), AsyncMock(), None
    shop.secret = hidden(lambda: 1)
    assert methods_of(shop) == {"order": "async", "connect": "sync", "watch": "stream", "extra": "sync"}
    assert "extra" not in methods_of(Shop())


def test_a_method_added_to_a_class_later_is_seen():
    class Late: ...

    assert methods_of(Late()) == {}
    Late.added = lambda self: 1
    assert methods_of(Late()) == {"added": "sync"}


def test_a_model_offers_none_of_pydantics_machinery():
    class Order(BaseModel, frozen=True):
        amount: int = 1
        cost: Annotated[int, hidden] = 0

        @field_validator("amount")
        @classmethod
        def positive(cls, value):
            return value

        def total(self): ...

    found = members(Order())
    assert (list(found.methods), list(found.fields)) == (["total"], ["amount"])
    assert not found.fields["amount"].settable


def test_slots_and_classes_written_in_c_have_members():
    @dataclass(slots=True)
    class Line:
        sku: str
        cost: Annotated[int, hidden] = 0

    assert list(members(Line("a")).fields) == ["sku"]
    assert method_of(sqlite3.Connection, "execute") == "sync"
