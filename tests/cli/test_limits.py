import io
import sys

import pytest

from ferrule import FerruleError
from ferrule.cli import arguments, companions, mining, steps


@pytest.mark.parametrize("source", ["file", "stdin"])
def test_json_is_read_up_to_its_limit(source, tmp_path, monkeypatch):
    def read(size):
        data = b'{"a": "' + b"x" * (size - 9) + b'"}'
        (tmp_path / "a.json").write_bytes(data)
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
        return arguments.read_arguments("-" if source == "stdin" else f"@{tmp_path}/a.json")

    assert len(read(arguments.MAX_BYTES)["a"]) == arguments.MAX_BYTES - 9
    with pytest.raises(FerruleError, match="limit of 16,777,216 bytes"):
        read(arguments.MAX_BYTES + 1)


@pytest.mark.parametrize(
    ("read", "limit"),
    [
        (lambda path: companions._text(None, path), companions.MAX_INSTRUCTIONS_BYTES),
        (mining._read, mining.MAX_FILE_BYTES),
    ],
)
def test_a_text_file_is_read_up_to_its_limit(read, limit, tmp_path):
    (path := tmp_path / "a.md").write_text("x" * limit)
    assert len(read(path)) == limit
    path.write_text("x" * (limit + 1))
    with pytest.raises(FerruleError, match=f"limit of {limit:,} bytes"):
        read(path)


@pytest.mark.parametrize("over", [0, 1])
def test_a_step_is_shortened_only_beyond_its_limits(over):
    text = "\n".join(["x" * (steps.MAX_WIDTH + over)] * (steps.MAX_LINES + over))
    shown = [line[1][0] for line in steps._block(text, "", "", steps.MAX_LINES)]
    assert shown == ["x" * steps.MAX_WIDTH + "…" * over] * steps.MAX_LINES + ["… 1 more lines"] * over


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "limit"), [("runs --limit", 100_000), ("approvals --limit", 100_000), ("stats --steps", 10**6)]
)
def test_a_page_may_be_as_large_as_its_limit(cli, line, limit):
    assert cli.json(*line.split(), limit) == []
    assert str(limit) in cli.json(*line.split(), limit + 1, status=2)["error"].replace(",", "")


@pytest.mark.slow
def test_a_long_signature_does_not_widen_the_table(cli):
    listing = cli("tools").out
    assert "memory.query(scope, query, top_k, …)" in listing
    assert listing.index("EFFECT") <= 42
