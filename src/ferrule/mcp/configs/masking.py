"""Makes servers and diffs fit to show. Names and references to variables stay; what may be a secret goes."""

from __future__ import annotations

import difflib
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ferrule.core.secrets import MASK, scrub
from ferrule.mcp.configs import jsonc, toml
from ferrule.mcp.configs.document import Document
from ferrule.mcp.configs.parsing import URL_KEYS, as_text, is_entry
from ferrule.mcp.servers import Stdio, Transport

_REFERENCE = re.compile(r"(\$?\{(?:env|input|file):[\w.~/-]++\}|\$\{\w++(?::-)?\})")
_DEFAULT = re.compile(r"(\$\{\w++):-[^{}]++\}")
_SCHEME = re.compile(r"(?:(?:Bearer|Basic|Token) )?", re.IGNORECASE)
_SENSITIVE = re.compile(
    r"key|token|secret|passw|pwd|auth|credential|cookie|header|dsn|(?<![a-z])(?:pass|pat|pw)\b|^-[pkHu]$",
    re.IGNORECASE,
)
_URL = re.compile(r"(\w[\w+.-]{0,30}://)([^?#]*@)?([^?#]*)(.*)", re.DOTALL)
_RUN = re.compile(r"[A-Za-z0-9_+=-]{16,}")
_TOKEN_PREFIX = re.compile(r"(?:sk|pk|rk|gh[pousr]|github_pat|glpat|xox[a-z]|hf)[-_]")
_PLAIN_KEYS = ("type", "transport", "cwd", "env_vars", "env_http_headers", "bearer_token_env_var")
_TOOL_KEYS = ("enabled_tools", "disabled_tools", "includeTools", "excludeTools", "disabledTools")


def masked(transport: Transport) -> dict[str, Any]:
    """`{type, command, args, env, cwd}` or `{type, url, headers}`.

    Every value in `env` and `headers` is hidden. In arguments and URLs, what follows a name such as
    `--token` is, with passwords, queries and anything that looks random.
    """
    if isinstance(transport, Stdio):
        return {
            "type": transport.type,
            "command": _words(transport.command),
            "args": _arguments(transport.args),
            "env": {name: _value(value) for name, value in transport.env.items()},
            "cwd": transport.cwd,
        }
    headers = {name: _value(value) for name, value in transport.headers.items()}
    return {"type": transport.type, "url": _argument(transport.url), "headers": headers}


def masked_diff(before: Document, after: Document) -> str:
    """Comments and other settings near a change are hidden too, since they may hold secrets."""
    old, new = (document.text.replace("\r\n", "\n").split("\n") for document in (before, after))
    old_shown, new_shown = _lines(before), _lines(after)
    # The matcher is slow on long files, so it gets only the stretch that differs, with its context.
    start = max(0, _shared(old, new) - 3)
    cut = max(0, _shared(old[start:][::-1], new[start:][::-1]) - 4)
    old, new = (lines[start : len(lines) - (cut or not lines[-1])] for lines in (old, new))
    diff = []
    for group in difflib.SequenceMatcher(None, old, new).get_grouped_opcodes(3):
        (_, i, _, j, _), (_, _, i_end, _, j_end) = group[0], group[-1]
        diff.append(f"@@ -{start + i + (i_end > i)},{i_end - i} +{start + j + (j_end > j)},{j_end - j} @@")
        for tag, i, i_end, j, j_end in group:
            diff += [(" " if tag == "equal" else "-") + line for line in old_shown[start + i : start + i_end]]
            if tag != "equal":
                diff += ["+" + line for line in new_shown[start + j : start + j_end]]
    return "\n".join([f"--- {before.path}", f"+++ {after.path}", *diff, ""]) if diff else ""


def _shared(old: list[str], new: list[str]) -> int:
    return next(
        (at for at, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), min(len(old), len(new))
    )


def _lines(document: Document) -> list[str]:
    """As many as the text has. A string shows only as much as is allowed wherever it is used in an entry."""
    keys: set[str] = set()
    shown: dict[str, str] = {}
    for text, visible in _strings(document.values, keys):
        shown[text] = visible if shown.get(text, visible) == visible else MASK

    def hidden(found: re.Match[str]) -> str:
        token, lines = found[0], "\n" * found[0].count("\n")
        if found["comment"]:
            return {"//": "// …", "/*": "/* … */"}.get(token[:2], "# …") + lines
        if found["number"]:
            return token if shown.get(token, token) == token else MASK
        text = token[1:-1]
        if "\\" in token or token[:3] in ('"""', "'''"):
            text = toml.loads(f"v = {token}")["v"] if document.is_toml else json.loads(token)
        is_key = text in keys and re.match(
            r"\s*[:=.]|\]" if document.is_toml else r"\s*:", found.string[found.end() : found.end() + 8]
        )
        visible = text if is_key else shown.get(text, MASK)
        return token if visible == text else json.dumps(visible, ensure_ascii=False) + lines

    tokens = toml.TOKEN if document.is_toml else jsonc.TOKEN
    return tokens.sub(hidden, document.text.replace("\r\n", "\n")).split("\n")


