/* An endpoint's own addresses, and when to announce each, by asking the group for it. */
#ifndef IBWAY_QUERY_ANNOUNCE_H
#define IBWAY_QUERY_ANNOUNCE_H

#include "engine/query/local.h"

enum urgency { ANNOUNCE_NOTHING, ANNOUNCE_SPREAD, ANNOUNCE_QUICKLY };

struct announcer {
    struct context *context;
    GArray *addresses;     /* struct ibway_addr */
    GArray *announcements; /* one for each address */
    enum urgency urgency;  /* of the announcements that follow the next join */
    uint64_t removed_ns;   /* when an address was last taken away */
    struct ibway_timer timer;
};

void announcer_init(struct announcer *announcer, struct context *context);
void announcer_destroy(struct announcer *announcer);
/* The index of an address, or -1. */
int announcer_find(const struct announcer *announcer, const struct ibway_addr *addr);
/* `is_new` if other hosts may know another owner; `now` if there is a group to tell already. */
void announcer_add(struct announcer *announcer, const struct ibway_addr *addr, bool is_new,
                   bool now);
void announcer_remove(struct announcer *announcer, unsigned index);
/* Draws a time for each announcement, as `urgency` says. */
void announcer_plan(struct announcer *announcer);
void announcer_cancel(struct announcer *announcer);
/* For TIMER_ANNOUNCER. */
void announcer_set_timer(struct announcer *announcer);
/* The index of an address that is due, or -1. */
int announcer_due(const struct announcer *announcer);
/* Whether the first, quick announcement since the port or the daemon came up has yet to leave. */
bool announcer_has_change_to_tell(const struct announcer *announcer);
/* `joined` unless it went to a group whose join is still being renewed. */
void announcer_on_sent(struct announcer *announcer, unsigned index, bool joined);

static inline const struct ibway_addr *announcer_address(const struct announcer *announcer,
                                                         unsigned index)
{
    return &g_array_index(announcer->addresses, struct ibway_addr, index);
}

#endif
