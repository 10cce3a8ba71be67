ibacm_opts.cfg(5)

# NAME

ibacm_opts.cfg - the options of ibwayd

# DESCRIPTION

Each line of _/etc/rdma/ibacm_opts.cfg_ is an option and its value. *#* starts a
comment, names ignore case, and the last of a repeated option wins. A bad value
stops a reload. It stops the daemon from starting only if ibacm could not serve
with it either, or if the option is not one of ibacm's. An unknown option, words
after a value and a number out of range are warnings. *ibwayd --check* reports
them all.

Each option is shown with its default.

# FINDING PATHS

*addr_prot* acm
	Addresses are found by multicast. There is no other value.

*route_prot* sa
	*sa* asks the SA for each path. *acm* builds it from the best multicast
	group that both hosts share, and asks the SA only to join. *auto* asks the
	SA for seven paths, and derives the rest if they agree. Do not use it where
	the SL depends on the pair of hosts, as under LASH or torus-2QoS.

*loopback_prot* local
	*local* answers for this host's own addresses at once; *none* treats
	them like any other.

*reply_route* request
	*sa* asks the SA for the way back before answering a peer. Fabrics
	without reversible paths need that.

*timeout* 2000
	Milliseconds. A lookup fails after (*retries* + 1) x (*timeout* + the
	subnet timeout), about 9 s.

*retries* 2
	See *timeout*. Resends back off within that deadline, however many they
	come to.

*min_mtu* 2048
	Bytes. With *min_rate* it names the multicast group, so it must be the
	same on every host.

*min_rate* 10
	Gb/s.

*qos_service_ids* auto
	The service IDs that choose a path. *auto* is all, unless the SA says that
	QoS is off. Or *none*, or up to 16 ranges, *LOW-HIGH[,...]*.

*ethernet_ports* no
	Serve RoCE ports too.

*sa_gid* none
	The GID of an SA to ask on RoCE ports.

# THE CACHE

*addr_timeout* 1440
	Minutes for which an address is kept; -1 is for ever.

*route_timeout* -1
	The same for a path.

*verify_interval* 60
	Seconds after which an entry is confirmed before it is served, and
	between audits of a path; 0 is never.

*verify_rate* unlimited
	Checks through the SA, a minute, for peers that cannot confirm themselves.
	Lookups past it are answered unverified, and their checks queue; 0 is none.

*cache_size* 262144
	Peers for each endpoint; a full cache evicts.

*addr_preload* none
	*acm_hosts* reads *addr_data_file*.

*addr_data_file* /etc/rdma/ibacm_hosts.data
	See *ibacm_addr.cfg*(5).

*route_preload* none
	*opensm_full_v1*, or *full_opensm_v1*, reads *route_data_file*.

*route_data_file* /etc/rdma/ibacm_route.data
	See *ibacm_addr.cfg*(5).

# LOAD ON THE FABRIC

*resolve_depth* 32
	Address requests in flight, for each endpoint.

*sa_depth* 4
	SA queries in flight, for each port.

*send_depth* 32
	Responses to peers in flight, for each endpoint.

*recv_depth* 1024
	Receive buffers, for each endpoint.

*multicast_rate* 500
	Multicasts a second for each port, with a burst of 256.

*bulk_fetch* yes
	Fetch a whole table of paths where that costs the SA less than single
	queries.

*fabric_size* auto
	The number of ports on the subnet, by which that cost and the wait before
	a resend to the SA are judged; *auto* asks the SA.

# CLIENTS

*server_mode* unix
	*loop* serves TCP on 127.0.0.1 instead. *open* serves it on every IPv4
	address, with no authentication. Ignored under *--systemd*.

*server_port* 6125
	The TCP port.

*acme_plus_kernel_only* no
	Leave out the link by which librdmacm finds the daemon.

*support_ips_in_addr_cfg* 0
	Heed IP addresses in the address file.

*request_limit* 131072
	Users' lookups that may wait at once, of which one user gets half. Root
	and the kernel each have as many again.

*client_request_limit* 1024
	The same for one connection.

*user_request_limit* 65536
	The same for one user.

*user_connection_limit* 16384
	Connections that one user may hold.

# THE PROCESS

*log_file* /var/log/ibacm.log
	Or *stdout*, *stderr* or *syslog*. If it cannot be opened, the log goes
	to standard error.

*log_level* 0
	1 adds joins, addresses and failed lookups. 2 adds every lookup, with no
	rate limit.

*lock_file* /run/ibacm.pid
	At this default it follows *--run-dir*.

*umad_debug_level* 0
	libibumad's own, from 0 to 2.

*provider* ibacmp default
	A name, and then *default* or the subnet prefix that it serves. There may
	be 16 such lines. *ibacmp* is the built-in engine; any other name is one of
	ibacm's provider plug-ins. A change needs a restart.

*provider_lib_path* /usr/LIBDIR/ibacm
	The folder of the plug-ins.

# A CAUTIOUS ROLL-OUT

*kernel_queries* yes
	*no* leaves the kernel's path queries alone: it asks the SA itself.

*exclude_ports* none
	Devices and ports to leave out, such as mlx5_1,mlx5_0:2.

# SEE ALSO

*ibwayd*(8), *ibacm_addr.cfg*(5)
