"""Makes the modules here, and the live fabric's harness, importable."""
import contextlib
import functools
import pathlib
import sys

import pytest

HERE = pathlib.Path(__file__).parent
sys.path[:0] = [str(HERE), str(HERE.parent / "live")]


@pytest.fixture
def both(tmp_path):
    """both(subnet) is compare(guid, mad), which returns the answer that the two SAs agree on."""
    from comparison import agreed_answer
    from subnet import Model, OpenSM

    with contextlib.ExitStack() as stack:
        def start(subnet):
            real = stack.enter_context(contextlib.closing(OpenSM(tmp_path, subnet)))
            model = stack.enter_context(contextlib.closing(Model(tmp_path, subnet)))
            return functools.partial(agreed_answer, real, model)
        yield start
