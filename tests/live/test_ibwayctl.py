"""Every command of ibwayctl, for people and as JSON."""
import contextlib
import json
import os
import pty
import re
import resource
import socket
import subprocess

import pytest

import acm_client as acm
from daemon_tools import NOBODY, as_nobody, ctl, ctl_json, fill, is_closed
from harness import ipv4, ipv6, peer, wait_until
from project import BUILD

QUICK = "\nset timeout 100\nset retries 0"


@pytest.fixture
def fabric(live):
    return live("fabric fat-tree hosts=4" + QUICK, start="node[1-3]")


@pytest.fixture
def run_dir(fabric):
    return fabric.run_dir("node1")


def table(text, title=None):
    """The rows under a title, as dictionaries, cut where the headings start."""
    heading, *rows = (text.split(title + "\n")[1] if title else text).split("\n\n")[0].splitlines()
    starts = [match.start() for match in re.finditer(r"\S+", heading)]
    return [{name: row[start:end].strip()
             for name, start, end in zip(heading.split(), starts, [*starts[1:], None])}
            for row in rows]


@pytest.mark.parametrize("arguments, status, said", [
    (["--help"], 0, "warm HOSTS"), (["--version"], 0, "ibwayctl 0."), ([], 2, "command is needed"),
    (["staus"], 2, "did you mean 'status'"), (["resolve"], 2, "resolve TARGET..."),
    (["status", "x"], 2, "usage"), (["--bogus"], 2, "--help"), (["resolve", "0"], 2, "not a LID"),
    (["resolve", "10.0.0.300"], 2, "not an IP"), (["resolve", "x" * 65], 2, "1 to 64"),
    (["warm", "node[1-"], 2, "node[1-"), (["warm", "a", "--rate", "0"], 2, "--rate"),
    (["flush", "--pkey", "1"], 2, "only with"), (["status", "--query-sa"], 2, "only with"),
    (["resolve", "a", "--qos", "4096"], 2, "--qos"), (["--timeout", "0", "status"], 2, "--timeout"),
    (["--timeout", "nan", "status"], 2, "--timeout"), (["\x1b[2J"], 2, r"'\x1b[2J'"),
    (["--\x1b[2J"], 2, r"--\x1b[2J"), (["--run-dir", "\x1b[2J", "status"], 1, r"\x1b[2J/"),
    (["flush", ""], 2, "1 to 64"), (["status"], 1, "not running")])
def test_usage(tmp_path, arguments, status, said):
    result = ctl(tmp_path, *arguments)
    assert result.returncode == status
    assert said in (result.stderr if status else result.stdout)


def test_host_lists_are_limited_together(tmp_path):
    def cap_memory():
        resource.setrlimit(resource.RLIMIT_AS, (512 << 20, 512 << 20))
    assert ctl(tmp_path, "resolve", "n[1-1048576]", preexec_fn=cap_memory).returncode == 1
    for lists in (["n[1-1048576]", "m"], ["n[1-1000000]"] * 200):
        result = ctl(tmp_path, "resolve", *lists, preexec_fn=cap_memory)
        assert result.returncode == 2 and "limit of 1,048,576" in result.stderr


@pytest.mark.parametrize("backlog_is_full", [False, True])
def test_every_command_gives_up_on_a_stuck_daemon(tmp_path, backlog_is_full):
    with contextlib.ExitStack() as stack:
        path = tmp_path / "ibway-control.sock"
        listener = stack.enter_context(socket.socket(socket.AF_UNIX))
        listener.bind(str(path))
        listener.listen(0 if backlog_is_full else 64)
        stack.enter_context(acm.connect(path))
        for command in ("status", "health", "resolve n[1-9999]", "cache", "flush", "warm n",
                        "reload", "metrics"):
            result = ctl(tmp_path, "--timeout", "0.05", *command.split())
            assert result.returncode == 1 and "after 0.05 s" in result.stderr + result.stdout


def test_warm_reports_how_far_it_got_in_its_time(live):
    run_dir = live("fabric fat-tree hosts=2").run_dir("node1")
    result = ctl(run_dir, "--timeout", "2", "warm", "node2,ghost")
    assert result.returncode == 1 and result.stdout.startswith("Warmed 1 of 2")


def test_resolve_keeps_no_more_waiting_than_the_daemon_takes(live):
    fabric = live("fabric fat-tree hosts=200\nset request_limit 16\nset bulk_fetch no",
                  start="node1")
    results = ctl_json(fabric.run_dir("node1"), "resolve", "lid:[2-200]")["results"]
    assert [result.get("dlid") for result in results] == list(range(2, 201))


