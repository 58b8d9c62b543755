import shlex
import shutil
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.commands import Commands, exit_status
from tests.support.model_server import ModelServer

SHOP = Path(__file__).parents[2] / "examples" / "shop"
SMALL = [("A-1001", 500), ("A-1002", 4200)]
LARGE = ("A-1003", 24900)


@pytest.fixture
def shop(tmp_path):
    """Commands are given from outside the shop's folder, as `make run` gives them."""
    shutil.copytree(SHOP, tmp_path / "the shop", ignore=shutil.ignore_patterns("orders.db*", "__pycache__"))
    with closing(Commands(tmp_path)) as commands:
        yield commands


def main(shop):
    return shop.finish(shop.start("the shop/main.py", program=sys.executable))


def paste(shop, text, word):
    (line,) = [line for line in text.splitlines() if line.startswith("    ") and f" {word} " in line]
    program, *arguments = shlex.split(line)
    return shop.finish(shop.start(*arguments, program=program))


def refunds(shop):
    with closing(sqlite3.connect(shop.folder / "the shop" / "orders.db")) as db:
        return db.execute("SELECT order_id, cents FROM refunds ORDER BY id").fetchall()


def test_small_refunds_go_through_and_the_printed_commands_settle_the_large_one(shop):
    first = main(shop)
    assert "a scripted model stands in" in first.err
    assert "FERRULE_MODEL" in first.err
    assert main(shop).out.count("nothing ran again") == 2
    assert refunds(shop) == SMALL
    paste(shop, first.out, "approve")
    assert "refunded $249.00" in paste(shop, first.out, "resume").out
    assert main(shop).out.count("nothing ran again") == 3
    assert refunds(shop) == [*SMALL, LARGE]


@pytest.mark.slow
def test_running_it_again_carries_on_after_an_approval(shop):
    paste(shop, main(shop).out, "approve")
    assert "refunded $249.00" in main(shop).out
    assert refunds(shop) == [*SMALL, LARGE]


def test_at_a_terminal_it_asks_inline_and_the_reason_reaches_the_reply(shop):
    child = shop.at_terminal("the shop/main.py", program=sys.executable)
    child.expect_exact("Approve?")
    child.sendline("n")
    child.expect_exact("Reason")
    child.sendline("send it back first")
    child.expect("We could not refund this: .*send it back first")
    assert (exit_status(child), refunds(shop)) == (0, SMALL)


@pytest.mark.slow
def test_a_configured_model_is_used_in_place_of_the_stand_in(shop):
    with ModelServer(lambda request: "return_result(Reply(message='Over the wire.', refunded=0))") as server:
        shop.env = server.env()
        ended = main(shop)
    assert (ended.out.count("Over the wire."), ended.err, len(server.requests)) == (3, "", 3)


@pytest.mark.slow
def test_a_crash_just_after_the_money_went_out_is_reconciled_with_no_person(shop):
    source = (path := shop.folder / "the shop" / "orders.py").read_text()
    path.write_text(f"{source}\npay = Shop.refund\nShop.refund = lambda *given: (pay(*given), os._exit(9))\n")
    ticket = ("support.py:Support.handle", "--args", '{"request": "A-1002 never came"}')
    shop("-C", "the shop", "run", *ticket, "--id", "t", status=9)
    path.write_text(source)
    assert shop.json("-C", "the shop", "resume", "t", "--no-wait")["result"]["refunded"] == "42.00"
    assert refunds(shop) == [SMALL[1]]
