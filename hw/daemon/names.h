/* This host's own addresses: from the address file or the host name, and from its interfaces. */
#ifndef IBWAY_DAEMON_NAMES_H
#define IBWAY_DAEMON_NAMES_H

#include "hw/daemon/daemon.h"

struct names *names_new(struct daemon *daemon);
void names_free(struct names *names);

/* Tells the resolver what has changed, after a change to the ports or the settings. */
void names_update(struct names *names);
/* Whether the resolver has yet to hear of some change. */
bool names_are_busy(const struct names *names);
/* Takes an ADDRESS_ADDED or ADDRESS_REMOVED. The resolver hears of the first and of the last. */
void names_count(struct names *names, const struct ibway_event *event);
void names_forget_port(struct names *names, uint32_t port);
/* Whether the port has one, even if it has never been active. */
bool names_include_ip_address(const struct names *names, uint32_t port);
/* Logs each line of the address file whose port or partition is not there, or that it has none. */
void names_warn_of_strays(const struct names *names);

#endif
