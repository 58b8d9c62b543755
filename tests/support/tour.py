"""Follows docs/tour.md as a reader would: its commands go to a shell, and its files are saved."""

import json
import os
import re
import signal
import sqlite3
import subprocess
from contextlib import ExitStack, closing
from pathlib import Path

from tests.support.commands import DEADLINE_S, eventually, read_until
from tests.support.console import WIDE, chromium

PAGE = (Path(__file__).parents[2] / "docs" / "tour.md").read_text()


class Reader:
    """Each step names how the page's next command starts, so none can be passed over."""

    def __init__(self, folder, programs, account):
        self.folder, self._account, self._stack = folder, account, ExitStack()
        self.left = re.findall(r"^\$ (.*)", PAGE, re.M)
        self.env = {"HOME": str(folder), "PATH": f"{programs}:{os.defpath}", "LANG": "C.UTF-8"}
        self.env["FERRULE_EMBEDDER"] = "none"  # so that no model is downloaded

    def next(self, start):
        assert self.left[0].startswith(start), f"the page goes on with: {self.left[0]}"
        return self.left.pop(0)

    def start(self, line):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        # bash becomes a lone command, so the pid is that command's.
        process = subprocess.Popen(
            ["bash", "-c", line], cwd=self.folder, env=self.env, text=True, **pipes, **self._account
        )
        self._stack.enter_context(process)
        self._stack.callback(process.kill)
        return process

    def run(self, line, status=0):
        process = self.start(line)
        said = process.communicate(timeout=DEADLINE_S)[0]
        print(f"$ {line}\n{said}")
        assert process.returncode == status and "Traceback" not in said
        return said

    def type(self, start, status=0):
        return self.run(self.next(start), status)

    def save(self, name):
        text = re.search(rf"`{name}`[^`]*```\w+\n(.*?)```", PAGE, re.S)[1]
        (self.folder / name).write_text(text)
        (self.folder / name).chmod(0o644)

    def refunds(self):
        with closing(sqlite3.connect(f"file:{self.folder}/orders.db?mode=ro", uri=True, timeout=30)) as db:
            return db.execute("SELECT order_id, cents FROM refunds").fetchall()

    def close(self):
        self._stack.close()


def take_the_tour(folder, programs, **account):
    """`programs` holds `ferrule` and `python`. `account` is Popen's `user`, `group` and `extra_groups`."""
    with closing(Reader(folder, programs, account)) as reader:
        reader.type("ferrule init")
        reader.folder /= reader.next("cd ").split()[1]
        assert "Stoneware mug" in reader.type("ferrule call")
        _approve_from_another_process(reader)
        _crash_and_resume(reader)
        _import_a_server(reader)
        _serve_and_approve_in_the_console(reader)
        assert reader.refunds() == [("A-1003", 24900), ("A-1002", 1000), ("A-1004", 8000)]
        assert reader.left == []


def _approve_from_another_process(reader):
    id = re.search(r"To approve: ferrule approve (\w+)", reader.type("ferrule run", status=3))[1]
    reader.run(reader.next("ferrule approve").replace("ID", id))
    assert reader.refunds() == []
    resumed = reader.type("ferrule resume")
    assert "(replayed)" in resumed and "We have refunded $249.00" in resumed
    assert f"approval {id}: approved" in reader.type("ferrule show")


def _crash_and_resume(reader):
    doomed = reader.start(reader.next("SHOP_DELAY").removesuffix("&"))
    eventually(lambda: len(reader.refunds()) == 2)
    reader.run(reader.next("kill -9").replace("$!", str(doomed.pid)))
    assert doomed.wait(DEADLINE_S) == -signal.SIGKILL
    assert "We have refunded $10.00" in reader.type("ferrule resume")
    assert json.loads(reader.type("ferrule call"))["refunded"] == "10.00"


def _import_a_server(reader):
    reader.save("stock.py")
    reader.save("servers.json")
    assert reader.left[1] in reader.type("ferrule mcp import")
    reader.type("ferrule mcp enable")
    assert json.loads(reader.type("ferrule call"))["text"] == "3"


def _serve_and_approve_in_the_console(reader):
    from playwright.sync_api import expect

    server = reader.start(reader.next("ferrule serve").replace("&", "--port 0"))
    link = read_until(server.stdout, "/sign-in?").strip()
    exported = reader.run(reader.next("export FERRULE_TOKEN") + "; echo $FERRULE_TOKEN")
    reader.env["FERRULE_TOKEN"] = exported.split()[-1]
    reader.save("client.py")
    client = reader.folder / "client.py"
    client.write_text(client.read_text().replace("http://127.0.0.1:8765", link.partition("/sign-in")[0]))

    first = reader.type("python client.py")
    assert first.startswith("3\n") and "has not run: it needs a person's approval" in first
    assert len(reader.refunds()) == 2
    with chromium() as browser:
        page = browser.new_page(viewport=WIDE)
        page.goto(link)
        request = page.locator("[id^=request-]")
        expect(request).to_contain_text("A-1004")
        if shots := os.environ.get("CONSOLE_SHOTS"):
            page.screenshot(path=Path(shots, "tour.png"), caret="initial")
        request.get_by_role("button", name="Approve").first.click()
        expect(page.get_by_text("Approved support.refund.")).to_be_visible()
    assert json.loads(reader.type("python client.py").partition("\n")[2])["amount"] == "80.00"

    reader.run(reader.next("kill $!").replace("$!", str(server.pid)))
    assert server.wait(DEADLINE_S) == 0
