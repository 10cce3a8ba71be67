"""Sets up connections with ibway-ping and with rdma-core's cmtime, in turn, in the same guests."""
import argparse
import pathlib
import re
import socket
import statistics
import tempfile

from project import BUILD
from rxe.guests import Guest

PING = BUILD / "hw" / "connect" / "ibway-ping"
CMTIME_STEPS = ("create id", "resolve addr", "resolve route", "create qp", "connect")


def time_cmtime(server, client, connections, port):
    """Milliseconds for all of its steps up to the connect, and for the last two alone."""
    job = server.start(f"ulimit -n 8192; exec cmtime -p {port}")
    server.run("until rdma resource show cm_id | grep -q LISTEN; do sleep 0.1; done")
    output = client.run(f"ulimit -n 8192; cmtime -p {port} -c {connections} -s {server.ipv4}",
                        timeout=600).output
    job.stop()
    assert "error" not in output and "fail" not in output, output
    steps = [float(re.search(rf"^{step} *: *([\d.]+)", output, re.M)[1]) for step in CMTIME_STEPS]
    return sum(steps), sum(steps[-2:])


def time_ping(server, client, connections):
    job = server.start(f"exec {PING} -c {connections}")
    address = re.search(r"listening at (\S+)\n", job.wait_for("\n"))[1]
    output = client.run(f"{PING} -c {connections} -C 0 {address}", timeout=600).output
    job.wait()
    return float(re.search(rf"^{connections} connected in ([\d.]+) ms", output, re.M)[1])


def measure(guests, connections, rounds):
    for job in [guest.set_up() for guest in guests]:
        job.wait()
    for guest in guests:
        guest.kernel_cm(True)
    # The first round brings the programs into the guests' caches, and is left out.
    results = [(time_ping(*guests, count), *time_cmtime(*guests, count, 7000 + number))
               for number, count in enumerate([10] + [connections] * rounds)][1:]
    ours = statistics.median(result[0] for result in results)
    print(f"{connections} connections under emulation, medians of {rounds} rounds")
    for name, times in zip(("ibway-ping, all steps", "cmtime, all steps",
                            "cmtime, create qp and connect"), zip(*results)):
        median = statistics.median(times)
        print(f"{name:30} {median:8.0f} ms  ({min(times):.0f} to {max(times):.0f})"
              f"  ibway takes {ours / median:.2f} of that")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--connections", type=int, default=500)
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        guests = [Guest(number, pathlib.Path(folder), end)
                  for number, end in enumerate(socket.socketpair(), 1)]
        try:
            measure(guests, arguments.connections, arguments.rounds)
        finally:
            for guest in guests:
                guest.close()


if __name__ == "__main__":
    main()
