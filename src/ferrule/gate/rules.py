"""Policy rules, and the verdict that they give on a call."""

from __future__ import annotations

import math
import re
import sys
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal
from fnmatch import fnmatchcase, translate
from functools import cache, lru_cache
from typing import Any, Literal

from ferrule.core.codec import Json
from ferrule.core.durations import seconds_in
from ferrule.core.errors import ConfigError, nearest
from ferrule.core.plain import plain
from ferrule.core.principal import Principal
from ferrule.core.response import message_of
from ferrule.core.spelling import spellings

MAX_CONDITION = 4096
MAX_NESTING = 32
MAX_REMEMBERED = 32_768
"""Tools whose rules are known. A listing goes through every tool, so this has to hold a whole catalog."""
_KEYS = ("tool", "when", "then", "reason", "expires")
_VERDICTS = ("allow", "ask", "deny")
_VARIABLES = ("args", "tool", "caller")
_OPERATORS = {"and": "&&", "or": "||", "not": "!(…)"}
_TEXT = re.compile("'[^']*'|\"[^\"]*\"")
_MACROS = ("all", "exists", "exists_one", "map", "filter")
_TYPE_NAMES = ("int", "uint", "double", "bool", "string", "bytes", "list", "map", "null_type", "type")


@dataclass(frozen=True, slots=True, kw_only=True)
class Rule:
    then: Literal["allow", "ask", "deny"]
    tool: str = "*"
    """A glob over operation names."""
    when: str = ""
    """CEL over `args`, `tool` and `caller`."""
    reason: str = ""
    expires: float | str | timedelta | None = None
    """How long an approval that this rule asks for stays open."""


@dataclass(frozen=True, slots=True)
class Verdict:
    then: Literal["allow", "ask", "deny"]
    why: str = ""
    expires_s: float | None = None


@dataclass(frozen=True, slots=True)
class ToolFacts:
    """What policy sees of an operation."""

    name: str
    effect: str
    server: str = ""
    destructive: bool = False
    approval: bool | str = False


ALLOW = Verdict("allow")


class Policy:
    """Deny beats ask beats allow, and a call that no rule matches is allowed."""

    def __init__(self, rules: Iterable[Rule | Mapping[str, Any]] = ()) -> None:
        self.rules = [check_rule(rule, f"policy rule {n}") for n, rule in enumerate(rules, 1)]
        self._in_any_rule = re.compile("|".join(translate(rule.tool) for rule in self.rules)).match
        denials = (rule.when for rule in self.rules if rule.then == "deny")
        self._may_forbid = any(
            not when or "args" not in compile_condition(when).variables() for when in denials
        )
        self._matching = lru_cache(maxsize=MAX_REMEMBERED)(self._match)
        self.may_ask = lru_cache(maxsize=MAX_REMEMBERED)(self._may_ask)

    def decide(self, tool: ToolFacts, arguments: Json, caller: Principal) -> Verdict:
        """`arguments` are the validated ones, as typed JSON."""
        verdict, context, known = ALLOW, None, {}
        matching = self._matching(tool.name, tool.approval, tool.server)
        for rule, found in matching:
            if rule.when:
                if context is None:
                    context = _context(tool, arguments, caller)
                    known = _evaluate_together(tuple(each.when for each, _ in matching if each.when), context)
                try:
                    holds = known[rule.when] if known else _evaluate(rule.when, context)
                    if not isinstance(holds, bool):
                        raise TypeError(f"it gave {holds!r:.40}, not true or false")
                except Exception as error:
                    return Verdict("deny", f"{found.why}, which could not be checked: {_cause(error)}")
                if not holds:
                    continue
            if found.then == "deny":
                return found
            if verdict is ALLOW or _sooner(found, verdict):
                verdict = found
        return verdict

    def forbids(self, tool: ToolFacts, caller: Principal) -> bool:
        """Whether it denies this caller every call of the tool, whatever the arguments."""
        for rule, _ in self._matching(tool.name, tool.approval, tool.server) if self._may_forbid else ():
            if rule.then == "deny" and not rule.when:
                return True
            if rule.then == "deny" and "args" not in compile_condition(rule.when).variables():
                with suppress(Exception):  # a call is denied too, and is told why
                    if _evaluate(rule.when, _context(tool, {}, caller)) is True:
                        return True
        return False

    def concerns(self, name: str, approval: bool | str, server: str) -> bool:
        return bool(self._matching(name, approval, server))

    def _may_ask(self, name: str, approval: bool | str, server: str) -> bool:
        return any(rule.then == "ask" for rule, _ in self._matching(name, approval, server))

    def _match(self, name: str, approval: bool | str, server: str) -> list[tuple[Rule, Verdict]]:
        # An MCP tool `get-sum` is the method `get_sum`, and a rule must hold under either spelling.
        names = {name, name.replace("-", "_")}
        if server:
            names.update(f"{server}.{each}" for each in spellings(name.removeprefix(f"{server}.")))
        rules = [
            (f"policy rule {n}", rule)
            for n, rule in enumerate(self.rules if any(map(self._in_any_rule, names)) else (), 1)
            if any(fnmatchcase(each, rule.tool) for each in names)
        ]
        if approval:
            rules.append(("the tool's own rule", Rule(then="ask", when="" if approval is True else approval)))
        matched = []
        for label, rule in rules:
            why = f"{label} ({rule.when or rule.tool})" if rule.when or rule.tool != "*" else label
            expires = None if rule.expires is None else seconds_in(rule.expires, "expires")
            verdict = Verdict(rule.then, f"{why}: {rule.reason}" if rule.reason else why, expires)
            # An `allow` outranks nothing, but its condition can still fail, and that denies.
            matched.append((rule, ALLOW if rule.then == "allow" and not rule.when else verdict))
        return matched


