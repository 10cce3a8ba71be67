"""What only a real kernel shows: RDMA netlink, privilege, and devices that come and go."""
import pytest

from rxe.daemons import IBWAYD, Daemon
from rxe.guests import CHECKOUT

NETLINK_PEER = f"python3 -IS {CHECKOUT}/tests/rxe/netlink_peer.py"


def listening_ports(guest):
    """The netlink ports in the group that the kernel sends its path queries to."""
    rows = [line.split() for line in guest.run("cat /proc/net/netlink").output.splitlines()[1:]]
    return [int(row[2]) for row in rows if row[1] == "20" and int(row[3], 16) == 1 << 2]


@pytest.mark.parametrize("launcher", ["", f"{NETLINK_PEER} pass"], ids=["own", "from-systemd"])
def test_netlink_group_is_joined_and_only_the_kernel_is_heeded(guests, launcher):
    guest = guests[1]
    daemon = Daemon(guest, "node1", launcher=launcher)
    try:
        daemon.ready()
        port, = listening_ports(guest)
        assert (port == 4242) == bool(launcher)
        guest.run(f"{NETLINK_PEER} ask {port}")
        daemon.job.wait_for("which is not the kernel")
        counters = daemon.status()["host"]
        assert (counters["kernel_ignored"], counters["kernel_requests"]) == (1, 0)
    finally:
        daemon.stop()


def test_kernel_does_not_wait_on_the_socket_of_a_daemon_that_cannot_start(guests):
    guest = guests[1]
    daemon = Daemon(guest, "node1", options="sa_depth soon",
                    launcher=f"env HOLD=1 {NETLINK_PEER} pass")
    try:
        daemon.job.wait_for("it ended with 2")
        assert " 4242 " in guest.run("cat /proc/net/netlink").output
        assert listening_ports(guest) == []
    finally:
        daemon.job.stop()


def test_missing_privilege_is_named_once(guests):
    daemon = Daemon(guests[1], "node1", launcher="setpriv --bounding-set -net_raw,-net_admin")
    try:
        daemon.job.wait_for("Q_Key 0x80010000 is privileged: run as root, or with CAP_NET_RAW")
        assert "path queries: that needs CAP_NET_ADMIN" in daemon.job.output
        assert listening_ports(guests[1]) == []
        daemon.until(lambda status: status["adapters"]["failed_queue_pairs"] > 1, "another try")
        assert daemon.job.output.count("CAP_NET_RAW") == 1
    finally:
        daemon.stop()


def test_ethernet_ports_are_served_only_if_asked_for(guests):
    daemon = Daemon(guests[1], "node1", options="ethernet_ports no")
    try:
        daemon.job.wait_for("there is no port to serve yet")
        for setting, ports in (("yes", 1), ("no", 0)):
            daemon.options.write_text(f"log_file stderr\nethernet_ports {setting}\n")
            daemon.ctl("reload")
            status = daemon.status()
            assert (len(status["ports"]), status["adapters"]["queue_pairs"]) == (ports, ports)
    finally:
        daemon.stop()


def test_device_is_picked_up_renamed_and_dropped_while_running(guests):
    guest = guests[1]
    (guest.share / "all.options").write_text("ethernet_ports yes\nlog_file stderr\nlog_level 1\n")
    daemon = guest.start(f"exec {IBWAYD} -P -O /share/all.options")
    try:
        daemon.wait_for("MLID")
        guest.run("ip link add v1 up type veth peer name p1; ip link set p1 up")
        for command, said in (("link add rxe1 type rxe netdev v1", "rxe1 port 1: opened queue"),
                              ("dev set rxe1 name other", "other port 1: opened queue"),
                              ("link delete other", "other: the device has")):
            guest.run(f"rdma {command}")
            daemon.wait_for(said)
    finally:
        assert daemon.stop().status == 0
        guest.run("ip link delete v1")
    assert " qp 1 " in guest.run("rdma resource").output, "only the kernel's own should be left"
