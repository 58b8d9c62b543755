"""A batch's file is refused with a `ConfigError`, or gives rows in order that survive being saved again."""

import csv
import json
import tempfile
from pathlib import Path

from ferrule.core.errors import ConfigError, InvalidCall
from ferrule.runtime.cells import read_cell
from ferrule.runtime.rows import read_rows

MODULES = ["ferrule.runtime.rows", "ferrule.runtime.cells"]
SEEDS = [
    b'id,name,amount\r\n007,"Lee, ""Kim""\n2",1250.75\r\n008,,\r\n',
    b"Orders\n\nID;amount;day\n1;1.250,75;25.03.2024\n2;1 250;25 Mar 2024\n",
    'id\ttags\n1\t["\u00e9"]\n'.encode("utf-16"),
    b'[\n{"id": 1, "name": "caf\xe9"},\n// a remark\n{"id": "2"}\n]\n',
]


def rows_in(path):
    try:
        return list(read_rows(path, "id"))
    except ConfigError:
        return None


def check(data: bytes) -> None:
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "rows")).write_bytes(data)
        if not (rows := rows_in(path)):
            return
        lines = [row.line for row in rows]
        assert lines == sorted(set(lines))
        if rows[0].delimiter is None:
            return
        for cell in (cell for row in rows for cell in row.fields.values()):
            for kind in ("integer", "date", "array"):
                try:
                    read_cell("a", cell, {kind}, rows[0].delimiter)
                except InvalidCall:
                    continue
            assert read_cell("a", cell, {"string"}, rows[0].delimiter) == cell

        # Under plain names, with a first cell that is never blank, no row can pass for a header or a gap.
        written = [["x", *row.fields.values()] for row in rows]
        with path.open("w", encoding="utf-8", newline="") as file:
            names = ["id", *(f"c{number}" for number in range(len(rows[0].fields)))]
            csv.writer(file, quoting=csv.QUOTE_ALL).writerows([names, *written])
        again = [list(row.fields.values()) for row in read_rows(path, "id")]
        assert again == written, json.dumps([again, written])
