import subprocess
import sys
from pathlib import Path

CODER = Path(__file__).parents[2] / "examples" / "coder"


def test_the_coder_mends_a_copy_and_says_that_its_model_is_scripted(tmp_path):
    def python(*args, cwd):
        return subprocess.run([sys.executable, "-B", *args], cwd=cwd, capture_output=True, text=True)

    done = python(CODER / "main.py", cwd=tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "scripted model" in done.stderr and "own code" not in done.stderr
    assert "Make test_median_of_an_even_count pass" in done.stdout and "1 of 1 todos done" in done.stdout
    assert "+    if len(ordered) % 2 == 0:" in done.stdout and "Ran 3 tests" in done.stdout
    assert "FAILED (failures=1)" in python("-m", "unittest", cwd=CODER / "sample").stderr
