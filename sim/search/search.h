/* The seeded search: random scenarios, run by the thousand, and shrunk when they fail. */
#ifndef IBWAY_SIM_SEARCH_H
#define IBWAY_SIM_SEARCH_H

#include "sim/run/run.h"

#define SEARCH_MAX_FAILURES 1000
#define SEARCH_MAX_PROBES 256

/* generate.c: the text of the seed's scenario. */
char *search_generate(uint64_t seed);

struct verdict {
    char rule[16]; /* empty if it passed; "crash", "input", or the rule of the first failure */
    char message[400];
};

/* sweep.c */

struct sweep {
    uint64_t seeds_run;
    uint64_t paths, paths_judged; /* as in struct journal */
    uint64_t probes[SEARCH_MAX_PROBES];
    uint64_t failed[SEARCH_MAX_FAILURES]; /* in order */
    uint32_t failure_count;
    bool unclean; /* a worker ended badly outside any seed, as it does on a leak */
};

/* Runs a scenario in a process of its own, so that a crash or a hang is only a verdict. */
struct verdict search_try(const char *text);
/* Stops early at `max_failures`. Free the result with g_free(). */
struct sweep *search_sweep(uint64_t first, uint64_t last, unsigned jobs, unsigned max_failures);
size_t search_probe_count(void);
const char *search_probe_name(size_t probe);

/* shrink.c: the fewest lines of `text` that still break the verdict's rule, which is updated. */
char *search_shrink(const char *text, struct verdict *verdict);

#endif
