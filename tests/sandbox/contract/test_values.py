import datetime as dt
from decimal import Decimal

import pytest

from tests.sandbox.host import record, wire

REPLY = wire("type", type="shop:Reply", kind="record", fields=["text", "tags"], defaults={"tags": []})
STATUS = wire("type", type="shop:Status", kind="enum", members={"PAID": "paid", "OPEN": "open"})
PAID = wire("enum", type="shop:Status", name="PAID", v="paid")


async def test_values_cross_both_ways_unchanged(box):
    for value in [
        *(None, True, 1.5, float("inf"), -(2**5000), "é\0", b"\xff", Decimal("19.90"), "x" * 2_000_000),
        *((1, [2]), {1, 2}, {1: "a"}, {"$": "handle", "ref": "self"}),
        *(dt.date(2024, 2, 29), dt.datetime(2024, 1, 1, tzinfo=dt.UTC), dt.timedelta(days=1)),
        *(record("Order", id=1), wire("record", type="shop:Order", fields={}, origin=7), PAID),
    ]:
        back = await box.value("return self.echo(value)", value=value)
        assert back == value and type(back) is type(value)


async def test_a_record_reads_like_its_class(box):
    order = record("Order", id="A-1", total=Decimal("5.50"), status=PAID)
    code = "print(order)\nprint(order.total * 2, order.status == Status.PAID, order.status.value)"
    assert await box.printed(code, order=order, Status=STATUS) == (
        "Order(id='A-1', total=Decimal('5.50'), status=<Status.PAID: 'paid'>)\n11.00 True paid\n"
    )


async def test_the_code_builds_the_result_type(box):
    assert await box.value("return Reply('hi')", Reply=REPLY) == record("Reply", text="hi", tags=[])
    assert await box.value("return Status('paid')", Status=STATUS) == PAID
    row = wire("type", type="shop:Row", kind="dict")
    assert await box.value("return Row(a=1)", Row=row) == {"a": 1}
    assert await box.value("return Reply") == wire("type", type="shop:Reply")


async def test_a_misspelt_field_is_named(box):
    error = (await box.run("Reply(txt='hi')", Reply=REPLY)).error
    assert error.endswith("Reply has no field 'txt'; did you mean text?")


async def test_a_named_tuple_unpacks(box):
    point = wire("record", type="shop:Point", fields={"x": 1, "y": 2}, tuple=True)
    assert await box.value("x, y = p\nreturn [x, y, p[1], p.x, p]", p=point) == [1, 2, 2, 1, point]


async def test_a_secret_prints_as_a_mask_and_goes_back(box):
    secret = wire("secret", ref="3")
    cell = await box.run("print(f'{key}')\nreturn key", key=secret)
    assert (cell.stdout, cell.value) == ("**********\n", secret)


async def test_handles_and_functions_call_the_host(box, host):
    cart = wire("handle", ref="7", type="Cart", methods={"add": "sync"})
    plus = wire("function", ref="module", name="add", mode="sync")
    code = "return [cart.add(1, 2), plus(3, 4), cart]"
    assert await box.value(code, cart=cart, plus=plus) == [3, 7, wire("handle", ref="7")]
    assert [each.ref for each in host.requests] == ["7", "module"]


@pytest.mark.parametrize(
    ("code", "why"),
    [
        ("return print", "cannot leave the sandbox"),
        ("return self.fetch(1)", "await it first"),
        ("x = []\nx.append(x)\nreturn x", "holds itself"),
        ("self.echo('x' * 40_000_000)", "at most 33,554,432 can be sent"),
    ],
)
async def test_what_cannot_cross_is_an_error_in_the_cell(box, host, code, why):
    cell = await box.run(code)
    assert why in cell.error
    assert (cell.returned, cell.stopped, host.calls) == (False, False, [])


async def test_fields_are_read_assigned_and_deleted(box, host):
    host.fields.update(count=1, old=0)
    await box.printed("self.count += 1\nself.note = 'n'\ndel self.old")
    assert host.fields == {"count": 2, "note": "n"}
    assert await box.value("return hasattr(self, 'old')") is False


async def test_a_change_in_place_is_sent_as_that_change(box, host):
    host.fields.update(items=[], carts={"a": [record("Line", n=1)]})
    await box.printed("self.items.append(1)\nself.carts['a'][0].n = 2")
    changes = [(r.name, r.path, r.method, r.args) for r in host.requests if r.action == "change"]
    assert changes == [("items", [], "append", [1]), ("carts", ["a", 0], "__setattr__", ["n", 2])]
    assert host.fields == {"items": [1], "carts": {"a": [record("Line", n=2)]}}
