"""The names that a cell can use. Each is sent to the sandbox once, when a cell first mentions it."""

from __future__ import annotations

import inspect
import os
import re
import sys
from types import ModuleType
from typing import TYPE_CHECKING, Any

from ferrule.agents.records import visible_fields
from ferrule.catalog.checks import types_in, types_of
from ferrule.catalog.marks import unwrap
from ferrule.catalog.members import module_names
from ferrule.catalog.reach import is_data_type
from ferrule.core.codec import TAG, CodecError, Json, Portable
from ferrule.core.records import RecordCodec, is_record, is_secret
from ferrule.gate.governed import Governed

if TYPE_CHECKING:
    from ferrule.agents.generation import Generation
    from ferrule.agents.host import AgentHost

_WORD = re.compile(r"(?<![\w.])[^\W\d]\w*")
ALWAYS = {
    "Decimal": {TAG: "import", "module": "decimal", "name": "Decimal"},
    **{
        name: {TAG: "import", "module": "ferrule.core.media", "name": name}
        for name in ("Image", "Audio", "Video", "File")
    },
}
_SOUNDS_SECRET = re.compile(
    r"(KEY|TOKEN|SECRET|PASS(WORD|WD|PHRASE)?|PWD|CREDENTIAL|DSN|AUTHORIZATION)S?(?![a-z])", re.IGNORECASE
)
_PASSWORD_IN_URL = re.compile(r"://[^/\s:@]*:[^/\s@]+@")
_MIN_SECRET = 6


class Names:
    def __init__(self, generation: Generation, host: AgentHost) -> None:
        self._generation, self._host, self._crossing = generation, host, host.crossing
        self._considered: set[str] = set()
        self._module = module_names(generation.original.__globals__)
        self._types = types_of(generation.agent) | types_in(generation.signature.returns)
        for parameter in generation.signature.parameters.values():
            self._types |= types_in(parameter.annotation)

    def needed_by(self, code: str) -> dict[str, Json]:
        mentioned = dict.fromkeys(_WORD.findall(code))
        if not self._considered:
            mentioned = dict.fromkeys(["self", *self._generation.variables]) | mentioned
        names: dict[str, Json] = {}
        for name in mentioned:
            if name not in self._considered and name[0] != "_":
                self._considered.add(name)
                try:
                    names |= self._definition(name)
                except CodecError as error:
                    names[name] = f"<not available to the code: {error}>"
        return names

    def _definition(self, name: str) -> dict[str, Json]:
        generation = self._generation
        if name == "self":
            return {name: self._crossing.handle(generation.agent)}
        if name in generation.variables:
            value, offered = generation.variables[name], name in generation.signature.parameters
            return {name: _imported(value) or self._crossing.encode_field(value, offered=offered)}
        if name in self._types:
            return {name: self._crossing.describe_type(self._types[name])}
        if name == "search_tools":
            return {name: self._host.function(name, None)}
        if name in self._module and (found := self._from_module(name, unwrap(self._module[name]))):
            return found
        return {name: ALWAYS[name]} if name in ALWAYS else {}

    def _from_module(self, name: str, value: Any) -> dict[str, Json]:
        """Libraries are imported inside the sandbox, where they are confined; the module's own functions are
        tools; constants are copied. Live objects, such as a connection at module level, stay out."""
        home = self._generation.original.__globals__
        if isinstance(value, type) and (is_data_type(value) or issubclass(value, Exception)):
            standard = value.__module__.partition(".")[0] in sys.stdlib_module_names
            return {name: _imported(value) if standard else self._crossing.describe_type(value)}
        if inspect.isfunction(value):
            marked = hasattr(value, "__ferrule_tool__")
            if marked or (inspect.unwrap(value).__globals__ is home and name != "main"):
                return {name: self._host.function(name, value)}
        if imported := _imported(value):
            return {name: imported}
        if callable(value) or not _is_constant(value) or _holds_a_secret(name, value, dict(os.environ)):
            return {}
        return {name: self._crossing.encode(value)}


def _imported(value: Any) -> Json:
    if isinstance(value, ModuleType):
        module, name = value.__name__, None
    elif isinstance(value, type) or inspect.isroutine(value) or type(value).__module__ == "typing":
        module, name = getattr(value, "__module__", None) or "", getattr(value, "__qualname__", "<")
        if getattr(sys.modules.get(module), name, None) is not value:
            return None
    else:
        return None
    package = module.partition(".")[0]
    installed = "site-packages" in (getattr(sys.modules.get(package), "__file__", None) or "")
    ours = isinstance(value, type) and issubclass(value, Portable)
    if ours or package in sys.stdlib_module_names or (installed and package != "ferrule"):
        return {TAG: "import", "module": module, **({"name": name} if name else {})}
    return None


def _is_constant(value: Any) -> bool:
    """Settings objects are left out: they are records, and where keys are usually kept."""
    if isinstance(value, Governed):
        return False
    if is_secret(value) or (is_record(type(value)) and type(value).__name__.endswith(("Settings", "Config"))):
        return False
    try:
        RecordCodec().encode(value)
    except CodecError:
        return False
    return True


def _holds_a_secret(name: object, value: Any, environment: dict[str, str]) -> bool:
    """`API_KEY = os.environ[...]` would hand the code a piece of the environment."""
    if is_record(type(value)):
        value = visible_fields(value)
    if isinstance(value, dict):
        return any(_holds_a_secret(key, item, environment) for key, item in value.items())
    if isinstance(value, list | tuple | set | frozenset):
        return any(_holds_a_secret(name, item, environment) for item in value)
    if not isinstance(value, str | bytes):
        return False
    text = os.fsdecode(value)
    if _SOUNDS_SECRET.search(str(name)) or _PASSWORD_IN_URL.search(text):
        return True
    return len(text) >= _MIN_SECRET and any(
        held == text or (len(held) >= _MIN_SECRET and held in text and _SOUNDS_SECRET.search(key))
        for key, held in environment.items()
    )
