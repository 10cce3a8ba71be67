"""The cache that a daemon leaves in its run folder for the next."""
import concurrent.futures
import contextlib
import functools
import hashlib
import itertools
import random
import signal
import threading

import pytest

import acm_client as acm
from daemon_tools import ctl, ctl_json
from harness import ipv4, wait_until
from service_manager import ServiceManager


def counters(fabric, host="node1"):
    return ctl_json(fabric.run_dir(host), "status")["counters"]


@pytest.fixture
def fabric(live):
    """node1 has just stopped, knowing node2, node3, and node4, which has no daemon."""
    fabric = live("fabric fat-tree hosts=4\nset timeout 300\nset retries 0", start="node[2-3]")
    daemon = fabric.ibwayd("node1")
    wait_until(lambda: ctl(fabric.run_dir("node1"), "resolve", "node[2-3]", ipv4(2),
                           fabric.gid("node4")).returncode == 0)
    assert daemon.stop() == 0
    return fabric


def test_a_peer_that_confirms_itself_costs_no_sa_query(fabric):
    daemon = fabric.ibwayd("node1")
    assert "restored 3 peers and 3 paths" in daemon.output()
    assert not (fabric.run_dir("node1") / "ibway-cache").exists()
    for target, host in (("node2", "node2"), (ipv4(2), "node2"), (fabric.gid("node3"), "node3")):
        result, = ctl_json(fabric.run_dir("node1"), "resolve", target)["results"]
        assert (result["dlid"], result["unverified"]) == (fabric.lid(host), False)
    assert counters(fabric)["route_queries"] == 0 < counters(fabric)["checks"]


def test_what_changed_meanwhile_is_never_served(fabric):
    fabric.do("node2 lid 900", "node4 lid 901", "link node3 speed=SDR")
    wait_until(lambda: ctl(fabric.run_dir("node2"), "resolve", "node3").returncode == 0)
    fabric.ibwayd("node1")
    results = ctl_json(fabric.run_dir("node1"), "resolve", "node2", fabric.gid("node4"),
                       "node3")["results"]
    assert [result["dlid"] for result in results[:2]] == [900, 901]
    assert results[2]["rate_mbps"] == 10000


def test_what_nobody_confirms_is_not_served_even_while_the_sa_is_silent(fabric):
    fabric.do("node2 daemon stop", "node4 lid 901")
    fabric.ibwayd("node1")
    assert fabric.resolve("node1", "node2").status != acm.OK
    fabric.do("sa down")
    assert ctl(fabric.run_dir("node1"), "resolve", fabric.gid("node4")).returncode == 1


def with_boot_changed(content):
    with open("/proc/sys/kernel/random/boot_id", "rb") as file:
        body = content[:-32].replace(file.read().strip(), b"0" * 36)
    return body + hashlib.sha256(body).digest()


@pytest.mark.parametrize("change, statement, said", [
    (lambda content: content[:-60] + bytes([content[-60] ^ 1]) + content[-59:], None, "damaged"),
    (lambda content: content[:20], None, "damaged"),
    (with_boot_changed, None, "another boot"),
    (bytes, "node1 lid 800", "another port")])
def test_a_file_that_does_not_apply_is_logged_and_ignored(fabric, change, statement, said):
    file = fabric.run_dir("node1") / "ibway-cache"
    file.write_bytes(change(file.read_bytes()))
    if statement:
        fabric.do(statement)
    output = fabric.ibwayd("node1").output()
    assert "ignoring the saved cache" in output and said in output and "restored" not in output
    assert wait_until(lambda: fabric.resolve("node1", "node2").path).dlid == fabric.lid("node2")
    assert counters(fabric)["route_queries"] == 1


def test_a_killed_daemon_leaves_no_old_cache(fabric):
    fabric.ibwayd("node1").stop(signal.SIGKILL)
    assert "restored" not in fabric.ibwayd("node1").output()


def test_restarting_32_daemons_in_turn_under_lookups_costs_no_path_query_and_no_error(live):
    """Each host has a client that keeps one connection, as a job does, and asks for any peer."""
    hosts = [f"node{number}" for number in range(1, 33)]
    # However long the restarts take, no audit falls due.
    fabric = live("fabric fat-tree hosts=32\nset bulk_fetch no\nset verify_interval 3600",
                  start="none")
    lids = {host: about["ports"][0]["lid"] for host, about in fabric.show("all")["hosts"].items()}
    done = threading.Event()

    def look_up(client, target):
        reply = client.resolve(target)
        assert (reply.status, reply.path and reply.path.dlid) == (acm.OK, lids[target])

    def keep_looking_up(client, seed):
        choices = random.Random(seed)
        while not done.wait(0.02):
            look_up(client, choices.choice(hosts))
        for target in hosts:
            look_up(client, target)

    with contextlib.ExitStack() as stack:
        services = [stack.enter_context(ServiceManager(fabric, host)).start() for host in hosts]
        clients = [stack.enter_context(fabric.client(host)) for host in hosts]
        for client, target in itertools.product(clients, hosts):
            look_up(client, target)
        before = fabric.show()["sa"]["path_queries"]
        with concurrent.futures.ThreadPoolExecutor(len(hosts)) as pool:
            jobs = list(map(functools.partial(pool.submit, keep_looking_up), clients, hosts))
            try:
                for service in services:
                    service.restart(signal.SIGTERM)
            finally:
                done.set()
        for job in jobs:
            job.result()
        assert fabric.show()["sa"]["path_queries"] == before
