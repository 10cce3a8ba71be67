"""`ibway-sim live`, `exec` and `do`, and the hosts that they make."""
import json
import os
import pathlib
import re
import signal
import subprocess
import sys

import pytest

from harness import Fabric, ipv4, ipv6, wait_until
from project import BUILD, SANITIZED

SIM = BUILD / "sim" / "ibway-sim"
SOURCE_FOR = """import socket, sys
for target in sys.argv[1:]:
    probe = socket.socket(socket.AF_INET6 if ":" in target else socket.AF_INET, socket.SOCK_DGRAM)
    print(probe.getsockname()[0] if probe.connect_ex((target, 9)) == 0 else "none")"""


@pytest.fixture(scope="module")
def fabric(tmp_path_factory):
    folder = tmp_path_factory.mktemp("commands") / ("a long name " * 15) / "fabric"
    with Fabric(folder, "fabric fat-tree hosts=300 ports=2\nset retries 5 on node2",
                build=SANITIZED) as started:
        yield started


def sim(*arguments):
    return subprocess.run([SIM, *arguments], capture_output=True, text=True, timeout=120)


def sources(fabric, host, *targets):
    """Connecting a UDP socket consults the routing table, and sends nothing."""
    return fabric.run(host, sys.executable, "-c", SOURCE_FOR, *targets).stdout.split()


def is_running(pid):
    try:
        return " Z " not in pathlib.Path(f"/proc/{pid}/stat").read_text()
    except OSError:
        return False


def test_a_program_becomes_the_host_with_the_same_pid_and_folder(fabric, tmp_path):
    program = fabric.spawn("node7", "sh", "-c", "echo $$ $(uname -n) $(pwd -P); exit 3",
                           cwd=tmp_path)
    assert program.wait(60) == 3
    assert program.output().split() == [str(program.pid), "node7", str(tmp_path.resolve())]


def test_programs_of_a_host_share_its_namespaces_and_its_run(fabric):
    def namespaces(host):
        links = [f"/proc/self/ns/{kind}" for kind in ("mnt", "net", "uts")]
        return set(fabric.run(host, "readlink", *links).stdout.split())
    assert namespaces("node1") == namespaces("node1")
    assert not namespaces("node1") & namespaces("node2")
    fabric.run("node1", "touch", "/run/mark")
    assert (fabric.run_dir("node1") / "mark").exists()
    assert fabric.run("node2", "test", "-e", "/run/mark", check=False).returncode == 1


def test_exec_works_from_another_host(fabric):
    assert fabric.run("node1", *fabric.command("node2", "uname", "-n")).stdout == "node2\n"


def test_routes_choose_the_hosts_own_address(fabric):
    assert sources(fabric, "node257", ipv4(2), "198.19.255.1", ipv6(2), "10.9.9.9") \
        == ["198.18.1.1", "198.18.1.1", "2001:db8::101", "none"]


def test_address_statements_change_the_file_and_the_interface(fabric):
    with open(fabric.address_file("node5"), "a") as file:
        file.write("mine mlx5_0 1 default")
    assert sources(fabric, "node4", "10.1.2.3") == ["none"]
    fabric.do("node5 address add 10.1.2.3", f"node5 address remove {ipv4(5)}")
    listed = fabric.address_file("node5").read_text().split()
    assert "10.1.2.3" in listed and "mine" in listed and ipv4(5) not in listed
    assert sources(fabric, "node4", "10.1.2.3") == [ipv4(4)]
    assert sources(fabric, "node5", ipv4(4)) == ["10.1.2.3"]

    fabric.do("node6 address add 10.1.2.3", f"node5 address add {ipv4(5)}")
    assert "10.1.2.3" not in fabric.address_file("node5").read_text()
    assert sources(fabric, "node5", ipv4(4), "10.1.2.3") == [ipv4(5), ipv4(5)]


def test_every_host_has_its_files_and_a_large_fabric_has_no_daemons(fabric):
    lines = fabric.address_file("node300").read_text().splitlines()
    assert {line.split()[0] for line in lines[1:]} \
        == {"node300", "node300-1", "node300-2", ipv4(300), ipv6(300)}
    assert "retries 5" in fabric.options_file("node2").read_text()
    assert "retries" not in fabric.options_file("node3").read_text()
    assert all(host["daemon"] is None for host in fabric.show("all")["hosts"].values())


def test_ibv_devinfo_shows_the_hosts_ports(fabric):
    shown = fabric.run("node9", "ibv_devinfo", "-v").stdout
    ports = fabric.host("node9")["ports"]
    assert re.findall(r"port_lid:\s+(\d+)", shown) == [str(port["lid"]) for port in ports]
    assert shown.count("PORT_ACTIVE (4)") == 2 and "mlx5_0" in shown and "50.0 Gbps" in shown


@pytest.mark.parametrize("hosts, flags", [((10, 11), []), ((12, 13), ["-e", "-g", "0"])])
def test_ibv_ud_pingpong_runs_between_two_hosts(fabric, hosts, flags):
    server_host, client_host = (f"node{number}" for number in hosts)
    command = ["ibv_ud_pingpong", "-c", "-n", "100", *flags]
    server = fabric.spawn(server_host, *command)
    wait_until(lambda: ":4853 " in fabric.run(server_host, "cat", "/proc/net/tcp",
                                              "/proc/net/tcp6").stdout, "port 18515")
    assert "100 iters" in fabric.run(client_host, *command, server_host).stdout
    assert server.wait(60) == 0 and "invalid data" not in server.output()


