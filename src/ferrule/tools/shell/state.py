"""The part of a shell that outlives its process: its folder, and the exports that commands changed."""

from __future__ import annotations

import json
import os
import re
import shlex
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import SecretStr

_DECLARED = re.compile(
    r"""^declare -\w+ (\w+)(?:=(?:"(?:[^"\\]|\\.)*+"|\$'(?:[^'\\]|\\.)*+'|\([^\n]*\)))?$""", re.M | re.S
)
_BASH_KEEPS = frozenset({"PWD", "SHLVL", "_"})


def declarations(listing: bytes) -> dict[str, str]:
    """For each variable in the output of `declare -px`, the command that sets it again."""
    found = _DECLARED.finditer(listing.decode(errors="surrogateescape"))
    return {each[1]: each[0] for each in found if each[1] not in _BASH_KEEPS}


def changes(before: dict[str, str], now: dict[str, str]) -> dict[str, str]:
    changed = {name: command for name, command in now.items() if before.get(name) != command}
    return changed | {name: f"unset -v {name}" for name in before if name not in now}


@dataclass(frozen=True)
class State:
    folder: str | None = None
    """None until a shell has started. Relative to the root where it can be, which may move."""
    exports: dict[str, str] = field(default_factory=dict)
    """Commands by variable. They run inside the shell, and never reach its launcher's environment."""

    def script(self, root: Path) -> str:
        """Fails if the folder is gone."""
        enter = f"builtin cd -- {shlex.quote(os.path.join(root, self.folder or '.'))}"
        return "\n".join([enter, "__ferrule_entered=$?", *self.exports.values(), "(exit $__ferrule_entered)"])

    @cached_property
    def saved(self) -> dict[str, Any]:
        return {
            "folder": self.folder,
            "exports": SecretStr(json.dumps(self.exports)) if self.exports else None,
        }

    @classmethod
    def restored(cls, data: dict[str, Any]) -> State:
        text = data["exports"].get_secret_value() if data["exports"] else ""
        # An exported recording has a mask in place of each secret.
        return cls(data["folder"], json.loads(text) if text.startswith("{") else {})
