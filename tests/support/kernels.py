"""Writes the tools and plugins of a test's project."""

import textwrap

HEAD = "import asyncio, time\nfrom ferrule import *\nfrom tests.support.kernels import EVENTS\n"
EVENTS = []
"""Where the hooks of those tools note what happened."""


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path


def write_tool(root, name, body="", *, folder=None, head=HEAD):
    """The body's own definitions take the place of those given here."""
    text = f"""
class Tool(BaseTool):
    name = {name!r}
    async def setup(self): pass
    def get_interface_description(self): return "The {name} tool."
"""
    folder = folder or name
    return write(root / "tools" / folder / f"{folder}_tool.py", head + text + _indented(body))


def write_plugin(root, domain, name, body, *, head=HEAD):
    path = root / "domains" / domain / "plugins" / f"{name.lower()}_plugin.py"
    return write(path, f"{head}\nclass {name}(BasePlugin):\n{_indented(body)}")


def _indented(body):
    return textwrap.indent(textwrap.dedent(body), "    ") + "\n"
