import ast
import subprocess
import sys
from pathlib import Path

import ferrule


def test_every_public_name_imports_and_type_checkers_see_the_same_list():
    stub = ast.parse(Path(ferrule.__file__).with_suffix(".pyi").read_text())
    listed = {(n.module, a.name) for n in stub.body if isinstance(n, ast.ImportFrom) for a in n.names}
    assert listed == {(f"ferrule.{module}", name) for name, module in ferrule._MODULE_OF.items()}
    assert all(getattr(ferrule, name) is not None for name in ferrule.__all__)


def test_defining_an_agent_imports_nothing_heavy():
    code = """
import sys
from ferrule import Agent, tool

class Support(Agent):
    @tool(approval="args.amount > 50")
    def refund(self, amount: int) -> str: ...

    async def handle(self) -> str:
        "Settle it."
        ...

print(*{name.partition(".")[0] for name in sys.modules})
"""
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"openai", "anthropic", "sqlalchemy", "alembic", "rich", "typer", "pydantic"} & set(
        loaded.split()
    )
