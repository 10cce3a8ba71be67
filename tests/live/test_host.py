"""IPoIB addresses, routes, neighbours and the kernel's queries. See fake_kernel.c for how."""
import ipaddress
import json
import signal
import socket
import struct
import sys
import time

import pytest

import acm_client
from acm_client import BAD_SOURCE, OK
from daemon_tools import paused
from harness import PATIENCE, wait_until
from project import BUILD, SANITIZED, cannot_run

HEADER = "fabric fat-tree hosts=4 ports=2\npartition 0x8001 full=all\nqos class=5 sl=3"
RESOLVE, IP_RESOLVE = 4 << 10, 4 << 10 | 2
ERROR, MANDATORY = 0x100, 1 << 13
ONE_WAY, BOTH_WAYS = 1, 2


class Host:
    """node1, whose daemon has a kernel that seems to have IPoIB and to ask for paths."""

    def __init__(self, fabric, socket_path):
        self.fabric, self.socket_path = fabric, socket_path
        self.ports = {name: host["ports"] for name, host in fabric.show("all")["hosts"].items()}
        self.gids = [port["gid"] for ports in self.ports.values() for port in ports]
        self.listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self.listener.bind(str(socket_path))
        self.listener.listen()
        self.listener.settimeout(PATIENCE)

    def start(self, wait=True):
        self.daemon = self.fabric.spawn(
            "node1", "sh", "-c", 'LD_PRELOAD="$0 $LD_PRELOAD" exec "$@"',
            BUILD / "tests" / "live" / "fake-kernel.so",
            "env", f"FAKE_KERNEL_SOCKET={self.socket_path}",
            f"FAKE_KERNEL_GIDS={' '.join(self.gids)}", SANITIZED / "hw" / "ibwayd", "-P",
            "-O", self.fabric.options_file("node1"), "-A", self.fabric.address_file("node1"))
        self.fabric.daemons.append(self.daemon)
        self.kernel, _ = self.listener.accept()
        self.kernel.settimeout(PATIENCE)
        if wait:
            self.fabric.await_daemon("node1", self.daemon)

    def gid(self, name, port=1):
        return self.ports[name][port - 1]["gid"]

    def mac(self, name, port=1, pkey=0xffff):
        """The MAC address that stands for this port's IPoIB address."""
        number = self.gids.index(self.gid(name, port))
        return bytes([0x02, 0x1b, pkey >> 8, pkey & 0xff, 0, number]).hex(":")

    def ip(self, *commands, on="node1"):
        return self.fabric.run(on, "ip", "-batch", "-", input="\n".join(commands) + "\n").stdout

    def add_interface(self, name, port=1, pkey=0xffff):
        """Once this returns, the kernel has no more news of it, to prompt the daemon by chance."""
        self.ip(f"link add {name} address {self.mac('node1', port, pkey)} type veth "
                f"peer name far-{name}",
                *(f"link set {end} {setting}" for setting in ("addrgenmode none", "up")
                  for end in (name, f"far-{name}")))
        wait_until(lambda: "state UP" in self.ip(f"link show {name}"))

    def join_ipoib(self, name, *addresses):
        """Makes the host's eth0, which reaches the other hosts, its IPoIB interface."""
        self.ip(f"link set eth0 address {self.mac(name)}",
                *(f"address add {address} dev eth0 {'nodad' * (':' in address)}"
                  for address in addresses), on=name)

    def ctl(self, *words):
        return json.loads(self.fabric.ctl("node1", "--json", *words, check=False).stdout)

    def counter(self, name):
        return self.ctl("status")["host"][name]

    def served(self):
        """The (port, partition) of each address in 203.0.113.0/24, 10.0.0.0/8 or 2001:db8:1::."""
        return {address: (endpoint["port"], endpoint["pkey"] | 0x8000)
                for endpoint in self.ctl("status")["endpoints"] for address in endpoint["addresses"]
                if address.startswith(("203.0.113.", "10.", "2001:db8:1:"))}

    def await_served(self, expected):
        wait_until(lambda: self.served() == expected, expected)

    def ask(self, sequence, peer="node2", port=1, use=BOTH_WAYS, sender=0, kind=RESOLVE,
            device="mlx5_0", qos_class=None):
        def attribute(number, value):
            header = struct.pack("=HH", 4 + len(value), number | MANDATORY)
            return header + value + bytes(-len(value) % 4)

        body = struct.pack("=64sBBxx", device.encode(), port, use)
        body += attribute(4, ipaddress.IPv6Address(self.gid(peer)).packed)
        body += attribute(5, ipaddress.IPv6Address(self.gid("node1", port)).packed)
        body += attribute(7, struct.pack("=H", 0xffff))
        if qos_class is not None:
            body += attribute(8, struct.pack("=H", qos_class))
        header = struct.pack("=IIHHII", sender, 16 + len(body), kind, 1, sequence, 0)
        self.kernel.send(header + body)

    def answer(self, sequence, kind=RESOLVE):
        """The flags and the path of the next reply, or None if it is an error."""
        reply = self.kernel.recv(4096)
        receiver, length, reply_kind, flags, reply_sequence = struct.unpack_from("=IIHHI", reply)
        assert (receiver, length, reply_kind, reply_sequence) == (0, len(reply) - 4, kind, sequence)
        if flags == ERROR:
            return None
        return struct.unpack_from("=I", reply, 24)[0], acm_client.decode_path(reply[32:])


