"""A job that keeps librdmacm loaded: prints the DLID of each address it reads, or "none"."""
import ctypes
import signal
import sys


class AddressInfo(ctypes.Structure):
    _fields_ = [("flags_and_kinds", ctypes.c_int * 4), ("lengths", ctypes.c_uint * 2),
                ("addresses_and_names", ctypes.c_void_p * 4), ("route_size", ctypes.c_size_t),
                ("route", ctypes.c_void_p)]


DLID_OFFSET = 8 + 40

signal.signal(signal.SIGPIPE, signal.SIG_DFL)
library = ctypes.CDLL("librdmacm.so.1")
for line in sys.stdin.buffer:
    info = ctypes.POINTER(AddressInfo)()
    assert library.rdma_getaddrinfo(line.strip(), b"7471", None, ctypes.byref(info)) == 0
    route = ctypes.string_at(info.contents.route, info.contents.route_size)
    print(int.from_bytes(route[DLID_OFFSET:DLID_OFFSET + 2], "big") or "none", flush=True)
    library.rdma_freeaddrinfo(info)
