"""Measures the live fabric's RC and UD beside TCP between the same two hosts, with qperf."""
import argparse
import os
import pathlib
import re
import statistics
import tempfile

from harness import Fabric
from project import ROOT

# The test, the TCP test that it is held against, and the size of a message.
ROWS = [("rc_bw", "tcp_bw", 65536), ("rc_rdma_write_bw", "tcp_bw", 65536),
        ("rc_bw", "tcp_bw", 1 << 20), ("rc_lat", "tcp_lat", 1), ("ud_lat", "tcp_lat", 1)]


def measure(fabric, test, size, seconds):
    """Bytes a second, or nanoseconds. qperf waits on events unless it is told to poll."""
    said = fabric.run("node2", "qperf", "node1", "--unify_units", "--precision", 6,
                      "--time", seconds, "--msg_size", size, test).stdout
    return float(re.search(r"= +([\d.]+) (bytes/sec|ns)", said)[1])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5, help="how many times to run each test")
    parser.add_argument("--seconds", type=int, default=1, help="how long each run takes")
    parser.add_argument("--cpus", help="run on these only, such as 0 or 0,1")
    parser.add_argument("--build", type=pathlib.Path, default=ROOT / "build" / "plain")
    arguments = parser.parse_args()
    if arguments.cpus:
        os.sched_setaffinity(0, map(int, arguments.cpus.split(",")))

    runs = {(test, size): [] for *tests, size in ROWS for test in tests}
    with tempfile.TemporaryDirectory() as folder, \
            Fabric(pathlib.Path(folder), "fabric fat-tree hosts=2", "none", arguments.build,
                   strict=False) as fabric:
        fabric.spawn("node1", "qperf")
        for _ in range(arguments.rounds):
            for (test, size), values in runs.items():
                values.append(measure(fabric, test, size, arguments.seconds))

    print(f"{'test':18}{'bytes':>8}{'RDMA':>14}{'TCP':>14}   ratio: median (least to most)")
    for test, tcp, size in ROWS:
        scale, unit = (1e9, "GB/s") if test.endswith("bw") else (1e3, "us")
        ours, theirs = runs[test, size], runs[tcp, size]
        ratios = [a / b for a, b in zip(ours, theirs)]
        print(f"{test:18}{size:8}"
              + "".join(f"{statistics.median(each) / scale:9.2f} {unit:4}"
                        for each in (ours, theirs))
              + f"   {statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})")


if __name__ == "__main__":
    main()
