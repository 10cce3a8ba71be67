"""Debian's RDMA programs, unmodified, between two live hosts and as an ordinary user."""
import gzip
import json
import os
import pathlib
import re
import shutil
import sys
import tempfile

import pytest

from harness import Fabric, ipv4, ipv6, wait_until
from project import BUILD, ROOT

NOBODY = 65534
RDMA_CORE_TESTS = pathlib.Path("/usr/share/doc/rdma-core/tests")


@pytest.fixture(scope="module")
def home():
    """A copy of the programs, in a folder that any user can reach and write."""
    with tempfile.TemporaryDirectory() as name:
        folder = pathlib.Path(name)
        for file in ("sim/ibway-sim", "sim/live/libibway-live.so", "hw/ibwayd",
                     "tests/live/allreduce"):
            (folder / file).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(BUILD / file, folder / file)
        shutil.copy(ROOT / "tests" / "live" / "rdma_core_tests.py", folder)
        folder.chmod(0o777)
        yield folder


def ordinary_fabric(home, name, header, **settings):
    (home / name).mkdir()
    (home / name).chmod(0o777)
    caller = {"cwd": home, "env": {**os.environ, "HOME": str(home), "TMPDIR": str(home)}}
    if os.geteuid() == 0:
        caller.update(user=NOBODY, group=NOBODY, extra_groups=[])
    return Fabric(home / name, header, build=home, strict=False, caller=caller, **settings)


@pytest.fixture(scope="module")
def fabric(home):
    with ordinary_fabric(home, "pair", "fabric fat-tree hosts=2") as started:
        yield started


def packets_sent(fabric, host):
    return int(re.search(r"PortXmitPkts:\.*(\d+)",
                         fabric.run(host, "/usr/sbin/perfquery", "-x").stdout)[1])


def is_listening(fabric, server, on_tcp):
    assert server.poll() is None, server.output()
    if not on_tcp:
        return fabric.host("node1")["listeners"] > 0
    # Only its own socket counts: until it has entered its host, it sees the machine's listeners.
    process = pathlib.Path(f"/proc/{server.pid}")
    listeners = {f"socket:[{fields[9]}]" for table in ("tcp", "tcp6") for fields in
                 map(str.split, (process / "net" / table).read_text().splitlines()[1:])
                 if fields[3] == "0A"}
    try:
        return any(os.readlink(fd) in listeners for fd in (process / "fd").iterdir())
    except FileNotFoundError:  # It has closed one meanwhile.
        return False


def both(command, says, least, on_tcp=True):
    return pytest.param(command, f"{command} node1", says, least, on_tcp, id=command)


def ucx(transport):
    command = f"env UCX_TLS={transport} ucx_perftest"
    return pytest.param(command, f"{command} node1 -t tag_bw -s 20000 -n 50 -w 2", "Final:", 250,
                        True, id=f"ucx_perftest {transport}")


def over_cm(server, client, says, least):
    return pytest.param(server, client, says, least, False, id=client)


