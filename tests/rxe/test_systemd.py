"""The units as they are shipped, under a real systemd that is process 1 of a container."""
import json
import shutil

import pytest

from project import BUILD, ROOT
from rxe.daemons import IBWAYCTL, IBWAYD, Daemon
from rxe.guests import CHECKOUT

# The container shares the guest's network, and so its device and its netlink groups.
BOOT = f"""
    /busybox mount --make-rprivate /
    /busybox mount -t tmpfs -o mode=755 root /mnt
    cd /mnt
    mkdir -p dev etc/rdma proc run share sys tmp usr var/log
    ln -s usr/bin usr/lib usr/lib64 usr/sbin .
    cp -r /etc/libibverbs.d etc
    cp {CHECKOUT}/tests/live/acm_client.py tmp
    echo root:x:0:0::/:/bin/sh >etc/passwd
    echo 0123456789abcdef0123456789abcdef >etc/machine-id
    printf 'ethernet_ports yes\\nlog_level 1\\n' >etc/rdma/ibacm_opts.cfg
    for folder in dev share sys usr; do /busybox mount --rbind /$folder $folder; done
    /busybox mount -t proc proc proc
    /busybox mount -t tmpfs local usr/local
    install -D {IBWAYD} usr/local/sbin/ibwayd
    install -D {IBWAYCTL} usr/local/bin/ibwayctl
    /busybox mount --move . /
    export container=other SYSTEMD_UNIT_PATH=/share/units
    export SYSTEMD_GENERATOR_PATH=/nowhere SYSTEMD_ENVIRONMENT_GENERATOR_PATH=/nowhere
    exec chroot . /usr/lib/systemd/systemd --unit=basic.target --log-target=kmsg \\
        --default-standard-output=null
"""

# Asks once for each line that is added to /share/steps.
HELD_CLIENT = """
import pathlib, sys, time
sys.path.insert(0, "/tmp")
import acm_client
client = acm_client.Client(pathlib.Path("/run/ibacm.sock"))
for step in range(3):
    while len(open("/share/steps").read()) <= step:
        time.sleep(0.1)
    assert client.ask(acm_client.message(acm_client.COUNTERS, tid=step)).tid == step
    print("answered", flush=True)
"""


class Container:
    def __init__(self, guest):
        self.guest = guest
        units = guest.share / "units"
        units.mkdir()
        shutil.copy(BUILD / "hw" / "systemd" / "ibwayd.service", units)
        shutil.copy(ROOT / "hw" / "systemd" / "ibwayd.socket", units)
        shutil.copy(BUILD / "hw" / "monitoring" / "ibway-metrics.service", units)
        shutil.copy(ROOT / "hw" / "monitoring" / "ibway-metrics.timer", units)
        for name in ("basic", "sockets", "sysinit"):
            (units / f"{name}.target").write_text("[Unit]\nDefaultDependencies=no\n")
        (units / "ibacm.service").write_text("[Service]\nExecStart=/usr/bin/sleep 1d\n")
        (guest.share / "boot.sh").write_text(BOOT)
        self.job = guest.start("exec unshare --kill-child -pfm dash -e /share/boot.sh")
        self.pid = guest.run(f"""
            until pid=$(/busybox pidof systemd) && [ -S /proc/$pid/root/run/systemd/private ]; do
                kill -0 {self.job.pid}
                sleep 0.2
            done 2>/dev/null
            echo $pid""").output.strip()

    def start(self, command):
        return self.guest.start(f"exec nsenter -t {self.pid} -m -p -r -w {command}")

    def run(self, command, check=True):
        return self.start(command).wait(check).output.strip()

    def ctl(self, words):
        return json.loads(self.run(f"/usr/local/bin/ibwayctl --json {words}"))


@pytest.fixture
def container(guests):
    started = Container(guests[0])
    yield started
    guests[0].run(f"kill -KILL {started.pid}")
    started.job.wait(check=False)


def test_hardened_service_is_activated_resolves_and_keeps_its_client(guests, container):
    steps = container.guest.share / "steps"
    steps.write_text("\n")
    (container.guest.share / "held.py").write_text(HELD_CLIENT)
    peer = Daemon(guests[1], "peer")
    try:
        container.run("systemctl start ibacm.service")
        container.run("systemctl start ibwayd.socket")
        client = container.start("python3 -IS /share/held.py")
        client.wait_for("answered")
        assert container.run("systemctl is-active ibacm.service", check=False) == "inactive"
        peer.ready()
        assert container.ctl("resolve peer")["results"][0]["dgid"] == guests[1].gid
    finally:
        peer.stop()

    for count, action in enumerate(("restart", "kill --signal=KILL"), 2):
        container.run(f"systemctl {action} ibwayd.service")
        steps.write_text("\n" * count)
        client.wait_for("answered", count)
    client.wait()

    container.run("systemctl reload ibwayd.service")
    status = container.ctl("status")
    assert (status["reloads"], status["clients"]["inherited"]) == (1, 1)
    assert container.run("systemctl show --value -p NFileDescriptorStore ibwayd.service") == "1"
    assert "CapEff:\t0000000000003000" in container.run(f"cat /proc/{status['pid']}/status")

    # The folder belongs to the exporter's user, as on Debian.
    folder = "/var/lib/prometheus/node-exporter"
    container.run(f"install -d -o 65534 {folder}")
    container.run("systemctl start ibway-metrics.timer")
    container.run(f"sh -c 'until [ -e {folder}/ibway.prom ]; do sleep 0.5; done'")
    assert "\nibway_up 1\n" in container.run(f"cat {folder}/ibway.prom")
    log = container.run("cat /var/log/ibacm.log")
    assert "warning" not in log and "error" not in log and "not taking" not in log, log
