"""A service address moves between two servers with no daemon, in a guest kernel's neighbour table.

Soft-RoCE has no IPoIB, so the guest runs a live fabric, and tests/live/fake_kernel.c gives its
Ethernet interfaces IPoIB's link type. ARP, the table and its netlink messages are the kernel's.
"""
import json

from rxe.guests import CHECKOUT

BUILD = f"{CHECKOUT}/build/gcc"
SERVICE = "203.0.113.9"


def test_address_is_resolved_to_its_new_owner_once_the_gratuitous_arp_is_heard(guests):
    guest = guests[0]

    def on(host, script):
        (guest.share / "step").write_text(script)
        return guest.run(f"{BUILD}/sim/ibway-sim exec --dir /tmp/site {host} -- "
                         "dash -e /share/step").output

    def ctl(words):
        return json.loads(on("node1", f"{BUILD}/hw/ibwayctl --json {words}"))

    (guest.share / "site.scn").write_text("fabric fat-tree hosts=3\nset timeout 30000\n")
    fabric = guest.start(f"exec {BUILD}/sim/ibway-sim live /share/site.scn --dir /tmp/site "
                         "--start none")
    daemon = None
    try:
        fabric.wait_for("ready")
        hosts = json.loads(guest.run(
            f"{BUILD}/sim/ibway-sim do --dir /tmp/site 'show all'").output)["hosts"]
        gids = [hosts[f"node{n}"]["ports"][0]["gid"] for n in (1, 2, 3)]
        for number, address in enumerate(["203.0.113.1", SERVICE, "203.0.113.3"]):
            on(f"node{number + 1}", f"ip link set eth0 address 02:1b:ff:ff:00:0{number}\n"
                                    f"ip address add {address}/24 dev eth0")
        daemon = guest.start(
            f"exec {BUILD}/sim/ibway-sim exec --dir /tmp/site node1 -- dash -c '"
            f'LD_PRELOAD="{BUILD}/tests/live/fake-kernel.so $LD_PRELOAD" '
            f'FAKE_KERNEL_GIDS="{" ".join(gids)}" '
            f"exec {BUILD}/hw/ibwayd -P -O /tmp/site/node1/ibacm_opts.cfg'")
        daemon.wait_for("port is active")
        assert ctl(f"resolve {SERVICE}")["results"][0]["dgid"] == gids[1]

        on("node2", f"ip address delete {SERVICE}/24 dev eth0")
        on("node3", f"ip address add {SERVICE}/32 dev eth0\n"
                    f"/busybox arping -q -U -c 1 -w 1 -I eth0 {SERVICE}")
        assert ctl(f"resolve {SERVICE}")["results"][0]["dgid"] == gids[2]
        assert ctl("status")["host"]["neighbour_changes"] == 1
    finally:
        if daemon:
            daemon.stop()
        fabric.stop()
