ibway-ping(1)

# NAME

ibway-ping - connect RDMA queue pairs, exchange checked data and disconnect

# SYNOPSIS

*ibway-ping* [_option_...] [_server_]

# DESCRIPTION

Without _server_ it listens, and prints the address that a client must be
given. The server sends its messages, the client checks each and sends it back,
and the server checks it again and disconnects.

With *--transport qp1* the other end can be *ucmatose*(1), on the kernel's CM.
Give both the same count and size. Its data is counted, but not checked.

# OPTIONS

*-d*, *--device* _name_; *-i*, *--ib-port* _n_
	The adapter and its port. The default is the first that is active.

*-b*, *--source* _address_
	Use only this GID or IP address of the port.

*--pkey* _pkey_
	The partition. The default is the first in the port's table.

*-t*, *--transport* ud|qp1
	See *ibway-connect*(3). The default is ud.

*--socket* _path_
	Where *ibwayd*(8) listens. The default is /run/ibacm-unix.sock.

*-p*, *--port* _n_
	The service's port number, 7471 by default.

*-c*, *--connections* _n_
	How many to make, or to serve before exiting. The default is 1, and 0
	serves for ever.

*-C*, *--count* _n_; *-S*, *--size* _bytes_
	The messages on each connection: 10 of 100 bytes by default, and at most
	1024 and 64 MiB in all. A server follows what an ibway-ping client asks.

*-w*, *--timeout* _seconds_
	When to give up a connect, or a peer that has gone silent. The default
	is 60.

*--reject*
	Reject every request.

# EXIT STATUS

0 if every connection worked, 1 if any failed, and 2 for bad usage.

# SEE ALSO

*ibway-connect*(3)
