/* A simulated daemon's queue pairs. They report back through daemon_step(). */
#ifndef IBWAY_SIM_RUN_QUEUE_PAIRS_H
#define IBWAY_SIM_RUN_QUEUE_PAIRS_H

#include "sim/run/daemon.h"

/* One endpoint's queue pair. It outlives the fabric's, for as long as the daemon runs. */
struct daemon_qp {
    struct daemon_port *port;
    uint32_t handle; /* the resolver's; 0 while closed */
    uint16_t pkey;
    struct fabric_qp_config config;
    struct fabric_qp *qp; /* NULL until it is open */
    struct fabric_timer open_timer;
    struct ibway_gid mgid;
    uint16_t mlid;     /* 0 until attached */
    GArray *listening; /* times at which it began, and ceased, to hear its group, in turn */
};

void daemon_qp_open(struct daemon_port *port, const struct ibway_action *action);
struct daemon_qp *daemon_qp_find(const struct daemon_port *port, uint32_t handle);
void daemon_qp_perform(struct daemon_qp *qp, const struct ibway_action *action);
void daemon_qp_close(struct daemon_qp *qp);
void daemon_qp_free(void *qp);
void daemon_qp_set_listening(struct daemon_qp *qp, bool listening);
bool daemon_qp_was_listening(const struct daemon_qp *qp, uint64_t at_ns);
/* Forgets that it ever listened before now. */
void daemon_qp_forget(struct daemon_qp *qp);
void daemon_qp_deliver(struct daemon_qp *qp, const struct fabric_packet *packet, uint64_t age_ns);

void daemon_inject(const struct daemon *from, const struct daemon *to, const uint8_t *bytes,
                   size_t size);

#endif
