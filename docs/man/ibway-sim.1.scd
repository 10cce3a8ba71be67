ibway-sim(1)

# NAME

ibway-sim - simulate an InfiniBand subnet whose hosts run ibway

# SYNOPSIS

*ibway-sim* _command_ [_argument_...]

# DESCRIPTION

*ibway-sim* runs the real resolver on a model of a fabric and its Subnet
Administrator: in virtual time, or in real time beneath unmodified programs. It
needs no adapter and no privilege. *ibway-sim* _command_ *--help* lists all of a
command's options.

# COMMANDS

*run* _file_... [*--seed* _n_] [*--json*] [*--compare*] [*--trace* _file_] [*--pcap* _file_] [*--report* _file_]
	Replay scenarios in virtual time. The same scenario and seed always give
	the same run. *--compare* also runs each with no daemons, with *route_prot sa*
	and with *route_prot auto*, and prints one table of times, failures and SA load.

*replay* _file_ [*--json*] [*--trace* _file_]
	Feed a recording from *ibwayctl record* to the engine, and exit 1 at the
	first action that differs.

*topology* _file_ [*--json*] [*--ports*] [*--cables*]
	Read the output of *ibnetdiscover*(8) or *iblinkinfo*(8), OpenSM's
	_opensm-subnet.lst_, Slurm's _topology.conf_ or an ibsim file, and count what
	is in it.

*diff* _topology_ [*--old-partitions* _file_] [*--new-partitions* _file_] [*--old-qos* _file_] [*--new-qos* _file_] [*--sm* _name_] [*--json*]
	List who would lose or gain a path, and whose SL, MTU or rate would change,
	under a new _partitions.conf_ or _qos-policy.conf_. The exit status is 1 if a
	path is lost.

*search* *--seeds* _a_-_b_ [*--jobs* _n_] [*--out* _dir_]
	Run one random fault scenario for each seed, and write each failure,
	shrunk, as a scenario file.

*live* _file_ *--dir* _dir_ [*--start* _hosts_] [*--fabric* _topology_] [*--sa* _socket_] [*--pcap* _file_] [*--strict*] [*--ipoib*]
	Serve the fabric of a scenario's header lines until SIGTERM, and print
	*ready* once it can be used. *--start* names the hosts that get an
	*ibwayd*(8): *none*, or by default all, on up to 64 hosts. *--sa* takes
	the SA's answers from the program that listens on that socket.
	*--strict* aborts programs that free or change what posted work still uses.
	*--ipoib* shows each host's _eth0_ as an IPoIB interface.

*exec* *--dir* _dir_ _host_ *--* _command_...
	Become a program running as on that host of a live fabric, with its
	adapters, name and addresses. This needs user namespaces.

*do* *--dir* _dir_ _statement_
	Apply one statement, such as a fault, to a live fabric.

*rsh* *--dir* _dir_ _host_ [_command_...]
	Give a command line to a shell on that host, as *ssh*(1) would. Every
	host has this as _/run/ibway-rsh_, and Open MPI uses it. On a host, *exec*,
	*do* and *rsh* need no *--dir*.

*with* [_file_] [*--hosts* _n_] [*--on* _host_] [*--dir* _dir_] *--* _command_...
	Start a live fabric, run the command on its first host, then end whatever
	is left running and stop the fabric. The exit status is the command's.

# EXIT STATUS

0 on success, 1 if what was asked for failed, and 2 for bad usage or bad input.

# EXAMPLES

```
echo 'fabric fat-tree hosts=8' >lab.scn
ibway-sim live lab.scn --dir /tmp/lab &    # wait for "ready"
ibway-sim exec --dir /tmp/lab node1 -- ibwayctl resolve node2
ibway-sim do --dir /tmp/lab 'node2 lid 900'

ibway-sim with --hosts 2 -- mpirun -H node1,node2 ./allreduce
```

# SEE ALSO

*ibwayd*(8), *ibwayctl*(1), and _scenarios.md_, _jobs.md_ and _live-fabric.md_ in the
package's documentation.
