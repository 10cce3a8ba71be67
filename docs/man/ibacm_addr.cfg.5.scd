ibacm_addr.cfg(5)

# NAME

ibacm_addr.cfg, ibacm_hosts.data, ibacm_route.data - the address and preload files of ibwayd

# DESCRIPTION

These files are in _/etc/rdma_, and are the same as ibacm's. *#* starts a
comment. *ibwayd --check* reports each bad line.

# THIS HOST'S ADDRESSES

Each line of _ibacm_addr.cfg_ gives an address, a device, a port and a pkey,
which is hexadecimal, or *default* for the first in the port's table.

```
node1    mlx5_0  1  default
node1-b  mlx5_0  1  0x8001
```

The addresses of IPoIB interfaces are found without it. An IP address in the
file counts only under *support_ips_in_addr_cfg 1*. A bad line stops the daemon
from starting or reloading.

With no file, the short host name goes on the first active port, and _name_-_N_
on the Nth port, in order of device name and port number.

# OTHER HOSTS' GIDS

Under *addr_preload acm_hosts*, each line of _ibacm_hosts.data_ gives a name or
IP address, and its GID.

```
node2     fe80::2:c903:0:2
10.0.0.2  fe80::2:c903:0:2
```

# PATHS

Under *route_preload opensm_full_v1*, _ibacm_route.data_ is the dump that
OpenSM's dump_pr plugin writes. Each port has a heading, and a row for each
destination LID with its SL, MTU code and rate code.

```
Channel Adapter 0x0002c90300000001, base LID 3, "node1 HCA-1", port 1
0x0004 : 0 : 5 : 16
0x0005 : UNREACHABLE
```

A port takes the section with its GUID, if the LID there is still its own.

A bad line in either preload file is logged and skipped. Preloaded entries give
way to what the fabric later says.

# SEE ALSO

*ibwayd*(8), *ibacm_opts.cfg*(5)
