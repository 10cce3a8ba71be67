"""ibwayd beside Debian's unmodified ibacm."""
import json
import re
import socket
import struct

import pytest

import acm_client
from harness import ipv4, ipv6, wait_until
from project import CAPTURES

QUICK = "set timeout 1000\nset retries 0"


def start_ibacm(fabric, host):
    """It answers clients before it has joined its group, and fails them until it has."""
    ibacm = fabric.ibacm(host)
    wait_until(lambda: fabric.resolve(host, host, source=host).status == acm_client.OK)
    return ibacm


def assert_resolves(fabric, source, target):
    near, far = int(source[4:]), int(target[4:])
    expected = (fabric.gid(target), fabric.gid(source), fabric.lid(target), fabric.lid(source))
    for own, other in ((source, target), (ipv4(near), ipv4(far)), (ipv6(near), ipv6(far))):
        path = fabric.resolve(source, other, source=own).path
        assert path and path[:4] == expected, (own, other)


@pytest.mark.parametrize("theirs", ["sa", "acm"])
@pytest.mark.parametrize("ours", ["sa", "acm"])
@pytest.mark.parametrize("first", ["node1", "node2"], ids=["ibwayd-first", "ibacm-first"])
def test_they_resolve_each_other_and_after_either_restarts(live, ours, theirs, first):
    fabric = live(f"fabric fat-tree hosts=2\nset route_prot {ours} on node1\n"
                  f"set route_prot {theirs} on node2", start="node1")
    second = "node2" if first == "node1" else "node1"

    def both_ways():
        assert_resolves(fabric, first, second)
        assert_resolves(fabric, second, first)

    ibacm = start_ibacm(fabric, "node2")
    both_ways()
    fabric.do("node1 daemon restart")
    both_ways()
    ibacm.stop()
    start_ibacm(fabric, "node2")
    both_ways()


def test_paths_are_derived_for_our_own_kind_and_asked_for_an_ibacm_peer(live):
    fabric = live("fabric fat-tree hosts=11\nset route_prot auto on node1", start="node[1-10]")
    start_ibacm(fabric, "node11")
    for number in range(2, 12):
        assert_resolves(fabric, "node1", f"node{number}")
    assert_resolves(fabric, "node11", "node1")

    entries = json.loads(fabric.ctl("node1", "--json", "cache").stdout)["entries"]
    origins = {entry["address"]: entry["origin"] for entry in entries}
    assert [origins[fabric.gid(f"node{number}")] for number in range(2, 12)] == (
        ["sa"] * 7 + ["derived"] * 2 + ["sa"])
    assert "derived" in fabric.ctl("node1", "cache", "node10").stdout
    assert "SA verification: success" in fabric.acme("node1", "-v", "-d", "node10")


def test_ibacm_runs_alone(live):
    fabric = live("fabric fat-tree hosts=2", start="none")
    for host in ("node1", "node2"):
        start_ibacm(fabric, host)
    output = fabric.acme("node1", "-v", "-d", "node2")
    assert f"dlid: {fabric.lid('node2')}\n" in output and "SA verification: success" in output


def test_an_ibacm_peer_keeps_our_old_lid_until_it_is_restarted(live):
    fabric = live("fabric fat-tree hosts=3", start="node1,node3")
    ibacm = start_ibacm(fabric, "node2")
    assert_resolves(fabric, "node2", "node1")
    assert_resolves(fabric, "node3", "node1")
    old_lid = fabric.lid("node1")

    fabric.do("node1 lid 900")
    # The announcement that mends node3 has reached ibacm too.
    wait_until(lambda: fabric.resolve("node3", "node1").path.dlid == 900)
    assert fabric.resolve("node2", "node1", source="node2").path.dlid == old_lid
    # It answers us at the old LID too, so a lookup that needs its answer fails.
    fabric.do("node1 set timeout 1", "node1 set retries 0", "node1 daemon flush")
    assert fabric.resolve("node1", "node2").status == acm_client.TIMED_OUT
    assert fabric.resolve("node1", dgid=fabric.gid("node2")).path.slid == 900

    ibacm.stop()
    start_ibacm(fabric, "node2")
    assert_resolves(fabric, "node2", "node1")


def test_we_follow_an_ibacm_peers_new_lid(live):
    """ibacm announces nothing, so this takes the verify interval."""
    fabric = live("fabric fat-tree hosts=2\nset verify_interval 1 on node1", start="node1")
    start_ibacm(fabric, "node2")
    assert_resolves(fabric, "node1", "node2")
    fabric.do("node2 lid 900")
    wait_until(lambda: getattr(fabric.resolve("node1", "node2").path, "dlid", 0) == 900)


