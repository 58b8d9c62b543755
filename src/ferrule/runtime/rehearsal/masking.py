"""Takes out of recorded values what must not leave the home, and what only makes sense on this machine."""

from __future__ import annotations

import base64
import json
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from ferrule.core import secrets
from ferrule.core.codec import TAG, Json
from ferrule.store.vault import Vault

PROJECT = "{ferrule:project}"
"""Stands for the project's folder, so that a recording replays in any checkout."""


def rewritten(
    data: Json, text: Callable[[str], str], tagged: Callable[[Json], Json] = lambda _: None
) -> Json:
    """A copy with every string changed, keys too. `tagged` may give a replacement for a typed value."""
    if type(data) is str:
        return text(data)
    if type(data) is list:
        return [rewritten(item, text, tagged) for item in data]
    if type(data) is not dict:
        return data
    if TAG in data and (replacement := tagged(data)) is not None:
        return replacement
    return {text(key): item if key == TAG else rewritten(item, text, tagged) for key, item in data.items()}


def inlined(data: Json, read_blob: Callable[[str], bytes]) -> Json:
    """With the bytes that were stored out of line in their places."""
    return rewritten(data, str, lambda item: _bytes(read_blob(item["hash"])) if item[TAG] == "blob" else None)


def placed_in(root: Path, data: Json) -> Json:
    return rewritten(data, lambda text: text.replace(PROJECT, str(root)))


class Mask:
    """Masks secret values, and their text wherever it was copied to: errors, code, output, other values."""

    def __init__(self, project: str, texts: Iterable[str] = ()) -> None:
        spellings = {each for text in texts if len(text) >= secrets.MIN_LENGTH for each in _spellings(text)}
        self._texts = sorted(spellings, key=len, reverse=True)
        self._project = re.compile(rf"(?<![\w.-]){re.escape(project)}(?![\w-]|\.\w)")
        self._is_a_folder = len(Path(project).parts) > 1

    def __call__(self, data: Json) -> Json:
        return rewritten(data, self._text, self._tagged)

    def _text(self, text: str) -> str:
        for secret in self._texts:
            text = text.replace(secret, secrets.MASK)
        text = secrets.scrub(text)
        return self._project.sub(PROJECT, text) if self._is_a_folder else text

    def _tagged(self, data: Json) -> Json:
        if data[TAG] == "secret":
            return {TAG: "secret"}
        if data[TAG] != "bytes":
            return None
        content = base64.b64decode(data["v"])
        for secret in self._texts:
            content = content.replace(secret.encode(errors="surrogatepass"), secrets.MASK.encode())
        return _bytes(content)


def secrets_in(data: Json, vault: Vault) -> set[str]:
    """The text of each sealed value. The process that handled them has ended, so only the journal knows."""
    sealed: set[str] = set()
    rewritten(data, str, lambda item: sealed.add(item["sealed"]) if "sealed" in item else None)
    return {text for each in sealed for text in _texts_of(json.loads(vault.unseal(each)))}


def _texts_of(data: Json) -> Iterator[str]:
    if type(data) is dict and data.get(TAG) == "bytes":
        yield from (data["v"], base64.b64decode(data["v"]).decode(errors="replace"))
    elif type(data) is dict:
        yield from _texts_of(
            [item for key, item in data.items() if TAG not in data or key in ("v", "fields")]
        )
    elif type(data) is list:
        yield from (text for item in data for text in _texts_of(item))
    elif type(data) in (str, int):
        yield str(data)


def _spellings(text: str) -> set[str]:
    """As it is, in Python source, and in JSON text: a model's tool call is all three at once."""
    found = {text, repr(text)[1:-1], repr(text.encode(errors="replace"))[2:-1]}
    for _ in range(2):
        found |= {json.dumps(each, ensure_ascii=only)[1:-1] for each in found for only in (True, False)}
    return found


def _bytes(content: bytes) -> Json:
    return {TAG: "bytes", "v": base64.b64encode(content).decode()}
