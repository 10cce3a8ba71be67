"""ibwayd's flags, files, sockets and logs, on a machine with no adapter."""
import contextlib
import fcntl
import os
import signal
import socket
import subprocess
import sys

import pytest

import acm_client as acm
from daemon_tools import ctl, ctl_json
from harness import PATIENCE, Program, peer, require_user_namespaces, wait_until
from project import BUILD, ROOT, reference

IBWAYD = BUILD / "hw" / "ibwayd"
# The machine's own adapters, settings, logs and network are out of the daemon's reach.
SEALED = ["unshare", "-Urmn", "sh", "-ec", """
    for folder in /dev/infiniband /etc/rdma /run /var/log; do
        [ ! -d $folder ] || mount -t tmpfs -o "${MOUNT:-rw}" none $folder
    done
    exec "$@"
""", "sh"]


class Machine:
    def __init__(self, folder, stack):
        self.folder, self.stack, self.run_dir = folder, stack, folder / "run"
        self.options, self.addresses = folder / "opts.cfg", folder / "addr.cfg"
        self.options.write_text("log_file stderr\n")
        self.addresses.write_text("")

    def command(self, *flags):
        return [*SEALED, IBWAYD, "-O", "opts.cfg", "-A", "addr.cfg", "--run-dir", "run", *flags]

    def run(self, *flags):
        return subprocess.run(self.command(*flags), cwd=self.folder, capture_output=True,
                              text=True, timeout=PATIENCE)

    def start(self, **settings):
        daemon = Program(self.command("-P"), self.folder / "output", cwd=self.folder, **settings)
        self.stack.callback(daemon.stop)
        wait_until(lambda: daemon.poll() is not None or ctl(self.run_dir, "status").returncode == 0)
        assert daemon.poll() is None, daemon.output()
        return daemon

    def resolve(self):
        with acm.Client(self.run_dir / "ibacm.sock") as client:
            return client.resolve("node2").status

    def files(self):
        return sorted(path.name for path in self.run_dir.iterdir())


@pytest.fixture
def machine(tmp_path):
    require_user_namespaces()
    with contextlib.ExitStack() as stack:
        yield Machine(tmp_path, stack)


def test_help_version_and_bad_usage(machine):
    assert "--run-dir" in machine.run("--help").stdout
    assert machine.run("--version").stdout.startswith("ibwayd 0.")
    assert [machine.run(word).returncode for word in ("--nonsense", "stray", "-O")] == [2, 2, 2]


def test_with_no_adapter_it_answers_with_errors_and_cleans_up(machine):
    daemon = machine.start()
    assert machine.resolve() == acm.BAD_SOURCE
    assert "no port to serve" in ctl(machine.run_dir, "resolve", "node2").stderr
    assert (machine.run_dir / "ibacm-unix.sock").stat().st_mode & 0o666 == 0o666
    assert (machine.run_dir / "ibacm.pid").read_text() == f"{daemon.pid}\n"
    assert "addr.cfg lists no address" in daemon.output()
    assert daemon.stop() == 0
    assert machine.files() == ["ibacm.pid"]


def test_check_names_every_problem_with_its_line(machine):
    machine.options.write_text("timeout 2s\nroute_prot sa\nretrys 3\n"
                               "addr_preload acm_hosts\naddr_data_file hosts\n"
                               "route_preload opensm_full_v1\nroute_data_file routes\n")
    machine.addresses.write_text("node1 mlx5_0 1 default\nnode1 mlx5_0 one default\n")
    (machine.folder / "hosts").write_text("node2 fe80::2\nnode3 nowhere\n")
    (machine.folder / "routes").write_text("Switch 0x1, base LID 1\n0x0001 : 0 : 9 : 3\n")
    result = machine.run("--check")
    lines = result.stderr.replace(f"{machine.folder}/", "").splitlines()
    assert result.returncode == 2
    assert [line.split(" ")[0] for line in lines] == [
        "opts.cfg:1:", "opts.cfg:3:", "addr.cfg:2:", "hosts:2:", "routes:2:", "addr.cfg:1:"]
    assert "milliseconds" in lines[0] and "did you mean 'retries'" in lines[1]
    assert not machine.run_dir.exists()


