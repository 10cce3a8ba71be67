"""The hardware backend under the faults of an adapter, and ci/check-hardware."""
import json
import os
import re

import pytest

import acm_client
from harness import wait_until
from project import BUILD, ROOT, SANITIZED

RESOURCES = ("queue_pairs", "memory_regions", "completion_queues", "mad_ports")
SLOW_TRUNK = """
Switch 2 "S-01" # "left" base port 0 lid 11 lmc 0
[1] "H-10"[1](11) # "node1 mlx4_0" lid 1 4xQDR
[2] "S-02"[2] # "right" lid 12 4xSDR

Switch 2 "S-02" # "right" base port 0 lid 12 lmc 0
[1] "H-20"[1](21) # "node2 mlx4_0" lid 2 4xQDR
[2] "S-01"[2] # "left" lid 11 4xSDR

Ca 1 "H-10" # "node1 mlx4_0"
[1](11) "S-01"[1] # lid 1 lmc 0 "left" lid 11 4xQDR

Ca 1 "H-20" # "node2 mlx4_0"
[1](21) "S-02"[1] # lid 2 lmc 0 "right" lid 12 4xQDR
"""


def status(fabric, host="node1"):
    return json.loads(fabric.ctl(host, "--json", "status").stdout)


def reaches(fabric, host, target, source=None):
    """A lookup that the cache cannot answer."""
    fabric.ctl(host, "flush")
    return fabric.resolve(host, target, source).path


@pytest.mark.parametrize("fault, counter", [("send", "failed_sends"), ("handle", "failed_handles")])
def test_failure_costs_only_that_send_and_keeps_the_queue_pair(live, fault, counter):
    fabric = live("fabric fat-tree hosts=2\nset send_depth 1\nset resolve_depth 1", build=SANITIZED)
    assert reaches(fabric, "node1", "node2")
    before = status(fabric)
    fabric.do(f"node1 {fault} fail 3", "node1 port event gid")
    while status(fabric)["adapters"][counter] < 3:
        assert reaches(fabric, "node2", "node1")
    assert reaches(fabric, "node1", "node2") and reaches(fabric, "node2", "node1")
    assert status(fabric)["endpoints"][0]["qpn"] == before["endpoints"][0]["qpn"]


def test_queue_pair_in_error_is_replaced_and_nothing_is_left(live):
    fabric = live("fabric fat-tree hosts=2", build=SANITIZED)
    assert reaches(fabric, "node1", "node2")
    before = fabric.host("node1")
    for _ in range(3):
        old = status(fabric)["endpoints"][0]["qpn"]
        fabric.do("node1 qp error")
        wait_until(lambda: status(fabric)["endpoints"][0]["qpn"] not in (0, old))
        assert reaches(fabric, "node2", "node1")
    after = fabric.host("node1")
    assert [after[name] for name in RESOURCES] == [before[name] for name in RESOURCES]


def test_sends_wait_when_every_address_handle_is_in_use(live):
    fabric = live("fabric fat-tree hosts=101\nset send_depth 200", start="node1", build=SANITIZED)
    wait_until(lambda: status(fabric)["endpoints"][0]["groups"][0]["joined"])
    request = bytes.fromhex("012c0101" "00000001" "0000000000000001" "01400140" "01000000") \
        + b"node1".ljust(64, b"\0") + b"caller".ljust(64, b"\0") \
        + bytes.fromhex("ff154001ffff00030400").ljust(104, b"\0")
    fabric.do("node1 completions hold", f"node[2-101] inject {request.hex()} to node1")
    wait_until(lambda: status(fabric)["endpoints"][0]["responses_in_flight"] == 100)
    fabric.do("node1 completions release")
    wait_until(lambda: status(fabric)["adapters"]["packets_sent"] >= 100)
    assert fabric.host("node1")["address_handles_peak"] == 64
    assert status(fabric)["adapters"]["failed_sends"] == 0


def test_two_devices_with_one_node_guid_both_work(live):
    fabric = live("fabric fat-tree hosts=2 ports=2\nshare-guid node1")
    assert status(fabric)["adapters"]["devices"] == 2
    for number, port in enumerate(fabric.host("node1")["ports"], 1):
        assert reaches(fabric, "node2", f"node1-{number}").dlid == port["lid"]
        assert reaches(fabric, "node1", "node2", f"node1-{number}").slid == port["lid"]


