"""Real daemons heal after each fault that `do` can apply, with no restart."""
import json
import socket
import time

import pytest

import acm_client
from harness import Fabric, ipv4, wait_until
from project import SANITIZED

HEADER = "fabric fat-tree hosts=3"


def true_path(fabric, source, target):
    hosts = fabric.show(f"{source},{target}")["hosts"]
    near, far = (hosts[name]["ports"][0] for name in (source, target))
    return far["gid"], near["gid"], far["lid"], near["lid"]


def await_true_path(fabric, source, target, address=None, **settings):
    """The wait ends well before the verify interval, so only an event can have mended the entry."""
    expected = true_path(fabric, source, target)

    def is_true():
        path = fabric.resolve(source, address or target, **settings).path
        return path and path[:4] == expected
    wait_until(is_true, f"the path from {source} to {target}", patience=45)


def await_both_ways(fabric):
    await_true_path(fabric, "node1", "node2")
    await_true_path(fabric, "node2", "node1")


def pids(fabric):
    return [host["daemon"]["pid"] for host in fabric.show("all")["hosts"].values()]


@pytest.fixture
def warm(live):
    fabric = live(HEADER, build=SANITIZED)
    await_both_ways(fabric)
    return fabric


@pytest.mark.parametrize("route_prot", ["sa", "acm"])
@pytest.mark.parametrize("fault", ["node2 lid 900", "sm restart new-lids", "node1 swap-lid node2"])
def test_new_lids_are_served(live, route_prot, fault):
    fabric = live(f"{HEADER}\nset route_prot {route_prot}")
    await_both_ways(fabric)
    before, daemons = true_path(fabric, "node1", "node2"), pids(fabric)
    fabric.do(fault)
    assert true_path(fabric, "node1", "node2") != before
    await_both_ways(fabric)
    await_true_path(fabric, "node3", "node2")
    assert pids(fabric) == daemons


def test_the_sa_is_away_at_start(live):
    fabric = live(f"{HEADER}\nset timeout 100\nset retries 0", start="none")
    fabric.do("sa down", "all daemon start")
    assert fabric.resolve("node1", "node1").path.dlid == fabric.lid("node1")
    assert fabric.resolve("node1", "node2").status == acm_client.TIMED_OUT
    daemons = pids(fabric)
    fabric.do("sa up")
    await_both_ways(fabric)
    assert pids(fabric) == daemons


def test_daemons_heal_after_each_statement(tmp_path):
    """The flush makes each lookup cross the fabric again, so that the fault is really met."""
    with Fabric(tmp_path, HEADER, build=SANITIZED) as fabric:
        for statements in [
                ["node2 port down", "node2 port up"], ["node1 port down 1", "node1 port up 1"],
                ["node2 daemon restart"], ["node2 daemon stop", "node2 daemon start"],
                ["node2 daemon pause 300ms"], ["all qp error"], ["node2 guid 0x77"],
                ["sm restart"], ["sm failover"], ["sa down", "sa up"], ["sa query=5ms"],
                ["all send fail 2"], ["all handle fail 2"],
                ["drop next 2 addr-request"], ["drop next 1 addr-response to node1"],
                ["drop next 1 path-query"], ["drop next 1 path-response"],
                ["drop next 2 join", "sm restart"], ["truncate next 1 table-response"],
                ["events duplicate=100% delay=0ms..20ms", "all port event reregister"],
                ["node3 inject 012c01ff to node[1-2]"],
                ["duplicate 50%"], ["delay 1ms..5ms"], ["loss 10%"]]:
            fabric.do(*statements, "node1 daemon flush")
            await_both_ways(fabric)
        drops = fabric.show()["packets"]["dropped"]
        assert sum(drops.values()) >= 7, drops


def test_a_paused_daemon_answers_when_it_resumes(warm):
    started = time.monotonic()
    warm.do("node1 daemon pause 1s")
    assert warm.resolve("node1", "node2").status == acm_client.OK
    assert time.monotonic() - started >= 1


def test_the_end_of_a_stream_is_seen_when_it_comes_with_the_last_request(warm):
    with warm.client("node1") as client:
        assert client.resolve("node2").status == acm_client.OK
        warm.do("node1 daemon pause 500ms")
        client.socket.sendall(acm_client.resolve_request("node2"))
        client.socket.shutdown(socket.SHUT_WR)
        assert client.receive().status == acm_client.OK
        assert client.socket.recv(1) == b""


@pytest.mark.parametrize("started_by", ["live", "user"])
def test_an_address_is_added_moved_and_removed(live, started_by):
    fabric = live(HEADER, start="node1" if started_by == "user" else None)
    if started_by == "user":
        fabric.ibwayd("node2")
        fabric.ibwayd("node3")
    fabric.do("node2 address add 10.0.0.7")
    assert fabric.resolve("node2", "node1", source="10.0.0.7").status == acm_client.OK
    await_true_path(fabric, "node1", "node2", "10.0.0.7")

    fabric.do("node2 address remove 10.0.0.7", "node3 address add 10.0.0.7")
    assert fabric.resolve("node2", "node1", source="10.0.0.7").status == acm_client.BAD_SOURCE
    await_true_path(fabric, "node1", "node3", "10.0.0.7")


@pytest.mark.parametrize("started_by", ["live", "user"])
def test_do_returns_once_the_files_are_in_force(live, started_by):
    """The hosts file is long, so that reading it outlasts the taking of the signal."""
    fabric = live(HEADER, start="none" if started_by == "user" else None)
    if started_by == "user":
        fabric.ibwayd("node1")
    hosts, gid = fabric.dir / "hosts", fabric.gid("node2")
    hosts.write_text("".join(f"name{i} {gid}\n" for i in range(50000)))
    fabric.add_options("node1", f"addr_data_file {hosts}")
    fabric.do("node1 set addr_preload acm_hosts")
    assert json.loads(fabric.ctl("node1", "--json", "status").stdout)["reloads"] > 0
    assert fabric.resolve("node1", "name49999").path.dlid == fabric.lid("node2")


def test_a_partition_comes_and_goes(warm):
    def in_partition():
        return warm.resolve("node1", dgid=warm.gid("node2"), pkey=0x8005)
    assert in_partition().status == acm_client.BAD_SOURCE
    warm.do("node[1-2] partition add 0x8005")
    assert wait_until(lambda: in_partition().path).pkey == 0x8005
    warm.do("node1 partition remove 0x8005")
    assert in_partition().status != acm_client.OK
    await_true_path(warm, "node1", "node2", ipv4(2))


def test_set_reaches_a_running_daemon(warm):
    """With no announcement, only the shorter verify interval can mend the entry in time."""
    warm.do("node1 set verify_interval 1")
    warm.do("node2 daemon stop", "node2 lid 700", "drop next all announcement",
            "node2 daemon start")
    await_true_path(warm, "node1", "node2")


def test_a_device_vanishes_and_another_appears(warm):
    warm.do("node1 device remove")
    wait_until(lambda: warm.host("node1")["contexts"] == 0, "the daemon to let go")
    assert warm.resolve("node1", "node2").status != acm_client.OK
    assert json.loads(warm.ctl("node1", "--json", "status").stdout)["ports"] == []
    warm.do("node1 device add")
    await_both_ways(warm)
