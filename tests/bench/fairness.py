"""What one user's flood, and what the largest files, cost the daemon's other clients.

Each part returns a table: its title, its header and its rows.
"""
import contextlib
import ipaddress
import itertools
import multiprocessing
import os
import selectors
import subprocess
import time
from statistics import median

import acm_client as acm
from daemon_tools import as_user, client_counts, ctl, ctl_json
from harness import Fabric, wait_until

FLOODER, NEIGHBOUR = 1001, 1002
PEERS = 8
FLOOD_CONNECTIONS, FLOOD_DEPTH = 72, 1024  # together more than user_request_limit


def absent_gid(number):
    return str(ipaddress.IPv6Address("fe80::dead:0:0") + number)


FLOODS = {
    "None": None,
    "Names that do not exist": lambda n: acm.resolve_request(f"ghost{n}"),
    "GIDs that do not exist": lambda n: acm.resolve_request(dgid=absent_gid(n)),
    "QUERY_SA": lambda n: acm.resolve_request(flags=acm.QUERY_SA, dgid=absent_gid(n)),
    "Cache hits": lambda n: acm.resolve_request("node1"),
}


def flood(run_dir, request_for, depth):
    """Writes whenever the daemon will take more, and throws the replies away."""
    os.nice(10)
    numbers = itertools.count()
    with selectors.DefaultSelector() as ready, as_user(run_dir, FLOODER) as folder:
        for _ in range(FLOOD_CONNECTIONS):
            requests = b"".join(request_for(next(numbers)) for _ in range(depth))
            stream = acm.connect(folder / "ibacm-unix.sock", timeout=0)
            ready.register(stream, selectors.EVENT_READ | selectors.EVENT_WRITE, [requests, 0])
        while True:
            for key, events in ready.select():
                requests, at = key.data
                if events & selectors.EVENT_READ:
                    key.fileobj.recv(1 << 20)
                if events & selectors.EVENT_WRITE:
                    key.data[1] = (at + key.fileobj.send(requests[at:])) % len(requests)


