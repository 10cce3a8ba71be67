/*
 * The queries that two QoS policies tell apart. Service IDs that match the same rules are one kind,
 * and so are QoS classes. A cell is one kind of each.
 */
#ifndef IBWAY_CHANGES_QUESTIONS_H
#define IBWAY_CHANGES_QUESTIONS_H

#include "sim/policy/qos.h"

/* A set of rules, with a bit for each of the first policy's and then for each of the second's. */
typedef uint64_t rule_bits;

/* Before and after. Programs ask for reversible paths, so the way back counts too. */
struct levels {
    const struct qos_level *there[2];
    const struct qos_level *back[2]; /* NULL unless it can forbid the path */
};

/* The rules that admit a port at each end of a path. */
struct port_rules {
    rule_bits *as_source;
    rule_bits *as_destination;
};

/* The levels that a pair of ports gets in one partition. */
struct level_table {
    GArray *levels;  /* the distinct struct levels */
    uint32_t *cells; /* for each cell, an index into those */
};

/* Either policy may be NULL. */
struct questions *questions_new(const struct qos_policy *before, const struct qos_policy *after);
void questions_free(struct questions *questions);

/* The size in bytes of a set of rules. */
size_t questions_rules_size(const struct questions *questions);
/* Fills in the rules that admit a port as their source, or as their destination. */
void questions_rules_of(const struct questions *questions, uint32_t port, bool as_source,
                        rule_bits *rules);
/* The table holds until the questions are freed. A pkey of 0 is a query that names none. */
const struct level_table *questions_levels(struct questions *questions,
                                           const struct port_rules *from,
                                           const struct port_rules *to, uint16_t pkey);
/*
 * Describes the cells whose levels are chosen. Returns strings that go two by two, service
 * IDs and then QoS classes. Free it with g_strfreev().
 */
char **questions_describe(const struct questions *questions, const struct level_table *table,
                          const bool *chosen);

#endif
