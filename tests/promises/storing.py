"""Fills a home with some of everything, and stores it with its project and the answers that it gave.

The archive has `home/`, `project/`, a `backup.zip` of that home, an exported `recording.json`, and
`answers.json`. Its key and tokens open nothing but itself. The models are scripted stand-ins.
"""

import json
import os
import shutil
import sqlite3
import subprocess
import tempfile
import zipfile
from contextlib import chdir, closing, contextmanager
from pathlib import Path
from unittest.mock import patch

import ferrule
from tests.support.commands import FERRULE
from tests.support.embedders import StandInEmbedder
from tests.support.graphs import scripted_reply
from tests.support.serving import serving
from tests.support.shops import soon

HOMES = Path(__file__).with_name("homes")
ENVIRONMENT = {"FERRULE_PROJECT_NAME": "shop", "FERRULE_EMBEDDER": "none", "LOGNAME": "operator"}
"""Without a name, a project's runs would be tied to the folder in which they were made."""

_CELLS = [
    "order = self.order('A-1'); self.todos.add('Write back')",
    "self.refund('A-1', 20); self.refund('A-2', 80) if 'both' in request else None",
    "return_result([*self.refunded, order['item'], self.todos.list_todos()[0].title])",
]
_SKILL = "---\nname: {}\ndescription: Refunds an order.\n---\nCall `shop.order`, then `shop.refund`.\n"
_CONNECTOR = {"id": "post", "base_url": "https://post.example", "operations": {"track": {"path": "/track"}}}
# What depends on the day on which it is asked, or on the machine.
_PASSING = {"strength", "score"}


def scripted(request):
    told = [each for each in request.messages if not each.transient]
    if request.tools and "Settle the request" in "".join(each.content for each in told):
        return _CELLS[sum(each.role == "assistant" for each in told)]
    if request.tools:
        return ferrule.LLMResponse(content=f"You have written {sum(m.role == 'user' for m in told)} times.")
    return ferrule.LLMResponse(content=scripted_reply(json.loads(told[-1].content)))


@contextmanager
def opened(folder, home="home"):
    model = ferrule.FakeLLMClient(respond=scripted)
    with serving(folder / "project", home=folder / home, model=model, only=["rest"], patience_s=0) as served:
        served.runtime.retrieval.models.embedder = StandInEmbedder()
        served.model = model
        yield served


def call(http, name, key=None, /, **arguments):
    """The reply's document."""
    headers = {"idempotency-key": key} if key else {}
    return http.post(f"/v1/tools/{name}", json=arguments, headers=headers).json()


def result(http, name, key=None, /, **arguments):
    reply = call(http, name, key, **arguments)
    assert "result" in reply, (name, reply)
    return reply["result"]


def _make_runs(client, admin):
    result(client, "shop.handle", "settled", request="Refund A-1.")
    result(client, "shop.order", "large", order_id="large")
    call(client, "shop.handle", "waiting", request="Refund both.")
    call(client, "shop.unlock", "secret", code="4711-alpha")
    call(client, "shop.dispatch", "cut-off", order_id="A-3")
    [rejected] = call(client, "shop.refund", "rejected", order_id="A-4", amount="99.90")["approvals"]
    result(admin, "admin.approvals.reject", id=rejected["id"], reason="Too late.")
    assert call(client, "shop.refund", "rejected", order_id="A-4", amount="99.90")["code"] == "rejected"


def _make_companions(served, admin):
    result(admin, "admin.companions.create", name="clerk", instructions="Be brief.", skills=["refunds"])
    for session in ("first", "second", "third"):
        result(admin, "admin.sessions.create", id=session, companion="clerk", title=session.title())
        http = served.http(served.token(session=session))
        result(http, "shop.order", order_id="B-1")
        result(http, "shop.refund", order_id="B-1", amount=1)
    result(admin, "admin.mining.configure", companion="clerk", auto_activate=False)
    result(admin, "admin.mining.mine", companion="clerk", use_model=False)
    result(admin, "admin.chats.send", companion="clerk", text="Hello.", session="first")


def _make_settings(admin):
    Path("refunds.md").write_text(_SKILL.format("refunds"))
    result(admin, "admin.skills.import", source="refunds.md")
    result(admin, "admin.skills.tag", name="refunds", audience_tags=["support"])
    result(admin, "admin.credentials.set", name="post", value="credential-of-the-post")
    result(admin, "admin.connectors.add", document=json.dumps(_CONNECTOR))
    result(
        admin, "admin.mcp.add", name="notes", command="notes-server", env={"NOTES_KEY": "key-of-the-notes"}
    )
    result(admin, "admin.fronts.disable", name="bindings")


