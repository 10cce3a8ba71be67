/* The state of one seed's scenario while it is written, and ways to add lines to it. */
#ifndef IBWAY_SIM_SEARCH_WRITER_H
#define IBWAY_SIM_SEARCH_WRITER_H

#include "engine/base/random.h"

#include <glib.h>
#include <ibway/types.h>

enum { MAX_SMALL_HOSTS = 8, FIRST_SPARE_LID = 1024, FLOATING_IPS = 2 };

#define BY "by {name|name|ipv4|ipv6|gid|lid}"
#define HOW \
    "{||||| nodelay| qos=1| tclass=8| service=150| service=7| pkey=0x1| pkey=0x2| repeat=2| " \
    "gid-index=1| user=1000}"

struct generator {
    struct ibway_random random;
    GString *text;
    uint64_t now_ns;
    unsigned hosts, ports, lmc;
    bool has_uplinks, has_subnets, has_router, shares_lids, has_files;
    unsigned connects; /* their labels count from c1 */
    unsigned labels, spare_lids, spare_guids;
    unsigned holders[FLOATING_IPS]; /* host numbers; 0 for none */

    /* Drawn before each line, since C leaves the order of a call's arguments open. */
    unsigned host, other, small;
};

unsigned below(struct generator *g, unsigned bound);
bool one_in(struct generator *g, unsigned n);
/* Draws `host`, `other` and `small` anew. */
void draw_subjects(struct generator *g);

/* Appends a pattern, with {a|b} as a choice, $h and $o as two hosts, and $n as 1 to 4. */
void write_pattern(struct generator *g, const char *pattern);
/* Writes the time, after which the caller writes the rest of the line. */
void begin_line(struct generator *g);
/* Each writes a whole line. Only the first draws new subjects, and the last adds a label. */
void header_line(struct generator *g, const char *pattern);
void timed_line(struct generator *g, const char *pattern);
void labelled_line(struct generator *g, const char *pattern);

#endif
