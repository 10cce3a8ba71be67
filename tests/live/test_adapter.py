"""A live host's adapter behaves, and refuses, as a real one does. See adapter_probe.c."""
import signal
import subprocess

import pytest

from harness import Fabric, wait_until
from project import BUILD, SANITIZED

PROBE = BUILD / "tests" / "live" / "adapter-probe"
HEADER = "fabric fat-tree hosts=100\npartition 0x8001 full=all"


@pytest.fixture(scope="module")
def fabric(tmp_path_factory):
    with Fabric(tmp_path_factory.mktemp("adapter"), HEADER, "none", SANITIZED) as started:
        yield started


def probe_with_statements(fabric, host, case, *statements):
    """Applies one statement each time that the probe waits."""
    probe = fabric.spawn(host, PROBE, case, stdin=subprocess.PIPE, bufsize=0)
    for turn, statement in enumerate(statements):
        wait_until(lambda: probe.output().count("waiting\n") > turn or probe.poll() is not None)
        assert probe.poll() is None, probe.output()
        fabric.do(statement)
        probe.stdin.write(b"\n")
    probe.communicate(timeout=60)
    return probe.returncode, probe.output().replace("waiting\n", "").splitlines()


@pytest.mark.parametrize("case", [
    "delivers", "loses_what_is_misaddressed", "enforces_depths", "enforces_states",
    "enforces_keys", "fails_a_short_receive", "reports_an_overrun", "rewrites_transaction_ids",
    "leaves_an_event_unread", "describes_itself"])
def test_adapter(fabric, case):
    fabric.run("node1", PROBE, case)


def test_serves_a_program_built_with_sanitizers(fabric):
    fabric.run("node1", SANITIZED / "tests" / "live" / "adapter-probe", "delivers")


def test_what_is_not_emulated_says_so(fabric):
    said = fabric.run("node1", PROBE, "refuses_the_rest").stderr.splitlines()
    assert len(said) == 8 and all(line.endswith(" is not emulated") for line in said)


@pytest.mark.parametrize("case, complaint", [
    ("destroys_a_busy_handle", "ibv_destroy_ah: the address handle is in use"),
    ("destroys_a_busy_region", "ibv_dereg_mr: the memory region is in use"),
    ("closes_a_busy_device", "ibv_close_device: it still has queue pairs"),
    ("leaves_an_event_unacknowledged", "is still not acknowledged")])
def test_destroying_what_is_in_use_aborts(fabric, case, complaint):
    result = fabric.run("node1", PROBE, case, check=False)
    assert result.returncode == -signal.SIGABRT and complaint in result.stderr


def test_changing_a_buffer_under_a_send_aborts(fabric):
    fabric.do("node2 completions hold")
    probe = fabric.spawn("node2", PROBE, "changes_a_busy_buffer", stdin=subprocess.PIPE)
    wait_until(lambda: "waiting" in probe.output())
    fabric.do("node2 completions release")
    assert probe.wait(60) == -signal.SIGABRT and "buffer was changed" in probe.output()


def test_held_completions_come_on_release(fabric):
    fabric.do("node3 completions hold")
    assert probe_with_statements(fabric, "node3", "completes_late", "node3 completions hold",
                                 "node3 completions release") == (0, [])


@pytest.mark.parametrize("host, statement, expected", [
    ("node4", "port down", ["port error"]),
    ("node5", "lid 900", ["LID change"]),
    ("node6", "partition add 0x8002", ["P_Key change"]),
    ("node7", "qp error", ["local work queue catastrophic error"] * 2
     + ["Work Request Flushed Error"]),
    ("node8", "device remove", ["local catastrophic error", "gone"])])
def test_events_are_there_when_do_returns(fabric, host, statement, expected):
    assert probe_with_statements(fabric, host, "lists_events", f"{host} {statement}") \
        == (0, expected)


def test_sends_and_handles_can_be_made_to_fail(fabric):
    fabric.do("node9 send fail 1")
    assert probe_with_statements(fabric, "node9", "meets_failures", "node9 handle fail 1") \
        == (0, [])


def test_a_mad_is_retried_and_then_times_out(live):
    fabric = live(start="none")
    fabric.do("sa down")
    fabric.run("node1", PROBE, "times_out")
    assert fabric.show()["packets"]["sent"] == 1 + 3


def test_a_table_comes_whole_after_enospc(fabric):
    records = int(fabric.run("node10", PROBE, "reassembles_a_table").stdout.split()[0])
    assert records > 90


def test_what_a_process_holds_is_counted_and_freed_at_its_end(fabric):
    def held():
        host = fabric.host("node11")
        return [host[key] for key in ("contexts", "protection_domains", "memory_regions",
                                      "completion_queues", "address_handles", "queue_pairs")]
    probe = fabric.spawn("node11", PROBE, "lists_events", stdin=subprocess.PIPE)
    wait_until(lambda: "waiting" in probe.output())
    assert held() == [1, 1, 1, 2, 1, 2]
    probe.stop(signal.SIGKILL)
    wait_until(lambda: held() == [0] * 6)


def test_programs_see_their_devices_vanish_when_the_fabric_stops(live):
    fabric = live(start="none")
    watcher = fabric.spawn("node1", "ibv_asyncwatch")
    wait_until(lambda: fabric.host("node1")["contexts"] == 1)
    assert fabric.server.stop() == 0
    watcher.wait(60)
    assert "IBV_EVENT_DEVICE_FATAL" in watcher.output()
