import copy

import pytest

from ferrule.gate.images import BoundedValues, change_between, changed, image_of


@pytest.mark.parametrize("start", [{}, {"a": [1]}, {1: 2}])
@pytest.mark.parametrize("update", [{"b": 2}, {"b": (2,), "c": {}}, {"a": [1, 2], "b": 2}, {3: 4}, {"$": 1}])
def test_a_change_to_a_dict_can_be_made_again(start, update):
    values, field = BoundedValues(None, None), copy.deepcopy(start)
    before = image_of(field, values)
    field.update(update)
    change = change_between(before, image_of(field, values), values)
    again = changed(copy.deepcopy(start), change, values, shared=False)
    assert list(again.items()) == list(field.items())