@pytest.mark.parametrize("text, status", [("\ufeffTimeout\t5 # ms\r\nretries 1", 0),
                                          ("no_such_option 1\n", 2), ("retries -1\n", 2)])
def test_check_passes_only_a_good_file(machine, text, status):
    machine.options.write_text(text)
    assert machine.run("--check").returncode == status


def test_ib_acmes_sample_options_pass_the_check(machine):
    subprocess.run([peer("usr/bin/ib_acme"), "-D", machine.folder, "-Osample.cfg"],
                   capture_output=True)
    result = machine.run("--check", "-O", "sample.cfg")
    assert result.returncode == 0
    assert [line.split(" ")[1:4] for line in result.stderr.splitlines()] == [
        ["warning:", f"{name}_depth", "1,"] for name in ("resolve", "sa", "send")]


@pytest.mark.parametrize("options, addresses, said, reloads", [
    ("log_level 7", "", "so 2 is used", True), ("timeout 20 s", "", "20 milliseconds", True),
    ("route_prot sideways", "", "expected sa", False), ("retries", "", "needs a value", False),
    ("timeout 2s", "", "of milliseconds", False), ("timeout 0", "", "so 1 is used", True),
    ("retries 1\0\0\0", "", "opts.cfg:2: a NUL", False),
    ("", "\0" * 4096, "addr.cfg:1: a NUL", False),
    ("", "Our addresses", "addr.cfg:1:", False)])
def test_what_ibacm_serves_with_fails_the_check_but_does_not_stop_the_daemon(
        machine, options, addresses, said, reloads):
    machine.options.write_text(f"log_file stderr\n{options}\n")
    machine.addresses.write_text(addresses)
    result = machine.run("--check")
    assert result.returncode == 2 and said in result.stderr
    assert machine.run("--check-start").returncode == 0
    assert said in machine.start().output()
    assert (ctl(machine.run_dir, "reload").returncode == 0) == reloads


def test_bad_value_or_missing_file_is_fatal(machine):
    machine.options.write_text("\nsa_depth 0\n")
    result = machine.run("-P")
    assert (result.returncode, result.stderr.split(" ")[0]) == (2, "opts.cfg:2:")
    assert machine.run("--check-start").returncode == 2
    for name in ("absent.cfg", "."):
        result = machine.run("-O", name)
        assert result.returncode == 2 and result.stderr.startswith(f"{name}:1: cannot be read")
    assert "larger than the limit" in machine.run("-O", "/dev/zero").stderr


def test_a_forks_options_are_warnings_and_need_no_writable_system_folder(machine):
    machine.options.write_bytes(reference("config/ibacm_opts-ssa.cfg").read_bytes())
    daemon = machine.start(env={**os.environ, "MOUNT": "ro"})
    assert "unknown option 'acm_mode'" in daemon.output()
    assert "cannot open the log file" in daemon.output()
    assert machine.resolve() == acm.BAD_SOURCE


@pytest.mark.parametrize("flags", [["-P"], []])
def test_second_daemon_says_that_one_is_running(machine, flags):
    machine.start()
    for options in ("", "lock_file elsewhere.pid\n"):
        machine.options.write_text(options)
        result = machine.run(*flags)
        assert result.returncode == 1 and "already running" in result.stderr
        assert machine.resolve() == acm.BAD_SOURCE


def test_ibacms_lock_keeps_it_out(machine):
    machine.run_dir.mkdir()
    with open(machine.run_dir / "ibacm.pid", "w") as lock:
        fcntl.lockf(lock, fcntl.LOCK_EX)
        assert "already running" in machine.run("-P").stderr


