"""
One end of a connection, through stock libibverbs. Run as a program on a host, it does what each
line of its input says; `Peer` starts that program and makes those calls.
"""
import hashlib
import json
import os
import random
import subprocess
import sys
import time

import pyverbs.enums as verbs
from pyverbs.addr import AH, AHAttr, GID, GlobalRoute
from pyverbs.cq import CQ
from pyverbs.device import Context
from pyverbs.mr import MR
from pyverbs.pd import PD
from pyverbs.qp import QP, QPAttr, QPCap, QPInitAttr
from pyverbs.srq import SRQ, SrqAttr, SrqInitAttr
from pyverbs.wr import SGE, RecvWR, SendWR

ALL_ACCESS = (verbs.IBV_ACCESS_LOCAL_WRITE | verbs.IBV_ACCESS_REMOTE_WRITE
              | verbs.IBV_ACCESS_REMOTE_READ | verbs.IBV_ACCESS_REMOTE_ATOMIC)
DEPTH = 256
QKEY = 0x1234


def pattern(seed, size):
    return random.Random(seed).randbytes(size)


def named(prefix, value, endings=""):
    return next(name[len(prefix):] for name, known in vars(verbs).items()
                if name.startswith(prefix) and name.endswith(endings) and known == value)


def status_of(completion):
    """Opcodes and flags begin as the statuses do."""
    return named("IBV_WC_", completion.status, ("_ERR", "SUCCESS"))


