/* What has reached a port from the SM, the SA and the neighbour table, and what has not. */
#ifndef IBWAY_SIM_CHECK_NEWS_H
#define IBWAY_SIM_CHECK_NEWS_H

#include "sim/fabric/sa.h"

struct news *news_new(void);
void news_free(struct news *news);
/* Each takes any event or action of the port. */
void news_on_event(struct news *news, uint64_t now_ns, const struct ibway_event *event);
void news_on_action(struct news *news, uint64_t now_ns, const struct ibway_action *action);

/* Whether a lookup made at `issued_ns` has been kept waiting by the SA, or could not ask it. */
bool news_sa_is_silent(const struct news *news, uint64_t issued_ns, uint64_t now_ns);
/* When the port was last told of a new SM, or 0. */
uint64_t news_of_sm_ns(const struct news *news);
/* The last that the neighbour table said of an address, and when. NULL if it has said nothing. */
const struct ibway_gid *news_of_neighbour(const struct news *news, const struct ibway_addr *addr,
                                          uint16_t pkey, uint64_t *at_ns);

#endif
