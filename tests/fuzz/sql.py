"""A migration is split wherever SQLite says that a statement ends, and `$1` binds only where it is code."""

import sqlite3
from contextlib import closing

from ferrule.kernel.bundled.sql import _numbered, statements_in

MODULES = ["ferrule.kernel.bundled.sql"]
SEEDS = [
    b"CREATE TABLE [a;'] (b); INSERT INTO a VALUES ('x;''y'); -- z;\n/* ; */ SELECT \";\", `;`",
    b"CREATE TRIGGER t AFTER INSERT ON a BEGIN SELECT 1; SELECT 2; END; SELECT $1",
    b"it's $1",
]


def split_by_sqlite(script):
    start = 0
    for end, character in enumerate(script, 1):
        if character == ";" and sqlite3.complete_statement(script[start:end]):
            yield script[start:end]
            start = end
    yield script[start:]


def check(data):
    text = data.decode(errors="replace").replace("\0", "")
    assert list(statements_in(text)) == list(split_by_sqlite(text))
    literal, name, comment = text.replace("'", "''"), text.replace("]", ""), text.replace("*", "")
    with closing(sqlite3.connect(":memory:")) as db:
        cursor = db.execute(_numbered(f"SELECT $2 AS [{name}], '{literal}' /*{comment}*/, $1"), [1, 2])
        assert (cursor.fetchone(), cursor.description[0][0]) == ((2, text, 1), name)