def test_status(fabric, run_dir):
    ctl(run_dir, "resolve", "node2")
    for _ in range(3):
        fabric.resolve("node1", "node2")
    fabric.resolve("node1", "node2", "nosuch")
    status, text = ctl_json(run_dir, "status"), ctl(run_dir, "status").stdout
    assert (status["clients"]["lookups"], status["clients"]["hits"]) == (5, 3)
    assert "hit rate 60.0%" in text
    port, = table(text, "Ports")
    assert (port["STATE"], port["LID"], port["GID"]) == (
        "active", str(fabric.lid("node1")), fabric.gid("node1"))
    assert port["SA"].startswith("answering in")
    assert ipv4(1) in table(text, "Endpoints")[0]["ADDRESSES"].split()
    assert table(text, "Groups")[0]["JOINED"] == "yes"
    assert table(text, "Failed lookups") == [
        {"STAGE": "source", "CAUSE": "no-endpoint", "COUNT": "1"}]
    fabric.do("node1 port down")
    wait_until(lambda: table(ctl(run_dir, "status").stdout, "Ports")[0]["STATE"] == "down")


@pytest.mark.parametrize("lines, state, reason", [
    ("", "available", None),
    ("set bulk_fetch no", "off", "bulk_fetch is no"),
    ("sa tables=drop", "size-dropped", "dropped the last query for the fabric's size"),
    ("sa tables=drop\nset fabric_size 110", "dropped", "dropped the last table query"),
    ("partition 0x7fff full=node[2-100] limited=node1", "size-refused", "limited member"),
])
def test_status_says_why_there_are_no_tables(live, lines, state, reason):
    fabric = live(f"fabric fat-tree hosts=100\nset timeout 1000\nset retries 0\n{lines}",
                  start="node1")
    run_dir = fabric.run_dir("node1")
    assert ctl_json(run_dir, "warm", "--rate", "1000", "lid:[2-100]")["ok"] == 99
    wait_until(lambda: ctl_json(run_dir, "status")["ports"][0]["tables"]["state"] == state)
    said = re.findall(r"^Tables: +none on \S+ port 1: (.*)", ctl(run_dir, "status").stdout, re.M)
    assert [reason in line for line in said] == ([True] if reason else [])


def test_warm_tells_the_daemon_how_many_lookups_are_to_follow(live):
    """Its first 64 would not pay for a table, and this host would guess only after 200."""
    fabric = live("fabric fat-tree hosts=1000", start="node1")
    assert ctl_json(fabric.run_dir("node1"), "warm", "--rate", "1000", "lid:[2-1000]")["ok"] == 999
    sa = fabric.show()["sa"]
    assert sa["tables"] == 1 and sa["path_queries"] < 190, sa


def test_resolve_takes_every_kind_of_target(fabric, run_dir):
    lid, gid = fabric.lid("node2"), fabric.gid("node2")
    targets = ["NODE2", ipv4(2), ipv6(2), str(lid), f"lid:{lid:#x}", gid, f"gid:{gid}", "node[2]"]
    results = ctl_json(run_dir, "resolve", *targets)["results"]
    assert [(result["dlid"], result["dgid"]) for result in results] == [(lid, gid)] * len(targets)
    rows = table(ctl(run_dir, "resolve", "node[2-3]").stdout)
    assert [(row["TARGET"], row["DLID"], row["ORIGIN"]) for row in rows] == [
        ("node2", str(lid), "sa"), ("node3", str(fabric.lid("node3")), "sa")]


def test_resolve_chooses_the_port_and_the_partition(live):
    fabric = live("fabric fat-tree hosts=2 ports=2\npartition 0x8001 full=all")
    run_dir = fabric.run_dir("node1")
    assert ctl_json(run_dir, "resolve", "node2", "--pkey", "8001")["results"][0]["pkey"] == 0x8001
    result, = ctl_json(run_dir, "resolve", "node2", "--source", "node1-2")["results"]
    assert result["slid"] == fabric.host("node1")["ports"][1]["lid"]


def test_resolve_asks_as_a_program_could(live):
    fabric = live("fabric fat-tree hosts=2\nqos class=5 sl=3\nqos service=0x8000000000001234 sl=2")
    run_dir = fabric.run_dir("node1")

    def sl(*arguments):
        return ctl_json(run_dir, "resolve", *arguments)["results"][0]["sl"]
    assert [sl("node2", *flags) for flags in (
        [], ["--qos", "5"], ["--service", "0x8000000000001234"])] == [0, 3, 2]
    fabric.do("qos class=5 sl=4")
    assert sl("node2", "--qos", "5") == 3
    for target in ("node2", ipv4(2), fabric.gid("node2"), f"lid:{fabric.lid('node2')}"):
        assert sl(target, "--qos", "5", "--query-sa") == 4