@pytest.fixture
def host(live, tmp_path_factory):
    host = Host(live(HEADER, start="node2"), tmp_path_factory.mktemp("kernel") / "socket")
    if host.fabric.run("node1", "ip", "link", "show", "eth0", check=False).returncode:
        cannot_run("this kernel has no veth interfaces or no bridges")
    with host.listener:
        yield host
    assert host.daemon.stop() == 0, host.daemon.output()
    host.kernel.close()


def test_addresses_are_found_at_start_and_followed(host):
    host.add_interface("ib0")
    host.ip("address add 203.0.113.1/24 dev ib0", "address add 203.0.113.99/24 dev far-ib0")
    host.start()
    host.await_served({"203.0.113.1": (1, 0xffff)})

    host.add_interface("ib1.8001", port=2, pkey=0x8001)
    host.ip("address add 2001:db8:1::1/64 dev ib1.8001 nodad")
    host.await_served({"203.0.113.1": (1, 0xffff), "2001:db8:1::1": (2, 0x8001)})
    assert host.fabric.resolve("node2", "203.0.113.1", "node2").path.dgid == host.gid("node1")

    host.ip("link set ib0 down", "link delete ib1.8001")
    host.await_served({})
    host.ip("link set ib0 up")
    host.await_served({"203.0.113.1": (1, 0xffff)})


def test_two_ports_serve_many_addresses_each_and_one_moves_between_them(host):
    host.start()
    expected = {f"10.{port}.0.{n}": (port, 0xffff) for port in (1, 2) for n in range(1, 7)}
    for port in (1, 2):
        host.add_interface(f"ib{port}", port)
    host.ip(*(f"address add {address}/32 dev ib{port}" for address, (port, _) in expected.items()))
    host.await_served(expected)
    listing = host.fabric.acme("node1", "-e")
    for address, (port, _) in expected.items():
        assert address in listing
        assert host.fabric.resolve("node2", address, "node2").path.dgid == host.gid("node1", port)

    host.ip("address delete 10.1.0.1/32 dev ib1", "address add 10.1.0.1/32 dev ib2")
    host.await_served({**expected, "10.1.0.1": (2, 0xffff)})
    assert host.fabric.resolve("node1", "node2", "10.1.0.1").path.sgid == host.gid("node1", 2)
    wait_until(lambda: host.fabric.resolve("node2", "10.1.0.1", "node2").path.dgid
               == host.gid("node1", 2))


@pytest.mark.parametrize("away, back", [("port down", "port up"), ("device remove", "device add")])
def test_address_that_comes_before_its_port_is_served_with_it(host, away, back):
    host.fabric.do(f"node1 {away}")
    host.start()
    host.add_interface("ib0")
    host.ip("address add 203.0.113.1/24 dev ib0")
    for _ in range(2):
        host.fabric.do(f"node1 {back}")
        host.await_served({"203.0.113.1": (1, 0xffff)})
        assert host.fabric.resolve("node1", "node2", "203.0.113.1").status == OK
        host.fabric.do(f"node1 {away}")
        wait_until(lambda: not any(port["active"] for port in host.ctl("status")["ports"]))


def test_changes_lost_in_an_overflow_are_made_up(host):
    host.add_interface("ib0")
    host.ip("address add 203.0.113.1/32 dev ib0", "address add 203.0.113.2/32 dev ib0")
    host.start()
    host.await_served({"203.0.113.1": (1, 0xffff), "203.0.113.2": (1, 0xffff)})
    host.daemon.send_signal(signal.SIGSTOP)
    host.ip(*(f"route add blackhole 172.16.{n >> 8}.{n & 255}" for n in range(5000)),
            "address delete 203.0.113.1/32 dev ib0", "address add 203.0.113.3/32 dev ib0")
    host.daemon.send_signal(signal.SIGCONT)
    host.await_served({"203.0.113.2": (1, 0xffff), "203.0.113.3": (1, 0xffff)})
    assert host.counter("resynchronisations") == 1