def test_event_on_an_ethernet_port_leaves_the_other_port_served(live):
    fabric = live("fabric fat-tree hosts=2 ports=2\nethernet node1 port=2")
    fabric.do("node1 port down 2", "node1 port up 2", "node1 port event gid 2")
    assert reaches(fabric, "node2", "node1").dlid == fabric.lid("node1")
    assert [port["port"] for port in status(fabric)["ports"]] == [1]


def test_sa_is_asked_in_the_default_partition_wherever_that_is_in_the_table(live):
    fabric = live("fabric fat-tree hosts=2\npkeys all 0x8001,0,0x7fff")
    assert reaches(fabric, "node1", "node2").pkey == 0x8001


def test_loopback_has_the_rate_of_the_link(live):
    links = {"SDR width=1x": 2, "QDR": 7, "FDR": 12, "EDR width=12x": 18, "HDR width=2x": 16,
             "HDR": 17, "NDR": 21}
    fabric = live(f"fabric fat-tree hosts={len(links)}\n" + "\n".join(
        f"link node{number} speed={link}" for number, link in enumerate(links, 1)))
    rates = [fabric.resolve(f"node{n}", f"node{n}").path.rate for n in range(1, len(links) + 1)]
    assert rates == list(links.values())


def check_hardware(fabric, *arguments):
    return fabric.run("node1", ROOT / "ci" / "check-hardware", "-O", fabric.options_file("node1"),
                      *arguments, check=False, env={**os.environ, "IBWAY_BUILD": str(BUILD)})


@pytest.mark.parametrize("beside", ["ibwayd", "ibacm"])
def test_check_hardware_agrees_with_the_sa_and_disturbs_no_daemon(live, beside):
    fabric = live("fabric fat-tree hosts=5", start="node2")
    getattr(fabric, beside)("node1")
    fabric.ibacm("node3")
    for peer in ("node2", "node3"):
        wait_until(lambda: fabric.resolve(peer, "node1", peer).path)

    def node2_knows():
        entries = json.loads(fabric.ctl("node2", "--json", "cache", "node1").stdout)["entries"]
        return {(entry["state"], entry["qpn"]) for entry in entries}
    known = node2_knows()
    assert [state for state, _ in known] == ["READY"]

    result = check_hardware(fabric, "node[2-3]", "198.18.0.2", fabric.gid("node4"), "lid:5")
    assert result.returncode == 0, result.stdout + result.stderr
    rows = re.findall(r"^\S+ +(fe80\S+) +(\d+) .* agrees$", result.stdout, re.MULTILINE)
    assert rows == [(fabric.gid(f"node{n}"), str(n)) for n in (2, 3, 2, 4, 5)]
    assert node2_knows() == known
    assert reaches(fabric, "node2", "node1").dlid == fabric.lid("node1")
    assert fabric.resolve("node1", "node3", "node1").status == acm_client.OK


def test_check_hardware_reports_a_wrong_path_and_a_silent_peer(live, tmp_path):
    """The group's rate is more than the link between the switches can carry."""
    (tmp_path / "slow.topo").write_text(SLOW_TRUNK)
    fabric = live(f"fabric file {tmp_path}/slow.topo\nset route_prot acm\nset retries 0",
                  start="node2")
    result = check_hardware(fabric, "node2", "node3")
    assert result.returncode == 1
    assert re.search(r"^node2 .*DIFFERS: Mb/s is 40000, but the SA says 10000$", result.stdout,
                     re.MULTILINE)
    assert re.search(r"^node3 +FAILED at the address stage", result.stdout, re.MULTILINE)
    assert "0 of 2 paths agree" in result.stdout


def test_check_hardware_says_what_it_lacks(live):
    fabric = live("fabric fat-tree hosts=2 ports=2", start="none")
    fabric.do("node1 port down 1")
    assert re.search(r"port 1: down\n.*port 2: .*\(used\)", check_hardware(fabric, "lid:3").stdout)
    for arguments, code, said in ((["-p", "1", "node2"], 1, "none of these ports is both active"),
                                  ([], 2, "name at least one peer"), (["lid:0"], 2, "a LID"),
                                  (["-O", "/absent", "node2"], 2, "/absent")):
        result = check_hardware(fabric, *arguments)
        assert (result.returncode, said in result.stderr) == (code, True), result.stderr
    fabric.do("node1 device remove")
    assert "no InfiniBand port was found" in check_hardware(fabric, "node2").stderr
