"""Each stated limit, just under and just over, with a real guest."""

import pytest

from ferrule.sandbox.cpython import exchange
from ferrule.sandbox.wire import MAX_MESSAGE, frame

NESTED = "x = 0\nfor _ in range(size): x = [x]\nreturn x"
OPENED = """
    import contextlib, os
    with contextlib.ExitStack() as files:
        while files.enter_context(open(os.devnull)).fileno() < size - 1: pass
"""
WRITTEN = "with open('sparse', 'wb', 0) as file:\n    file.seek(size - 1)\n    file.write(b'x')"
WAITING = "await asyncio.gather(*(self.fetch(n) for n in range(size)))"
ROOM = MAX_MESSAGE - len(frame(["returned", ""]))


@pytest.mark.parametrize(
    ("code", "most", "why"),
    [
        pytest.param(NESTED, 100, "more than 100 levels deep", id="depth"),
        pytest.param(OPENED, 256, "Too many open files", id="open files"),
        pytest.param(WRITTEN, 2**30, "File too large", id="one file"),
        pytest.param("return 'x' * size", ROOM, "at most 33,554,432", id="message", marks=pytest.mark.slow),
        pytest.param(WAITING, 10_000, "at most 10,000 calls", id="calls", marks=pytest.mark.slow),
    ],
)
async def test_one_over_a_limit_is_an_error_in_the_cell(box, code, most, why):
    assert (await box.run(code, size=most)).error is None
    over = await box.run(code, size=most + 1)
    assert why in over.error and not over.stopped


async def test_output_is_cut_only_over_its_limit(box):
    code = "import sys; print('o' * (50_000 + more), end=''); _ = sys.stderr.write('e' * (2_000 + more))"
    under, over = await box.run(code, more=0), await box.run(code, more=1)
    assert (under.stdout, under.stderr) == ("o" * 50_000, "e" * 2_000)
    assert "left out" in over.stdout and len(over.stdout) <= 50_000
    assert "left out" in over.stderr and len(over.stderr) <= 2_000


async def test_requests_that_are_too_large_together_stop_the_sandbox(box, monkeypatch):
    monkeypatch.setattr(exchange, "MAX_OUTSTANDING_BYTES", 10_000)
    code = "await asyncio.gather(*(self.fetch('x' * 4_000) for _ in range(size)))"
    assert not (await box.run(code, size=2)).stopped
    over = await box.run(code, size=3)
    assert over.stopped and "more than 10,000 bytes of requests" in over.error


async def test_a_traceback_is_cut_only_over_its_limit(box):
    code = "raise ValueError('e' * size)"
    room = 8_000 - len((await box.run(code, size=1)).error) + 1
    under, over = await box.run(code, size=room), await box.run(code, size=room + 1)
    assert under.error.endswith(": " + "e" * room)
    assert "left out" in over.error and len(over.error) <= 8_000


@pytest.mark.slow
async def test_answers_that_are_left_unread_stop_the_sandbox(box, monkeypatch):
    monkeypatch.setattr(exchange, "MAX_UNREAD_BYTES", 1_000_000)
    code = """
        from ferrule.sandbox.guest.link import LINK
        from ferrule.sandbox.guest.loop import _real_sleep
        for _ in range(count):
            LINK.start(print, "call", "self", "fetch", ["x" * 100_000])
            LINK.send(["idle", _])
            LINK.flush()
            _real_sleep(0.005)
    """
    over = await box.run(code, count=1_000)
    assert over.stopped and "more than 1,000,000 bytes of answers left unread" in over.error