# Where ibwayd means to differ, as ibacm's status and ours. docs/differences.md lists them.
DIFFERENCES = {
    # The path was cached by an earlier lookup of that host's IP address, and ours shares it.
    "NODELAY by GID, miss": (acm_client.NO_DATA, acm_client.OK),
    "error: name dest without source": (10, acm_client.OK),
    "error: no source, no route to dest": (101, acm_client.BAD_SOURCE),
}
CAPTURED_HOSTS = "ABCDE"


def captured_topology():
    """The hosts of the capture, with its GUIDs and LIDs."""
    switch, adapters = 'Switch 8 "S-0000000000200000" # "switch" base port 0 lid 1 lmc 0\n', ""
    for index, letter in enumerate(CAPTURED_HOSTS):
        guid, lid = 0x100002 + 2 * index, 5 + 3 * index
        switch += (f'[{index + 1}] "H-{guid:016x}"[1]({guid + 1:x})'
                   f' # "node{letter} mlx5_0" lid {lid} 4xSDR\n')
        adapters += (f'\nCa 1 "H-{guid:016x}" # "node{letter} mlx5_0"\n[1]({guid + 1:x})'
                     f' "S-0000000000200000"[{index + 1}] # lid {lid} lmc 0 "switch" lid 1 4xSDR\n')
    return switch + adapters


def meaning(reply):
    """All that a client acts on. The counters' values and the provider's name may differ."""
    if reply is None:
        return "closed"
    opcode = reply.raw[1] & 15
    if opcode == acm_client.COUNTERS:
        return reply.status, len(reply.body)
    if opcode == acm_client.ENDPOINTS:
        names = [reply.body[at:at + 64].rstrip(b"\0") for at in range(80, len(reply.body), 64)]
        return reply.status, reply.body[:16], sorted(names)
    return reply.status, reply.tid, reply.body.hex()


def send_captured(fabric, title, request):
    with fabric.client("nodeE" if "from nodeE" in title else "nodeA") as client:
        client.socket.sendall(request)
        if len(request) not in (*struct.unpack("<H", request[6:8]), int.from_bytes(request[6:8])):
            client.socket.shutdown(socket.SHUT_WR)
        try:
            return client.receive()
        except (EOFError, ConnectionResetError):
            return None


def replay(live, topology, daemon, requests):
    fabric = live(f'fabric file "{topology}"\n{QUICK}\nset route_prot acm on nodeE', start="none")
    for number, letter in enumerate(CAPTURED_HOSTS, 1):
        host = f"node{letter}"
        fabric.do(f"{host} address add 10.0.0.{number}", f"{host} address add fd00::{number}",
                  f"{host} address remove {ipv4(number)}", f"{host} address remove {ipv6(number)}")
        # An ibwayd would announce itself, and turn the capture's misses into hits.
        if daemon == "ibwayd" and letter in "AE":
            fabric.ibwayd(host)
        else:
            start_ibacm(fabric, host)

    def final_reply(title, request):
        reply = send_captured(fabric, title, request)
        return None if title.startswith("NODELAY after") and reply.status else [reply]
    return {title: wait_until(lambda: final_reply(title, request))[0]
            for title, request in requests}


def test_captured_requests_get_the_same_answers_from_both(live, tmp_path):
    capture = (CAPTURES / "ibacm-44.txt").read_text()
    requests = [(title, bytes.fromhex(request))
                for title, request in re.findall(r"^# (.*) -> .*\nREQ (\w+)", capture, re.M)]
    assert len(requests) == capture.count("\nREQ ") == len(dict(requests))
    topology = tmp_path / "captured.topo"
    topology.write_text(captured_topology())

    theirs, ours = (replay(live, topology, daemon, requests) for daemon in ("ibacm", "ibwayd"))
    for title, status in re.findall(r"^# (.*) -> op=\w+ st=(\d+)", capture, re.M):
        assert theirs[title].status == int(status), f"ibacm is not as it was captured: {title}"
    for title, statuses in DIFFERENCES.items():
        assert (theirs.pop(title).status, ours.pop(title).status) == statuses, title
    # Our path has the service ID that was asked for, as the SA's has. ibacm's has none.
    title, at = "resolve by GID with service id", slice(8, 16)
    cached, echoed = bytearray(theirs.pop(title).body), ours.pop(title).body
    assert cached[at] == bytes(8)
    cached[at] = dict(requests)[title][acm_client.HEADER_SIZE:][at]
    assert echoed == cached
    assert {title: meaning(reply) for title, reply in ours.items()} \
        == {title: meaning(reply) for title, reply in theirs.items()}
