"""Under systemd, a restart or a crash keeps the clients."""
import concurrent.futures
import contextlib
import itertools
import os
import random
import signal
import subprocess
import sys
import threading
import time

import pytest

import acm_client as acm
from daemon_tools import client_counts, ctl, fill_with_replies, is_closed
from harness import ipv4, wait_until
from project import BUILD, ROOT
from service_manager import ServiceManager

EITHER_SIGNAL = pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL],
                                        ids=lambda how: how.name)
PROBES = BUILD / "tests" / "live"


@pytest.fixture
def fabric(live):
    return live("fabric fat-tree hosts=3", start="node[2-3]")


@pytest.fixture
def service(fabric):
    with ServiceManager(fabric, "node1") as manager:
        yield manager.start()


def await_count(fabric, name, value):
    wait_until(lambda: client_counts(fabric.run_dir("node1"))[name] == value, f"{name}={value}")


def start_job(fabric):
    return fabric.spawn("node1", sys.executable, ROOT / "tests" / "live" / "held_client.py",
                        stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1)


def ask(job, address):
    print(address, file=job.stdin)
    return job.stdout.readline().strip()


def test_librdmacm_job_outlives_a_restart_and_a_kill(fabric, service):
    job, lids = start_job(fabric), [str(fabric.lid(host)) for host in ("node2", "node3")]
    for how in (signal.SIGTERM, signal.SIGKILL, signal.SIGKILL, signal.SIGTERM):
        assert [ask(job, ipv4(2)), ask(job, ipv4(3))] == lids
        service.restart(how)

    fabric.do("sa down")
    ctl(fabric.run_dir("node1"), "flush")
    print(ipv4(2), file=job.stdin)
    await_count(fabric, "waiting", 1)
    service.stop(signal.SIGKILL)
    fabric.do("sa up")
    service.start()
    assert job.stdout.readline() == "none\n"
    assert ask(job, ipv4(3)) == lids[1]


def test_without_the_store_that_job_would_die(fabric):
    daemon, job = fabric.ibwayd("node1"), start_job(fabric)
    assert ask(job, ipv4(2)) == str(fabric.lid("node2"))
    daemon.stop()
    fabric.ibwayd("node1")
    assert ask(job, ipv4(2)) == ""
    assert job.wait() == -signal.SIGPIPE


def test_sigterm_first_answers_what_is_in_flight(fabric):
    fabric.add_options("node1", "timeout 60000")
    daemon = fabric.ibwayd("node1")
    with fabric.client("node1") as slow, fabric.client("node1") as hopeless:
        assert slow.resolve("node3").status == acm.OK
        fabric.do("delay 200ms..200ms")
        hopeless.socket.sendall(acm.resolve_request("ghost"))
        await_count(fabric, "waiting", 1)
        slow.socket.sendall(acm.resolve_request("node2"))
        daemon.terminate()
        assert slow.receive().path.dlid == fabric.lid("node2")
        assert hopeless.receive().status == acm.NOT_CONNECTED
    assert daemon.wait() == 0


def test_lookup_that_comes_during_the_drain_is_never_blamed_on_its_address(fabric):
    fabric.add_options("node1", "timeout 60000")
    daemon = fabric.ibwayd("node1")
    with fabric.client("node1") as client:
        client.socket.sendall(acm.resolve_request("ghost"))
        await_count(fabric, "waiting", 1)
        daemon.terminate()
        wait_until(lambda: "stopping" in daemon.output())
        client.socket.sendall(acm.resolve_request("phantom", "node1"))
        assert fabric.resolve("node1", "node2").status == acm.OK
        daemon.terminate()
        assert [client.receive().status for _ in range(2)] == [acm.NOT_CONNECTED] * 2
    assert daemon.wait() == 0


def test_lookup_cut_short_by_a_stop_does_not_blame_the_cable(fabric):
    fabric.add_options("node1", "timeout 60000")
    daemon = fabric.ibwayd("node1")
    asker = subprocess.Popen([BUILD / "hw" / "ibwayctl", "--run-dir", fabric.run_dir("node1"),
                              "resolve", "ghost"], stderr=subprocess.PIPE, text=True)
    wait_until(lambda: "ghost" in ctl(fabric.run_dir("node1"), "cache").stdout)
    daemon.terminate()
    complaint = asker.communicate(timeout=60)[1]
    assert "the daemon stopped before the lookup ended" in complaint
    assert "at the request stage" in complaint
    assert asker.returncode == 1


@EITHER_SIGNAL
def test_half_read_requests_and_unsent_replies_are_carried_over(fabric, service, how):
    request = acm.resolve_request("node1", tid=7)
    with fabric.client("node1") as halfway, fabric.client("node1") as deaf:
        halfway.socket.sendall(request[:50])
        sent = fill_with_replies(deaf.socket, request, fabric.run_dir("node1"))
        service.restart(how)
        halfway.socket.sendall(request[50:])
        assert halfway.receive().path.dlid == fabric.lid("node1")
        assert {(reply.tid, reply.status) for reply in (deaf.receive() for _ in range(sent))} == {
            (7, acm.OK)}
        assert deaf.resolve("node1", tid=8).tid == 8


