import dataclasses
import os
import stat

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ferrule
from ferrule.tools.previews import edit_preview
from ferrule.tools.shell.document import Document
from ferrule.tools.shell.edits import Replacement


async def test_ranges_and_slices_are_inclusive_file_lines(shell):
    await shell.write_file("new/a.txt", "one\ntwo\x0c\nthree\nfour")
    match = await shell.read("new/a.txt", lines=(2, 99))
    assert (match.start, match.end, match[3:4].numbered) == (2, 4, "3| three\n4| four")
    with pytest.raises(ValueError, match="has 4 lines"):
        await shell.read("new/a.txt", lines=(5, 6))
    edit = await shell.replace(match[3:3], "THREE")
    assert "-three\n+THREE\n" in edit.diff
    assert (await shell.read("new/a.txt")).text == "one\ntwo\x0c\nTHREE\nfour"


@pytest.mark.parametrize("form", ["by position", "by name", "as JSON"])
async def test_an_approver_sees_the_file_and_new_text_of_a_match_under_those_names(work, form):
    rule = ferrule.Rule(tool="shell_tools.replace", when="args.path.endsWith('.py')", then="ask")
    async with ferrule.Runtime(project=work.parent, policy=[rule]), ferrule.ShellTools(work) as shell:
        await shell.write_file("a.py", "one\n")
        match = await shell.read("a.py")
        given = dataclasses.asdict(match) if form == "as JSON" else match
        args, kwargs = ((), {"match": given, "new": "two"}) if form == "by name" else ((given, "two"), {})
        with pytest.raises(ferrule.Waiting) as waiting:
            await ferrule.run(shell.replace, *args, **kwargs, run_id="edit", wait=False)
        [request] = waiting.value.approvals
        assert [request.arguments[name] for name in ("path", "old", "new")] == [match.path, None, "two"]
        assert "-one\n+two" in edit_preview(request.tool, request.arguments)
        with pytest.raises(ferrule.InvalidCall, match="not both"):
            await ferrule.run(shell.replace, "harmless.txt", new="two", match=match, wait=False)
        await ferrule.approve(request.id)
        await ferrule.run(shell.replace, *args, **kwargs, run_id="edit", wait=False)
    assert (work / "a.py").read_text() == "two\n"


@pytest.mark.parametrize("end", ["\n", "\r\n"])
async def test_r39_a_crlf_file_keeps_its_endings(shell, work, end):
    (work / "a").write_bytes(b"a\r\nb\r\nc\r\n")
    await shell.replace("a", f"a{end}b{end}", f"x{end}y{end}z{end}")
    assert (work / "a").read_bytes() == b"x\r\ny\r\nz\r\nc\r\n"
    await shell.write_file("a", f"q{end}")
    assert (work / "a").read_bytes() == b"q\r\n"
    (work / "a").write_bytes(b"a\r\nb\nc\r\nd\n")
    await shell.replace(await shell.read("a"), f"A{end}b{end}c{end}D")
    assert (work / "a").read_bytes() == b"A\r\nb\nc\r\nD\n"


