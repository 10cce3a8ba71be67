"""Measures ibwayd beside Debian's ibacm, both on the live fabric, and a bare epoll echo server."""
import argparse
import os
import pathlib
import re
import resource
import selectors
import subprocess
import sys
import tempfile
import time
from statistics import median

import acm_client
from fairness import measure_flood, measure_pause
from harness import Fabric, ipv4, wait_until
from project import BUILD, ROOT
from recording import measure_handover, measure_recording

PROGRAMS = BUILD / "tests" / "bench"
DAEMONS = ("ibwayd", "ibacm")
# Clients, those of them that are busy, and whether requests name their source.
SHAPES = [(1, 1, True), (16, 16, True), (256, 256, True), (1000, 1000, True), (1000, 1, True),
          (1, 1, False), (256, 256, False)]
PEERS = range(3, 11)
SLICE_MS = 20


def print_table(title, header, rows):
    rows = [header, *([str(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*rows)]
    print(f"\n{title}")
    for first, *rest in rows:
        print(first.ljust(widths[0]), *(cell.rjust(width) for cell, width in zip(rest, widths[1:])),
              sep="  ", flush=True)


def start(fabric, daemon, host, *flags):
    """Returns once it has joined its group, which ibacm's loopback lookups wait for."""
    program = getattr(fabric, daemon)(host, *flags)
    wait_until(lambda: fabric.resolve(host, host, source=host).status == acm_client.OK)
    return program


def pin(pid, cpu):
    for thread in os.listdir(f"/proc/{pid}/task"):
        os.sched_setaffinity(int(thread), {cpu})


def run_load(fabric, servers, shape, rounds, cpu):
    """For each server, a list over the rounds of (CPU us a hit, hits a second)."""
    clients, busy, with_source = shape
    requests = fabric.dir / "requests"
    requests.write_bytes(b"".join(
        acm_client.resolve_request(ipv4(peer), "source" if with_source else None)
        for peer in PEERS))
    command = [PROGRAMS / "bench-load", requests, clients, busy, rounds, SLICE_MS]
    for host, program in servers:
        command += [f"{host}/run/ibacm-unix.sock", program.pid]
    output = subprocess.run(map(str, command), cwd=fabric.dir, stdout=subprocess.PIPE, check=True,
                            preexec_fn=lambda: os.sched_setaffinity(0, {cpu})).stdout
    slices = [[] for _ in servers]
    for line in output.splitlines():
        position, hits, took_ns, cpu_ns = map(int, line.split())
        slices[position].append((cpu_ns / hits / 1e3, hits / took_ns * 1e9))
    return slices


def median_ratio(above, below):
    """Of each round's own ratio, since a round's slices ran under the same conditions."""
    return median(a / b for a, b in zip(above, below))


def measure_hits(folder, settings):
    cpus = sorted(os.sched_getaffinity(0))
    with Fabric(folder, f"fabric fat-tree hosts={PEERS[-1] + 2}",
                f"node[{PEERS[0]}-{PEERS[-1]}]", settings.build) as fabric:
        floor_host = f"node{PEERS[-1] + 2}"
        floor = fabric.spawn(floor_host, PROGRAMS / "bench-floor", "/run/ibacm-unix.sock")
        servers = [(floor_host, floor)]
        for host, daemon, *flags in (("node1", "ibwayd"), ("node2", "ibacm"),
                                     (f"node{PEERS[-1] + 1}", "ibwayd", "--systemd")):
            # One name for all, so that every server is sent the same bytes.
            with open(fabric.address_file(host), "a") as file:
                file.write("source mlx5_0 1 default\n")
            servers.append((host, start(fabric, daemon, host, *flags)))
            assert all(fabric.resolve(host, ipv4(peer)).status == acm_client.OK for peer in PEERS)
        for _, program in servers:
            pin(program.pid, cpus[-1] if settings.apart else cpus[0])

        costs, rates = [], []
        for shape in SHAPES:
            clients, busy, with_source = shape
            name = f"{busy} of {clients}{'' if with_source else ', no source'}"
            cost, rate = zip(*(zip(*rounds) for rounds in
                               run_load(fabric, servers, shape, settings.rounds, cpus[0])))
            costs.append([name, f"{median(cost[0]):.2f}",
                          *(f"{median_ratio(each, cost[0]):.2f}" for each in cost[1:])])
            rates.append([name, *(f"{median(each):,.0f}" for each in rate),
                          *(f"{median_ratio(each, rate[2]):.2f}" for each in rate[1::2])])
    print_table("Server CPU for a cache hit: the floor's microseconds, and times that",
                ["Busy clients", "floor", *DAEMONS, "ibwayd --systemd"], costs)
    print_table("Cache hits a second",
                ["Busy clients", "floor", *DAEMONS, "--systemd", "ibwayd/ibacm", "--systemd/ibacm"],
                rates)


def private_bytes(program):
    status = pathlib.Path(f"/proc/{program.pid}/smaps_rollup").read_text()
    return int(re.search(r"Anonymous:\s+(\d+) kB", status)[1]) * 1024


def growth(fabric, daemon, host, others, by_name):
    """From a daemon with nothing cached to one with a path to each of the others."""
    program = start(fabric, daemon, host)
    empty = private_bytes(program)
    if by_name:
        # The others run no daemon to answer for their names.
        names = fabric.dir / "hosts.data"
        names.write_text("".join(f"{name} {port['gid']}\n" for name, port in others.items()))
        fabric.add_options(host, "addr_preload acm_hosts", f"addr_data_file {names}")
        program.stop()
        program = start(fabric, daemon, host)

    with fabric.client(host) as client:
        # The second pass shows that they have stayed in the cache.
        for flags, step in ((0, 1), (acm_client.NODELAY, 50)):
            for name, port in list(others.items())[::step]:
                reply = (client.resolve(name, host, flags) if by_name
                         else client.resolve(dgid=port["gid"], flags=flags))
                assert reply.path and reply.path.dlid == port["lid"], (daemon, name, reply)
    full = private_bytes(program)
    program.stop()
    return (full - empty) / len(others)


def measure_memory(folder, settings):
    count, rows = settings.destinations, []
    with Fabric(folder, f"fabric fat-tree hosts={count + 4}", "none", settings.build) as fabric:
        others = {name: host["ports"][0]
                  for name, host in fabric.show(f"node[5-{count + 4}]")["hosts"].items()}
        for title, hosts in (("GID", ("node1", "node2")), ("name", ("node3", "node4"))):
            ours, theirs = (growth(fabric, daemon, host, others, title == "name")
                            for daemon, host in zip(DAEMONS, hosts))
            rows.append([title, f"{ours:.0f}", f"{theirs:.0f}", f"{ours / theirs:.2f}"])
    print_table(f"Bytes for each of {count:,} cached destinations",
                ["Asked for by", *DAEMONS, "ibwayd/ibacm"], rows)


def all_to_all(fabric, hosts):
    """Each host asks for the others, one at a time as librdmacm does. Returns the failures."""
    failures = 0
    with selectors.DefaultSelector() as waiting:
        def ask_next(client, source, targets):
            if targets:
                client.socket.sendall(acm_client.resolve_request(targets.pop(), source))
            else:
                waiting.unregister(client.socket)
                client.socket.close()

        for at, host in enumerate(hosts):
            job = (fabric.client(host), host, hosts[at + 1:] + hosts[:at])
            waiting.register(job[0].socket, selectors.EVENT_READ, job)
            ask_next(*job)
        while waiting.get_map():
            ready = waiting.select(timeout=600)
            assert ready, "a daemon does not answer"
            for key, _ in ready:
                failures += key.data[0].receive().status != acm_client.OK
                ask_next(*key.data)
    return failures


def cold_start(folder, daemon, settings):
    hosts = [f"node{number}" for number in range(1, settings.hosts + 1)]
    with Fabric(folder, f"fabric fat-tree hosts={len(hosts)}", "none", settings.build) as fabric:
        for host in hosts:
            start(fabric, daemon, host)
        before, began = fabric.show(), time.monotonic()
        failures = all_to_all(fabric, hosts)
        took, after = time.monotonic() - began, fabric.show()
    return (took * 1e3, after["sa"]["path_queries"] - before["sa"]["path_queries"],
            after["packets"]["multicasts"] - before["packets"]["multicasts"], failures)


def measure_cold(folder, settings):
    runs = {daemon: [] for daemon in DAEMONS}
    for turn in range(max(1, settings.rounds // 10)):
        for daemon in DAEMONS:
            runs[daemon].append(cold_start(folder / f"{daemon}{turn}", daemon, settings))
    ours, theirs = ([median(column) for column in zip(*runs[daemon])] for daemon in DAEMONS)
    titles = ("Milliseconds", "SA path queries", "Multicasts", "Failed lookups")
    print_table(f"A cold all-to-all among {settings.hosts} hosts", ["", *DAEMONS, "ibwayd/ibacm"],
                [[title, f"{a:,.0f}", f"{b:,.0f}", f"{a / b:.2f}" if b else ""]
                 for title, a, b in zip(titles, ours, theirs)])


def measure_recordings(folder, settings):
    print_table(*measure_recording(folder, settings, sys.modules[__name__]))
    print_table(*measure_handover(folder / "handover", settings))


PARTS = {"hits": measure_hits, "memory": measure_memory, "cold": measure_cold,
         "recording": measure_recordings,
         "flood": lambda *arguments: print_table(*measure_flood(*arguments)),
         "pause": lambda *arguments: print_table(*measure_pause(*arguments))}


def count_from(least):
    def count(text):
        if int(text) < least:
            raise argparse.ArgumentTypeError(f"must be at least {least}")
        return int(text)
    return count


def main():
    parser = argparse.ArgumentParser(prog="tests/bench/run", description=__doc__)
    parser.add_argument("--only", choices=PARTS, help="measure one part")
    parser.add_argument("--rounds", type=count_from(1), default=51,
                        help="slices for each server and shape, and ten times the cold runs")
    parser.add_argument("--apart", action="store_true",
                        help="put the servers on another CPU than the clients")
    parser.add_argument("--destinations", type=count_from(1000), default=40000)
    parser.add_argument("--hosts", type=count_from(2), default=32, help="in the all-to-all")
    parser.add_argument("--scale", type=float, default=1.0,
                        help="of the flood and of the files, as a share of the largest allowed")
    parser.add_argument("--build", type=lambda text: pathlib.Path(text).resolve(),
                        default=ROOT / "build" / "plain", help="the build folder to measure")
    settings = parser.parse_args()

    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with tempfile.TemporaryDirectory() as folder:
        for name in [settings.only] if settings.only else PARTS:
            PARTS[name](pathlib.Path(folder) / name, settings)


if __name__ == "__main__":
    main()
