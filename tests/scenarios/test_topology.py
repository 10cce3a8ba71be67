"""`ibway-sim topology`, and what every command shares: help, hints and exit statuses."""
import json
import subprocess

import pytest

from project import BUILD

SITE = 'Switch 4 "S"\n[1] "A"[1]\n[2] "A"[2]\nHca 2 "A"\n[1] "S"[1]\n[2] "S"[2]\n'


def sim(*arguments, **settings):
    return subprocess.run([BUILD / "sim" / "ibway-sim", *arguments], capture_output=True,
                          text=True, timeout=60, **settings)


def test_a_topology_is_counted_from_a_pipe():
    assert json.loads(sim("topology", "/dev/stdin", "--json", input=SITE).stdout) == {
        "switches": 1, "adapters": 1, "adapter_ports": 2, "hosts": 1, "reassigned_lids": 3}
    assert "00100002  4xSDR" in sim("topology", "--ports", "/dev/stdin", input=SITE).stdout


def test_a_bad_topology_is_blamed_by_its_own_name_and_line(tmp_path):
    (tmp_path / "sites").mkdir()
    (tmp_path / "sites" / "cut.net").write_text(SITE[:-11])
    (tmp_path / "sites" / "run.scn").write_text("seed 2\nfabric file cut.net\n")
    for command in (["topology", "sites/cut.net"], ["run", "sites/run.scn"]):
        result = sim(*command, cwd=tmp_path)
        assert (result.returncode, result.stdout) == (2, "")
        assert result.stderr.startswith("sites/cut.net:3: dangling link")


@pytest.mark.parametrize("command, limit", [("topology", 256), ("run", 64)])
def test_a_file_past_the_limit_is_refused_unread(tmp_path, command, limit):
    with open(tmp_path / "huge", "wb") as file:
        file.truncate((limit << 20) + 1)
    result = sim(command, "huge", cwd=tmp_path)
    assert result.returncode == 2
    assert result.stderr == f"huge:1: the file is larger than the limit of {limit} MiB\n"


@pytest.mark.parametrize("arguments, status, words", [
    (["--help"], 0, "topology  Read a topology"),
    (["--version"], 0, "ibway-sim 0."),
    (["topology", "--help"], 0, "--json"),
    ([], 2, "Usage: ibway-sim COMMAND"),
    (["topolgy"], 2, "did you mean 'topology'?"),
    (["topology", "--jsno", "x"], 2, "did you mean '--json'?"),
    (["topology"], 2, "name one file"),
    (["topology", "absent"], 2, "absent:1: cannot open the file"),
    (["topology", "."], 2, ".:1: cannot read the file"),
])
def test_usage(arguments, status, words):
    result = sim(*arguments)
    assert result.returncode == status
    assert words in (result.stderr if status else result.stdout)