@pytest.mark.parametrize("mode", [0o755, 0o600])
async def test_r41_edits_keep_the_mode_and_the_link(shell, work, mode):
    (work / "a").write_text("one\n")
    (work / "a").chmod(mode)
    (work / "link").symlink_to("a")
    await shell.replace("link", "one", "two")
    await shell.write_file("link", "three\n")
    assert stat.S_IMODE((work / "a").stat().st_mode) == mode and (work / "a").read_text() == "three\n"
    assert sorted(os.listdir(work)) == ["a", "link"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
async def test_a_file_reads_the_same_however_it_was_saved(shell, work, encoding, end):
    (work / "a").write_bytes(f"café{end}€5{end}".encode(encoding))
    assert (await shell.read("a")).text == "café\n€5\n"
    await shell.replace("a", "é\n€5", "é\n€6\nß")
    assert (work / "a").read_bytes() == f"café{end}€6{end}ß{end}".encode(encoding)


_BYTES = st.lists(st.sampled_from([b"a", b"\n", b"\r\n", b"\r", b"\xff", b"\xc3\xa9", b"\x81"])).map(b"".join)


@given(_BYTES, _BYTES)
@settings(derandomize=True, max_examples=300, deadline=None, database=None)
def test_every_byte_outside_an_edit_is_kept(before, after):
    document = Document.decode("a", before + b"OLD" + after)
    assert Replacement("a", "OLD", "NEW").apply(document).encode() == before + b"NEW" + after


async def test_a_stale_match_is_refused_even_if_a_twin_took_its_place(shell, work):
    (work / "a").write_text("top\npass\npass\n")
    match = await shell.read("a", lines=(3, 3))
    for text in ("top\npass\nelse\n", "new\ntop\npass\npass\n", "top\n"):
        (work / "a").write_text(text)
        with pytest.raises(ValueError, match="stale"):
            await shell.replace(match, "x")
        assert (work / "a").read_text() == text


@pytest.mark.parametrize(
    ("data", "old", "why"),
    [
        (b"aaa", "aa", "more than once"),
        (b"a  b", "a b", "white space"),
        (b"a", "", "empty"),
        (b"a\0", "a", "binary"),
        (b"caf\xe9", "caf", "cp1252"),
    ],
)
async def test_an_edit_that_cannot_be_made_says_why_and_changes_nothing(shell, work, data, old, why):
    (work / "a").write_bytes(data)
    with pytest.raises(ValueError, match=why):
        await shell.replace("a", old, "日本")
    assert (work / "a").read_bytes() == data


async def test_what_is_no_small_text_file_is_refused_at_once(shell, work):
    os.mkfifo(work / "pipe")
    with open(work / "huge", "wb") as file:
        file.truncate(2**30)
    for name, why in (("pipe", "regular"), ("huge", "16 MiB"), (".", "folder"), ("none", "work/none")):
        with pytest.raises((OSError, ValueError), match=why):
            await shell.read(name)


async def test_a_plain_grep_gives_matches_that_can_all_be_replaced(shell, work):
    (work / "sub").mkdir()
    (work / "sub/a:1:b").write_bytes(b"x\r\nhit\r\nhit\r\n")
    (work / "sub/c.py").write_text("hit\n")
    for command, lines in {
        "grep -n hit sub/c.py": [1],
        "grep -n -e 'hit|;' -E sub/*.py 2>/dev/null": [1],
        "egrep -n hit sub/a* sub/c.py | tail -2": [3, 1],
        "grep -rn absent .": [],
        "grep -n hit absent": None,
        "grep -r hit .": None,
        "grep -rnA1 hit .": None,
        "grep -rno hit .": None,
        "grep -rn hit . | sort": None,
        "grep -rn hit .; true": None,
    }.items():
        matches = (await shell.run(command)).matches
        assert (matches and [match.start for match in matches]) == lines, command
    for match in (await shell.run("cd sub && grep -rn hit .")).matches:
        await shell.replace(match, "miss")
    assert (work / "sub/a:1:b").read_bytes() == b"x\r\nmiss\r\nmiss\r\n"


async def test_a_preview_is_the_diff_that_the_edit_makes(shell, work):
    await shell.write_file("a", "".join(f"line {n}\n" for n in range(1, 30)))
    arguments = {"path": "a", "old": "line 20\n", "new": "twenty\n"}
    by_match = {"path": vars(await shell.read("a", (20, 20))), "old": "twenty", "new": None, "match": None}
    preview = edit_preview("shell_tools.replace", arguments, work)
    assert edit_preview("shell_tools.replace", by_match).split("@@")[1:] == preview.split("@@")[1:]
    assert "@@ -17,7 +17,7 @@" in preview and preview == (await shell.replace(**arguments)).diff
    assert edit_preview("shell_tools.replace", arguments, work) is None
    assert edit_preview("other.replace", {"path": 3}) is None
