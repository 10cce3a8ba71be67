"""libibway-connect on InfiniBand, where its paths come from ibwayd and its messages go by LID."""
import os
import subprocess
import sys

import pytest

from harness import ipv4, ipv6, wait_until
from project import BUILD, ROOT

PROBE = BUILD / "tests" / "live" / "locate-probe"
PING = BUILD / "hw" / "connect" / "ibway-ping"


def serve(fabric, probe=PROBE, *settings):
    """The server's address, and what a client should print."""
    server = fabric.spawn("node2", "env", *settings, probe)
    wait_until(lambda: "\n" in server.output(), "the server's address")
    address, qpn = server.output().split()
    return address, f"qpn {qpn} at lid {fabric.lid('node2')}\n"


def ask(client):
    before = client.output()
    os.write(client.stdin.fileno(), b"\n")
    return wait_until(lambda: client.output()[len(before):], "an answer")


def test_every_form_of_address_gets_its_path_from_the_daemon(live):
    fabric = live("fabric fat-tree hosts=2")
    address, answer = serve(fabric)
    host, qpn = address.split("@")
    assert host == f"gid:{fabric.gid('node2')}"
    for host in (host, "node2", ipv4(2)):
        assert fabric.run("node1", PROBE, f"{host}@{qpn}", input="\n").stdout == answer


def test_a_daemon_that_goes_and_comes_back_is_found_again(live):
    fabric = live("fabric fat-tree hosts=2")
    address, answer = serve(fabric)
    client = fabric.spawn("node1", PROBE, address, stdin=subprocess.PIPE)

    assert ask(client) == answer
    fabric.do("node1 daemon restart")
    assert ask(client) == answer
    fabric.do("node1 daemon stop")
    assert "ibwayd does not answer" in ask(client)
    fabric.do("node1 daemon start")
    assert ask(client) == answer


@pytest.mark.parametrize("setting", ["AGENT_PKEY", "PATH_PKEY"])
def test_messages_go_in_the_paths_partition_wherever_that_is_in_the_table(live, setting):
    fabric = live("fabric fat-tree hosts=2\npartition 0x8001 full=all")
    address, answer = serve(fabric, PROBE, "AGENT_PKEY=8001")
    client = fabric.spawn("node1", "env", f"{setting}=8001", PROBE, address, stdin=subprocess.PIPE)

    assert ask(client) == answer
    fabric.do("node1 partition remove 0x8001", "node1 partition add 0x8002",
              "node1 partition add 0x8001", "node2 partition remove 0x8001",
              "node2 partition add 0x8003", "node2 partition add 0x8001")
    wait_until(lambda: ask(client) == answer)


ENDS = """
import ctypes, ipaddress, sys
library, ends = ctypes.CDLL(sys.argv[1]), [ctypes.create_string_buffer(16) for _ in range(2)]
library.ibway_agent_open.restype = ctypes.c_void_p
agent = ctypes.c_void_p(library.ibway_agent_open(bytes(256), None))
for address in sys.argv[2:]:
    library.ibway_agent_ends(agent, address.encode(), *ends)
    source = ipaddress.IPv6Address(ends[0].raw)
    print(source.ipv4_mapped or source)
"""


def test_source_of_a_request_to_an_ip_address_is_an_ip_address(live):
    fabric = live("fabric fat-tree hosts=2", start="none")
    said = fabric.run("node1", sys.executable, "-c", ENDS, PING.parent / "libibway-connect.so",
                      ipv4(2), ipv6(2), f"gid:{fabric.gid('node2')}").stdout
    assert said.split() == [ipv4(1), ipv6(1), fabric.gid("node1")]


def test_a_program_builds_against_the_installed_library(live, tmp_path):
    subprocess.run(["meson", "install", "-C", BUILD, "--no-rebuild", "--quiet",
                    "--destdir", tmp_path], check=True)
    description = next(tmp_path.rglob("ibway-connect.pc"))
    libraries = description.parent.parent
    flags = subprocess.check_output(
        ["pkg-config", f"--define-variable=prefix={tmp_path}/usr/local", "--cflags", "--libs",
         description], text=True).split()
    subprocess.run(["cc", ROOT / "tests" / "live" / "locate_probe.c", "-o", tmp_path / "probe",
                    *flags, f"-Wl,-rpath,{libraries}"], check=True)
    assert list(tmp_path.rglob("ibway-connect.3"))
    subprocess.run([next(tmp_path.rglob("bin/ibway-ping")), "--version"], check=True)

    fabric = live("fabric fat-tree hosts=2")
    address, answer = serve(fabric, tmp_path / "probe")
    assert fabric.run("node1", tmp_path / "probe", address, input="\n").stdout == answer


def test_ping_says_what_is_wrong(live):
    fabric = live("fabric fat-tree hosts=2", start="none")
    for flags, status, words in [
            ("-d mlx9", 1, "no RDMA device named mlx9"),
            ("-i 3", 1, "no active port of that number"),
            ("--pkey 0x1234", 1, "not in partition 0x1234"),
            ("-b nonsense", 2, "not a GID or an IP address"),
            ("node2@none", 2, "is not HOST or HOST@QPN")]:
        result = fabric.run("node1", PING, *flags.split(), check=False)
        assert (result.returncode, words in result.stderr) == (status, True), result.stderr


@pytest.mark.parametrize("flags", ["-t tcp", "-c 0 peer", "-C 2000", "-S 0", "-p 70000", "a b"])
def test_ping_refuses_bad_usage(flags):
    result = subprocess.run([PING, *flags.split()], capture_output=True, text=True)
    assert result.returncode == 2 and result.stderr.startswith("ibway-ping: ")
