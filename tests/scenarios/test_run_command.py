"""What `ibway-sim run` prints, and how it fails."""
import json
import os
import pty
import subprocess
import sys

import pytest

from project import BUILD, ROOT
from simulator import run_json, sim

HEADER = "fabric fat-tree hosts=3\nstopped node3\n"
TOPOLOGY = 'Switch 8 "S"\n[1] "A"[1]\n\nHca 1 "A"\n[1] "S"[1]\n'


@pytest.fixture
def scenario(tmp_path):
    def write(text):
        (tmp_path / "case.scn").write_text(text)
        return tmp_path / "case.scn"
    return write


def test_json_has_the_documented_keys(scenario):
    result, = run_json(scenario(HEADER + "1s node1 resolve node[2-3] as both\n"))
    assert (result["passed"], result["seed"], result["hosts"]) == (True, 1, 3)
    assert result["virtual_ns"] == 10_072_000_000
    assert result["events"] > result["multicasts"] > 0
    assert {"path_queries": 1, "records": 1, "dropped": 0}.items() <= result["sa"].items()

    label = result["labels"]["both"]
    found, dead = label["results"]
    assert {"count": 2, "ok": 1, "failed": 1, "pending": 0, "stale": 0, "unverified": 0,
            "p50_ns": found["ns"], "p99_ns": dead["ns"], "max_ns": 9_072_000_000
            }.items() <= label.items()
    assert {"source": "node1", "target": "node2", "status": "ok", "slid": 1, "dlid": 2,
            "dgid": "fe80::2:c903:0:201", "sl": 0, "pkey": 0xffff, "mtu": 5, "rate": 17
            }.items() <= found.items()
    assert dead["status"] == "timeout" and "dlid" not in dead


def test_results_are_listed_up_to_64(scenario):
    labels = run_json(scenario(HEADER + "1s node1 resolve node2 repeat=64 as few\n"
                                        "1s node1 resolve node2 repeat=65 as many\n"))[0]["labels"]
    assert len(labels["few"]["results"]) == 64 and "results" not in labels["many"]


def test_seed_changes_the_run():
    path = ROOT / "scenarios" / "first.scn"
    results = [run_json(path, *flags)[0] for flags in ([], ["--seed", 7], ["--seed", 8])]
    assert [result["seed"] for result in results] == [7, 7, 8]
    assert results[0]["digest"] == results[1]["digest"] != results[2]["digest"]


def test_random_targets_are_distinct_others(scenario):
    result, = run_json(scenario("fabric fat-tree hosts=8\n1s all resolve random 7 as each\n"))
    pairs = {(r["source"], r["target"]) for r in result["labels"]["each"]["results"]}
    assert len(pairs) == 56 and all(source != target for source, target in pairs)


@pytest.mark.parametrize("line, expected, actual", [
    ("expect r timeout", "to be timeout", "node1 -> node2: ok"),
    ("expect r pending", "to be pending", ": ok"),
    ("expect r failed", "to be failed", ": ok"),
    ("expect r unverified", "to be unverified", ": ok"),
    ("expect r ok within 1us", "within 1us", "after 24.6us"),
    ("expect mixed ok at-least 51%", "to be ok", "node1 -> node3: pending"),
    ("expect r path dlid=9", "expected dlid=9", "got dlid=2"),
    ("expect node1 state node2 INIT", "in INIT", "got READY"),
    ("expect sa-queries >= 5", "sa-queries >= 5", "got 1"),
    ("expect node1 counter resolves == 9", "resolves == 9", "got 3"),
])
def test_false_expectation_gives_line_expected_and_actual(scenario, line, expected, actual):
    path = scenario(HEADER + "1s node1 resolve node2 as r\n"
                    f"1s node1 resolve node[2-3] as mixed\n+1s {line}\n")
    result = sim("run", "--json", path)
    assert result.returncode == 1 and json.loads(result.stdout)["passed"] is False
    assert result.stderr.startswith(f"{path}:5: expected ")
    assert expected in result.stderr and actual in result.stderr


