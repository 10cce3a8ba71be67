"""A daemon in each of two guests, over the link between them."""
import json

import pytest

from project import BUILD, SANITIZED
from replaying import assert_a_planted_bug_shows, replay
from rxe.daemons import Daemon


@pytest.fixture(scope="module")
def daemons(guests):
    pair = [Daemon(guest, guest.name, options="timeout 10000") for guest in guests]
    yield [daemon.ready() for daemon in pair]
    for daemon in pair:
        daemon.stop()


def resources(guest):
    summary, = json.loads(guest.run("rdma -j resource show rxe0").output)
    return {kind: summary[kind] for kind in ("qp", "mr", "cq", "pd", "ctx")}


def known_qpn(daemon, name):
    return next((entry.get("qpn") for entry in daemon.ctl(f"cache {name}")["entries"]), None)


def own_qpn(daemon):
    return daemon.status()["endpoints"][0]["qpn"]


def set_link(daemon, state):
    notice = "MLID" if state == "up" else "port is down"
    seen = daemon.job.output.count(notice)
    daemon.guest.run(f"ip link set eth0 {state}")
    daemon.job.wait_for(notice, seen + 1)


def test_each_resolves_the_other_by_name_and_by_address(daemons):
    for one, other in (daemons, reversed(daemons)):
        path = one.acme(other.name)
        assert (path["sgid"], path["dgid"]) == (one.guest.gid, other.guest.gid)
        assert (path["dlid"], path["hop limit"], path["mtu"]) == ("0", "64", "3")
        for target in (other.guest.ipv4, f"ip:{other.guest.gid}"):
            path = one.path(target)
            assert (path["sgid"], path["dgid"]) == (one.guest.gid, other.guest.gid)


def test_request_that_librdmacm_could_have_sent_is_refused_whoever_sends_it(daemons):
    first, second = daemons
    refused = first.status()["clients"]["fallbacks"]
    assert first.acme(second.guest.ipv4, "i") == first.acme(second.guest.gid, "g") == {}
    assert first.status()["clients"]["fallbacks"] == refused + 2


def test_address_is_served_once_added_and_not_once_removed(daemons):
    first, second = daemons
    second.guest.run("ip address add 198.18.0.77/24 dev eth0")
    assert first.path("198.18.0.77")["dgid"] == second.guest.gid

    second.guest.run("ip address delete 198.18.0.77/24 dev eth0")
    second.job.wait_for("lost 198.18.0.77")
    assert second.addresses() == {second.name, second.guest.ipv4, second.guest.gid}

    first.guest.run("ip address add 198.18.0.77/24 dev eth0")
    try:
        assert second.path("198.18.0.77")["dgid"] == first.guest.gid
    finally:
        first.guest.run("ip address delete 198.18.0.77/24 dev eth0")


def test_restarted_peer_is_known_by_its_new_queue_pair(daemons):
    first, second = daemons
    assert first.acme(second.name)
    old = own_qpn(second)
    assert known_qpn(first, second.name) == old

    second.stop()
    second.start()
    new = own_qpn(second.ready())
    assert new != old
    first.guest.until(lambda: known_qpn(first, second.name) == new, "the announcement")
    assert first.acme(second.name)["dgid"] == second.guest.gid


def test_lookups_fail_while_the_link_is_down_and_work_once_it_is_back(daemons):
    first, second = daemons
    set_link(first, "down")
    try:
        assert first.acme(second.name) == {}
        assert not first.status()["ports"][0]["active"]
    finally:
        set_link(first, "up")
    second.ctl("flush")
    assert first.acme(second.name)["dgid"] == second.guest.gid
    assert second.acme(first.name)["dgid"] == first.guest.gid


def test_recording_through_a_flap_and_a_reload_replays_outside_the_guest(daemons, tmp_path):
    first, second = daemons
    assert first.acme(second.name)
    assert first.ctl("record start /share/recording")["state"] == "recording"
    set_link(first, "down")
    set_link(first, "up")
    assert first.ctl("reload")["reloaded"] and first.acme(second.name)
    assert first.ctl("record stop")["state"] == "stopped"
    for build in (BUILD, SANITIZED):
        result = replay(first.guest.share / "recording", "--trace", "-", build=build)
        assert result.returncode == 0 and "no difference." in result.stdout, result.stdout
        assert all(word in result.stdout for word in ("< close-qp", "> options", "> packet"))
    assert_a_planted_bug_shows(first.guest.share / "recording", tmp_path)


def test_link_flaps_leave_nothing_behind(daemons):
    first, second = daemons
    before = resources(first.guest)
    descriptors = f"ls /proc/{first.job.pid}/fd"
    open_before = len(first.guest.run(descriptors).output.split())

    for _ in range(5):
        set_link(first, "down")
        set_link(first, "up")
    first.guest.run("for i in $(seq 20); do echo link set eth0 down; echo link set eth0 up; done |"
                    "ip -batch -")
    second.ctl("flush")
    assert second.acme(first.name)["dgid"] == first.guest.gid
    first.guest.until(lambda: resources(first.guest) == before, f"a return to {before}", 30)
    # The scan for devices holds a few for a moment.
    first.guest.until(lambda: len(first.guest.run(descriptors).output.split()) <= open_before,
                      f"a return to {open_before} descriptors", 30)


@pytest.mark.parametrize("server, client, proof", [
    ("rping -s -p 7471 -C 3", "rping -c -p 7471 -C 3 -V -v -a", "rdma-ping-2"),
    # This one connects on whatever rdma_getaddrinfo returns.
    ("rdma_server -p 7472", "rdma_client -p 7472 -s", "rdma_client: end 0"),
], ids=["rping", "rdma_client"])
def test_librdmacm_connects_as_it_does_with_no_daemon(daemons, server, client, proof):
    first, second = daemons
    for daemon in daemons:
        daemon.guest.kernel_cm(True)
    assert second.path(first.guest.ipv4)
    refused = second.status()["clients"]["fallbacks"]

    listener = first.guest.start(f"exec {server}")
    first.guest.run("until rdma resource show cm_id | grep -q LISTEN; do sleep 0.1; done")
    try:
        assert proof in second.guest.run(f"{client} {first.guest.ipv4}").output
    finally:
        listener.stop("KILL")
    assert second.status()["clients"]["fallbacks"] > refused
