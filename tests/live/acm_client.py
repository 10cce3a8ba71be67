"""ibacm's client protocol, written from its description and sharing no code with the daemon."""
import collections
import ipaddress
import os
import socket
import struct

RESOLVE, COUNTERS, ENDPOINTS = 1, 2, 3
NAME, IPV4, IPV6, PATH = 1, 2, 3, 0x10
SOURCE, DESTINATION, NODELAY, QUERY_SA = 1, 2, 1 << 30, 1 << 31
OK, NO_MEMORY, INVALID, NO_DATA, NOT_CONNECTED, TIMED_OUT, BAD_SOURCE = 0, 1, 2, 3, 5, 6, 7
BAD_TARGET = 9
COUNTER_NAMES = ("errors", "resolves", "no_data", "address_queries", "address_hits",
                 "route_queries", "route_hits")
HEADER_SIZE, ENTRY_SIZE = 16, 72

Path = collections.namedtuple("Path", "dgid sgid dlid slid pkey sl mtu rate")


def entry(flags, kind, data):
    return struct.pack("=IHH64s", flags, kind, 0, data)


def address_entry(flags, address):
    """For a name, or the text of an IP address."""
    try:
        ip = ipaddress.ip_address(address)
    except ValueError:
        return entry(flags, NAME, address.encode())
    return entry(flags, IPV4 if ip.version == 4 else IPV6, ip.packed)


def path_entry(flags=0, dgid="::", sgid="::", dlid=0, slid=0, pkey=0, service=0):
    gids = (ipaddress.IPv6Address(gid).packed for gid in (dgid, sgid))
    return entry(flags, PATH,
                 struct.pack(">Q16s16sHH5xBH", service, *gids, dlid, slid, 0x81, pkey))


def message(opcode, body=b"", data=(0, 0, 0), tid=0):
    length = struct.pack("=H" if opcode == RESOLVE else ">H", HEADER_SIZE + len(body))
    return bytes([1, opcode, 0, *data]) + length + struct.pack("=Q", tid) + body


def resolve_request(target=None, source=None, flags=0, tid=0, **path):
    """For a name or an IP address; or, with no target, for path_entry(**path)."""
    if target is None:
        return message(RESOLVE, path_entry(flags, **path), tid=tid)
    body = address_entry(SOURCE, source) if source else b""
    return message(RESOLVE, body + address_entry(DESTINATION | flags, target), tid=tid)


def decode_path(record):
    dgid, sgid, dlid, slid, pkey, qos, mtu, rate = struct.unpack_from(">8x16s16sHH6xHHBB", record)
    return Path(str(ipaddress.IPv6Address(dgid)), str(ipaddress.IPv6Address(sgid)),
                dlid, slid, pkey, qos & 15, mtu & 63, rate & 63)


class Reply:
    def __init__(self, raw):
        self.raw, self.status, self.body = raw, raw[2], raw[HEADER_SIZE:]
        self.tid, = struct.unpack_from("=Q", raw, 8)

    @property
    def path(self):
        """None for an error."""
        return decode_path(self.body[8:ENTRY_SIZE]) if self.status == OK else None

    def __repr__(self):
        return f"Reply({self.raw.hex()})"


def connect(path, timeout=60):
    """A connection to a unix socket, however long its path is."""
    folder = os.open(path.parent, os.O_PATH)
    stream = socket.socket(socket.AF_UNIX)
    try:
        stream.connect(f"/proc/self/fd/{folder}/{path.name}")
    except OSError:
        stream.close()
        raise
    finally:
        os.close(folder)
    stream.settimeout(timeout)
    return stream


class Client:
    """One connection to a daemon. `socket` is there for tests that misbehave."""

    def __init__(self, path):
        self.socket = connect(path)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.socket.close()

    def read(self, size):
        data = b""
        while len(data) < size:
            more = self.socket.recv(size - len(data))
            if not more:
                raise EOFError("the daemon closed the connection")
            data += more
        return data

    def receive(self):
        header = self.read(HEADER_SIZE)
        length, = struct.unpack_from("=H" if header[1] & 15 == RESOLVE else ">H", header, 6)
        return Reply(header + self.read(length - HEADER_SIZE))

    def ask(self, request):
        self.socket.sendall(request)
        return self.receive()

    def resolve(self, *arguments, **settings):
        return self.ask(resolve_request(*arguments, **settings))

    def counters(self):
        return dict(zip(COUNTER_NAMES, struct.unpack(">7Q", self.ask(message(COUNTERS)).body)))
