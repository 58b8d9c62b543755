import codecs
import copy
import json

import pytest

from ferrule import ConfigError, InvalidCall
from ferrule.cli.arguments import read_arguments, read_json


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("{'a': 1}", "straight double quotes"),
        ("{a: 1}", "straight double quotes"),
        ('{"a": 1', "not JSON: .* at column 8"),
        ('{\n"a": }', "line 2, column 6"),
        ("", "not JSON"),
        ("[1]", "must be a JSON object"),
        ('{"a": NaN}', "JSON has no NaN"),
        ('{"amount": 1, "amount": 900}', "amount is given twice"),
        ("[" * 100_000, "nested too deeply"),
        ('{"a": ' + "9" * 5000 + "}", "4300 digits"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_json_is_refused_with_its_cause(given, message):
    with pytest.raises(InvalidCall, match=message):
        read_arguments(given)


def test_an_error_does_not_repeat_what_may_be_a_secret():
    with pytest.raises(InvalidCall) as caught:
        read_arguments('{"key": hunter2}')
    assert "hunter2" not in str(caught.value)


def test_a_number_is_a_float_that_remembers_its_digits():
    number = copy.deepcopy(read_arguments('{"n": 80.10}'))["n"]
    assert (number, str(number), json.dumps(number)) == (80.1, "80.10", "80.1")


def test_a_file_is_read_as_windows_saves_it(tmp_path):
    (tmp_path / "a.json").write_bytes(codecs.BOM_UTF16_LE + '{"a":\r\n"é"}'.encode("utf-16-le"))
    assert read_arguments(f"@{tmp_path}/a.json") == {"a": "é"}
    with pytest.raises(ConfigError, match="cannot read"):
        read_arguments(f"@{tmp_path}/b.json")


def test_a_result_that_is_bare_text_is_shown_its_quotes():
    with pytest.raises(InvalidCall, match="both kinds of quotes"):
        read_json("paid", "--done")