def _make_contents(client, admin):
    file = result(client, "files.upload", filename="terms.txt", content="No refunds on Sundays. " * 5000)
    result(
        client, "memory.write", scope="agent", content="The dog is called Rex.", metadata={"tags": ["pets"]}
    )
    hint = result(client, "memory.hint", hint="Likes invoices as PDF.")
    result(admin, "admin.memory.accept", id=hint["hint_id"])
    for text in ("Quill Labs sells one car, in Tromsø.", "Lima Zoo keeps llamas."):
        job = result(client, "knowledge.ingest", content=text, title=text[:8])["job_id"]
        soon(lambda job=job: result(client, "knowledge.get_job_status", job_id=job)["status"] == "completed")
    result(client, "knowledge.build_graph")
    soon(lambda: result(admin, "admin.knowledge.graph")["graph_status"] == "completed")
    return [
        ("files.download", {"file_id": file["file_id"]}),
        ("memory.hint_status", {"hint_id": hint["hint_id"]}),
        # Only their vectors lead from these words to what was stored.
        ("memory.query", {"scope": "agent", "query": "puppy"}),
        ("knowledge.search", {"query": "automobile", "limit": 1}),
        ("knowledge.query_graph_global", {"question": "Who sells what?"}),
        ("files.list", {}),
    ]


def _lasting(value, folder):
    if isinstance(value, dict):
        kept = {key: _lasting(each, folder) for key, each in value.items() if key not in _PASSING}
        return {key: each for key, each in kept.items() if str(folder) not in str(each)}
    return [_lasting(each, folder) for each in value] if isinstance(value, list) else value


def _fill(folder):
    with opened(folder) as served:
        tokens = {"client": served.token(name="till"), "admin": served.token(name="owner", scopes=["admin"])}
        tokens["revoked"] = served.token(name="lost")
        served.admin("tokens.revoke", id=tokens["revoked"].split("_")[1])
        tokens["other tenant"] = served.token(tenant="acme")
        client, admin, other = (served.http(tokens[who]) for who in ("client", "admin", "other tenant"))
        result(other, "memory.write", scope="agent", content="Only acme knows this.")
        _make_settings(admin)
        _make_runs(client, admin)
        _make_companions(served, admin)
        questions = [("client", *each) for each in _make_contents(client, admin)]
        questions.append(("other tenant", "memory.query", {"scope": "agent", "query": "acme"}))

        runs = client.get("/v1/runs", params={"limit": 1000}).json()["runs"]
        runs = [run["id"] for run in reversed(runs) if run["name"].startswith("shop.")]
        listed = (
            "approvals companions connectors credentials fronts knowledge mcp memory mining sessions tokens"
        )
        asked = [(f"{area}.list", {}) for area in listed.split()] + [("runs.show", {"id": id}) for id in runs]
        asked += [
            ("skills.list", {"source": "custom"}),
            ("skills.show", {"name": "refunds"}),
            ("mcp.show", {"name": "notes"}),
            ("mining.show", {"companion": "clerk", "name": "order-then-refund"}),
            ("chats.show", {"companion": "clerk", "session": "first"}),
            ("knowledge.graph", {}),
        ]
        questions += [("admin", f"admin.{name}", arguments) for name, arguments in asked]
        answers = [
            [who, name, arguments, _lasting(result(served.http(tokens[who]), name, **arguments), folder)]
            for who, name, arguments in questions
        ]
    return {"tokens": tokens, "answers": answers}, runs[0]


def _leave_out(folder, database):
    """Some admin results name the folder. A name of the same length keeps the file's layout."""
    with closing(sqlite3.connect(database)) as connection:
        connection.execute("VACUUM")
    blank = b"/".ljust(len(bytes(folder)), b"_")
    database.write_bytes(database.read_bytes().replace(bytes(folder), blank))


def store():
    """A version's home is stored once, and never made again."""
    target = HOMES / f"{ferrule.__version__}.zip"
    if target.exists():
        return
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch).resolve()
        home, project = folder / "home", folder / "project"
        project.mkdir()
        module = f"shop_{ferrule.__version__.replace('.', '_')}.py"
        shutil.copy(Path(__file__).with_name("stored_shop.py"), project / module)
        (project / "ferrule.toml").write_text(f'serve = ["{module}:Shop"]\n')
        with patch.dict(os.environ, ENVIRONMENT | {"FERRULE_HOME": str(home)}), chdir(project):
            facts, settled = _fill(folder)
            _leave_out(folder, home / "ferrule.db")
            for command in (["export", settled, "-o", "../recording.json"], ["backup", "../backup.zip"]):
                subprocess.run([FERRULE, *command], check=True, capture_output=True)
        (folder / "answers.json").write_text(json.dumps(facts, indent=1))
        files = [path for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts]
        assert [path for path in files if bytes(folder) in path.read_bytes()] == []
        with zipfile.ZipFile(target, "x", zipfile.ZIP_DEFLATED) as archive:
            for path in sorted(files):
                archive.write(path, path.relative_to(folder))
