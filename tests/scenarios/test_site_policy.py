"""OpenSM's policy files in a scenario, and `ibway-sim diff`."""
import json
import os
import re
import subprocess

import pytest

from project import BUILD, ROOT
from simulator import run_json, sim

CAMPUS = ROOT / "scenarios" / "site" / "campus"
PARTITIONS = (CAMPUS / "partitions.conf").read_text()
QOS = (CAMPUS / "qos-policy.conf").read_text()
DEFAULT_LEVEL = "qos-levels qos-level name: DEFAULT\nsl: 0\nend-qos-level end-qos-levels\n"


@pytest.mark.parametrize("topology", ["ibnetdiscover.txt", "iblinkinfo.txt", "iblinkinfo-line.txt",
                                      "opensm-subnet.lst"])
def test_every_answer_that_opensm_gave_on_the_campus(tmp_path, topology):
    lines = [f"fabric file {CAMPUS / topology}", f"partitions file {CAMPUS}/partitions.conf",
             f"qos file {CAMPUS}/qos-policy.conf", "set qos_service_ids 0-0xffffffff"]
    rows = [line.split() for line in (CAMPUS / "opensm-answers.txt").read_text().splitlines()[1:]]
    assert len(rows) == 48
    for n, (source, target, pkey, service, qos, *path) in enumerate(rows):
        lines += [f"+1s {source} resolve {target} by gid pkey={pkey} service={service} qos={qos} "
                  f"as r{n}"]
        lines += [f"+15s expect r{n} failed"] if path == ["none"] else [
            f"+15s expect r{n} ok", "+0s expect r{} path sl={} mtu={} rate={}".format(n, *path)]
    (tmp_path / "answers.scn").write_text("\n".join(lines))
    run_json(tmp_path / "answers.scn")


