"""RC, UC and UD between two hosts: their bytes and errors, and what the model's faults do."""
import hashlib
import itertools
import random
import re
import signal
import time

import pytest

from harness import wait_until
from project import BUILD, SANITIZED
from verbs_peer import ALL_ACCESS, Peer, pattern, verbs

HEADER = "fabric fat-tree hosts=40\npartition 0x8001 full=node1"
# 4.096 us x 2^12, sent once and retried three times.
IMPATIENT = {"timeout": 12, "retry_cnt": 3}
ALL_TRIES = 4 * 4.096e-6 * 2**12
MESSAGES = 200
PASSING_FAULTS = [
    ("node1 port down 1", "node1 port up"), ("switch switch1 down", "switch switch1 up"),
    ("loss 10%", "duplicate 20%", "delay 1us..1ms", "loss 0%", "duplicate 0%", "delay 0us..0us"),
    ("node1 completions hold", "node1 completions release"), ("sa down", "sa up"),
    ("node2 partition remove 0x7fff", "node2 partition add 0x7fff"), ("sm restart new-lids",),
    ("node1 qp error",), ("node2 send fail 3",)]


@pytest.fixture
def fabric(live):
    return live(HEADER, start="none", build=SANITIZED, strict=False)


def connected(fabric, hosts=("node1", "node2"), ends=None, wrong=None, **settings):
    """`wrong` changes what the first end is told of the second."""
    first, second = (Peer(fabric, host, **(ends or {})) for host in hosts)
    first.connect({**second.address, **(wrong or {})}, **settings)
    second.connect(first.address, use_grh=settings.get("use_grh", False))
    return first, second


def warmed(fabric, **settings):
    """A pair whose first message has gone through the server, so that the next ones need not."""
    first, second = connected(fabric, **settings)
    assert first.attempt("RDMA_WRITE")[0] == "SUCCESS"
    return first, second


def scatter(chance, total, room):
    """32 spans that do not overlap, of `total` bytes, at odd places and in no order."""
    def cut(size):
        marks = [0, *sorted(chance.sample(range(1, size), 31)), size]
        return [end - start for start, end in zip(marks, marks[1:])]

    spans, at = [], 0
    for size, gap in zip(cut(total), cut(room - total)):
        spans.append((at + gap, size))
        at += gap + size
    chance.shuffle(spans)
    return spans


@pytest.mark.parametrize("kind, fault", [("RC", None), ("RC", "delay 1us..50us"), ("UC", None)])
def test_every_byte_of_large_scattered_transfers(fabric, kind, fault):
    """Without a fault the programs move the bytes, and with one the server does."""
    room, chance = 12 << 20, random.Random(14)
    first, second = warmed(fabric, ends={"kind": kind, "size": room})
    images = {end: bytearray(pattern(seed, room)) for seed, end in enumerate((first, second))}
    for seed, end in enumerate(images):
        end.fill(seed)
    if fault:
        fabric.do(fault)

    opcodes = ["SEND", "RDMA_WRITE", "RDMA_WRITE_WITH_IMM", *(["RDMA_READ"] * (kind == "RC"))]
    for opcode, total in itertools.product(opcodes, (9_000_001, 131_073, 33)):
        near, at = scatter(chance, total, room), chance.randrange(room - total)
        far = scatter(chance, total, room) if opcode == "SEND" else [(at, total)]
        receives = opcode in ("SEND", "RDMA_WRITE_WITH_IMM")
        if receives:
            second.receive(far if opcode == "SEND" else [(0, 1)])
        assert first.attempt(opcode, near, at)[0] == "SUCCESS"
        if receives:
            assert second.completions()[0][:2] == ["SUCCESS", total]

        ends = [(images[first], near), (images[second], far)]
        (source, taken), (target, given) = ends[::-1] if opcode == "RDMA_READ" else ends
        data, done = b"".join(source[start:start + size] for start, size in taken), 0
        for start, size in given:
            target[start:start + size] = data[done:done + size]
            done += size
        for end, image in images.items():
            assert end.digest() == hashlib.sha256(image).hexdigest(), (opcode, total)


@pytest.mark.parametrize("kind", ["RC", "UC", "UD"])
def test_data_flows_while_the_server_is_stopped_and_is_counted(fabric, kind):
    first, second = connected(fabric, ends={"kind": kind})
    second.receive(count=200)
    for _ in range(40):
        assert first.attempt()[0] == "SUCCESS"
    assert second.statuses(40) == ["SUCCESS"] * 40
    fabric.server.send_signal(signal.SIGSTOP)
    first.post(count=100)
    assert first.statuses(100) == second.statuses(100) == ["SUCCESS"] * 100
    fabric.server.send_signal(signal.SIGCONT)
    counters = fabric.run("node1", "/usr/sbin/perfquery").stdout
    assert [line.split(".")[-1] for line in counters.splitlines() if "XmitPkts" in line] == ["140"]


