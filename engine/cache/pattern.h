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

/* A policy or a switch may hold a path's rate or MTU below that of both its ends. */
struct ceiling {
    uint8_t code;    /* 0 if none has been met */
    uint8_t highest; /* in any sample */
};

/* All zero knows nothing. */
struct pattern {
    struct cached_path first;
    struct ceiling rate, mtu;
    uint16_t lids[PATTERN_SAMPLES]; /* of the samples, each of which is another peer */
    uint8_t samples;
    bool any_rate;         /* as for the latest sample */
    uint64_t confirmed_ns; /* by the latest sample */
};

/*
 * Takes the SA's path to a peer that has described its port. False if it disagrees with the others.
 * With `any_rate`, no policy can limit a rate, so a lower one is only a slow link on that route.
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
