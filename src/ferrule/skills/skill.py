"""The `Skill` base class: a guide that a model opens when it needs it, with optional helpers."""

from __future__ import annotations

import inspect
import re
from collections.abc import Sequence
from typing import Any

from ferrule.catalog.marks import unwrap
from ferrule.catalog.members import View, methods_of
from ferrule.catalog.page import description_of
from ferrule.core.errors import ConfigError
from ferrule.gate.governed import Governed
from ferrule.skills.imports import Import, import_of

_LIFECYCLE = ("attach", "detach")
_UNDERLINE = re.compile(r"(?m)^\s*[=~-]{3,}\s*$")


class Skill(Governed):
    """Subclass it, with the guide as its docstring and the helpers as its methods. Or give it:

    Args:
        obj: A module, which the sandbox imports for itself, or an object, whose methods become tools.
        content: The guide.
    """

    __ferrule_hidden__ = frozenset(
        {*_LIFECYCLE, "requires", "context_block", "allowed_tools", "user_invocable"}
    )

    requires: Sequence[str] = ()
    """The names of the skills that a registry activates with this one."""
    context_block: tuple[str, str] | None = None
    """A key and an expression, in which `self` is the agent. It is shown while the skill is active."""
    allowed_tools: Sequence[str] | None = None
    """All that may be called in the turn of one of its commands, besides its own methods."""
    user_invocable: bool = True

    _agent: Any = None
    _content = ""
    _import: Import | None = None
    _wrapped: Any = None

    def __init__(self, obj: Any = None, *, content: str | None = None) -> None:
        name = type(self).__name__
        if isinstance(obj, str) or not isinstance(content, str | None):
            raise ConfigError(f"{name}: a guide is text, given as content=; a folder is TextSkill(path=)")
        if type(self) is Skill and obj is None and not (content or "").strip():
            raise ConfigError("Skill takes a module or an object to offer, or a guide as content=")
        if obj is not None and methods_of(type(self)):
            raise ConfigError(f"{name} has methods, so it cannot also wrap; give that a Skill of its own")
        self._content = inspect.cleandoc(content or "")
        self._import = import_of(obj)
        self._wrapped = None if self._import else unwrap(obj)

    def attach(self, agent: Any) -> None:
        """Is called when the skill is given to an agent, which is then `self._agent`."""
        self._agent = agent

    def detach(self) -> None:
        """Is called when the skill is taken from its agent, or replaced."""
        self._agent = None

    @property
    def _target(self) -> Any:
        return self._import.value if self._import else self._wrapped

    @property
    def _guide(self) -> str:
        return self._content or ("" if type(self) is Skill else description_of(View(self)))

    @property
    def _summary(self) -> str:
        """The guide's first paragraph, whole and on one line. A heading only stands in for one."""
        text = self._guide
        if not text and (target := self._target) is not None:
            text = inspect.getdoc(target) or getattr(target, "__name__", type(target).__name__)
        text = re.sub(r"(?m)^(#+ .*)$", r"\n\1\n", _UNDERLINE.sub("", text))
        paragraphs = [" ".join(each.split()) for each in re.split(r"\n\s*\n", text) if each.strip()]
        prose = [each for each in paragraphs if not each.startswith("#")]
        return next(iter(prose or paragraphs), type(self).__name__).lstrip("# ")

    def __ferrule_guide__(self) -> tuple[str, Any]:
        """For `doc`: the text, and the object whose API follows it."""
        if self._import:
            return self._guide or inspect.getdoc(self._target) or self._summary, None
        if self._wrapped is not None:
            return self._guide, self._wrapped
        return self._content, None if type(self) is Skill else self

    @classmethod
    def _ferrule_govern(cls, name: str, member: Any) -> Any:
        return member if name in _LIFECYCLE else super()._ferrule_govern(name, member)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or (target := self._target) is None:
            return object.__getattribute__(self, name)
        if self._import:
            return getattr(target, name)
        from ferrule.gate.proxy import Proxy

        return getattr(Proxy(target), name)

    def __dir__(self) -> list[str]:
        forwarded = () if (target := self._target) is None else dir(target)
        return sorted({*super().__dir__(), *(name for name in forwarded if not name.startswith("_"))})
