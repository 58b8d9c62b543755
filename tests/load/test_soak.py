"""A real server is kept busy in rounds. Between rounds it rests, and what it still holds is read."""

import itertools
import random
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from tests.load.errands import ERRANDS, Errands
from tests.load.watching import Held, lay_out, scripted_clerk
from tests.support.mcp_mocks import SCRIPT
from tests.support.model_server import ModelServer
from tests.support.serving import ServerProcess, http_client

ROUNDS, WARMING, CLIENTS, REST_S = 10, 3, 8, 4


@pytest.mark.soak
@pytest.mark.timeout(0)
def test_a_busy_server_holds_no_more_at_the_end_than_once_it_was_warm(tmp_path, request):
    project, scratch = tmp_path / "office", tmp_path / "scratch"
    project.mkdir()
    scratch.mkdir()
    lay_out(project)
    round_s = request.config.getoption("--soak-seconds") / ROUNDS
    tickets, effects, readings = itertools.count(1), [], []

    def work(errands, order, until):
        while time.monotonic() < until:
            for errand in order.sample(ERRANDS, len(ERRANDS)):
                effects.extend(errand(errands, f"t{next(tickets)}") or ())

    with ExitStack() as stack:
        model = stack.enter_context(ModelServer(scripted_clerk))
        server = stack.enter_context(ServerProcess(project, env=model.env() | {"TMPDIR": str(scratch)}))
        token, admin = server.token(), server.token("--scope", "admin")
        with http_client(server.url, admin) as http:
            for name, arguments in {
                "add": {"name": "mock", "command": sys.executable, "args": ["-S", str(SCRIPT)]},
                "configure": {"name": "mock", "state": "everywhere"},
            }.items():
                http.post(f"/v1/tools/admin.mcp.{name}", json=arguments).raise_for_status()
        with http_client(server.url) as browser:
            browser.get(server.announced["sign_in"], follow_redirects=True)

        for number in range(ROUNDS):
            with ExitStack() as clients, ThreadPoolExecutor(CLIENTS) as threads:
                working, until = [], time.monotonic() + round_s
                for client in range(CLIENTS):
                    lines = [clients.enter_context(http_client(server.url, t)) for t in (token, admin, None)]
                    lines[-1].cookies = browser.cookies
                    order = random.Random(number * CLIENTS + client)
                    working.append(threads.submit(work, Errands(*lines), order, until))
                for each in working:
                    each.result()
            model.requests.clear()
            time.sleep(REST_S)
            readings.append(Held.by(server.process.pid))
            print(f"round {number + 1}: {next(tickets):,} errands so far, {readings[-1]}", flush=True)

        assert "Traceback" not in server.log, server.log
        assert server.stop() == 0

    assert sorted((project / "ledger").read_text().splitlines()) == sorted(effects)
    assert list(scratch.iterdir()) == []
    # Pools and caches are still filling, hence the margins. Each errand has run hundreds of times.
    warm, last = readings[WARMING - 1], readings[-1]
    assert last.mb < warm.mb + 40
    assert last.descriptors <= warm.descriptors + 20
    assert last.threads <= warm.threads + 10
    assert last.children <= warm.children + 2
