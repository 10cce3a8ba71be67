"""ibwayctl record and ibway-sim replay."""
import concurrent.futures
import json
import os
import resource
import signal

import pytest

import acm_client as acm
from daemon_tools import NOBODY, ctl, ctl_json
from harness import ipv4, wait_until
from project import BUILD, SANITIZED
from replaying import assert_a_planted_bug_shows, replay


def status(fabric):
    return ctl_json(fabric.run_dir("node1"), "status")


def record(fabric, *arguments):
    result = ctl(fabric.run_dir("node1"), "record", *arguments)
    assert result.returncode == 0, result.stderr
    return result.stdout


def lid_of(fabric, target):
    reply = fabric.resolve("node1", target)
    return reply.status == acm.OK and reply.path.dlid


@pytest.fixture
def fabric(live):
    return live("fabric fat-tree hosts=4", start="node[1-3]")


@pytest.mark.parametrize("recorder", [BUILD, SANITIZED], ids=["gcc", "clang"])
def test_flap_new_lid_and_reload_replay_under_both_compilers(live, tmp_path, recorder):
    fabric = live("fabric fat-tree hosts=4 ports=2\npartition 0x8001 full=all", start="node[2-3]")
    (tmp_path / "hosts").write_text(f"storage {fabric.gid('node4')}\n")
    fabric.add_options("node1", "addr_preload acm_hosts", f"addr_data_file {tmp_path}/hosts")
    fabric.ibwayd("node1", build=recorder)
    path = tmp_path / "recording"
    assert lid_of(fabric, "node2") and lid_of(fabric, "storage")
    record(fabric, "start", path)
    assert lid_of(fabric, "node2") and lid_of(fabric, ipv4(3)) and lid_of(fabric, "storage")
    fabric.do("node1 port down 1")
    wait_until(lambda: not status(fabric)["ports"][0]["active"])
    fabric.do("node1 port up 1", "node2 lid 900")
    wait_until(lambda: fabric.resolve("node1", "node2", "node1").status == acm.OK
               and lid_of(fabric, "node2") == 900)
    fabric.do("node1 lid 901")
    fabric.add_options("node1", "sa_depth 2")
    assert ctl(fabric.run_dir("node1"), "reload").returncode == 0
    assert lid_of(fabric, "node3")
    record(fabric, "stop")

    assert path.stat().st_mode & 0o077 == 0
    for build in (BUILD, SANITIZED):
        result = replay(path, "--json", "--trace", tmp_path / "trace", build=build)
        verdict = json.loads(result.stdout)
        assert (result.returncode, verdict["matches"], verdict["complete"]) == (0, True, True)
        trace = (tmp_path / "trace").read_text()
        assert verdict["events"] == trace.count(" > ") > 40
        for words in ("prompt=port-error", "lid=901", "sa_depth=2", "target=node2", "dlid=900",
                      "address request for", "SA response, path", "preload-address"):
            assert words in trace
    if recorder == BUILD:
        assert_a_planted_bug_shows(path, tmp_path)


def test_starting_one_keeps_the_cache_the_queue_pair_the_counts_and_waiting_lookups(fabric,
                                                                                    tmp_path):
    def kept():
        now = status(fabric)
        return now["endpoints"][0]["qpn"], now["counters"]["route_queries"], \
            now["counters"]["resolves"], now["endpoints"][0]["groups"]
    assert lid_of(fabric, "node2")
    with concurrent.futures.ThreadPoolExecutor() as pool:
        late = pool.submit(lid_of, fabric, "node4")
        wait_until(lambda: status(fabric)["clients"]["waiting"] == 1)
        before = kept()
        fabric.do("sa down")
        record(fabric, "start", tmp_path / "recording")
        assert kept() == before
        reply = fabric.resolve("node1", "node2", flags=acm.NODELAY)
        assert (reply.status, status(fabric)["counters"]["unverified"]) == (acm.OK, 0)
        fabric.do("sa up", "node4 daemon start")
        assert late.result() == fabric.lid("node4")
    record(fabric, "stop")
    assert replay(tmp_path / "recording").returncode == 0


def test_starting_one_keeps_a_lookup_that_may_use_either_subnet(live, tmp_path):
    fabric = live("fabric fat-tree hosts=2 subnet=a\nfabric fat-tree hosts=3 subnet=b",
                  start="node1")
    with fabric.client("node1") as client:
        for name in ("node2", "node3"):  # node3 is only in the second subnet
            client.socket.sendall(acm.resolve_request(name))
        wait_until(lambda: status(fabric)["clients"]["waiting"] == 2)
        with fabric.client("node1") as later:
            later.socket.sendall(acm.resolve_request("node3"))
            record(fabric, "start", tmp_path / "recording")
            fabric.do("node[2-3] daemon start")
            assert later.receive().status == acm.OK
        assert [client.receive().status for _ in range(2)] == [acm.OK] * 2


