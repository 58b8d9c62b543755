"""Reads and checks `ferrule.toml`."""

from __future__ import annotations

import re
import tomllib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from ferrule.core.durations import seconds_in
from ferrule.core.errors import ConfigError, nearest
from ferrule.core.texts import read_text
from ferrule.gate.options import Limits
from ferrule.gate.rules import Rule, check_rule
from ferrule.retrieval import settings as search_settings
from ferrule.retrieval.settings import SearchSettings
from ferrule.runtime import agent_settings, server_settings
from ferrule.runtime.agent_settings import DelegationSettings, SandboxSettings
from ferrule.runtime.server_settings import ServerSettings
from ferrule.services.settings import read_services

if TYPE_CHECKING:
    from ferrule.models.prices import Price

T = TypeVar("T")

SETTINGS = "ferrule.toml"
MAX_SETTINGS_BYTES = 1024 * 1024
KEYS = (
    "model",
    "model_options",
    "serve",
    "policy",
    "limits",
    "prices",
    "approval_expires",
    "search",
    "services",
    "server",
    "sandbox",
    "delegation",
)
_PASTED = (
    ("[\\u201c\\u201d\\u2018\\u2019]", "TOML takes only straight quotes"),
    ("[\\u00a0\\u2000-\\u200b\\u202f\\u3000]", "the line has a special space; type a plain one in its place"),
    ("^```", "remove the Markdown fence"),
)
OPTION_TYPES: dict[str, tuple[tuple[type, ...], str]] = {
    "base_url": ((str,), 'an address such as "http://localhost:11434/v1"'),
    "native_tools": ((bool,), "true or false"),
    "max_tokens": ((int,), "a whole number above 0"),
    "temperature": ((int, float), "a number"),
    "headers": ((dict,), "a table of names and values"),
    "retry_config": ((dict,), "a table with max_retries, base_delay or max_delay"),
}


def read_settings(path: Path) -> dict[str, Any]:
    """The fields of a `Project`."""
    return _Settings(path, read_text(path, MAX_SETTINGS_BYTES)).all()


class _Settings:
    """Every error names the file and the line."""

    def __init__(self, path: Path, text: str) -> None:
        self._path, self._lines = path, text.split("\n")
        try:
            self._table = tomllib.loads(text)
        except RecursionError:
            raise ConfigError(f"{path}: its values are nested too deeply") from None
        except ValueError as error:
            found = re.fullmatch(r"(.*) \(at (?:line (\d+), column \d+|end of document)\)", str(error), re.S)
            line = int(found[2]) if found and found[2] else len(text.rstrip().split("\n"))
            written = "".join(self._lines[line - 1 : line])
            hint = next((f"; {hint}" for signs, hint in _PASTED if re.search(signs, written)), "")
            raise ConfigError(f"{path}:{line}: {found[1] if found else error}{hint}") from None

    def all(self) -> dict[str, Any]:
        self._only(self._table, KEYS, 0)
        options = self._each("model_options", _model_option)
        return {
            "model": self._read("model", lambda given: _model(given, options), None),
            "model_options": options,
            "serve": self._read("serve", _serve, list[str]()),
            "rules": self._rules(),
            "limits": self._limits(),
            "prices": self._read("prices", _prices, None) or {},
            "approval_expires_s": self._read("approval_expires", _expiry, None),
            "search": SearchSettings(
                **self._each("search", search_settings.check_setting, search_settings.KEYS)
            ),
            "services": read_services(self._table.get("services", {}), self._in_services),
            "sandbox": self._for_agents("sandbox", SandboxSettings),
            "delegation": self._for_agents("delegation", DelegationSettings),
            "server": ServerSettings(
                **self._each("server", server_settings.check_setting, server_settings.KEYS)
            ),
        }

    def _read(self, key: str, read: Callable[[Any], T], default: T) -> T:
        try:
            return read(self._table[key]) if key in self._table else default
        except ConfigError as error:
            raise ConfigError(f"{self._at(key)}: {error}") from None

    def _rules(self) -> list[Rule]:
        given = self._table.get("policy", [])
        if not isinstance(given, list):
            raise ConfigError(f"{self._at('policy')}: each rule starts with [[policy]], in double brackets")
        starts = [n for n, line in enumerate(self._lines) if re.match(r"\s*\[\[\s*policy\s*\]\]", line)]
        rules = []
        for number, rule in enumerate(given):
            try:
                rules.append(check_rule(rule, f"policy rule {number + 1}"))
            except ConfigError as error:
                start = starts[number] if number < len(starts) else 0
                problem = str(error).partition(": ")[2].removeprefix("unknown key ")
                key = "when" if "condition" in problem[:15] else re.split(r"\W", problem)[0]
                where = self._at(key if isinstance(rule, dict) and key in rule else "policy", start)
                misplaced = f"; {key} must come before the first [[policy]]" if key in KEYS else ""
                raise ConfigError(f"{where}: {error}{misplaced}") from None
        return rules

    def _for_agents(self, table: str, settings: Any) -> Any:
        return settings(
            **self._each(table, agent_settings.check_setting, [each.name for each in fields(settings)])
        )

    def _limits(self) -> Limits:
        given = self._each("limits", _limit, [limit.name for limit in fields(Limits)])
        return Limits(**given)

    def _each(self, table: str, read: Callable[[str, Any], Any], known: Sequence[str] = ()) -> dict[str, Any]:
        """A table's settings, read one by one so that an error has the line of its own."""
        given, start, found = self._table.get(table, {}), self._line(table) - 1, {}
        if not isinstance(given, dict):
            raise ConfigError(f"{self._at(table)}: {table} must be a table, which starts with [{table}]")
        if known:
            self._only(given, known, start)
        for key, value in given.items():
            try:
                found[key] = read(key, value)
            except ConfigError as error:
                raise ConfigError(f"{self._at(key, start)}: {error}") from None
        return found

    def _in_services(self, path: Sequence[str | int]) -> str:
        """Each key is looked for from where the one before it is, in a header or on a line of its own."""
        line = self._line("services") - 1
        for key in path:
            name = re.escape(str(key))
            written = re.compile(rf"""[^#]*?(^\s*|[.\[{{,]\s*)["']?{name}["']?\s*[=.\]]""")
            line = next((n for n in range(line, len(self._lines)) if written.match(self._lines[n])), line)
        return f"{self._path}:{line + 1}"

    def _only(self, given: Iterable[str], known: Sequence[str], start: int) -> None:
        for key in given:
            if key not in known:
                hint = nearest(key, known) or f"; the settings there are {', '.join(known)}"
                raise ConfigError(f"{self._at(key, start)}: unknown setting {key[:60]}{hint}")

    def _at(self, key: str, start: int = 0) -> str:
        return f"{self._path}:{self._line(key, start)}"

    def _line(self, key: str, start: int = 0) -> int:
        written = re.compile(rf"""\s*\[*\s*["']?{re.escape(key)}["']?\s*[=.\]]""")
        return next((n for n in range(start, len(self._lines)) if written.match(self._lines[n])), start) + 1