def test_source_follows_the_routing_table_and_is_asked_for_once(host):
    for port in (1, 2):
        host.add_interface(f"ib{port}", port)
        host.ip(f"address add 10.{port}.0.1/16 dev ib{port}")
    host.start()

    def source_of_path():
        reply = host.fabric.resolve("node1", "198.18.0.2")
        return reply.path.sgid if reply.status == OK else reply.status

    for route, expected in (("198.18.0.2 dev ib2", host.gid("node1", 2)),
                            ("unreachable 198.18.0.2", BAD_SOURCE),
                            ("198.18.0.2 dev ib1", host.gid("node1", 1))):
        host.ip(f"route replace {route}")
        assert source_of_path() == expected

    # Late news of an interface, such as its IPv6 address becoming usable, empties the cache too.
    def repeats_ask_nothing():
        source_of_path()
        before = host.counter("route_queries")
        with host.fabric.client("node1") as client:
            for n in [*range(1, 200)] * 3:
                assert client.resolve(f"172.16.0.{n}").status == BAD_SOURCE
            assert client.resolve("198.18.0.2").status == OK
        return host.counter("route_queries") - before in (0, 199)
    wait_until(repeats_ask_nothing)


def test_source_may_be_an_address_on_the_loopback_interface(host):
    host.ip("link delete eth0", "address add 198.18.0.1/15 dev lo",
            "address add 2001:db8::1/128 dev lo", "route add local 2001:db8::/32 dev lo")
    host.start()
    for target in ("198.18.0.2", "2001:db8::2"):
        assert host.fabric.resolve("node1", target).path.dgid == host.gid("node2")


@pytest.mark.parametrize("ours, theirs", [("203.0.113.1/24", "203.0.113.3/24"),
                                          ("2001:db8:1::1/64", "2001:db8:1::3/64")])
def test_peer_with_no_daemon_is_found_in_the_neighbour_table(host, ours, theirs):
    target = theirs.split("/")[0]
    host.join_ipoib("node1", ours)
    host.join_ipoib("node3", theirs)
    host.start()
    path = host.fabric.resolve("node1", target).path
    assert (path.dgid, path.dlid) == (host.gid("node3"), host.fabric.lid("node3"))

    # A stale entry is checked, and not believed: here the address has moved since.
    host.ip(f"address delete {theirs} dev eth0", on="node3")
    host.join_ipoib("node4", theirs)
    host.ip(f"neighbour replace {target} dev eth0 lladdr {host.mac('node3')} nud stale")
    host.ctl("flush")
    assert host.fabric.resolve("node1", target).path.dgid == host.gid("node4")


GRATUITOUS_ARP = """
import socket, sys
mac, ip = bytes.fromhex(sys.argv[1].replace(":", "")), socket.inet_aton(sys.argv[2])
socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM).sendto(
    bytes.fromhex("0001080006040001") + mac + ip + bytes(6) + ip,
    ("eth0", 0x0806, 0, 0, b"\\xff" * 6))
"""


@pytest.mark.parametrize("overflow", [False, True], ids=["heard", "lost in an overflow"])
def test_address_that_fails_over_is_followed_once_its_arp_is_heard(host, overflow):
    target = "203.0.113.3"
    host.join_ipoib("node1", "203.0.113.1/24")
    host.join_ipoib("node3", f"{target}/24")
    host.start()
    assert host.fabric.resolve("node1", target).path.dgid == host.gid("node3")
    host.ip(f"neighbour change {target} dev eth0 lladdr {host.mac('node3')} nud stale")
    assert host.counter("neighbour_changes") == 0

    host.ip(f"address delete {target}/24 dev eth0", on="node3")
    host.join_ipoib("node4", f"{target}/24")
    with paused(host.daemon):
        host.ip(*(f"route add blackhole 172.16.{n >> 8}.{n & 255}" for n in range(5000 * overflow)))
        host.fabric.run("node4", sys.executable, "-c", GRATUITOUS_ARP, host.mac("node4"), target)
        wait_until(lambda: host.mac("node4") in host.ip(f"neighbour show {target}"))
    wait_until(lambda: host.counter("neighbour_changes") == 1)
    assert host.fabric.resolve("node1", target).path.dgid == host.gid("node4")