def test_check_lists_and_corrects_the_paths_that_differ(live):
    fabric = live("fabric fat-tree hosts=5\nqos class=5 sl=3" + QUICK, start="node[1-2]")
    run_dir, silent = fabric.run_dir("node1"), [fabric.gid(f"node{number}") for number in (3, 4, 5)]
    wait_until(lambda: ctl(run_dir, "resolve", "node2", *silent).returncode == 0)
    ctl(run_dir, "resolve", "node2", "--qos", "5")
    result = ctl(run_dir, "check")
    assert (result.returncode, result.stdout) == (
        0, "Checked 5 of 5 paths against the SA; 0 differed.\n")

    fabric.do("node3 lid 900", "node4 port down", "qos class=5 sl=4")
    assert ctl(run_dir, "check", silent[2]).returncode == 0
    result = ctl(run_dir, "check")
    assert result.returncode == 1 and result.stdout.count(": corrected\n") == 3
    for said in ("but the SA says 900", "SL 3, but the SA says 4", "the SA has no such path"):
        assert said in result.stdout
    assert ctl(run_dir, "check").returncode == 0
    assert ctl_json(run_dir, "resolve", silent[0])["results"][0]["dlid"] == 900

    fabric.do("sa down")
    result = ctl(run_dir, "check", silent[0])
    assert result.returncode == 1 and "not checked: the SA did not answer" in result.stdout


def test_failed_resolve_names_the_stage_and_what_to_check(fabric, run_dir):
    def stages(*arguments):
        return [result.get("stage") for result in
                ctl_json(run_dir, "resolve", *arguments)["results"]]
    assert stages("node2", "node4", "lid:4000") == [None, "address", "route"]
    assert stages("node2", "--source", "nosuch") == ["source"]
    assert "no route to it" in ctl(run_dir, "resolve", "192.0.2.1").stderr
    assert "leaves from 127.0.0.1" in ctl(run_dir, "resolve", "127.0.0.1").stderr
    fabric.do("sa down")
    result = ctl(run_dir, "resolve", "node2", "node3")
    assert result.returncode == 1
    assert [row["TARGET"] for row in table(result.stdout)] == ["node2"]
    assert re.fullmatch(r"node3: failed at the route stage.*SA did not answer\n +check .*\n",
                        result.stderr)


def test_cache_and_flush(fabric, run_dir):
    def ready():
        return {entry["address"] for entry in ctl_json(run_dir, "cache")["entries"]
                if entry["state"] == "READY"}
    ctl(run_dir, "resolve", "node[2-3]")
    assert {"node2", "node3"} <= ready()
    rows = {row["ADDRESS"]: row for row in table(ctl(run_dir, "cache", "node2").stdout)}
    assert "node3" not in rows
    assert (rows["node2"]["STATE"], rows["node2"]["ORIGIN"]) == ("READY", "peer")
    assert rows[fabric.gid("node2")]["ORIGIN"] == "sa" and rows["node2"]["AGE"] != "-"

    assert ctl_json(run_dir, "flush", "node2")["flushed"] > 0
    assert ready() & {"node2", "node3"} == {"node3"}
    ctl(run_dir, "resolve", "node2")
    listed = [entry["address"] for entry in
              ctl_json(run_dir, "cache", "node[2-3]", ipv4(2), "node2")["entries"]]
    assert {"node2", "node3"} <= set(listed) and len(listed) == len(set(listed))
    assert ctl_json(run_dir, "flush", "node[2-3]")["flushed"] > 0
    assert not ready() & {"node2", "node3"}
    ctl(run_dir, "resolve", "node[2-3]")
    assert ctl(run_dir, "flush").stdout.startswith("Forgot")
    assert not ready() & {"node2", "node3"}
    assert "not in the cache" in ctl(run_dir, "cache", "ghost").stdout


def test_warm_fills_the_cache_and_reports_the_rest(fabric, run_dir):
    summary = ctl_json(run_dir, "warm", "node[2-4]")
    assert (summary["ok"], [failure["target"] for failure in summary["failures"]]) == (2, ["node4"])
    assert fabric.resolve("node1", "node3", flags=acm.NODELAY).status == acm.OK

    leader, terminal = pty.openpty()
    result = subprocess.run([BUILD / "hw" / "ibwayctl", "--run-dir", run_dir, "warm", "node[2-3]"],
                            stdout=subprocess.PIPE, stderr=terminal, text=True)
    assert result.returncode == 0 and "2 were cached already" in result.stdout
    with open(leader, "rb") as screen, open(terminal):
        assert b"#] 2/2" in screen.readline()


