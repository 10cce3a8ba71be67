"""The main job: rdma-core's own clients get true paths from ibwayd."""
import collections
import ipaddress
import re

import pytest

import acm_client
from harness import ipv4, ipv6, wait_until
from project import BUILD, SANITIZED, reference

Host = collections.namedtuple("Host", "name number lid gid")

# Two switches and three adapters, the last with its cable in the second port.
SMALL_TOPOLOGY = """
Switch 8 "S-0002c90000000001"  # "left" base port 0 lid 1 lmc 0
[1] "H-0002c90300000010"[1](2c90300000011)  # "alpha mlx5_0" lid 17 4xEDR
[2] "H-0002c90300000020"[1](2c90300000021)  # "beta mlx5_0" lid 300 4xEDR
[8] "S-0002c90000000002"[8]  # "right" lid 2 4xEDR

Switch 8 "S-0002c90000000002"  # "right" base port 0 lid 2 lmc 0
[1] "H-0002c90300000030"[2](2c90300000032)  # "gamma mlx4_0" lid 42 4xQDR
[8] "S-0002c90000000001"[8]  # "left" lid 1 4xEDR

Ca 1 "H-0002c90300000010"  # "alpha mlx5_0"
[1](2c90300000011) "S-0002c90000000001"[1]  # lid 17 lmc 0 "left" lid 1 4xEDR

Ca 1 "H-0002c90300000020"  # "beta mlx5_0"
[1](2c90300000021) "S-0002c90000000001"[2]  # lid 300 lmc 0 "left" lid 1 4xEDR

Ca 2 "H-0002c90300000030"  # "gamma mlx4_0"
[2](2c90300000032) "S-0002c90000000002"[1]  # lid 42 lmc 0 "right" lid 2 4xQDR
"""


def first_port_in_file(path, name):
    """The LID and GID of a host's first port, read with no help from the simulator."""
    pattern = rf'^Ca\s.*# "{name} (\S+)"\n\[\d\]\((\w+)\).*# lid (\d+) '
    _, guid, lid = min(re.findall(pattern, path.read_text(), re.MULTILINE))
    return int(lid), str(ipaddress.IPv6Address(0xfe80 << 112 | int(guid, 16)))


def paths_printed(output):
    fields = re.findall(r"dgid: (\S+)\s+sgid: (\S+)\s+dlid: (\d+)\s+slid: (\d+)", output)
    return [(dgid, sgid, int(dlid), int(slid)) for dgid, sgid, dlid, slid in fields]


@pytest.mark.parametrize("topology, names, rate", [
    ("built-in", ("alpha", "gamma"), 7),
    ("stage-qdr-2014.topo", ("stage97", "stage16"), 7),
    ("dgx-ndr.topo", ("a08-p1-dgx-04-c17", "b05-p1-dgx-05-c01"), 21)])
def test_rdma_cores_clients_get_the_files_lids_and_gids(live, tmp_path, topology, names, rate):
    if topology == "built-in":
        path = tmp_path / "small.topo"
        path.write_text(SMALL_TOPOLOGY)
    else:
        path = reference(f"topologies/{topology}")
    fabric = live(f'fabric file "{path}"', start=",".join(names))
    near, far = (Host(name, fabric.host(name)["number"], *first_port_in_file(path, name))
                 for name in names)

    for form, source, target in [
            ("n", near.name, far.name), ("i", ipv4(near.number), ipv4(far.number)),
            ("i", ipv6(near.number), ipv6(far.number)), ("l", near.lid, far.lid),
            ("g", near.gid, far.gid)]:
        for flags in (["-s", source], []):
            fabric.ctl(near.name, "flush")
            output = fabric.acme(near.name, "-v", "-f", form, "-d", target, *flags)
            assert paths_printed(output) == [(far.gid, near.gid, far.lid, near.lid)], output
            assert f"rate: {rate}\n" in output and "SA verification: success" in output

    route = f"{near.gid} {far.gid} {near.lid} {far.lid}\n"
    assert fabric.run(near.name, BUILD / "tests" / "live" / "route-probe", ipv4(far.number),
                      ipv6(far.number), far.name).stdout == route * 3

    endpoints = fabric.acme(near.name, "-e")
    assert {near.name, ipv4(near.number), ipv6(near.number)} <= set(re.split(r"[,\s]", endpoints))
    header, values = fabric.acme(near.name, "-P").splitlines()[:2]
    counters = dict(zip(header.split(","), values.split(",")))
    assert counters["Error Count"] == "0" and int(counters["Resolve Count"]) >= 13


def test_a_thousand_destinations_hold_few_address_handles(live):
    """Both ways: node1 caches a thousand paths, and answers a thousand hosts."""
    fabric = live("fabric fat-tree hosts=1001\nset bulk_fetch no", start="node1")
    others = [host["ports"][0] for host in fabric.show("node[2-1001]")["hosts"].values()]
    with fabric.client("node1") as client:
        for port in others:
            assert client.resolve(dgid=port["gid"]).path.dlid == port["lid"]
        fabric.do("sa down")
        for port in others:
            assert client.resolve(dgid=port["gid"], flags=acm_client.NODELAY).status == 0
    assert fabric.host("node1")["address_handles_peak"] <= 4

    request = bytes.fromhex("012c0101" "00000001" "0000000000000001" "01400140" "01000000") \
        + b"node1".ljust(64, b"\0") + b"caller".ljust(64, b"\0") \
        + bytes.fromhex("ff154001ffff00030400").ljust(104, b"\0")
    for first in range(2, 1002, 100):
        fabric.do(f"node[{first}-{first + 99}] inject {request.hex()} to node1")
    wait_until(lambda: fabric.host("node1")["address_handles_made"] >= 1000)
    assert fabric.host("node1")["address_handles_peak"] <= 64


def test_a_port_goes_down_with_sends_in_flight(live):
    fabric = live(start="node[1-2]", build=SANITIZED)
    assert fabric.resolve("node1", "node2").status == acm_client.OK
    before = fabric.host("node1")

    fabric.do("node1 completions hold")
    with fabric.client("node1") as client:
        for number in range(16):
            client.socket.sendall(acm_client.resolve_request(f"absent{number}", tid=number))
        wait_until(lambda: fabric.host("node1")["sends_in_flight"] >= 16)
        fabric.do("node1 port down")
        replies = [client.receive() for _ in range(16)]
        assert sorted(reply.tid for reply in replies) == list(range(16))
        assert {reply.status for reply in replies} == {acm_client.BAD_SOURCE}

        fabric.do("node1 completions release", "node1 port up")
        wait_until(lambda: client.resolve("node2").status == acm_client.OK)
    after = fabric.host("node1")
    for resource in ("queue_pairs", "memory_regions", "completion_queues", "mad_ports"):
        assert after[resource] == before[resource], resource


def test_many_lookups_at_once_fetch_one_table(live):
    fabric = live("fabric fat-tree hosts=400", start="node1", build=SANITIZED)
    ports = [host["ports"][0] for host in fabric.show("node[2-400]")["hosts"].values()]
    with fabric.client("node1") as client:
        client.socket.sendall(b"".join(acm_client.resolve_request(dgid=port["gid"], tid=number)
                                       for number, port in enumerate(ports)))
        replies = {reply.tid: reply.path for reply in (client.receive() for _ in ports)}
    assert [replies[number].dlid for number in range(len(ports))] \
        == [port["lid"] for port in ports]
    sa = fabric.show()["sa"]
    assert sa["tables"] == 1 and sa["path_queries"] < len(ports) / 2, sa
