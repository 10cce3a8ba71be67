"""Stock librdmacm on the live fabric: where its paths come from, and what faults do to it."""
import json
import signal

import pytest

from harness import ipv4, wait_until
from project import BUILD, SANITIZED

PING = BUILD / "hw" / "connect" / "ibway-ping"
PAIR = "fabric fat-tree hosts=3"


def serve(fabric, *command, host="node1"):
    server = fabric.spawn(host, "stdbuf", "-oL", *command)
    wait_until(lambda: fabric.host(host)["listeners"] or server.poll() is not None)
    return server


def connects(fabric, client="node2", host="node1"):
    server = serve(fabric, "ucmatose", host=host)
    fabric.run(client, "ucmatose", "-s", host)
    return server.wait(60) == 0


def path_queries(fabric):
    return fabric.show()["sa"]["path_queries"]


def kernel_counts(fabric):
    counts = json.loads(fabric.ctl("node2", "--json", "status").stdout)["host"]
    return counts["kernel_requests"], counts["kernel_failures"]


def test_without_a_daemon_each_connection_asks_the_sa(live):
    fabric = live(PAIR, start="none", build=SANITIZED, strict=False)
    assert connects(fabric) and connects(fabric)
    assert path_queries(fabric) == 2


def test_with_a_daemon_connections_need_no_sa(live):
    fabric = live(PAIR, strict=False)
    assert connects(fabric)
    fabric.do("sa down")
    assert connects(fabric)
    assert kernel_counts(fabric) == (0, 0)


@pytest.mark.parametrize("daemon", ["ibwayd", "ibacm"])
def test_the_kernel_offers_its_queries_to_the_daemon(live, daemon):
    """Without the daemon's socket, librdmacm leaves the path to the kernel."""
    fabric = live(PAIR, start="node1", strict=False)
    program = getattr(fabric, daemon)("node2")
    wait_until(lambda: fabric.resolve("node2", ipv4(1), ipv4(2)).path)
    hidden = fabric.run_dir("node2") / "hidden"
    (fabric.run_dir("node2") / "ibacm-unix.sock").rename(hidden)
    (fabric.run_dir("node2") / "ibacm.port").unlink(missing_ok=True)
    assert connects(fabric)
    before = path_queries(fabric)
    assert connects(fabric) and path_queries(fabric) == before

    # A daemon that does not answer is waited for, and then the SA is asked.
    program.send_signal(signal.SIGSTOP)
    assert connects(fabric) and path_queries(fabric) == before + 1


@pytest.mark.parametrize("kind", ["req", "rep", "rtu", "dreq"])
def test_a_lost_message_is_sent_again(live, kind):
    fabric = live(PAIR, start="none", build=SANITIZED, strict=False)
    fabric.do(f"drop next 1 cm-{kind}")
    assert connects(fabric)
    assert fabric.show()["packets"]["dropped"] == {"taken by 'drop next'": 1}


@pytest.mark.parametrize("statement, target, said", [
    ("node3 port up", "node3", "RDMA_CM_EVENT_REJECTED, error: 8"),
    ("node3 port up", "198.18.9.9", "RDMA_CM_EVENT_ADDR_ERROR, error: -110"),
    ("node1 partition remove 0x7fff", "node1", "RDMA_CM_EVENT_ADDR_ERROR, error: -110"),
    ("sa down", "node1", "RDMA_CM_EVENT_ROUTE_ERROR, error: -110"),
    ("drop next 99 cm-req", "node1", "RDMA_CM_EVENT_UNREACHABLE, error: -110")])
def test_failures_have_the_events_that_linux_gives(live, statement, target, said):
    fabric = live(PAIR, start="none", build=SANITIZED, strict=False)
    serve(fabric, "ucmatose")
    fabric.do(statement)
    assert said in fabric.run("node2", "ucmatose", "-s", target, check=False).stdout


def test_a_port_is_held_until_its_program_ends(live):
    fabric = live(PAIR, start="none", build=SANITIZED, strict=False)
    first = serve(fabric, "ucmatose")
    assert "Address already in use" in fabric.run("node1", "ucmatose", check=False).stderr
    first.kill()
    wait_until(lambda: not fabric.host("node1")["listeners"])
    assert connects(fabric)


def test_a_peer_that_is_killed_is_seen_to_disconnect(live):
    fabric = live(PAIR, start="none", build=SANITIZED, strict=False)
    server = serve(fabric, "rping", "-s", "-v")
    client = fabric.spawn("node2", "rping", "-c", "-a", ipv4(1))
    wait_until(lambda: "rdma-ping-3:" in server.output())
    client.kill()
    wait_until(lambda: "server DISCONNECT EVENT" in server.output())


@pytest.mark.parametrize("fault, repair", [
    ("node70 port down", "node70 port up"), ("switch leaf:node1 down", "switch leaf:node1 up"),
    ("cable leaf:node1 uplinks down", "cable leaf:node1 uplinks up"),
    ("cable leaf:node1 uplink down", "link node1 speed=FDR")])