def test_neighbour_that_fails_is_no_longer_served(host):
    host.fabric.add_options("node1", "timeout 1", "retries 0")
    host.join_ipoib("node1", "203.0.113.1/24")
    host.join_ipoib("node3", "203.0.113.3/24")
    host.start()
    wait_until(lambda: host.fabric.resolve("node1", "203.0.113.3").path)
    host.ip("address delete 203.0.113.3/24 dev eth0", on="node3")
    host.ip("neighbour change 203.0.113.3 dev eth0 nud failed")
    wait_until(lambda: host.counter("neighbour_changes") == 1)
    assert host.fabric.resolve("node1", "203.0.113.3").status != OK


def test_target_behind_a_gateway_fails_long_before_the_deadline(host):
    host.fabric.add_options("node1", "timeout 600000")
    host.join_ipoib("node1", "203.0.113.1/24")
    host.ip("route add 10.0.0.0/8 via 203.0.113.3")
    host.start()
    result, = host.ctl("resolve", "10.0.0.3")["results"]
    assert result["cause"] == "off-link"


def test_permanent_neighbour_is_used_as_it_is_and_a_gateway_is_not(host):
    host.fabric.add_options("node1", "timeout 1", "retries 0")
    host.join_ipoib("node1", "203.0.113.1/24")
    host.ip(*(f"neighbour add {address} dev eth0 lladdr {host.mac('node3')} nud permanent"
              for address in ("203.0.113.3", "10.0.0.3")), "route add 10.0.0.0/8 via 203.0.113.3")
    host.start()
    assert wait_until(lambda: host.fabric.resolve("node1", "203.0.113.3").path).dgid \
        == host.gid("node3")
    assert host.fabric.resolve("node1", "10.0.0.3").status == acm_client.NO_DATA
    assert host.counter("neighbour_probes") == 0
    assert "PERMANENT" in host.ip("neighbour show 203.0.113.3")


def test_kernel_gets_paths_from_the_port_and_of_the_class_that_it_names(host):
    host.start()
    for sequence, (question, flags, sl) in enumerate([
            ({"port": 1}, 0x2b, 0), ({"port": 2}, 0x2b, 0), ({"port": 1, "use": ONE_WAY}, 0x0a, 0),
            ({"port": 1, "qos_class": 5}, 0x2b, 3)], 0xfffffff0):
        def answered():
            host.ask(sequence, "node3", **question)
            return host.answer(sequence)
        path_flags, path = wait_until(answered)
        assert (path_flags, path.sl, path.dlid) == (flags, sl, host.fabric.lid("node3"))
        assert path.slid == host.ports["node1"][question["port"] - 1]["lid"]


def test_kernel_is_refused_what_cannot_be_served_and_others_are_ignored(host):
    host.start()
    host.ask(1, sender=1234)
    host.ask(2, device="mlx5_9")
    host.ask(3, kind=IP_RESOLVE)
    assert host.answer(2) is None
    assert host.answer(3, IP_RESOLVE) is None
    assert host.counter("kernel_ignored") == 1


def test_kernel_queries_can_be_left_alone_and_are_in_the_histogram_when_taken(host):
    def set_option(value):
        host.fabric.add_options("node1", f"kernel_queries {value}")
        host.fabric.ctl("node1", "reload")
    host.start()
    set_option("no")
    host.ask(1)
    assert host.answer(1) is None
    set_option("yes")
    host.ask(2)
    assert host.answer(2)
    metrics = host.fabric.ctl("node1", "metrics").stdout
    assert 'ibway_lookup_duration_seconds_count{result="ok"} 1\n' in metrics
    assert 'ibway_lookup_duration_seconds_bucket{result="ok",le="1e-05"} 0\n' in metrics
    assert "ibway_client_lookups_total 0\n" in metrics


def test_kernel_is_failed_by_its_own_deadline_while_the_sa_is_silent(host):
    host.fabric.add_options("node1", "timeout 600000")
    host.fabric.do("sa down")
    host.start()
    host.ask(1)
    assert host.answer(1) is None
    host.ask(2)
    wait_until(lambda: host.counter("kernel_requests") == 2)
    host.daemon.send_signal(signal.SIGTERM)
    assert host.answer(2) is None
    assert host.daemon.wait(PATIENCE) == 0


def test_kernel_that_asks_while_the_daemon_is_starting_is_answered(host):
    host.start(wait=False)
    deadline = time.monotonic() + PATIENCE
    for sequence in range(10 ** 9):
        host.ask(sequence)
        if host.answer(sequence):
            break
        assert time.monotonic() < deadline
