import ast
import gc

from ferrule.core.syntax import parse


def test_a_parse_survives_another_in_the_middle_of_it():
    """A collection can run other code, and so switch threads, while the tree is being built."""
    source, intrusions = "x = [[[1, 2], [3]], f(a, b=(c, d))]\n" * 2000, []

    def intrude(phase, _):
        if phase == "start" and not intrusions:
            intrusions.append(ast.parse("y = 1"))

    gc.collect()
    gc.callbacks.append(intrude)
    try:
        assert len(parse(source).body) == 2000
    finally:
        gc.callbacks.remove(intrude)
