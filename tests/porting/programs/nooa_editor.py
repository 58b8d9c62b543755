"""Two agents in NOOA's style, which mend the spelling in a folder: python nooa_editor.py FOLDER COMPLAINT"""

import asyncio
import os
import sys
from typing import Annotated, Literal

from pydantic import BaseModel

from ferrule import (
    Agent,
    CodeActConfig,
    CodeActStrategy,
    Context,
    InvariantError,
    PredictStrategy,
    Skill,
    get_llm_client,
    hidden,
    strategy,
)
from ferrule.tools import ShellTools, TodoManager

llm = get_llm_client(os.environ["EDITOR_MODEL"])


class Report(BaseModel):
    kind: str
    lines_changed: int


class HouseStyle(Skill):
    """How this publisher spells. Ask it before you change a word."""

    def spelling(self, word: str) -> str:
        """The form of the word that we print."""
        return {"color": "colour", "center": "centre"}.get(word, word)


class Sorter(Agent):
    """You sort readers' complaints."""

    @strategy(PredictStrategy())
    async def sort(self, complaint: str) -> Literal["spelling", "fact", "other"]:
        """Say what the complaint is about."""
        ...


def nothing_left_open(agent, result):
    if agent.todo.list_todos(status="open"):
        raise InvariantError("finish your todos first")


class Editor(Agent, llm=llm):
    """You are the copy editor of {self.title}."""

    title: str = "The Allotment Gazette"
    printers_pin: Annotated[str, hidden] = "pin-4711"

    def __init__(self, folder, **kwargs):
        super().__init__(**kwargs)
        self.shell = ShellTools(cwd=folder)
        self.todo = TodoManager()
        self.style = HouseStyle()
        self.sorter = Sorter()
        self.context["todos"] = Context(expr="self.todo.status()")

    @strategy(CodeActStrategy(config=CodeActConfig(max_iterations=8, postconditions=(nothing_left_open,))))
    async def settle(self, complaint: str) -> Report:
        """Mend what this {kind} complaint is about, and report."""
        kind = await self.sorter.sort(complaint)  # noqa: F841 - the model is given it
        ...


async def announce(ctx, nxt):
    print("calling", ctx.method_name)
    return await nxt(ctx)


async def main(folder, complaint):
    editor = Editor(folder)
    editor.event_manager.intercept("agent_call", announce)
    try:
        print(repr(await editor.settle(complaint)))
    finally:
        await editor.shell.close()
    print(len(editor.events.query(type="Error")), "result sent back")


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