@pytest.mark.parametrize("fault, repair", [
    ("node2 port down", "node2 port up"), ("node2 device remove", "node2 device add"),
    ("switch leaf:node2 down", "switch leaf:node2 up")])
def test_what_was_sent_before_a_fault_is_counted_where_it_arrived(fabric, fault, repair):
    first, _ = warmed(fabric)
    first.post("RDMA_WRITE", count=99)
    assert first.statuses(99) == ["SUCCESS"] * 99
    fabric.do(fault)
    first.program.kill()
    wait_until(lambda: fabric.host("node1")["contexts"] == 0)
    fabric.do(repair)
    wait_until(lambda: fabric.host("node2")["ports"][0]["active"])
    assert re.search(r"PortRcvPkts:\.*100\n", fabric.run("node2", "/usr/sbin/perfquery").stdout)


def test_atomics_return_the_old_value(fabric):
    first, second = connected(fabric)
    for opcode, operands, old, new in (("FETCH_AND_ADD", (5, 0), 0, 5),
                                       ("CMP_AND_SWP", (4, 9), 5, 5),
                                       ("CMP_AND_SWP", (5, 2**63), 5, 2**63)):
        assert first.attempt(f"ATOMIC_{opcode}", [(0, 8)], 16, operands=operands)[0] == "SUCCESS"
        assert (first.number(), second.number(16)) == (old, new)


@pytest.mark.parametrize("wrong, settings, cause", [
    ({"lid": 3}, {}, "the port has no such queue pair"),
    ({"lid": 0xbf00}, {}, "nothing listens at that LID"),
    ({"qpn": 77}, {}, "the port has no such queue pair"),
    ({}, {"pkey_index": 1}, "the partition forbids it"),
    ({}, {"sq_psn": 5}, None)])
def test_a_wrong_address_uses_up_the_retries(fabric, wrong, settings, cause):
    first, second = connected(fabric, wrong=wrong, **IMPATIENT, **settings)
    second.receive()
    first.post(count=2)
    status, seconds = first.attempt()
    assert [status, *first.statuses(2)] == ["RETRY_EXC_ERR", "WR_FLUSH_ERR", "WR_FLUSH_ERR"]
    assert (first.state(), second.state(), second.statuses(patience=0)) == ("ERR", "RTS", [])
    assert fabric.show()["packets"]["dropped"] == ({cause: 4} if cause else {})


@pytest.mark.parametrize("statement", [
    "node2 port down", "node1 port down", "node2 lid 900", "node1 lid 900", "node2 device remove",
    "node2 partition remove 0x7fff", "switch leaf:node2 down", "loss 100%"])
def test_a_fault_ends_a_connection_after_the_time_that_it_allows(fabric, statement):
    first, second = warmed(fabric, **IMPATIENT)
    fabric.do(statement)
    status, seconds = first.attempt("RDMA_WRITE")
    assert status == "RETRY_EXC_ERR" and seconds >= ALL_TRIES


def test_a_shorter_outage_is_survived(fabric):
    first, second = warmed(fabric, timeout=18)
    second.receive()
    fabric.do("node2 port down")
    first.post()
    assert first.statuses(patience=0.05) == second.statuses(patience=0) == []
    fabric.do("node2 port up")
    assert first.statuses() == second.statuses() == ["SUCCESS"]


