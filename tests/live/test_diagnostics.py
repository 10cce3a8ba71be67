"""Debian's infiniband-diags, unmodified, on the live fabric."""
import re
import subprocess

import pytest

from harness import Fabric, wait_until
from project import BUILD, SANITIZED, reference

HEADER = "fabric fat-tree hosts=70\nlink node3 speed=FDR10\nlink node4 speed=NDR width=2\n" \
         "partition 0x5 full=node[1-2]"
# The LIDs of the generated switches follow the hosts': three leaves, then two spines.
FIRST_LEAF, LAST_LEAF = 71, 73


@pytest.fixture(scope="module")
def fabric(tmp_path_factory):
    with Fabric(tmp_path_factory.mktemp("diagnostics"), HEADER, start="none",
                build=SANITIZED) as started:
        yield started


def ask(fabric, command, host="node1", **settings):
    """What the tool prints. It must not complain, unless it is allowed to fail."""
    tool, *arguments = command.split()
    result = fabric.run(host, "env", "PATH=/usr/sbin:/usr/bin:/bin", tool, *arguments, **settings)
    assert not result.stderr or not settings.get("check", True), result.stderr
    return result.stdout


def fields(text):
    return dict(re.findall(r"^\s*(\w[\w ]*?):?\.{2,}(.*)$", text, re.M))


def counters(fabric, where, flags="-x"):
    shown = fields(ask(fabric, f"perfquery {flags} {where}", host="node9"))
    return {name: int(value, 0) for name, value in shown.items()}


def test_ibstat_shows_the_port(fabric):
    shown = ask(fabric, "ibstat", host="node4")
    for line in ["CA 'mlx5_0'", "State: Active", "Physical state: LinkUp", "Rate: 200",
                 "Base lid: 4", f"SM lid: {FIRST_LEAF}", "Port GUID: 0x0002c90300000401"]:
        assert line in shown


def test_sminfo_follows_the_sm(live):
    fabric = live(HEADER, start="none")
    assert re.search(rf"sm lid {FIRST_LEAF} sm guid 0x2c90200000001, .*SMINFO_MASTER",
                     ask(fabric, "sminfo"))
    fabric.do("sa down")
    assert "MASTER" not in ask(fabric, "sminfo -t 20", check=False)
    fabric.do("sm failover", "sa up")
    assert f"sm lid {FIRST_LEAF + 1} sm guid 0x2c90200000002," in ask(fabric, "sminfo")


def test_the_sm_of_another_subnet_answers_while_one_is_down(live):
    fabric = live("fabric fat-tree hosts=2 subnet=a\nfabric fat-tree hosts=2 subnet=b",
                  start="none")
    fabric.do("sa down subnet=a")
    assert "MASTER" not in ask(fabric, "sminfo -t 20 -C mlx5_0", check=False)
    assert "MASTER" in ask(fabric, "sminfo -C mlx5_1")


@pytest.mark.parametrize("arguments, pattern, count", [
    ("", r"NodeRecord dump", 75),
    ("NR 7", r"NodeDescription\.+node7 mlx5_0", 1),
    ("-O 8", r"node8 mlx5_0", 1),
    ("-c", r"Class version\.+2", 1),
    ("-s", rf"EndPortLid\.+{FIRST_LEAF}\n", 1),
    ("SMIR", r"SMState\.+3", 1),
    (f"PIR {FIRST_LEAF}", r"PortInfoRecord dump", 65),
    ("PIR 4/1", r"LinkWidthActive:\.+2X", 1),
    ("SWIR", r"LinearFDBTop\.+0x4B", 5),
    ("LR 5", rf"ToLID\.+{FIRST_LEAF}\n", 1),
    (f"LFTR {FIRST_LEAF}/0", r"\t\t(\d+)\t\1\n", 32),
    ("PKTR 2", r"0xffff 0x8005 0x0000", 1),
    ("GIR 6", r"GUID 0\.+0x0002c90300000601", 1),
    ("--src-to-dst 1:4", r"dlid\.+4\n", 1)])
def test_saquery(fabric, arguments, pattern, count):
    shown = ask(fabric, f"saquery {arguments}")
    assert len(re.findall(pattern, shown)) == count, shown[:2000]


def test_ibhosts_and_iblinkinfo_see_a_pulled_cable(fabric):
    assert len(ask(fabric, "ibhosts").splitlines()) == 70
    links = ask(fabric, "iblinkinfo -l")
    assert re.search(r'4X +10.0 Gbps \(FDR10\) Active/ +LinkUp\)==>.*"node3 ', links)
    assert re.search(r'2X +106.25 Gbps Active/ +LinkUp\)==>.*"node4 ', links)

    fabric.do("node20 port down")
    assert "node20 " not in ask(fabric, "ibhosts")
    assert re.search(rf'"  *{FIRST_LEAF} +20\[ +\] ==\( +Down/ Polling',
                     ask(fabric, "iblinkinfo -l"))
    fabric.do("node20 port up")
    assert counters(fabric, "20", flags="")["LinkDownedCounter"] == 1


