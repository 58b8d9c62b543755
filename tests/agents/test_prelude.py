import asyncio

import pytest

from ferrule.agents.prelude import Prelude, run_prelude

SOURCE = '''
import asyncio

def build(rate):
    class Base:
        def fee(self):
            return 1

    class Desk(Base):
        async def empty(self, request):
            """Nothing comes first."""
            ...

        async def prepare(self, amount, /, *rest, **more):
            await asyncio.sleep(0)
            total = amount * rate + super().fee()
            scaled = (lambda: total * 2)()
            unused = 0
            del unused
            ...

        async def early(self, kind):
            try:
                if kind == "bare":
                    return
                if kind == "value":
                    return 7
                if kind == "error":
                    raise KeyError(kind)
            finally:
                self.cleaned = True
            ...

        async def short(self, request): ...

    return Desk()
'''


@pytest.fixture
def desk():
    names = {}
    exec(SOURCE, names)
    return names["build"](rate=10)


@pytest.mark.parametrize("name", ["empty", "short"])
async def test_with_no_statements_the_variables_are_the_arguments(desk, name):
    assert await run_prelude(getattr(type(desk), name), desk, {"request": "hi"}) == Prelude({"request": "hi"})


async def test_awaits_closures_and_super_work_with_no_source_file(desk):
    found = await run_prelude(type(desk).prepare, desk, {"amount": 2, "rest": [3], "note": "n"})
    assert found == Prelude({"amount": 2, "rest": (3,), "more": {"note": "n"}, "total": 21, "scaled": 42})


@pytest.mark.parametrize(
    ("kind", "returned", "value"), [("bare", True, None), ("value", True, 7), ("", False, None)]
)
async def test_an_early_return_is_told_from_reaching_the_end(desk, kind, returned, value):
    found = await run_prelude(type(desk).early, desk, {"kind": kind})
    assert (found.returned, found.value, desk.cleaned) == (returned, value, True)


async def test_an_error_reaches_the_caller(desk):
    with pytest.raises(KeyError):
        await run_prelude(type(desk).early, desk, {"kind": "error"})


async def test_concurrent_preludes_keep_their_own_variables(desk):
    found = await asyncio.gather(*(run_prelude(type(desk).prepare, desk, {"amount": n}) for n in range(3)))
    assert [each.variables["total"] for each in found] == [1, 11, 21]
