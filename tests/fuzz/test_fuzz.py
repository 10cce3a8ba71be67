"""Runs each libFuzzer target briefly, from its seeds. FUZZ_SECONDS=N runs it for longer."""
import os
import subprocess

import pytest

from project import ROOT, SANITIZED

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
