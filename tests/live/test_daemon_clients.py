"""No client can hurt the daemon or another client."""
import collections
import contextlib
import resource
import shutil
import signal
import socket
import subprocess
import time

import pytest

import acm_client as acm
from daemon_tools import (as_nobody, client_counts, ctl, fill_with_replies, is_closed, paused,
                          process_field)
from harness import Program, ipv4, wait_until
from project import cannot_run
from service_manager import raise_descriptor_limit


class Host:
    """node1, with a daemon that has node2 cached."""

    def __init__(self, fabric, options, **settings):
        fabric.add_options("node1", *options)
        self.fabric, self.run_dir = fabric, fabric.run_dir("node1")
        self.daemon = fabric.ibwayd("node1", **settings)
        self.lid = fabric.lid("node2")
        self.check_serves()

    def client(self):
        return self.fabric.client("node1")

    def check_serves(self):
        assert self.fabric.resolve("node1", "node2").path.dlid == self.lid

    def await_count(self, name, value):
        wait_until(lambda: client_counts(self.run_dir)[name] == value, f"{name} to be {value}")

    def check_idle(self):
        """A daemon that spins takes processor time whenever it is offered any."""
        def ticks():
            with open(f"/proc/{self.daemon.pid}/stat") as file:
                return sum(map(int, file.read().rsplit(")", 1)[1].split()[11:13]))
        before = ticks()
        time.sleep(0.5)
        assert ticks() - before <= 3


@pytest.fixture
def host(live):
    def start(*options, **settings):
        return Host(live("fabric fat-tree hosts=2", start="node2"), options, **settings)
    return start


def test_split_and_pipelined_requests_are_all_answered(host):
    node = host()
    kinds = [lambda tid: acm.resolve_request("node2", "node1", tid=tid),
             lambda tid: acm.resolve_request(dlid=node.lid, tid=tid),
             lambda tid: acm.message(acm.COUNTERS, bytes(576), tid=tid),
             lambda tid: acm.message(acm.ENDPOINTS, data=(1, 0, 0), tid=tid)]
    stream = b"".join(kinds[tid % 4](tid) for tid in range(40))
    with node.client() as client, node.client() as other:
        for size in (len(stream), 1000, 591, 7):
            for at in range(0, len(stream), size):
                client.socket.sendall(stream[at:at + size])
                other.counters()  # so that the daemon reads each piece by itself
            replies = [client.receive() for _ in range(40)]
            assert [(reply.tid, reply.status) for reply in replies] == [(n, 0) for n in range(40)]


def test_hit_overtakes_a_waiting_lookup_and_half_closing_loses_neither(host):
    node = host("timeout 100", "retries 0")
    with node.client() as client:
        client.socket.sendall(acm.resolve_request("ghost", tid=1) +
                              acm.resolve_request("node2", tid=2))
        client.socket.shutdown(socket.SHUT_WR)
        replies = [client.receive(), client.receive()]
        assert [(reply.tid, reply.status) for reply in replies] == [(2, 0), (1, acm.TIMED_OUT)]
        assert is_closed(client.socket)


def test_client_that_never_reads_holds_back_only_itself(host):
    node = host()
    with node.client() as deaf:
        sent = fill_with_replies(deaf.socket, acm.resolve_request("node2"), node.run_dir)
        node.check_serves()
        node.check_idle()
        assert {deaf.receive().path.dlid for _ in range(sent)} == {node.lid}


def test_clients_that_send_and_vanish_leave_nothing(host):
    node = host("timeout 100", "retries 0")
    for number in range(200):
        with node.client() as client:
            request = acm.resolve_request(["node2", "ghost"][number % 2])
            client.socket.sendall((request * 2)[:[88, 100, 176][number % 3]])
    node.check_serves()
    node.await_count("waiting", 0)
    node.await_count("connected", 0)
    node.check_idle()


def test_garbage_closes_only_its_own_connection_and_cannot_flood_the_log(host):
    node = host("log_level 1")
    garbage = [b"GET / HTTP/1.0\r\n\r\n", acm.message(7), acm.message(acm.RESOLVE, bytes(648)),
               bytes([1, 2]) + bytes(14)]
    with node.client() as bystander:
        for number in range(400):
            with node.client() as client:
                client.socket.sendall(acm.resolve_request("node2") + garbage[number % 4])
                assert client.receive().status == acm.OK
                assert is_closed(client.socket)
        assert bystander.ask(acm.message(acm.RESOLVE, bytes(5))).status == acm.INVALID
        assert bystander.resolve("a\nforged\x1b[2J", flags=acm.NODELAY).status == acm.NO_DATA
        assert bystander.resolve("node2").status == acm.OK
    log = node.daemon.output()
    assert 0 < log.count("does not speak") < 100
    assert r"a\x0aforged\x1b[2J" in log


def test_ten_thousand_clients_are_served_despite_a_low_soft_limit(host):
    hard = raise_descriptor_limit()
    if hard < 10_500:
        cannot_run("the hard limit on descriptors is below 10,500")
    node = host(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (1024, hard)))
    with contextlib.ExitStack() as stack:
        clients = [stack.enter_context(node.client()) for _ in range(10_000)]
        for client in clients:
            client.socket.sendall(acm.resolve_request("node2"))
        assert {client.receive().status for client in clients} == {acm.OK}
        node.await_count("connected", 10_000)
    node.await_count("connected", 0)


def served(client):
    try:
        return client.resolve("node2").status == acm.OK
    except (EOFError, ConnectionError):
        return False


