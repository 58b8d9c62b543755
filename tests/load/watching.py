"""Sets the office up, with a scripted model for its agents, and reads what its server holds."""

import re
import shutil
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from tests.support.model_server import Reply

CELLS = [
    "assert ticket in self.look(ticket)",
    "self.pay(ticket)",
    "await self.close(ticket)",
    "return_result(ticket)",
]


def lay_out(project):
    shutil.copy(Path(__file__).with_name("office.py"), project)
    settings = 'serve = ["office.py:Clerk", "office.py:Fitter"]\n[server]\npatience_s = 0\n'
    (project / "ferrule.toml").write_text(settings)


def scripted_clerk(request):
    """A delegated goal is answered at once, and a ticket is settled in four cells."""
    return Reply("Done.") if re.search(r"\bgoal-\d", request.text) else CELLS[request.turn]


class Held(NamedTuple):
    mb: float
    """Proportional set size, with the children's."""
    descriptors: int
    threads: int
    children: int
    """Zombies count."""

    @classmethod
    def by(cls, pid):
        process, size = psutil.Process(pid), 0
        children = process.children(recursive=True)
        for each in [process, *children]:
            with suppress(psutil.Error):
                size += each.memory_full_info().pss
        return cls(round(size / 1e6, 1), process.num_fds(), process.num_threads(), len(children))
