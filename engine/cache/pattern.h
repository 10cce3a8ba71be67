/*
 * What the paths of one class look like, learnt from a few of the SA's answers. On most fabrics
 * they differ only in their LIDs and GIDs, and in the rate and MTU of the slower end.
 */
#ifndef IBWAY_CACHE_PATTERN_H
#define IBWAY_CACHE_PATTERN_H

#include "engine/cache/cache.h"

/*
 * Where the SL is spread over eight values, this many agree by chance on one host in 262,144. It
 * still leaves a launch with at most eight queries a host.
 */
enum { PATTERN_SAMPLES = 7 };

/* All zero knows nothing. */
struct pattern {
    struct cached_path first;
    uint8_t mtu_ceiling; /* below both ends, as a policy or a switch may set; 0 if none is known */
    uint8_t highest_rate, highest_mtu; /* in any sample */
    uint16_t lids[PATTERN_SAMPLES];    /* of the samples, each of which is another peer */
    uint8_t samples;
    bool any_rate;         /* as for the latest sample */
    uint64_t confirmed_ns; /* by the latest sample */
};

/*
 * Takes the SA's path to a peer that has described its port. False if it disagrees with the others.
 * With `any_rate`, no policy can limit a rate, so a lower one is only a slow link on that route.
 * Without it the two cannot be told apart, and a lower rate disagrees.
 */
bool pattern_sample(struct pattern *pattern, const struct ibway_port_info *port,
                    const struct peer *peer, const struct cached_path *path, bool any_rate);
/* Whether there are enough samples, and they can have shown any limit that holds for this peer. */
bool pattern_covers(const struct pattern *pattern, const struct ibway_port_info *port,
                    const struct peer *peer, bool any_rate);
/* The path that the SA would give. The pattern must have a sample. */
struct cached_path pattern_derive(const struct pattern *pattern, const struct ibway_port_info *port,
                                  const struct peer *peer);

#endif
