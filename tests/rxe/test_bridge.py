"""Several daemons in one guest, each on a device of its own, and our SA model among them."""
import contextlib
import itertools
import re

import pytest

from rxe.daemons import Daemon, add_bridged_devices, bridged_gid, remove_bridged_devices
from rxe.guests import CHECKOUT

SA_SERVER = f"{CHECKOUT}/build/gcc/tests/rxe/sa-server"
DEVICES = 4
MODELLED_HOSTS = 60
SA_GID = bridged_gid(DEVICES)


@pytest.fixture(scope="module")
def guest(guests):
    add_bridged_devices(guests[0], DEVICES)
    yield guests[0]
    remove_bridged_devices(guests[0], DEVICES)


@pytest.fixture
def start(guest):
    with contextlib.ExitStack() as stack:
        def start_daemons(count, options=""):
            daemons = [Daemon(guest, f"node{n}", f"rxe{n}", f"timeout 10000\n{options}")
                       for n in range(1, count + 1)]
            for daemon in daemons:
                stack.callback(daemon.stop)
            return [daemon.ready() for daemon in daemons]
        yield start_daemons


def topology():
    """One switch, whose host N has LID 100 + N and the GID that rxeN has, or would have."""
    hosts = [(n, f"{0xfffe000100 + n:x}") for n in range(1, MODELLED_HOSTS + 1)]
    lines = ['Switch 64 "S-0000000000000001" # "switch" base port 0 lid 1 lmc 0']
    lines += [f'[{n}] "H-{n + 256:016x}"[1]({guid}) # "node{n} rxe0" lid {100 + n} 4xEDR'
              for n, guid in hosts]
    for n, guid in hosts:
        lines += ["", f'Ca 1 "H-{n + 256:016x}" # "node{n} rxe0"',
                  f'[1]({guid}) "S-0000000000000001"[{n}] '
                  f'# lid {100 + n} lmc 0 "switch" lid 1 4xEDR']
    return "\n".join(lines) + "\n"


@pytest.fixture
def sa(guest):
    (guest.share / "sa.topo").write_text(topology())
    server = guest.start(f"exec {SA_SERVER} rxe{DEVICES} /share/sa.topo")
    server.wait_for("ready")
    yield server
    server.stop("KILL")


def test_three_daemons_resolve_one_another_by_multicast(start):
    daemons = dict(enumerate(start(3), 1))
    for asker, owner in itertools.permutations(daemons, 2):
        daemon = daemons[asker]
        daemon.ctl("flush")
        path = daemon.acme(f"node{owner}")
        assert (path["sgid"], path["dgid"]) == (bridged_gid(asker), bridged_gid(owner))
    for daemon in daemons.values():
        assert daemon.status()["adapters"]["address_handles"] >= 2, "it answered nobody"


def test_path_comes_from_the_sa_even_after_a_timeout_in_the_kernel(start, sa):
    first, _ = start(2, f"sa_gid {SA_GID}\ntimeout 30000")
    path = first.acme("node2")
    assert (path["dgid"], path["dlid"], path["rate"]) == (bridged_gid(2), "102", "16")
    assert "method 0x01 attribute 0x35: 1 records" in sa.output

    first.options.write_text(first.options.read_text() + "timeout 1000\n")
    first.ctl("reload")
    first.guest.run(f"kill -STOP {sa.pid}")
    assert first.path(bridged_gid(7)) == {}
    first.job.wait_for("a query to the SA came back: Connection timed out")
    first.guest.run(f"kill -CONT {sa.pid}")
    assert first.guest.until(lambda: first.path(bridged_gid(7)), "the SA")["dlid"] == 107


def test_table_of_many_segments_is_taken_whole(start, sa):
    daemon, = start(1, f"sa_gid {SA_GID}\nfabric_size {MODELLED_HOSTS}")
    numbers = range(2, MODELLED_HOSTS + 1)
    results = daemon.ctl("resolve " + " ".join(map(bridged_gid, numbers)))["results"]

    assert [result["dlid"] for result in results] == [100 + n for n in numbers]
    assert results[-1]["origin"] == "table"
    size, = re.findall(r"method 0x12 attribute 0x35: \d+ records in (\d+) bytes", sa.output)
    assert int(size) >= 64 * MODELLED_HOSTS


def test_waiting_for_an_absent_neighbour_does_not_block_the_main_thread(start, guest):
    first, second = start(2, "verify_interval 1")
    assert first.acme("node2")
    second.stop()
    neighbour = f"{bridged_gid(2)} dev v1"
    guest.run(f"ip link set p2 down; ip neighbour delete {neighbour}")
    pid = first.job.pid
    watcher = guest.start(f"until grep -l rdma_addr_find_l2 /proc/{pid}/task/*/stack; do :; done")
    try:
        # The name is not served once its check, a unicast to that neighbour, has gone unanswered.
        guest.until(lambda: not first.acme("node2", flags="-c") and not watcher.running,
                    "a blocked thread")
        assert f"/task/{pid}/" not in watcher.output
        first.job.wait_for("cannot make an address handle")
        assert first.path(bridged_gid(2))["dgid"] == bridged_gid(2)
    finally:
        watcher.stop()
        guest.run(f"ip link set p2 up; ip neighbour replace {neighbour} lladdr 02:00:00:00:01:02")