def test_a_connection_outlives_a_short_fault_of_a_port_switch_or_cable(live, fault, repair):
    fabric = live("fabric fat-tree hosts=70", start="none", strict=False)
    server = serve(fabric, "rping", "-s", "-v", "-V")
    client = fabric.spawn("node70", "rping", "-c", "-V", "-a", ipv4(1))
    wait_until(lambda: "rdma-ping-3:" in server.output())
    fabric.do(fault)
    if "uplink " not in fault:
        wait_until(lambda: fabric.show()["packets"]["dropped"])
    fabric.do(repair)
    pings = server.output().count("\n")
    wait_until(lambda: server.output().count("\n") > pings + 10)
    assert (client.poll(), client.output()) == (None, "")


def test_paths_follow_qos_and_a_link_that_retrains(live):
    fabric = live(f"{PAIR}\nqos service=0x1234 sl=3", start="node2")
    before = fabric.resolve("node2", dgid=fabric.gid("node1"), service=0x1234).path
    fabric.do("qos service=0x1234 sl=5", "link node2 speed=FDR")

    def changed():
        path = fabric.resolve("node2", dgid=fabric.gid("node1"), service=0x1234).path
        return path and path.sl == 5 and path.rate != before.rate
    assert before.sl == 3 and wait_until(changed)


def test_an_address_that_moves_is_followed(live):
    fabric = live(PAIR, strict=False)
    for host in ("node1", "node3"):
        fabric.do(f"{host} address add 198.18.7.7")
        wait_until(lambda: fabric.resolve("node2", "198.18.7.7").path.dlid == fabric.lid(host))
        server = serve(fabric, "ucmatose", host=host)
        fabric.run("node2", "ucmatose", "-s", "198.18.7.7")
        assert server.wait(60) == 0


@pytest.mark.parametrize("start", ["none", "all"])
def test_virtual_functions_connect_under_a_prefix(live, start):
    fabric = live("fabric fat-tree hosts=4\nprefix 0xfec0000000000007\nvirtual node[2-3] of node1",
                  start=start, strict=False)
    assert connects(fabric, "node2", "node3") and connects(fabric, "node4", "node2")


@pytest.mark.parametrize("address", ["198.18.7.7", "2001:db8::7:7"])
def test_under_ipoib_a_daemon_follows_an_address_between_hosts_that_have_none(live, address):
    fabric = live(PAIR, start="node2", build=SANITIZED, flags=["--ipoib"])
    assert "link/infiniband" in fabric.run("node1", "ip", "link", "show", "eth0").stdout
    for host in ("node1", "node3"):
        fabric.do(f"{host} address add {address}")
        assert fabric.resolve("node2", address).path.dlid == fabric.lid(host)


@pytest.mark.parametrize("start", ["none", "all"])
def test_a_host_in_two_subnets_connects_from_the_one_that_has_the_peer(live, start):
    fabric = live("fabric fat-tree hosts=2 subnet=a\nfabric fat-tree hosts=3 subnet=b",
                  start=start, strict=False)
    fabric.do("node2 address add 198.18.7.2 port=2")
    assert connects(fabric, "node2", "node3") and connects(fabric, "node2", "node1")


def test_a_host_behind_a_router_has_a_path(live):
    fabric = live(f"{PAIR}\nremote node3 via node1", start="node2")
    path = fabric.resolve("node2", dgid=fabric.gid("node3")).path
    assert path.dlid == fabric.lid("node1")


def test_sysfs_shows_aliases_and_follows_the_fabric(live):
    fabric = live("fabric fat-tree hosts=2\nalias node1 0x1122334455667788", start="none")

    def shown(name):
        return fabric.run("node1", "cat", f"/sys/class/infiniband/mlx5_0/ports/1/{name}").stdout
    assert shown("gids/1") == "fe80:0000:0000:0000:1122:3344:5566:7788\n"
    fabric.do("node1 lid 900", "node1 partition add 0x8005", "node1 port down")
    assert [shown(name) for name in ("lid", "pkeys/1", "pkeys/2", "state")] \
        == ["0x384\n", "0x8005\n", "0x0000\n", "1: DOWN\n"]
    fabric.do("node1 device remove")
    assert fabric.run("node1", "ls", "/sys/class/infiniband", "/dev/infiniband").stdout.split() \
        == ["/dev/infiniband:", "rdma_cm", "/sys/class/infiniband:"]


def test_libibway_connect_as_the_client_of_ucmatose(live):
    fabric = live(PAIR, strict=False)
    server = serve(fabric, "ucmatose")
    said = fabric.run("node2", PING, "-t", "qp1", ipv4(1)).stdout
    assert server.wait(60) == 0 and "data transfers complete" in server.output()
    assert "1 disconnected, 0 failed; 1000 bytes received" in said


def test_libibway_connect_as_the_server_of_ucmatose(live):
    fabric = live(PAIR, strict=False)
    server = fabric.spawn("node1", PING, "-t", "qp1", "-c", "2")
    wait_until(server.output)
    assert "QP 1" in fabric.run("node1", "ucmatose", check=False).stderr
    said = fabric.run("node2", "ucmatose", "-c", "2", "-s", "node1").stdout
    assert server.wait(60) == 0 and "data transfers complete" in said
    assert "2 disconnected, 0 failed; 2000 bytes received" in server.output()
