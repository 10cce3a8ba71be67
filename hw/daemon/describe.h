/* The daemon's state as JSON. Every name in it is escaped to printable ASCII. */
#ifndef IBWAY_DAEMON_DESCRIBE_H
#define IBWAY_DAEMON_DESCRIBE_H

#include "hw/daemon/daemon.h"

#include <jansson.h>

json_t *describe_daemon(const struct daemon *daemon);
json_t *describe_answer(const struct daemon *daemon, const struct ibway_answer *answer,
                        uint64_t took_ns);
/*
 * Sharpens an answer that found no endpoint. `routed` is the source that the routing table chose,
 * IBWAY_ADDR_NONE if there was no route, or NULL if it was not asked.
 */
void describe_missing_source(json_t *answer, const struct daemon *daemon,
                             const struct ibway_addr *routed);
json_t *describe_entry(const struct daemon *daemon, const struct ibway_entry *entry);

#endif
