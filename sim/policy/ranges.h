/* Sets of numbers, as OpenSM's files write them: 1, 4-6, 0x10. */
#ifndef IBWAY_POLICY_RANGES_H
#define IBWAY_POLICY_RANGES_H

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

struct number_range {
    uint64_t low;
    uint64_t high;
};

/* A whole word, in C's notation: OpenSM reads 010 as 8. */
bool policy_number(const char *word, uint64_t *value);

/* A set is a GArray of struct number_range, and NULL until something is added to it. */
void ranges_add(GArray **ranges, uint64_t low, uint64_t high);
/* Adds a list, with each end masked. A range may run backwards. False if it is malformed. */
bool ranges_parse(GArray **ranges, const char *text, uint64_t mask);
/* Sorts them, and joins those that touch. ranges_have() needs that. */
void ranges_settle(GArray *ranges);
bool ranges_have(const GArray *ranges, uint64_t value);

#endif
