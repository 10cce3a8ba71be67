ibwayctl(1)

# NAME

ibwayctl - look into, and steer, a running ibwayd

# SYNOPSIS

*ibwayctl* [*--run-dir* _dir_] [*--json*] _command_ [_argument_...]

# COMMANDS

*status*
	Ports, endpoints, groups, SA health, clients, hit rate and failures; and
	why a port gets no path tables from the SA, if it does not.

*resolve* _target_...
	The path to each, or the stage that failed, why, and what to check.

*cache* [_target_]
	Entries, with their state, age and origin.

*flush* [_target_]
	Forget one peer, or all of them.

*warm* _hosts_...
	Fill the cache at a pace that spares the SA, as in a job's prolog. A
	terminal shows a progress bar.

*reload*
	Reread the files, as SIGHUP does. A bad file is reported, and leaves the
	old settings in force.

*metrics*
	Metrics in Prometheus's text format.

Only root and the daemon's own user may *flush*, *warm* or *reload*.

A _target_ is a name, an IP address, a LID (a bare number) or a GID (an address
in fe80::/64). *name:*, *ip:*, *lid:* or *gid:* in front settles any doubt.
*resolve* and *warm* also take host lists, such as node[1-8,12] or 10.0.0.[1-20].

# OPTIONS

*--run-dir* _dir_
	Where the daemon keeps its sockets, in place of _/run_.

*--json*
	Print one JSON object.

*--source* _address_, *--pkey* _pkey_
	For *resolve* and *warm*: use the endpoint with this address, or in this
	partition.

*--rate* _n_
	For *warm*: start at most _n_ uncached lookups a second, after a first 64.
	The default is 200.

*-h*, *--help*, *--version*
	Show the usage or the version.

# EXIT STATUS

0 on success; 1 if a lookup failed, permission was denied or no daemon runs; 2
for bad usage, or a bad file on *reload*.

# EXAMPLES

```
ibwayctl resolve node2 10.0.0.3 lid:12
ibwayctl warm "$SLURM_JOB_NODELIST"
```

# SEE ALSO

*ibwayd*(8)
