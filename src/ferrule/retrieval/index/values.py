"""What goes into the index, and what comes out."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass(frozen=True, slots=True)
class Space:
    """Passages that are searched together. It exists from its first passage until it is dropped."""

    tenant: str
    name: str


@dataclass(frozen=True, slots=True)
class Passage:
    id: str
    """Unique in its space."""
    text: str
    title: str = field(default="", kw_only=True)
    """Searched with the text."""
    group: str = field(default="", kw_only=True)
    """Passages that are removed together, such as those of one document."""
    metadata: Mapping[str, Any] = field(default_factory=dict, kw_only=True)
    expires_at: float | None = field(default=None, kw_only=True)

    @property
    def searched(self) -> str:
        return f"{self.title}\n{self.text}" if self.title else self.text


@dataclass(frozen=True, slots=True, kw_only=True)
class SpaceInfo:
    space: Space
    number: int
    """Never used again, even for a space of the same name."""
    embedder: str | None
    """What made its vectors, if it has any."""
    width: int | None
    passages: int
    embedded: int
    length: int
    """The terms of all its passages, counted."""
    version: int
    """Grows with every change."""
    removals: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Hit:
    space: Space
    passage: Passage
    score: float
    """From 0 to 1, beside the other candidates of the same search."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Found:
    hits: list[Hit]
    mode: Literal["hybrid", "lexical"]
    note: str = ""
    """Why some or all passages were searched by words alone."""
