/* Counts every heap allocation in the process, whoever makes it. */
#ifndef IBWAY_TESTS_ALLOCATIONS_H
#define IBWAY_TESTS_ALLOCATIONS_H

#include <ibway/types.h>

IBWAY_BEGIN_DECLS

struct allocations {
    size_t count;
    size_t last_size;
};

/* What this thread has allocated since the last call. */
struct allocations allocations_take(void);

IBWAY_END_DECLS

#endif
