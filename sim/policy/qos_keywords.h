/* The keywords of a qos-policy.conf: where each may stand, and what it adds to the policy. */
#ifndef IBWAY_POLICY_QOS_KEYWORDS_H
#define IBWAY_POLICY_QOS_KEYWORDS_H

#include "sim/policy/port_groups.h"
#include "sim/policy/qos.h"

enum block {
    TOP,
    GROUPS,
    GROUP,
    LEVELS,
    LEVEL,
    RULES,
    RULE,
    ULPS,
    /* OpenSM reads these, and makes no use of them. */
    SETUP,
    VLARB_TABLES,
    VLARB_SCOPE,
    SL2VL_TABLES,
    SL2VL_SCOPE,
};

/* A rule's mention of a group or a level, which may be defined further down. */
struct reference {
    unsigned line;
    char *name;
    struct qos_match_rule *rule;
    uint8_t **ports; /* NULL for a level */
};

struct qos_reader {
    const struct partitions *partitions;
    struct ibway_problems *problems;
    struct qos_policy *policy;
    GHashTable *groups; /* both by name, in lower case */
    GHashTable *levels;
    GHashTable *nodes;
    GArray *references;
    guint match_rules;
    const struct qos_level *ulp_default;

    unsigned line;
    const struct qos_keyword *keyword;
    const struct qos_keyword *open[4]; /* the blocks around this statement, outermost first */
    unsigned open_lines[4];
    size_t depth;
    bool is_empty;    /* the innermost block has nothing in it yet */
    GPtrArray *given; /* its keywords that may be given only once */
    char *name;
    struct port_group group;
    struct qos_level *level;
    struct qos_match_rule *rule;
};

/* A block may have the keyword only once, or must have it; the block that it opens needs content.
 */
enum { ONCE = 1, NEEDED = 2 | ONCE, NOT_EMPTY = 4 };

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): rows read as the file does. */
struct qos_keyword {
    const char *text;
    enum block within;
    bool (*read)(struct qos_reader *reader, char *value);
    unsigned flags;
    uint64_t argument; /* the block that it opens, or what its function says */
};

#define REFUSE(reader, ...) \
    (ibway_problems_add((reader)->problems, (reader)->line, IBWAY_PROBLEM_ERROR, __VA_ARGS__), \
     false)

/* NULL after the last. A block's keywords are NAME and end-NAME; all others have a value. */
const struct qos_keyword *qos_keyword(size_t index);
/* Says what the current keyword needs in place of `value`, and returns false. */
bool qos_refuse_value(struct qos_reader *reader, const char *value, const char *expected);

#endif
