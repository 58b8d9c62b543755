"""What clients ask of the soaked server, the rude ones too. Each errand checks its answers."""

import socket
from tempfile import NamedTemporaryFile
from urllib.parse import urlsplit

from tests.support.mcp_front import STATELESS, Wire, text_of
from tests.support.shops import events, soon


class Errands:
    def __init__(self, http, admin, console):
        self._http, self._admin, self._console = http, admin, console

    def _post(self, name, key=None, /, **arguments):
        headers = {"idempotency-key": key} if key else {}
        return self._http.post(f"/v1/tools/{name}", json=arguments, headers=headers)

    def _call(self, name, key=None, /, **arguments):
        response = self._post(name, key, **arguments)
        assert response.status_code == 200, response.text
        return response.json()["result"]

    def _decided(self, verdict, name, ticket):
        """Its reply, once a person has decided on what it waits for."""
        waiting = self._post(name, ticket, ticket=ticket)
        assert waiting.status_code == 202, waiting.text
        [approval] = waiting.json()["approvals"]
        self._admin.post(
            f"/v1/tools/admin.approvals.{verdict}", json={"id": approval["id"]}
        ).raise_for_status()
        headers = {"idempotency-key": ticket, "prefer": "wait=60"}
        return self._http.post(f"/v1/tools/{name}", json={"ticket": ticket}, headers=headers).json()

    def pay_and_repeat(self, ticket):
        assert ticket in self._call("clerk.look", ticket=ticket)
        assert [self._call("clerk.pay", ticket, ticket=ticket) for _ in range(2)] == [ticket] * 2
        return [f"paid {ticket}"]

    def go_wrong(self, ticket):
        assert self._post("clerk.fail", ticket=ticket).json()["code"] == "tool_failed"
        assert self._post("clerk.look", ticket=[ticket]).json()["code"] == "invalid_call"
        with NamedTemporaryFile() as hold:
            assert self._post("clerk.dawdle", until=hold.name).json()["code"] == "timed_out"
        assert self._post(f"no.{ticket}").status_code == 404

    def settle_with_approval(self, ticket):
        assert self._decided("approve", "clerk.settle", ticket) == {"result": ticket}
        return [f"paid {ticket}", f"closed {ticket}"]

    def be_rejected(self, ticket):
        assert self._decided("reject", "clerk.close", ticket)["code"] == "rejected"

    def cancel_a_waiting_agent(self, ticket):
        run = self._post("clerk.settle", ticket, ticket=ticket).json()["run_id"]
        self._http.post(f"/v1/runs/{run}/cancel").raise_for_status()
        return [f"paid {ticket}"]

    def use_a_shell(self, ticket):
        assert self._call("fitter.fit", ticket=ticket) == ticket

    def stream_and_hang_up(self, ticket):
        with self._http.stream(
            "POST", "/v1/tools/clerk.count/stream", json={}, headers={"idempotency-key": ticket}
        ) as response:
            assert next(frame["data"] for _, frame in events(response) if frame["type"] == "item") == 0

    def leave_half_a_request(self, ticket):
        address = urlsplit(str(self._http.base_url))
        with socket.create_connection((address.hostname, address.port)) as line:
            head = f"host: {address.netloc}\r\nauthorization: {self._http.headers['authorization']}"
            line.sendall(
                f"POST /v1/tools/clerk.pay HTTP/1.1\r\n{head}\r\ncontent-length: 99\r\n\r\n{{".encode()
            )

    def relay_and_abandon_the_session(self, ticket):
        for wire in (Wire(self._http), Wire(self._http, STATELESS)):
            [echo] = [name for name in wire.tools() if name.endswith("echo")]
            with wire.changes():
                assert text_of(wire.call(echo, {"text": ticket})) == ticket

    def execute_code(self, ticket):
        code = f"return await tools.clerk.pay({ticket!r})"
        assert (
            self._http.post("/v1/tools/execute?mode=code", json={"code": code}).json()["result"]["result"]
            == ticket
        )
        assert ticket in str(self._call("code.execute", code=f"print({ticket!r})"))
        return [f"paid {ticket}"]

    def delegate(self, ticket):
        assert self._call("agent_run", goal=f"goal-{ticket[1:]}")["text"] == "Done."

    def keep_a_file(self, ticket):
        content = ticket.encode() * 20_000
        file = self._http.post("/v1/files", params={"filename": ticket}, content=content).json()["result"]
        assert self._http.get(f"/v1/files/{file['file_id']}").content == content
        self._call("files.delete", file_id=file["file_id"])

    def remember(self, ticket):
        memory = self._call("memory.write", scope="agent", content=f"Ticket {ticket} is about a kettle.")
        assert ticket in str(self._call("memory.query", scope="agent", query=ticket))
        self._call("memory.forget", scope="agent", memory_id=memory["memory_id"])

    def ingest(self, ticket):
        job = self._call("knowledge.ingest", content=f"Manual {ticket}. " + "Descale it monthly. " * 200)[
            "job_id"
        ]
        soon(lambda: self._call("knowledge.get_job_status", job_id=job)["status"] == "completed")
        [found, *_] = self._call("knowledge.search", query=ticket)["results"]
        self._call("knowledge.remove", document_id=found["document_id"])

    def browse_the_console(self, ticket):
        for page in ("/approvals", "/runs", "/tools"):
            assert self._console.get(page).status_code == 200


ERRANDS = [errand for name, errand in vars(Errands).items() if not name.startswith("_")]