def _model(given: Any, options: Mapping[str, Any]) -> str:
    from ferrule.models.endpoint import split_name

    if not (isinstance(given, str) and given.strip()):
        raise ConfigError(f'model must be text such as "openai/gpt-5", got {given!r:.60}')
    split_name(given, served="base_url" in options)
    return given.strip()


def _model_option(key: str, value: Any) -> Any:
    """As `get_llm_client` takes it. A client is made to check it, which sends nothing."""
    from ferrule.models.client import RetryConfig, get_llm_client

    if key in KEYS:
        raise ConfigError(f"{key} must come before [model_options]")
    if key == "api_key":
        raise ConfigError(f"keep keys out of {SETTINGS}: set OPENAI_API_KEY or ANTHROPIC_API_KEY")
    types, wanted = OPTION_TYPES.get(key, ((type(value),), ""))
    if type(value) not in types or (key == "max_tokens" and value < 1):
        raise ConfigError(f"{key} must be {wanted}{', with no quotes' * (isinstance(value, str))}")
    try:
        option = RetryConfig(**value) if key == "retry_config" else value
    except TypeError:
        raise ConfigError(f"{key} must be {wanted}") from None
    try:
        get_llm_client("openai/name", **{"base_url": "http://localhost", "api_key": "", key: option})
    except ConfigError as error:
        raise ConfigError(str(error).removeprefix("openai/name: ")) from None
    except TypeError:  # it clashes with an argument of the client's own
        raise ConfigError(f"there is no option {key}") from None
    return option


def _limit(key: str, value: Any) -> Any:
    return getattr(Limits(**{key: value}), key)


def _serve(given: Any) -> list[str]:
    entries = [given] if isinstance(given, str) else given
    if not (isinstance(entries, list) and all(isinstance(each, str) and ":" in each for each in entries)):
        raise ConfigError(f'serve must be a list such as ["support.py:Support"], got {given!r:.60}')
    return [each.strip() for each in entries]


def _expiry(given: Any) -> float:
    return seconds_in(given, "approval_expires")


def _prices(given: Any) -> dict[str, Price]:
    from ferrule.models.prices import Price

    wanted = (
        'prices are written as [prices."openai/name"] with input and output, in dollars per million tokens'
    )
    if not isinstance(given, dict):
        raise ConfigError(wanted)
    try:
        return {model: Price(**price) for model, price in given.items()}
    except TypeError:
        raise ConfigError(f"{wanted}, and optionally cache_read and cache_write") from None
