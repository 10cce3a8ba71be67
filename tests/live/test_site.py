"""Switches, cables and several subnets, under real daemons."""
import pytest

from harness import wait_until
from project import ROOT

CAMPUS = ROOT / "scenarios" / "site" / "campus"
QUERY_SA = 1 << 31
GBPS_10, GBPS_40 = 3, 7


def test_paths_follow_switches_and_cables(live):
    fabric = live(f"fabric file {CAMPUS}/iblinkinfo.txt", start="cn01,cn02,cn03")

    def rate(source, target):
        path = fabric.resolve(source, flags=QUERY_SA, sgid=fabric.gid(source),
                              dgid=fabric.gid(target)).path
        return path and path.rate

    assert rate("cn01", "cn02") == GBPS_40
    fabric.do("switch spine1 down", "cable leaf1 8 speed=SDR")
    wait_until(lambda: rate("cn02", "cn01") == GBPS_10, "the slow route")
    fabric.do("switch leaf2 down")
    wait_until(lambda: rate("cn01", "cn03") == GBPS_40, "the standby SM")
    assert rate("cn01", "cn02") is None
    fabric.do("switch leaf2 up", "switch spine1 up")
    wait_until(lambda: rate("cn02", "cn01") == GBPS_40, "the fast route")
    wait_until(lambda: fabric.resolve("cn02", "cn01").path, "a lookup by name")


@pytest.mark.parametrize("prefix", ["", " prefix=0xfec0000000000002"], ids=["same", "own"])
def test_a_daemon_keeps_two_subnets_apart(live, prefix):
    """LID 2 is a different port in each subnet, and node3 is only in the second."""
    fabric = live("fabric fat-tree hosts=2 speed=SDR subnet=compute\n"
                  f"fabric fat-tree hosts=3 speed=QDR subnet=storage{prefix}")
    near, far = (fabric.host(name)["ports"] for name in ("node1", "node2"))
    assert [port["lid"] for port in far] == [2, 2]

    def path_to(target=None, **fields):
        path = fabric.resolve("node1", target, **fields).path
        return path and (path.sgid, path.dgid, path.dlid, path.rate)

    compute = near[0]["gid"], far[0]["gid"], 2, GBPS_10
    storage = near[1]["gid"], far[1]["gid"], 2, GBPS_40
    for _ in ("cold", "cached"):
        assert path_to(sgid=near[0]["gid"], dlid=2) == compute == path_to("node2")
        assert path_to(sgid=near[1]["gid"], dlid=2) == storage == path_to("node2-2")
        assert path_to(dgid=far[1]["gid"]) == storage
        assert path_to(sgid=near[0]["gid"], dgid=far[1]["gid"]) is None
        assert path_to("node3") == (near[1]["gid"], fabric.gid("node3"), 3, GBPS_40)

    fabric.do("sa down subnet=compute", "sm restart new-lids subnet=storage")
    wait_until(lambda: path_to("node2-2") == (*storage[:2], 3, GBPS_40), "the new LID")
    assert path_to("node2") == compute
