"""The `keyring` table: the keys that do the work, sealed with each secret key that may open them.

A secret key only opens the ring. So it can be replaced without a change to anything that is stored, and a
ring keeps its earlier keys, so nothing that was sealed has to be found and sealed again.
"""

from __future__ import annotations

import base64
import hmac
import json
import os
import secrets
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ferrule.core.errors import ConfigError
from ferrule.core.secrets import remember
from ferrule.store.database import Row
from ferrule.store.home import sync_folder
from ferrule.store.writer import Transaction

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.ciphers.aead import AESSIV

VARIABLE = "FERRULE_SECRET_KEY"
FILE_NAME = "secret.key"
MIN_LENGTH = 32
MAX_GIVEN = 8
SELECT = "SELECT opener, sealed FROM keyring"
HOW_TO_MAKE = "`openssl rand -hex 32` makes one"


class Key:
    def __init__(self, text: str) -> None:
        self.text = text

    @classmethod
    def new(cls) -> Key:
        return cls(secrets.token_urlsafe(32))

    @cached_property
    def id(self) -> str:
        return self._derive(b"id").hex()[:16]

    def mac(self, purpose: bytes, message: bytes) -> str:
        return hmac.digest(self._derive(purpose), message, "sha256").hex()

    def seal(self, secret: bytes) -> str:
        return base64.b64encode(self._cipher.encrypt(b"1" + secret, None)).decode()

    def unseal(self, sealed: str) -> bytes | None:
        """None if another key sealed it."""
        from cryptography.exceptions import InvalidTag

        try:
            return self._cipher.decrypt(base64.b64decode(sealed), None)[1:]
        except InvalidTag:
            return None

    @cached_property
    def _cipher(self) -> AESSIV:
        from cryptography.hazmat.primitives.ciphers.aead import AESSIV

        return AESSIV(self._derive(b"mac") + self._derive(b"cipher"))

    def _derive(self, purpose: bytes) -> bytes:
        return hmac.digest(self.text.encode(errors="surrogateescape"), purpose, "sha256")


class Generation(NamedTuple):
    key: Key
    trusted_until: float | None = None
    """Until when what it signed is accepted. None for the newest."""


Ring = Sequence[Generation]
"""Oldest first."""


def given_keys() -> list[Key]:
    texts = [
        text for part in os.environ.get(VARIABLE, "").split(",") if (text := part.strip("\ufeff \t\r\n"))
    ]
    if len(texts) > MAX_GIVEN or any(len(text) < MIN_LENGTH for text in texts):
        raise ConfigError(
            f"{VARIABLE} must be a key of at least {MIN_LENGTH} characters, or up to {MAX_GIVEN} with commas "
            f"between them; {HOW_TO_MAKE}"
        )
    for text in texts:
        remember(text)
    return [Key(text) for text in dict.fromkeys(texts)]


def by_opener(rows: Iterable[Row]) -> dict[str, str]:
    return {row[0]: row[1] for row in rows}


def opened(stored: Mapping[str, str], openers: Iterable[Key]) -> Ring | None:
    for opener in openers:
        if stored.get(opener.id) and (data := opener.unseal(stored[opener.id])):
            return [Generation(Key(text), until) for text, until in json.loads(data)]
    return None


def retire(tx: Transaction, but: Key) -> None:
    """A retired key keeps an empty row, so that a process which still lists it does not bring it back."""
    tx.execute("UPDATE keyring SET sealed = '' WHERE opener <> ?", (but.id,))


def put(tx: Transaction, ring: Ring, openers: Iterable[Key]) -> None:
    data = json.dumps([(each.key.text, each.trusted_until) for each in ring]).encode()
    sql = "INSERT INTO keyring (opener, sealed) VALUES (?, ?) ON CONFLICT (opener)"
    sql += " DO UPDATE SET sealed = excluded.sealed"
    tx.executemany(sql, [(opener.id, opener.seal(data)) for opener in openers])


def read_file(path: Path) -> Key | None:
    try:
        text = path.read_bytes().strip().decode(errors="surrogateescape")
    except FileNotFoundError:
        return None
    if len(text) < MIN_LENGTH:
        raise ConfigError(f"{path} does not hold a key. Restore it from a backup.")
    return Key(text)


def write_file(path: Path, key: Key, *, replace: bool = False) -> Key:
    """Put into place whole, so that processes that start together agree on one key, which is given."""
    draft = path.with_suffix(f".{secrets.token_hex(4)}")
    with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
        file.write(key.text)
        file.flush()
        os.fsync(file.fileno())
    try:
        (os.replace if replace else os.link)(draft, path)
    except FileExistsError:
        pass
    finally:
        draft.unlink(missing_ok=True)
    sync_folder(path.parent)
    return read_file(path) or key
