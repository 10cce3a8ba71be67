ibwayctl(1)

# NAME

ibwayctl - look into, and steer, a running ibwayd

# SYNOPSIS

*ibwayctl* [*--run-dir* _dir_] [*--json*] [*--timeout* _seconds_] _command_ [_argument_...]

# COMMANDS

*status*
	Ports, endpoints, groups, SA health, clients, hit rate and failures; and
	why a port gets no path tables from the SA, if it does not.

*health*
	One line for each problem, and status 1 if this host cannot resolve as it
	should. For Slurm's health check.

*resolve* _target_...
	The path to each, or the stage that failed, why, and what to check.

*cache* [_target_...]
	Entries, with their state, age and origin.

*check* [_target_...]
	Ask the SA about cached paths, at a gentle pace. List and correct those that
	differ, and exit 1 if any did, or if the SA gave no verdict.

*flush* [_target_...]
	Forget those peers, or all of them.

*warm* _hosts_...
	Fill the cache at a pace that spares the SA, as in a job's prolog. A
	terminal shows a progress bar.

*reload*
	Reread the files, as SIGHUP does. A bad file is reported, and leaves the
	old settings in force.

*record start* _path_, *record stop*
	Record the engine's events and actions, for *ibway-sim replay*. The file is
	replaced if it exists, unless it is another user's.

*metrics*
	Metrics in Prometheus's text format. With no daemon, *ibway_up 0*.

Only root and the daemon's own user may *check*, *flush*, *warm*, *reload* or
*record*.

A _target_ is a name, an IP address, a LID (a bare number) or a GID (an address
in fe80::/64). *name:*, *ip:*, *lid:* or *gid:* in front settles any doubt.
It may also be a host list, such as node[1-8,12] or 10.0.0.[1-20]. One command
may name 1,048,576 targets.

# OPTIONS

*--run-dir* _dir_
	Where the daemon keeps its sockets, in place of _/run_.

*--json*
	Print one JSON object.

*--timeout* _seconds_
	Give up with status 1, even if the daemon is stopped or stuck. The default
	is 10 for *health* and *metrics* and 30 for the rest, with more for each
	target of *resolve*, *warm* and *check*.

*--source* _address_, *--pkey* _pkey_
	For *resolve* and *warm*: use the endpoint with this address, or in this
	partition.

*--service* _id_, *--qos* _n_
	For *resolve* and *warm*: ask for the path of this service ID or QoS class.

*--query-sa*
	For *resolve*: ask the SA, past the cache.

*--max-size* _mib_
	For *record start*: end the recording at this size. The default is 256.

*--rate* _n_
	For *warm*: start at most _n_ uncached lookups a second, after a first 64.
	The default is 200. For *check*: ask the SA _n_ times a second, by default 20.

*-h*, *--help*, *--version*
	Show the usage or the version.

# EXIT STATUS

0 on success; 1 if a lookup failed, permission was denied, time ran out or, but for
*metrics*, no daemon runs; 2 for bad usage, or a bad file on *reload*.

# EXAMPLES

```
ibwayctl resolve node2 10.0.0.3 lid:12
ibwayctl --timeout 20 warm "$SLURM_JOB_NODELIST"
```

# SEE ALSO

*ibwayd*(8)
