"""Any text is a valid full-text query: it finds the passage with that text, and none of another space."""

import sqlite3
from contextlib import closing

from ferrule.retrieval.index.rounds import tokens
from ferrule.retrieval.index.sqlite import match_of
from ferrule.retrieval.words import terms

MODULES = ["ferrule.retrieval.words"]


def check(data):
    if not (found := terms(data.decode(errors="replace"))):
        return
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute("CREATE VIRTUAL TABLE passage_text USING fts5(terms, content='', tokenize='ascii')")
        for space in (1, 11):
            row = space, " ".join(tokens(space, found))
            db.execute("INSERT INTO passage_text (rowid, terms) VALUES (?, ?)", row)
        for every in (True, False):
            match = match_of(1, list(dict.fromkeys(found)), every)
            assert db.execute("SELECT rowid FROM passage_text(?)", (match,)).fetchall() == [(1,)]


SEEDS = [
    b'NEAR(a b) AND "c" OR NOT d* ^e terms:f {g} -h',
    "listIssues Troms\u00f8 \u4f11\u6687 \u0e2a\u0e27\u0e31 \u0915\u093f \ufb01 \u00bd".encode(),
    b"it's \0 \xff",
]