def test_a_device_vanishes_and_returns(fabric):
    fabric.do("node14 device remove mlx5_0")
    assert "mlx5_0" not in fabric.run("node14", "ibv_devices").stdout
    fabric.do("node14 device add")
    assert "PORT_ACTIVE" in fabric.run("node14", "ibv_devinfo").stdout


@pytest.mark.parametrize("statement, status, cause", [
    ("node1 port dwon", 2, "down"),
    ("node999 port down", 2, "node999"),
    ("", 2, "statement"),
    ("node1 resolve node2 as x", 2, "ibway-sim run"),
    ("node1 device remove mlx9", 2, "no device 'mlx9'"),
    ("node1 device", 2, "add|remove"),
    ("node1 devcie add", 2, "did you mean 'device'"),
    ("shwo", 2, "did you mean 'show'"),
    ("+1s sa down", 2, "without its time"),
    ("show nod1", 2, "node1"),
    ("node1 daemon stop", 1, "no daemon")])
def test_a_bad_statement_names_its_cause(fabric, statement, status, cause):
    result = fabric.attempt(statement)
    assert result.returncode == status and cause in result.stderr


def test_a_lid_in_use_is_bad_input(fabric):
    before = fabric.lid("node1")
    assert fabric.attempt(f"node1 lid {fabric.lid('node2')}").returncode == 2
    assert fabric.lid("node1") == before


def test_bad_usage(fabric, tmp_path):
    scenario = fabric.dir / "fabric.scn"
    for arguments, status, cause in [
            (["exec", "--dir", fabric.dir, "nod1", "--", "true"], 2, "did you mean 'node1'"),
            (["exec", "--dir", fabric.dir, "node1", "--"], 2, "command"),
            (["exec", "--dir", fabric.dir, "node1", "--", "/no/such"], 1, "cannot run /no/such"),
            (["exec", "--dir", tmp_path, "node1", "--", "true"], 1, "no fabric is running"),
            (["do", "--dir", tmp_path / "absent", "sa down"], 1, "no fabric is running"),
            (["do", "sa down"], 2, "--dir"),
            (["live", scenario, "--dir", fabric.dir], 1, "already running"),
            (["live", scenario, "--dir", tmp_path, "--start", "node301"], 2, "node301"),
            (["live", tmp_path / "absent.scn", "--dir", tmp_path], 2, "absent.scn")]:
        result = sim(*arguments)
        assert (result.returncode, cause in result.stderr) == (status, True), result
    assert json.loads(fabric.do("show"))["sa"]["up"]


def test_forbidden_user_namespaces_are_named(tmp_path):
    wrapper = tmp_path / "confined-sim"
    wrapper.write_text('#!/bin/sh\nexec unshare -Ur sh -c \'echo 0 >/proc/sys/user/'
                       f'max_user_namespaces && exec "$0" "$@"\' "{SIM}" "$@"\n')
    wrapper.chmod(0o755)
    with Fabric(tmp_path / "f", "fabric fat-tree hosts=2", "none", sim=wrapper) as fabric:
        result = fabric.run("node1", "true", check=False)
        assert result.returncode == 1 and "user namespaces are forbidden" in result.stderr


def test_timed_lines_are_left_out_with_a_word(live):
    fabric = live("fabric fat-tree hosts=2\n1s node1 port down", start="none")
    assert "timed line" in fabric.server.output()


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_no_daemon_outlives_the_fabric_and_its_folder_can_be_used_again(tmp_path, how):
    first = Fabric(tmp_path, "fabric fat-tree hosts=3")
    try:
        pids = [host["daemon"]["pid"] for host in first.show("all")["hosts"].values()]
        assert all(map(is_running, pids))
        first.do("node1 daemon pause 1h")
    finally:
        status = first.server.stop(how)
    assert status == (0 if how == signal.SIGTERM else -how)
    wait_until(lambda: not any(map(is_running, pids)), patience=0 if status == 0 else 60)
    with Fabric(tmp_path, "fabric fat-tree hosts=3") as second:
        assert second.resolve("node1", "node2").path.dlid == second.lid("node2")


def test_a_daemon_that_cannot_start_is_reported_with_its_reason(live):
    fabric = live(start="node1")
    fabric.add_options("node1", "sa_depth soon")
    result = fabric.attempt("node1 daemon restart")
    assert result.returncode == 1 and "ibwayd on node1 exited with status 2" in result.stderr


def test_a_crash_is_reported(live):
    fabric = live(start="node1")
    fabric.expect_crashes = True
    os.kill(fabric.host("node1")["daemon"]["pid"], signal.SIGKILL)
    wait_until(lambda: "ibwayd on node1 was killed by signal 9" in fabric.server.output())
    assert fabric.host("node1")["daemon"] == {"state": "stopped", "pid": 0, "crashes": 1}
