"""What an interpreter could get wrong without a word."""

import asyncio
import uuid
from collections import Counter

import pytest

from ferrule.core.media import Image
from ferrule.tools.shell.results import Match, ShellResult
from tests.sandbox.host import record, wire


@pytest.mark.parametrize(
    "code",
    [
        "rows = self.rows\nrows.append([9])",
        "inner = self.rows[1]\ninner.clear()",
        "self.rows.sort(key=lambda row: -row[0])",
        "for row in self.rows:\n    row[0] += 1",
        "del self.rows[0]\ndel self.rows[0][:1]",
        "self.rows[0], self.rows[1] = self.rows[1], self.rows[0]",
        "mine = [1]\nself.rows = [mine]\nmine.append(2)",
        "old = self.rows\nself.rows = []\nold.append(1)",
        "def grow(agent):\n    agent.rows += [[3]]\ngrow(self)",
        "self.n, self.rows = 5, []\nsetattr(self, 'n', self.n + 1)",
        "for self.n in range(3):\n    pass",
        "self.table['a']['b'] = {1}\nself.table['a']['b'].add(2)\nself.table.pop('z')",
        "self.rows.append([4])\nraise ValueError('late')",
        "for n in range(300):\n    self.rows.append([n])",
        "id = type = list = json = len = 1\nself.rows.append([id])",
    ],
)
async def test_a_field_ends_as_it_would_in_plain_python(box, host, code):
    class Plain:
        def __init__(self):
            self.rows, self.n, self.table = [[1], [2, 3]], 0, {"a": {}, "z": 1}

    host.fields, plain = vars(Plain()), Plain()
    failed = "raise" in code
    exec(code.partition("\nraise")[0], {"self": plain})
    cell = await box.run(code)
    assert bool(cell.error) == failed, cell.error
    assert host.fields == vars(plain)


async def test_a_change_through_a_stale_alias_keeps_what_a_tool_did(box, host):
    host.fields["rows"] = [1]
    host.tools["grow"] = lambda: host.fields["rows"].insert(0, 0)
    await box.printed("rows = self.rows\nself.grow()\nrows.append(2)")
    assert "read it again" in (await box.run("rows[0] = 7")).error
    assert await box.value("return self.rows") == [0, 1, 2]


async def test_a_counter_and_a_defaultdict_supply_missing_keys(box, host):
    host.fields.update(counts=Counter(a=1), groups={})
    answer = host.answer

    async def with_hints(request):
        given = await answer(request)
        if request.action != "get":
            return given
        missing = "count" if request.name == "counts" else "list"
        return type(given)({"$": "dict", "v": [[*pair] for pair in given.value.items()], "missing": missing})

    host.answer = with_hints
    code = "self.counts['new'] += 1\nself.counts.update('aa')\nself.groups['k'].append(1)\n"
    assert await box.value(code + "return self.counts.most_common(1)") == [("a", 3)]
    assert host.fields == {"counts": {"a": 3, "new": 1}, "groups": {"k": [1]}}


async def test_a_shell_result_is_text_with_fields(box):
    match = Match("a.py", 3, 4, "one\ntwo\n")
    code = """
        m = full.matches[0]
        text = [f"{full}!", len(full), full.upper(), "k" in full, full == "ok", isinstance(full, str)]
        fields = [full.returncode, full.success, empty.stderr, m[4:4].text, "two" in m, m.numbered]
        return [text, fields, empty or "none", bool(empty), m, full]
    """
    full = ShellResult("ok\n", matches=[match])
    text, fields, *rest = await box.value(code, full=full, empty=ShellResult("", "bad", 1))
    assert text == ["ok!", 2, "OK", True, True, True]
    assert fields == [0, True, "bad", "two\n", True, match.numbered]
    assert rest == ["none", False, match, full] and rest[-1].matches == [match]


async def test_media_and_uuids_are_read_built_and_passed_on(box):
    image, key = Image.from_bytes(b"\x89PNG\r\n\x1a\n", media_type="image/png"), uuid.UUID(int=5)
    cls = wire("import", module="ferrule.core.media", name="Image")
    code = "return [Image.from_bytes(image.data, media_type=image.media_type), isinstance(image, Image), key]"
    assert await box.value(code, image=image, key=key, Image=cls) == [image, True, key]


async def test_the_codes_own_errors_are_told_apart(box):
    code = """
        class Late(ValueError): pass
        class Lost(Exception): pass
        try:
            raise Late("by a day")
        except (Lost, KeyError):
            print("wrong")
        except ValueError as error:
            print(type(error).__name__, isinstance(error, Late), error)
        raise Lost("for good")
    """
    cell = await box.run(code)
    assert cell.stdout == "Late True by a day\n" and cell.error.endswith("Lost: for good")


async def test_formatted_text_is_as_in_plain_python(box):
    code = """return f"{order.id!r:>6}|{order.n:{'0'}3d}|{1.5=}|{{x}}|{None}|{[order.n]}" """
    assert await box.value(code, order=record("Order", id="A", n=7)) == "   'A'|007|1.5=1.5|{x}|None|[7]"


async def test_a_session_may_make_thousands_of_calls(box):
    assert await box.value("return sum([self.add(n, 0) for n in range(1200)])") == 719_400


async def test_a_task_does_not_outlive_its_cell(box, host):
    code = "async def later():\n    await asyncio.sleep(5)\n    self.add(1, 2)\n"
    cell = await box.run(code + "t = asyncio.create_task(later())")
    assert "unfinished task" in cell.stderr
    await box.printed("for n in range(3):\n    await asyncio.sleep(9)")
    assert host.calls == []


async def test_the_loop_runs_while_a_cell_computes(start):
    box = await start(timeout_s=60)
    running = asyncio.create_task(box.run("while True: pass"))
    for _ in range(20):
        await asyncio.sleep(0.005)
    assert box.sandbox.computing and not running.done()
    running.cancel()
    with pytest.raises(asyncio.CancelledError):
        await running


async def test_a_refused_change_is_undone_and_no_call_follows_it(box, host):
    def refuse(request, args):
        raise ValueError("not that one")

    host.fields["rows"], host._change = [1], refuse
    cell = await box.run("rows = self.rows\nrows.append(2)\nself.add(1, 2)")
    assert cell.error.endswith("ValueError: not that one") and host.calls == []
    assert await box.value("return [rows, self.rows]") == [[1], [1]]
