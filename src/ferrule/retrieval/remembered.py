"""Embeddings of tool descriptions, kept in the user's cache under a hash of the text."""

from __future__ import annotations

import hashlib
import sqlite3
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path

from ferrule.retrieval.contract import Vectors, unit
from ferrule.retrieval.models import Models

MAX_REMEMBERED = 100_000
_AT_ONCE = 64
_PATIENCE_S = 60


def embed_once(models: Models, texts: Sequence[str], path: Path) -> Vectors:
    """A cache that cannot be used costs time and nothing else."""
    import numpy as np

    name = models.embedder.name if models.embedder else ""
    keys = [hashlib.sha256(f"{name}\0{text}".encode(errors="replace")).digest() for text in texts]
    wanted = list(dict(zip(keys, texts, strict=True)).items())
    found: dict[bytes, bytes] = {}

    def embed(part: Sequence[tuple[bytes, str]]) -> list[tuple[bytes, bytes]]:
        missing = {key: text for key, text in part if key not in found}
        if not missing:
            return []
        rows = models.embed(list(missing.values())).astype("<f2")
        made = [(key, row.tobytes()) for key, row in zip(missing, rows, strict=True)]
        found.update(made)
        return made

    with suppress(sqlite3.Error, OSError), closing(_open(path)) as cache:
        for part in (wanted[at : at + _AT_ONCE] for at in range(0, len(wanted), _AT_ONCE)):
            select = f"SELECT key, vector FROM vectors WHERE key IN ({','.join('?' * len(part))})"
            found.update(cache.execute(select, [key for key, _ in part]))
            if all(key in found for key, _ in part):
                continue
            # The write lock makes threads and processes that want the same texts take turns.
            cache.execute("BEGIN IMMEDIATE")
            found.update(cache.execute(select, [key for key, _ in part]))
            cache.executemany("INSERT INTO vectors VALUES (?, ?)", embed(part))
            cache.execute(_FORGET_OLDEST)
            cache.execute("COMMIT")
    embed(wanted)
    if len({len(vector) for vector in found.values()}) > 1:  # another model has taken the name
        return models.embed(texts)
    return unit([np.frombuffer(found[key], "<f2") for key in keys])


_FORGET_OLDEST = f"DELETE FROM vectors WHERE rowid <= (SELECT max(rowid) FROM vectors) - {MAX_REMEMBERED}"


def _open(path: Path) -> sqlite3.Connection:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    cache = sqlite3.connect(path, timeout=_PATIENCE_S, isolation_level=None)
    try:
        cache.execute("CREATE TABLE IF NOT EXISTS vectors (key BLOB UNIQUE, vector BLOB)")
    except sqlite3.Error:
        cache.close()
        raise
    return cache
