ibwayd(8)

# NAME

ibwayd - resolve names and addresses to InfiniBand paths, in place of ibacm

# SYNOPSIS

*ibwayd* [*-D*] [*-P*] [*-A* _addr_file_] [*-O* _opts_file_] [*--systemd*] [*--check*] [*--check-start*] [*--run-dir* _dir_]

# DESCRIPTION

*ibwayd* answers path lookups from librdmacm, *ib_acme*(1) and the kernel. It
finds a destination's GID by multicast, asks the Subnet Administrator (SA) for
the path, and caches both. It speaks ibacm's protocols and reads ibacm's files,
so the two can share a fabric, but not a host.

It follows changes to ports, LIDs, partitions, addresses and the subnet manager
by itself. With no adapter it waits for one, and answers with errors.

It needs CAP_NET_RAW for ibacm's Q_Key, and CAP_NET_ADMIN to answer the kernel.

# OPTIONS

*-D*
	Go into the background once serving. This is the default.

*-P*
	Stay in the foreground.

*-A* _addr_file_
	This host's addresses; see *ibacm_addr.cfg*(5).

*-O* _opts_file_
	The options; see *ibacm_opts.cfg*(5).

*--systemd*
	Stay in the foreground, serve the unix socket whatever *server_mode* says,
	and keep clients in systemd's descriptor store, so that they outlive a
	restart or a crash.

*--check*
	Report every problem in the options, address and preload files, and exit.
	It needs no adapter and no privilege. A depth of 1, and a device or port
	that this host lacks, are warnings that do not fail it.

*--check-start*
	The same, but fail only if the daemon would not start.

*--run-dir* _dir_
	Where the sockets and the lock file go, in place of _/run_.

*-h*, *--help*, *--version*
	Show the usage or the version.

# SIGNALS

*SIGHUP*
	Reread the files and reopen the log. A bad file changes nothing.

*SIGTERM*, *SIGINT*
	Answer what is in flight, waiting at most 3 s, save the cache, and stop. A
	second signal ends the wait.

# FILES

_/etc/rdma/ibacm_opts.cfg_, _/etc/rdma/ibacm_addr.cfg_
	The options and the addresses. Neither has to exist.

_/run/ibacm-unix.sock_, _/run/ibacm.sock_
	The clients' socket, and the link by which librdmacm finds it.

_/run/ibacm-tcp.port_, _/run/ibacm.port_
	The same for a TCP *server_mode*.

_/run/ibway-control.sock_
	The socket of *ibwayctl*(1).

_/run/ibway-cache_
	The cache, from a stop until the next start.

_/run/ibacm.pid_
	The lock, which also keeps out ibacm.

_/var/log/ibacm.log_
	The log.

# EXIT STATUS

0 on success, 1 if it cannot serve (as when another daemon is running), and 2
for bad usage or a bad file.

# SEE ALSO

*ibwayctl*(1), *ibway-check*(8), *ibacm_opts.cfg*(5), *ibacm_addr.cfg*(5), *ibway-sim*(1), and
_operations.md_ in the package's documentation.
