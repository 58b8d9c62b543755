"""How arguments, results and errors are stored, and brought back as the objects they were."""

from __future__ import annotations

import hashlib
import json
import math
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal
from enum import Enum
from types import SimpleNamespace
from typing import Any, NoReturn

from ferrule.core import records, secrets
from ferrule.core.codec import TAG, CodecError, Json, Portable, dumps
from ferrule.core.errors import FerruleError, Lost, ToolFailed, fault_of
from ferrule.core.media import Media
from ferrule.core.response import describe, message_of
from ferrule.store.vault import Vault

MAX_INLINE = 32 * 1024
MAX_INLINE_BYTES = 1024
MAX_VALUE = 64 * 1024 * 1024
MAX_MESSAGE = 20_000
_DICTS: dict[str, type] = {"Counter": Counter, "OrderedDict": OrderedDict}
_FACTORIES = {kind.__name__: kind for kind in (list, dict, set, int, float, str, Decimal, Counter)}


class LostValue:
    """Stands where a replayed result held a live object. Using it says what was lost."""

    def __init__(self, what: str) -> None:
        self._what = what

    def __repr__(self) -> str:
        return f"<lost: {self._what}>"

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise Lost(f"{self._what} was lost when the run was resumed; only data is kept in the journal")

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        self._refuse()

    __call__ = __iter__ = __getitem__ = __len__ = __bool__ = _refuse