def test_stale_answer_is_not_ok(scenario):
    result = sim("run", "--json", scenario(
        HEADER + "40s node1 resolve node2 as warm\n+1s drop next all announcement\n"
        "+0s node2 lid 900\n+1s node1 resolve node2 as old\n+1s expect old ok\n"))
    assert result.returncode == 1 and "ok but stale" in result.stderr
    assert json.loads(result.stdout)["labels"]["old"]["stale"] == 1


def test_lid_in_use_is_bad_input_and_other_files_still_run(scenario):
    path = scenario(HEADER + "1s node1 lid 2\n")
    result = sim("run", "--json", path, ROOT / "scenarios" / "first.scn")
    assert result.returncode == 2 and result.stderr.startswith(f"{path}:3: ")
    assert json.loads(result.stdout)["passed"]


@pytest.mark.parametrize("text, advice", [
    ("fabric fat-tree hosts=46000\ndelivery eager\n", "delivery lazy"),
    ("fabric fat-tree hosts=4400\n1s all resolve all as r\n", "window=N"),
    ("fabric fat-tree hosts=40000\n1s @1-3000 resolve @1-5000 warm as r\n", "path tables"),
])
def test_run_that_is_too_large_is_refused_with_the_estimate(scenario, text, advice):
    result = sim("run", scenario(text))
    assert result.returncode == 2
    assert "would need about" in result.stderr and "GiB" in result.stderr
    assert advice in result.stderr


def test_trace_tells_the_story_of_a_lookup(scenario):
    result = sim("run", "--trace", "-", scenario(
        HEADER + "40s node1 daemon flush\n+0s drop next 1 addr-response\n"
        "+0s node1 resolve node2 as r\n"))
    story = iter(result.stdout.splitlines())
    for step in ["a client asks for node2, which is in INIT", "sends addr-query for node2",
                 "dropped addr-response", "sends addr-query for node2", "gets addr-response",
                 "sends path-query", "gets path-response", "answers ok for node2"]:
        assert any(step in line for line in story), step


@pytest.mark.parametrize("flag", ["--trace", "--pcap", "--report"])
def test_output_never_overwrites_a_scenario(scenario, flag):
    path = scenario(HEADER)
    assert sim("run", flag, path, ROOT / "scenarios" / "first.scn").returncode == 2
    assert path.read_text() == HEADER
    assert sim("run", flag, path.parent / "absent" / "out", path).returncode == 2


@pytest.mark.parametrize("lines, complaint", [
    ("set addr_preload acm_hosts\nset addr_data_file names", "is an input"),
    ("set addr_preload acm_hosts\n1s node1 set ADDR_DATA_FILE names", "is an input"),
    ("set addr_data_file names\n0s node1 reslove node2 as r", "reslove")],
    ids=["header line", "timed line", "bad scenario"])
def test_output_never_overwrites_a_preload_file(scenario, lines, complaint):
    path = scenario(f"{HEADER}{lines}\n")
    names = path.with_name("names")
    names.write_text("store fe80::1\n")
    result = sim("run", "--trace", names, ROOT / "scenarios" / "first.scn", path)
    assert (result.returncode, names.read_text()) == (2, "store fe80::1\n")
    assert complaint in result.stderr


def test_piped_topology_is_read_once(scenario):
    path = scenario("fabric file /dev/stdin\n")
    for _ in range(2):
        assert sim("run", "--trace", path.with_name("out"), path, input=TOPOLOGY).returncode == 0


def test_two_outputs_cannot_be_one_file(scenario):
    path = scenario(HEADER)
    path.with_name("link").symlink_to(".")
    result = sim("run", "--trace", path.with_name("out"), "--pcap", f"{path.parent}/link/out", path)
    assert (result.returncode, path.with_name("out").exists()) == (2, False)
    assert "two outputs" in result.stderr
    assert sim("run", "--trace", "/dev/null", "--pcap", "/dev/null", path).returncode == 0


@pytest.mark.parametrize("line, advice", [("0s node1 resolve node2-1 as r", "write name:node2-1"),
                                          ("1s set timeout 5", "'set' needs hosts before it")])
