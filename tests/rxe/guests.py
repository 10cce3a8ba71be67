"""Linux guests under QEMU that have Soft-RoCE and run this machine's programs.

A guest sees /usr and the checkout read-only, at their own paths. Its /share is `guest.share`.
"""
import dataclasses
import socket
import subprocess
import time

import pytest

from project import ROOT

IMAGE = ROOT / "build" / "guest"
CHECKOUT = "/.checkout"  # a link to it in each guest, which a script need not quote
QEMU = "qemu-system-x86_64"
TIMEOUT = 120


@dataclasses.dataclass
class Result:
    status: int
    output: str


class Job:
    """A shell script running in a guest, with `set -e`. Its two outputs are one."""

    def __init__(self, guest, number, script):
        self.guest, self.number, self.script = guest, number, script

    def _read(self, suffix):
        path = self.guest.share / f"{self.number}.{suffix}"
        return path.read_text(errors="replace") if path.exists() else ""

    @property
    def output(self):
        return self._read("out")

    @property
    def running(self):
        return self.guest.status_of(self.number, 0) is None

    def wait(self, check=True, timeout=TIMEOUT):
        status = self.guest.status_of(self.number, timeout)
        if status is None:
            self.guest.abandon(f"no end after {timeout} s to: {self.script}\n{self.output}")
        assert not check or status == 0, f"status {status} from: {self.script}\n{self.output}"
        return Result(status, self.output)

    def wait_for(self, text, count=1, timeout=TIMEOUT):
        """Waits until the output holds `text` that many times."""
        deadline = time.monotonic() + timeout
        while self.output.count(text) < count:
            ended = self.guest.status_of(self.number, 0.05) is not None
            if (ended or time.monotonic() > deadline) and self.output.count(text) < count:
                pytest.fail(f"no {text!r} from: {self.script}\n{self.output}\n"
                            f"{self.guest.console}")
        return self.output

    @property
    def pid(self):
        """Of the script's shell, and so of a program that it starts with `exec`."""
        return int(self.guest.until(lambda: self._read("pid"), f"the start of {self.script}"))

    def stop(self, signal="TERM"):
        if self.running and self.guest.alive:
            self.guest.run(f"kill -{signal} {self.pid}", check=False)
            return self.wait(check=False)
        return Result(self.guest.status_of(self.number, 0), self.output)


class Guest:
    """Guest N has the device rxe0 on eth0, with 198.18.0.N/24 and the link-local address `gid`."""

    def __init__(self, number, folder, link):
        self.name = f"guest{number}"
        self.ipv4 = f"198.18.0.{number}"
        self.mac = f"02:00:00:00:00:{number:02x}"
        self.gid = f"fe80::ff:fe00:{number:x}"
        self.share = folder / self.name
        self.share.mkdir()
        (self.share / "checkout").write_text(f"{ROOT}\n")
        self._console = folder / f"{self.name}.console"
        self._jobs = 0
        self._statuses = {}
        self._received = b""
        self._serial, serial = socket.socketpair()
        with serial, self._console.open("w") as console:
            self._qemu = subprocess.Popen(
                self._command(serial.fileno(), link.fileno()), stdin=subprocess.DEVNULL,
                stdout=console, stderr=console, pass_fds=[serial.fileno(), link.fileno()])

    def _command(self, serial, link):
        command = [
            "setpriv", "--pdeathsig", "KILL", QEMU, "-accel", "tcg", "-m", "512", "-smp", "1",
            "-nodefaults", "-display", "none", "-no-reboot", "-kernel", IMAGE / "kernel",
            "-initrd", IMAGE / "initramfs",
            "-append", "console=ttyS0 quiet panic=-1 mitigations=off no_timer_check "
                       "cryptomgr.notests",
            "-serial", "stdio", "-chardev", f"socket,id=jobs,fd={serial}",
            "-serial", "chardev:jobs", "-netdev", f"socket,id=link,fd={link}",
            "-device", f"virtio-net-pci,netdev=link,mac={self.mac},romfile="]
        for tag, path, access in (("usr", "/usr", "on"), ("checkout", ROOT, "on"),
                                  ("share", self.share, "off")):
            command += ["-virtfs", f"local,path={str(path).replace(',', ',,')},mount_tag={tag},"
                                   f"security_model=none,multidevs=remap,readonly={access}"]
        return command

    def set_up(self):
        """Waits for the boot, and returns the job that makes the device."""
        if self.status_of(0, TIMEOUT) is None:
            self.abandon(f"no boot after {TIMEOUT} s")
        return self.start(f"""
            echo {self.name} >/proc/sys/kernel/hostname
            for scope in all default eth0; do
                echo 0 >/proc/sys/net/ipv6/conf/$scope/accept_dad
            done
            ip link set lo up
            ip link set eth0 up
            ip address add {self.ipv4}/24 dev eth0
            rdma link add rxe0 type rxe netdev eth0
            until grep -q ACTIVE /sys/class/infiniband/rxe0/ports/1/state; do sleep 0.1; done""")

    @property
    def alive(self):
        return self._qemu.poll() is None

    @property
    def console(self):
        return f"The console of {self.name}:\n{self._console.read_text(errors='replace')}"

    def close(self):
        self._qemu.kill()
        self._qemu.wait()

    def abandon(self, why):
        """Ends a guest that hangs, so that the tests after this one fail at once."""
        self.close()
        pytest.fail(f"{self.name}: {why}\n{self.console}")

    def status_of(self, number, timeout):
        """The exit status of a job, or None if it has not ended within the timeout."""
        deadline = time.monotonic() + timeout
        while number not in self._statuses:
            self._serial.settimeout(max(deadline - time.monotonic(), 0.001))
            try:
                data = self._serial.recv(4096)
            except TimeoutError:
                return None
            except ConnectionError:
                data = b""
            if not data:
                self.abandon("it has stopped")
            *lines, self._received = (self._received + data).split(b"\n")
            self._statuses.update(map(int, line.split()) for line in lines)
        return self._statuses[number]

    def start(self, script):
        """Starts a script. Begin its last line with `exec` for Job.stop to reach that program."""
        if not self.alive:
            self.abandon("it has stopped")
        self._jobs += 1
        (self.share / f"{self._jobs}.sh").write_text(
            f"echo $$ >/share/{self._jobs}.pid\n{script}\n")
        self._serial.sendall(b"%d\n" % self._jobs)
        return Job(self, self._jobs, script)

    def run(self, script, check=True, timeout=TIMEOUT):
        return self.start(script).wait(check, timeout)

    def until(self, condition, what, timeout=TIMEOUT):
        """Returns the first true value of `condition()`."""
        deadline = time.monotonic() + timeout
        while not (value := condition()):
            if time.monotonic() > deadline or not self.alive:
                pytest.fail(f"{self.name}: gave up waiting for {what}\n{self.console}")
            time.sleep(0.05)
        return value

    def kernel_cm(self, loaded):
        """Loads or unloads the kernel's CM, which librdmacm needs and which owns class 0x07."""
        if loaded:
            self.run("""
                while read -r file; do
                    name=${file##*/}
                    [ -d /sys/module/${name%.ko} ] || /busybox insmod $file
                done </modules/cm""")
        else:
            self.run("[ ! -d /sys/module/ib_cm ] || /busybox rmmod rdma_ucm rdma_cm ib_cm")
