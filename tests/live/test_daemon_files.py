"""What the address file, its absence, and the preload files do on a fabric."""
import ipaddress
import os
import subprocess

import acm_client as acm
from daemon_tools import ctl, ctl_json
from harness import ipv4, wait_until


def addresses(fabric, host):
    return [sorted(endpoint["addresses"])
            for endpoint in ctl_json(fabric.run_dir(host), "status")["endpoints"]]


def test_with_no_address_file_ports_are_named_after_the_host(live):
    fabric = live("fabric fat-tree hosts=2 ports=2", start="node2")
    without_file = '[ ! -d /etc/rdma ] || mount -t tmpfs none /etc/rdma; exec "$@"'
    daemon = fabric.spawn("node1", "unshare", "-m", "sh", "-ec", without_file, "sh",
                          fabric.build / "hw" / "ibwayd", "-P", "-O", fabric.options_file("node1"))
    fabric.await_daemon("node1", daemon)
    assert addresses(fabric, "node1") == [["node1", "node1-1"], ["node1-2"]]
    assert fabric.resolve("node2", "node1-2").path.dlid == fabric.host("node1")["ports"][1]["lid"]

    fabric.do("node1 port down 1")
    wait_until(lambda: addresses(fabric, "node1")[-1] == ["node1", "node1-2"])
    fabric.do("node1 port up 1")
    wait_until(lambda: addresses(fabric, "node1") == [["node1", "node1-1"], ["node1-2"]])


def test_reload_follows_the_address_file_unless_it_is_bad(live):
    fabric = live("fabric fat-tree hosts=2", start="node2")
    file, run_dir = fabric.address_file("node1"), fabric.run_dir("node1")
    file.write_text("old mlx5_0 1 default\nkept MLX5_0 1 default\nkept mlx5_0 1 ffff\n"
                    "stray mlx9_9 1 default\n")
    daemon = fabric.ibwayd("node1")
    assert addresses(fabric, "node1") == [["kept", "old"]]
    assert ":4: stray is not served until mlx9_9 port 1 appears" in daemon.output()

    file.write_text("new mlx5_0 1 default\nkept mlx5_0 1\n")
    assert ctl(run_dir, "reload").returncode == 2
    assert addresses(fabric, "node1") == [["kept", "old"]]

    many = sorted(f"name{number}" for number in range(300))
    file.write_text("".join(f"{name} mlx5_0 1 default\n" for name in ["kept", *many]))
    assert ctl(run_dir, "reload").returncode == 0
    assert addresses(fabric, "node1") == [["kept", *many]]
    assert fabric.resolve("node2", "name299").path.dlid == fabric.lid("node1")
    assert fabric.resolve("node1", "node2", "old").status == acm.BAD_SOURCE
    assert all(name in fabric.acme("node1", "-e").split("\n")[1] for name in ("kept", "name299"))


def write_preload_files(fabric, filler=0):
    """Every path gets SL 5, which the SA would never give."""
    def section(host):
        guid = int(ipaddress.IPv6Address(fabric.gid(host))) % 2**64
        return (f'Channel Adapter {guid:#018x}, base LID {fabric.lid(host)}, "{host}", port 1\n'
                + "".join(f"{fabric.lid(peer):#06x} : 5 : 4 : 3\n" for peer in hosts))
    hosts = ["node1", "node2", "node3"]
    routes, names = fabric.dir / "routes", fabric.dir / "hosts"
    routes.write_text(section("node3") + "0x0001 : 0 : 4 : 3\n" * filler + section("node1")
                      + "0x0001 : nonsense\n" + section("node2"))
    names.write_text(f"node2 {fabric.gid('node2')}\nbroken\n{ipv4(3)} {fabric.gid('node3')}\n")
    fabric.add_options("node1", "route_preload opensm_full_v1", f"route_data_file {routes}",
                       "addr_preload acm_hosts", f"addr_data_file {names}")


def test_preloaded_entries_need_no_sa_and_give_way_to_the_fabric(live):
    fabric = live("fabric fat-tree hosts=3", start="none")
    write_preload_files(fabric)
    fabric.do("sa down")
    daemon = fabric.ibwayd("node1")
    for target, host in (("node2", "node2"), (ipv4(3), "node3")):
        path = fabric.resolve("node1", target).path
        assert (path.dlid, path.dgid, path.sl) == (fabric.lid(host), fabric.gid(host), 5)
    assert "routes:9: warning" in daemon.output() and "hosts:2: warning" in daemon.output()

    fabric.do("sa up", "node2 lid 900")
    wait_until(lambda: ctl_json(fabric.run_dir("node1"), "status")["endpoints"][0]["groups"][0][
        "joined"])
    fabric.ibwayd("node2")
    wait_until(lambda: fabric.resolve("node1", "node2").path.dlid == 900)
    assert ctl(fabric.run_dir("node1"), "reload").returncode == 0
    path = fabric.resolve("node1", "node2").path
    assert (path.dlid, path.sl) == (900, 0)


