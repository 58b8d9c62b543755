"""An answer's limits, just under and just over."""

import json
from types import SimpleNamespace

from ferrule import Image
from ferrule.runtime.code_mode.executed import answer_for


def answer(value=None, media=(), attached=()):
    return answer_for(SimpleNamespace(value=json.dumps(value), text="", media=media, attached=attached))


def test_the_length_of_a_result():
    under, over = answer("x" * 50_000), answer("x" * 50_001)
    assert (under.result, under.output) == ("x" * 50_000, "")
    assert "left out" in over.result and "50,001 characters" in over.output


def test_the_media_that_is_shown_and_returned():
    images = tuple(Image("image/png", bytes([number])) for number in range(21))
    assert [answer(None, images[:5], images[5:end]).media for end in (20, 21)] == [images[:20]] * 2
