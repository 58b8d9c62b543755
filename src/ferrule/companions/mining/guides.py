"""The text of a SKILL.md that is not a file yet."""

from __future__ import annotations

import json
import re
from collections.abc import Container
from itertools import count
from pathlib import Path

from ferrule.core.errors import InvalidCall
from ferrule.skills.library.specification import LENGTHS, check_skill
from ferrule.skills.skill_file import FILE_NAME, SkillFile, one_line, parse, slug

MAX_CHARACTERS = 64_000


def written(name: str, description: str, body: str) -> str:
    """A JSON string of printable text is a YAML string too."""
    printable = "".join(filter(str.isprintable, one_line(description)))
    said = json.dumps(printable[: LENGTHS["description"]], ensure_ascii=False)
    # The specification's own reader ends the front matter at any `---`, even inside quotes.
    said = re.sub("(?<=--)-", r"\\u002d", said)
    return f"---\nname: {name}\ndescription: {said}\n---\n\n{body.strip()}\n"


def tidied(text: str) -> str:
    """As an editor or a browser's form may have saved it."""
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n").strip() + "\n"


def read(text: str) -> SkillFile:
    """Leniently, as the library reads a file. Raises `InvalidCall`."""
    try:
        return parse(text, Path("skill", FILE_NAME), None)
    except ValueError as error:
        raise InvalidCall(f"that is not a {FILE_NAME}: {error}") from None


def checked(text: str) -> SkillFile:
    """Raises `InvalidCall` unless it meets the Agent Skills specification."""
    skill = read(text)
    errors = [*check_skill(skill).errors]
    if not skill.body:
        errors.append("there are no instructions after the front matter")
    if errors:
        raise InvalidCall(f"that is not a valid {FILE_NAME}: {'; '.join(errors)}")
    return skill


def free_name(wanted: str, taken: Container[str]) -> str:
    words = re.findall(r"[^\W_]+", slug(wanted))
    stem = "-".join(words)[: LENGTHS["name"] - 4].rstrip("-") or "routine"
    return next(name for n in count(1) if (name := stem if n == 1 else f"{stem}-{n}") not in taken)
