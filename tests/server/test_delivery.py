"""A call with no key, whose server dies after it has recorded the result and before it has sent it."""

import json
import subprocess

import httpx
import pytest

from tests.support.commands import DEADLINE_S, FERRULE
from tests.support.mcp_front import Wire, text_of
from tests.support.serving import ServerProcess, http_client
from tests.support.shops import ShopProject

pytestmark = pytest.mark.slow

# A kernel tool is imported as the server starts. While `fatal` exists, this one kills it at the next result.
SABOTEUR = """
import os, pathlib
from ferrule import BaseTool
from ferrule.server.app import _Reply
from ferrule.server.mcp.pipes import Pipes

def die_at(message):
    if (fatal := pathlib.Path(__file__).parents[2] / "fatal").exists() and fatal.read_text() in str(message):
        fatal.unlink()
        os._exit(9)

def before(send):
    return lambda self, message: die_at(message) or send(self, message)

_Reply.send, Pipes.send = before(_Reply.send), before(Pipes.send)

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


@pytest.mark.parametrize("charge", [over_rest, over_mcp])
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


def test_the_same_holds_over_stdio(shop):
    def charge():
        request = {"name": "shop_charge", "arguments": {"note": "a"}}
        messages = [
            ("initialize", {"protocolVersion": "2025-11-25", "capabilities": {}}),
            ("tools/call", request),
        ]
        lines = [{"jsonrpc": "2.0", "id": n, "method": m, "params": p} for n, (m, p) in enumerate(messages)]
        command, said = [FERRULE, "-C", shop.folder, "serve", "--stdio"], "\n".join(map(json.dumps, lines))
        ended = subprocess.run(command, input=said + "\n", capture_output=True, text=True, timeout=DEADLINE_S)
        return ended.returncode, "charged a" in ended.stdout, len(shop.ledger())

    assert [charge() for _ in range(3)] == [(9, False, 1), (0, True, 1), (0, True, 2)]
