"""What a recording adds to a cache hit, and how long starting one holds up the clients."""
import os
import subprocess
import time
from statistics import median

import acm_client
from harness import Fabric, ipv4

SHAPES = [(1, 1, True), (16, 16, True), (256, 256, True)]
WRITER_LAG_S = 0.1


def cpu_ns(program):
    """From the clock that clock_getcpuclockid(3) gives, which counts every thread."""
    return time.clock_gettime_ns(~program.pid << 3 | 2)


def measure_recording(folder, settings, bench):
    """
    `bench` is the module that runs the load. The thread that writes mostly runs between a server's
    slices, so the last column compares all the CPU of the whole run.
    """
    cpu = min(os.sched_getaffinity(0))
    peers, last = bench.PEERS, f"node{bench.PEERS[-1] + 1}"
    with Fabric(folder, f"fabric fat-tree hosts={peers[-1] + 1}", f"node[{peers[0]}-{peers[-1]}]",
                settings.build) as fabric:
        servers = []
        for host in ("node1", "node2", last):
            with open(fabric.address_file(host), "a") as file:
                file.write("source mlx5_0 1 default\n")
            servers.append((host, bench.start(fabric, "ibwayd", host)))
            assert all(fabric.resolve(host, ipv4(peer)).status == acm_client.OK for peer in peers)
        for host in ("node2", last):
            fabric.ctl(host, "record", "start", folder / f"{host}.rec", "--max-size", "100000")
        fabric.ctl("node2", "record", "stop")
        for _, program in servers:
            bench.pin(program.pid, cpu)

        rows = []
        for shape in SHAPES:
            before = [cpu_ns(program) for _, program in servers]
            slices = bench.run_load(fabric, servers, shape, settings.rounds, cpu)
            time.sleep(WRITER_LAG_S)
            never, *others = ([cost for cost, _ in rounds] for rounds in slices)
            whole = [(cpu_ns(program) - began) / sum(rate for _, rate in rounds)
                     for (_, program), began, rounds in zip(servers, before, slices)]
            rows.append([shape[0], f"{median(never):.2f}",
                         *(f"{bench.median_ratio(each, never):.2f}" for each in others),
                         f"{whole[2] / whole[0]:.2f}"])
        assert "early" not in fabric.ctl(last, "record", "stop").stdout
    return ("Server CPU for a cache hit: microseconds if it never recorded, and times that",
            ["Busy clients", "never", "stopped", "recording", "with its writer"], rows)


def measure_handover(folder, settings):
    count = settings.destinations
    with Fabric(folder, f"fabric fat-tree hosts={count + 1}", "node1", settings.build) as fabric:
        def milliseconds(*words):
            began = time.monotonic()
            subprocess.run([settings.build / "hw" / "ibwayctl",
                            "--run-dir", fabric.run_dir("node1"),
                            *words], stdout=subprocess.DEVNULL, check=True)
            return f"{(time.monotonic() - began) * 1e3:.0f}"
        milliseconds("resolve", f"lid:[2-{count + 1}]")
        rows = [["status, for comparison", milliseconds("status")],
                ["record start", milliseconds("record", "start", folder / "recording")]]
    return f"ibwayctl with {count:,} cached paths", ["", "Milliseconds"], rows
