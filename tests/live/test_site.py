"""Switches, cables and several subnets, under real daemons."""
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
