"""One subnet, described to ibsim and OpenSM and to the model alike, and ways to ask each SA."""
import dataclasses
import glob
import os
import shutil
import signal
import socket
import struct
import subprocess
import threading
import uuid

from harness import PATIENCE, Program, wait_until
from project import BUILD, PEERS, cannot_run
from records import GET, PATH, request

TOOLS = BUILD / "tests" / "opensm"
# ibsim serves ten programs, OpenSM included.
MAX_ASKERS = 8


@dataclasses.dataclass
class Host:
    name: str
    guid: int  # of its one port
    lid: int
    leaf: int
    link: str = "4xSDR"


@dataclasses.dataclass
class Subnet:
    """Leaves, each cabled to every spine by its entry in `uplinks`. The SM is in the first leaf."""
    hosts: list
    uplinks: list
    switch_lids: list  # the leaves', then the spines'
    lmc: int = 0
    partitions: dict = dataclasses.field(default_factory=dict)  # pkey: (full, limited)
    qos: list = dataclasses.field(default_factory=list)  # ("class" or "service", value, SL)
    default_sl: int = 0  # OpenSM's alone: the model has no such setting
    files: dict = None  # OpenSM's own policy files by name, in place of the three fields above
    prefix: int = 0xfe80 << 48

    def policy_files(self):
        if self.files is not None:
            return self.files
        qos = {"qos.conf": self.qos_conf()} if self.qos or self.default_sl else {}
        return {"partitions.conf": self.partitions_conf(), **qos}

    def switch_guid(self, index):
        return 0x200000 + index

    def cables_of(self, index):
        """A switch's, in the order of its ports: to a Host, or to a switch's index."""
        leaves = len(self.uplinks)
        if index >= leaves:
            return [(leaf, link) for leaf, link in enumerate(self.uplinks)]
        return ([(host, host.link) for host in self.hosts if host.leaf == index]
                + [(spine, self.uplinks[index]) for spine in range(leaves, len(self.switch_lids))])

    def far_end(self, far, near):
        if isinstance(far, Host):
            return f'"H-{far.guid - 1:016x}"[1]({far.guid:x})', f'"{far.name} mlx5_0" lid {far.lid}'
        port = 1 + [end for end, _ in self.cables_of(far)].index(near)
        return (f'"S-{self.switch_guid(far):016x}"[{port}]',
                f'"switch{far}" lid {self.switch_lids[far]}')

    def topology(self):
        lines = []
        for index, lid in enumerate(self.switch_lids):
            guid = self.switch_guid(index)
            lines += ["", f"switchguid={guid:#x}", f'Switch\t36 "S-{guid:016x}"\t\t'
                      f'# "switch{index}" base port 0 lid {lid} lmc 0']
            for port, (far, link) in enumerate(self.cables_of(index), 1):
                lines.append("[{}]\t{}\t\t# {} {}".format(port, *self.far_end(far, index), link))
        for host in self.hosts:
            end, about = self.far_end(host.leaf, host)
            lines += ["", f"caguid={host.guid - 1:#x}",
                      f'Ca\t1 "H-{host.guid - 1:016x}"\t\t# "{host.name} mlx5_0"',
                      f"[1]({host.guid:x})\t{end}\t\t# lid {host.lid} lmc {self.lmc} "
                      f"{about} {host.link}"]
        return "\n".join(lines) + "\n"

    def header(self, folder):
        """The scenario's header lines."""
        (folder / "subnet.topo").write_text(self.topology())
        lines = [f'fabric file "{folder / "subnet.topo"}"', f"prefix {self.prefix:#x}"]
        for name, text in (self.files or {}).items():
            (folder / name).write_text(text)
            lines.append(f"{name.removesuffix('.conf')} file {name}")
        for pkey, members in self.partitions.items():
            lists = [f"{kind}={','.join(host.name for host in hosts)}"
                     for kind, hosts in zip(("full", "limited"), members) if hosts]
            lines.append(f"partition {pkey:#x} {' '.join(lists)}")
        return "\n".join(lines + [f"qos {kind}={value} sl={sl}" for kind, value, sl in self.qos])

    def partitions_conf(self):
        lines = []
        for pkey, (full, limited) in {0x7fff: (self.hosts, []), **self.partitions}.items():
            members = [f"{host.guid:#x}=limited" for host in limited]
            members += [f"{host.guid:#x}=full" for host in full]
            if pkey == 0x7fff:
                lines.append("Default=0x7fff,ipoib : ALL_SWITCHES=full, SELF=full;")
            name = "Default" if pkey == 0x7fff else f"p{pkey}"
            lines += [f"{name}={pkey:#x} : {member};" for member in members]
        return "\n".join(lines) + "\n"

    def qos_conf(self):
        sls = {"DEFAULT": self.default_sl, **{f"sl{sl}": sl for _, _, sl in self.qos}}
        levels = "".join(f"qos-level\nname: {name}\nsl: {sl}\nend-qos-level\n"
                         for name, sl in sls.items())
        keys = {"class": "qos-class", "service": "service-id"}
        rules = "".join(f"qos-match-rule\n{keys[kind]}: {value}\nqos-level-name: sl{sl}\n"
                        "end-qos-match-rule\n" for kind, value, sl in self.qos)
        return (f"qos-levels\n{levels}end-qos-levels\n"
                + (rules and f"qos-match-rules\n{rules}end-qos-match-rules\n"))


class Asker(subprocess.Popen):
    """ask-opensm or ask-model."""

    def __init__(self, *command, **settings):
        super().__init__(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, **settings)

    def ask(self, request):
        self.stdin.write(request)
        self.stdin.flush()
        size, = struct.unpack(">H", self.stdout.read(2))
        return self.stdout.read(size)

    def close(self):
        """Lets it leave by itself, since a program that is killed keeps its place in ibsim."""
        try:
            self.communicate(timeout=PATIENCE)
        finally:
            self.kill()


