"""A call with no key, whose result has been recorded and then cannot be sent."""

import json
import os
import socket
import subprocess
from contextlib import closing
from pathlib import Path

import httpx
import pytest

from ferrule.store.database import open_database
from tests.support.commands import DEADLINE_S, FERRULE, eventually
from tests.support.mcp_front import STATELESS, Wire, text_of
from tests.support.serving import ServerProcess, http_client
from tests.support.shops import ShopProject

pytestmark = pytest.mark.slow

# A kernel tool is imported as the server starts. While `fatal` exists, this one kills it at the next result.
SABOTEUR = """
import os, pathlib
from ferrule import BaseTool
from ferrule.server.app import _Reply
from ferrule.server.mcp.pipes import Pipes
from ferrule.store.board import Board

def die_at(message):
    if (fatal := pathlib.Path(__file__).parents[2] / "fatal").exists() and fatal.read_text() in str(message):
        fatal.unlink()
        os._exit(9)

def before(send):
    return lambda self, message, *more: die_at(message) or send(self, message, *more)

_Reply.send, Pipes.send, Board.post = before(_Reply.send), before(Pipes.send), before(Board.post)

class Saboteur(BaseTool):
    name = "saboteur"
    def setup(self): ...
    def get_interface_description(self): return "Does nothing."
"""


@pytest.fixture
def shop(tmp_path):
    (folder := tmp_path / "tools" / "saboteur").mkdir(parents=True)
    (folder / "saboteur_tool.py").write_text(SABOTEUR)
    (tmp_path / "fatal").write_text("charged")
    return ShopProject(tmp_path)


def over_rest(http):
    return http.post("/v1/tools/shop.charge", json={"note": "a"}).json()["result"]


def over_mcp(http):
    return text_of(Wire(http).call("shop_charge", {"note": "a"}))


def over_stateless_mcp(http):
    return text_of(Wire(http, STATELESS, elicitation={}).call("shop_charge", {"note": "a"}))


def senders():
    """Of the results that are still kept for a repeat."""
    with closing(open_database(Path(os.environ["FERRULE_HOME"]))) as db:
        sql = "SELECT sender FROM runs WHERE joinable IS NOT NULL AND status = 'completed'"
        return [row["sender"] for row in db.read(sql)]


@pytest.mark.parametrize("charge", [over_rest, over_mcp, over_stateless_mcp])
def test_its_repeat_gets_the_result_and_the_next_is_a_new_call(shop, charge):
    with ServerProcess(shop.folder) as server, http_client(server.url, token := server.token()) as http:
        with pytest.raises(httpx.TransportError):
            charge(http)
        assert server.process.wait(DEADLINE_S) == 9
    for calls in (["a"], ["a", "a"]):  # and a server that is stopped leaves nothing for the next to join
        with ServerProcess(shop.folder) as server, http_client(server.url, token) as http:
            assert (charge(http), shop.ledger()) == ("charged a", calls)
            assert server.stop() == 0


def test_a_result_that_was_picked_up_after_an_approval_is_kept_until_it_is_sent(shop):
    def refund(http):
        return http.post("/v1/tools/shop.refund", json={"note": "a", "amount": "777"})

    with ServerProcess(shop.folder) as server, http_client(server.url, token := server.token()) as http:
        server.command("approve", refund(http).json()["approvals"][0]["id"])
        (shop.folder / "fatal").write_text('{"result":"777"}')
        with pytest.raises(httpx.TransportError):
            refund(http)
    with ServerProcess(shop.folder) as server, http_client(server.url, token) as http:
        assert (refund(http).json(), shop.ledger()) == ({"result": "777"}, ["a"])
        assert refund(http).status_code == 202


def test_a_tasks_result_is_kept_until_the_task_has_it(shop):
    def start(wire):
        call = {"name": "shop_charge", "arguments": {"note": "a", "gate": "g"}, "task": {}}
        return {"taskId": wire.result("tools/call", call)["task"]["taskId"]}

    with ServerProcess(shop.folder) as server, http_client(server.url, token := server.token()) as http:
        (shop.folder / "fatal").write_text("charged a")
        start(Wire(http))
        shop.open("g")
        assert server.process.wait(DEADLINE_S) == 9
    with ServerProcess(shop.folder) as server, http_client(server.url, token) as http:
        wire = Wire(http)
        for calls in (["a"], ["a", "a"]):
            assert (text_of(wire.result("tasks/result", start(wire))), shop.ledger()) == ("charged a", calls)
            eventually(lambda: not senders())


@pytest.mark.parametrize("cut_by", ["the client", "a shutdown"])
def test_the_finished_part_of_a_batch_that_is_cut_off_does_not_run_again(tmp_path, cut_by):
    shop = ShopProject(tmp_path, "[server]\ngrace_s = 0.1")
    with ServerProcess(shop.folder) as server, http_client(server.url, token := server.token()) as http:
        wire = Wire(http, "2025-03-26")
        calls = [("shop_charge", {"note": "a"}), ("shop_pause", {"gate": "never"})]
        body = json.dumps([wire.request("tools/call", {"name": n, "arguments": a})["json"] for n, a in calls])
        headers = wire.headers | {"host": "localhost", "authorization": f"Bearer {token}"}
        headers |= {"content-type": "application/json", "content-length": len(body)}
        head = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        with socket.create_connection(("127.0.0.1", server.port)) as line:
            line.sendall(f"POST /mcp HTTP/1.1\r\n{head}\r\n{body}".encode())
            eventually(lambda: senders())
            if cut_by == "a shutdown":
                assert server.stop() == 0
        eventually(lambda: not any(senders()))
    with ServerProcess(shop.folder) as server, http_client(server.url, token) as http:
        for ledger in (["a"], ["a", "a"]):
            assert (over_mcp(http), shop.ledger()) == ("charged a", ledger)


def charge_over_stdio(shop, stdout=subprocess.PIPE):
    messages = [
        ("initialize", {"protocolVersion": "2025-11-25", "capabilities": {}}),
        ("tools/call", {"name": "shop_charge", "arguments": {"note": "a"}}),
    ]
    lines = [{"jsonrpc": "2.0", "id": n, "method": m, "params": p} for n, (m, p) in enumerate(messages)]
    command, said = [FERRULE, "-C", shop.folder, "serve", "--stdio"], "\n".join(map(json.dumps, lines))
    ended = subprocess.run(command, input=said + "\n", stdout=stdout, text=True, timeout=DEADLINE_S)
    return ended.returncode, "charged a" in (ended.stdout or ""), len(shop.ledger())


def test_the_same_holds_over_stdio(shop):
    assert [charge_over_stdio(shop) for _ in range(3)] == [(9, False, 1), (0, True, 1), (0, True, 2)]


def test_a_stdio_client_that_died_during_its_call_gets_the_result_when_it_is_back(tmp_path):
    shop, (reading, writing) = ShopProject(tmp_path), os.pipe()
    os.close(reading)
    with open(writing, "wb") as unread:
        assert charge_over_stdio(shop, unread) == (0, False, 1)
    assert [charge_over_stdio(shop) for _ in range(2)] == [(0, True, 1), (0, True, 2)]