def test_past_the_descriptor_limit_clients_are_refused_calmly(host):
    node = host(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (200, 200)))
    node.await_count("connected", 0)
    with contextlib.ExitStack() as stack:
        clients = [stack.enter_context(node.client()) for _ in range(400)]
        assert [served(client) for client in clients] == [True] * 100 + [False] * 300
        assert client_counts(node.run_dir)["refused"] == 300
        node.check_idle()
        assert 0 < node.daemon.output().count("refusing") < 100
    node.await_count("connected", 0)
    node.check_serves()


def test_running_out_of_descriptors_altogether_does_not_spin(host):
    node = host()
    with node.client() as early:
        assert served(early)
        limits = resource.prlimit(node.daemon.pid, resource.RLIMIT_NOFILE)
        resource.prlimit(node.daemon.pid, resource.RLIMIT_NOFILE, (3, limits[1]))
        with node.client() as late:
            wait_until(lambda: "cannot accept" in node.daemon.output())
            node.check_idle()
            assert served(early)
            resource.prlimit(node.daemon.pid, resource.RLIMIT_NOFILE, limits)
            assert served(late)


def test_client_past_its_limit_waits_and_loses_nothing(host):
    node = host("client_request_limit 10", "timeout 60000")
    node.fabric.do("sa down")
    with node.client() as client:
        client.socket.sendall(b"".join(
            acm.resolve_request(flags=acm.QUERY_SA, dlid=node.lid, tid=n) for n in range(30)))
        node.await_count("waiting", 10)
        node.check_serves()
        node.fabric.do("sa up")
        replies = [client.receive() for _ in range(30)]
    assert sorted((reply.tid, reply.status) for reply in replies) == [(n, 0) for n in range(30)]


@pytest.mark.parametrize("flags", [0, acm.NODELAY])
def test_user_past_the_request_limit_gets_only_hits_and_others_carry_on(host, flags):
    node = host("user_request_limit 20", "timeout 60000")
    with as_nobody(node.run_dir) as run_dir:
        greedy = acm.Client(run_dir / "ibacm-unix.sock")
        second = acm.Client(run_dir / "ibacm-unix.sock")
    with greedy, second, node.client() as other:
        greedy.socket.sendall(b"".join(acm.resolve_request(f"ghost{n}", flags=flags)
                                       for n in range(30)))
        statuses = collections.Counter(greedy.receive().status for _ in range(30 if flags else 10))
        assert statuses[acm.NO_MEMORY] == 10
        assert second.resolve("phantom").status == acm.NO_MEMORY
        assert served(second)
        assert other.resolve(ipv4(2)).status == acm.OK
        assert other.resolve("phantom", flags=acm.NODELAY).status == acm.NO_DATA


def ask_together(node, clients, targets):
    with paused(node.daemon):
        for tid, (client, target) in enumerate(zip(clients, targets)):
            client.socket.sendall(acm.resolve_request(target, tid=tid))
    return [client.receive() for client in clients]


def test_hits_that_come_together_do_not_count_against_their_user(host):
    node = host("user_request_limit 5")
    with contextlib.ExitStack() as stack:
        clients = [stack.enter_context(node.client()) for _ in range(40)]
        node.await_count("connected", len(clients))
        assert ctl(node.run_dir, "flush").returncode == 0
        replies = ask_together(node, clients, ["node1"] * 39 + ["node2"])
    assert [reply.status for reply in replies] == [acm.OK] * 40
    assert replies[-1].path.dlid == node.lid


def test_polling_one_target_with_nodelay_counts_once(host):
    node = host("user_request_limit 20", "timeout 60000")
    with node.client() as client:
        assert {client.resolve("ghost", flags=acm.NODELAY).status for _ in range(100)} == {
            acm.NO_DATA}


def test_user_past_the_connection_limit_is_refused_and_others_are_not(host):
    node = host("user_connection_limit 5")
    with contextlib.ExitStack() as stack:
        with as_nobody(node.run_dir) as run_dir:
            clients = [stack.enter_context(acm.Client(run_dir / "ibacm-unix.sock"))
                       for _ in range(7)]
        assert [served(client) for client in clients] == [True] * 5 + [False] * 2
        node.check_serves()


@contextlib.contextmanager
def counting_calls(node, tmp_path):
    """By name and descriptor, since the live fabric's library makes such calls too."""
    if not shutil.which("strace"):
        cannot_run("strace is not installed")
    calls, trace = collections.Counter(), tmp_path / "trace"
    tracer = Program(["strace", "-o", trace, "-p", node.daemon.pid], tmp_path / "strace",
                     stdout=subprocess.DEVNULL)
    try:
        wait_until(lambda: tracer.poll() is not None or "attached" in tracer.output())
        if tracer.poll() is not None:
            pytest.skip("this user may not trace the daemon")
        yield calls
    finally:
        tracer.stop(signal.SIGINT)
    calls.update(line.split(",")[0] for line in trace.read_text().splitlines())


def test_hit_is_one_wait_one_receive_and_one_send_among_idle_clients(host, tmp_path):
    raise_descriptor_limit()
    node, hits = host(), 2000
    with contextlib.ExitStack() as stack:
        clients = [stack.enter_context(node.client()) for _ in range(1000)]
        assert clients[-1].resolve(ipv4(2)).status == acm.OK
        with counting_calls(node, tmp_path) as calls:
            memory = process_field(node.daemon.pid, "status", "RssAnon")
            for _ in range(hits):
                assert clients[0].resolve(ipv4(2)).status == acm.OK
            assert process_field(node.daemon.pid, "status", "RssAnon") - memory < 64
    reply = max((call for call in calls if call.startswith("sendto(")), key=calls.get)
    assert calls[reply.replace("sendto", "recvfrom")] == calls[reply] == hits
    assert calls.total() < 3.2 * hits, calls