def test_warm_keeps_to_its_pace_and_a_large_cache_is_listed_whole(live):
    fabric = live("fabric fat-tree hosts=600", start="node1")
    run_dir = fabric.run_dir("node1")
    lids = [str(host["ports"][0]["lid"]) for host in fabric.show("node[2-600]")["hosts"].values()]
    fabric.add_options("node1", "bulk_fetch no")
    ctl(run_dir, "reload")
    summary = ctl_json(run_dir, "warm", "--rate", "1000", *lids)
    assert summary["ok"] == 599 and summary["ns"] >= (599 - 65) * 1_000_000
    assert {str(entry["dlid"]) for entry in ctl_json(run_dir, "cache")["entries"]} >= set(lids)


def test_only_root_and_the_daemons_user_may_change_things(run_dir):
    with as_nobody(run_dir):
        pass
    folder, program = os.open(run_dir, os.O_PATH), os.open(BUILD / "hw" / "ibwayctl", os.O_PATH)

    def run(*arguments):
        return subprocess.run(
            [f"/proc/self/fd/{program}", "--run-dir", f"/proc/self/fd/{folder}", *arguments],
            pass_fds=[folder, program], user=NOBODY, cwd="/", capture_output=True, text=True)
    for arguments in (["status"], ["resolve", "node2"], ["cache"], ["cache"], ["metrics"]):
        assert run(*arguments).returncode == 0
    for arguments in (["flush"], ["warm", "node[2-3]"], ["reload"], ["check"], ["record", "stop"]):
        result = run(*arguments)
        assert result.returncode == 1 and "permission denied" in result.stderr
    assert "node2" in ctl(run_dir, "cache").stdout
    os.close(folder)
    os.close(program)


def test_rude_control_connections_harm_nobody(fabric, run_dir):
    with contextlib.ExitStack() as stack:
        with as_nobody(run_dir) as folder:
            streams = [stack.enter_context(acm.connect(folder / "ibway-control.sock"))
                       for _ in range(12)]
        assert b"too many" in streams[-1].recv(200)
        fill(streams[0], b'{"command": "status"}\n')
        streams[1].sendall(b"x" * 10_000)
        assert is_closed(streams[1])
        for line in (b"[", b"7", b'{"command": 1}', b'{"command": "resolve"}',
                     b'{"command": "cache", "target": {"type": 99, "bytes": "%%"}}'):
            streams[2].sendall(line + b"\n")
            assert "error" in json.loads(streams[2].recv(200))
        streams[3].sendall(b'{"command":"resolve","target":{"type":1,"bytes":"Z2hvc3Q="}}\n' * 300)
        streams[3].close()
        assert ctl(run_dir, "resolve", "node2").returncode == 0
        wait_until(lambda: ctl_json(run_dir, "status")["waiting"] == 0)


def test_names_from_the_fabric_are_escaped(fabric, run_dir):
    with open(fabric.address_file("node2"), "ab") as file:
        file.write(b"evil\x1b[2J\xff\\ mlx5_0 1 default\n")
    assert ctl(fabric.run_dir("node2"), "reload").returncode == 0
    shown = r"evil\x1b[2J\xff" + "\\\\"
    wait_until(lambda: shown in [entry["address"] for entry in
                                 ctl_json(run_dir, "cache")["entries"]])
    assert shown in ctl(run_dir, "cache").stdout
    assert shown in ctl(fabric.run_dir("node2"), "status").stdout


def test_metrics_count_what_happened_and_pass_promtool(fabric, run_dir):
    for target in ("node2", "node2", "ghost"):
        fabric.resolve("node1", target)
    text = ctl(run_dir, "metrics").stdout
    values = {name: float(value) for name, value in
              (line.rsplit(" ", 1) for line in text.splitlines() if not line.startswith("#"))}
    histogram = "ibway_lookup_duration_seconds"
    assert values[histogram + '_bucket{result="ok",le="1e-05"}'] == 1
    assert values[histogram + '_count{result="ok"}'] == 2
    assert values[histogram + '_bucket{result="failed",le="0.03"}'] == 0
    assert values[histogram + '_sum{result="failed"}'] > 0.1
    assert values['ibway_lookup_failures_total{stage="address",cause="no-owner"}'] == 1
    assert values["ibway_route_queries_total"] == 1
    assert values['ibway_sa_queries_queued{device="mlx5_0",port="1"}'] == 0
    assert values['ibway_group_joined{device="mlx5_0",port="1",pkey="0xffff"}'] == 1
    families = ctl_json(run_dir, "metrics")["metrics"]
    assert all(family["samples"] for family in families)
    assert sum(len(family["samples"]) for family in families) == len(values)

    result = subprocess.run([peer("usr/bin/promtool"), "check", "metrics"], input=text, text=True,
                            capture_output=True)
    assert (result.returncode, result.stderr) == (0, "")
