"""Faults of the host's own libraries, which fake_faults.c adds."""
import pytest

import acm_client as acm
from daemon_tools import ctl, ctl_json
from harness import wait_until
from project import BUILD


@pytest.fixture
def fabric(live):
    return live("fabric fat-tree hosts=3\nset timeout 600000", start="node2")


def start(fabric, *faults):
    for fault in faults:
        (fabric.dir / fault).touch()
    daemon = fabric.spawn(
        "node1", "sh", "-c", 'LD_PRELOAD="$0 $LD_PRELOAD" exec "$@"',
        BUILD / "tests" / "live" / "fake-faults.so", "env", f"FAKE_FAULTS={fabric.dir}",
        BUILD / "hw" / "ibwayd", "-P", "-O", fabric.options_file("node1"),
        "-A", fabric.address_file("node1"))
    fabric.daemons.append(daemon)
    fabric.await_daemon("node1", daemon)
    return daemon


def test_clients_are_served_while_the_partition_table_is_read(fabric):
    daemon = start(fabric)
    assert fabric.resolve("node1", "node2").status == acm.OK
    (fabric.dir / "slow-pkeys").touch()
    try:
        fabric.do("node[1-2] partition add 0x8005")
        wait_until(lambda: "reading a pkey slowly" in daemon.output())
        assert fabric.resolve("node1", "node2").status == acm.OK
        assert ctl(fabric.run_dir("node1"), "reload").returncode == 0
        fabric.do("node1 lid 900")
        assert fabric.resolve("node1", "node1").path.slid == 900
    finally:
        (fabric.dir / "slow-pkeys").unlink()
    wait_until(lambda: fabric.resolve("node1", dgid=fabric.gid("node2"), pkey=0x8005).path)


def test_queue_pair_is_brought_back_from_sqe_with_its_number(fabric):
    def adapters():
        return ctl_json(fabric.run_dir("node1"), "status")["adapters"]

    def resolves_afresh():
        ctl(fabric.run_dir("node1"), "flush")
        assert fabric.resolve("node1", "node2").status == acm.OK
        return True

    start(fabric)
    assert resolves_afresh()
    fabric.do("node1 send fail 1")
    # A lookup that overhears node2's announcement needs to send nothing.
    wait_until(lambda: resolves_afresh() and adapters()["failed_sends"])
    assert resolves_afresh()
    assert (adapters()["failed_sends"], adapters()["failed_queue_pairs"]) == (1, 0)


@pytest.mark.parametrize("fault, words", [
    ("no-umad", "cannot open a channel to the SA: Operation not supported; is the ib_umad module"),
    ("no-send", "cannot send to the SA: Invalid argument")])
def test_query_that_cannot_leave_the_host_fails_at_once_and_names_why(fabric, fault, words):
    daemon, run_dir = start(fabric, fault), fabric.run_dir("node1")
    wait_until(lambda: words in daemon.output())
    assert words in ctl(run_dir, "status").stdout and words in ctl(run_dir, "health").stdout
    result, = ctl_json(run_dir, "resolve", fabric.gid("node3"))["results"]
    assert result["cause"] == "no-umad"
    assert daemon.output().count(words) == 1

    (fabric.dir / fault).unlink()
    wait_until(lambda: fabric.resolve("node1", dgid=fabric.gid("node3")).path)
    assert words not in ctl(run_dir, "status").stdout
