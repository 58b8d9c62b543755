"""Encrypts stored secrets, identifies them without giving them away, and signs. `keyring` has the keys."""

from __future__ import annotations

import hmac
import logging
import time
from pathlib import Path

from ferrule.core.bridge import block
from ferrule.core.errors import ConfigError, Unavailable
from ferrule.store import keyring
from ferrule.store.database import Database
from ferrule.store.keyring import VARIABLE, Generation, Key, Ring
from ferrule.store.writer import Transaction

log = logging.getLogger("ferrule")

FRESH_S = 1.0
"""How soon a process follows a rotation that another has made."""


class Vault:
    """With no stored ring, the home's key is the only one. Unless it may `adopt`, it stores no first ring."""

    def __init__(self, home: Path, db: Database, *, adopt: bool = True) -> None:
        self._path, self._db, self._given = home / keyring.FILE_NAME, db, keyring.given_keys()
        self._shared = db.dialect != "sqlite"
        self._ring: Ring = ()
        self._looked_at, self._warned = 0.0, False
        if self._shared and not self._given:
            raise ConfigError(
                f"a shared database needs {VARIABLE}, the same on every machine; {keyring.HOW_TO_MAKE}"
            )
        self._stored = keyring.by_opener(db.read(keyring.SELECT))
        if self._stored and not any(self._stored.get(key.id) for key in self._openers()):
            raise self._wrong_key()
        if adopt and self._given and self._given[0].id not in self._stored:
            block(db.write(self._admit, durable=True))
        if self._shared:  # now, so that sealing never depends on the server
            self._load()

    def digest(self, secret: bytes) -> str:
        """By the first key for good: digests are part of what identifies calls, approvals and runs."""
        return self.ring[0].key.mac(b"digest", secret)[:32]

    def sign(self, message: bytes) -> str:
        """With a key of its own, since a caller can have any secret of theirs digested."""
        return self.ring[-1].key.mac(b"signature", message)

    def has_signed(self, message: bytes, signature: str) -> bool:
        def among(ring: Ring) -> bool:
            trusted = (key for key, until in ring if until is None or until > time.time())
            given = signature.encode(errors="replace")
            return any(hmac.compare_digest(given, key.mac(b"signature", message).encode()) for key in trusted)

        return among(self.ring) or among(self._load())

    def seal(self, secret: bytes) -> str:
        """Between rotations, equal secrets seal alike (AES-SIV), so an unchanged field is not saved again."""
        return self.ring[-1].key.seal(secret)

    def unseal(self, sealed: str) -> bytes:
        for again in (False, True):  # another process may have rotated a moment ago
            for each in reversed(self._load() if again else self.ring):
                if (secret := each.key.unseal(sealed)) is not None:
                    return secret
        raise ConfigError(f"a stored secret was not encrypted with {self.opener}")

    @property
    def opener(self) -> str:
        """Where the secret key is, for a message."""
        return f"the first key in {VARIABLE}" if self._given else f"the key in {self._path}"

    @property
    def ring(self) -> Ring:
        if not self._ring:
            return self._load()
        if time.monotonic() - self._looked_at > FRESH_S:
            try:
                self._load()
            except Unavailable:  # what a call has done must still be recorded
                pass
            except ConfigError:
                if not self._warned:
                    log.warning("%s has been retired; restart this process with the new key", self.opener)
                self._warned = True
        return self._ring

    async def rotate(self, trusted_s: float) -> int:
        """Seal and sign with a new key from now on, and give its number. Only one secret key is left to open
        the ring: the first that was given, or else a new one in the home.
        """
        opener, fresh, first = self._given[0] if self._given else Key.new(), Key.new(), self._load()
        if self._stored.get(opener.id) == "":
            raise ConfigError(f"the first key in {VARIABLE} has been retired; put the new one first")

        def turn(tx: Transaction) -> int:
            until, until_replaced = time.time() + trusted_s, [] if self._given else self._openers()
            ring = [
                Generation(key, until if was is None else min(was, until))
                for key, was in self._locked(tx) or first
            ]
            keyring.retire(tx, but=opener)
            keyring.put(tx, [*ring, Generation(fresh)], [opener, *until_replaced])
            return len(ring) + 1

        from filelock import FileLock

        with FileLock(self._path.with_suffix(".lock")):
            number = await self._db.announce(turn)
            if not self._given:
                keyring.write_file(self._path, opener, replace=True)
                await self._db.write(lambda tx: keyring.retire(tx, but=opener), durable=True)
            elif not self._shared:
                self._path.unlink(missing_ok=True)
        self._load()
        return number

    def _admit(self, tx: Transaction) -> None:
        """Let the first given key open the ring, and the home's own key no longer."""
        own = None if self._shared else keyring.read_file(self._path)
        ring = self._locked(tx) or [Generation(own or Key.new())]
        if own:
            tx.execute("DELETE FROM keyring WHERE opener = ?", (own.id,))
        keyring.put(tx, ring, self._given[:1])

    def _locked(self, tx: Transaction) -> Ring | None:
        stored = keyring.by_opener(tx.execute(keyring.SELECT).fetchall())
        return self._open(stored) if stored else None

    def _load(self) -> Ring:
        self._looked_at = time.monotonic()
        stored = keyring.by_opener(self._db.read(keyring.SELECT))
        if stored and (stored != self._stored or not self._ring):
            self._ring = self._open(stored)
        elif not stored and not self._shared:
            own = keyring.read_file(self._path) or keyring.write_file(self._path, Key.new())
            if [each.key.text for each in self._ring] != [own.text]:
                self._ring = [Generation(own)]
        self._stored = stored
        return self._ring

    def _open(self, stored: dict[str, str]) -> Ring:
        if ring := keyring.opened(stored, self._openers()):
            return ring
        raise self._wrong_key()

    def _openers(self) -> list[Key]:
        own = None if self._shared else keyring.read_file(self._path)
        return [*self._given, own] if own else self._given

    def _wrong_key(self) -> ConfigError:
        if self._given:
            return ConfigError(
                f"{VARIABLE} is not the key of this database. Set the one that its other processes have; "
                "to change keys, give the new and the old with a comma between them"
            )
        return ConfigError(f"this home's secrets do not open with {self._path}. Set {VARIABLE} to their key")
