"""Where the suites find the source, the builds and the optional reference data."""
import os
import pathlib

import pytest

ROOT = pathlib.Path(__file__).resolve().parent.parent
BUILD = ROOT / "build" / "gcc"
SANITIZED = ROOT / "build" / "sanitized"
CAPTURES = ROOT / "tests" / "captures"
PEERS = ROOT / "build" / "peers"


def reference(name):
    """A path under ../shared/data; skips the test where that folder is absent."""
    path = ROOT.parent / "shared" / "data" / name
    if not path.exists():
        pytest.skip(f"the reference file {name} is not beside the checkout")
    return path


def cannot_run(reason):
    """Skips for something that this machine lacks. In CI that is a failure."""
    if os.environ.get("CI"):
        pytest.fail(f"cannot run: {reason}")
    pytest.skip(reason)
