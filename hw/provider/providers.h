/*
 * ibacm's provider plug-ins, standing beside the resolver.
 *
 * Every event passes here first. A port whose subnet prefix belongs to a plug-in is opened in that
 * plug-in, which then gets the port's addresses, lookups and SA responses. The resolver is told
 * that such a port is down, and knows nothing more. A process has at most one `struct providers`.
 */
#ifndef IBWAY_PROVIDER_PROVIDERS_H
#define IBWAY_PROVIDER_PROVIDERS_H

#include "engine/resolver/inspect.h"
#include "hw/provider/link.h"

#include <glib.h>

struct providers;

/*
 * Loads the plug-ins that the options name, or returns NULL if they name none. One that cannot be
 * loaded is logged, and as in ibacm, the default provider serves in its place. Block signals first:
 * plug-ins start threads. `options_file` is for them to read. The link is copied.
 */
struct providers *providers_new(const struct ibway_options *options, const char *options_file,
                                const struct provider_link *link);
/* Remove the ports first. */
void providers_free(struct providers *providers);
/* Adds a line to `report` for each plug-in that can have no file. It loads none. */
void providers_check(const struct ibway_options *options, GPtrArray *report);
bool providers_are_the_same(const struct ibway_options *a, const struct ibway_options *b);
void providers_set_log_level(int level);

/* Returns whether a plug-in took the event. The resolver needs a taken PORT too, but as down. */
bool providers_take(struct providers *providers, const struct ibway_event *event);

/* The name of the plug-in that serves a port, or NULL. `providers` may be NULL from here on. */
const char *providers_name(const struct providers *providers, uint32_t port, bool *failed);
/* The plug-ins' endpoints in turn, as the resolver gives its own. Pointers hold until a next call.
 */
bool providers_endpoint(struct providers *providers, size_t index,
                        struct ibway_endpoint_status *status);
/* Adds the plug-ins' lookups to ibacm's counters. */
void providers_add_counters(const struct providers *providers,
                            uint64_t counters[IBWAY_ACM_COUNTERS]);

#endif
