"""Full Python: the standard library, installed packages and asyncio."""

import asyncio
import sys

import pytest

from ferrule.sandbox.cpython.process import FORKSERVER
from tests.sandbox.host import NOW, SmallHost, wire
from tests.support.waiting import until


async def test_the_standard_library_works(box):
    code = """
        import csv, dataclasses, datetime, decimal, hashlib, json, logging, pickle, re, shutil, sqlite3
        import pathlib, statistics, tempfile, zipfile, zoneinfo
        @dataclasses.dataclass
        class Row:
            n: int
        with tempfile.TemporaryDirectory() as folder:
            with sqlite3.connect(f"{folder}/a.db") as db:
                db.execute("create table t as select 7")
            shutil.copy2(f"{folder}/a.db", f"{folder}/b.db")
            seven = sqlite3.connect(f"{folder}/b.db").execute("select * from t").fetchone()[0]
        logging.warning("careful")
        tokyo = datetime.datetime.now(zoneinfo.ZoneInfo("Asia/Tokyo"))
        return [seven, statistics.mean([1, 3]), tokyo.hour, pickle.loads(pickle.dumps(Row(1)))]
    """
    cell = await box.run(code)
    assert (cell.error, cell.value, cell.stderr) == (None, [7, 2, 7, {"n": 1}], "WARNING:root:careful\n")


async def test_the_home_folder_is_the_private_temporary_one(box):
    assert await box.value("import pathlib\nreturn pathlib.Path.home() == pathlib.Path.cwd()") is True


async def test_an_installed_package_with_compiled_code_imports(box):
    base = wire("import", module="pydantic", name="BaseModel")
    code = "class Row(BaseModel):\n    n: int\nreturn Row(n='1')"
    assert await box.value(code, BaseModel=base) == {"n": 1}


async def test_an_import_waits_until_the_code_names_it(box):
    code = "import sys\nreturn 'color' + 'sys' in sys.modules"
    assert await box.value(code, colours=wire("import", module="colorsys")) is False
    assert await box.value("return colours.rgb_to_hsv(0, 0, 0)") == (0, 0, 0)


async def test_a_module_of_the_project_imports_only_when_granted(start, tmp_path):
    file = tmp_path / "rates.py"
    file.write_text("VAT = 20")
    rates = wire("import", module="rates", file=str(file))
    assert await (await start(read=[file])).value("return rates.VAT", rates=rates) == 20
    cell = await (await start()).run("rates.VAT", rates=rates)
    assert "rates cannot be imported in the sandbox" in cell.stderr and "NameError" in cell.error


async def test_doc_describes_what_is_in_the_sandbox_without_the_host(box, host):
    assert "mean(data)" in await box.printed("import statistics\ndoc(statistics)")
    assert host.requests == []


@pytest.mark.parametrize(
    "code",
    [
        "async with asyncio.TaskGroup() as g:\n    t = g.create_task(self.fetch(3))\nreturn t.result()",
        "return [await each for each in asyncio.as_completed([self.fetch(3)])][0]",
        "done, _ = await asyncio.wait([self.fetch(3)])\nreturn done.pop().result()",
        "return await asyncio.wait_for(self.fetch(3), 5)",
        "return await asyncio.to_thread(self.add, 1, 2)",
        "return asyncio.get_event_loop().run_until_complete(self.fetch(3))",
        "async with asyncio.Semaphore(1):\n    return await asyncio.create_task(self.fetch(3))",
        "import contextlib\nwith contextlib.suppress(BaseException):\n    return 3\nself.add(1, 2)",
        "import concurrent.futures as f\nreturn sum(f.ThreadPoolExecutor(2).map(abs, [1, 2]))",
    ],
)
async def test_the_usual_ways_to_run_things_at_once_work(box, code):
    assert await box.value(code) == 3


async def test_a_timeout_gives_up_on_a_call_but_never_cancels_it(box, host):
    doors = host.add_doors()
    code = (
        "try:\n    await asyncio.wait_for(self.wait('a'), 2)\nexcept TimeoutError:\n    return self.add(1, 2)"
    )
    running = asyncio.create_task(box.value(code))
    await until(lambda: len(host.calls) == 2 and not box.sandbox.computing)
    assert not running.done()
    doors["a"].set()
    assert await running == 3


async def test_a_task_does_not_outlive_its_cell(box, host):
    code = (
        "async def later():\n    await asyncio.sleep(1)\n    self.add(1, 2)\nt = asyncio.create_task(later())"
    )
    host.real_sleep = True
    assert "1 unfinished task(s) were cancelled" in (await box.run(code)).stderr
    assert await box.value("return t.cancelled()") is True
    assert host.calls == []


@pytest.mark.parametrize(
    ("code", "why"),
    [
        ("await asyncio.Event().wait()", "can never happen"),
        ("add(1, 2)", "NameError"),
        ("missing", "NameError"),
        ("class Odd(Exception):\n    def __str__(me): return self.add(1, 2)\nraise Odd", "Odd"),
        ("input()", "EOFError"),
        ("exit(3)", "SystemExit: 3"),
        ("raise KeyboardInterrupt", "KeyboardInterrupt"),
        ("def f():\n    self.add(1, 2)\n    f()\nf()", "RecursionError"),
        ("x = 1\0", "null bytes"),
        ("raise ValueError('\\ud800' * 99999)", "characters left out"),
    ],
)
async def test_the_session_survives_a_cell_that_goes_wrong(box, code, why):
    assert why.encode() in (await box.run(code)).error.encode()
    assert await box.value("return await self.fetch(self.add(1, 2))") == 3


async def test_every_source_of_chance_repeats_in_a_new_forkserver(start):
    code = """
        import datetime, os, random, secrets, tempfile, time, uuid
        class Thing:
            def __init__(self, n): self.n = n
        done, _ = await asyncio.wait([self.fetch(n) for n in range(20)])
        time.sleep(1)
        return [
            os.urandom(8), secrets.token_hex(), uuid.uuid4(), uuid.uuid1(), random.Random().random(),
            random.SystemRandom().random(), os.path.basename(tempfile.mkdtemp()), time.perf_counter(),
            time.strftime("%c"), datetime.date.today(), datetime.datetime.now(), hash("a"),
            [each.n for each in {Thing(n) for n in range(20)}], [task.result() for task in done],
        ]
    """
    first = await (await start(SmallHost(), seed=5)).value(code)
    FORKSERVER.stop()
    assert await (await start(SmallHost(), seed=5)).value(code) == first
    other = await (await start(SmallHost(), seed=6)).value(code)
    assert all(mine != theirs for mine, theirs in zip(first[:7], other, strict=False))
    assert first[7] == pytest.approx(NOW + 1, abs=0.01, rel=0)


@pytest.mark.skipif(sys.version_info < (3, 12), reason="eager tasks arrived in Python 3.12")
async def test_the_host_may_use_eager_tasks(box):
    asyncio.get_running_loop().set_task_factory(asyncio.eager_task_factory)
    assert await box.value("return self.add(1, 2)") == 3


async def test_a_traceback_has_no_carets_unless_it_is_of_a_syntax_error(box):
    error = (await box.run("total = 1 + int('x') + 2")).error
    assert "int('x')" in error and "^" not in error
    assert "^" in (await box.run("total = = 1")).error


async def test_a_traceback_reads_the_same_on_every_python(box):
    cell = await box.run("x = int(\n    'a',\n)")
    assert cell.error.splitlines()[1:-1] == ['  File "<cell 1>", line 1, in <module>', "    x = int("]
    assert "Did you mean" not in (await box.run("self.fetc(1)")).error
