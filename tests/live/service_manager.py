"""systemd's side of socket activation, notification and the descriptor store, for one service."""
import os
import pathlib
import resource
import select
import shutil
import signal
import socket
import sys
import tempfile
import threading

from harness import Program, wait_until

# Runs between fork and exec, where the process id is known and descriptors can be renumbered.
LAUNCHER = """
import os, sys
given = [int(word) for word in sys.argv[1].split()]
for number, fd in enumerate(given, 3):  # they ascend, so none is overwritten before it is moved
    if fd != number:
        os.dup2(fd, number)
        os.close(fd)
os.environ["LISTEN_PID"] = os.environ["WATCHDOG_PID"] = str(os.getpid())
os.execv(sys.argv[2], sys.argv[2:])
"""


def raise_descriptor_limit():
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    return hard


class ServiceManager:
    """Runs `ibwayd --systemd` on a host of a live fabric. With `activate` it holds the socket."""

    def __init__(self, fabric, host, activate=True, build=None, watchdog_us=30_000_000):
        self.fabric, self.host, self.watchdog_us = fabric, host, watchdog_us
        self.command = [(build or fabric.build) / "hw" / "ibwayd"]
        self.folder = pathlib.Path(tempfile.mkdtemp())
        self.notify = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self.notify.bind(str(self.folder / "notify"))
        self.notify.setblocking(False)
        self.store, self.activated, self.messages, self.daemon = {}, {}, [], None
        self.lock, self.closing = threading.Lock(), False
        if activate:
            self.listen()
        self.thread = threading.Thread(target=self.serve, daemon=True)
        self.thread.start()

    def listen(self):
        run_dir = self.fabric.run_dir(self.host)
        run_dir.mkdir(exist_ok=True)
        folder = os.open(run_dir, os.O_PATH)
        listener = socket.socket(socket.AF_UNIX)
        listener.bind(f"/proc/self/fd/{folder}/ibacm-unix.sock")
        listener.listen(4096)
        os.close(folder)
        (run_dir / "ibacm.sock").symlink_to("ibacm-unix.sock")
        self.activated[listener.detach()] = "ibwayd.socket"

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        status = self.daemon.stop() if self.daemon else 0
        self.closing = True
        self.thread.join()
        for fd in [*self.store, *self.activated]:
            os.close(fd)
        self.notify.close()
        shutil.rmtree(self.folder)
        assert status in (0, -signal.SIGKILL), self.daemon.output()

    def serve(self):
        while not self.closing:
            select.select([self.notify], [], [], 0.05)
            self.catch_up()

    def catch_up(self):
        with self.lock:
            while True:
                try:
                    text, fds, _, _ = socket.recv_fds(self.notify, 4096, 16)
                except BlockingIOError:
                    return
                self.take(dict(line.split("=", 1) for line in text.decode().splitlines()), fds)

    def take(self, message, fds):
        if "FDSTOREREMOVE" in message:
            self.drop([fd for fd, name in self.store.items() if name == message["FDNAME"]])
        elif "FDSTORE" in message:
            self.store.update((fd, message["FDNAME"]) for fd in fds)
        else:
            self.messages.append(message)

    def drop(self, fds):
        for fd in fds:
            del self.store[fd]
            os.close(fd)

    def drop_hung_up(self):
        poller = select.poll()
        for fd in self.store:
            poller.register(fd, 0)
        self.drop([fd for fd, _ in poller.poll(0)])

    def count(self, key):
        return sum(key in message for message in list(self.messages))

    def stored(self):
        self.catch_up()
        with self.lock:
            return sorted(self.store.values())

    def start(self):
        self.catch_up()
        readied = self.count("READY")
        command = self.fabric.command(self.host, *self.command, "--systemd",
                                      "-O", self.fabric.options_file(self.host),
                                      "-A", self.fabric.address_file(self.host))
        with self.lock:
            self.drop_hung_up()
            passed = dict(sorted({**self.activated, **self.store}.items()))
            environment = {**os.environ, "NOTIFY_SOCKET": self.notify.getsockname(),
                           "LISTEN_FDS": str(len(passed)), "WATCHDOG_USEC": str(self.watchdog_us),
                           "LISTEN_FDNAMES": ":".join(passed.values())}
            if not passed:
                del environment["LISTEN_FDS"]
            log = self.fabric.dir / self.host / f"service-{next(self.fabric.numbers)}.out"
            self.daemon = Program([sys.executable, "-IS", "-c", LAUNCHER,
                                   " ".join(map(str, passed)), *command], log,
                                  env=environment, pass_fds=list(passed))
        self.fabric.daemons.append(self.daemon)
        wait_until(lambda: self.count("READY") > readied or self.daemon.poll() is not None)
        assert self.daemon.poll() is None, self.daemon.output()
        return self

    def stop(self, how):
        assert self.daemon.stop(how) == (0 if how == signal.SIGTERM else -how), self.daemon.output()

    def restart(self, how):
        self.stop(how)
        self.start()
