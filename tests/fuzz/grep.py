"""The Matches are exactly the lines that the real grep found, or there are none.

The input is what the files hold, and chooses among fixed arguments. As a command it is analysed, never run.
"""

import shlex
import subprocess
import tempfile
from pathlib import Path

from ferrule.tools.shell.document import Document
from ferrule.tools.shell.grep import search_in

MODULES = ["ferrule.tools.shell.grep"]
SEEDS = [
    b"\x00\x0fx\n\x002:x\n\x00y\nx\r\n\x001:x\n",
    b"\x01\x0c\x00\x001:x\n\x00x\n",
    b"\x02\x04\x00\x002:x\nx\n",
    b"cd 'a b' && rg -n -e \"x\" -- a* 2>/dev/null | head -n 3",
]
NAMES = ["a", "a:1", "1", "1:1"]
OPTIONS = ["-n", "-nh", "-nH", "-rn"]


def matches(folder, command, stdout):
    def load(name):
        return Document.decode(name, (folder / name).read_bytes())

    search = search_in(command)
    return search and search.matches(stdout, folder, load)


def check(data):
    search_in(data.decode(errors="replace"))
    if len(data) < 2 or not (chosen := [name for bit, name in enumerate(NAMES) if data[1] >> bit & 1]):
        return
    contents = dict(zip(NAMES, [*data[2:].split(b"\0"), b"", b"", b""], strict=False))
    arguments = ["grep", "-a", OPTIONS[data[0] % len(OPTIONS)], "x", *chosen]
    with tempfile.TemporaryDirectory() as folder:
        for name, content in contents.items():
            Path(folder, name).write_bytes(content)
        stdout = subprocess.run(arguments, cwd=folder, capture_output=True).stdout
        found = matches(Path(folder), shlex.join(arguments), stdout.decode(errors="replace"))
    lines = ((name, *line) for name in chosen for line in enumerate(contents[name].split(b"\n"), 1))
    if found is not None:
        assert [(m.path, m.start) for m in found] == [(name, n) for name, n, text in lines if b"x" in text]
