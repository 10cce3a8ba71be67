/* One scenario being replayed in virtual time, with a real resolver on every host. */
#ifndef IBWAY_SIM_RUN_H
#define IBWAY_SIM_RUN_H

#include "sim/scenario/scenario.h"

#include <stdio.h>

IBWAY_BEGIN_DECLS

/* A false expectation, or a rule that a checker saw broken. */
struct failure {
    unsigned line;
    const char *rule; /* one word, such as "expect" or "stale" */
    char *message;
};

struct run {
    const struct scenario *scenario;
    struct fabric *fabric;
    struct daemon *daemons;  /* by host index */
    struct workload *labels; /* by label index */
    struct checker *checker;
    struct connections *connections; /* NULL if the scenario has none */
    struct lazy *lazy;               /* NULL if every multicast is delivered as it arrives */
    FILE *trace;                     /* may be set before run_execute() */
    struct report *report;           /* likewise */
    bool show_progress;

    unsigned line; /* of the statement last applied */
    uint64_t pending;
    uint64_t events;
    uint64_t digest;
    uint64_t *probes; /* the resolvers' hits, added up as each daemon stops; then the CMs' */
    GArray *failures; /* the first few, of struct failure */
    uint64_t failure_count;
};

/* Borrows the scenario. Taps may be added to the fabric before the run is executed. */
struct run *run_new(const struct scenario *scenario);
/* False only for bad input, such as a LID in use. It passed if `failure_count` is 0. */
bool run_execute(struct run *run, GError **error);
void run_free(struct run *run);

/* A line of 0 is the statement last applied. */
void run_fail(struct run *run, unsigned line, const char *rule, const char *format, ...)
    IBWAY_PRINTF(4, 5);
void run_digest(struct run *run, uint64_t value);

/* size.c */
bool run_is_lazy(const struct scenario *scenario);
/* Refuses, with the estimate, a scenario that would need more memory than this. */
bool run_fits(const struct scenario *scenario, uint64_t max_bytes, GError **error);

/* connections.c */
void run_open_connections(struct run *run);
bool run_connection_statement(struct run *run, const struct statement *statement, GError **error);

/* expect.c */
void run_expect(struct run *run, const struct statement *statement);

/* results.c */
void run_print_json(const struct run *run, FILE *out);
void run_print_summary(const struct run *run, FILE *out);
void run_print_failures(const struct run *run, FILE *out);

/* trace.c */
#define DURATION_TEXT_SIZE 32
/* Such as "1.5ms", as a scenario would write it. Returns `text`. */
const char *duration_text(uint64_t ns, char text[DURATION_TEXT_SIZE]);
/* Writes a line if there is a trace. `who` may be NULL. */
void run_trace(const struct run *run, const char *who, const char *format, ...) IBWAY_PRINTF(3, 4);
fabric_tap run_trace_packet;

IBWAY_END_DECLS

#endif