def test_waiting_query_sa_is_failed_in_its_own_form(fabric, service):
    fabric.do("sa down")
    request = acm.resolve_request(flags=acm.QUERY_SA, dgid=fabric.gid("node2"), tid=5)
    with fabric.client("node1") as client:
        client.socket.sendall(request)
        await_count(fabric, "waiting", 1)
        service.restart(signal.SIGKILL)
        reply = client.receive()
    assert (reply.tid, reply.status, reply.body) == (5, acm.NOT_CONNECTED, request[16:])


def test_ledger_is_right_after_every_instruction():
    result = subprocess.run([PROBES / "ledger-probe"], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert int(result.stdout) > 1000


def test_ledger_of_release_0_1_is_taken_over_in_mid_batch():
    subprocess.run([PROBES / "ledger-probe", "upgrade"], check=True)


@pytest.mark.parametrize("upgrade", [False, True], ids=["same version", "upgrade"])
def test_every_request_is_answered_exactly_once_wherever_the_kill_lands(fabric, upgrade):
    versions = [BUILD / "hw" / "ibwayd"]
    if upgrade:
        versions.append(os.environ.get("IBWAY_RELEASED_DAEMON")
                        or pytest.skip("IBWAY_RELEASED_DAEMON names no older ibwayd"))
    done = threading.Event()

    def keep_asking(client, depth):
        for batch in itertools.takewhile(lambda _: not done.is_set(), itertools.count()):
            tids = range(batch * depth, (batch + 1) * depth)
            client.socket.sendall(b"".join(
                acm.resolve_request(f"node{1 + tid % 3}", tid=tid) for tid in tids))
            assert sorted(client.receive().tid for _ in tids) == list(tids)
        assert client.resolve("node2", tid=2**60).tid == 2**60

    with contextlib.ExitStack() as stack:
        service = stack.enter_context(ServiceManager(fabric, "node1")).start()
        clients = {depth: stack.enter_context(fabric.client("node1")) for depth in (1, 30, 300)}
        await_count(fabric, "connected", len(clients))
        pool = stack.enter_context(concurrent.futures.ThreadPoolExecutor())
        stack.callback(done.set)
        askers = [pool.submit(keep_asking, client, depth) for depth, client in clients.items()]
        for _, version in zip(range(20), itertools.cycle(versions)):
            service.command = [version]
            time.sleep(random.uniform(0, 0.01))
            service.restart(signal.SIGKILL)
    for asker in askers:
        asker.result()


def test_store_holds_just_the_clients_that_are_connected(fabric, service):
    with fabric.client("node1") as staying, fabric.client("node1") as rude:
        with fabric.client("node1") as leaving:
            leaving.counters()
            wait_until(lambda: len(service.stored()) == 4)
            service.restart(signal.SIGKILL)
        rude.socket.sendall(b"garbage")
        assert is_closed(rude.socket)
        wait_until(lambda: service.stored() == ["c0", "ledger"])
        assert staying.resolve("node2").status == acm.OK


def test_clients_outlive_the_loss_of_the_ledger(fabric, service):
    with fabric.client("node1") as first, fabric.client("node1") as second:
        second.counters()
        first.socket.close()
        wait_until(lambda: service.stored() == ["c1", "ledger"])
        service.stop(signal.SIGTERM)
        service.take({"FDSTOREREMOVE": "1", "FDNAME": "ledger"}, [])
        service.start()
        with fabric.client("node1") as third:
            third.counters()
        service.restart(signal.SIGKILL)
        assert second.resolve("node2").status == acm.OK


@EITHER_SIGNAL
@pytest.mark.parametrize("activate", [True, False])
def test_client_that_connects_between_two_daemons_is_served(fabric, how, activate):
    with ServiceManager(fabric, "node1", activate) as service:
        service.start().stop(how)
        with acm.Client(fabric.run_dir("node1") / "ibacm.sock") as client:
            client.socket.sendall(acm.resolve_request("node2"))
            service.start()
            assert client.receive().path.dlid == fabric.lid("node2")


def test_manager_hears_of_life_reload_and_stop(fabric):
    fabric.add_options("node1", "server_mode open")
    with ServiceManager(fabric, "node1", activate=False, watchdog_us=60_000) as service:
        service.start()
        wait_until(lambda: service.count("WATCHDOG") >= 5)
        assert ctl(fabric.run_dir("node1"), "reload").returncode == 0
        assert not (fabric.run_dir("node1") / "ibacm-tcp.port").exists()
        service.stop(signal.SIGTERM)
        service.catch_up()
    assert [next(iter(message)) for message in service.messages if "WATCHDOG" not in message] == [
        "READY", "RELOADING", "READY", "STOPPING"]
