"""Calls `module.function` with arguments in JSON, and tells the harness what it returns."""

import asyncio
import importlib
import json
import os
import sys

from benchmarks.probes import line

# Whatever the measured code prints goes to the log.
line.OUT = os.fdopen(os.dup(1), "w")
os.dup2(2, 1)

module, _, name = sys.argv[1].rpartition(".")
result = getattr(importlib.import_module(f"benchmarks.probes.{module}"), name)(**json.loads(sys.argv[2]))
line.tell(asyncio.run(result) if asyncio.iscoroutine(result) else result)