@pytest.mark.parametrize("server_command, client_command, says, least_packets, on_tcp", [
    *(both(f"ibv_{kind}_pingpong -n 100 -c{flags}", "100 iters in", 100)
      for kind, flags in (("rc", ""), ("rc", " -e -N -g 0"), ("uc", ""), ("ud", ""),
                          ("srq", " -e"))),
    both("ib_send_bw -F -n 200", r"65536 +200 ", 3200),
    both("ib_read_bw -F -n 200", r"65536 +200 ", 200),
    both("ib_write_bw -F -n 200 -R", r"65536 +200 ", 3200, on_tcp=False),
    both("ib_atomic_lat -F -n 100", r"8 +100 ", 100),
    both("fi_pingpong -p verbs -e msg -I 20 -S 65536 -c", r"64k +20 +=20", 320),
    ucx("rc_v"),
    ucx("ud_v"),
    # Left to choose, UCX must not find shared memory between two hosts.
    pytest.param("ucx_perftest", "ucx_perftest node1 -t tag_lat -n 100 -w 2", "Final:", 100, True,
                 id="ucx_perftest"),
    over_cm("rping -s -V -C 20", f"rping -c -V -v -C 20 -a {ipv4(1)}", "rdma-ping-19:", 40),
    over_cm(f"rping -s -V -C 5 -a {ipv6(1)}", f"rping -c -V -v -C 5 -a {ipv6(1)}", "ping-4:", 10),
    over_cm("ucmatose -c 5", "ucmatose -c 5 -s node1", "data transfers complete", 50),
    over_cm("udaddy", "udaddy -s node1", "data transfers complete", 10),
    over_cm("rdma_server", "rdma_client -s node1", "rdma_client: end 0", 1),
    over_cm("rstream -T v -S 70000 -C 5 -I 4", "rstream -s node1 -T v -S 70000 -C 5 -I 4",
            r"custom +68k +5 +4 ", 340),
])
def test_pair(fabric, server_command, client_command, says, least_packets, on_tcp):
    before = packets_sent(fabric, "node2")
    server = fabric.spawn("node1", *server_command.split())
    wait_until(lambda: is_listening(fabric, server, on_tcp))
    client = fabric.run("node2", *client_command.split())
    assert server.wait(60) == 0, server.output()
    assert re.search(says, client.stdout), client.stdout
    assert "invalid data" not in server.output() + client.stdout
    assert packets_sent(fabric, "node2") - before >= least_packets


def test_mckey(fabric):
    receiver = fabric.spawn("node1", "stdbuf", "-oL", "mckey", "-m", "239.1.2.3", "-b", ipv4(1))
    wait_until(lambda: "joined dgid: ff12:4001:ffff::f01:203" in receiver.output())
    fabric.run("node2", "mckey", "-m", "239.1.2.3", "-b", ipv4(2), "-s")
    assert receiver.wait(60) == 0 and "data transfers complete" in receiver.output()


def test_qperf(fabric):
    """qperf fills its queue before it counts anything. Small messages keep that step short."""
    server = fabric.spawn("node1", "qperf")
    wait_until(lambda: is_listening(fabric, server, on_tcp=True))
    tests = ["rc_lat", "rc_bi_bw", "uc_lat", "ud_lat", "rc_rdma_read_bw", "ver_rc_compare_swap"]
    said = fabric.run("node2", "qperf", "node1", "-t", "1", "-m", "64", *tests).stdout
    assert re.findall(r"^(\w+):\n +\w+ += +[1-9]", said, re.MULTILINE) == tests, said
    server.stop()


@pytest.mark.parametrize("ranks", [2, 16])
def test_open_mpi_over_ucx(home, ranks):
    hosts = [f"node{number}" for number in range(1, ranks + 1)]
    with ordinary_fabric(home, f"mpi{ranks}", f"fabric fat-tree hosts={ranks}") as fabric:
        job = fabric.run("node1", "mpirun", "-H", ",".join(hosts), home / "tests/live/allreduce",
                         timeout=180)
        assert job.stdout == f"{ranks} ranks, 0 wrong sums\n", job.stderr
        # Each rank sends at least half of its 800,000 bytes, in packets of 4,096.
        assert min(packets_sent(fabric, host) for host in hosts) >= 97


def test_rdma_cores_own_tests(home):
    """With a daemon, librdmacm hands these tests InfiniBand addresses, which they do not expect."""
    shutil.copytree(RDMA_CORE_TESTS, home / "rdma-core" / "tests")
    for packed in (home / "rdma-core").rglob("*.gz"):
        packed.with_suffix("").write_bytes(gzip.decompress(packed.read_bytes()))
    with ordinary_fabric(home, "pyverbs", "fabric fat-tree hosts=2", start="none") as fabric:
        ran = fabric.run("node1", sys.executable, home / "rdma_core_tests.py", home / "rdma-core",
                         timeout=240)
    result = json.loads(ran.stdout.splitlines()[-1])
    assert result["failed"] == [] and result["passed"] >= 96, ran.stderr
