import resource
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from tests.load.watching import Held, lay_out, scripted_clerk
from tests.support.model_server import ModelServer
from tests.support.serving import ServerProcess, http_client
from tests.support.shops import soon

AGENTS = 200


@contextmanager
def few_descriptors():
    """For a process that is started meanwhile: too few for the crowd, unless it asks for more."""
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (512, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


@few_descriptors()
def frugal_server(project, model):
    return ServerProcess(project, env=model.env())


@pytest.mark.slow
@pytest.mark.timeout(400)
def test_200_agents_work_at_once_and_give_back_what_they_held(tmp_path):
    lay_out(tmp_path)
    tickets, peaks = [f"t{number}" for number in range(AGENTS)], []
    # The scripted model answers no second turn until every agent has asked, so every sandbox is alive.
    together = threading.Barrier(AGENTS, lambda: peaks.append(Held.by(server.process.pid)), timeout=200)

    def script(request):
        if request.turn == 1 and "first" not in request.text:
            together.wait()
        return scripted_clerk(request)

    def settle(ticket, wait=0):
        headers = {"idempotency-key": ticket, "prefer": f"wait={wait}"}
        with http_client(server.url, token) as http:
            return http.post(
                "/v1/tools/clerk.settle", json={"ticket": ticket}, headers=headers, timeout=300
            ).json()

    def approve(waiting):
        admin.post(
            "/v1/tools/admin.approvals.approve", json={"id": waiting["approvals"][0]["id"]}
        ).raise_for_status()

    def at_rest():
        now = Held.by(server.process.pid)
        # Idle connections to the model are kept for a while, and so are the threads of bounded pools.
        descriptors = now.descriptors - len(model.connections) <= before.descriptors + 20
        return descriptors and now.threads < AGENTS / 2 and now.children <= before.children and now

    with (
        ModelServer(script) as model,
        frugal_server(tmp_path, model) as server,
        http_client(server.url, server.token("--scope", "admin")) as admin,
        ThreadPoolExecutor(AGENTS) as clients,
    ):
        token = server.token()
        approve(settle("first"))
        assert settle("first", 60) == {"result": "first"}
        before = Held.by(server.process.pid)

        waiting = list(clients.map(settle, tickets))
        released = soon(at_rest, 120)
        for each in waiting:
            approve(each)
        assert list(clients.map(lambda ticket: settle(ticket, 200), tickets)) == [
            {"result": t} for t in tickets
        ]
        after = soon(at_rest, 120)
        print(f"before {before}\nat once {peaks[0]}\nwaiting {released}\nafter {after}")

    assert peaks[0].children >= AGENTS and peaks[0].mb < 1000
    assert len(model.requests) == 4 * (AGENTS + 1)
    effects = [f"{verb} {ticket}" for verb in ("paid", "closed") for ticket in ["first", *tickets]]
    assert sorted((tmp_path / "ledger").read_text().splitlines()) == sorted(effects)
