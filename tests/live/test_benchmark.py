"""The benchmark runs to its end. Its figures are not judged here."""
import os
import re
import subprocess
import sys

from harness import peer, require_user_namespaces
from project import BUILD, ROOT


def test_a_small_benchmark_prints_every_table():
    require_user_namespaces()
    peer("usr/sbin/ibacm")
    output = subprocess.run(
        [sys.executable, ROOT / "tests" / "bench" / "beside_ibacm.py", "--rounds", "1",
         "--destinations", "1000", "--hosts", "3", "--scale", "0.02", "--build", BUILD],
        stdout=subprocess.PIPE, text=True, check=True,
        env={**os.environ, "PYTHONPATH": f"{ROOT}/tests:{ROOT}/tests/live"}).stdout
    assert output.count("\n1 of 1000 ") == 2 and "1,000 cached destinations" in output
    assert re.search(r"^SA path queries +6 +6 ", output, re.MULTILINE), output
    assert "with its writer" in output and "\nrecord start " in output
    assert "They are all replaced" in output and ("QUERY_SA" in output) == (os.geteuid() == 0)
