ibway-check(8)

# NAME

ibway-check - try ibway on this host's adapters, against their SA

# SYNOPSIS

*ibway-check* [*-d* _device_] [*-p* _port_] [*--pkey* _pkey_] [*-O* _opts_file_] [*-v*] _peer_...

# DESCRIPTION

*ibway-check* resolves each peer as *ibwayd*(8) would, asks the Subnet
Administrator (SA) for the same path directly, and compares the two. It needs
root, and can run beside ibacm or *ibwayd*: it opens no client socket, takes
none of the kernel's queries, and answers to none of the host's addresses.

A _peer_ is a name, an IP address, a LID, a GID, or a host list such as
node[1-8]. A name needs ibacm or *ibwayd* on that peer.

# OPTIONS

*-d* _device_, *-p* _port_
	The port to use. The default is the first that is active.

*--pkey* _pkey_
	The partition. The default is the first in the port's table.

*-O* _opts_file_
	The cluster's options, in place of _/etc/rdma/ibacm_opts.cfg_.

*-v*
	Log each step.

# EXIT STATUS

0 if every path agrees, 1 if not, and 2 for bad usage or a bad file.

# SEE ALSO

*ibwayctl*(1), *ibwayd*(8)