def _strings(node: Any, keys: set[str], *, inside: bool = False) -> Iterator[tuple[str, str]]:
    """Each string of an entry with what may be shown of it. Collects every key in `keys` on the way."""
    if isinstance(node, list):
        for each in node:
            yield from _strings(each, keys, inside=inside)
    elif isinstance(node, Mapping):
        keys.update(node)
        entry = not inside and is_entry(node)
        for key, value in node.items():
            given = (
                value.values() if isinstance(value, dict) else value if isinstance(value, list) else [value]
            )
            texts = [text for text in map(as_text, given) if isinstance(text, str)]
            if entry and key in ("command", "args", *URL_KEYS):
                yield from zip(texts, _arguments(texts), strict=True)
            elif entry and key in _PLAIN_KEYS + _TOOL_KEYS:
                keys.update(value if isinstance(value, dict) else ())
                yield from zip(texts, texts, strict=True)
            elif not (entry and isinstance(value, int | float)):
                yield from _strings(value, keys, inside=inside or entry or key == "env")
    elif inside and isinstance(text := as_text(node), str):
        yield text, _value(text)


def _value(text: str) -> str:
    first, *rest = _REFERENCE.split(_DEFAULT.sub(rf"\1}}{MASK}", text))
    parts = [part if index % 2 == 0 or not part else MASK for index, part in enumerate(rest)]
    return "".join([first if _SCHEME.fullmatch(first) else MASK, *parts])


def _arguments(args: Sequence[str]) -> list[str]:
    return [
        _value(text) if _takes_secret(before) and not text.startswith("--") else _words(text)
        for before, text in zip(["", *args], args, strict=False)
    ]


def _takes_secret(flag: str) -> bool:
    return bool(re.fullmatch(r"--?[\w-]+|Bearer|Basic", flag)) and (
        flag[0] != "-" or bool(_SENSITIVE.search(flag))
    )


def _words(text: str) -> str:
    """An argument may be a whole command line, a header or a JSON object."""
    if text.lstrip().startswith(('{"', "{ ", "{\n")):
        return MASK
    if (header := re.fullmatch(r"([\w-]++: ?)(?!//)(.*)", text, re.DOTALL)) and _SENSITIVE.search(header[1]):
        return header[1] + _value(header[2])
    words = text.split()
    if len(words) > 1:
        hidden = _arguments(words)
        # A quoted secret may have spaces in it, so nothing after the first one is shown.
        first = next((at for at, word in enumerate(words) if hidden[at] != word), None)
        return text if first is None else " ".join(hidden[: first + 1]) + " …" * (first + 1 < len(words))
    return _argument(text)


def _argument(text: str) -> str:
    if url := _URL.fullmatch(text):
        scheme, user, place, query = url.groups()
        query = re.sub(r"([?&#](?:[\w.-]++=)?)([^&#]*+)", lambda found: found[1] + _value(found[2]), query)
        place, semicolon, _ = place.partition(";")
        return (
            scheme
            + (f"{_value(user[:-1])}@" if user else "")
            + _random_hidden(place)
            + (semicolon and f";{MASK}")
            + query
        )
    name, equals, value = text.partition("=")
    if equals and value.strip("=") and re.fullmatch(r"[\w.-]+", name):
        plain = (
            name.startswith("-") and not _SENSITIVE.search(name) and ("=" not in value or _URL.match(value))
        )
        return f"{_random_hidden(name)}={_argument(value) if plain else _value(value)}"
    return _value(text) if re.search(r":[^@/\\]*@|[=;]", text) else _random_hidden(text)


def _random_hidden(text: str) -> str:
    def hidden(found: re.Match[str]) -> str:
        run = found[0]
        mixed = len(re.findall(r"\d", run)) >= 3 or len(re.findall(r"[a-z][A-Z]", run)) >= 4
        return MASK if mixed or _TOKEN_PREFIX.match(run) else run

    return _RUN.sub(hidden, _DEFAULT.sub(rf"\1:-{MASK}}}", scrub(text)))
