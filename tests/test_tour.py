import sys
from pathlib import Path

import pytest

from tests.support.chromium import needs_chromium
from tests.support.tour import take_the_tour


@pytest.mark.slow
@pytest.mark.timeout(300)
@needs_chromium
def test_the_tour_goes_as_its_page_says(tmp_path):
    take_the_tour(tmp_path, Path(sys.executable).parent)
