/*
 * When a path table is worth asking for. Every host of a job decides alone, at about the same time
 * and from the same facts, so each rule assumes that all the others follow it too.
 * docs/resolver.md gives the reasoning. Costs are counted in single queries.
 */
#ifndef IBWAY_QUERY_TABLE_POLICY_H
#define IBWAY_QUERY_TABLE_POLICY_H

#include <ibway/resolver.h>

IBWAY_BEGIN_DECLS

/* With fewer paths wanted than this, even the fabric's size is not worth its two queries. */
enum { TABLE_FEWEST_PATHS = 32 };

/* What an endpoint knows when the SA has just given it one path. */
struct table_facts {
    uint32_t ports;    /* of the fabric; 0 if that is unknown */
    uint32_t number;   /* differs from host to host, and best of all by one */
    uint32_t depth;    /* how many queries may be in flight */
    uint32_t waiting;  /* other path queries that a table would answer */
    uint32_t promised; /* lookups that a client has said will follow */
    uint64_t latency_ns;
    uint64_t waited_ns; /* how long this path was waited for */
    uint64_t deadline_ns;
    bool for_root; /* it was root's turn in which this path was asked for */
};

/* Zero it to start afresh. */
struct table_policy {
    uint32_t answers;
    uint32_t guessed; /* the share of hosts that have fetched on a guess by now */
    uint32_t turn;    /* answers still to come before a table for known demand; 0 if none is due */
    uint32_t pause;   /* answers that count for nothing, since the SA was slow */
    uint32_t trial;   /* answers still to come while a few other hosts try their tables */
    uint64_t trial_limit_ns; /* a higher latency shows that those cost more than we think */
    bool too_dear;
    bool hurried; /* the turn is for lookups that are already waiting */
};

enum table_verdict {
    TABLE_NOT_NOW,
    TABLE_SOON, /* single queries should go easy, since the table will make most of them useless */
    TABLE_NOW,
};

/*
 * Whether to ask for the fabric's size, given facts with the fewest ports that it can have. A
 * larger fabric only makes a table dearer.
 */
bool ibway_table_needs_size(const struct table_policy *policy, const struct table_facts *facts);

/* Call it once for each path. After TABLE_NOW, start afresh. */
enum table_verdict ibway_table_verdict(struct table_policy *policy,
                                       const struct table_facts *facts);

IBWAY_END_DECLS

#endif
