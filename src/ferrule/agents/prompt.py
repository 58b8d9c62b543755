"""The prompts. The system prompt holds nothing of the call, so that providers can cache it."""

from __future__ import annotations

import json
import re
import sys
from typing import TYPE_CHECKING, Any

from ferrule.agents.preview import preview
from ferrule.agents.skills.commands import commands_block
from ferrule.agents.skills.held import skills_block
from ferrule.agents.strategies import CodeActConfig, PredictConfig
from ferrule.agents.template import expand
from ferrule.catalog import stubs
from ferrule.catalog.checks import types_in, types_of
from ferrule.catalog.members import View
from ferrule.catalog.overview import overview
from ferrule.catalog.page import DEFAULT_DEPTH, Page, description_of
from ferrule.catalog.python import inherited_description
from ferrule.core.errors import InvalidCall
from ferrule.sandbox import executor_for

if TYPE_CHECKING:
    from ferrule.agents.generation import Generation

CODE_SYSTEM = """\
{role}

You work by writing Python. Call execute_python to run a cell; its variables persist, and it may use \
`await`. You see only what it prints. `self` is you: its methods act on the real world, so do nothing \
twice, and believe their errors. A call may wait for a person's approval. The code has no network, and \
{files}. `doc(x)` describes an object or a type.{subset}
When the task is done, call return_result(value), as a tool or inside a cell.

# self
{tools}"""

MONTY_SUBSET = """
This is a subset of Python. It imports only asyncio (gather, sleep, create_task), base64, bisect, \
collections, copy, csv, dataclasses, datetime, decimal, fnmatch, functools, hashlib, itertools, json, \
math, os, pathlib, random, re, statistics, sys, time, tomllib and typing. It has no yield, async with, \
super(), property, dir() or vars(), no subclasses of built-in types, and no use of `self` inside key= or \
map(). Where a tool's result is refused as a str, pass f"{result}" instead."""

PREDICT_SYSTEM = """\
{role}

Carry out each task in one reply, which holds the result and nothing else."""

TASK = """\
# Task: {name}
{instructions}{variables}

# Result
{result}"""


def for_code(generation: Generation, config: CodeActConfig) -> tuple[str, str]:
    limits = generation.agent._ferrule_settings.truncation
    grants = [f"read {', '.join(map(str, config.read))}"] if config.read else []
    grants += [f"write {', '.join(map(str, config.write))}"] if config.write else []
    system = CODE_SYSTEM.format(
        role=_role(generation),
        subset=MONTY_SUBSET if executor_for(config.executor, config.confine) == "monty" else "",
        files=f"may only {' and '.join(grants)}" if grants else "no files",
        tools=overview(generation.agent, limits.max_tools_chars, docstring=False),
    )
    returns = stubs.returns_text(generation.signature).removeprefix(" -> ").strip() or "Any"
    mentioned = [
        generation.signature.returns,
        *(p.annotation for p in generation.signature.parameters.values()),
    ]
    known = types_of(generation.agent)
    types = {name: cls for each in mentioned for name, cls in types_in(each).items()}
    undescribed = [
        cls for name, cls in types.items() if not (name in known and re.search(rf"class {name}\b", system))
    ]
    result = f"return_result(value), where value is {returns}."
    if undescribed:
        result += f"\n{describe(*undescribed, inline_depth=0)}"
    lines = [
        f"{name} = {preview(value, limits.max_preview_chars)[0]}"
        for name, value in _variables(generation).items()
    ]
    task = _task(generation, "Variables, defined in your code", lines, result)
    return system + skills_block(generation.agent), task + commands_block(generation.variables)


def describe(*subjects: Any, concise: bool = False, inline_depth: int | None = None) -> str:
    """`doc()` for the code, in whose hands a record has no methods or properties."""
    depth = DEFAULT_DEPTH if inline_depth is None else max(int(inline_depth), 0)
    return Page(concise=concise, depth=depth, records_as_data=True).render(subjects)


def for_prediction(generation: Generation, config: PredictConfig) -> tuple[str, str]:
    lines = []
    for name, value in _variables(generation).items():
        fits = isinstance(value, str) and len(value) <= config.max_param_chars  # escapes do not count
        text, whole = (repr(value), True) if fits else preview(value, config.max_param_chars)
        if not whole:
            raise InvalidCall(
                f"{generation.name}: {name} is longer than {config.max_param_chars:,} characters; "
                "raise max_param_chars, or use CodeActStrategy, whose code is given the whole value"
            )
        lines.append(f"{name} = {text}")
    schema = reply_schema(generation)
    result = "Plain text." if schema is None else f"One JSON object of this schema:\n{json.dumps(schema)}"
    return PREDICT_SYSTEM.format(role=_role(generation)), _task(generation, "Inputs", lines, result)


def reply_schema(generation: Generation) -> dict[str, Any] | None:
    """None where the reply's text is the result. Providers want an object, so other types are wrapped."""
    if generation.signature.returns in (str, Any, type(None)):
        return None
    if is_object(schema := generation.check.schema):
        return schema
    inner = {key: value for key, value in schema.items() if key != "$defs"}
    definitions = {"$defs": schema["$defs"]} if "$defs" in schema else {}
    return {"type": "object", "properties": {"result": inner}, "required": ["result"], **definitions}


def is_object(schema: dict[str, Any]) -> bool:
    return schema.get("type") == "object" and "properties" in schema


def _role(generation: Generation) -> str:
    agent = generation.agent
    written = description_of(View(agent))
    module = getattr(sys.modules.get(type(agent).__module__), "__dict__", {})
    names = {**generation.original.__globals__, **module}
    return expand(written, {"self": agent}, names) if written else f"You are {type(agent).__name__}."


def _variables(generation: Generation) -> dict[str, Any]:
    return {name: value for name, value in generation.variables.items() if name[0] != "_"}


def _task(generation: Generation, heading: str, lines: list[str], result: str) -> str:
    written = generation.signature.description or inherited_description(
        type(generation.agent), generation.method_name
    )
    names = {**generation.variables, "self": generation.agent}
    return TASK.format(
        name=generation.method_name,
        instructions=expand(written, names, generation.original.__globals__),
        variables="".join([f"\n\n# {heading}", *(f"\n{line}" for line in lines)]) if lines else "",
        result=result,
    )