def trace(fabric, source, target):
    """The port by which each hop is left, with the name of the node that it leads to."""
    return re.findall(r'^\[(\d+)\] -> .*"(\w+)', ask(fabric, f"ibtracert {source} {target}"), re.M)


def test_ibtracert_goes_round_a_dead_cable(live):
    fabric = live(HEADER, start="none")
    assert trace(fabric, 2, 9) == [("1", "switch1"), ("9", "node9")]
    before = trace(fabric, 2, 70)
    assert [name for _, name in before[::2]] + [before[3][1]] == ["switch1", "switch3", "node70"]

    fabric.do(f"switch {before[1][1]} down")
    wait_until(lambda: "node70" in ask(fabric, "ibtracert -t 20 2 70", check=False))
    after = trace(fabric, 2, 70)
    assert len(after) == 4 and after[1][1] != before[1][1]


def test_perfquery_counts_what_was_sent_on_each_hop_until_it_is_reset(fabric):
    uplink = trace(fabric, 10, 69)[1][0]
    places = ["10 1", f"{FIRST_LEAF} {uplink}", f"{LAST_LEAF} 5"]
    for place in [*places, "69 1"]:
        ask(fabric, f"perfquery -x -R {place}")
    command = ["ibv_ud_pingpong", "-n", "50", "-s", "1000"]
    server = fabric.spawn("node69", *command)
    wait_until(lambda: fabric.run("node10", *command, "node69", check=False).returncode == 0)
    assert server.wait(60) == 0

    # In words of four bytes, with the headers of a datagram.
    for place in places:
        shown = counters(fabric, place)
        assert (shown["PortXmitPkts"], shown["PortXmitData"]) == (50, 50 * 1032 // 4), place
    assert counters(fabric, "69")["PortUnicastRcvPkts"] == 50
    assert counters(fabric, "69", flags="")["PortRcvPkts"] == 50
    assert counters(fabric, "11")["PortRcvPkts"] == 0
    ask(fabric, "perfquery -x -R 10 1")
    assert counters(fabric, "10")["PortXmitPkts"] == 0


@pytest.mark.parametrize("command", [
    "smpquery nodeinfo 999", "smpquery -D nodeinfo 0,1,2,1", "smpquery -D nodeinfo 0,1,30,1",
    "smpquery portinfo 2 9", "smpquery switchinfo 2", "ibportstate 71 2 disable", "perfquery 2 9",
    "perfquery -X 2 1"])
def test_what_no_agent_has_fails_cleanly(fabric, command):
    assert fabric.run("node1", f"/usr/sbin/{command.split()[0]}", "-t", "20", *command.split()[1:],
                      check=False).returncode != 0
    assert fabric.host("node2")["ports"][0]["active"]


def cables(text):
    """Each end's width and speed, read here and not by our own reader."""
    found, node = {}, None
    for line in text.splitlines():
        if heading := re.match(r'\s*(?:Switch|Ca)\s*\d+\s*"(.-\w+)"', line):
            node = heading[1]
        elif link := re.match(r'\s*\[(\d+)\].*?"(.-\w+)"\[(\d+)\].*\b(\d+)x(\w+)', line):
            found[(node, link[1]), (link[2], link[3])] = int(link[4]), link[5]
    return found


def narrower_ends(ends):
    """One of the files gives some cables a different width at each end."""
    return {(near, far): min(link, ends[far, near]) for (near, far), link in ends.items()}


def as_read(path):
    return [subprocess.run([BUILD / "sim" / "ibway-sim", "topology", path, *flags], check=True,
                           capture_output=True, text=True).stdout.split("LIDs")[0]
            for flags in ([], ["--ports"])]


def rediscover(live, tmp_path, header):
    (tmp_path / "found.topo").write_text(ask(live(header, start="none"), "ibnetdiscover", "@1",
                                             timeout=300))
    return tmp_path / "found.topo"


@pytest.mark.parametrize("name", [
    "stage-qdr-2014.topo", "dgx-ndr.topo", "director-hdr-puttylog.topo",
    "lab-loopcables-stderr.topo", "manpage-2007-grouped.topo", "plafrim-ports.txt",
    "ibsim-2sw2path4hca2port.net"])
def test_ibnetdiscover_gives_back_a_real_topology(live, tmp_path, name):
    path = reference(f"topologies/{name}")
    found = rediscover(live, tmp_path, f"fabric file {path}")
    assert as_read(found) == as_read(path)
    if name.endswith(".topo"):
        assert cables(found.read_text()) \
            == narrower_ends(cables(path.read_text(errors="replace"))) != {}


def test_ibnetdiscover_finds_every_cable_of_a_fat_tree(live, tmp_path):
    found = cables(rediscover(live, tmp_path, "fabric fat-tree hosts=100 ports=2").read_text())
    # 200 cables to hosts, and 32 up from each of 7 leaves, each seen from both ends.
    assert len(found) == 2 * (200 + 7 * 32)
    assert all(found[far, near] == (4, "HDR") for near, far in found)
