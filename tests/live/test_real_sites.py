"""What real sites have, met by a real daemon: virtual functions, prefixes, aliases, duplicates."""
import pytest

import acm_client as acm
from daemon_tools import ctl, ctl_json
from harness import ipv4, wait_until


def test_virtual_functions_reach_the_sa_and_each_other(live):
    fabric = live("fabric fat-tree hosts=4\nvirtual node[2-3] of node1")
    for asker, owner in (("node2", "node3"), ("node2", "node4"), ("node4", "node3")):
        path = fabric.resolve(asker, owner).path
        assert (path.sgid, path.dgid) == (fabric.gid(asker), fabric.gid(owner))


def test_subnet_prefix_is_the_ports(live):
    fabric = live("fabric fat-tree hosts=2\nprefix 0xfec0000000000001")
    gid = fabric.gid("node2")
    assert gid.startswith("fec0:")
    for question in ({"target": "node2"}, {"dgid": gid}):
        path = fabric.resolve("node1", **question).path
        assert (path.sgid, path.dgid) == (fabric.gid("node1"), gid)


def test_alias_gid_is_the_source_that_was_asked_for(live):
    fabric = live("fabric fat-tree hosts=2\nalias node1 0x77")
    path = fabric.resolve("node1", sgid="fe80::77", dgid=fabric.gid("node2")).path
    assert (path.sgid, path.dlid) == ("fe80::77", fabric.lid("node2"))


def test_name_that_two_hosts_claim_is_logged_and_shown_with_both_gids(live):
    fabric = live("fabric fat-tree hosts=3", start="none")
    watcher, run_dir = fabric.ibwayd("node1"), fabric.run_dir("node1")
    for host in ("node2", "node3"):
        with open(fabric.address_file(host), "a") as file:
            file.write("twin mlx5_0 1 default\n")
        fabric.ibwayd(host)
        assert fabric.resolve(host, "node1").status == acm.OK

    def logged():
        ctl(run_dir, "flush")
        fabric.resolve("node1", "twin")
        return [line for line in watcher.output().splitlines() if "twin is claimed" in line]
    gids = {fabric.gid("node2"), fabric.gid("node3")}
    line = wait_until(logged)[0]
    row, = (row for row in ctl(run_dir, "status").stdout.splitlines() if "twin" in row)
    assert all(gid in line and gid in row for gid in gids)
    assert set(ctl_json(run_dir, "status")["endpoints"][0]["conflict"]["gids"]) == gids
    assert ctl_json(run_dir, "status")["counters"]["conflicts"] > 0


def test_partition_with_no_address_raises_no_alarm_and_is_not_listed(live):
    fabric = live("fabric fat-tree hosts=2", start="node2")
    (fabric.dir / "names").write_text("node1 mlx5_0 1 default\n")
    fabric.ibwayd("node1", "-A", fabric.dir / "names")
    fabric.do("node[1-2] partition add 0x8005")
    wait_until(lambda: fabric.resolve("node1", dgid=fabric.gid("node2"), pkey=0x8005).path)
    assert fabric.resolve("node1", "node2").status == acm.OK
    joined = [line for line in ctl(fabric.run_dir("node1"), "metrics").stdout.splitlines()
              if line.startswith("ibway_group_joined")]
    assert joined and all(line.endswith(" 1") for line in joined)
    listing = fabric.acme("node1", "-e")
    assert "0xffff" in listing and "0x8005" not in listing


@pytest.mark.parametrize("change", ["line", "option"])
def test_preloaded_name_outlives_a_flush_but_not_its_line(live, change):
    fabric = live("fabric fat-tree hosts=2", start="none")
    names, run_dir = fabric.dir / "hosts", fabric.run_dir("node1")
    names.write_text(f"old {fabric.gid('node2')}\nkept {fabric.gid('node2')}\n")
    fabric.add_options("node1", "addr_preload acm_hosts", f"addr_data_file {names}", "timeout 1",
                       "retries 0")
    fabric.ibwayd("node1")
    ctl(run_dir, "flush")
    assert wait_until(lambda: fabric.resolve("node1", "old").path).dlid == fabric.lid("node2")

    if change == "line":
        names.write_text(f"kept {fabric.gid('node2')}\n")
    else:
        fabric.add_options("node1", "addr_preload none")
    assert ctl(run_dir, "reload").returncode == 0
    assert fabric.resolve("node1", "old").status != acm.OK
    assert (fabric.resolve("node1", "kept").status == acm.OK) == (change == "line")


def test_status_shows_qos_and_the_cache_shows_a_paths_own_age(live):
    fabric = live("fabric fat-tree hosts=2\nqos class=5 sl=3")
    run_dir = fabric.run_dir("node1")
    assert fabric.resolve("node1", "node2").status == acm.OK
    wait_until(lambda: "QoS on" in ctl(run_dir, "status").stdout)
    assert all(entry["path_age_ns"] > 0 for entry in ctl_json(run_dir, "cache", "node2")["entries"])


def test_claim_and_refused_send_of_the_scenario_language_reach_real_daemons(live):
    fabric = live("fabric fat-tree hosts=3", start="node[1-2]")
    assert fabric.resolve("node1", "node2").status == acm.OK
    fabric.do(f"node2 address claim {ipv4(1)}")
    assert "already" in fabric.attempt(f"node2 address claim {ipv4(2)}").stderr
    wait_until(lambda: ctl_json(fabric.run_dir("node1"), "status")["counters"]["conflicts"])

    fabric.do("node1 umad fail all")
    result, = ctl_json(fabric.run_dir("node1"), "resolve", fabric.gid("node3"))["results"]
    assert result["cause"] == "no-umad"
    fabric.do("node1 umad fail 0")
    wait_until(lambda: fabric.resolve("node1", dgid=fabric.gid("node3")).path)
