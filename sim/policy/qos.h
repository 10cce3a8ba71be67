/* OpenSM's QoS policy, as far as it decides paths: the first rule that matches gives the level. */
#ifndef IBWAY_POLICY_QOS_H
#define IBWAY_POLICY_QOS_H

#include "sim/policy/partitions.h"
#include "sim/policy/ranges.h"

#define QOS_MAX_RULES 1024
#define QOS_NO_LIFE UINT8_MAX

struct qos_level {
    uint8_t sl;
    uint8_t mtu_limit; /* codes; 0 for no limit */
    uint8_t rate_limit;
    uint8_t packet_life; /* or QOS_NO_LIFE */
    GArray *pkeys;       /* the only partitions that its paths may be in, or NULL */
};

/* A part that is NULL matches any query. Any other matches only a query that has that field. */
struct qos_match_rule {
    uint8_t *sources; /* a bit for each port */
    uint8_t *destinations;
    GArray *classes;
    GArray *services;
    GArray *pkeys;
    const struct qos_level *level;
};

struct qos_policy {
    GPtrArray *rules; /* the match rules, and then those of qos-ulps */
    GPtrArray *levels;
    const struct qos_level *default_level; /* NULL if the file is empty, which is no policy */
};

struct qos_query {
    uint32_t source;
    uint32_t destination;
    bool has_class;
    bool has_service;
    bool has_pkey;
    uint16_t qos_class;
    uint16_t pkey;
    uint64_t service_id;
};

/* Reads a qos-policy.conf. Returns NULL after adding an error; it may add warnings. */
struct qos_policy *qos_policy_read(const struct partitions *partitions, const char *text,
                                   size_t size, struct ibway_problems *problems);
void qos_policy_free(struct qos_policy *policy);
const struct qos_level *qos_level_for(const struct qos_policy *policy,
                                      const struct qos_query *query);

static inline bool qos_ports_have(const uint8_t *ports, uint32_t port)
{
    return !ports || ports[port / 8] >> port % 8 & 1;
}

/* For the reader. The policy owns what these return. */
struct qos_policy *qos_policy_new(void);
struct qos_level *qos_add_level(struct qos_policy *policy);
struct qos_match_rule *qos_add_rule(struct qos_policy *policy, guint position);

#endif
