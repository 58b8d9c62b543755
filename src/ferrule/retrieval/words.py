"""Text as the terms that are compared. Terms are stored, so a change here needs a migration."""

from __future__ import annotations

import functools
import re
import unicodedata

from ferrule.core.texts import NOT_TEXT

MAX_WORD_CHARS = 100

# Scripts that put no spaces between words: Thai, kana, Han and Hangul.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff\U00020000-\U0003134f"
_WORD = re.compile(rf"([{_UNSPACED}]+)|((?:[^\W_{_UNSPACED}]|[\u0900-\u0963\u0966-\u0dff])+)")
_ASCII_WORD = re.compile("[A-Za-z0-9]+")
_HUMP = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
# Latin, Hebrew and Arabic accents, and the soft hyphen.
_ACCENTS = re.compile("[\u0300-\u036f\u05b0-\u05bd\u064b-\u0652\u00ad]")
_CONTRACTION = re.compile(r"(?<=\w)['\u2019](?:s|t|m|d|ll|re|ve)\b")
# Letters that Unicode does not take apart into a base and an accent.
_PLAIN = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "\u0131": "i", "æ": "ae", "œ": "oe"})
_FILLERS = frozenset(
    """a about above after again all also am an and any are as at be because been before being below between
    both but by can could did do does doing during each few for from further had has have having he her here
    him his how i if in into is it its just me might more most must my no nor not of on once only or other
    our ours own please same shall she should so some such than that the their them then there these they
    this those through to too until very was we were what when where which while who whom why will with
    would you your""".split()  # noqa: SIM905
)


def terms(text: str) -> list[str]:
    """The words of a text or an identifier, in the form in which they are compared."""
    text = _CONTRACTION.sub("", text)
    if text.isascii():
        return [term for word in _ASCII_WORD.findall(text) for term in _word_terms(word[:MAX_WORD_CHARS])]
    text = unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFKD", text)))
    found: list[str] = []
    for unspaced, word in _WORD.findall(text):
        if unspaced:
            found.extend(unspaced)
            found.extend(unspaced[at : at + 2] for at in range(len(unspaced) - 1))
        else:
            found.extend(_word_terms(word[:MAX_WORD_CHARS]))
    return found


def spelt_out(name: str) -> str:
    """`github.listIssues` as `github list Issues`."""
    return " ".join(re.sub("[._-]", " ", _HUMP.sub(" ", name)).split())


def without_fillers(text: str) -> str:
    return " ".join(word for word in text.split() if terms(word))


def storable(text: str) -> str:
    """With U+FFFD for NUL and for half a surrogate pair, which databases and tokenizers refuse."""
    return NOT_TEXT.sub("\ufffd", text)


@functools.lru_cache(maxsize=32768)
def _word_terms(word: str) -> tuple[str, ...]:
    # "GitHub" is found as "github", and "listIssues" as "issues".
    forms = dict.fromkeys(each.casefold().translate(_PLAIN) for each in (word, *_HUMP.split(word)))
    return tuple(_stem(each) for each in forms if each not in _FILLERS)


def _stem(word: str) -> str:
    if len(word) > 4 and word.endswith(("ies", "ied")):
        return word[:-3] + "y"
    if len(word) > 3 and word.endswith("s") and not word.endswith(("ss", "us", "is")):
        word = word[:-1]
    for ending in ("ing", "ed", "e"):
        if word.endswith(ending) and len(word) - len(ending) >= 3:
            word = word.removesuffix(ending)
            break
    return word[:-1] if len(word) > 3 and word[-1] == word[-2] and word[-1].isalpha() else word
