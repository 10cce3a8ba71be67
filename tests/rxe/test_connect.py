"""libibway-connect on real queue pairs: against itself, and against the kernel's CM."""
import re

import pytest

from manual import build_server
from rxe.daemons import Daemon
from rxe.guests import CHECKOUT

PING = f"{CHECKOUT}/build/gcc/hw/connect/ibway-ping"
KERNEL_LISTENS = "until rdma resource show cm_id | grep -q LISTEN; do sleep 0.1; done"


@pytest.fixture
def start():
    """Starts a program in a guest, and stops it if the test leaves it running."""
    jobs = []

    def start(guest, command):
        jobs.append(guest.start(f"exec {command}"))
        return jobs[-1]

    yield start
    for job in jobs:
        job.stop()


@pytest.fixture
def serve(start):
    def serve(guest, flags):
        job = start(guest, f"{PING} {flags}")
        return job, re.search(r"listening at (\S+)\n", job.wait_for("\n"))[1]

    return serve


@pytest.fixture
def ours_and_kernels(guests):
    guests[0].kernel_cm(False)
    guests[1].kernel_cm(True)
    return guests


def summary(connections, received, checked):
    return f"{connections} disconnected, 0 failed; {received} bytes received, {checked} checked"


def test_server_in_the_manual_accepts_a_connection(guests, start):
    build_server(guests[0].share / "example")
    server = start(guests[0], "/share/example")
    address = re.search(r"listening at (\S+)\n", server.wait_for("\n"))[1]
    assert summary(2, 0, 0) in guests[1].run(f"{PING} -c 2 -C 0 {address}").output
    assert server.wait_for("disconnected", 2).count("established") == 2


def test_own_queue_pair_works_without_privilege_beside_the_kernel_cm(guests, serve):
    for guest in guests:
        guest.kernel_cm(True)
    server, address = serve(guests[0], "-c 3")
    assert re.fullmatch(rf"gid:::ffff:{guests[0].ipv4}@\d+", address)
    unprivileged = "setpriv --bounding-set=-all --inh-caps=-all"
    client = guests[1].run(f"{unprivileged} {PING} -c 3 -C 20 -S 5000 {address}")
    for output in (client.output, server.wait().output):
        assert summary(3, 300000, 300000) in output

    refused = guests[1].run(f"{PING} -t qp1", check=False)
    assert refused.status == 1 and "ib_cm" in refused.output


def test_qp1_moves_data_over_ipv6(guests, serve):
    for guest in guests:
        guest.kernel_cm(False)
    server, address = serve(guests[0], f"-t qp1 -b {guests[0].gid}")
    assert address == f"gid:{guests[0].gid}"
    for output in (guests[1].run(f"{PING} -t qp1 {address}").output, server.wait().output):
        assert summary(1, 1000, 1000) in output


def test_active_side_against_the_kernel(ours_and_kernels, start):
    ours, kernels = ours_and_kernels
    server = start(kernels, "ucmatose")
    kernels.run(KERNEL_LISTENS)
    # While ucmatose is stopped, the kernel answers our second REQ with an MRA.
    mras = "/sys/class/infiniband/rxe0/ports/1/cm_tx_msgs/mra"
    before = kernels.run(f"kill -STOP {server.pid}; cat {mras}").output.strip()
    client = start(ours, f"{PING} -t qp1 {kernels.ipv4}")
    try:
        kernels.run(f"while [ $(cat {mras}) = {before} ]; do sleep 0.1; done")
    finally:
        kernels.run(f"kill -CONT {server.pid}")
    assert summary(1, 1000, 0) in client.wait().output
    assert "data transfers complete" in server.wait().output
    assert "disconnected" in server.output


def test_passive_side_against_the_kernel(ours_and_kernels, serve):
    ours, kernels = ours_and_kernels
    server, _ = serve(ours, "-t qp1 -c 2")
    assert "data transfers complete" in kernels.run(f"ucmatose -c 2 -s {ours.ipv4}").output
    assert summary(2, 2000, 0) in server.wait().output


def test_the_kernel_rejects_us(ours_and_kernels, start):
    ours, kernels = ours_and_kernels
    result = ours.run(f"{PING} -t qp1 {kernels.ipv4}", check=False)
    assert result.status == 1 and "rejected: nothing listens on that service ID" in result.output

    # ucmatose refuses what comes after the one connection that it expects.
    start(kernels, "ucmatose")
    kernels.run(KERNEL_LISTENS)
    result = ours.run(f"{PING} -t qp1 -c 2 -w 3 {kernels.ipv4}", check=False)
    assert "rejected: the peer's application refused" in result.output


def test_we_reject_the_kernel(ours_and_kernels, serve):
    ours, kernels = ours_and_kernels
    server, _ = serve(ours, "-t qp1 --reject")
    for flags, reason in (("-p 9", 8), ("", 28)):
        result = kernels.run(f"ucmatose {flags} -s {ours.ipv4}", check=False)
        assert f"RDMA_CM_EVENT_REJECTED, error: {reason}\n" in result.output
    assert "rejected a request" in server.wait().output


def test_a_name_is_resolved_by_the_daemon(guests, serve):
    daemons = [Daemon(guest, guest.name, options="timeout 10000") for guest in guests]
    try:
        server, address = serve(guests[0], "")
        for daemon in daemons:
            daemon.ready()
        guests[1].run(f"{PING} {guests[0].name}@{address.split('@')[1]}")
        assert summary(1, 1000, 1000) in server.wait().output
    finally:
        for daemon in daemons:
            daemon.stop()


def test_hand_off_reuse_peer_to_peer_and_a_link_going_down(guests, start):
    guest = guests[0]
    probe = start(guest, f"{CHECKOUT}/build/gcc/tests/rxe/agent-probe")
    probe.wait_for("waiting")
    guest.run("""
        ip link set eth0 down
        sleep 1
        ip link set eth0 up
        until grep -q ACTIVE /sys/class/infiniband/rxe0/ports/1/state; do sleep 0.1; done""")
    assert probe.wait().output.splitlines() == [
        "handed off", "peer to peer", "waiting", "the port went down"]
