/* What a new policy does to the paths between hosts, as the model's SA would answer them. */
#ifndef IBWAY_CHANGES_CHANGES_H
#define IBWAY_CHANGES_CHANGES_H

#include "sim/policy/policy.h"

/* The most kinds of host port that the two policies may tell apart. Every two kinds are compared.
 */
#define CHANGES_MAX_KINDS 8192

enum change_type { CHANGE_NONE, CHANGE_LOST, CHANGE_GAINED, CHANGE_ALTERED, CHANGE_TYPE_COUNT };

/* Each field is a code before and after, and both are 0 unless they differ. */
struct effect {
    uint8_t type; /* enum change_type */
    uint8_t sl[2];
    uint8_t mtu[2];
    uint8_t rate[2];
};

/* One effect on the paths from each port of `from` to each other port of `to`. */
struct change {
    struct effect effect;
    char *from; /* host lists */
    char *to;
    uint64_t pairs;
    GArray *pkeys;  /* of uint16_t; 0 is a query that names no partition */
    char *services; /* "any", ranges, or "not " and ranges */
    char *classes;
};

struct changes {
    GPtrArray *rows;                   /* of struct change, losses first */
    uint64_t pairs[CHANGE_TYPE_COUNT]; /* ordered pairs of ports with a change of each type */
};

/* Both policies are of this topology. NULL, with an INPUT_ERROR, past the limit. */
struct changes *changes_find(const struct topology *topology, const struct policy *before,
                             const struct policy *after, GError **error);
void changes_free(struct changes *changes);

#endif
