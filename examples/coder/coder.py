"""A coding agent: a confined shell, a list of todos, and one method that a model carries out."""

from pathlib import Path

from stand_in import unless_configured

from ferrule import Agent, LLMClient, ShellTools, TodoManager

TESTS = "python -B -m unittest"


class Coder(Agent):
    """You mend a small Python repository, with the least change that is right."""

    def __init__(self, repository: Path, llm: LLMClient | str | None = None) -> None:
        super().__init__(llm or unless_configured())
        self.shell = ShellTools(repository, network=False)
        self.todos = TodoManager()

    async def mend(self, tests: str = TESTS) -> str:
        """Make the command `{tests}` pass, and say in a sentence what was wrong.

        Run it first, and add a todo for each failure. Change the code, never the tests. Then run it again.
        """
        ...
