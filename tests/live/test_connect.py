"""libibway-connect on InfiniBand, where its paths come from ibwayd and its messages go by LID."""
import os
import subprocess

import pytest

from harness import ipv4, wait_until
from project import BUILD, ROOT

PROBE = BUILD / "tests" / "live" / "locate-probe"
PING = BUILD / "hw" / "connect" / "ibway-ping"


def serve(fabric, probe=PROBE):
    """The server's address, and what a client should print."""
    server = fabric.spawn("node2", probe)
    wait_until(lambda: "\n" in server.output(), "the server's address")
    address, qpn = server.output().split()
    return address, f"qpn {qpn} at lid {fabric.lid('node2')}\n"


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

    def ask():
        before = client.output()
        os.write(client.stdin.fileno(), b"\n")
        return wait_until(lambda: client.output()[len(before):], "an answer")

    assert ask() == answer
    fabric.do("node1 daemon restart")
    assert ask() == answer
    fabric.do("node1 daemon stop")
    assert "ibwayd does not answer" in ask()
    fabric.do("node1 daemon start")
    assert ask() == answer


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
