/*
 * What has happened in a run: its requests, its failures, its digest and its trace. The run and
 * the checkers write here, and results are read from here. It calls neither of them.
 */
#ifndef IBWAY_SIM_RECORD_JOURNAL_H
#define IBWAY_SIM_RECORD_JOURNAL_H

#include "sim/scenario/scenario.h"

#include <stdio.h>

IBWAY_BEGIN_DECLS

/* A false expectation, or a rule that a checker saw broken. */
struct failure {
    unsigned line;
    const char *rule; /* one word, such as "expect" or "stale" */
    char *message;
};

struct journal {
    const struct scenario *scenario;
    struct fabric *fabric;
    struct workload *labels; /* by label index; see requests.h */
    FILE *trace;             /* may be NULL */
    unsigned line;           /* of the statement last applied */
    uint64_t pending;        /* requests that have no answer yet */
    uint64_t paths;          /* successful answers */
    uint64_t paths_judged;   /* those for which no rule was waived */
    uint64_t digest;
    GArray *failures; /* the first few, of struct failure */
    uint64_t failure_count;
};

/* Borrows both, and taps the fabric so that every packet goes into the digest. */
void journal_init(struct journal *journal, const struct scenario *scenario, struct fabric *fabric);
void journal_clear(struct journal *journal);

/* A line of 0 is the statement last applied. */
void journal_fail(struct journal *journal, unsigned line, const char *rule, const char *format, ...)
    IBWAY_PRINTF(4, 5);
void journal_digest(struct journal *journal, uint64_t value);
/* Writes a line if there is a trace. `who` may be NULL. */
void journal_trace(const struct journal *journal, const char *who, const char *format, ...)
    IBWAY_PRINTF(3, 4);

#define DURATION_TEXT_SIZE 32
/* Such as "1.5ms", as a scenario would write it. Returns `text`. */
const char *duration_text(uint64_t ns, char text[DURATION_TEXT_SIZE]);

IBWAY_END_DECLS

#endif
