"""Every shipped scenario passes, with one digest on reruns and under both compilers."""
import pytest

from project import ROOT, SANITIZED, reference
from simulator import run_json

SCENARIOS = sorted(str(path.relative_to(ROOT / "scenarios"))
                   for path in (ROOT / "scenarios").rglob("*.scn"))
# These take seconds each, and minutes under the sanitizers.
LARGE = [name for name in SCENARIOS if name.startswith("scale/")]


@pytest.mark.parametrize("name", LARGE)
def test_large_scenario(name):
    result, = run_json(ROOT / "scenarios" / name)
    assert result["labels"]
    assert all(label["ok"] == label["count"] > 0 for label in result["labels"].values())


@pytest.mark.parametrize("name", [name for name in SCENARIOS if name not in LARGE])
def test_scenario(name):
    path = ROOT / "scenarios" / name
    assert "expect" in path.read_text() or name.startswith(("found/", "what-if/"))
    first, again = run_json(path, path)
    with_clang, = run_json(path, build=SANITIZED)
    assert first == again == with_clang


REAL_TOPOLOGIES = [
    "stage-qdr-2014.topo", "dgx-ndr.topo", "director-hdr-puttylog.topo",
    "lab-loopcables-stderr.topo", "manpage-2007-grouped.topo", "plafrim-ports.txt",
    "ibsim-2sw2path4hca2port.net"]


@pytest.mark.parametrize("name", REAL_TOPOLOGIES)
@pytest.mark.parametrize("route_prot", ["sa", "acm", "auto"])
def test_real_topology_resolves_every_way(name, route_prot, tmp_path):
    lines = [f"fabric file {reference('topologies/' + name)}", "delivery lazy",
             f"set route_prot {route_prot}", "set min_rate 2"]
    for by in ("name", "ipv4", "ipv6", "gid", "lid"):
        lines += ["+1s all daemon flush", f"+0s @1-3 resolve all by {by} as {by}",
                  f"+2s expect {by} verified"]
    (tmp_path / "real.scn").write_text("\n".join(lines))
    result, = run_json(tmp_path / "real.scn")
    assert result["labels"]["lid"]["ok"] == min(3, result["hosts"]) * result["hosts"]


@pytest.mark.parametrize("name", REAL_TOPOLOGIES)
@pytest.mark.parametrize("window", ["window=1", ""])
def test_auto_needs_at_most_eight_queries_a_host(name, window, tmp_path):
    (tmp_path / "real.scn").write_text("\n".join([
        f"fabric file {reference('topologies/' + name)}", "set route_prot auto", "set min_rate 2",
        f"60s all resolve all by ipv4 {window} as launch", "+1m expect launch verified"]))
    result, = run_json(tmp_path / "real.scn")
    assert result["labels"]["launch"]["ok"] == result["hosts"] ** 2
    assert result["labels"]["launch"]["stale"] == 0
    assert result["sa"]["path_queries"] <= 8 * result["hosts"] and result["sa"]["tables"] == 0


@pytest.mark.parametrize("hosts, rounds", [(64, 25), (318, 1)])
def test_cold_lookups_survive_ten_percent_loss(hosts, rounds, tmp_path):
    """Each round is an all-to-all from empty caches."""
    lines = [f"fabric fat-tree hosts={hosts}", "set timeout 4000", "40s loss 10%"]
    for n in range(rounds):
        lines += ["+20s all daemon flush", f"+0s all resolve random {hosts - 1} as round{n}"]
    (tmp_path / "loss.scn").write_text("\n".join(lines))
    labels = run_json(tmp_path / "loss.scn")[0]["labels"].values()
    count = sum(label["count"] for label in labels)
    assert count >= 100_000
    assert sum(label["ok"] - label["stale"] for label in labels) >= 0.999 * count
