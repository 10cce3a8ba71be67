"""Runs a live fabric, and programs on its hosts, as a user would."""
import ipaddress
import itertools
import json
import os
import re
import signal
import subprocess
import time

import acm_client
from project import BUILD, PEERS, cannot_run

PATIENCE = 60
SANITIZER_REPORT = re.compile(r"ERROR: \w+Sanitizer|runtime error:")
# Whatever the preload library says of a daemon is a fault of that daemon's.
DAEMON_FAULT = re.compile(SANITIZER_REPORT.pattern + "|ibway live fabric:|CRITICAL")


def wait_until(condition, what=None, patience=PATIENCE):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + patience
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what or condition}"
        time.sleep(0.01)
    return value


def ipv4(number):
    return str(ipaddress.ip_address("198.18.0.0") + number)


def ipv6(number):
    return str(ipaddress.ip_address("2001:db8::") + number)


def peer(name):
    """A file of Debian's ibacm package, which `ci/test live` unpacks."""
    found = sorted(PEERS.glob(name))
    if not found:
        cannot_run(f"build/peers has no {name}; `ci/test live` unpacks it")
    return found[0]


def require_user_namespaces():
    if subprocess.run(["unshare", "-Urmn", "true"], capture_output=True).returncode != 0:
        cannot_run("user namespaces are forbidden here")


class Program(subprocess.Popen):
    """A program in the background, whose output goes to the file `log`."""

    def __init__(self, command, log, **settings):
        self.log = log
        with open(log, "wb") as file:
            streams = {"stdin": subprocess.DEVNULL, "stdout": file, "stderr": file}
            super().__init__([str(word) for word in command], **{**streams, **settings})

    def output(self):
        return self.log.read_text(errors="replace")

    def stop(self, how=signal.SIGTERM):
        """Returns its exit status."""
        # In this order: SIGCONT would hang a process that LeakSanitizer is stopping at its exit.
        self.send_signal(signal.SIGCONT)
        self.send_signal(how)
        try:
            return self.wait(PATIENCE)
        finally:
            self.kill()


