import io
import zipfile

import pytest

from ferrule.services.knowledge import formats
from ferrule.services.knowledge.chunks import chunks_of
from ferrule.services.knowledge.formats.parsed import Unreadable
from tests.support.knowledge import pdf, word

TABLE = 'name,note\nZoë,"tea, not coffee"\nAnn,Remote\n'
ROWS = "name: Zoë; note: tea, not coffee\nname: Ann; note: Remote"


async def read(content, format=None):
    _, parsed = await formats.read(content, format)
    return parsed, list(chunks_of(parsed.blocks))


async def test_markdown_is_divided_at_headings_but_not_at_a_comment_in_code_or_its_front_matter():
    parsed, chunks = await read(
        "---\ntitle: Handbook\n---\n# Leave\n\n## Sick\nCall in.\n\n```sh\n# a comment\n```\n"
        "## Unwritten\nPay\n===\nMonthly.\n"
    )
    assert parsed.title == "Handbook"
    assert [(each.heading, each.lines, each.text) for each in chunks] == [
        (None, (2, 2), "title: Handbook"),
        ("Leave > Sick", (7, 11), "Call in.\n\n```sh\n# a comment\n```"),
        ("Leave > Unwritten", (12, 12), "Unwritten"),
        ("Pay", (15, 15), "Monthly."),
    ]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
async def test_a_table_reads_alike_however_it_was_saved(encoding, ending):
    _, [chunk] = await read(TABLE.replace("\n", ending).encode(encoding), "csv")
    assert (chunk.text, chunk.rows) == (ROWS, (2, 3))


@pytest.mark.parametrize(
    ("table", "text", "rows"),
    [
        ("name;note\nZoë;tea, not coffee\nAnn;Remote", ROWS, (2, 3)),
        ("sep=|\nname|note\nZoë|tea, not coffee\nAnn|Remote", ROWS, (2, 3)),
        ('name\tnote\nZoë\t"tea,\nnot coffee"\n\t\nname\tnote\nAnn\tRemote', ROWS, (2, 5)),
        (f"Staff,\n\n{TABLE}", f"Staff\n{ROWS}", (1, 5)),
        ("Zoë,1.5\nAnn,2", "Zoë; 1.5\nAnn; 2", (1, 2)),
        ("a,b\n1,2,3", "a: 1; b: 2; 3", (2, 2)),
    ],
)
async def test_a_row_carries_its_columns_names_and_its_number_in_a_spreadsheet(table, text, rows):
    _, [chunk] = await read(table, "csv")
    assert (chunk.text, chunk.rows) == (text, rows)


async def test_html_gives_what_a_reader_sees_under_its_headings():
    parsed, chunks = await read(
        "<!doctype html><meta charset=gbk><title>菜单</title><style>p{}</style><nav>Home</nav>"
        "<h1>Menu</h1><p>T<b>ea</b> &amp; cake<script>x()</script> now<p hidden>old</p><ul><li>a<li>b</ul>"
        "<h2>Prices</h2><table><tr><th>Dish<th>Price<tr><td>Hot<br>soup<td>4</table>End".encode("gbk")
    )
    assert parsed.title == "菜单"
    assert [(each.heading, each.text) for each in chunks] == [
        ("Menu", "Tea & cake now\n\na\n\nb"),
        ("Menu > Prices", "Dish: Hot soup; Price: 4\n\nEnd"),
    ]


@pytest.mark.parametrize(
    ("content", "format", "reason"),
    [
        (b"", None, "empty"),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(128)), "text", "not text"),
        ("Привет, дорогие коллеги".encode("cp1251"), "text", "save it as UTF-8"),
        ('a,b\n1,"2\n3,4\n', "csv", "line 2 opens a quote"),
        ("<html>" + "<div>" * 5000 + "deep", None, "cannot be read past line 1"),
    ],
    ids=["empty", "picture", "undeclared encoding", "open quote", "deep"],
)
async def test_text_that_would_be_misread_is_refused_with_the_reason(content, format, reason):
    with pytest.raises(Unreadable, match=reason):
        await read(content, format)


@pytest.mark.slow
async def test_a_pdf_is_cited_by_page_and_says_which_pages_are_scanned():
    parsed, chunks = await read(pdf("Otters hold hands", None, "Badgers dig"), "text")
    assert [(each.page, each.text) for each in chunks] == [(1, "Otters hold hands"), (3, "Badgers dig")]
    assert parsed.note.endswith("left out: 2")


@pytest.mark.slow
async def test_a_word_document_keeps_its_headings_and_tables_in_order():
    def write(document):
        document.add_heading("Pets", 1)
        document.add_paragraph("Dogs are ").add_run("welcome.")
        document.add_heading("Fees", 2)
        for row, texts in zip(document.add_table(2, 3).rows, ("Pet Fee Per", "Cat 5 day"), strict=True):
            for cell, text in zip(row.cells, texts.split(), strict=True):
                cell.text = text

    _, chunks = await read(word(write))
    assert [(each.heading, each.text) for each in chunks] == [
        ("Pets", "Dogs are welcome."),
        ("Pets > Fees", "Pet: Cat; Fee: 5; Per: day"),
    ]


def bomb():
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("word/document.xml", bytes(257 * 1024 * 1024))
    return packed.getvalue()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("make", "format", "reason"),
    [
        (lambda: pdf("Secret", encrypted=True), "pdf", "is encrypted"),
        (lambda: pdf(None, None), "pdf", "is scanned"),
        (lambda: pdf("Cut short")[:60], "pdf", "is corrupt"),
        (lambda: b"only named so", "pdf", "is corrupt"),
        (lambda: word(lambda document: None)[:2000], "docx", "is corrupt"),
        (lambda: b"\xd0\xcf\x11\xe0" + "EncryptedPackage".encode("utf-16-le"), "docx", "is encrypted"),
        (bomb, "docx", "unpacks to 269,484,032 bytes"),
    ],
)
async def test_a_binary_file_that_cannot_be_read_gives_its_reason(make, format, reason):
    with pytest.raises(Unreadable, match=reason):
        await read(make(), format)


async def test_lines_that_go_in_and_out_of_a_quotation_are_read_and_make_no_heading():
    _, chunks = await read("> # a\nb\n" * 5000 + "\n> Said.\n---\nAfter.\n# Next\nText.", "markdown")
    assert {each.heading for each in chunks} == {None, "Next"}
    assert "".join(each.text for each in chunks).count("> # a") == 5000


@pytest.mark.parametrize(
    "page",
    [
        "<html><body>One</body></html><script>unseen</script><p>Kept</p>",
        "<table><tr><th>Name<tr>Kept<td>Ada</table>",
        "<table><tr><th>Name<th>Kept<tr><td>Ada<td></table>",
    ],
)
async def test_html_keeps_text_after_its_end_outside_a_cell_or_over_an_empty_column(page):
    _, [chunk] = await read(page, "html")
    assert "Kept" in chunk.text and "unseen" not in chunk.text


@pytest.mark.slow
async def test_a_word_table_keeps_rows_and_cells_that_a_content_control_wraps():
    def write(document):
        from docx.oxml import OxmlElement

        table = document.add_table(2, 2)
        for cell, text in zip(table._cells, ["Name", "Ada", "Team", "Pay"], strict=True):
            cell.text = text
        for part in (table.cell(0, 1)._tc, table.rows[1]._tr):
            part.addprevious(control := OxmlElement("w:sdt"))
            control.append(content := OxmlElement("w:sdtContent"))
            content.append(part)

    _, [chunk] = await read(word(write))
    assert chunk.text == "Name: Ada\n\nTeam: Pay"