@contextlib.contextmanager
def flooding(run_dir, request_for, depth):
    if not request_for:
        yield
        return
    flooder = multiprocessing.Process(target=flood, args=(run_dir, request_for, depth))
    flooder.start()
    try:
        wait_until(lambda: (counts := client_counts(run_dir))["lookups"] + counts["waiting"]
                   >= FLOOD_CONNECTIONS * depth * 3 // 4, "the flood")
        yield
        assert flooder.is_alive()
    finally:
        flooder.kill()
        flooder.join()


def cold_lookups(fabric, request_for, settings):
    """The milliseconds of each lookup by another user, on a daemon that has just started."""
    run_dir, times = fabric.run_dir("node1"), []
    daemon = fabric.ibwayd("node1")
    assert fabric.resolve("node1", "node2").status == acm.OK
    with as_user(run_dir, NEIGHBOUR) as folder:
        client = acm.Client(folder / "ibacm-unix.sock")
    with client, flooding(run_dir, request_for, max(1, int(FLOOD_DEPTH * settings.scale))):
        for turn in range(settings.rounds):
            peer = f"node{2 + turn % PEERS}"
            ctl(run_dir, "flush", peer)
            began = time.monotonic()
            reply = client.resolve(peer)
            times.append((time.monotonic() - began) * 1e3)
            assert reply.status == acm.OK, reply
    daemon.kill()
    daemon.wait()
    return times


def measure_flood(folder, settings):
    if os.geteuid() != 0:
        return "A flood: left out, since acting as two users takes root", [""], []
    with Fabric(folder, f"fabric fat-tree hosts={PEERS + 1}", f"node[2-{PEERS + 1}]",
                settings.build) as fabric:
        times = {name: cold_lookups(fabric, each, settings) for name, each in FLOODS.items()}
    return ("Another user's cold lookup beside one user's flood, in milliseconds",
            ["The flood", "median", "longest", "median / quiet"],
            [[name, f"{median(each):.2f}", f"{max(each):.1f}",
              f"{median(each) / median(times['None']):.1f}"] for name, each in times.items()])


def write_largest_files(fabric, ports, edition, scale):
    """Each edition has other names, so that a reload replaces every entry."""
    own = fabric.host("node1")["ports"][0]
    with open(fabric.dir / "hosts", "w") as file:
        file.writelines(f"host-{edition}-{number} {port['gid']}\n" for number, port in
                        zip(range(int(2**20 * scale)), itertools.cycle(ports)))
    with open(fabric.dir / "routes", "w") as file:
        file.write(f'Channel Adapter {int(ipaddress.IPv6Address(own["gid"])) % 2**64:#018x}, '
                   f'base LID {own["lid"]}, "node1", port 1\n')
        file.writelines(f"{port['lid']:#06x} : 0 : 4 : 3\n" for port in ports)
        file.writelines(f'Channel Adapter {int(ipaddress.IPv6Address(port["gid"])) % 2**64:#018x}, '
                        f'base LID {port["lid"]}, "peer", port 1\n' for port in ports)
    padding = ("#" * 63 + "\n") * int(2**18 * scale - 4096)
    fabric.address_file("node1").write_text("node1 mlx5_0 1 default\n" + padding + "".join(
        f"own-{edition}-{number} mlx5_0 1 default\n" for number in range(int(4095 * scale))))
    fabric.options_file("node1").write_text(
        f"log_file stderr\naddr_preload acm_hosts\naddr_data_file {fabric.dir}/hosts\n"
        f"route_preload opensm_full_v1\nroute_data_file {fabric.dir}/routes\n{padding}")


def longest_pause(fabric, daemon, words, is_over=lambda: True):
    """Asks for a cached path over and over while ibwayctl runs, and until `is_over`.

    Returns the longest wait, and the most that the daemon's main thread ran during one wait.
    """
    def on_cpu_ns():
        return int(os.pread(statistics.fileno(), 100, 0).split()[0])

    request, waits = acm.resolve_request("node1"), []
    with fabric.client("node1") as client, open(f"/proc/{daemon.pid}/schedstat") as statistics:
        command = subprocess.Popen(
            [fabric.build / "hw" / "ibwayctl", "--run-dir", fabric.run_dir("node1"), *words],
            stdout=subprocess.DEVNULL, preexec_fn=lambda: os.nice(10))
        while not waits or command.poll() is None or not is_over():
            began_ns, ran_ns = time.monotonic_ns(), on_cpu_ns()
            assert client.ask(request).status == acm.OK
            waits.append((time.monotonic_ns() - began_ns, on_cpu_ns() - ran_ns))
            time.sleep(0.0005)
    assert command.returncode == 0, words
    return [f"{max(column) / 1e6:.1f}" for column in zip(*waits)]


@contextlib.contextmanager
def reloading(fabric, daemon):
    """Has the daemon read all its files over and over."""
    def loads():
        return daemon.output().count("preloaded")

    def reload():
        os.nice(10)
        while not done.is_set():
            before = loads()
            (fabric.dir / "hosts").touch()
            ctl(fabric.run_dir("node1"), "reload")
            wait_until(lambda: loads() > before, "the preload files")

    done = multiprocessing.Event()
    reloader = multiprocessing.Process(target=reload)
    reloader.start()
    try:
        yield
    finally:
        done.set()
        reloader.join()
    assert reloader.exitcode == 0


def measure_pause(folder, settings):
    count, rows = settings.destinations, []
    with Fabric(folder, f"fabric fat-tree hosts={count + 1}", "none", settings.build) as fabric:
        ports = [host["ports"][0] for host in fabric.show(f"node[2-{count + 1}]")["hosts"].values()]
        daemon, run_dir = fabric.ibwayd("node1"), fabric.run_dir("node1")

        def measure(title, *arguments):
            rows.append([title, *longest_pause(fabric, daemon, *arguments)])

        def measure_table(title):
            before = ctl_json(run_dir, "status")["counters"]["tables"]
            measure(title, ["warm", f"lid:[2-{count + 1}]"])
            assert ctl_json(run_dir, "status")["counters"]["tables"] > before

        measure("Nothing", ["status"])
        measure_table(f"A table of {count:,} paths arrives")
        for edition, title in enumerate(("The largest files are loaded", "They are all replaced")):
            write_largest_files(fabric, ports, edition, settings.scale)
            measure(title, ["reload"], lambda: daemon.output().count("preloaded") > edition)
        measure("The cache is listed", ["--timeout", "600", "cache"])
        measure("The cache is flushed", ["flush"])
        # A route file for other ports leaves the table worth fetching.
        routes = fabric.dir / "routes"
        routes.write_text(routes.read_text().replace("Channel Adapter 0x0", "Channel Adapter 0x1"))
        assert ctl(run_dir, "reload").returncode == 0
        wait_until(lambda: daemon.output().count("preloaded") > 2, "the route file")
        with reloading(fabric, daemon):
            measure_table("The table arrives while the files are reloaded")
    return ("The longest pause that a client sees, in milliseconds",
            ["While", "waited", "the daemon ran"], rows)
