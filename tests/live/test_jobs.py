"""`ibway-sim with`, the remote shell, captures, and the files of a very large fabric."""
import json
import os
import pathlib
import signal
import subprocess

import pytest

from harness import PATIENCE, require_user_namespaces, wait_until
from project import BUILD, SANITIZED

SIM = BUILD / "sim" / "ibway-sim"


@pytest.fixture
def job(tmp_path):
    """job(*arguments) starts `ibway-sim with`, which must leave no temporary file behind."""
    require_user_namespaces()
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    yield lambda *arguments, sim=SIM: subprocess.Popen(
        [sim, "with", *arguments], cwd=tmp_path, env={**os.environ, "TMPDIR": str(scratch)},
        stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    assert list(scratch.iterdir()) == []


def finish(process, given=""):
    output, errors = process.communicate(given, timeout=PATIENCE)
    return process.returncode, output, errors


def exists(pid):
    return pathlib.Path("/proc", str(pid)).exists()


def test_with_gives_the_commands_streams_and_status(job):
    script = "uname -n; cat; echo complaint >&2; exit 7"
    assert finish(job("--", "sh", "-c", script), "typed\n") == (7, "node1\ntyped\n", "complaint\n")


def test_with_ends_the_daemons_and_whatever_the_command_left(job):
    script = f"""{SIM} do show all | tr -d '\\n'; echo
        setsid /run/ibway-rsh node3 'sleep 600 & echo $! >deep; wait' & echo $!
        until [ -s deep ]; do sleep 0.01; done; cat deep"""
    status, output, errors = finish(job("--hosts", "3", "--", "sh", "-c", script,
                                        sim=SANITIZED / "sim" / "ibway-sim"))
    assert (status, errors) == (0, "")
    shown, *left = output.splitlines()
    daemons = [host["daemon"]["pid"] for host in json.loads(shown)["hosts"].values()]
    assert (len(daemons), len(left)) == (3, 2)
    assert not any(exists(pid) for pid in daemons + left)


def test_with_passes_a_signal_on_and_still_cleans_up(job):
    process = job("--", "sh", "-c", "echo begun; exec sleep 600")
    assert process.stdout.readline() == "begun\n"
    process.terminate()
    assert finish(process)[0] == 128 + signal.SIGTERM


def test_with_keeps_a_folder_that_was_named(job, tmp_path):
    (tmp_path / "lab.scn").write_text("fabric fat-tree hosts=5\n")
    assert finish(job("lab.scn", "--dir", "kept", "--on", "node5", "--", "uname", "-n"))[:2] \
        == (0, "node5\n")
    assert (tmp_path / "kept" / "node5" / "ibwayd.log").exists()


@pytest.mark.parametrize("arguments, status, cause", [
    (["missing.scn", "--", "true"], 2, "missing.scn:1: "),
    (["--on", "node9", "--", "true"], 2, "no host 'node9'"),
    (["--hosts", "0", "--", "true"], 2, "--hosts"),
    (["true"], 2, "then -- and a command"),
    (["--", "no-such-program"], 1, "cannot run no-such-program")])
def test_with_names_what_is_wrong(job, arguments, status, cause):
    result = finish(job(*arguments))
    assert result[0] == status and cause in result[2]


@pytest.mark.parametrize("flags", [[], ["-x", "-o", "BatchMode=yes", "-lroot"]])
def test_the_remote_shell_joins_its_words_as_ssh_does(live, flags):
    fabric = live(start="none")
    result = fabric.run("node1", "/run/ibway-rsh", *flags, "node2", "-n", "uname", "-n;", "exit 3",
                        check=False)
    assert (result.returncode, result.stdout) == (3, "node2\n")
    outside = subprocess.run([SIM, "rsh", "--dir", fabric.dir, *flags, "node4"], input="uname -n",
                             capture_output=True, text=True, timeout=PATIENCE)
    assert outside.stdout == "node4\n"


def test_mpirun_starts_a_rank_on_each_host(job):
    status, output, errors = finish(job("--", "mpirun", "-H", "node1,node2", "uname", "-n"))
    assert (status, sorted(output.split())) == (0, ["node1", "node2"]), errors


def test_a_host_named_localhost_does_not_take_that_name_on_other_hosts(job, tmp_path):
    (tmp_path / "site.conf").write_text("SwitchName=leaf Nodes=first,localhost\n")
    status, output, errors = finish(job("--fabric", "site.conf", "--start", "none", "--on", "first",
                                        "--", "grep", "-w", "localhost", "/etc/hosts"))
    assert (status, output) == (0, "127.0.0.1 localhost\n::1 ip6-localhost\n"), errors


def test_a_capture_can_be_read_while_the_fabric_runs(live, tmp_path):
    capture = tmp_path / "live.pcap"
    fabric = live(flags=["--pcap", capture])
    fabric.resolve("node1", "node2")

    def paths():
        return subprocess.run(["tshark", "-r", capture, "-Y", "infiniband.mad.method == 0x81",
                               "-T", "fields", "-e", "infiniband.pathrecord.dlid"],
                              capture_output=True, text=True, timeout=PATIENCE).stdout.split()
    assert fabric.lid("node2") in [int(lid, 0) for lid in wait_until(paths)]


def test_a_capture_never_replaces_the_scenario(job, tmp_path):
    (tmp_path / "lab").write_text("fabric fat-tree hosts=2\n")
    status, _, errors = finish(job("lab", "--pcap", "lab", "--", "true"))
    assert status == 2 and "is an input" in errors
    assert (tmp_path / "lab").read_text() == "fabric fat-tree hosts=2\n"


def test_a_whole_subnet_writes_a_hosts_files_at_its_first_use(live):
    fabric = live("fabric fat-tree hosts=46000\nset retries 5", start="node2")
    fabric.do("all set timeout 3000", "node45000 address add 10.1.2.3")
    assert [path.name for path in fabric.dir.glob("node*")] == ["node2"]

    fabric.run("node45000", "true")
    assert "10.1.2.3" in fabric.address_file("node45000").read_text()
    for host in ("node2", "node45000"):
        assert fabric.options_file(host).read_text().endswith("retries 5\ntimeout 3000\n")
