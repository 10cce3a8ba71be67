"""Replaying a daemon's recording, on the real engine or on one with a planted bug."""
import subprocess

from project import BUILD, ROOT
from search.changed_engine import build_engine, link


def replay(path, *flags, build=BUILD, program=None):
    return subprocess.run([program or build / "sim" / "ibway-sim", "replay", path, *flags],
                          capture_output=True, text=True)


def assert_a_planted_bug_shows(path, folder):
    """The bug lets a port that has gone down keep its queue pair."""
    source = ROOT / "engine" / "resolver" / "port.c"
    line = "        endpoint_close(endpoint_at(port, i));\n"
    assert source.read_text().count(line) == 1
    assert build_engine(source, source.read_text().replace(line, ""), folder)
    result = replay(path, program=link("sim/ibway-sim", folder))
    assert result.returncode == 1, result.stdout + result.stderr
    assert "event:    port" in result.stdout and "recorded: close-qp" in result.stdout
