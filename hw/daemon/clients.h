/* The connections of librdmacm and ib_acme. None of them can hold up another. */
#ifndef IBWAY_DAEMON_CLIENTS_H
#define IBWAY_DAEMON_CLIENTS_H

#include "hw/daemon/daemon.h"
#include "hw/daemon/systemd.h"

#define LATENCY_BOUNDS 12

/* A count for each upper bound, and one for all beyond. The first holds the immediate answers. */
extern const uint64_t latency_bounds_ns[LATENCY_BOUNDS];

struct latency {
    uint64_t counts[LATENCY_BOUNDS + 1];
    uint64_t sum_ns;
};

struct client_counters {
    uint64_t connected; /* the first five are how many there are now */
    uint64_t limit;
    uint64_t waiting;
    uint64_t abandoned; /* waiting, for clients that have gone */
    uint64_t unsent;
    uint64_t accepted;
    uint64_t inherited;
    uint64_t refused;
    uint64_t broken_streams;
    uint64_t hits;
    uint64_t fallbacks;                   /* RoCE lookups that were left to the kernel */
    uint64_t rejected[IBWAY_CAUSE_COUNT]; /* lookups that failed before reaching the resolver */
    struct latency succeeded;
    struct latency failed;
    struct latency kernel_succeeded;
    struct latency kernel_failed;
};

/* Carries on with the inherited clients, and fails the requests that were waiting on the fabric. */
struct clients *clients_new(struct daemon *daemon, const struct inheritance *inheritance,
                            GError **error);
/* Sends what it can. Under systemd, the connections and the rest stay for the next daemon. */
void clients_free(struct clients *clients);

void clients_accept(void *clients, int fd);
void clients_answer(struct clients *clients, const struct ibway_answer *answer);

/* For ibwayctl's lookups, which count like any client's. */
void clients_count_answer(struct clients *clients, const struct ibway_answer *answer, uint64_t ns);
void clients_count_kernel_answer(struct clients *clients, const struct ibway_answer *answer,
                                 uint64_t ns);
void clients_count_rejection(struct clients *clients, enum ibway_cause cause);
const struct client_counters *clients_counters(const struct clients *clients);

#endif