def test_near_miss_says_what_to_write(scenario, line, advice):
    result = sim("run", scenario(f"{HEADER}{line}\n"))
    assert result.returncode == 2 and advice in result.stderr


@pytest.mark.parametrize("flag", ["--trace", "--pcap", "--report"])
def test_output_never_overwrites_a_topology_or_an_input_spelt_otherwise(scenario, flag):
    path = scenario("fabric file site.net\n")
    site, bare, old = (path.with_name(name) for name in ("site.net", "job", "old.out"))
    site.write_text(TOPOLOGY)
    bare.write_text(HEADER)
    assert sim("run", flag, site, path).returncode == 2
    assert sim("run", flag, f"{path.parent}/./job", bare).returncode == 2
    assert (site.read_text(), bare.read_text()) == (TOPOLOGY, HEADER)
    assert [sim("run", flag, old, path).returncode for _ in range(2)] == [0, 0]


@pytest.mark.parametrize("text, message", [
    (TOPOLOGY, ":1: this is a topology, not a scenario"),
    ("fabric file my site.topo\n", ":1: unexpected 'site.topo'; put double quotes"),
    (HEADER + f"seed {2**63}\n", f":3: the seed must be a whole number from 0 to {2**63 - 1}"),
])
def test_common_slips_are_named(scenario, text, message):
    result = sim("run", scenario(text))
    assert result.returncode == 2 and message in result.stderr


def test_long_run_shows_progress_only_on_a_terminal(scenario):
    # Few events, each a multicast to every host: seconds of work, killed at its first line.
    path = scenario("fabric fat-tree hosts=700\ndelivery eager\n40s node1 resolve all as job\n")
    ours, theirs = pty.openpty()
    with subprocess.Popen([BUILD / "sim" / "ibway-sim", "run", path], stdout=subprocess.DEVNULL,
                          stderr=theirs) as process:
        os.close(theirs)
        shown = os.read(ours, 4096)
        process.kill()
    os.close(ours)
    assert b"requests pending" in shown
    assert sim("run", ROOT / "scenarios" / "first.scn").stderr == ""


def test_span_runs_from_the_first_request_to_the_last_answer(scenario):
    label = run_json(scenario("fabric fat-tree hosts=9\n60s node1 resolve @2- window=1 as job\n")
                     )[0]["labels"]["job"]
    assert label["span_ns"] == sum(result["ns"] for result in label["results"]) > label["max_ns"]


@pytest.mark.parametrize("expectation, cause", [
    ("none ok", "no request"), ("none failed at-least 0%", "no request"),
    ("none path sl=0", "no request"), ("@9- state node1 INIT", "no host"),
    ("@4-8 counter malformed == 0", "no host")])
def test_an_expectation_about_nothing_fails(scenario, expectation, cause):
    path = scenario(HEADER + f"1s @9- resolve node1 as none\n2s expect {expectation}\n")
    result = sim("run", path)
    assert result.returncode == 1
    assert result.stderr.startswith(f"{path}:4: ") and cause in result.stderr


@pytest.mark.parametrize("bad", [b"\x1b[2J", "\u009b2J".encode(), b"\x9b2J", b"\x07"])
def test_no_control_character_reaches_the_terminal(tmp_path, bad):
    path = tmp_path / os.fsdecode(b"case" + bad + b".scn")
    path.write_bytes(HEADER.encode() + b"1s node1 resolve name:a" + bad + b" as b" + bad
                     + b"\n20s expect b" + bad + b" ok\n")
    missing = os.fsdecode(b"missing" + bad)
    cabling, policy = ROOT / "scenarios/site/campus/topology.conf", path.with_suffix(".conf")
    policy.write_text("Default=0x7fff : 0xdead;\n")
    for arguments in (["run", "--trace", "-", path], ["run", "--json", path], ["run", missing],
                      ["topology", missing], ["run", "--seed", missing, path], [missing],
                      ["run", "--report", f"{tmp_path}/{missing}/x", path],
                      ["diff", missing, "--new-qos", missing], ["replay", missing],
                      ["diff", cabling, "--new-qos", "/dev/null", "--sm", missing],
                      ["diff", cabling, "--new-partitions", policy],
                      ["live", missing, "--dir", tmp_path], ["do", "--dir", missing, "show"]):
        result = subprocess.run([BUILD / "sim" / "ibway-sim", *arguments], capture_output=True)
        shown = (result.stdout + result.stderr).decode()
        assert result.returncode != 0 and "\\x" in shown or "--seed" in arguments, arguments
        assert shown.replace("\n", "").isprintable(), arguments


