"""Any argument that a server is given may be a secret, so one is shown only if it plainly is not."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable
from typing import Any

from ferrule.core.secrets import MASK
from ferrule.mcp.configs import masked
from ferrule.mcp.log import ServerLog
from ferrule.mcp.servers import Stdio, Transport

_FLAG = re.compile(r"-[A-Za-z]|--[a-z][a-z-]{0,39}")
_PLAIN = re.compile(r"[a-z]{0,5}|\$\{\w+\}")
_LAUNCHER = re.compile(r"(?:npx|bunx|uvx|pipx|node|python[\d.]*)(?:\.exe|\.cmd)?")


def shown(transport: Transport) -> dict[str, Any]:
    view = masked(transport)
    if isinstance(transport, Stdio):
        hidden = _hidden(transport)
        view["args"] = [
            hidden.get(own, theirs) for own, theirs in zip(transport.args, view["args"], strict=True)
        ]
    return view


def in_diff(diff: str, transports: Iterable[Transport]) -> str:
    for transport in transports:
        for argument, safe in _hidden(transport).items() if isinstance(transport, Stdio) else ():
            diff = diff.replace(json.dumps(argument, ensure_ascii=False), json.dumps(safe))
    return diff


def log_for(name: str, transport: Transport, variables: Iterable[str]) -> ServerLog:
    """One that also masks those arguments, and the values of variables, when the server repeats them."""
    view = shown(transport)
    if isinstance(transport, Stdio):
        pairs = zip(transport.args, view["args"], strict=True)
        values = [_flag_and_value(own)[1] for own, safe in pairs if own != safe]
        values += [re.split(r"[\s=]", each)[-1] for each in values]
    else:
        values = [each for each in re.split(r"[/:@]", transport.url) if each not in view["url"]]
    return ServerLog(name, transport, [each for each in (*values, *variables) if not os.path.exists(each)])


def _hidden(program: Stdio) -> dict[str, str]:
    """All but flags, short words, placeholders, paths that exist, and what a launcher such as npx runs."""
    hidden = {}
    runs = _LAUNCHER.fullmatch(os.path.basename(program.command)) is not None
    for argument in program.args:
        flag, value = _flag_and_value(argument)
        if runs and not flag:
            runs = False
        elif not (_PLAIN.fullmatch(value) or os.path.exists(os.path.join(program.cwd or "", value))):
            hidden[argument] = flag + MASK
    return hidden


def _flag_and_value(argument: str) -> tuple[str, str]:
    flag, equals, value = argument.partition("=")
    return (flag + equals, value) if _FLAG.fullmatch(flag) else ("", argument)