def test_what_a_killed_daemon_left_is_replaced(machine):
    machine.start().stop(signal.SIGKILL)
    (machine.run_dir / "ibacm.port").write_text("6125\n")
    machine.start()
    assert machine.resolve() == acm.BAD_SOURCE
    assert "ibacm.port" not in machine.files()


def test_background_daemon_serves_when_its_parent_returns(machine):
    machine.options.write_text("log_file my.log\n")
    assert machine.run().returncode == 0
    pid = int((machine.run_dir / "ibacm.pid").read_text())
    try:
        assert machine.resolve() == acm.BAD_SOURCE
        assert os.getsid(pid) == pid
        (machine.folder / "my.log").rename(machine.folder / "rotated.log")
        assert ctl(machine.run_dir, "reload").returncode == 0
        assert "reloaded" in (machine.folder / "my.log").read_text()
        assert "is starting" in (machine.folder / "rotated.log").read_text()
    finally:
        os.kill(pid, signal.SIGTERM)
    wait_until(lambda: machine.files() == ["ibacm.pid"])


def test_reload_applies_a_good_file_and_nothing_of_a_bad_one(machine):
    notify = machine.stack.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
    folder = os.open(machine.folder, os.O_PATH)
    machine.stack.callback(os.close, folder)
    notify.bind(f"/proc/self/fd/{folder}/notify")
    notify.settimeout(PATIENCE)
    daemon = machine.start(env={**os.environ, "NOTIFY_SOCKET": notify.getsockname()},
                           pass_fds=[folder])
    assert notify.recv(100) == b"READY=1"

    machine.options.write_text("log_file stderr\nacme_plus_kernel_only yes\ntimeout 2s\n")
    result = ctl(machine.run_dir, "reload")
    assert (result.returncode, result.stderr.split(" ")[0]) == (2, "opts.cfg:3:")
    assert notify.recv(100) == b"READY=1"
    assert "ibacm.sock" in machine.files()

    machine.options.write_text("log_file stderr\nacme_plus_kernel_only yes\nserver_mode loop\n")
    daemon.send_signal(signal.SIGHUP)
    assert notify.recv(100) == b"READY=1"
    assert machine.files() == ["ibacm-unix.sock", "ibacm.pid", "ibway-control.sock"]
    assert "until the daemon is restarted" in daemon.output()
    status = ctl_json(machine.run_dir, "status")
    assert (status["reloads"], status["failed_reloads"]) == (1, 1)


ASK_OVER_TCP = """
import socket, sys
sys.path.insert(0, sys.argv[1])
import acm_client
stream = socket.socket()
if stream.connect_ex((sys.argv[2], int(open("/run/ibacm.port").read()))) == 0:
    stream.sendall(acm_client.resolve_request("node1"))
    print(acm_client.Reply(stream.recv(600)).status)
"""


@pytest.mark.parametrize("mode, from_outside", [("loop", ""), ("open", "0\n")])
def test_tcp_modes_publish_their_port(live, mode, from_outside):
    fabric = live("fabric fat-tree hosts=2", start="none")
    fabric.add_options("node1", f"server_mode {mode}", "server_port 6999")
    daemon = fabric.ibwayd("node1", wait=False)
    wait_until(lambda: ctl(fabric.run_dir("node1"), "status").returncode == 0)

    def ask(address):
        return fabric.run("node1", sys.executable, "-c", ASK_OVER_TCP, ROOT / "tests" / "live",
                          address).stdout
    assert (ask("127.0.0.1"), ask("198.18.0.1")) == ("0\n", from_outside)
    assert "return status 0x0" in fabric.acme("node1", "-S", "127.0.0.1", "-f", "n", "-s", "node1",
                                              "-d", "node1")
    assert ("no authentication" in daemon.output()) == (mode == "open")
    assert not (fabric.run_dir("node1") / "ibacm.sock").is_symlink()
    daemon.stop()
    assert not (fabric.run_dir("node1") / "ibacm-tcp.port").exists()
