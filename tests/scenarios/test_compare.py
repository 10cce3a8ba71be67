"""`run --compare`: the same scenario with no daemons, and with each `route_prot`."""
import re

import pytest

from project import ROOT, SANITIZED
from simulator import run_json, sim

QUERY_NS = 20_600
LAUNCH = "fabric fat-tree hosts=32\n{}\n60s all resolve all by ipv4 window=1 as cold\n" \
         "+1s all resolve all by ipv4 window=1 as warm\n"


@pytest.fixture
def compare(tmp_path):
    def run(text):
        (tmp_path / "case.scn").write_text(text)
        result, = run_json("--compare", tmp_path / "case.scn", build=SANITIZED)
        return result
    return run


def test_with_no_daemon_each_lookup_is_one_query(compare):
    none = compare(LAUNCH.format(""))["compare"]["none"]
    assert none["sa"] == {"path_queries": 2048, "records": 2048, "busy_ns": 2048 * QUERY_NS,
                          "dropped": 0, "tables": 0, "joins": 0}
    for label in none["labels"].values():
        assert label["ok"] == 1024
        assert label["span_ns"] == pytest.approx(1024 * QUERY_NS, rel=0.01)


def test_a_long_queue_brings_no_resends_with_no_daemon(compare):
    none = compare("fabric fat-tree hosts=8\nsa query=100ms\n60s all resolve all as job\n"
                   )["compare"]["none"]
    assert none["labels"]["job"]["max_ns"] > 6e9
    assert (none["sa"]["path_queries"], none["labels"]["job"]["ok"]) == (64, 64)


@pytest.mark.parametrize("outage, status", [("1s", "ok"), ("40s", "timeout")])
def test_with_no_daemon_a_lookup_outlasts_only_a_short_outage(compare, outage, status):
    result = compare("fabric fat-tree hosts=2\n60s sa down\n+0s node1 resolve node2 as r\n"
                     f"+{outage} sa up\n")
    assert result["compare"]["none"]["labels"]["r"]["results"][0]["status"] == status


def test_with_no_daemon_paths_are_the_daemons_and_daemon_faults_do_nothing(compare):
    result = compare("""fabric fat-tree hosts=4 ports=2
        partition 0x8005 full=node[1-2]
        qos class=3 sl=5
        60s node4 port down
        +1s node1 resolve node[2-4] qos=3 pkey=0x8005 port=2 by gid as tenant
        +0s node1 resolve node[2-4] by lid as by-lid
        +20s all daemon stop
        +0s node1 resolve node2 as stopped
        +0s node2 daemon start""")
    none = result["compare"]["none"]["labels"]

    def paths(label):
        return [(r["status"], r.get("slid"), r.get("dlid"), r.get("sl"), r.get("pkey"))
                for r in label["results"]]
    assert paths(none["tenant"])[0] == ("ok", 5, 2, 5, 0x8005)
    assert paths(none["tenant"]) == paths(result["labels"]["tenant"])
    assert paths(none["by-lid"]) == paths(result["labels"]["by-lid"])
    assert (none["stopped"]["ok"], result["labels"]["stopped"]["ok"]) == (1, 0)
    assert result["compare"]["none"]["sa"]["joins"] == 0


def test_connections_are_compared_too(compare):
    result = compare("fabric fat-tree hosts=3\n60s node1 listen 7\n"
                     "+1s node[2-3] connect node1 service=7 as clients\n")
    assert {mode["labels"]["clients"]["ok"] for mode in result["compare"].values()} == {2}


def test_a_mode_overrides_the_scenarios_and_changes_nothing_else(compare, tmp_path):
    plain = compare(LAUNCH.format(""))
    assert plain["compare"]["sa"] == {"sa": plain["sa"], "labels": plain["labels"]}
    assert plain["digest"] == run_json(tmp_path / "case.scn")[0]["digest"]

    other = compare(LAUNCH.format("set route_prot acm on @1-9\n1s @9- set route_prot acm"))
    assert other["sa"]["path_queries"] == 0
    assert other["compare"]["sa"]["sa"] == plain["sa"]


@pytest.mark.parametrize("comparison, status", [("<=", 0), (">=", 1)])
def test_the_table_has_each_mode_and_the_status_is_the_scenarios(tmp_path, comparison, status):
    (tmp_path / "case.scn").write_text(LAUNCH.format("")
                                       + f"+1s expect sa-queries {comparison} 2000\n")
    result = sim("run", "--compare", tmp_path / "case.scn")
    assert result.returncode == status
    assert re.search(r"no daemon +route_prot sa +route_prot auto", result.stdout)
    assert re.search(r"SA: path queries +2,048 +992", result.stdout)
    assert re.search(r"warm: time +21\.\d+ms +0s", result.stdout)


def test_only_derived_paths_carry_a_launch_through_a_failover():
    result, = run_json("--compare", ROOT / "scenarios" / "what-if" / "sm-failover.scn")
    launch = {name: mode["labels"]["launch"] for name, mode in result["compare"].items()}
    for name in ("none", "sa"):
        assert launch[name]["failed"] > 0 and launch[name]["span_ns"] > 39e9
    assert (launch["auto"]["failed"], launch["auto"]["stale"]) == (0, 0)
    assert launch["auto"]["span_ns"] < 1e9


def test_the_what_ifs_run_on_default_options():
    for path in (ROOT / "scenarios" / "what-if").glob("*.scn"):
        assert not re.search(r"^[^#]*\bset\b", path.read_text(), re.M), path
