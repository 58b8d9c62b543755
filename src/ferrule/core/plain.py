"""Typed JSON as people, policy rules and other programs see it: ordinary JSON, with secrets masked."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Mapping
from typing import Any

from ferrule.core.codec import TAG, Json, dumps
from ferrule.core.secrets import MASK, scrub

Readers = Mapping[str, Callable[[Any], Any]]


def plain(data: Json, readers: Readers | None = None) -> Any:
    """Drop the type tags. `readers` turns the `v` of some kinds into something other than text."""
    if type(data) is str:
        return data if readers else scrub(data)
    if type(data) is list:
        return [plain(item, readers) for item in data]
    if type(data) is not dict:
        return data
    match data.get(TAG):
        case None if not readers and any(scrub(key) != key for key in data):
            return _mapping(list(data.items()), readers)
        case None:
            return {key: plain(item, readers) for key, item in data.items()}
        case tag if readers and tag in readers:
            return readers[tag](data["v"])
        case "record" if list(data["fields"]) == ["root"]:
            return plain(data["fields"]["root"], readers)
        case "record":
            return {key: plain(item, readers) for key, item in data["fields"].items()}
        case "value":
            return plain(data["fields"], readers)
        case "dict":
            return _mapping(data["v"], readers)
        case "timedelta":
            days, seconds, microseconds = data["v"]
            return days * 86400 + seconds + microseconds / 1e6
        case "secret":
            return MASK
        case "blob":
            return f"<{data['size']:,} bytes, sha256 {data['hash'][:12]}>"
        case "object":
            return f"<{data['type']}>"
        case _:
            return plain(data["v"], readers)


def _mapping(pairs: list[Json], readers: Readers | None) -> dict[str, Any]:
    """A key that only reads like another is numbered, or it could hide that one from a rule or a person."""
    texts = {key for key, _ in pairs if type(key) is str}
    found: dict[str, Any] = {}
    for place, (key, item) in enumerate(pairs):
        name = plain(key, readers)
        name = name if isinstance(name, str) else dumps(name) if isinstance(name, list | dict) else str(name)
        while name in found or (name in texts and type(key) is not str):
            name += f" ({place + 1})"
        found[name] = plain(item, readers)
    return found


def canonical(data: Json, secrets: list[str]) -> Json:
    """The one spelling of a value: keys and sets sorted, decimals normalised, no class names.

    Secrets are left blank, and their keyed digests are added to `secrets`.
    """
    if type(data) is list:
        return [canonical(item, secrets) for item in data]
    if type(data) is not dict:
        return data
    match data.get(TAG):
        case None:
            return {key: canonical(data[key], secrets) for key in sorted(data)}
        case "record" if TAG in data["fields"]:
            return canonical({TAG: "dict", "v": list(map(list, data["fields"].items()))}, secrets)
        case "record":
            return {key: canonical(data["fields"][key], secrets) for key in sorted(data["fields"])}
        case "secret":
            secrets.append(data.get("digest", ""))
            return {TAG: "secret"}
        case "decimal":
            return {TAG: "decimal", "v": _normal_decimal(data["v"])}
        case "dict" if all(type(key) is str and key != TAG for key, _ in data["v"]):
            return canonical(dict(data["v"]), secrets)
        case "dict" | "set" | "frozenset" as tag:
            return {TAG: tag, "v": _in_order(data["v"], secrets)}
        case "enum":
            return canonical(data["v"], secrets)
        case "object":
            return {TAG: "object"}
        case _:
            return {key: canonical(item, secrets) for key, item in data.items()}


def _in_order(items: list[Json], secrets: list[str]) -> list[Json]:
    """Each item's secrets move with it, so that swapping two of them makes another value."""
    spelt = []
    for item in items:
        own: list[str] = []
        spelt.append((canonical(item, own), own))
    spelt.sort(key=lambda each: (dumps(each[0]), each[1]))
    secrets += [secret for _, own in spelt for secret in own]
    return [item for item, _ in spelt]


def _normal_decimal(text: str) -> str:
    # Decimal.normalize() rounds to the context's precision, which would make different amounts equal.
    from decimal import Decimal

    sign, digits, exponent = Decimal(text).as_tuple()
    if not isinstance(exponent, int):
        return text
    written = "".join(map(str, digits))
    kept = written.rstrip("0")
    return f"{'-' * sign}{kept}e{exponent + len(written) - len(kept)}" if kept else "0"


def fingerprint(data: Json) -> tuple[str, str]:
    """A digest of the canonical value with its secrets blank, and one of its secrets (empty if none)."""
    secrets: list[str] = []
    return digest(dumps(canonical(data, secrets))), digest(",".join(secrets)) if secrets else ""


def digest(text: str) -> str:
    return hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=16).hexdigest()