def test_starting_one_does_not_bring_back_derived_paths_that_were_found_wrong(live, tmp_path):
    fabric = live("fabric fat-tree hosts=12\nqos pairs=8\nset route_prot auto")
    assert ctl(fabric.run_dir("node1"), "resolve", "node[2-12]").returncode == 0
    assert status(fabric)["ports"][0]["paths_differ"]
    record(fabric, "start", tmp_path / "recording")
    assert status(fabric)["ports"][0]["paths_differ"]


def test_a_file_that_was_there_is_replaced_and_made_private_unless_it_is_anothers(fabric, tmp_path):
    path = tmp_path / "recording"
    path.write_text("old" * 100_000)
    path.chmod(0o666)
    if os.geteuid() == 0:
        os.chown(path, NOBODY, -1)
        result = ctl(fabric.run_dir("node1"), "record", "start", path)
        assert result.returncode == 1 and "belongs to another user" in result.stderr
        assert path.read_text() == "old" * 100_000
        os.chown(path, 0, -1)
    record(fabric, "start", path)
    record(fabric, "stop")
    assert path.stat().st_mode & 0o777 == 0o600 and b"oldold" not in path.read_bytes()
    assert replay(path).returncode == 0


@pytest.fixture
def recording(fabric, tmp_path):
    record(fabric, "start", tmp_path / "recording")
    assert lid_of(fabric, "node2") and lid_of(fabric, "node3")
    record(fabric, "stop")
    return (tmp_path / "recording").read_bytes()


def test_a_changed_file_differs_a_cut_one_replays_and_a_wrong_one_is_refused(recording, tmp_path):
    def replay_of(content, *flags):
        (tmp_path / "changed").write_bytes(content)
        return replay(tmp_path / "changed", *flags)
    at = recording.rindex(b"\x01\x05node3")  # the lookup; an earlier one may be a cache entry
    result = replay_of(recording[:at] + recording[at:].replace(b"node3", b"node2", 1))
    assert result.returncode == 1
    assert "event:    lookup" in result.stdout and "replayed: answer" in result.stdout

    verdicts = [json.loads(replay_of(recording[:len(recording) * part // 7], "--json").stdout)
                for part in (2, 4, 6)]
    assert all(verdict["matches"] and not verdict["complete"] for verdict in verdicts)
    assert 0 < verdicts[0]["events"] < verdicts[2]["events"]

    for content, said in ((b"", "not a recording"), (recording[:30], "within its header"),
                          (recording[:16] + b"\x02" + recording[17:], "another version"),
                          (recording[:-1] + b"\x77", "damaged at byte")):
        result = replay_of(content)
        assert result.returncode == 2 and "changed:1: " in result.stderr and said in result.stderr
    assert replay_of(recording, "--trace", tmp_path / "changed").returncode == 2


def flood(fabric, count):
    with fabric.client("node1") as client:
        for _ in range(count):
            assert client.resolve("node2").status == acm.OK


def test_the_size_cap_ends_it(fabric, tmp_path):
    record(fabric, "start", tmp_path / "recording", "--max-size", "1")
    assert "running already" in ctl(fabric.run_dir("node1"), "record", "start",
                                    tmp_path / "recording").stderr
    ctl(fabric.run_dir("node1"), "resolve", *["node[2-3]"] * 6000)
    wait_until(lambda: status(fabric)["recording"]["state"] == "full")
    assert (tmp_path / "recording").stat().st_size == 1 << 20
    assert "at the size cap" in record(fabric, "stop")
    assert "cut off" in replay(tmp_path / "recording").stdout


def test_a_full_or_stuck_disk_ends_it_and_lookups_go_on(fabric, tmp_path):
    os.mkfifo(tmp_path / "unread")
    reader = os.open(tmp_path / "unread", os.O_RDONLY | os.O_NONBLOCK)
    for path, said in (("/dev/full", "No space left"), (tmp_path / "unread", "timed out")):
        record(fabric, "start", path)
        flood(fabric, 1000)
        wait_until(lambda: status(fabric)["recording"]["state"] == "failed")
        result = ctl(fabric.run_dir("node1"), "record", "stop")
        assert result.returncode == 1 and said in result.stderr
    os.close(reader)


def test_a_limit_on_the_size_of_files_ends_the_recording_and_not_the_daemon(live, tmp_path):
    fabric = live("fabric fat-tree hosts=2", start="node2")
    daemon = fabric.ibwayd("node1")
    resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE, (50_000, 50_000))
    record(fabric, "start", tmp_path / "recording")
    flood(fabric, 1000)
    wait_until(lambda: status(fabric)["recording"]["state"] == "failed")
    assert "File too large" in ctl(fabric.run_dir("node1"), "record", "stop").stderr
    assert replay(tmp_path / "recording").returncode == 0


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGABRT])
def test_the_last_events_are_written_when_the_daemon_stops_or_crashes(live, tmp_path, how):
    fabric = live("fabric fat-tree hosts=2", start="node2")
    daemon = fabric.ibwayd("node1")
    record(fabric, "start", tmp_path / "recording")
    fabric.resolve("node1", "last-words", flags=acm.NODELAY)
    assert daemon.stop(how) == (0 if how == signal.SIGTERM else -how)
    result = replay(tmp_path / "recording", "--trace", "-")
    assert result.returncode == 0 and "target=last-words" in result.stdout
