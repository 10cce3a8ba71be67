/* Destinations as an operator types them. */
#ifndef IBWAY_CTL_TARGETS_H
#define IBWAY_CTL_TARGETS_H

#include <glib.h>
#include <ibway/types.h>
#include <jansson.h>

/*
 * A name, an IP address, a LID or a GID. A bare number is a LID, and an address in fe80::/64 a GID;
 * "name:", "ip:", "lid:" and "gid:" in front say otherwise.
 */
bool target_parse(struct ibway_addr *target, const char *text, GError **error);
/*
 * Each word is a target, or a host list such as node[1-8]. Returns an array of ibway_addr. All the
 * words together may name at most IBWAY_MAX_HOSTLIST.
 */
GArray *targets_parse(char *const *words, GError **error);

json_t *target_for_daemon(const struct ibway_addr *target);
/* Escaped, for printing. */
json_t *target_for_people(const struct ibway_addr *target);

#endif
