"""The `live` fixture, which starts fabrics and cleans up after them."""
import contextlib
import itertools
import pathlib
import sys

import pytest

sys.path.insert(0, str(pathlib.Path(__file__).parent))
pytest.register_assert_rewrite("harness", "acm_client")


@pytest.fixture
def live(tmp_path):
    """live(header, start=None, build=BUILD) is a ready harness.Fabric."""
    from harness import Fabric

    numbers = itertools.count(1)
    with contextlib.ExitStack() as stack:
        def start(header="fabric fat-tree hosts=4", **settings):
            folder = tmp_path / f"fabric{next(numbers)}"
            return stack.enter_context(Fabric(folder, header, **settings))
        yield start
