import re
import socket

import pytest
from playwright.sync_api import expect

from ferrule.core.bridge import Latch, wait
from ferrule.services.knowledge import formats
from tests.support.console import Tab, signed_in
from tests.support.desks import HTML
from tests.support.graphs import CHAIN
from tests.support.knowledge import pdf
from tests.support.serving import serving

pytestmark = pytest.mark.slow


def test_documents_are_uploaded_searched_asked_about_and_removed(browser, workbench, monkeypatch):
    read, released = formats.read, Latch()

    async def holding_the_pdf(content, claimed):
        if claimed == "pdf":
            await wait(released, timeout=120)
        return await read(content, claimed)

    monkeypatch.setattr(formats, "read", holding_the_pdf)
    files = {f"{title}.md": f"# {title}\n\n{text}".encode() for title, text in [*CHAIN.items()][:3]}
    files |= {"manual.pdf": pdf("Welcome", "Descale the kettle monthly"), "empty.txt": b" "}
    files |= {"<b id=injected>.txt": f"A kettle note. {HTML}".encode()}
    with Tab(browser, workbench) as tab:
        page = tab.page
        page.goto("/knowledge")
        tab.check("knowledge-empty")
        page.get_by_role("button", name="Add documents").click()
        page.get_by_role("combobox", name="Collection").first.fill("shop/handbook")
        page.get_by_label("Files").set_input_files(
            [{"name": name, "mimeType": "text/plain", "buffer": content} for name, content in files.items()]
        )
        tab.check("knowledge-add")
        page.get_by_role("button", name="Upload").click()
        expect(sent := page.locator("#sent")).to_contain_text("Reading: 5 of 6 done")
        expect(sent.get_by_role("row", name="manual.pdf")).to_contain_text("reading")
        tab.check("knowledge-reading")
        released.set()
        expect(sent).to_contain_text("5 files read, 1 not")
        expect(sent.get_by_role("row", name="empty.txt")).to_contain_text("there is no text in it")
        expect(sent.get_by_role("row", name="<b id=injected>.txt")).to_contain_text("added")
        expect(page.locator("#documents tbody tr")).to_have_count(5)
        tab.check("knowledge-documents")

        page.get_by_role("link", name="Search").click()
        page.get_by_role("searchbox").fill("descale the kettle")
        expect(page.locator("cite").first).to_have_text(re.compile(r"manual\.pdf.*2"))
        expect(page.locator("#found")).to_contain_text(HTML)
        tab.check("knowledge-search")

        page.get_by_role("link", name="Graph").click()
        tab.check("knowledge-no-graph")
        page.get_by_role("button", name="Build the graph").click()
        expect(page.locator("#graph")).to_contain_text("completed")
        page.get_by_label("Question").fill("Where is the seat of the firm that Ada Marsh founded?")
        page.get_by_role("button", name="Ask").click()
        expect(page.get_by_role("list", name="Citations")).to_contain_text("its seat is Tromsø")
        tab.check("knowledge-graph")

        page.get_by_role("link", name="Documents").click()
        page.get_by_role("button", name="Remove manual").click()
        expect(page.locator("#documents tbody tr")).to_have_count(4)
        page.goto("/knowledge")
        tab.check("knowledge-full")
        page.get_by_role("searchbox").fill("descale")
        expect(page.get_by_text("Nothing was found")).to_be_visible()
        page.get_by_role("searchbox").fill("mayor")
        page.get_by_role("listitem").get_by_role("link", name="shop/handbook").first.click()
        page.get_by_role("button", name="Remove collection").click()
        expect(page.get_by_text("No documents yet")).to_be_visible()


def uploading(client):
    def upload(collection, *names):
        files, headers = [("file", (name, b"Words.")) for name in names], {"ferrule-csrf": client.csrf}
        return client.post(
            "/knowledge/upload", data={"collection": collection}, files=files, headers=headers
        ).json()

    return upload


def test_an_upload_meets_the_rules_on_files_is_recorded_and_lasts_a_day(tmp_path):
    rules = [
        {"tool": "files.upload", "when": "args.filename == 'secret.txt'", "then": "deny"},
        {"tool": "files.upload", "when": "args.filename == 'big.txt'", "then": "ask"},
    ]
    with serving(tmp_path, only=["console"], policy=rules) as served:
        upload = uploading(client := signed_in(served))

        def stored():
            return [each["filename"] for each in served.run(served.runtime.call("files.list"))["files"]]

        page = client.get(upload("notes", "secret.txt", "big.txt", "good.txt")["location"]).text
        assert "files.upload was denied by policy rule 1" in page
        assert "it needs approval" in page
        assert stored() == ["good.txt"]
        assert len(served.admin("runs.list", query="files.upload")) == 3

        (waiting,) = served.admin("approvals.list")
        served.admin("approvals.approve", id=waiting.id)
        assert "it needs approval" not in client.get(upload("notes", "big.txt")["location"]).text
        assert stored() == ["big.txt", "good.txt"]
        ends = served.runtime.journal.db.read("SELECT expires_at - created_at FROM files")
        assert [round(row[0] / 3600) for row in ends] == [24, 24]


def test_an_upload_that_stalls_is_ended(tmp_path):
    with serving(tmp_path, only=["console"], read_timeout_s=1) as served:
        client = signed_in(served)
        headers = {
            "host": client.base_url.netloc.decode(),
            "cookie": "; ".join(f"{name}={value}" for name, value in client.cookies.items()),
            "ferrule-csrf": client.csrf,
            "content-type": "multipart/form-data; boundary=x",
            "content-length": 1000,
        }
        head = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        with socket.create_connection((client.base_url.host, client.base_url.port), timeout=30) as stalled:
            stalled.sendall(f"POST /knowledge/upload HTTP/1.1\r\n{head}\r\n--x\r\n".encode())
            assert stalled.recv(100).startswith(b"HTTP/1.1 408")


def test_a_refused_file_stops_no_other_and_a_refused_upload_leaves_nothing(workbench, user):
    upload = uploading(client := signed_in(workbench))
    assert "a collection's name is" in upload("<no>", "a.txt")["error"]
    assert workbench.runtime.journal.db.read("SELECT count(*) FROM files")[0][0] == 0
    page = client.get(upload("notes", "../up.txt", "good.txt")["location"]).text
    assert "must be a relative name" in page
    assert "good.txt" in page

    (user / "kitchenware" / "returns.md").write_text("Thirty days.")
    added = client.submit("/knowledge/add", collection="notes", path="returns.md")
    assert "returns.md" in client.get(added.headers["location"]).text
    assert client.get("/knowledge/missing").status_code == 404
