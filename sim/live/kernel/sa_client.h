/* The kernel's own questions to the SA. As under Linux, a path is first asked of a local daemon. */
#ifndef SIM_LIVE_KERNEL_SA_CLIENT_H
#define SIM_LIVE_KERNEL_SA_CLIENT_H

#include "sim/live/kernel/file.h"

/* `record` is NULL unless `error`, an errno, is 0. The query is over, and must not be cancelled. */
typedef void sa_answered(void *data, int error, const uint8_t *record);

/* None of these calls back from within. With a NULL callback, nobody waits for the answer. */
struct sa_request *sa_ask_path(struct fabric_port *port, const struct ibway_path *wanted,
                               uint32_t timeout_ms, sa_answered *answered, void *data);
struct sa_request *sa_change_membership(struct fabric_port *port, enum ibway_sa_method method,
                                        const struct ibway_member *member, uint64_t components,
                                        sa_answered *answered, void *data);
void sa_cancel(struct sa_request *request);
void sa_cancel_all(struct live_host *host);

/* Opens a socket on which the process is offered its host's path queries. Returns 0 or an errno. */
int sa_open_netlink(struct process *process);

#endif
