/* One scenario being replayed in virtual time, with a real resolver on every host. */
#ifndef IBWAY_SIM_RUN_H
#define IBWAY_SIM_RUN_H

#include "sim/record/journal.h"

IBWAY_BEGIN_DECLS

struct daemon_qp;

struct run {
    const struct scenario *scenario;
    struct fabric *fabric;
    struct journal journal; /* its `trace` may be set before run_execute() */
    struct report *report;  /* likewise */
    struct direct *direct;  /* likewise, for hosts that have no daemon and ask the SA themselves */
    struct daemon *daemons; /* by host index */
    struct checker *checker;
    struct connections *connections; /* NULL if the scenario has none */
    struct lazy *lazy;               /* NULL if every multicast is delivered as it arrives */
    /* Takes each answer that a daemon gives. */
    void (*on_answer)(struct daemon *daemon, const struct ibway_answer *answer);
    /* Called before a daemon gets a packet from the fabric, unless it is NULL. */
    void (*before_packet)(struct daemon_qp *qp, const struct fabric_packet *packet);
    bool show_progress;
    uint64_t events;
    uint64_t *probes; /* the resolvers' hits, added up as each daemon stops; then the CMs' */
};

/* Borrows the scenario. Taps may be added to the fabric before the run is executed. */
struct run *run_new(const struct scenario *scenario);
/* False only for bad input, such as a LID in use. It passed if its journal has no failure. */
bool run_execute(struct run *run, GError **error);
void run_free(struct run *run);

IBWAY_END_DECLS

#endif
