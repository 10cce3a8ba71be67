"""What the tests of ibwayd and ibwayctl share."""
import contextlib
import json
import os
import pathlib
import signal
import socket
import subprocess

import pytest

from harness import PATIENCE, wait_until
from project import BUILD

NOBODY = 65534


def ctl(run_dir, *arguments, **settings):
    """ibwayctl from outside the host's namespaces, as a CompletedProcess."""
    return subprocess.run([BUILD / "hw" / "ibwayctl", "--run-dir", run_dir, *arguments],
                          capture_output=True, text=True, timeout=PATIENCE, **settings)


def ctl_json(run_dir, *arguments):
    result = ctl(run_dir, "--json", *arguments)
    assert result.stdout, result.stderr
    return json.loads(result.stdout)


def client_counts(run_dir):
    return ctl_json(run_dir, "status")["clients"]


@contextlib.contextmanager
def as_user(run_dir, uid):
    """Within it, this process is another user. Yields a path to the run folder that still works."""
    if os.geteuid() != 0:
        pytest.skip("acting as a second user takes root")
    run_dir.chmod(0o755)
    folder = os.open(run_dir, os.O_PATH)
    os.seteuid(uid)
    try:
        yield pathlib.Path(f"/proc/self/fd/{folder}")
    finally:
        os.seteuid(0)
        os.close(folder)


@contextlib.contextmanager
def paused(daemon):
    """The daemon finds all that is sent within this in one turn."""
    status = pathlib.Path(f"/proc/{daemon.pid}/status")
    daemon.send_signal(signal.SIGSTOP)
    wait_until(lambda: "(stopped)" in status.read_text() or "(tracing stop)" in status.read_text())
    try:
        yield
    finally:
        daemon.send_signal(signal.SIGCONT)


def as_nobody(run_dir):
    return as_user(run_dir, NOBODY)


def is_closed(stream):
    try:
        return stream.recv(1) == b""
    except ConnectionResetError:
        return True


def fill(stream, request):
    """Sends the request over and over until the daemon stops taking it. Returns how many went."""
    timeout, count = stream.gettimeout(), 0
    stream.settimeout(0.3)
    with contextlib.suppress(socket.timeout):
        while True:
            assert stream.send(request) == len(request)
            count += 1
            assert count < 1_000_000, "the daemon takes requests without end"
    stream.settimeout(timeout)
    return count


def fill_with_replies(stream, request, run_dir):
    """The same, until the daemon is held up by replies that we do not read, and not just slow."""
    counts = []

    def is_held_up():
        counts.append(fill(stream, request))
        return client_counts(run_dir)["unsent"] == 1
    wait_until(is_held_up, "a reply that cannot be sent")
    return sum(counts)


def process_field(pid, file, name):
    for line in pathlib.Path(f"/proc/{pid}/{file}").read_text().splitlines():
        if line.startswith(name + ":"):
            return int(line.split()[1])
    raise KeyError(name)
