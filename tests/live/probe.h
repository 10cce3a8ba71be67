/* What the probes that misbehave have in common. */
#ifndef TESTS_LIVE_PROBE_H
#define TESTS_LIVE_PROBE_H

#include "engine/base/random.h"

#include <infiniband/verbs.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#define ALL_ACCESS \
    (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | \
     IBV_ACCESS_REMOTE_ATOMIC)
#define COUNT(array) (sizeof(array) / sizeof(*(array)))

#define require(condition) \
    do { \
        if (!(condition)) { \
            perror(#condition); \
            exit(1); \
        } \
    } while (0)

static struct ibway_random chance;

static inline uint32_t draw(uint32_t limit)
{
    return (uint32_t)ibway_random_below(&chance, limit);
}

static inline struct ibv_context *open_first_device(void)
{
    struct ibv_device **devices = ibv_get_device_list(NULL);
    struct ibv_context *context = devices && devices[0] ? ibv_open_device(devices[0]) : NULL;

    require(context);
    return context;
}

/* Takes a queue pair of any type through RESET to RTS, with a peer on the same port. */
static inline bool connect_locally(struct ibv_qp *qp, uint32_t peer, uint8_t timeout)
{
    enum {
        INIT = IBV_QP_PKEY_INDEX | IBV_QP_PORT,
        RTR = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN,
    };
    static const int masks[][IBV_QPS_RTS + 1] = {
        [IBV_QPT_UD] = {0, INIT | IBV_QP_QKEY, 0, IBV_QP_SQ_PSN},
        [IBV_QPT_UC] = {0, INIT | IBV_QP_ACCESS_FLAGS, RTR, IBV_QP_SQ_PSN},
        [IBV_QPT_RC] = {0, INIT | IBV_QP_ACCESS_FLAGS,
                        RTR | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
                        IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                            IBV_QP_MAX_QP_RD_ATOMIC},
    };
    struct ibv_port_attr port;
    bool done = ibv_query_port(qp->context, 1, &port) == 0;
    struct ibv_qp_attr attr = {.qp_state = IBV_QPS_RESET,
                               .path_mtu = IBV_MTU_1024,
                               .dest_qp_num = peer,
                               .qp_access_flags = ALL_ACCESS,
                               .ah_attr = {.dlid = port.lid, .port_num = 1},
                               .max_rd_atomic = 1,
                               .max_dest_rd_atomic = 1,
                               .port_num = 1,
                               .timeout = timeout,
                               .retry_cnt = 7,
                               .rnr_retry = 7};

    for (; done && attr.qp_state <= IBV_QPS_RTS; attr.qp_state++)
        done = ibv_modify_qp(qp, &attr, IBV_QP_STATE | masks[qp->qp_type][attr.qp_state]) == 0;
    return done;
}

#endif
