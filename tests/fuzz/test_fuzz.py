"""Runs each libFuzzer target briefly, from its seeds. FUZZ_SECONDS=N runs it for longer."""
import json
import os
import subprocess

import pytest

from project import ROOT, SANITIZED
from replaying import replay

TARGETS = sorted(path.stem for path in (ROOT / "tests" / "fuzz").glob("*.c"))


@pytest.mark.parametrize("name", TARGETS)
def test_target_survives(name, tmp_path):
    seeds = ROOT / "tests" / "fuzz" / "corpus" / name
    result = subprocess.run(
        [SANITIZED / "tests" / "fuzz" / f"fuzz-{name}", "-seed=1", "-timeout=60",
         f"-max_total_time={os.environ.get('FUZZ_SECONDS', 3)}",
         f"-artifact_prefix={SANITIZED}/{name}-", tmp_path, *([seeds] if seeds.exists() else [])],
        capture_output=True, text=True, errors="replace")
    assert result.returncode == 0, result.stderr[-6000:]
    assert "DONE" in result.stderr


@pytest.mark.parametrize("name", ["lookups", "port-flap"])
def test_seed_recording_is_still_read(name):
    """No mutation finds a valid header, so the target tests nothing once its seeds are refused."""
    result = replay(ROOT / "tests" / "fuzz" / "corpus" / "recording" / name, "--json")
    assert result.returncode in (0, 1) and json.loads(result.stdout)["events"] > 10, result.stderr
