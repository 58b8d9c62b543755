"""What a model is asked about one passage, and what is kept of its reply."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from ferrule.core.plain import digest
from ferrule.retrieval.words import storable
from ferrule.services.knowledge.graph.names import MAX_NAME_CHARS, MAX_NAMES, key_of, mentions_in
from ferrule.services.knowledge.graph.tables import Reading
from ferrule.store.database import Row

MAX_RELATIONS = 40

TASK = (
    "Extract a knowledge graph from the passage. Under entities, list the people, organisations, places, "
    "works, events and key concepts that it names, each by its fullest name in the passage's own language. "
    "Under relations, list what the passage states about two of them, with pronouns resolved."
)
_PARTS = ("subject", "predicate", "object")


def _record(**properties: Any) -> dict[str, Any]:
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


SCHEMA = _record(
    entities={"type": "array", "items": {"type": "string"}},
    relations={"type": "array", "items": _record(**{part: {"type": "string"} for part in _PARTS})},
)


def shown(passage: Row) -> dict[str, str]:
    return {"title": passage["title"], "passage": passage["text"]}


def digest_of(passage: Row) -> str:
    return digest(json.dumps(shown(passage)))


def extraction_in(reply: str) -> str | None:
    """As it is stored: the parts that have the right shape. None if it has no such part."""
    from ferrule.models.reading import json_in

    try:
        found = json_in(reply)
    except (ValueError, RecursionError):
        return None
    if not isinstance(found, dict) or not isinstance(found.get("entities", found.get("relations")), list):
        return None
    named = (each.get("name") if isinstance(each, dict) else each for each in _list(found.get("entities")))
    stated = (
        [_name(part) for part in (map(each.get, _PARTS) if isinstance(each, dict) else _list(each))]
        for each in _list(found.get("relations"))
    )
    relations = [each for each in stated if len(each) == len(_PARTS) and all(each)][:MAX_RELATIONS]
    ends = (end for subject, _, target in relations for end in (subject, target))
    entities = list(dict.fromkeys(filter(None, (*ends, *map(_name, named)))))[:MAX_NAMES]
    return json.dumps([entities, relations], ensure_ascii=False)


def reading_of(passage: Row, extracted: Mapping[str, str | None]) -> Reading:
    """Names and phrases are linked in any case, so a model that says little leaves no hole."""
    digest = digest_of(passage)
    entities, relations = json.loads(extracted.get(digest) or "[[], []]")
    mentions = mentions_in(passage["title"], passage["text"], entities)
    keys = {each.key for each in mentions}
    kept = [(a, verb, b) for a, verb, b in relations if len({key_of(a), key_of(b)} & keys) == 2]
    return Reading(mentions, kept, digest if digest in extracted else None)


def _list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def _name(value: Any) -> str:
    return (
        storable(" ".join(value.split())) if isinstance(value, str) and len(value) <= MAX_NAME_CHARS else ""
    )