class Model:
    def __init__(self, folder, subnet, lines=""):
        (folder / "subnet.scn").write_text(f"{subnet.header(folder)}\n{lines}\n")
        with open(folder / "model.err", "w") as warnings:
            self.asker = Asker(TOOLS / "ask-model", folder / "subnet.scn", stderr=warnings)

    def ask(self, guid, mad):
        return self.asker.ask(struct.pack(">Q", guid) + mad)

    def close(self):
        self.asker.close()


class OpenSM:
    """Debian's OpenSM on ibsim, which listens on an abstract unix socket of a fresh name."""

    def __init__(self, folder, subnet):
        preload = glob.glob("/usr/lib/*/umad2sim/libumad2sim.so")
        libraries = list(PEERS.glob("usr/lib/*/libopensm.so.*"))
        if not (shutil.which("ibsim") and preload and libraries):
            cannot_run("ibsim or OpenSM is missing; `ci/test opensm` fetches them")
        self.folder, self.subnet, self.askers, self.lock = folder, subnet, {}, threading.Lock()
        self.manager, self.starts = None, 0
        # With sweeps only on SIGHUP, the one that a test waits for has seen its fault.
        for name, text in {"subnet.topo": subnet.topology(), "sm.conf": "sweep_on_trap FALSE\n",
                           **subnet.policy_files()}.items():
            (folder / name).write_text(text)
        name = {**os.environ, "IBSIM_SOCKNAME": f"ibway-{uuid.uuid4().hex[:12]}"}
        self.environment = {**name, "LD_PRELOAD": preload[0],
                            "LD_LIBRARY_PATH": str(libraries[0].parent),
                            "OSM_CACHE_DIR": str(folder), "OSM_TMP_DIR": str(folder)}
        self.simulator = Program(["ibsim", "-s", "subnet.topo"], folder / "ibsim.out", cwd=folder,
                                 env=name, stdin=subprocess.PIPE)
        try:
            self.await_line(self.simulator, self.simulator.log, "sim>")
            self.start()
        except BaseException:
            self.close()
            raise

    def await_line(self, program, log, text):
        def logged():
            assert program.poll() is None, program.output()
            return log.exists() and text in log.read_text(errors="replace")
        wait_until(logged, f"'{text}' in {log}")

    def start(self):
        self.starts += 1
        log = self.folder / f"opensm-{self.starts}.log"
        qos = ["-Q", "-Y", "qos.conf"] if "qos.conf" in self.subnet.policy_files() else []
        self.manager = Program(
            [PEERS / "usr/sbin/opensm", "-F", "sm.conf", "-f", log, "-d2", "-s", "0",
             "-P", "partitions.conf", "-l", self.subnet.lmc, *qos,
             "--subnet_prefix", hex(self.subnet.prefix)],
            log.with_suffix(".out"), cwd=self.folder, env=self.environment)
        self.await_line(self.manager, log, "SUBNET UP")

    def unlink(self, faults):
        """Pulls cables, each a switch and a port or None for all, and waits for OpenSM's sweep."""
        log = self.folder / f"opensm-{self.starts}.log"

        def sweeps():
            return log.read_text(errors="replace").count("SUBNET UP")

        for switch, port in faults:
            before = sweeps()
            line = f'Unlink "S-{self.subnet.switch_guid(switch):016x}"' + (f"[{port}]" * bool(port))
            prompts = self.simulator.output().count("sim>")
            os.write(self.simulator.stdin.fileno(), line.encode() + b"\n")
            wait_until(lambda: self.simulator.output().count("sim>") > prompts, "ibsim's prompt")
            self.manager.send_signal(signal.SIGHUP)
            wait_until(lambda: sweeps() > before, "a sweep")

    def stop(self):
        """Not in the middle of a request, which would wait out its patience."""
        with self.lock:
            self.manager.kill()
            self.manager.wait()
        # ibsim lets go of a dead program only when a MAD for it cannot be delivered.
        assert self.ask(self.subnet.hosts[0].guid, request(GET, PATH)) == b""

    def ask(self, guid, mad):
        """The response to a MAD from that port, or b"" if there is none."""
        with self.lock:
            if guid not in self.askers:
                if len(self.askers) == MAX_ASKERS:
                    self.askers.pop(next(iter(self.askers))).close()
                self.askers[guid] = Asker(
                    TOOLS / "ask-opensm", str(self.subnet.switch_lids[0]), cwd=self.folder,
                    env={**self.environment, "SIM_HOST": f"H-{guid - 1:016x}"})
            return self.askers[guid].ask(mad)

    def close(self):
        try:
            for asker in self.askers.values():
                asker.close()
        finally:
            for program in filter(None, (self.manager, self.simulator)):
                program.kill()
                program.wait()
            self.simulator.stdin.close()


class Relay(threading.Thread):
    """Serves one `ibway-sim live --sa PATH` from an SA, and keeps what passed in `exchanges`."""

    def __init__(self, path, sa):
        super().__init__(daemon=True)
        self.sa, self.exchanges = sa, []
        self.listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self.listener.bind(str(path))
        self.listener.listen()
        self.start()

    def run(self):
        with self.listener, self.listener.accept()[0] as fabric:
            try:
                while message := fabric.recv(1024):
                    guid, = struct.unpack_from(">Q", message, 8)
                    response = self.sa.ask(guid, message[16:])
                    self.exchanges.append((guid, message[16:], response))
                    fabric.send(message[:8] + response)
            except ConnectionError:
                pass  # The fabric ended with a request under way.