class Values(records.RecordCodec):
    """The journal's codec. `blobs` gathers what the next write must store out of line."""

    max_ranged = math.inf  # what was recorded must be read again
    max_size = 2 * MAX_VALUE  # only an estimate, so `_blob` has the last word

    def __init__(self, vault: Vault, read_blob: Callable[[str], bytes]) -> None:
        self.blobs: dict[str, bytes] = {}
        self.lost = 0
        """How many live objects could not be brought back so far."""
        self.unkept = 0
        """How many were written that could not be."""
        self.defaulted = False
        """Whether it has written a model with a field that was not given."""
        self.path_of: Callable[[Any], str | None] = lambda _: None
        self.object_at: Callable[[str], Any] = lambda _: None
        self._vault = vault
        self._read_blob = read_blob

    def write(self, data: Json) -> str:
        text = dumps(data)
        if len(text) <= MAX_INLINE:
            return text
        return dumps(self._blob(text.encode()) | {TAG: "large"})

    def read(self, text: str | None) -> Json:
        data = None if text is None else json.loads(text)
        if type(data) is dict and data.get(TAG) == "large":
            return json.loads(self._read_blob(data["hash"]))
        return data

    def take_blobs(self) -> dict[str, bytes]:
        taken: dict[str, bytes] = {}
        while self.blobs:
            with suppress(KeyError):  # other threads may be adding and taking too
                digest, taken[digest] = self.blobs.popitem()
        return taken

    def write_result(self, value: Any) -> str:
        """Never fails, for the call has happened: what cannot be kept is recorded as lost."""
        try:
            return self.write(self.encode(value))
        except Exception as error:
            return dumps({TAG: "object", "type": f"{type(value).__name__} ({message_of(error)})"})

    def read_result(self, text: str | None) -> Any:
        return self.decode(self.read(text))

    def write_error(self, error: BaseException) -> str:
        message = message_of(error)[:MAX_MESSAGE]
        data = {
            "type": records.key_of(type(error)),
            "bases": [records.key_of(base) for base in type(error).__mro__[1:-1]],
            "message": message,
            "description": describe(error)[:MAX_MESSAGE],
            "fault": fault_of(error).value,
        }
        with suppress(Exception):
            attributes = {k: v for k, v in vars(error).items() if k != "__notes__"}
            parts = self.encode([list(error.__reduce__()[1]), list(error.args), attributes])
            if len(text := dumps(parts)) <= MAX_MESSAGE and not secrets.occur_in_json(text):
                data["parts"] = parts
        return dumps(data)

    def read_error(self, text: str | None) -> Exception:
        """The exception again: of its own class if that is loaded, and always with the same message."""
        data = json.loads(text or "{}")
        known = (records.find_type(key) for key in (data["type"], *data["bases"]))
        cls = next((c for c in known if c and issubclass(c, Exception) and c is not Exception), None)
        if cls is None or records.key_of(cls) != data["type"]:
            plain_exception = data["type"] == "builtins:Exception"
            return Exception(data["message"]) if plain_exception else _stand_in(cls or ToolFailed, data)
        with suppress(Exception):
            initial, args, attributes = self.decode(data["parts"])
            error = cls(*initial) if cls.__module__ == "builtins" else cls.__new__(cls)
            error.args = tuple(args)
            vars(error).update(attributes)
            if str(error) == data["message"]:
                return error
        return _stand_in(cls, data)

    def encode_mapping(self, value: dict[Any, Any], depth: int) -> Json:
        data, kind = super().encode_mapping(value, depth), type(value)
        if kind is dict:
            return data
        if type(value) is defaultdict and value.default_factory in _FACTORIES.values():
            flavour = {"factory": getattr(value.default_factory, "__name__", "")}
        elif kind in _DICTS.values():
            flavour = {"as": kind.__name__}
        else:
            return data
        return (data if TAG in data else {TAG: "dict", "v": list(map(list, data.items()))}) | flavour

    def encode_scalar(self, value: Any, kind: type) -> Json:
        if isinstance(value, bytes | bytearray) and len(value) > MAX_INLINE_BYTES:
            return self._blob(bytes(value))
        return super().encode_scalar(value, kind)

    def encode_portable(self, value: Portable, depth: int) -> Json:
        data = super().encode_portable(value, depth)
        if isinstance(value, Media) and value.data and len(value.data) <= MAX_INLINE_BYTES:
            data["fields"]["data"] = self._blob(value.data)  # media is stored once, however small
        return data

    def encode_record(self, value: Any, depth: int) -> Json:
        data = super().encode_record(value, depth)
        if private := getattr(value, "__pydantic_private__", None):
            data["private"] = self.encode(private, depth)
        given = getattr(value, "__pydantic_fields_set__", None)
        if given is not None and (unset := [name for name in data["fields"] if name not in given]):
            data["unset"] = unset  # a tool that applies only what was given must not clear the rest
            self.defaulted = True
        return data

    def encode_secret(self, value: Any) -> Json:
        secret = dumps(records.RecordCodec().encode(value.get_secret_value())).encode()
        return {TAG: "secret", "digest": self._vault.digest(secret), "sealed": self._vault.seal(secret)}

    def encode_object(self, value: Any) -> Json:
        data = {TAG: "object", "type": type(value).__name__}
        if (path := self.path_of(value)) is not None:
            data["path"] = path
        self.unkept += path is None
        return data

    def _decode_tagged(self, data: dict[str, Json], depth: int) -> Any:
        value = super()._decode_tagged(data, depth)
        if "factory" in data:
            return defaultdict(_FACTORIES[data["factory"]], value)
        return _DICTS[data["as"]](value) if "as" in data else value

    def decode_other(self, data: dict[str, Json], depth: int) -> Any:
        match data[TAG]:
            case "record":
                return self._decode_record(data, depth)
            case "enum":
                cls, value = records.find_type(data["type"]), self.decode(data["v"], depth)
                if cls and issubclass(cls, Enum):
                    with suppress(ValueError):
                        return cls(value)
                return value
            case "secret":
                return self._decode_secret(data)
            case "blob":
                return self._read_blob(data["hash"])
            case "object":
                found = self.object_at(data["path"]) if "path" in data else None
                self.lost += found is None
                return LostValue(f"a {data['type']}") if found is None else found
        return super().decode_other(data, depth)

    def _decode_record(self, data: dict[str, Json], depth: int) -> Any:
        fields = {name: self.decode(item, depth) for name, item in data["fields"].items()}
        cls = records.find_type(data["type"])
        if cls is None or not records.is_record(cls):
            return SimpleNamespace(**fields)
        record = records.rebuild(cls, fields)
        if "unset" in data and records.is_model(cls):
            record.__pydantic_fields_set__.difference_update(data["unset"])
        if "private" in data:
            object.__setattr__(record, "__pydantic_private__", self.decode(data["private"], depth))
        return record

    def _decode_secret(self, data: dict[str, Json]) -> Any:
        from pydantic import Secret, SecretBytes, SecretStr

        value = secrets.MASK
        if "sealed" in data:  # an exported recording holds none
            value = self.decode(json.loads(self._vault.unseal(data["sealed"])))
        if isinstance(value, str):
            secrets.remember(value)
            return SecretStr(value)
        return SecretBytes(value) if isinstance(value, bytes) else Secret(value)

    def _blob(self, data: bytes) -> dict[str, Json]:
        if len(data) > MAX_VALUE:
            raise CodecError(f"it takes {len(data):,} bytes, and the limit is {MAX_VALUE:,}")
        digest = hashlib.sha256(data).hexdigest()
        self.blobs[digest] = data
        return {TAG: "blob", "hash": digest, "size": len(data)}


def _stand_in(base: type[Exception], data: dict[str, Any]) -> Exception:
    """An exception that `except base` catches, with the recorded name and message."""
    module, _, name = data["type"].partition(":")
    message = data["message"] if base is not ToolFailed or name == "ToolFailed" else data["description"]
    members = {"__str__": lambda _: message, "__repr__": lambda _: f"{name}({message!r})"}
    members |= {"__module__": module, "__qualname__": name}
    for bases in ((base,), base.__bases__, (FerruleError,)):
        with suppress(TypeError):  # some classes, such as pydantic's ValidationError, are final
            cls: Any = type(name.rpartition(".")[2], bases, members)
            return cls.__new__(cls, message)  # type: ignore[no-any-return]
    return ToolFailed(data["description"])


def description_of(error: str | None) -> str | None:
    """A stored error, as one message for a person."""
    return None if error is None else str(json.loads(error)["description"])