def _evaluate(condition: str, context: dict[str, Any]) -> Any:
    """Handing a variable over costs many times what evaluating does, so only those that it mentions are."""
    return compile_condition(condition).execute({n: value for n, value in context.items() if n in condition})


def _evaluate_together(conditions: tuple[str, ...], context: dict[str, Any]) -> dict[str, Any]:
    """So that the variables are handed over once. Nothing if one fails: going one by one then says which."""
    if len(conditions) < 2:
        return {}
    try:
        program, mentioned = _as_one(conditions)
        return dict(zip(conditions, program.execute({n: context[n] for n in mentioned}), strict=True))
    except Exception:
        return {}


@lru_cache(maxsize=1024)
def _as_one(conditions: tuple[str, ...]) -> tuple[Any, list[str]]:
    listed = "".join(f"({each}\n)," for each in conditions)  # a condition may end in a comment
    return _cel().compile(f"[{listed[:-1]}]"), [name for name in _VARIABLES if name in listed]


def _sooner(found: Verdict, current: Verdict) -> bool:
    if found.then != "ask":
        return False
    if current.then != "ask":
        return True
    return found.expires_s is not None and (current.expires_s is None or found.expires_s < current.expires_s)


def check_rule(given: Rule | Mapping[str, Any], where: str) -> Rule:
    """Raises `ConfigError` for a rule that could never be applied."""
    if isinstance(given, Mapping):
        for key in given:
            if key not in _KEYS:
                raise ConfigError(f"{where}: unknown key {key}{nearest(str(key), _KEYS)}")
        keys: dict[str, Any] = {"then": None, **given}
        given = Rule(**keys)
    if not isinstance(given, Rule):
        raise ConfigError(f"{where} must be a table with tool, when and then, got {given!r:.60}")
    if given.then not in _VERDICTS:
        raise ConfigError(f'{where}: then must be "allow", "ask" or "deny", got {given.then!r:.60}')
    for key in ("tool", "when", "reason"):
        if not isinstance(value := getattr(given, key), str) or (key == "tool" and not value):
            raise ConfigError(f"{where}: {key} must be text, got {value!r:.60}")
    if given.expires is not None:
        seconds_in(given.expires, f"{where}: expires")
    if given.when:
        check_condition(given.when, where)
    return given


def check_condition(condition: str, where: str) -> None:
    try:
        program = compile_condition(condition)
    except ValueError as error:
        word = re.search(r"\b(and|or|not)\b", _TEXT.sub("", condition[:MAX_CONDITION]))
        why = f"CEL writes {_OPERATORS[word[1]]} for {word[1]}" if word else error
        raise ConfigError(f"{where}: the condition {condition!r:.200} does not compile: {why}") from None
    if not any(f".{macro}(" in condition for macro in _MACROS):  # a macro brings variables of its own
        for name in program.variables():
            if name not in _VARIABLES and name not in _TYPE_NAMES:
                hint = nearest(name, _VARIABLES) or f"; did you mean args.{name}?"
                raise ConfigError(f"{where}: a condition sees args, tool and caller, not {name}{hint}")


@lru_cache(maxsize=4096)
def compile_condition(condition: str) -> Any:
    if len(condition) > MAX_CONDITION:
        raise ValueError(f"it is longer than {MAX_CONDITION:,} characters")
    depth = 0
    for character in condition:
        depth += (character in "([{") - (character in ")]}")
        if depth > MAX_NESTING:
            raise ValueError(f"it is nested more than {MAX_NESTING} levels deep")
    try:
        return _cel().compile(condition)
    except ValueError as error:
        found = [line.partition("Syntax error: ")[2] for line in str(error).splitlines()]
        raise ValueError(next(filter(None, found), str(error))[:200]) from None


@cache
def _cel() -> Any:
    """The package's `__init__` imports its command line too, which takes far longer than the evaluator."""
    from importlib import import_module, machinery, util

    package = None if "cel" in sys.modules else util.find_spec("cel")
    spec = package and machinery.PathFinder.find_spec("cel.cel", package.submodule_search_locations)
    if not (spec and spec.loader):
        return import_module("cel")
    module = sys.modules["cel.cel"] = util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _as_double(text: str) -> float:
    """CEL has no decimals. One with more digits than a double stays on its own side of the nearest."""
    number, exact = float(text), Decimal(text)
    if not math.isfinite(number) or (rounded := Decimal(repr(number))) == exact:
        return number
    return math.nextafter(number, math.inf if exact > rounded else -math.inf)


_NUMBERS: Mapping[str, Callable[[Any], Any]] = {"decimal": _as_double, "float": float}


def _context(tool: ToolFacts, arguments: Json, caller: Principal) -> dict[str, Any]:
    return {
        "args": plain(arguments, _NUMBERS),
        "tool": {
            "name": tool.name,
            "server": tool.server,
            "effect": tool.effect,
            "destructive": tool.destructive,
        },
        "caller": {"tenant": caller.tenant, "companion": caller.companion, "front": caller.front},
    }


def _cause(error: Exception) -> str:
    if isinstance(error, KeyError):
        return f"there is no field {error}; test for it with has() first"
    return message_of(error)[:300]
