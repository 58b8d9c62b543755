import contextlib
import io
import textwrap

import pytest

from ferrule.core.errors import Conflict


async def test_variables_and_functions_persist_across_cells_and_errors(box):
    await box.printed("x = 20\ndef more(n): return n + x")
    assert (await box.run("x += 1\n1 / 0")).error
    assert await box.value("return more(21)") == 42


async def test_sandboxes_share_nothing(start):
    await (await start()).printed("x = 1")
    assert "NameError" in (await (await start()).run("x")).error


async def test_given_names_replace_the_codes_own(box):
    await box.printed("amount = 1")
    assert await box.value("return amount", amount=2) == 2


@pytest.mark.parametrize(
    ("code", "stdout"),
    [
        ("print('a')\n1 + 1", "a\n2\n"),
        ("'text'", "text\n"),
        ("None", ""),
        ("x = 1", ""),
        ("", ""),
        ("# only a comment", ""),
        ("await self.fetch([1])", "[1]\n"),
        ("\ufeffx = 'é'\r\nx\r\n", "é\n"),
    ],
)
async def test_the_last_expression_is_echoed(box, code, stdout):
    cell = await box.run(code)
    assert (cell.stdout, cell.error, cell.returned) == (stdout, None, False)


@pytest.mark.parametrize(
    ("code", "value"),
    [
        ("return", None),
        ("for n in range(9):\n    if n == 3:\n        return n", 3),
        ("return_result([1])\nprint('after')", [1]),
        ("return_result(result=1)", 1),
        ("return_result(text='hi', n=1)", {"text": "hi", "n": 1}),
        ("def f():\n    return_result(2)\nf()\nprint('after')", 2),
    ],
)
async def test_a_cell_ends_with_its_result(box, code, value):
    cell = await box.run(code)
    assert (cell.returned, cell.value, cell.stdout, cell.error) == (True, value, "", None)
    assert await box.value("return 'next'") == "next"


@pytest.mark.parametrize(
    "code",
    [
        "try:\n    return_result(1)\nexcept Exception:\n    self.add(1, 2)",
        "try:\n    return_result(1)\nexcept:\n    self.add(1, 2)\nreturn_result(2)",
        "try:\n    return 1\nexcept BaseException:\n    await self.fetch(1)",
        "try:\n    return_result(1)\nfinally:\n    self.add(1, 2)",
        "try:\n    return_result(1)\nfinally:\n    return_result(2)",
        "while True:\n    try:\n        return_result(1)\n    except:\n        pass",
        "async def f(): return_result(1)\nawait asyncio.gather(f(), return_exceptions=True)\nself.add(1, 2)",
    ],
)
async def test_r43_the_result_cannot_be_swallowed(box, host, code):
    cell = await box.run(code)
    assert (cell.returned, cell.value, cell.stopped, host.requests) == (True, 1, False, [])


async def test_r44_control_flow_is_as_in_cpython(box):
    code = """
        def pick(n):
            try:
                return 10 // n
            except Exception:
                return "other"
            finally:
                print("finally", n)
        for n in range(5):
            try:
                if n == 1:
                    continue
                if n == 3:
                    break
                print(pick(n))
            except Exception:
                print("never")
            finally:
                print("next")
    """
    with contextlib.redirect_stdout(io.StringIO()) as expected:
        exec(textwrap.dedent(code), {})
    assert await box.printed(code) == expected.getvalue()


async def test_a_traceback_shows_only_the_codes_own_lines(box):
    await box.printed("import json\ndef parse(text):\n    return json.loads(text)")
    cell = await box.run("print('before')\nparse('{')")
    assert cell.stdout == "before\n"
    assert "line 2" in cell.error and "parse('{')" in cell.error and "return json.loads(text)" in cell.error
    assert cell.error.count("File ") == 2 and "ferrule" not in cell.error


async def test_a_syntax_error_shows_its_line_and_runs_nothing(box):
    cell = await box.run("print(1)\nx = = 2")
    assert (cell.stdout, cell.stopped) == ("", False)
    assert "SyntaxError" in cell.error and "x = = 2" in cell.error


async def test_long_output_keeps_both_ends(start):
    box = await start(max_stdout=300, max_stderr=100)
    cell = await box.run("""
        import sys
        for n in range(5000):
            print("line", n)
        print("a" + "-" * 9999 + "z", file=sys.stderr)
    """)
    assert cell.stdout.startswith("line 0\n") and cell.stdout.endswith("line 4999\n")
    assert "characters left out" in cell.stdout and len(cell.stdout) <= 300
    assert cell.stderr.startswith("a-") and cell.stderr.endswith("-z\n") and len(cell.stderr) <= 100


async def test_pprint_prints(box):
    assert await box.printed("pprint({'b': 1, 'a': 2})") == "{'b': 1, 'a': 2}\n"


async def test_a_closed_sandbox_takes_no_cells(box):
    await box.sandbox.close()
    with pytest.raises(Conflict, match="has ended"):
        await box.run("1")
