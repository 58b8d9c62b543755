import pytest

from ferrule import ConfigError
from ferrule.skills.python_files import skill_class_in


def test_a_script_that_exits_is_a_bad_skill_and_does_not_end_the_process(tmp_path):
    (file := tmp_path / "script.py").write_text("import sys\nsys.exit('usage: script FILE')")
    with pytest.raises(ConfigError, match="cannot be loaded"):
        skill_class_in(file)
