"""Context blocks as the text of one request."""

from __future__ import annotations

import inspect
import logging
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ferrule.agents.preview import clip, preview, shares
from ferrule.agents.window.blocks import blocks_of, compiled
from ferrule.core.response import describe
from ferrule.core.secrets import scrub

if TYPE_CHECKING:
    from ferrule.agents.agent import Agent

log = logging.getLogger("ferrule")

_FORMS = {"xml": '<context name="{key}">\n{text}\n</context>', "markdown": "# {key}\n{text}"}


@dataclass(frozen=True, slots=True)
class Block:
    key: str
    text: str
    prefix: bool


async def evaluate(agent: Agent) -> list[Block]:
    """A block that fails says so in its place: the model can often do without it."""
    found, limit = [], agent._ferrule_settings.truncation.max_block_chars
    for key, block in blocks_of(agent).items():
        try:
            value = await _value(agent, block["expr"]) if block["expr"] else block["value"]
            if value is None:
                continue
            text = clip(scrub(value), limit) if isinstance(value, str) else scrub(preview(value, limit)[0])
        except Exception as error:
            text = scrub(f"(not available: {describe(error)})")[:500]
            log.warning("%s: context block %s %s", type(agent).__name__, key, text)
        found.append(Block(key, text, block["prefix"]))
    return found


def render(agent: Agent, blocks: Sequence[Block], room: int | None) -> tuple[str, str]:
    """The text that joins the system prompt, and that which follows the history."""
    form = _FORMS[agent._ferrule_settings.render_config.block_format]
    each = sys.maxsize if room is None else shares([len(block.text) for block in blocks], room)
    texts: dict[bool, list[str]] = {True: [], False: []}
    for block in blocks:
        text = clip(block.text, each).replace("</context>", "<\\/context>")
        texts[block.prefix].append(form.format(key=block.key, text=text))
    return "\n\n".join(texts[True]), "\n\n".join(texts[False])


async def _value(agent: Agent, expr: str) -> Any:
    module = getattr(sys.modules.get(type(agent).__module__), "__dict__", {})
    value = eval(compiled(expr), {**module, "self": agent})
    while inspect.isawaitable(value):
        value = await value
    return value
