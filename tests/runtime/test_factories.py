import json
import sys

import pytest

from ferrule import ConfigError
from ferrule.runtime.factories import Reference, build, load_entry, load_target, reference_to

CODE = """\
class Desk:
    def help(self): return 1
    async def handle(self) -> str:
        "Handle it."
        ...

def failing():
    raise OSError("no database")
"""


@pytest.fixture(autouse=True)
def _forget_imports(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    for name, module in list(sys.modules.items()):
        if str(tmp_path) in str(vars(module).get("__file__") if module else ""):
            del sys.modules[name]


def test_a_file_and_its_module_give_one_class_that_a_reference_finds_again(tmp_path):
    (tmp_path / "front_desk.py").write_text(CODE)
    desk, method = load_target("front_desk.py:Desk.help", tmp_path)
    assert (desk, method) == load_target("front_desk:Desk.help", tmp_path)
    reference = Reference.loads(reference_to(desk, method, tmp_path).dumps())
    assert (reference.file, reference.method, reference.load(tmp_path)) == ("front_desk.py", "help", desk)


def test_a_file_in_a_package_can_import_its_neighbours(tmp_path):
    (package := tmp_path / "office").mkdir()
    for name, code in {"__init__": "", "base": CODE, "entry": "from .base import Desk"}.items():
        (package / f"{name}.py").write_text(code)
    assert load_target("office/entry.py:Desk", tmp_path)[0].__module__ == "office.base"


def test_a_file_named_like_a_loaded_module_does_not_replace_it(tmp_path):
    (tmp_path / "json.py").write_text(CODE)
    assert build(load_target("json.py:Desk", tmp_path)[0]).help() == 1
    assert sys.modules["json"] is json


def test_what_cannot_be_imported_has_no_reference(tmp_path):
    class Local: ...

    assert reference_to(Local, "go", tmp_path) is reference_to(lambda: 1, "go", tmp_path) is None


@pytest.mark.parametrize(
    ("target", "code", "message"),
    [
        ("front_desk.py", CODE, "must be written as FILE.py:Class.method"),
        ("front_dsk.py:Desk.help", CODE, "did you mean front_desk.py"),
        ("front_desk.py:Dsk.help", CODE, "did you mean Desk"),
        ("front_desk.py:Desk", CODE, "as in front_desk.py:Desk.handle"),
        ("front_desk.py:Desk.help", "\ndef (", "front_desk.py:2: SyntaxError"),
        ("front_desk.py:Desk.help", "import json\njson.loads('{')", "front_desk.py:2: JSONDecodeError"),
        ("front_desk.py:Desk.help", "raise SystemExit(0)", "front_desk.py:1: SystemExit"),
        ("no_such_module:Desk.help", "", "cannot import no_such_module"),
    ],
)
def test_a_target_that_cannot_be_loaded_says_why(tmp_path, target, code, message):
    (tmp_path / "front_desk.py").write_text(code)
    with pytest.raises(ConfigError, match=message):
        load_entry(target, tmp_path)


def test_a_factory_that_fails_is_named_by_its_own_line(tmp_path):
    (tmp_path / "front_desk.py").write_text(CODE)
    with pytest.raises(ConfigError, match=r"cannot build failing: .*front_desk.py:8: OSError: no database"):
        build(load_target("front_desk.py:failing", tmp_path)[0])
    with pytest.raises(ConfigError, match="returned None"):
        build(lambda: None)
