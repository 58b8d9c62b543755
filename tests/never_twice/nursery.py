"""Forks real processes from a warm interpreter, so that one costs milliseconds.

Each runs one coroutine function in a world: a folder with a home, a ledger and the processes' answers.
"""

import asyncio
import gc
import importlib
import json
import os
import signal
import subprocess
import sys
import tempfile
import traceback
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

from tests.support.keys import SECRET_KEY

KILLED = "killed"
LIFETIME_S = 60


class Nursery:
    def __init__(self):
        self._process = subprocess.Popen(
            [sys.executable, "-m", __name__],
            cwd=Path(__file__).parents[2],
            env={name: value for name, value in os.environ.items() if not name.startswith("FERRULE_")},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def start(self, world, function, **arguments):
        return self._ask("start", str(world), function.__module__, function.__name__, arguments)

    def finish(self, world, pid):
        """What the function returned, or `KILLED`."""
        status = self._ask("wait", pid)
        if status == -signal.SIGKILL:
            return KILLED
        assert status == 0, f"exit status {status}\n" + Path(world, f"{pid}.log").read_text()
        return json.loads(Path(world, f"{pid}.json").read_text())

    def run(self, world, function, **arguments):
        return self.finish(world, self.start(world, function, **arguments))

    def close(self):
        self._process.communicate(timeout=LIFETIME_S)

    def _ask(self, *request):
        print(json.dumps(request), file=self._process.stdin, flush=True)
        return int(self._process.stdout.readline())


def _live(world, module, function, arguments):
    import faulthandler

    status = 1
    try:
        os.chdir(world)
        if Path("database").exists():
            os.environ["FERRULE_DATABASE_URL"] = Path("database").read_text()
            os.environ["FERRULE_SECRET_KEY"] = SECRET_KEY
        log = os.open(f"{os.getpid()}.log", os.O_WRONLY | os.O_CREAT)
        os.dup2(log, 1)
        os.dup2(log, 2)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        faulthandler.register(signal.SIGALRM, chain=True)
        signal.alarm(LIFETIME_S)
        answer = asyncio.run(getattr(importlib.import_module(module), function)(**arguments))
        Path(f"{os.getpid()}.json").write_text(json.dumps(answer))
        status = 0
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(status)


def _warm_up():
    """Imports and validators are made on first use. A fork of this process must find no thread busy."""
    import ferrule.journal.leases  # noqa: F401
    from tests.never_twice.driver import see_through
    from tests.never_twice.programs import PROGRAMS

    with tempfile.TemporaryDirectory() as project:
        for program in PROGRAMS:
            os.chdir(tempfile.mkdtemp(dir=project))
            with suppress(Exception):  # a test will say what is wrong
                asyncio.run(see_through(program))
    os.chdir("/")
    gc.collect()
    gc.freeze()


def _serve():
    from ferrule.sandbox.cpython.process import FORKSERVER

    _warm_up()
    # The children share one forkserver. It still kills a sandbox when that child dies.
    running = (SimpleNamespace(poll=lambda: None), FORKSERVER.start().dup())
    children = set()
    for line in sys.stdin:
        verb, *request = json.loads(line)
        if verb == "wait":
            children.remove(request[0])
            print(os.waitstatus_to_exitcode(os.waitpid(request[0], 0)[1]), flush=True)
        elif pid := os.fork():
            children.add(pid)
            print(pid, flush=True)
        else:
            FORKSERVER._running = running
            _live(*request)
    for pid in children:
        os.kill(pid, signal.SIGKILL)


if __name__ == "__main__":
    _serve()