def test_under_loss_and_duplicates_rc_delivers_each_message_once_and_in_order(fabric):
    first, second = connected(fabric, timeout=8)
    fabric.do("loss 5%", "duplicate 20%", "delay 1us..200us")
    second.receive(count=MESSAGES + 1)
    for _ in range(MESSAGES // 2):
        first.post("SEND_WITH_IMM", count=2)
        assert first.statuses(2) == ["SUCCESS"] * 2
    arrived = second.completions(MESSAGES + 1, patience=0)
    assert [bool(immediate) for *_, immediate in arrived] == [False, True] * (MESSAGES // 2)
    assert fabric.show()["packets"]["dropped"]["lost"] > 0


def test_under_loss_uc_loses_messages_and_says_nothing(fabric):
    first, second = connected(fabric, ends={"kind": "UC"})
    fabric.do("loss 50%")
    second.receive(count=100)
    first.post(count=100)
    assert first.statuses(100) == ["SUCCESS"] * 100
    lost = fabric.show()["packets"]["dropped"]["lost"]
    assert len(second.statuses(100, patience=0)) == 100 - lost


def test_delay_holds_up_both_ways(fabric):
    first, _ = warmed(fabric)
    fabric.do("delay 20ms..20ms")
    status, seconds = first.attempt("RDMA_READ")
    assert status == "SUCCESS" and seconds >= 0.04


def test_a_send_waits_for_a_receive_as_long_as_its_rnr_retries_allow(fabric):
    patient, second = warmed(fabric)
    patient.post()
    assert patient.statuses(patience=0.1) == []
    second.receive()
    assert patient.statuses() == second.statuses() == ["SUCCESS"]

    # The receiver's timer of 24 stands for 40.96 ms.
    first, second = (Peer(fabric, host) for host in ("node1", "node2"))
    first.connect(second.address, rnr_retry=3)
    second.connect(first.address, min_rnr_timer=24)
    status, seconds = first.attempt()
    assert status == "RNR_RETRY_EXC_ERR" and seconds >= 3 * 0.04096


@pytest.mark.parametrize("request_, access, status, event", [
    ({"opcode": "RDMA_WRITE", "rkey": 1}, ALL_ACCESS, "REM_ACCESS_ERR", "QP_ACCESS_ERR"),
    ({"opcode": "RDMA_WRITE", "at": 4096 - 63}, ALL_ACCESS, "REM_ACCESS_ERR", "QP_ACCESS_ERR"),
    ({"opcode": "RDMA_READ", "at": -1}, ALL_ACCESS, "REM_ACCESS_ERR", "QP_ACCESS_ERR"),
    ({"opcode": "RDMA_READ"}, ALL_ACCESS & ~verbs.IBV_ACCESS_REMOTE_READ, "REM_ACCESS_ERR",
     "QP_ACCESS_ERR"),
    ({"opcode": "RDMA_WRITE", "spans": [(4090, 7)]}, ALL_ACCESS, "LOC_PROT_ERR", None)])
def test_keys_bounds_and_access_are_enforced(fabric, request_, access, status, event):
    first, second = warmed(fabric, ends={"access": access})
    first.fill(1)
    before = second.digest()
    assert first.attempt(**request_)[0] == status
    assert (first.state(), second.digest()) == ("ERR", before)
    assert (second.state(), second.events()) == (("ERR", [event]) if event else ("RTS", []))


def test_a_queue_pair_that_allows_no_writes_refuses_them(fabric):
    first, second = connected(fabric, qp_access_flags=0)
    assert second.attempt("RDMA_WRITE")[0] == "REM_INV_REQ_ERR"
    assert first.events() == ["QP_REQ_ERR"]


def test_a_deregistered_region_takes_no_more_writes(fabric):
    first, second = warmed(fabric)
    first.begin("stream")
    second.deregister()
    assert first.result() == "REM_ACCESS_ERR"


def test_a_short_receive_fails_both_ends_and_later_receives_are_flushed(fabric):
    first, second = warmed(fabric)
    second.receive([(0, 63)], count=2)
    assert first.attempt()[0] == "REM_INV_REQ_ERR"
    assert second.statuses(2) == ["LOC_LEN_ERR", "WR_FLUSH_ERR"]
    second.receive()
    assert second.statuses() == ["WR_FLUSH_ERR"]


def test_a_shared_receive_queue_warns_at_its_limit_and_outlives_a_queue_pair(fabric):
    first, second = warmed(fabric, ends={"shared": True})
    second.receive(count=4)
    second.limit(2)
    for expected in ([], [], ["SRQ_LIMIT_REACHED"]):
        assert (first.attempt()[0], second.events()) == ("SUCCESS", expected)
    second.move("ERR")
    assert second.events() == ["QP_LAST_WQE_REACHED"]
    assert second.statuses(4, patience=0.05) == ["SUCCESS"] * 3


def test_a_drained_queue_holds_its_sends(fabric):
    first, _ = warmed(fabric)
    first.move("SQD")
    first.post("RDMA_WRITE")
    assert first.statuses(patience=0.05) == []
    first.move("RTS")
    assert first.statuses() == ["SUCCESS"]


def test_an_alternate_path_takes_over(live):
    fabric = live("fabric fat-tree hosts=2 ports=2", start="none", build=SANITIZED)
    ends = [Peer(fabric, host) for host in ("node1", "node2")]
    for end, other, host in ((ends[0], ends[1], "node2"), (ends[1], ends[0], "node1")):
        end.connect(other.address, alternate=fabric.host(host)["ports"][1]["lid"], **IMPATIENT)
    assert ends[0].attempt("RDMA_WRITE")[0] == "SUCCESS"
    fabric.do("node2 port down 1")
    assert [end.attempt("RDMA_WRITE")[0] for end in ends] == ["SUCCESS"] * 2
    assert [end.events() for end in ends] == [["PATH_MIG"], ["PORT_ERR", "PATH_MIG"]]


def test_virtual_functions_need_a_grh(live):
    fabric = live("fabric fat-tree hosts=4\nprefix 0xfec0000000000007\nvirtual node[2-3] of node1",
                  start="none", build=SANITIZED)
    first, second = warmed(fabric, hosts=("node2", "node3"), use_grh=True)
    assert first.address["lid"] == second.address["lid"] == fabric.lid("node1")
    assert first.address["gid"].startswith("fec0:0000:0000:0007:")
    outside = Peer(fabric, "node4")
    inside = Peer(fabric, "node2")
    outside.connect(inside.address, **IMPATIENT)
    inside.connect(outside.address, use_grh=True)
    assert outside.attempt("RDMA_WRITE")[0] == "RETRY_EXC_ERR"


def test_programs_killed_at_any_moment_give_their_peers_an_error(fabric):
    chance = random.Random(1)
    for _ in range(6):
        first, second = warmed(fabric, **IMPATIENT)
        first.begin("stream")
        second.begin("stream")
        time.sleep(chance.random() / 50)
        second.program.kill()
        assert first.result() == "RETRY_EXC_ERR"
        first.program.kill()
    wait_until(lambda: [fabric.host(host)["contexts"] for host in ("node1", "node2")] == [0, 0])


def test_a_sender_that_dies_at_any_instruction_loses_its_peer_no_receive_and_no_event(fabric):
    assert int(fabric.run("node1", BUILD / "tests" / "live" / "dying-probe").stdout) > 0


def test_nothing_is_written_to_a_peer_that_has_become_another_program(fabric):
    """The server is stopped, so the sender still believes in its peer, and in that process id."""
    first, second = warmed(fabric, **IMPATIENT)
    first.fill(1)
    fabric.server.send_signal(signal.SIGSTOP)
    second.become(str(BUILD / "tests" / "live" / "rogue-probe"), "waits_at",
                  str(second.address["address"]))
    assert second.result() == "mapped"
    first.begin("attempt", "RDMA_WRITE")
    time.sleep(0.2)
    fabric.server.send_signal(signal.SIGCONT)
    assert first.result()[0] == "RETRY_EXC_ERR"
    assert second.any_line() == "untouched"


def test_legal_teardown_with_work_posted_aborts_nothing(fabric):
    for case in ("destroys_a_busy_handle", "destroys_a_busy_region", "closes_a_busy_device"):
        assert fabric.run("node1", BUILD / "tests" / "live" / "adapter-probe", case).stderr == ""


@pytest.mark.parametrize("case", ["sends_garbage", "scribbles_on_its_queues"])
def test_a_rogue_program_harms_neither_the_server_nor_others(fabric, case):
    first, second = warmed(fabric)
    for seed in range(4):
        fabric.run("node1", BUILD / "tests" / "live" / "rogue-probe", case, seed)
    second.receive()
    assert first.attempt()[0] == "SUCCESS" and second.statuses() == ["SUCCESS"]
    wait_until(lambda: fabric.host("node1")["contexts"] == 1)


def test_more_retries_than_the_server_can_keep_up_with_do_not_stop_it(fabric):
    first, _ = warmed(fabric)
    fabric.do("delay 1us..2us")
    fabric.run("node3", BUILD / "tests" / "live" / "rogue-probe", "waits_on_many_queues", 0)
    assert first.attempt("RDMA_WRITE")[0] == "SUCCESS"


@pytest.mark.parametrize("program", ["random-verbs", "random-cm"])
def test_calls_in_any_order_under_any_fault_do_not_harm_the_server(live, program):
    fabric = live("fabric fat-tree hosts=3 ports=2", start="none", build=SANITIZED, strict=False)
    path, chance = BUILD / "tests" / "live" / program, random.Random(3)
    assert int(fabric.run("node1", path, 1).stdout) > 0
    running = [fabric.spawn(f"node{number}", path, number) for number in (1, 2)]
    while any(each.poll() is None for each in running):
        fabric.do(*chance.choice(PASSING_FAULTS))
    assert [each.returncode for each in running] == [0, 0], [each.output() for each in running]
