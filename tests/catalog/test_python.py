import functools
import inspect
import io

import pytest
import wrapt

from ferrule.catalog.doc import doc
from ferrule.catalog.marks import hidden, spec, tool
from ferrule.catalog.members import field_of, methods_of, prefix_of
from ferrule.catalog.overview import search_members
from ferrule.catalog.python import (
    function_operation,
    operation_of,
    operations_of,
    property_operation,
)
from ferrule.core.errors import ConfigError, NotFound
from ferrule.core.operation import VERBATIM, Operation


def gated(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return "through the gate"

    wrapper.__ferrule_raw__ = function
    return wrapper


class HelpDesk:
    @gated
    @tool(approval="args.amount > 50", destructive=True)
    def refund(self, amount: int):
        """Send money back."""
        return self, amount

    @hidden
    def purge(self):
        return "purged"

    @property
    def size(self) -> int:
        return 3

    @functools.cached_property
    def stamp(self):
        return object()


def test_a_method_becomes_an_operation_whose_handler_skips_the_wrapper():
    desk = HelpDesk()
    (operation,) = operations_of(desk)
    assert (operation.name, operation.description) == ("help_desk.refund", "Send money back.")
    assert (operation.effect, operation.mode, operation.approval) == ("once", "sync", "args.amount > 50")
    assert operation.owner is desk and operation.destructive
    assert operation.handler(5) == (desk, 5)
    assert operation.signature is operation_of(HelpDesk(), "refund").signature


def test_a_decorator_around_a_gated_method_still_runs():
    desk = HelpDesk()
    desk.again = functools.wraps(desk.refund)(lambda amount: "decorated")
    assert operation_of(desk, "again").handler(1) == "decorated"


def test_a_hidden_method_is_not_found_nor_suggested():
    with pytest.raises(NotFound, match=r"help_desk has no method refnd; did you mean refund\?"):
        operation_of(HelpDesk(), "refnd")
    with pytest.raises(NotFound, match=r"has no method purge$"):
        operation_of(HelpDesk(), "purge")
    assert function_operation(HelpDesk().purge, "purge").handler() == "purged"


def test_a_property_is_a_read():
    desk = HelpDesk()
    operation = property_operation(desk, "size", "desk")
    assert (operation.name, operation.effect, operation.handler()) == ("desk.size", "read", 3)
    assert property_operation(desk, "stamp").handler() is desk.stamp
    with pytest.raises(NotFound):
        property_operation(desk, "refund")


def test_a_generation_method_is_a_flow_with_the_signature_that_was_written():
    async def handle(self, request: str) -> int:
        """Settle it."""

    async def generate(self, *args, **kwargs):
        return "generated"

    generate.__ferrule_generation__, generate.__ferrule_original__ = True, handle
    operation = operation_of(type("Desk", (), {"handle": gated(generate)})(), "handle")
    assert (operation.kind, operation.effect, operation.mode) == ("generation", "flow", "async")
    assert (operation.description, operation.signature.input_schema["required"]) == (
        "Settle it.",
        ["request"],
    )
    assert operation.handler.__func__ is generate


def test_a_proxy_stands_for_its_target():
    class Proxy(wrapt.ObjectProxy):
        @property
        def __ferrule_target__(self):
            return self.__wrapped__

    desk = HelpDesk()
    assert operation_of(Proxy(desk), "refund").owner is desk
    assert doc(Proxy(desk)) == doc(desk)


async def test_every_form_of_reconcile_takes_only_the_key():
    class Bank:
        name = "bank"

        @gated
        async def find(self, key):
            return self.name, key

        @tool(reconcile="find")
        def by_name(self): ...

        @tool(reconcile=lambda self, key: (self.name, key))
        def with_self(self): ...

        @tool(reconcile=lambda key: ("bank", key))
        def alone(self): ...

        @tool(reconcile="fnid")
        def misspelt(self): ...

    for name in ("by_name", "with_self", "alone"):
        found = operation_of(Bank(), name).reconcile("k")
        assert (await found if inspect.isawaitable(found) else found) == ("bank", "k")
    with pytest.raises(ConfigError, match=r"bank\.misspelt: reconcile names fnid"):
        operation_of(Bank(), "misspelt")


def test_an_object_may_supply_its_own_operations():
    class Server:
        def __ferrule_operations__(self, prefix):
            made = functools.partial(Operation, handler=print, signature=VERBATIM, description="List issues.")
            return {name: made(name=f"{prefix}.{name}") for name in ("issues", "wipe")}

    server = Server()
    spec(server, "wipe", hidden=True)
    assert methods_of(server) == {"issues": "async"} and field_of(server, "issues") is None
    assert [each.name for each in operations_of(server, "gh")] == ["gh.issues"]
    assert "async def issues(self)" in doc(server) and "wipe" not in doc(server)
    assert search_members(server, "issue") == "await self.issues()  # List issues."
    with pytest.raises(NotFound):
        operation_of(server, "wipe")


def test_a_method_that_dispatches_on_type_can_be_called_by_name():
    class Printer:
        @functools.singledispatchmethod
        def show(self, value):
            return "anything"

        @show.register
        def _(self, value: int):
            return "a number"

    operation = operation_of(Printer(), "show")
    assert operation.handler(**operation.signature.validate("show", {"value": 1})) == "a number"


def test_a_method_written_in_c_can_be_called():
    stream = io.StringIO()
    operation = operation_of(stream, "write")
    signature = operation.signature
    args, kwargs = signature.unbind(signature.validate("w", signature.bind("w", ["hi"], {})))
    assert operation.handler(*args, **kwargs) == 2 and stream.getvalue() == "hi"


@pytest.mark.parametrize(
    ("name", "prefix"), [("Support", "support"), ("HTTPClient", "http_client"), ("_S3Store", "s3_store")]
)
def test_the_prefix_is_the_class_name_in_snake_case(name, prefix):
    cls = type(name, (), {})
    assert prefix_of(cls) == prefix_of(cls()) == prefix