class Fabric:
    """
    `ibway-sim live` on the header lines given. `start` is its --start, and `build` is the build
    folder of the simulator and the daemons; `sim` names an ibway-sim elsewhere. `caller` has
    subprocess's settings, such as `user`, for the fabric and all its programs. Leaving it as a
    context stops everything, and fails if a daemon crashed or misused its adapter.
    """

    def __init__(self, folder, header, start=None, build=BUILD, sim=None, flags=(), strict=True,
                 caller=None):
        require_user_namespaces()
        self.dir, self.build, self.sim = folder, build, sim or build / "sim" / "ibway-sim"
        self.programs, self.daemons, self.numbers = [], [], itertools.count(1)
        self.expect_crashes, self.caller = False, caller or {}
        folder.mkdir(parents=True, exist_ok=True)
        scenario = folder / "fabric.scn"
        scenario.write_text(header + "\n")
        self.server = Program([self.sim, "live", scenario, "--dir", folder, *flags,
                               *(["--strict"] if strict else []),
                               *(["--start", start] if start else [])], folder / "live.log",
                              **self.caller)
        try:
            wait_until(lambda: "ready" in self.server.output().splitlines()
                       or self.server.poll() is not None, "the fabric", 2 * PATIENCE)
            assert self.server.poll() is None, self.server.output()
        except BaseException:
            self.server.stop()
            raise

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        try:
            for program in reversed(self.programs):
                program.stop()
        finally:
            status = self.server.stop()
        logs = [*self.dir.glob("*/ibwayd.log"), *(daemon.log for daemon in self.daemons)]
        for log in logs:
            text = log.read_text(errors="replace")
            assert not DAEMON_FAULT.search(text), f"{log}:\n{text[-6000:]}"
        said = self.server.output()
        assert status == 0 and not SANITIZER_REPORT.search(said), said
        assert self.expect_crashes or "ibwayd on " not in said, said

    def attempt(self, statement):
        """`ibway-sim do`, as a CompletedProcess."""
        return subprocess.run([self.sim, "do", "--dir", self.dir, statement],
                              capture_output=True, text=True, timeout=3 * PATIENCE)

    def do(self, *statements):
        """Returns what the last one printed."""
        for statement in statements:
            result = self.attempt(statement)
            assert result.returncode == 0, f"{statement}: {result.stderr}"
        return result.stdout

    def show(self, hosts=""):
        return json.loads(self.do(f"show {hosts}"))

    def host(self, name):
        """Its ports, its daemon, and the counts of what its programs hold."""
        return self.show(name)["hosts"][name]

    def lid(self, name):
        return self.host(name)["ports"][0]["lid"]

    def gid(self, name):
        return self.host(name)["ports"][0]["gid"]

    def command(self, host, *command):
        return [str(word) for word in (self.sim, "exec", "--dir", self.dir, host, "--", *command)]

    def run(self, host, *command, check=True, **settings):
        """Runs a program on the host to its end, as a CompletedProcess."""
        result = subprocess.run(self.command(host, *command), capture_output=True, text=True,
                                **{"timeout": PATIENCE, **self.caller, **settings})
        assert not check or result.returncode == 0, result.stdout + result.stderr
        return result

    def spawn(self, host, *command, **settings):
        """Starts a Program on the host. It is stopped with the fabric."""
        log = self.dir / host / f"{os.path.basename(command[0])}-{next(self.numbers)}.out"
        self.programs.append(Program(self.command(host, *command), log,
                                     **{**self.caller, **settings}))
        return self.programs[-1]

    def options_file(self, host):
        if not (self.dir / host).exists():  # a large fabric makes a host's files on first use
            self.run(host, "true")
        return self.dir / host / "ibacm_opts.cfg"

    def address_file(self, host):
        return self.dir / host / "ibacm_addr.cfg"

    def run_dir(self, host):
        return self.dir / host / "run"

    def add_options(self, host, *lines):
        with open(self.options_file(host), "a") as file:
            file.writelines(line + "\n" for line in lines)

    def client(self, host):
        return acm_client.Client(self.run_dir(host) / "ibacm-unix.sock")

    def resolve(self, host, *arguments, **settings):
        """One lookup, as acm_client.resolve_request() takes it, on a new connection."""
        with self.client(host) as client:
            return client.resolve(*arguments, **settings)

    def await_daemon(self, host, program):
        def answers():
            assert program.poll() is None, program.output()
            try:
                with self.client(host) as client:
                    return client.counters()
            except (OSError, EOFError):
                return None
        wait_until(answers, f"the daemon on {host}")

    def start_daemon(self, host, path, *flags, wait=True, **settings):
        program = self.spawn(host, path, "-P", "-O", self.options_file(host),
                             "-A", self.address_file(host), *flags, **settings)
        if wait:
            self.await_daemon(host, program)
        return program

    def ibwayd(self, host, *flags, build=None, **settings):
        """Starts a daemon by hand on the host's files, and unless wait=False sees it answer."""
        path = (build or self.build) / "hw" / "ibwayd"
        self.daemons.append(self.start_daemon(host, path, *flags, **settings))
        return self.daemons[-1]

    def ibacm(self, host, **settings):
        """The same for Debian's ibacm."""
        self.add_options(host, f"provider_lib_path {peer('usr/lib/*/ibacm')}")
        return self.start_daemon(host, peer("usr/sbin/ibacm"), **settings)

    def ctl(self, host, *arguments, **settings):
        return self.run(host, self.build / "hw" / "ibwayctl", *arguments, **settings)

    def acme(self, host, *arguments, **settings):
        """What Debian's ib_acme prints."""
        return self.run(host, peer("usr/bin/ib_acme"), *arguments, **settings).stdout
