"""Files as people save them, read through a batch."""

import csv
import io
from datetime import date
from decimal import Decimal
from typing import Literal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ferrule import Agent, ConfigError, tool
from ferrule.runtime.rows import MAX_ROW_CHARACTERS, read_rows

CSV = 'id,name,zip,unit_count\n007,"Müller, José",01234,3\n008,Lee,90210,\n'
JSONL = (
    '{"id": "007", "name": "Müller, José", "zip": "01234", "unit_count": 3}\n'
    '{"id": "008", "name": "Lee", "zip": "90210"}\n'
)
READ = {"007": ["Müller, José", "01234", 3], "008": ["Lee", "90210", 1]}


class Post(Agent):
    @tool(effect="flow")
    async def send(self, name: str, zip: str, unit_count: int = 1) -> list:
        return [name, zip, unit_count]

    @tool(effect="flow")
    async def typed(
        self,
        amount: Decimal | None = None,
        day: date | None = None,
        tags: list[str] | None = None,
        level: Literal[1, 2] | None = None,
    ) -> str:
        return str(amount or day or tags or level)


@pytest.fixture
def read(runtime, tmp_path):
    async def read(content, method="send", name="rows.txt"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        batch = await runtime.run_each(Post, method, tmp_path / name)
        return {row.id: row.result or row.error for row in batch}

    return read


@pytest.mark.parametrize("text", [CSV, JSONL], ids=["csv", "jsonl"])
@pytest.mark.parametrize(
    "save",
    [
        *(
            lambda t, e=e: t.encode(e)
            for e in ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-32", "cp1252")
        ),
        lambda t: t.replace("\n", "\r\n"),
        lambda t: t.replace("\n", "\r"),
        lambda t: "\n" + t.replace("\n", "\n  \n\n"),
        lambda t: f"```\n{t}```",
        lambda t: "# exported today\n" + t.rstrip(),
    ],
)
async def test_encodings_and_line_ends_make_no_difference(read, text, save):
    assert await read(save(text)) == READ


@pytest.mark.parametrize(
    "text",
    [
        "sep=;\nid;name;zip;unit_count\n007;Müller, José;01234;3\n;;;\n008;Lee;90210;\n",
        "id\tname\tzip\tunit_count\n007\tMüller, José\t01234\t3\n008\tLee\t90210\n",
        'Parcels,,\n\n,ID, Name ,Zip,Unit Count,,\n0,007, "Müller, José",01234,3.0,,\n1, 008 ,Lee,90210\n',
        CSV.replace("008", "\ufeffid,name,zip,unit_count\n008"),
        CSV.replace("count\n", "count,remark\n").replace(",3\n", ',3,"two\nlines"\n'),
    ],
    ids=["semicolons", "tabs and a short row", "title, index and padding", "joined", "extra column"],
)
async def test_a_spreadsheets_layout_makes_no_difference(read, text):
    assert await read(text) == READ


@pytest.mark.parametrize(
    ("column", "cell", "value"),
    [
        *(
            ("amount", cell, "1250.75")
            for cell in ("1250,75", "1,250.75", "1.250,75", "1\xa0250,75", "1250.75")
        ),
        ("amount", "1.250", "may mean 1250 or 1.2500"),
        ("amount", "1,250", "may mean 1250 or 1.2500"),
        ("amount", "0.125", "0.125"),
        *(("day", cell, "2024-03-25") for cell in ("25.03.2024", "2024/03/25", "25 Mar 2024", "2024-03-25")),
        ("day", "01/02/2024", "must be a date"),
        ("tags", '["a"]', "['a']"),
        ("tags", "a, b", "must hold JSON"),
        ("level", "2", "2"),
    ],
)
async def test_a_cell_is_read_by_its_parameters_type_and_never_guessed(read, column, cell, value):
    assert value in (await read(f"id;{column}\n1;{cell}\n", "typed"))["1"]


async def test_json_loses_no_digit_of_a_decimal(read):
    assert await read('{"id": 1, "amount": 0.12345678901234567890}', "typed") == {
        "1": "0.12345678901234567890"
    }


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        (CSV + "\n007,x,1\n,y,2\n", r"line 5: the id 007 is on line 2 too\n  line 6: id is missing"),
        (JSONL + '{"id": 1.5}\n{"id": "a\\nb"}', r"line 3: id must be text(.|\n)*line 4: an id must be"),
        (CSV + "009,Lee, Ann,1,2\n", r":4: the row has 5 cells and the header 4"),
        (CSV + '009,"Lee,1\n010,Ann,2\n', r":4: a double quote is opened here and never closed"),
        (CSV + '009,"Lee,1\n010,"Ann",2\n', r":4: ',' expected after"),
        (CSV.replace("id,", "ids,"), "no column id .*did you mean ids"),
        (CSV.replace("zip", "Name"), "more than one column is named name"),
        (CSV.replace("unit_count", "unit_cuont"), "takes no unit_cuont; did you mean unit_count"),
        (CSV.replace("zip", "town"), "needs zip"),
        (JSONL + '{"id": "009", "na', r":3: Unterminated string"),
        (JSONL + '{"id": 1, "id": 2}', r":3: id is given twice"),
        ('[\n {\n  "id": 1\n }\n]', "turns an array into that"),
        pytest.param('{"id": ' + "[" * 100_000, "nested too deeply", id="deep"),
        pytest.param(CSV + "x" * (MAX_ROW_CHARACTERS + 1), ":4: a row may have up to", id="long"),
        (b"PK\x03\x04....", "is a workbook"),
        (b"id\n\x81\x8d\n", "is not text"),
    ],
)
async def test_a_faulty_file_is_refused_whole_and_by_line(read, runtime, content, problem):
    with pytest.raises(ConfigError, match=problem):
        await read(content)
    assert await runtime.runs() == []


_cells = st.text(st.sampled_from('ab0 ,;|\t"\né'), max_size=8).map(str.strip)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.lists(st.tuples(_cells, _cells), max_size=5), st.sampled_from(",;\t|"))
def test_what_a_csv_writer_wrote_is_read_back(tmp_path_factory, rows, delimiter):
    table, text = [[str(n), *row] for n, row in enumerate(rows)], io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([["id", "a", "b"], *table])
    path = tmp_path_factory.getbasetemp() / "written.csv"
    path.write_bytes(text.getvalue().encode())
    assert [list(row.fields.values()) for row in read_rows(path, "id")] == table