@pytest.fixture
def diff(tmp_path):
    def run(*flags, topology=CAMPUS / "ibnetdiscover.txt", **files):
        for name, text in files.items():
            (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
            flags += ("--" + name.replace("_", "-"), name)
        return sim("diff", topology, *flags, cwd=tmp_path)
    return run


def rows(result, *keys):
    return [tuple(row.get(key) for key in ("change", "from", "to", *keys))
            for row in json.loads(result.stdout)["changes"]]


def test_a_host_that_is_dropped_from_a_partition_loses_its_servers(diff):
    result = diff("--json", old_partitions=PARTITIONS, old_qos=QOS,
                  new_partitions=PARTITIONS.replace("0x0000000000100009,", ""))
    assert (result.returncode, result.stderr) == (1, "")
    assert rows(result, "partitions", "service_ids", "qos_classes", "pairs") == [
        ("lost", "cn02", "oss[1-2]", ["0x0010"], "any", "any", 2),
        ("lost", "oss[1-2]", "cn02", ["0x0010"], "any", "any", 2)]


def test_a_limited_default_partition_cuts_everyone_off_but_from_the_sm(diff):
    text = "Default=0x7fff : ALL=limited, SELF=full ;\n"
    result = diff(new_partitions=text)
    assert result.returncode == 1
    assert "lost     cn[01-06],oss[1-2] -> cn[01-06],oss[1-2]\n" in result.stdout
    assert "56 lose a path" in result.stdout
    assert rows(diff("--json", "--sm", "oss2", new_partitions=text), "partitions") == [
        ("lost", "cn[01-06],oss1", "cn[01-06],oss1", ["unnamed", "0x7fff"])]


def test_a_changed_level_is_reported_for_the_queries_that_get_it(diff):
    result = diff("--json", old_qos=QOS,
                  new_qos=QOS.replace("sl: 3", "sl: 4\nrate-limit: 3").replace(": 2\n", ": 1\n"))
    assert result.returncode == 0
    assert rows(result, "service_ids", "qos_classes", "sl", "rate_mbps") == [
        ("changed", "cn[01-06],oss[1-2]", "cn[01-06]", "0x10603db", "any",
         {"old": 2, "new": 1}, None),
        ("changed", "cn[01-06],oss[1-2]", "oss[1-2]", "0x10603db", "not 4-6",
         {"old": 2, "new": 1}, None),
        ("changed", "cn[01-06],oss[1-2]", "oss[1-2]", "any", "4-6",
         {"old": 3, "new": 4}, {"old": 40000, "new": 10000})]


def test_a_level_that_forbids_the_way_back_loses_the_path_both_ways(diff):
    result = diff("--json", old_qos=QOS, new_qos=QOS.replace("sl: 3", "sl: 3\npkey: 0x10"))
    assert {row[1:3] for row in rows(result) if row[0] == "lost"} == {
        ("cn[01-06]", "oss[1-2]"), ("oss[1-2]", "cn[01-06],oss[1-2]")}


def test_ports_of_one_host_are_named_only_where_they_differ(diff, tmp_path):
    (tmp_path / "slurm").write_text("SwitchName=a Nodes=n[8-11]\nSwitchName=b Nodes=n[8-11]\n"
                                    "SwitchName=top Switches=a,b\n")
    guids = [line.split()[6] for line in sim("topology", "--ports", tmp_path / "slurm")
             .stdout.splitlines() if "mlx5_1" in line or " n8 " in line]
    result = diff("--json", topology="slurm", new_partitions=(
        f"Default=0x7fff : ALL=full; a=1, defmember=full : {','.join(guids)};"))
    assert (result.returncode, rows(result)) == (0, [("gained", *["n8,n[9-11]-2"] * 2)])


@pytest.mark.parametrize("save", [
    lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"), lambda text: text.encode("utf-16"),
    lambda text: text.rstrip("\n"), lambda text: text.replace("\n", " # a note\n\n\t"),
    lambda text: re.sub(r" *([,=:]) *", r"\t\1  ", text)])
def test_a_policy_reads_the_same_however_it_was_saved(diff, save):
    result = diff(old_partitions=PARTITIONS, old_qos=QOS,
                  new_partitions=save(PARTITIONS), new_qos=save(QOS))
    assert (result.returncode, result.stdout) == (0, "No path changes.\n")


@pytest.mark.parametrize("name, text, line, cause", [
    ("partitions", "a=1 : ALL;\nb=2 : cn01;\n", 2, "'cn01' is not a port GUID"),
    ("partitions", "a=1 : all;\n", 1, "did you mean 'ALL'"),
    ("partitions", "a=1 : ALL\nb=2 : ALL;\n", 2, "on line 1 lacks its ';'"),
    ("partitions", "a=zz : ALL;\n", 1, "'zz' is not a pkey"),
    ("partitions", "a=1 ALL;\n", 1, "a ':'"),
    ("partitions", "a=1 : ALL_VCAS;\n", 1, "ALL_VCAS"),
    ("partitions", "a=1 :\n 0x100001,\n", 2, "cut off"),
    ("partitions", "a=1 : 0x1000", 1, "cut off"),
    ("partitions", "".join(f"p={n} : ALL;\n" for n in range(1, 129)), 128, "limit of 128"),
    ("qos", QOS[:QOS.index("end-qos-ulps")], 30, "the qos-ulps of line 28 has no end"),
    ("qos", QOS.replace("mtu-limit", "mtu-limt"), 16, "did you mean 'mtu-limit:'"),
    ("qos", QOS.replace("mtu-limit: 3", "mtu-limit: 2048"), 16, "from 1 to 5"),
    ("qos", QOS.replace("sl: 3", "sl: 3\nsl: 4"), 16, "given twice"),
    ("qos", QOS.replace("sl: 3", ""), 17, "has no 'sl:'"),
    ("qos", QOS.replace("tion: Servers", "tion: Serves"), 22, "no port-group is named 'Serves'"),
    ("qos", QOS.replace("tion: Servers", 'tion: Servers"'), 22, "quote is not closed"),
    ("qos", QOS.replace("DEFAULT", "Usual"), 31, "named DEFAULT"),
    ("qos", QOS.replace("qos-class:", "sl:"), 23, "cannot stand in the qos-match-rule"),
    ("qos", DEFAULT_LEVEL + "qos-ulps\nipoib, pkey 5 : 1\nend-qos-ulps", 5, "two full members"),
    ("qos", "qos-ulps\n" + "sdp : 1\n" * 1025, 1026, "limit of 1024"),
], ids=lambda value: str(value)[:24])
def test_a_bad_policy_is_refused_with_its_line_and_cause(diff, name, text, line, cause):
    result = diff(**{f"new_{name}": text})
    assert (result.returncode, result.stdout) == (2, "")
    assert result.stderr.startswith(f"new_{name}:{line}: ") and cause in result.stderr


@pytest.mark.parametrize("name, text, cause", [
    ("partitions", "Default=0x7fff : ALL=full, 0xdead;\n", "has the GUID 0xdead"),
    ("partitions", "Default=0x7fff : ALL=full; a=1 : 0x100001=FULL;\n", "takes it for limited"),
    ("qos", "port-groups port-group port-guid: 0xdead name: a\nend-port-group end-port-groups\n"
     + DEFAULT_LEVEL, "has the GUID 0x000000000000dead"),
    ("qos", "", "no policy is defined"),
])
def test_what_opensm_lets_pass_is_only_a_warning(diff, name, text, cause):
    result = diff(**{f"new_{name}": text})
    assert result.returncode == 0
    assert result.stderr.startswith(f"new_{name}:1: warning: ") and cause in result.stderr


def test_the_guide_runs_as_it_is_written(tmp_path):
    guide = (ROOT / "docs" / "site.md").read_text().replace("/tmp/", f"{tmp_path}/")
    counts, policy, scenario, what_ifs, _ = guide.split("```")[1::2]
    commands, shown = policy.split("new.conf\nlost")
    script = re.sub(r"^\$ ", "", f"{counts}{scenario}{what_ifs}{commands}new.conf", flags=re.M)
    result = subprocess.run(["sh", "-ec", script], cwd=CAMPUS, capture_output=True, text=True,
                            env={"PATH": f"{BUILD / 'sim'}:{os.defpath}"})
    assert (result.returncode, result.stderr) == (1, "")
    assert result.stdout.endswith("lost" + shown)
    assert sorted(path.name for path in tmp_path.glob("*.html")) == ["leaf.html", "uplink.html"]


@pytest.mark.parametrize("lines, cause", [
    ("0s switch leaf9 down", "there is no switch 'leaf9'; did you mean"),
    ("0s cable leaf1 5 down", "port 5 of leaf1 has no cable"),
    ("0s cable leaf1 7", "state"),
    ("0s cable leaf1 7 width=3", "1, 2, 4, 8 or 12"),
    ("0s sa down subnet=b", "no fabric line has subnet=b"),
    ("fabric fat-tree hosts=2", "give each line a subnet=NAME"),
    ("fabric fat-tree hosts=2 subnet=A", "already a subnet called"),
    (f"fabric file {CAMPUS}/iblinkinfo.txt subnet=b", "is also in an earlier subnet"),
    ("qos file absent.conf", "there is no policy file"),
])
def test_a_bad_line_about_the_site_is_refused(tmp_path, lines, cause):
    (tmp_path / "bad.scn").write_text(f"fabric file {CAMPUS}/ibnetdiscover.txt subnet=a\n{lines}\n")
    result = sim("run", "bad.scn", cwd=tmp_path)
    assert result.returncode == 2
    assert result.stderr.startswith("bad.scn:2: ") and cause in result.stderr
