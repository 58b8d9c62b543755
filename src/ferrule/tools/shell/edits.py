"""What an edit makes of a document. Nothing here touches a file, so an approval can show it beforehand."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import dataclass
from difflib import unified_diff
from typing import Any

from ferrule.core.errors import InvalidCall
from ferrule.tools.shell.document import MAX_ALIGNED, Document, align, legible, with_lf
from ferrule.tools.shell.output import both_ends
from ferrule.tools.shell.results import Match

_CONTEXT = 3
_LISTED = 5
_HUNK = re.compile(r"(?<=[-+])\d+")


@dataclass(frozen=True, slots=True)
class Replacement:
    """Either form of `replace`."""

    path: str
    old: Match | str
    new: str

    @classmethod
    def of(cls, target: Match | str | None, old: str | None, new: str | None) -> Replacement:
        texts = [text for text in (old, new) if text is not None]
        if isinstance(target, Match) and len(texts) == 1:
            return cls(target.path, target, texts[0])
        if isinstance(target, str) and len(texts) == 2:
            return cls(target, *texts)
        raise InvalidCall("call it as replace(match, new) or as replace(path, old, new)")

    def apply(self, document: Document) -> Document:
        if isinstance(self.old, Match):
            return _replace_lines(document, self.old, with_lf(self.new))
        return _replace_text(document, with_lf(self.old), with_lf(self.new))


def named_truly(given: dict[str, Any]) -> dict[str, Any]:
    """By position, `replace(match, new)` fills `path` and `old`. A Match may also come as JSON."""
    named = {name: value for name, value in given.items() if value is not None}
    if isinstance(named.get("path"), Match | dict) and "match" not in named:
        named["match"] = named.pop("path")
    if (match := named.get("match")) is None:
        return given
    if "old" in named and "new" not in named:
        named["new"] = named.pop("old")
    path = match.get("path") if isinstance(match, dict) else getattr(match, "path", None)
    return {"path": path, **named}


def _replace_lines(document: Document, match: Match, new: str) -> Document:
    if _is_stale(match, document):
        raise ValueError(
            f"this Match is stale: lines {match.start} to {match.end} of {document.path} have changed "
            "or moved since they were read, so nothing was written. Read or grep again"
        )
    if new and not new.endswith("\n") and (match.text.endswith("\n") or match.end < len(document.lines)):
        new += "\n"
    return document.spliced(match.start - 1, match.end, new)


def _is_stale(match: Match, document: Document) -> bool:
    total = len(document.lines)
    if match.end > total or (total and not match.text):
        return True
    now = document.match(match.start, match.end)
    if now.text != match.text:
        return True
    if match.above in (None, now.above) or match.total == total:
        return False
    # Lines have come or gone, so a twin of these may have slid into their place.
    text, wanted = f"\n{document.text}", f"\n{match.text}"
    return text.find(wanted) != text.rfind(wanted)


def _replace_text(document: Document, old: str, new: str) -> Document:
    if not old:
        raise ValueError("old is empty; give the text to replace, or use write_file")
    text, at = document.text, -1
    places: list[int] = []
    while len(places) <= _LISTED and (at := text.find(old, at + 1)) >= 0:
        places.append(at)
    if not places:
        spacing = " ".join(old.split()) in " ".join(text.split())
        advice = "it does with other white space; copy it exactly" if spacing else "read the file again"
        raise ValueError(f"old does not occur in {document.path} ({advice})")
    numbers = [text.count("\n", 0, place) + 1 for place in places]
    if len(places) > 1:
        where = ", ".join(map(str, dict.fromkeys(numbers[:_LISTED]))) + (
            ", …" if len(places) > _LISTED else ""
        )
        raise ValueError(f"old occurs more than once in {document.path} (lines {where}); include more of it")
    start, end = places[0], places[0] + len(old)
    left, right = text.rfind("\n", 0, start) + 1, text.find("\n", end - 1) + 1 or len(text)
    whole_lines = document.unified[left:start] + new + document.unified[end:right]
    return document.spliced(numbers[0] - 1, numbers[0] + old.count("\n", 0, -1), whole_lines)


def overwritten(document: Document, content: str) -> Document:
    """A model reads every file with LF endings, so what it writes back takes the file's own form again."""
    if "\r" in content:
        changed = Document(document.path, content, document.encoding, document.mark)
    else:
        changed = document.spliced(0, len(document.lines), content)
    with suppress(ValueError):
        changed.encode()
        return changed
    return Document(document.path, changed.raw)


def diff(before: Document, after: Document, name: str) -> str:
    stretches = align(before.lines, after.lines)
    skipped, spare = max(stretches[0][2] - _CONTEXT, 0), stretches[-1]
    old, new = before.lines[skipped : spare[1] + _CONTEXT], after.lines[skipped : spare[3] + _CONTEXT]
    if min(len(old), len(new)) > 2 * MAX_ALIGNED:
        hunk = [f"@@ -1,{len(old)} +1,{len(new)} @@\n", *(f"-{x}" for x in old), *(f"+{x}" for x in new)]
    else:
        hunk = list(unified_diff(old, new, n=_CONTEXT))[2:]
    lines = [f"--- {name}\n", f"+++ {name}\n"] if hunk else []
    for line in hunk:
        if line.startswith("@@"):
            line = _HUNK.sub(lambda number: str(int(number[0]) + skipped), line)
        lines.append(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n")
    return both_ends(legible("".join(lines)))