def test_port_that_comes_up_later_is_preloaded_from_a_large_file(live):
    fabric = live("fabric fat-tree hosts=3", start="none")
    write_preload_files(fabric, filler=1_000_000)
    fabric.do("node1 port down")
    daemon = fabric.ibwayd("node1")
    fabric.do("node1 port up")
    wait_until(lambda: "preloaded 3 paths and 2 addresses" in daemon.output())
    assert fabric.resolve("node1", "node2").path.sl == 5


def test_preload_file_in_a_header_is_relative_to_the_scenario(live):
    fabric = live('fabric fat-tree hosts=2\nset addr_preload acm_hosts\n'
                  'set addr_data_file "our hosts"', start="none")
    (fabric.dir / "our hosts").write_text(f"storage {fabric.gid('node2')}\n")
    fabric.do("node1 daemon start")
    assert fabric.resolve("node1", "storage").path.dlid == fabric.lid("node2")


def test_relative_log_file_of_a_started_daemon_is_in_its_hosts_folder(live):
    fabric = live("fabric fat-tree hosts=1\nset log_file own.log")
    assert "is starting" in (fabric.dir / "node1" / "own.log").read_text()


def test_missing_preload_file_is_logged_and_read_at_a_reload(live):
    fabric = live("fabric fat-tree hosts=2", start="none")
    names = fabric.dir / "hosts"
    fabric.add_options("node1", "addr_preload acm_hosts", f"addr_data_file {names}")
    assert "hosts:1: cannot be read" in fabric.ibwayd("node1").output()
    names.write_text(f"storage {fabric.gid('node2')}\n")
    assert ctl(fabric.run_dir("node1"), "reload").returncode == 0
    assert fabric.resolve("node1", "storage").path.dlid == fabric.lid("node2")


def test_check_warns_of_devices_and_ports_that_the_host_lacks(live):
    fabric = live("fabric fat-tree hosts=1", start="none")
    fabric.address_file("node1").write_text(
        "a MLX5_0 1 default\nb mlx5_0 2 default\nc mlx4_0 1 default\n")
    fabric.add_options("node1", "exclude_ports mlx5_0:1,mxl5_0")
    said = fabric.run("node1", fabric.build / "hw" / "ibwayd", "--check", "-O",
                      fabric.options_file("node1"), "-A", fabric.address_file("node1")).stderr
    assert [name for name in ("MLX5_0", "mlx5_0:1", "mlx5_0 port 2", "mlx4_0", "mxl5_0")
            if name not in said] == ["MLX5_0", "mlx5_0:1"]


def test_excluded_ports_and_devices_are_left_alone_until_a_reload_says_otherwise(live):
    fabric = live("fabric fat-tree hosts=2 ports=2\nset exclude_ports mlx5_0:1", start="node1")
    run_dir = fabric.run_dir("node1")

    def served_after(value):
        fabric.add_options("node1", f"exclude_ports {value}")
        assert ctl(run_dir, "reload").returncode == 0
        return sorted(port["port"] for port in ctl_json(run_dir, "status")["ports"])
    assert [port["port"] for port in ctl_json(run_dir, "status")["ports"]] == [2]
    assert fabric.resolve("node1", "node2", "node1").status == acm.BAD_SOURCE
    wait_until(lambda: ctl(run_dir, "health").returncode == 0)
    assert served_after("mlx5_0") == []
    assert ctl_json(run_dir, "status")["adapters"]["devices"] == 0
    wait_until(lambda: served_after("none") == [1, 2])


def test_host_name_that_comes_after_the_start_is_served(live):
    fabric = live("fabric fat-tree hosts=2", start="node2")
    script = """
        [ ! -d /etc/rdma ] || mount -t tmpfs none /etc/rdma
        hostname localhost
        exec 3<&0; { read -r name <&3; hostname "$name"; } &
        exec "$@"
    """
    daemon = fabric.spawn("node1", "unshare", "-mu", "sh", "-ec", script, "sh",
                          fabric.build / "hw" / "ibwayd", "-P", "-O", fabric.options_file("node1"),
                          stdin=subprocess.PIPE)
    fabric.await_daemon("node1", daemon)
    assert addresses(fabric, "node1") == [["localhost", "localhost-1"]]
    os.write(daemon.stdin.fileno(), b"late.example.org\n")
    # Well before the routine reading of the ports, at 30 s, which would notice it too.
    wait_until(lambda: addresses(fabric, "node1") == [["late", "late-1"]], patience=15)
    assert fabric.resolve("node2", "late").path.dlid == fabric.lid("node1")
