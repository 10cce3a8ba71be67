"""Runs in a guest. `ask PORT` sends a path query there; `pass COMMAND...` does as systemd does.

With $HOLD it also keeps its own copy of the socket after the command has ended.
"""
import os
import signal
import socket
import struct
import sys

NETLINK_RDMA = 20
GROUP_LS = 3

peer = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, NETLINK_RDMA)
if sys.argv[1] == "pass":
    peer.bind((4242, 1 << GROUP_LS - 1))
    if "HOLD" in os.environ and os.fork():
        print("it ended with", os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
        signal.pause()
    os.dup2(peer.fileno(), 3)
    os.set_inheritable(3, True)
    os.execve(sys.argv[2], [*sys.argv[2:], "--systemd"],
              {**os.environ, "LISTEN_FDS": "1", "LISTEN_PID": str(os.getpid())})

body = struct.pack("=64sBBxxHH16s", b"rxe0", 1, 2, 20, 4, bytes(range(16)))
peer.sendto(struct.pack("=IHHII", 16 + len(body), 4 << 10, 1, 1, 0) + body, (int(sys.argv[2]), 0))