def test_pairs_of_hosts_have_their_own_service_levels(scenario):
    result, = run_json(scenario("fabric fat-tree hosts=8\nqos pairs=4\nqos class=3 sl=9\n"
                                "60s all resolve all as all\n+0s @1 resolve @2- qos=3 as ruled\n"
                                "+1s expect all ok\n+0s expect ruled path sl=9\n"))
    levels = {(r["source"], r["target"]): r["sl"] for r in result["labels"]["all"]["results"]}
    assert set(levels.values()) == {0, 1, 2, 3}
    assert all(levels[a, b] == levels[b, a] for a, b in levels)


def test_an_sa_can_ignore_questions_about_the_fabric(scenario):
    launch = "fabric fat-tree hosts=128\nsa tables={}\n60s @1-4 resolve all as job\n"
    answering, dropping = (sim("run", "--trace", "-", scenario(launch.format(choice))).stdout
                           for choice in ("answer", "drop"))
    assert "gets table-response" in answering and "ignores such queries" not in answering
    assert "gets table-response" not in dropping and "ignores such queries" in dropping
    assert "job: 512 of 512 ok" in dropping


@pytest.mark.parametrize("by, last", [("name", "unknown-0-2"), ("ipv4", "198.19.0.2"),
                                      ("ipv6", "2001:db8:dead::2"), ("gid", "fe80::dead:0:0:2")])
def test_unknown_addresses_differ_and_fail(scenario, by, last):
    result, = run_json(scenario(HEADER + f"60s node1 resolve unknown 3 by {by} user=7 as r\n"))
    targets = [r["target"] for r in result["labels"]["r"]["results"]]
    assert (len(set(targets)), targets[-1], result["labels"]["r"]["failed"]) == (3, last, 3)


def peak_gib_of(path):
    """A fresh interpreter starts the run, since a child's peak begins at its parent's size."""
    measure = "import resource, subprocess, sys; subprocess.run(sys.argv[1:]); " \
              "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    result, peak_kib = subprocess.check_output(
        [sys.executable, "-c", measure, BUILD / "sim" / "ibway-sim", "run", "--json", path]
    ).splitlines()
    return json.loads(result), int(peak_kib) / 2**20


def test_the_estimate_of_memory_covers_path_tables(scenario):
    """Few lookups bring a table in each partition, as hosts are told that the fabric is small."""
    launch = "fabric fat-tree hosts=2000\nset fabric_size 50\nset bulk_fetch {}\n" \
             "partition 1 full=all\npartition 2 full=all\n" + "".join(
                 f"+60s @1-150 resolve @1-40 by gid pkey={pkey} as in{pkey}\n"
                 for pkey in ("default", 1, 2))
    result, peak_gib = peak_gib_of(scenario(launch.format("yes")))
    assert result["sa"]["tables"] >= 400
    assert sim("run", "--max-memory", peak_gib, scenario(launch.format("yes"))).returncode == 2
    assert sim("run", "--max-memory", peak_gib, scenario(launch.format("no"))).returncode == 0


@pytest.mark.parametrize("hosts, line", [(500, "partition {} full=all"),
                                         (500, "1s all partition add {}"),
                                         (80, "partition {} full=all")])
def test_the_estimate_of_memory_covers_partitions(scenario, hosts, line):
    path = scenario("\n".join([f"fabric fat-tree hosts={hosts}",
                               *(line.format(n) for n in range(1, 31)), "60s sa up"]))
    _, peak_gib = peak_gib_of(path)
    assert sim("run", "--max-memory", peak_gib, path).returncode == 2
    assert sim("run", "--max-memory", 2 * peak_gib, path).returncode == 0
