"""The operation `code.execute`."""

from __future__ import annotations

import asyncio
import os
import tempfile
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field
from typing_extensions import TypedDict

from ferrule.catalog.marks import tool
from ferrule.core.errors import InvalidCall
from ferrule.gate.ambient import current_call
from ferrule.sandbox.jail import jail_status
from ferrule.sandbox.jail.temp import remove_temp
from ferrule.services.base import NotSetUp, Service
from ferrule.services.code import jailed
from ferrule.services.code.produced import Collector, ProducedFile
from ferrule.services.code.settings import CodeSettings
from ferrule.services.code.turns import Turns
from ferrule.services.code.usage import Limit


class Execution(TypedDict):
    stdout: str
    stderr: str
    exit_code: int
    timed_out: bool
    limit: Limit | None
    files: list[ProducedFile]
    left_out: list[str]


class Code(Service[CodeSettings]):
    """Run Python or bash in a jail: an empty folder, no network, and nothing kept from call to call."""

    name = "code"
    settings_type = CodeSettings

    def setup(self) -> None:
        self._turns = Turns(self._settings.concurrency)

    # All that the code can change is a folder that is thrown away, so running it again does no harm.
    @tool(effect="idempotent")
    async def execute(
        self,
        code: Annotated[str, Field(max_length=1_000_000)],
        language: Literal["python", "bash"] = "python",
        timeout_ms: Annotated[int, Field(ge=1)] = 30_000,
    ) -> Execution:
        """Run a script, and get what it printed and the files that it wrote in its working folder.

        It worked if `exit_code` is 0. `limit` names the limit at which it was stopped, if it was.
        """
        settings = self._settings
        if timeout_ms > settings.max_timeout_ms:
            raise InvalidCall(
                f"code.execute: timeout_ms may be {settings.max_timeout_ms:,} at most; "
                "max_timeout_ms under [services.code] sets that"
            )
        if not (status := jail_status()).available:
            raise NotSetUp(f"code runs only in the jail, and {status.detail}. To mend it, {status.fix}")
        home = self._gate.journal.home
        async with self._turns.taken():
            scratch = Path(os.path.realpath(tempfile.mkdtemp(prefix="ferrule-code-")))
            try:
                ending = await jailed.run(code, language, scratch, home, settings, timeout_ms / 1000)
                collector = Collector(
                    self._gate.journal.files(self._caller.tenant),
                    self._gate.runtime.services.settings("files").limits,
                    settings,
                    current_call().idempotency_key,
                )
                await collector.collect(scratch / jailed.WORK)
            finally:
                await asyncio.shield(asyncio.to_thread(remove_temp, str(scratch)))
        return {
            "stdout": ending.stdout,
            "stderr": ending.stderr,
            "exit_code": ending.exit_code,
            "timed_out": ending.limit == "time",
            "limit": ending.limit,
            "files": collector.files,
            "left_out": collector.left_out,
        }
