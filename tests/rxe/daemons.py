"""The real ibwayd in a guest, and more devices there for it to serve."""
import json
import re

from rxe.guests import CHECKOUT

IBWAYD = f"{CHECKOUT}/build/gcc/hw/ibwayd"
IBWAYCTL = f"{CHECKOUT}/build/gcc/hw/ibwayctl"
IB_ACME = f"{CHECKOUT}/build/peers/usr/bin/ib_acme"


class Daemon:
    """It answers to `name`, and sees only `device`, as if on a host of its own.

    The one on rxe0 has /run, where librdmacm looks. `launcher` goes before its command.
    """

    def __init__(self, guest, name, device="rxe0", options="", launcher=""):
        self.guest, self.name, self.device, self.launcher = guest, name, device, launcher
        self.run_dir = "/run" if device == "rxe0" else f"/run/{name}"
        self.options = guest.share / f"{name}.options"
        self.options.write_text(f"ethernet_ports yes\nlog_file stderr\nlog_level 2\n{options}\n")
        (guest.share / f"{name}.addresses").write_text(f"{name} {device} 1 default\n")
        self.start()

    def start(self):
        self.job = self.guest.start(f"""
            mkdir -p {self.run_dir}
            own=$(echo /sys/class/infiniband_verbs/uverbs*/ibdev | xargs grep -lx {self.device})
            own=${{own%/ibdev}}
            exec /busybox unshare -m dash -ec "
                /busybox mount -t tmpfs tmp /mnt
                /busybox cp -a /dev/infiniband/${{own##*/}} /dev/infiniband/umad* /mnt
                /busybox mount --move /mnt /dev/infiniband
                exec {self.launcher} {IBWAYD} -P --run-dir {self.run_dir} \\
                    -O /share/{self.name}.options -A /share/{self.name}.addresses" """)

    def ready(self):
        self.job.wait_for("MLID")
        return self

    def stop(self):
        result = self.job.stop()
        assert not self.guest.alive or result.status == 0, result.output

    def ctl(self, words):
        command = f"{IBWAYCTL} --run-dir {self.run_dir} --json {words}"
        return json.loads(self.guest.run(command, check=False).output)

    def status(self):
        return self.ctl("status")

    def until(self, condition, what):
        """Waits until `condition` holds of the status."""
        self.guest.until(lambda: condition(self.status()), f"{what}:\n{self.job.output}")

    def addresses(self):
        return {address for each in self.status()["endpoints"] for address in each["addresses"]}

    def path(self, target):
        """What ibwayctl says of a lookup, or an empty dictionary if it failed."""
        result, = self.ctl(f"resolve {target}")["results"]
        return result if result["status"] == "ok" else {}

    def acme(self, target, by="n", flags=""):
        """The fields of the path that ib_acme prints, or an empty dictionary."""
        output = self.guest.run(
            f"{IB_ACME} -S {self.run_dir}/ibacm-unix.sock {flags} -f {by} -d {target}",
            check=False).output
        return dict(re.findall(r"^  ([a-z ]+): (\S+)", output, re.MULTILINE))


def bridged_gid(number):
    return f"fe80::ff:fe00:1{number:02x}"


def add_bridged_devices(guest, count):
    """Makes rxe1 and up, on the interfaces v1 and up, which a bridge joins."""
    numbers = range(1, count + 1)
    commands = ["link add br0 up type bridge mcast_snooping 0 forward_delay 0"]
    for n in numbers:
        commands += [f"link add v{n} address 02:00:00:00:01:{n:02x} type veth peer name p{n}",
                     f"link set p{n} master br0 up", f"link set v{n} up"]
    # Within one kernel, discovering a neighbour by one of its own addresses does not work.
    commands += [f"neighbour add {bridged_gid(peer)} lladdr 02:00:00:00:01:{peer:02x} dev v{n}"
                 for n in numbers for peer in numbers if peer != n]
    devices = [f"link add rxe{n} type rxe netdev v{n}" for n in numbers]
    guest.run("\n".join(["ip -batch - <<END", *commands, "END",
                         "rdma -b - <<END", *devices, "END"]))


def remove_bridged_devices(guest, count):
    guest.run("".join(f"rdma link delete rxe{n}; ip link delete v{n}\n"
                      for n in range(1, count + 1)) + "ip link delete br0")
