"""
Busy and rude clients, under constant faults. IBWAY_SOAK_SECONDS sets the length of each run:

    IBWAY_SOAK_SECONDS=600 /usr/bin/python3 -m pytest -s tests/live/test_daemon_soak.py
"""
import collections
import concurrent.futures
import contextlib
import itertools
import os
import random
import statistics
import threading
import time

import pytest

import acm_client as acm
from daemon_tools import client_counts, ctl, process_field
from harness import ipv4, ipv6, wait_until
from project import BUILD, SANITIZED
from service_manager import ServiceManager

SECONDS = float(os.environ.get("IBWAY_SOAK_SECONDS", 5))
HOSTS = 6
FAULTS = [("node1 port down", "node1 port up"), ("node{peer} port down", "node{peer} port up"),
          ("sa down", "sa up"), ("loss 30%", "loss 0%"), ("duplicate 30%", "duplicate 0%"),
          ("delay 0ms..30ms", "delay 0ms..0ms"), ("node1 qp error",), ("sm restart",),
          ("sm restart new-lids",), ("sm failover",), ("node{peer} daemon restart",),
          ("node1 partition remove 0x8001", "node1 partition add 0x8001")]

pytestmark = pytest.mark.timeout(SECONDS + 600)


class Soak:
    def __init__(self, fabric):
        self.fabric, self.run_dir, self.done = fabric, fabric.run_dir("node1"), threading.Event()
        self.gids = {number: fabric.gid(f"node{number}") for number in range(1, HOSTS + 1)}

    def question(self, dice, tid):
        """A request, and the GID that a successful answer must hold."""
        number = dice.randint(1, HOSTS)
        gid, flags = self.gids[number], dice.choice([0, 0, 0, acm.NODELAY])
        if dice.random() < 0.001:
            return acm.resolve_request(f"ghost{dice.getrandbits(32)}", flags=flags, tid=tid), None
        if dice.random() < 0.2:
            flags = acm.QUERY_SA if dice.random() < 0.05 else flags
            return acm.resolve_request(dgid=gid, flags=flags, tid=tid,
                                       pkey=dice.choice([0, 0x8001])), gid
        target = dice.choice([f"node{number}", ipv4(number), ipv6(number)])
        return acm.resolve_request(target, flags=flags, tid=tid), gid

    def busy(self, dice):
        tids, statuses = itertools.count(), collections.Counter()
        with self.fabric.client("node1") as client:
            while not self.done.wait(0.002):
                asked = {tid: self.question(dice, tid)
                         for tid in itertools.islice(tids, dice.choice([1, 10, 100]))}
                client.socket.sendall(b"".join(request for request, _ in asked.values()))
                while asked:
                    reply = client.receive()
                    _, gid = asked.pop(reply.tid)
                    assert reply.status != acm.OK or reply.path.dgid == gid
                    statuses["ok" if reply.status == acm.OK else "failed"] += 1
        return statuses

    def rude(self, dice):
        lingering, count = collections.deque(), 0
        while not self.done.wait(0.01):
            client = self.fabric.client("node1")
            data = b"".join(self.question(dice, 0)[0] for _ in range(dice.choice([1, 3, 500])))
            data += acm.message(acm.ENDPOINTS, data=(1, 0, 0))
            data += dice.randbytes(dice.choice([0, 99]))
            client.socket.setblocking(False)
            with contextlib.suppress(ConnectionError, BlockingIOError):
                client.socket.send(data[:dice.choice([None, dice.randrange(len(data))])])
            lingering.insert(dice.choice([0, len(lingering)]), client)
            if len(lingering) > 20:
                lingering.pop().socket.close()
            count += 1
        for client in lingering:
            client.socket.close()
        return collections.Counter(rude=count)

    def operator(self, dice):
        while not self.done.wait(0.1):
            command = dice.choice([["status"], ["cache"], ["metrics"], ["reload"], ["flush"],
                                   ["flush", "node2"], ["warm", "node[1-6]"]])
            result = ctl(self.run_dir, *command)
            assert result.returncode == 0 or "Warmed" in result.stdout, result.stderr
        return collections.Counter()

    def faults(self, dice):
        count = 0
        while not self.done.is_set():
            peer = dice.randint(2, HOSTS)
            for statement in dice.choice(FAULTS):
                self.fabric.do(statement.format(peer=peer))
                time.sleep(dice.uniform(0, 0.3))
            count += 1
        return collections.Counter(faults=count)

    def run(self, pid):
        """Returns what was done, and the daemon's own memory in KiB at even steps."""
        roles, memory = [self.busy] * 4 + [self.rude, self.operator, self.faults], []
        with concurrent.futures.ThreadPoolExecutor(len(roles)) as pool:
            try:
                runs = [pool.submit(role, random.Random(seed)) for seed, role in enumerate(roles)]
                while len(memory) < 100 and not any(run.done() for run in runs):
                    time.sleep(SECONDS / 100)
                    memory.append(process_field(pid, "status", "RssAnon") +
                                  process_field(pid, "status", "RssShmem"))
            finally:
                self.done.set()
        return sum((run.result() for run in runs), collections.Counter()), memory


@pytest.mark.parametrize("build", [SANITIZED, BUILD], ids=["sanitized", "plain"])
def test_soak_loses_no_reply_and_leaks_nothing(live, build):
    fabric = live(f"fabric fat-tree hosts={HOSTS}\npartition 0x8001 full=all\n"
                  "set timeout 100\nset retries 0\nset verify_interval 1", start=f"node[2-{HOSTS}]")
    with ServiceManager(fabric, "node1", build=build) as service:
        pid = service.start().daemon.pid
        assert fabric.resolve("node1", "node2").status == acm.OK
        # The first reload starts the workers, which keep one descriptor.
        assert ctl(fabric.run_dir("node1"), "reload").returncode == 0
        wait_until(lambda: service.stored() == ["ledger"])
        descriptors = len(os.listdir(f"/proc/{pid}/fd"))

        done, memory = Soak(fabric).run(pid)
        quarters = [statistics.median(memory[at:at + 25]) for at in range(0, 100, 25)]
        print(f"\n{dict(done)}; KiB by quarter: {quarters}")
        assert done["ok"] and done["rude"] and done["faults"]

        for host in (f"node{number}" for number in range(1, HOSTS + 1)):
            wait_until(lambda: getattr(fabric.resolve("node1", host).path, "dlid", None)
                       == fabric.lid(host), f"the path to {host}")
        wait_until(lambda: not any(client_counts(fabric.run_dir("node1"))[name]
                                   for name in ("connected", "waiting", "unsent")))
        wait_until(lambda: service.stored() == ["ledger"])
        wait_until(lambda: len(os.listdir(f"/proc/{pid}/fd")) <= descriptors)
    if build == BUILD:
        assert quarters[3] - quarters[1] < 2048, "KiB more at the end"