class End:
    def open(self, kind="RC", size=4096, access=ALL_ACCESS, shared=False):
        self.context = Context(name="mlx5_0")
        self.pd, self.cq = PD(self.context), CQ(self.context, 4 * DEPTH)
        self.mr = MR(self.pd, size, access)
        self.srq = SRQ(self.pd, SrqInitAttr(SrqAttr(max_wr=DEPTH))) if shared else None
        self.qp = QP(self.pd, QPInitAttr(getattr(verbs, f"IBV_QPT_{kind}"), scq=self.cq,
                                         rcq=self.cq, srq=self.srq,
                                         cap=QPCap(DEPTH, DEPTH, 32, 32)))
        self.ah = None
        os.set_blocking(self.async_fd(), False)
        return {"qpn": self.qp.qp_num, "lid": self.context.query_port(1).lid, "pid": os.getpid(),
                "gid": self.context.query_gid(1, 0).gid, "address": self.mr.buf,
                "rkey": self.mr.rkey}

    def async_fd(self):
        """pyverbs does not show it, but it is the descriptor opened just after the device."""
        return next(fd for fd in range(self.context.cmd_fd + 1, 1024)
                    if os.readlink(f"/proc/self/fd/{fd}").startswith("pipe:"))

    def connect(self, peer, use_grh=False, alternate=None, **changes):
        route = GlobalRoute(dgid=GID(peer["gid"]), hop_limit=1)
        address = AHAttr(dlid=peer["lid"], is_global=int(use_grh), gr=route)
        attributes = QPAttr()
        settings = {"port_num": 1, "qkey": QKEY, "qp_access_flags": ALL_ACCESS,
                    "dest_qp_num": peer["qpn"], "path_mtu": verbs.IBV_MTU_1024, "timeout": 14,
                    "retry_cnt": 7, "rnr_retry": 7, "min_rnr_timer": 12, "max_rd_atomic": 1,
                    "max_dest_rd_atomic": 1, "ah_attr": address, **changes}
        for name, value in settings.items():
            setattr(attributes, name, value)
        self.peer = peer
        self.qp.to_rts(attributes)
        if self.qp.qp_type == verbs.IBV_QPT_UD:
            self.ah = AH(self.pd, attr=address)
        if alternate:
            attributes.alt_ah_attr = AHAttr(dlid=alternate, port_num=2)
            attributes.alt_port_num, attributes.alt_timeout = 2, 14
            attributes.path_mig_state = verbs.IBV_MIG_REARM
            self.qp.modify(attributes, verbs.IBV_QP_ALT_PATH | verbs.IBV_QP_PATH_MIG_STATE)

    def parts(self, spans):
        return [SGE(self.mr.buf + offset, size, self.mr.lkey) for offset, size in spans]

    def receive(self, spans=((0, 4096),), count=1):
        for number in range(count):
            (self.srq or self.qp).post_recv(RecvWR(number, len(spans), self.parts(spans)))

    def post(self, opcode="SEND", spans=((0, 64),), at=0, rkey=0, operands=(0, 0), count=1):
        """`at` and `rkey` are added to those of the peer's region."""
        for number in range(count):
            request = SendWR(number, getattr(verbs, f"IBV_WR_{opcode}"), len(spans), number,
                             self.parts(spans), verbs.IBV_SEND_SIGNALED)
            target = self.peer["rkey"] + rkey, self.peer["address"] + at
            if self.ah:
                request.set_wr_ud(self.ah, self.peer["qpn"], QKEY)
            elif "ATOMIC" in opcode:
                request.set_wr_atomic(*target, *operands)
            else:
                request.set_wr_rdma(*target)
            self.qp.post_send(request)

    def completions(self, count=1, patience=30):
        """The status, size and immediate data of each."""
        found, deadline = [], time.monotonic() + patience
        while len(found) < count:
            got = self.cq.poll(count - len(found))[1]
            found += [(status_of(wc), wc.byte_len, wc.imm_data) for wc in got]
            if not got and time.monotonic() >= deadline:
                break
            time.sleep(0 if got else 0.0005)
        return found

    def attempt(self, *arguments, **settings):
        """Posts one request. Returns its status, and the seconds that it took."""
        started = time.monotonic()
        self.post(*arguments, **settings)
        return self.completions()[0][0], time.monotonic() - started

    def stream(self):
        """Writes to the peer until that fails, and returns the status."""
        while True:
            self.post("RDMA_WRITE", count=8)
            failures = [status for status, *_ in self.completions(8) if status != "SUCCESS"]
            if failures:
                return failures[0]

    def events(self):
        found = []
        try:
            while True:
                event = self.context.get_async_event()
                found.append(named("IBV_EVENT_", event.event_type))
                event.ack()
        except Exception:
            return found

    def state(self):
        return named("IBV_QPS_", self.qp.query(verbs.IBV_QP_STATE)[0].qp_state)

    def move(self, state):
        self.qp.modify(QPAttr(getattr(verbs, f"IBV_QPS_{state}")), verbs.IBV_QP_STATE)

    def limit(self, count):
        self.srq.modify(SrqAttr(srq_limit=count), verbs.IBV_SRQ_LIMIT)

    def fill(self, seed):
        self.mr.write(pattern(seed, self.mr.length), self.mr.length)

    def digest(self):
        return hashlib.sha256(self.mr.read(self.mr.length, 0)).hexdigest()

    def number(self, offset=0):
        return int.from_bytes(self.mr.read(8, offset), sys.byteorder)

    def deregister(self):
        self.mr.close()

    def become(self, *command):
        print("null", flush=True)
        os.execvp(command[0], command)


class Peer:
    """An `End` on a host. Its methods are called by name; `begin` does not wait for the result."""

    def __init__(self, fabric, host, **settings):
        self.program = fabric.spawn(host, sys.executable, __file__, stdin=subprocess.PIPE,
                                    stdout=subprocess.PIPE, text=True)
        self.address = self.open(**settings)

    def begin(self, name, *arguments, **settings):
        print(json.dumps([name, arguments, settings]), file=self.program.stdin, flush=True)

    def result(self):
        line = self.program.stdout.readline()
        assert line, self.program.output()
        return json.loads(line)

    def __getattr__(self, name):
        def call(*arguments, **settings):
            self.begin(name, *arguments, **settings)
            return self.result()
        return call

    def statuses(self, *arguments, **settings):
        return [status for status, *_ in self.completions(*arguments, **settings)]


if __name__ == "__main__":
    end = End()
    for line in sys.stdin:
        name, arguments, settings = json.loads(line)
        print(json.dumps(getattr(end, name)(*arguments, **settings)), flush=True)
    os._exit(0)
